"""A report as MLflow runs. Only the summary goes there: no cell, no row's score, no model."""

import logging
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock

from tabaudit.arrays import Json
from tabaudit.errors import without_quoting_data
from tabaudit.stats.utility import headline

STORE = Path("mlruns")
# Opens the experiment in the view that has runs and charts.
KIND = {"mlflow.experimentKind": "custom_model_development"}
PARAMETERS = (
    "kind",
    "model",
    "data",
    "seed",
    "context_size",
    "access",
    "limits",
    "defense",
    "versions",
)
METRICS = ("utility", "strongest", "attacks", "epsilon", "controls", "utility_change", "figures")
NOT_SENT = ("findings", "trigger", "rows")
NO_PARAMETERS = ("identifiers", "constant_columns")


def track(summary: Json) -> str:
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    # MLflow would retry a dead server for minutes.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "15")
    with without_quoting_data(
        "Tracking in MLflow failed", "Check MLFLOW_TRACKING_URI, or set --no-track."
    ):
        client, experiment = _open()
        run = _log(client, experiment, f"{summary['kind']} {summary['model']['name']}", summary, {})
        for setting in summary.get("settings", []):
            shared = {key: summary[key] for key in PARAMETERS if key in summary}
            child = shared | setting | {"defense": setting["defense"] or {"name": "none"}}
            client.set_terminated(
                _log(client, experiment, setting["label"], child, {"mlflow.parentRunId": run})
            )
        # A probe's findings may quote a trigger's values.
        client.log_dict(run, {k: v for k, v in summary.items() if k not in NOT_SENT}, "report.json")
        client.set_terminated(run)
        return run


def _open() -> tuple[Any, str]:
    import mlflow

    logging.getLogger("mlflow").setLevel(logging.ERROR)
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "tabaudit")
    if mlflow.is_tracking_uri_set():
        return _with_experiment(mlflow.MlflowClient(), name, None)
    store = STORE.absolute()
    store.mkdir(exist_ok=True)
    # Two first runs would both create the tables.
    with FileLock(store / ".lock"):
        client = mlflow.MlflowClient(f"sqlite:///{store / 'mlflow.db'}")
        return _with_experiment(client, name, (store / "artifacts").as_uri())


def _with_experiment(client: Any, name: str, artifacts: str | None) -> tuple[Any, str]:
    found = client.get_experiment_by_name(name)
    return client, found.experiment_id if found else client.create_experiment(name, artifacts, KIND)


def _log(client: Any, experiment: str, name: str, summary: Json, tags: Json) -> str:
    from mlflow.entities import Metric, Param

    audit = summary.get("after", summary)
    parameters = {key: (audit | summary)[key] for key in PARAMETERS if key in audit | summary}
    numbers = {key: (summary | audit)[key] for key in METRICS if key in summary | audit}
    if "utility" in audit:
        # The same three names in every run, to chart one against another.
        leak = audit["strongest"][audit["access"]]
        numbers |= {
            "leakage_auc": leak["auc"],
            "leakage_tpr": leak["tpr_at_1pct_fpr"],
            "utility_score": headline(audit["utility"])[1],
        }
    if "before" in summary:
        numbers["before"] = {key: summary["before"][key] for key in ("utility", "strongest")}
    now, tags = (
        int(time.time() * 1000),
        tags | ({"verdict": summary["verdict"]} if "verdict" in summary else {}),
    )
    run = client.create_run(experiment, tags=tags, run_name=name).info.run_id
    client.log_batch(
        run,
        metrics=[
            Metric(k, float(v), now, 0) for k, v in _flat(numbers) if isinstance(v, int | float)
        ],
        params=[Param(k, str(v)) for k, v in _flat(parameters)],
    )
    return str(run)


def _flat(values: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        name = prefix + re.sub(r"[^\w.-]", "_", key)
        if key.endswith("_interval") and value:
            value = {"low": value[0], "high": value[1]}
        if isinstance(value, dict):
            yield from _flat(value, f"{name}.")
        elif value is not None and key not in NO_PARAMETERS:
            yield name, value
