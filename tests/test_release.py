"""What release 0.1.0 wrote opens whole, and what its docs show keeps working."""

import json
import shutil
import sqlite3
from pathlib import Path

import pytest
from mlflow import MlflowClient

import tabaudit
from tabaudit import defenses
from tests.samples import ROOT

RELEASE = ROOT / "tests" / "release_0_1_0"
LINEAR = "--model tests.samples:linear"


@pytest.mark.parametrize("path", sorted(RELEASE.glob("*/report.json")), ids=lambda p: p.parent.name)
def test_a_report_opens_whole_and_shows(path):
    report = tabaudit.Report.load(path)
    assert report.to_dict() == json.loads(path.read_text())
    assert report.result.model.name in str(report) and "<h1>" in report.to_html()
    assert tabaudit.Report.load(report.save("again")).to_dict() == report.to_dict()


def test_its_rows_come_with_it():
    rows = tabaudit.Report.load(RELEASE / "score").rows
    assert list(rows) == ["row", "risk", "amia"] and len(rows) == 200


def test_a_report_is_a_baseline(cli, write_patients):
    write_patients(200)
    result = cli(f"score --data data.csv {LINEAR} --no-track --json --baseline", RELEASE / "score")
    changes = {change["What"]: change for change in result.json()["baseline"]}
    assert (changes["model"]["Earlier"], changes["rows"]["Change"]) == ("mini", "same")


def test_a_defended_file_is_gated(cli):
    for name in ("data.csv", "safe.csv", "safe.csv.manifest.json"):
        shutil.copy(RELEASE / name, name)
    gate = cli(f"check --data data.csv {LINEAR} --context safe.csv --no-track --json")
    report = gate.json()
    assert (gate.code, report["context_size"], report["defense"]["redraw"]) == (0, 1200, 250)


def test_an_mlflow_store_keeps_its_runs_and_takes_new_ones():
    shutil.unpack_archive(RELEASE / "mlruns.zip")
    store = Path("mlruns").absolute()
    # The store names the folder that it was made in.
    with sqlite3.connect(store / "mlflow.db") as database:
        database.execute("update experiments set artifact_location = ?", [store.as_uri()])
    client = MlflowClient(f"sqlite:///{store}/mlflow.db")
    earlier = {run.info.run_id: run.data for run in client.search_runs(["1"])}
    new = client.get_run(tabaudit.Report.load(RELEASE / "score").track())
    (same,) = (data for data in earlier.values() if data.tags["mlflow.runName"] == "audit mini")
    assert (new.data.metrics, new.data.params) == (same.metrics, same.params)
    assert len(client.search_runs(["1"])) == len(earlier) + 1 == 7
    logged = [tabaudit.Report.load(path) for path in store.glob("artifacts/**/report.json")]
    assert {report.result.kind for report in logged} == {"audit", "defend", "sweep"}


def test_the_names_in_its_docs_are_there():
    names = (
        "audit check defend sweep capture attention_maps load_model read_table Report AuditError"
    )
    assert set(names.split()) <= set(dir(tabaudit))
    wrappers = "KAnonymousContext AggregatedKeys GatedKeys AttentionDropout Hamp RoundedOutput"
    assert {*wrappers.split(), "PrivateAttention", "private_attention"} <= set(dir(defenses))
