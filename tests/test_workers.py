import os
import re
import subprocess
import sys
import time
import warnings
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import dask
import joblib
import pandas as pd
import psutil
import pytest
from distributed import LocalCluster, Security
from tabpfn import TabPFNClassifier

import tabaudit
from tabaudit.api.inputs import inputs_from
from tabaudit.cli.inputs import ModelChoice
from tabaudit.errors import without_quoting_data
from tabaudit.execution import machine
from tabaudit.execution.runner import AuditJob, Runner
from tabaudit.execution.shelf import Shelf
from tabaudit.execution.workers import Workers
from tabaudit.workflows import single_audit
from tests.samples import ROOT, Telling, patients


class DiesOnce(Telling):
    """The first worker to fit it after the fuse is laid is killed."""

    def __init__(self, exposed="age > 50", mark=0.999, random_state=None, fuse=None):
        super().__init__(exposed, mark, random_state)
        self.fuse = fuse

    def fit(self, X, y):
        time.sleep(0.02)
        try:
            Path(self.fuse).unlink()
        except FileNotFoundError:
            return super().fit(X, y)
        os._exit(9)


def dies_once():
    return DiesOnce(fuse=str(Path("fuse").absolute()))


def test_workers_give_the_same_numbers_and_a_killed_one_loses_nothing(
    cli, write_patients, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    write_patients(200)
    command = "score --data data.csv --model tests.test_workers:dies_once --no-track --json --out"
    local = cli(f"{command} local").json()
    assert cli(f"{command} jobs --jobs 2").json() == local
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        Path("fuse").touch()
        assert cli(f"{command} dask --scheduler {cluster.scheduler_address}").json() == local
    assert not Path("fuse").exists()
    assert pd.read_csv("dask/rows.csv").equals(pd.read_csv("local/rows.csv"))


@pytest.mark.slow
def test_a_sweeps_settings_are_jobs_with_the_same_numbers(cli, write_patients, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    write_patients(200)
    command = (
        "sweep --data data.csv --model tests.test_workers:dies_once --no-track --json "
        "--defense k-anonymous --k 5,20 --share 1"
    )
    local = cli(command).json()["settings"]
    # From here on, an audit in this process would fail.
    monkeypatch.setattr(single_audit, "judge", None)
    assert cli(f"{command} --jobs 2").json()["settings"] == local
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        Path("fuse").touch()
        assert cli(f"{command} --scheduler {cluster.scheduler_address}").json()["settings"] == local
    assert not Path("fuse").exists()


@pytest.mark.slow
def test_more_threads_than_settings_share_the_fits(mini):
    X, y = patients(120)
    run = partial(tabaudit.sweep, mini, X, y, defenses=["rounding"])
    with LocalCluster(
        n_workers=1,
        threads_per_worker=3,
        processes=False,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address=None,
    ) as cluster:
        remote = run(scheduler=cluster.scheduler_address)
        counts = [
            kind.state_counts["memory"]
            for name, kind in cluster.scheduler.task_prefixes.items()
            if name.startswith("batch")
        ]
    # 18 fits for each of two settings, and none of scikit-learn's own jobs.
    assert sum(counts) == 36
    assert remote.summary["settings"] == run().summary["settings"]


def test_a_job_that_ends_leaves_the_warnings_of_another_hidden(recwarn):
    first, second = without_quoting_data("first"), without_quoting_data("second")
    with ExitStack() as longer:
        with first:
            longer.enter_context(second)
        warnings.warn("a cell value", stacklevel=1)
    warnings.warn("afterwards", stacklevel=1)
    assert [str(warning.message) for warning in recwarn] == ["afterwards"]


def test_tls_as_the_docs_set_it_up(cli, write_patients):
    write_patients(200)
    security = Security.temporary()
    for name, text in {
        "ca.pem": security.tls_ca_file,
        "client.pem": security.tls_client_cert,
        "client.key": security.tls_client_key,
    }.items():
        Path(name).write_text(text)
    docs = (ROOT / "docs" / "performance.md").read_text()
    settings = {
        name.lower().replace("__", "."): dask.config.interpret_value(value)
        for name, value in re.findall(r"export DASK_(\w+)=(\S+)", docs)
    }
    command = "score --data data.csv --model tests.test_defend:linear --no-track --json"
    with LocalCluster(
        n_workers=1,
        processes=False,
        host="127.0.0.1",
        protocol="tls",
        security=security,
        dashboard_address=None,
    ) as cluster:
        remote = f"{command} --scheduler {cluster.scheduler_address}"
        assert cli(remote).code == 2
        with dask.config.set(settings):
            assert cli(remote).json() == cli(command).json()


def test_spare_processes_give_the_same_verdict_and_leave_short_stages_here(
    cli, write_patients, monkeypatch
):
    write_patients(100)
    command = (
        "check --data data.csv --model mini --estimators 1 --sensitive ward --no-track --json "
        "--access probabilities --thorough"
    )
    fits, fit = [], TabPFNClassifier.fit
    monkeypatch.setattr(TabPFNClassifier, "fit", lambda *given: fits.append(1) or fit(*given))
    monkeypatch.setattr("tabaudit.cli.inputs.processes_with_room", lambda cells: 2)
    spread = cli(command).json()
    assert len(fits) == spread["plan"]["fits"] - 54
    assert cli(f"{command} --jobs 1").json() == spread


@pytest.mark.parametrize(
    ("cores", "memory", "container", "cells", "expected"),
    [
        (2, 16, "max", 5_000, 2),
        (16, 64, "max", 5_000, 4),
        (16, 7, "max", 5_000, 2),
        (16, 64, str(4 * 2**30), 5_000, 1),
        (16, 1, "max", 5_000, 1),
        (16, 64, "max", 500_000, 1),
    ],
)
def test_no_more_processes_start_than_there_is_room_for(
    monkeypatch, cores, memory, container, cells, expected
):
    Path("groups/job/step").mkdir(parents=True)
    Path("groups/job/memory.max").write_text(f"{container}\n")
    Path("own").write_text("0::/job/step\n")
    monkeypatch.setattr(machine, "CGROUPS", Path("groups"))
    monkeypatch.setattr(machine, "OWN_CGROUPS", Path("own"))
    monkeypatch.setattr(joblib, "cpu_count", lambda **_: cores)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=memory * 2**30))
    assert machine.processes_with_room(cells) == 1
    monkeypatch.delenv("OMP_NUM_THREADS")
    assert machine.processes_with_room(cells) == expected


