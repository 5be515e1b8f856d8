"""Every speed and memory figure, side by side in one run. Use a quiet machine."""

import argparse
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from sklearn.base import clone
from sklearn.dummy import DummyClassifier

import tabaudit
from benchmarks import capture_speed
from benchmarks.capture_speed import ADULT, timed
from tabaudit.data.roles import Roles, make_table
from tabaudit.defenses import KAnonymousContext
from tabaudit.workflows.planning import plan_blocks

SMALL, LARGE = 400, 3_000
# A child starts with its parent's peak memory, so a small process stands between.
MEASURE = """import resource, subprocess, sys
assert subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode in (0, 1, 3)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def python(*arguments):
    """Seconds and peak gigabytes of a process of its own and its workers, in an empty folder."""
    line = [sys.executable, "-c", MEASURE, sys.executable, *map(str, arguments)]
    with tempfile.TemporaryDirectory() as folder:
        seconds, peak = timed(lambda: peak_bytes(line, folder), 1)
    return seconds, peak / 2**30


def peak_bytes(line, folder):
    """The system knows the peak of one process only, so that of several is sampled."""
    together = 0
    with psutil.Popen(line, cwd=folder, stdout=subprocess.PIPE) as between:
        while between.poll() is None:
            with suppress(psutil.NoSuchProcess):
                now = sum(one.memory_info().rss for one in between.children(recursive=True))
                together = max(together, now)
            time.sleep(0.25)
        return max(together, 1024 * int(between.stdout.read()))


def command(name, data, *more):
    return python("-m", "tabaudit", *name.split(), "--data", data, "--model", "mini", *more)


def show(what, cost, note=""):
    print(f"{what:50}{cost[0]:7.1f} s {cost[1]:5.2f} GB  {note}", flush=True)


def synthetic(rows, columns):
    values = np.random.default_rng(0).normal(size=(rows, columns)).round(4)
    return pd.DataFrame(values).add_prefix("x").assign(y=values[:, :3].sum(1) > 0)


def capture(scratch):
    capture_speed.main([])


def score(scratch):
    table, model = make_table(tabaudit.read_table(ADULT), Roles()), tabaudit.load_model("mini")

    def predict_once():
        for block in plan_blocks(table, 1000, False, 0):
            for context in (block.context(index, 1000) for index in (0, 1)):
                model.fit(table.X.iloc[context], table.y[context]).predict_proba(
                    table.X.iloc[block.pool]
                )

    stock, cost = timed(predict_once, 1)[0], command("score", ADULT)
    show(
        "score, all of Adult", cost, f"{cost[0] / stock:.2f}x stock fit and predict ({stock:.1f} s)"
    )


def customers(rows):
    """A mixed table with skew, gaps and categories. `spend` and `churn` can be targets."""
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(rows, 3))
    numbers = hidden @ rng.normal(size=(3, 8)) + rng.normal(size=(rows, 8))
    frame = pd.DataFrame(numbers).add_prefix("x")
    return frame.assign(
        x0=np.exp(frame.x0),
        x1=frame.x1.mask(rng.random(rows) < 0.2),
        plan=pd.cut(frame.x2 + rng.normal(size=rows), 5, labels=list("abcde")),
        spend=np.exp(hidden[:, 0] / 2 + rng.normal(0, 0.2, rows)),
        churn=np.where(hidden[:, 1] + rng.normal(size=rows) > 1, "yes", "no"),
    ).round(4)


def commands(scratch):
    for rows in SMALL, LARGE:
        customers(rows).to_csv(data := scratch / "customers.csv", index=False)
        safe, check = scratch / f"safe-{rows}.csv", None
        for name, *more in (
            ["score"],
            ["check"],
            ["defend", "--output", safe],
            ["check", "--context", safe],
            ["sweep"],
            ["probe reconstruction"],
            ["probe backdoor"],
            ["probe finetuning"],
            ["probe extraction", "--target", "spend"],
        ):
            cost = command(name, data, "--estimators", 1, *more)
            check = check or (cost[0] if name == "check" else None)
            note = f"{cost[0] / check:.1f}x check" if name == "defend" else ""
            show(f"{' '.join([name, *more[:1]])}, {rows:,} rows", cost, note)


def entry_points(scratch):
    model = tabaudit.load_model("mini", estimators=1)
    for rows in SMALL, LARGE:
        customers(rows).to_csv(data := scratch / "customers.csv", index=False)
        seconds, X = timed(partial(tabaudit.read_table, data), 1)
        print(f"read_table, {rows:,} rows: {seconds:.2f} s")
        y, half = X.pop("churn"), rows // 2
        fitted = clone(model).fit(X[:half], y[:half])
        calls = {
            "stock predict_proba": partial(fitted.predict_proba, X),
            "capture": partial(tabaudit.capture, fitted, X),
            "attention_maps, 20 queries": partial(tabaudit.attention_maps, fitted, X[:20], half),
            "KAnonymousContext.fit": partial(KAnonymousContext(model).fit, X, y),
        }
        for name in ("audit", "check", "defend", "sweep"):
            calls[name] = partial(getattr(tabaudit, name), model, X, y)
        for name, call in calls.items():
            print(f"{name}, {rows:,} rows: {timed(call, 1)[0]:.2f} s", flush=True)


def scale(scratch):
    for rows, columns in ((100_000, 3), (1_000_000, 3), (2_000, 500), (20_000, 500)):
        synthetic(rows, columns).to_csv(data := scratch / "large.csv", index=False)
        show(f"score, {rows:,} x {columns}", command("score", data, "--estimators", 1))


def wide(scratch):
    """One fit and prediction, at the widths of Adult and of Locations."""
    model = tabaudit.load_model("mini")
    for columns, classes in ((14, 2), (446, 2), (446, 30)):
        rng = np.random.default_rng(0)
        X, y = rng.integers(2, size=(2000, columns)), rng.integers(classes, size=1000)
        fit, fitted = timed(partial(model.fit, X[:1000], y), 2)
        predict, _ = timed(partial(fitted.predict_proba, X), 2)
        print(f"{columns} columns, {classes} classes: fit {fit:.1f} s, predict {predict:.1f} s")


def large_context(scratch):
    code = (
        f"import tabaudit; X = tabaudit.read_table({str(ADULT)!r}); y = X.pop('income');"
        "tabaudit.capture(tabaudit.load_model('mini').fit(X[:20000], y[:20000]), X[-20000:])"
    )
    show("capture, 20,000 context rows and queries", python("-W", "ignore", "-c", code))


def grouping(scratch):
    for rows in (10_000, 100_000):
        X = synthetic(rows, 14)
        y = X.pop("y")
        for settings in ({"k": 5}, {"k": 10, "redraw": 20}):
            fit = partial(KAnonymousContext(DummyClassifier(), **settings).fit, X, y)
            seconds = timed(fit, 1)[0]
            tracemalloc.start()
            fit()
            show(
                f"grouping {rows:,} rows, {settings}",
                (seconds, tracemalloc.get_traced_memory()[1] / 2**30),
            )
            tracemalloc.stop()


PARTS = {
    part.__name__: part
    for part in (capture, score, commands, entry_points, scale, wide, large_context, grouping)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=PARTS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as place:
        for name in options.parts:
            PARTS[name](Path(place))
