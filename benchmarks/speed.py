"""Every speed and memory figure, side by side in one run. Use a quiet machine."""

import argparse
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier

import tabaudit
from benchmarks import capture_speed, tables
from benchmarks.capture_speed import ADULT, timed
from tabaudit.data.table import Roles, make_table
from tabaudit.defenses import KAnonymousContext
from tabaudit.workflows.audit import plan

# A child starts with its parent's peak memory, so a small process stands between.
MEASURE = """import resource, subprocess, sys
assert subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode in (0, 1, 3)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def python(*arguments):
    """Seconds and peak gigabytes of a process of its own, in an empty folder."""
    line = [sys.executable, "-c", MEASURE, sys.executable, *map(str, arguments)]
    with tempfile.TemporaryDirectory() as folder:
        seconds, kilobytes = timed(lambda: subprocess.check_output(line, cwd=folder), 1)
    return seconds, int(kilobytes) / 2**20


def command(name, data, *more):
    return python("-m", "tabaudit", *name.split(), "--data", data, "--model", "mini", *more)


def show(what, cost, note=""):
    print(f"{what:44}{cost[0]:7.1f} s {cost[1]:5.2f} GB  {note}", flush=True)


def synthetic(rows, columns):
    values = np.random.default_rng(0).normal(size=(rows, columns)).round(4)
    return pd.DataFrame(values).add_prefix("x").assign(y=values[:, :3].sum(1) > 0)


def capture(folder, scratch):
    capture_speed.main([])


def score(folder, scratch):
    table, model = make_table(tabaudit.read_table(ADULT), Roles()), tabaudit.load_model("mini")

    def predict_once():
        for block in plan(table, 1000, False, 0):
            for context in (block.context(index, 1000) for index in (0, 1)):
                model.fit(table.X.iloc[context], table.y[context]).predict_proba(
                    table.X.iloc[block.pool]
                )

    stock, cost = timed(predict_once, 1)[0], command("score", ADULT)
    show(
        "score, all of Adult", cost, f"{cost[0] / stock:.2f}x stock fit and predict ({stock:.1f} s)"
    )


def commands(folder, scratch):
    X, y = tables.load(folder, "bank")
    X.assign(y=y).head(1500).to_csv(data := scratch / "bank.csv", index=False)
    show("score, 1,500 rows of bank", command("score", data))
    show("check", check := command("check", data))
    defend = command("defend", data, "--output", scratch / "safe.csv")
    show("defend", defend, f"{defend[0] / check[0]:.1f}x check")
    if (scratch / "safe.csv").exists():
        show("check --context", command("check", data, "--context", scratch / "safe.csv"))
    show("sweep --rows 400", command("sweep", data, "--rows", 400))
    show("probe backdoor", command("probe backdoor", data))
    show("probe finetuning", command("probe finetuning", data))
    show("probe extraction, insurance", command("probe extraction", folder / "insurance.csv"))


def scale(folder, scratch):
    for rows, columns in ((100_000, 3), (1_000_000, 3), (2_000, 500), (20_000, 500)):
        synthetic(rows, columns).to_csv(data := scratch / "large.csv", index=False)
        show(f"score, {rows:,} x {columns}", command("score", data, "--estimators", 1))


def large_context(folder, scratch):
    code = (
        f"import tabaudit; X = tabaudit.read_table({str(ADULT)!r}); y = X.pop('income');"
        "tabaudit.capture(tabaudit.load_model('mini').fit(X[:20000], y[:20000]), X[-20000:])"
    )
    show("capture, 20,000 context rows and queries", python("-W", "ignore", "-c", code))


def grouping(folder, scratch):
    for rows in (10_000, 100_000):
        X = synthetic(rows, 14)
        y, defense = X.pop("y"), KAnonymousContext(DummyClassifier())
        print(f"grouping {rows:,} rows, k = 5: {timed(lambda: defense.fit(X, y), 1)[0]:.1f} s")  # noqa: B023


PARTS = {part.__name__: part for part in (capture, score, commands, scale, large_context, grouping)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=PARTS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as place:
        for name in options.parts:
            PARTS[name](options.folder.absolute(), Path(place))