def test_a_factorys_model_and_a_gpu_get_no_processes_unasked(monkeypatch):
    monkeypatch.setattr("tabaudit.cli.inputs.processes_with_room", lambda cells: 4)
    table = inputs_from(Telling(), *patients(50)).table
    assert ModelChoice("mini", device="cpu").spare_processes(table) == 4
    assert ModelChoice("mini", device="cuda").spare_processes(table) == 1
    assert ModelChoice("tests.samples:telling", device="cpu").spare_processes(table) == 1


def test_a_sweep_keeps_its_fits_with_processes_that_were_not_asked_for():
    runner = Runner(Workers(2, unasked=True), Shelf(Path("kept")))
    job = AuditJob(lambda for_fits: str(for_fits.shelf is runner.shelf), work=1)
    assert runner.run_audits("Settings", {"one": job, "other": job}) == ["True", "True"]


def test_workers_run_no_file_that_lies_beside_the_data():
    Path("random.py").write_text("open('was run', 'w')")
    code = (
        "from tabaudit.cli import main; from tabaudit.execution.workers import Workers\n"
        "main.run = lambda: sum(Workers(2).map(abs, [-3, -4])); main.main()"
    )
    # As for the installed command, this process does not look into the current folder.
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "-P", "-c", code], env=environment)
    assert done.returncode == 7 and not Path("was run").exists()


def test_a_worker_that_dies_gives_a_plain_error():
    with pytest.raises(tabaudit.AuditError, match="--jobs 1"):
        list(Workers(2).map(os._exit, [9, 9]))


def test_workers_end_with_a_command_that_is_killed():
    code = (
        "import time; from tabaudit.execution.workers import Workers\n"
        "for _ in Workers(2).map(time.sleep, [0.1] * 4 + [600] * 2): print(flush=True)"
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with psutil.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, env=environment
    ) as command:
        for _ in range(4):
            command.stdout.readline()
        command.kill()
        # The pipe closes only when no worker holds it any more.
        assert command.communicate(timeout=60)[0] == b""
