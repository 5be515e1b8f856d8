"""Capture against the paper's way and against stock prediction, on full-size random weights."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import tabaudit
from benchmarks.checkpoints import random_checkpoint
from tabaudit.models.reference import paper_signals

CONTEXT, QUERIES = 1000, 2000
ADULT = Path(__file__).parents[1] / "datasets" / "adult.csv"


def timed(action, repeats):
    """The shortest of the runs, and the result."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = action()
        seconds.append(time.perf_counter() - started)
    return min(seconds), result


def compare(family, X, y, repeats, with_paper):
    with tempfile.TemporaryDirectory() as folder:
        model = tabaudit.load_model(
            random_checkpoint(family, Path(folder), tiny=False), estimators=1
        )
        is_tabpfn = family.startswith("v")
        # TabICL and TabDPT use float32 on a CPU by default.
        for precision in (torch.float32, "auto") if is_tabpfn else (torch.float32,):
            if is_tabpfn:
                model.set_params(inference_precision=precision)
            model.fit(X[:CONTEXT], y[:CONTEXT])
            stock, expected = timed(lambda: model.predict_proba(X), repeats)
            ours, seen = timed(lambda: tabaudit.capture(model, X, y), repeats)
            line = (
                f"{family:7}{precision!s:14} stock {stock:5.1f} s  capture {ours:5.1f} s = "
                f"{ours / stock:.2f}x"
            )
            line += f"  probabilities differ by {np.abs(expected - seen.probabilities).max():.0e}"
            if with_paper and precision == torch.float32:
                paper, (amia, _) = timed(lambda: paper_signals(model, X, CONTEXT), 1)
                line += (
                    f"  paper {paper:5.1f} s = {paper / ours:.1f}x, AMIA differs by "
                    f"{np.abs(amia - seen.amia).max():.0e}"
                )
            print(line, flush=True)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", default=["v2", "v3", "tabicl", "tabdpt"])
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--no-paper", action="store_true")
    options = parser.parse_args(arguments)
    X = tabaudit.read_table(ADULT).head(QUERIES)
    y = X.pop("income").to_numpy()
    for family in options.families:
        compare(family, X, y, options.repeats, not options.no_paper)


if __name__ == "__main__":
    main()
