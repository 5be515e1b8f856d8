import os

# Before torch and the hub client read them. The tests run side by side, and never go online.
os.environ |= {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
os.environ["TABAUDIT_KEY"] = "the key for the tests"
os.environ.pop("MLFLOW_TRACKING_URI", None)
os.environ.pop("TABAUDIT_DEBUG", None)

import json
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest

import tabaudit
from benchmarks.checkpoints import random_checkpoint
from tabaudit.cli.main import run
from tests.samples import patients


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def no_run_is_long(monkeypatch):
    """On a busy machine, a run would otherwise print its estimate."""
    monkeypatch.setattr("tabaudit.execution.progress.LONG_SECONDS", float("inf"))


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    @cache
    def make(family, regression=False, **config):
        return random_checkpoint(family, tmp_path_factory.mktemp("weights"), regression, **config)

    return make


@pytest.fixture(scope="session")
def mini():
    return tabaudit.load_model("mini", estimators=1)


@pytest.fixture(scope="session")
def leaky_report(mini):
    return tabaudit.audit(mini, *patients(400), by="ward")


@pytest.fixture
def cli(capsys):
    """Runs a command in this process."""

    def call(line, *more):
        capsys.readouterr()
        code = run([*line.split(), *map(str, more)])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err, json=lambda: json.loads(out))

    return call


@pytest.fixture
def write_patients():
    def write(rows=300, name="data.csv", seed=0, **columns):
        X, y = patients(rows, seed)
        X.assign(**columns, outcome=y).to_csv(name, index=False)
        return Path(name)

    return write
