"""The time to a verdict on a full-size model with random weights. Use a quiet machine."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import tabaudit
from benchmarks.capture_speed import ADULT, timed
from benchmarks.checkpoints import random_checkpoint

CHECKOUT = Path(__file__).parents[1]


def run(checkout, name, folder, *options):
    """Seconds and the verdict of one command, start-up included."""
    line = [sys.executable, "-m", "tabaudit", name, "--json", "--no-track", *map(str, options)]
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    seconds, done = timed(
        lambda: subprocess.run(line, cwd=folder, env=environment, stdout=subprocess.PIPE), 1
    )
    return seconds, json.loads(done.stdout)["verdict"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--earlier", type=Path, help="a checkout of an earlier release")
    parser.add_argument("--commands", nargs="+", default=["check"], choices=["check", "defend"])
    parser.add_argument("--family", default="v2")
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--estimators", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as place:
        folder, X = Path(place), tabaudit.read_table(ADULT).head(options.rows)
        X.to_csv(data := folder / "data.csv", index=False)
        weights, y = random_checkpoint(options.family, folder, tiny=False), X.pop("income")
        model, members = (
            tabaudit.load_model(weights, estimators=options.estimators),
            len(y) * 4 // 5,
        )
        stock, _ = timed(lambda: model.fit(X[:members], y[:members]).predict_proba(X), 2)
        print(f"One stock fit and prediction: {stock:.1f} s", flush=True)
        given = ("--data", data, "--model", weights, "--estimators", options.estimators)
        # Random weights give nothing away through attention, but the fitted object holds its rows.
        given += ("--access", "context")
        for name in options.commands:
            for checkout in filter(None, (CHECKOUT, options.earlier)):
                seconds, verdict = run(checkout, name, folder, *given)
                which = "now" if checkout == CHECKOUT else "earlier"
                print(f"{name}, {which}: {verdict} in {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
