"""A report as MLflow runs. Only its figures go there: no cell, no row's score, no model."""

import logging
import os
import sys
import time
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from tabaudit.errors import without_quoting_data
from tabaudit.reporting.metrics import Run, child_runs, run_of
from tabaudit.results.files import REPORT_FILE, AnyResult

if TYPE_CHECKING:
    from mlflow import MlflowClient

STORE = Path("mlruns")
# Opens the experiment in the view that has runs and charts.
KIND = {"mlflow.experimentKind": "custom_model_development"}
# A probe's findings may quote a trigger's values.
NOT_SENT = ("findings", "trigger", "label", "rows")


def track(result: AnyResult) -> str:
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    # MLflow would retry a dead server for minutes.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "15")
    mend = "Check MLFLOW_TRACKING_URI, or set --no-track."
    # With a server, MLflow prints links, which would break the output of --json.
    with without_quoting_data("Tracking in MLflow failed", mend), redirect_stdout(sys.stderr):
        client, experiment = _open()
        parent = _log(client, experiment, run_of(result), {})
        for child in child_runs(result):
            client.set_terminated(_log(client, experiment, child, {"mlflow.parentRunId": parent}))
        sent = {key: value for key, value in result.to_dict().items() if key not in NOT_SENT}
        client.log_dict(parent, sent, REPORT_FILE)
        client.set_terminated(parent)
    return parent


def _open() -> tuple["MlflowClient", str]:
    import mlflow

    logging.getLogger("mlflow").setLevel(logging.ERROR)
    if mlflow.is_tracking_uri_set():
        client = mlflow.MlflowClient()
        return client, _experiment(client, artifacts=None)
    store = STORE.absolute()
    store.mkdir(exist_ok=True)
    # Two first runs would both create the tables.
    with FileLock(store / ".lock"):
        client = mlflow.MlflowClient(f"sqlite:///{store / 'mlflow.db'}")
        return client, _experiment(client, (store / "artifacts").as_uri())


def _experiment(client: "MlflowClient", artifacts: str | None) -> str:
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "tabaudit")
    found = client.get_experiment_by_name(name)
    return str(found.experiment_id if found else client.create_experiment(name, artifacts, KIND))


def _log(client: "MlflowClient", experiment: str, run: Run, tags: Mapping[str, str]) -> str:
    from mlflow.entities import Metric, Param

    tags = {**tags, **run.tags}
    run_id = str(client.create_run(experiment, tags=tags, run_name=run.name).info.run_id)
    now = int(time.time() * 1000)
    client.log_batch(
        run_id,
        metrics=[Metric(key, value, now, 0) for key, value in run.metrics.items()],
        params=[Param(key, value) for key, value in run.parameters.items()],
    )
    return run_id
