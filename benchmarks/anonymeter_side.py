"""The half of `benchmarks.against_anonymeter` that runs in Anonymeter's own environment.

python anonymeter_side.py FOLDER
"""

import json
import sys
import time
from pathlib import Path

import pandas as pd
from anonymeter.evaluators import LinkabilityEvaluator, SinglingOutEvaluator

ATTACKS = 500


def read(path):
    frame = pd.read_parquet(path)
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), object))


def singling_out(files, _):
    risks = [
        SinglingOutEvaluator(**files, n_attacks=ATTACKS, max_attempts=100_000, seed=0)
        .evaluate(mode)
        .risk()
        for mode in ("univariate", "multivariate")
    ]
    return max(risks, key=lambda risk: risk.value)


def linkability(files, halves):
    evaluator = LinkabilityEvaluator(**files, aux_cols=halves, n_attacks=ATTACKS, n_neighbors=1)
    return evaluator.evaluate(n_jobs=1).risk()


def main(folder):
    files = {name: read(folder / f"{name}.parquet") for name in ("ori", "syn", "control")}
    halves = json.loads((folder / "halves.json").read_text())
    # The first call compiles, which is not counted.
    LinkabilityEvaluator(**files, aux_cols=halves, n_attacks=2).evaluate(n_jobs=1)
    found = {}
    for evaluate in (singling_out, linkability):
        started = time.process_time()
        risk = evaluate(files, halves)
        seconds = time.process_time() - started
        found[evaluate.__name__] = {"risk": risk.value, "interval": risk.ci, "seconds": seconds}
    print(json.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
