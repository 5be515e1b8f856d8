import os
import time
from pathlib import Path

import pandas as pd
from distributed import LocalCluster

from tests.samples import ROOT, Telling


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
