import json
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tabaudit
from tests.samples import Telling, patients, start

TELLING = "--model tests.samples:telling"


def test_help_does_not_import_torch():
    code = (
        "import sys; from tabaudit.cli.main import run; run(['score', '--help']); print('torch' "
        "in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("False\n")


def test_the_main_job(cli, write_patients):
    rows = pd.read_csv(
        write_patients(160, who=["=cmd()", "007", *map(str, range(158))]), dtype={"who": str}
    )
    rows.loc[5, "outcome"] = None
    rows.to_csv("data.csv", index=False)
    result = cli("score --data data.csv --model mini --estimators 1 --id who --out out")
    assert result.code == 0 and result.out.startswith("Model: mini") and not result.err
    assert "last column, 'outcome'" in result.out and "1 rows have no target" in result.out
    risks = pd.read_csv("out/rows.csv", dtype={"who": str})
    assert risks.row.tolist() == list(range(160)) and risks.who[:2].tolist() == ["'=cmd()", "007"]
    assert risks.index[risks.risk.isna()].tolist() == risks.index[risks.amia.isna()].tolist() == [5]
    assert Path("out/rows.csv").stat().st_mode & 0o077 == 0
    assert not Path(".tabaudit").exists()

    from mlflow import MlflowClient

    (run,) = MlflowClient(f"sqlite:///{Path.cwd()}/mlruns/mlflow.db").search_runs(["1"])
    report = json.loads(Path("out/report.json").read_text())
    assert run.data.metrics["attacks.amia.auc"] == report["attacks"]["amia"]["auc"]
    assert run.data.params["model.name"] == "mini" and run.data.tags["verdict"] == "fail"
    shared = [
        path
        for path in [*Path("mlruns").rglob("*"), *Path("out").glob("report.*")]
        if path.is_file()
    ]
    for secret in ("north", "cmd()", str(rows.pressure[0]), str(rows.marker[1])):
        assert not any(secret.encode() in path.read_bytes() for path in shared)


def test_the_command_and_python_agree(cli, write_patients):
    write_patients(200)
    printed = cli(f"score --data data.csv {TELLING} --no-track --json").json()
    assert (
        printed["attacks"] == tabaudit.audit(Telling("age > 0"), *patients(200)).summary["attacks"]
    )


@pytest.mark.slow
def test_awkward_columns_run(cli, write_patients):
    awkward = {
        "text": [f"free text {i}" for i in range(90)],
        "day": pd.date_range("2020-01-01", periods=90),
        "same": 1,
        "gone": np.nan,
        "huge": [np.inf, *range(89)],
    }
    write_patients(90, **awkward)
    report = cli(
        "score --data data.csv --model mini --estimators 1 --by day --no-track --json"
    ).json()
    assert report["data"]["identifiers"] == ["text"] and report["verdict"] == "fail"


def test_exit_codes_of_the_gate(cli, write_patients):
    write_patients(600)
    write_patients(60, "small.csv")
    gate = "check --access probabilities --no-track --model tests.samples:"
    assert cli(f"{gate}Telling --data data.csv").code == 0
    assert cli(f"{gate}telling --data data.csv").code == 1
    assert cli(f"{gate}Telling --data small.csv").code == 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("score --data nowhere.csv", "no file"),
        ("score --data empty.csv", "empty"),
        ("score --data data.csv --target outcom", "Did you mean 'outcome'"),
        ("score --data data.csv --rows 5", "too few rows"),
        ("score --data data.csv --model minni", "Did you mean 'mini'"),
        ("score --data data.csv --model tabpfn-v3", "--model PATH"),
        ("score --data data.csv --model mini --context-size 100", "--holdout"),
        ("score --data data.csv --model mini --device tpu", "--device"),
        ("score --data data.csv --model tests.samples:broken", "ValueError"),
        ("score --data data.csv --model nowhere:factory", "ModuleNotFoundError"),
        (f"score --data data.csv {TELLING} --baseline data.csv", "not a report"),
        (f"check --data data.csv {TELLING} --access attention", "No adapter"),
    ],
)
def test_bad_input_is_one_message_and_leaves_earlier_results(cli, write_patients, line, message):
    write_patients(100)
    Path("empty.csv").touch()
    Path("out").mkdir()
    Path("out/report.json").write_text("earlier")
    result = cli(f"{line} --out out")
    assert (result.code, result.out) == (2, "")
    assert message in result.err and result.err.count("\n") == 1 and "north" not in result.err
    assert [path.read_text() for path in Path("out").iterdir()] == ["earlier"]


def test_sizes_baseline_and_a_reused_folder(cli, write_patients):
    write_patients(200)
    cli("score --data data.csv --model tests.samples:Telling --no-track --out out")
    result = cli(
        f"score --data data.csv {TELLING} --no-track --out out --context-size 50,100 --baseline "
        "out/report.json"
    )
    report = tabaudit.Report.load("out").summary
    assert [size["context_size"] for size in report["by_context_size"]] == [50, 100]
    assert next(c["Change"] for c in report["baseline"] if c["What"] == "probabilities AUC") > 0.4
    assert "Earlier" in result.out and len(list(Path("out").glob("earlier-*/report.json"))) == 1


def test_the_tracking_uri_is_honored_and_a_failure_loses_nothing(cli, write_patients, monkeypatch):
    write_patients(60)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path.cwd()}/own.db")
    assert "MLflow run:" in cli(f"score --data data.csv {TELLING}").out
    assert sqlite3.connect("own.db").execute("select count(*) from runs").fetchone() == (1,)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        result = cli(f"score --data data.csv {TELLING} --out out")
    assert result.code == 0 and "Tracking in MLflow failed" in result.err
    assert Path("out/report.json").exists()


@pytest.mark.slow
def test_two_runs_at_once_lose_nothing(write_patients):
    write_patients(60)
    runs = [start(f"score --data data.csv {TELLING}") for _ in range(2)]
    # One run may take up the fits of the other, and say so.
    said = [line for run in runs for line in run.communicate()[1].splitlines()]
    assert all("earlier run" in line for line in said) and [r.returncode for r in runs] == [0, 0]
    assert len(list(Path("audits").glob("*/rows.csv"))) == 2
    assert sqlite3.connect("mlruns/mlflow.db").execute("select count(*) from runs").fetchone() == (
        2,
    )


@pytest.mark.slow
def test_ctrl_c_keeps_finished_fits(cli, write_patients, monkeypatch):
    write_patients(200)
    command = "score --data data.csv --model mini --estimators 1 --no-track"
    run = start(command)
    while len(list(Path().glob(".tabaudit/*/[0-9]*.npz"))) < 2 and run.poll() is None:
        time.sleep(0.01)
    run.send_signal(signal.SIGINT)
    assert "same command" in run.communicate()[1] and run.returncode == 130
    from tabpfn import TabPFNClassifier

    kept, fits, fit = len(list(Path().glob(".tabaudit/*/[0-9]*.npz"))), [], TabPFNClassifier.fit
    monkeypatch.setattr(
        TabPFNClassifier, "fit", lambda *arguments: fits.append(1) or fit(*arguments)
    )
    # One kept fit is repeated, to show that the model is the same.
    assert cli(command).code == 0 and len(fits) == 18 - kept + 1
