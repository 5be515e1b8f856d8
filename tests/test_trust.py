"""Rows stay on this machine, kept fits are those of the same model, and reports name their data."""

import hashlib
import sys
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV

import tabaudit
from tabaudit.execution.runner import Job, Runner
from tabaudit.execution.shelf import Shelf
from tabaudit.execution.workers import is_exposed
from tabaudit.models.hosted import hosted_service
from tests.samples import Smooth, linear, patients


@pytest.fixture
def hosted(monkeypatch):
    """A stand-in for the client of a hosted service, which counts its uploads."""

    class TabPFNClassifier(Smooth):
        __module__, __qualname__, uploads = "tabpfn_client", "TabPFNClassifier", []

        def fit(self, X, y):
            self.uploads.append(len(X))
            return super().fit(X, y)

    module = ModuleType("tabpfn_client")
    module.TabPFNClassifier = TabPFNClassifier
    monkeypatch.setitem(sys.modules, "tabpfn_client", module)
    return TabPFNClassifier


class CallsTheClient(Smooth):
    def fit(self, X, y):
        from tabpfn_client import TabPFNClassifier

        TabPFNClassifier().fit(X, y)
        return super().fit(X, y)


def make_client():
    import tabpfn_client

    return tabpfn_client.TabPFNClassifier()


class CallsAHelper(Smooth):
    def fit(self, X, y):
        return make_client().fit(X, y)


class TakesAFactory(Smooth):
    def __init__(self, make=None):
        self.make = make


def test_a_hosted_model_is_found_behind_the_users_own_code(hosted):
    factories = [hosted, partial(hosted), lambda: hosted(), make_client]
    for model in (CallsAHelper(), *map(TakesAFactory, factories)):
        assert hosted_service(model) == "tabpfn_client"
    assert hosted_service(TakesAFactory(linear)) is None


@pytest.mark.parametrize(
    "command", [tabaudit.audit, tabaudit.check, tabaudit.defend, tabaudit.sweep]
)
def test_a_hosted_model_is_refused_before_any_upload(hosted, command):
    for model in (hosted(), CalibratedClassifierCV(hosted()), CallsTheClient()):
        with pytest.raises(tabaudit.AuditError, match=r"\d+ times.*--allow-upload"):
            command(model, *patients(300))
    assert not hosted.uploads


def test_an_allowed_upload_is_told_and_counted_right(hosted, capsys):
    tabaudit.audit(hosted(), *patients(100), allow_upload=True)
    assert f"about {len(hosted.uploads)} times" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("address", "exposed"),
    [
        ("tcp://cluster.invalid:8786", True),
        ("cluster.invalid:8786", True),
        ("ws://cluster.invalid:8786", True),
        ("tcp://localhost.invalid:8786", True),
        ("tls://cluster.invalid:8786", False),
        ("tcp://127.0.0.1:8786", False),
        ("localhost:8786", False),
    ],
)
def test_which_addresses_expose_rows(address, exposed):
    assert is_exposed(address) == exposed


def test_a_scheduler_elsewhere_needs_tls(monkeypatch):
    monkeypatch.setattr("tabaudit.execution.workers._dask_client", None)
    with pytest.raises(tabaudit.AuditError, match="unencrypted"):
        tabaudit.audit(linear(), *patients(100), scheduler="tcp://cluster.invalid:8786")


def run_jobs(factor, count, calls, proofs=()):
    def work(number):
        calls.append(number)
        return {"score": np.array([factor * number])}

    tasks = {number: Job(lambda number=number: number) for number in range(1, count + 1)}
    done = Runner(shelf=Shelf(Path("kept"))).run("Jobs", "key", work, tasks, proofs)
    return [int(arrays["score"][0]) for arrays in done.values()]


def test_kept_jobs_are_used_only_if_one_of_them_repeats():
    calls = []
    run_jobs(1, 3, [])
    assert run_jobs(1, 4, calls) == [1, 2, 3, 4] and calls == [1, 4]
    assert run_jobs(10, 2, []) == [10, 20]
    assert run_jobs(10, 4, []) == [10, 20, 30, 40]


def test_every_proof_must_repeat():
    calls = []
    run_jobs(1, 4, [])
    assert run_jobs(1, 4, calls, proofs=[1, 3]) == [1, 2, 3, 4] and calls == [1, 3]


def test_kept_jobs_cannot_be_read_without_the_key(monkeypatch):
    shelf, answers = Shelf(Path("kept")), {"outputs": np.array([1234.5678])}
    shelf.store("digest/0", answers)
    (path,) = Path("kept").glob("*/0.npz")
    assert answers["outputs"].tobytes() not in path.read_bytes() and "digest" not in str(path)
    assert shelf.load("digest/0") == answers
    monkeypatch.setenv("TABAUDIT_KEY", "the key of someone else")
    assert shelf.load("digest/0") is None
    monkeypatch.setenv("TABAUDIT_KEY", "1234")
    with pytest.raises(tabaudit.AuditError, match="guessed"):
        shelf.load("digest/0")


@pytest.mark.parametrize("damage", [lambda data: data[:90], lambda data: b"", lambda data: b"x"])
def test_a_damaged_job_is_done_again(damage):
    run_jobs(1, 2, [])
    (path,) = Path("kept").glob("*/2.npz")
    path.write_bytes(damage(path.read_bytes()))
    assert run_jobs(1, 2, []) == [1, 2]


MODEL = """
import switch
from tests.samples import Telling

class Mine(Telling):
    def fit(self, X, y):
        self.exposed = switch.EXPOSED
        return super().fit(X, y)
"""


def test_an_edit_to_an_imported_module_is_not_hidden_by_kept_fits(cli, write_patients, monkeypatch):
    write_patients(300)
    write_patients(300, "holdout.csv", seed=1)
    Path("mine.py").write_text(MODEL)
    Path("switch.py").write_text("EXPOSED = 'age < 0'")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(Shelf, "clear", lambda shelf: None)
    command = "check --data data.csv --holdout holdout.csv --model mine:Mine --no-track"
    assert cli(command).code != 1 and list(Path().glob(".tabaudit/*/0.npz"))
    monkeypatch.setattr("switch.EXPOSED", "age > 0")
    assert cli(command).code == 1


def test_a_report_names_its_file_by_a_fingerprint_that_needs_the_key(
    cli, write_patients, monkeypatch
):
    data = write_patients(60)
    command = "score --data data.csv --model tests.samples:linear --no-track --out out"
    monkeypatch.delenv("TABAUDIT_KEY")
    monkeypatch.setattr("click.get_app_dir", lambda name: str(Path("settings").absolute()))
    source = cli(f"{command} --json").json()["sources"]["data"]
    assert source == {
        "name": "data.csv",
        "rows": 60,
        "fingerprint": cli("fingerprint data.csv").out.strip(),
    }
    written = Path("out/report.json").read_text() + Path("out/report.html").read_text()
    assert (
        written.count(source["fingerprint"]) == 2
        and Path("settings/key").read_text() not in written
    )
    assert hashlib.sha256(data.read_bytes()).hexdigest()[:16] not in written
    assert Path("settings/key").stat().st_mode & 0o077 == 0
    monkeypatch.setenv("TABAUDIT_KEY", "a guess at the key")
    assert cli("fingerprint data.csv").out.strip()[-32:] != source["fingerprint"][-32:]
