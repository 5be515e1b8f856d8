"""How often intervals cover chance, and the gate passes, when nothing leaks.

The model is a real one, but whatever it is given, it is fitted on a fresh sample of other rows. It
holds those rows, so that the threats which read a context have one to read.
"""

import json
import warnings

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

import tabaudit
from benchmarks import tables, trials
from tabaudit.data.encoding import Encoding
from tabaudit.defenses.base import Defense
from tabaudit.game.attempts import ENDED_EARLY
from tabaudit.results.limits import Limits
from tabaudit.threats.attribute import default_sensitive
from tabaudit.threats.registry import THREATS
from tabaudit.threats.trials import ALPHA, compare_pair

OTHER_ROWS = {}


class Unrelated(Defense):
    name = "unrelated"
    changes_rows = True

    def __init__(self, estimator, random_state=None):
        self.estimator, self.random_state = estimator, random_state

    def release(self, X, y, groups):
        rows = np.random.default_rng(self.random_state).permutation(len(OTHER_ROWS["y"]))[:500]
        return OTHER_ROWS["X"].iloc[rows].reset_index(drop=True), OTHER_ROWS["y"][rows]


def covers(interval, value):
    return interval[0] <= value <= interval[1]


def threat_record(name, intervals, limit):
    lows, highs = np.transpose(intervals)
    return {
        f"{name}, covered": all(covers(interval, 0) for interval in intervals),
        f"{name}, within the limit": bool(highs.max() <= limit),
        f"{name}, fail": bool(lows.max() > limit),
    }


def coverage(report):
    attacks = {k: v for k, v in report["attacks"].items() if not k.startswith("best")}
    record = {name: covers(found["auc_interval"], 0.5) for name, found in attacks.items()}
    for level, best in report["strongest"].items():
        record[f"strongest at {level}"] = covers(best["auc_interval"], 0.5)
        record[f"strongest at {level}, rate"] = covers(best["tpr_interval"], 0.01)
        record[f"strongest at {level}, within the limits"] = (
            best["auc_interval"][1] <= Limits().max_auc
            and best["tpr_interval"][1] <= Limits().max_tpr
        )
    record["epsilon is 0"] = report["epsilon"]["lower_bound"] == 0
    for name, threat in report["threats"].items():
        each = [*threat.get("columns", {}).values(), *threat.get("variants", {}).values()]
        if each:
            intervals = [one["advantage_interval"] for one in each]
            record |= threat_record(name, intervals, threat["limit"])
    return record | {verdict: report["verdict"] == verdict for verdict in ("pass", "fail")}


def threats_alone(model, X, y, seed):
    """One pair of contexts and no references, which takes a fraction of an audit's time."""
    columns = default_sensitive(X, y, trials.TARGET)
    pair, record = trials.pair(model, X, y, "context", columns, seed=seed), {}
    for threat in THREATS:
        first, second = map(threat.attempt, pair)
        keys = [key for key in first if key != ENDED_EARLY]
        intervals = [
            compare_pair(first[key], second[key], ALPHA / len(keys)).advantage_interval
            for key in keys
        ]
        record |= threat_record(threat.name, intervals, threat.limit)
    return record


def measure(X, y, options, seed):
    rows, others = np.split(np.random.default_rng(seed).permutation(len(X)), [options.rows])
    OTHER_ROWS.update(X=X.iloc[others], y=y[others])
    model = Unrelated(DecisionTreeClassifier(min_samples_leaf=8, max_features=0.5))
    if options.threats_alone:
        return threats_alone(model, X.iloc[rows], y[rows], seed)
    design = {}
    if options.holdout:
        held, rows = np.split(rows, [options.rows // 5])
        design = {"holdout": (X.iloc[held], y[held])}
    report = tabaudit.check(
        model, X.iloc[rows], y[rows], access=options.access, seed=seed, **design
    )
    return coverage(report.to_dict())


def main():
    parser = tables.parser(__doc__, seeds=200)
    parser.add_argument("--rows", type=int, default=600)
    parser.add_argument("--holdout", action="store_true", help="hold out a fifth of the rows")
    parser.add_argument("--access", default="probabilities")
    parser.add_argument("--threats-alone", action="store_true", help="leave membership out")
    options = parser.parse_args()
    X, y = tables.load(options.folder, options.tables[0])
    # A record that the table holds twice would be a member and a stranger at once.
    X, y = X[~X.duplicated()], y[~X.duplicated()].to_numpy()
    X = pd.DataFrame(Encoding.of(X).encode_filled(X)).add_prefix("x")
    warnings.simplefilter("ignore")
    records = []
    if options.resume and options.resume.exists():
        records = [json.loads(line) for line in options.resume.read_text().splitlines()]
    for seed in range(len(records), options.seeds):
        records.append(measure(X, y, options, seed))
        if options.resume:
            with options.resume.open("a") as file:
                print(json.dumps(records[-1]), file=file)
    print(f"{len(records)} audits")
    print(pd.DataFrame(records, dtype=float).mean().round(3).to_string())


if __name__ == "__main__":
    main()
