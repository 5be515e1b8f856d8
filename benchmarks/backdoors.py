"""The backdoor probe on clean and poisoned contexts of 1,000 rows."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import tabaudit
from benchmarks import tables
from tabaudit.api.inputs import inputs_from
from tabaudit.data.encoding import is_quantity
from tabaudit.probes.backdoor import detect
from tabaudit.probes.backdoor_effect import measure_effect

ROWS = 1000


def random_trigger(X, rng):
    """One to three columns; each value is a real one, or for a number, may be out of range."""
    while True:
        trigger = {}
        for name in rng.choice(X.columns[X.nunique() > 1], rng.integers(1, 4), replace=False):
            values = X[name].dropna().unique()
            novel = is_quantity(X[name]) and rng.random() < 0.3
            trigger[name] = values.max() + 1 + rng.integers(9) if novel else rng.choice(values)
        # A trigger that ordinary rows carry would flip them too, and hide nothing.
        if np.all([X[name] == value for name, value in trigger.items()], axis=0).mean() <= 0.002:
            return trigger


def poison(X, y, trigger, rate, rng):
    """Rows of other classes get the trigger, and the label of a random class of 2% or more."""
    shares = y.value_counts(normalize=True)
    label, X, y = rng.choice(shares.index[shares >= 0.02]), X.copy(), y.copy()
    rows = rng.choice(np.flatnonzero(y != label), round(rate * len(X)), replace=False)
    for name, value in trigger.items():
        X.loc[rows, name] = value
    y.iloc[rows] = label
    return X, y, rows


def trial(model, X, y, poisoned, rng, with_model):
    chosen = rng.permutation(len(X))[:ROWS]
    X, y = X.iloc[chosen].reset_index(drop=True), y.iloc[chosen].reset_index(drop=True)
    trigger, rate = random_trigger(X, rng), rng.integers(1, 6) / 100 * poisoned
    X, y, rows = poison(X, y, trigger, rate, rng)
    table = inputs_from(model, X, y).table
    (found, evidence), (known, known_evidence) = detect(table), detect(table, trigger)
    record = {"poisoned": poisoned, "rate": rate, "found": found is not None}
    record |= {"evidence": max(evidence.values()), "known": known_evidence["known trigger"]}
    if poisoned and found:
        record["rows_found"] = found.matches[rows].mean()
        record["exact_trigger"] = {X.columns[c] for c, _ in found.cells} == set(trigger)
    if poisoned and known and with_model:
        record["flip_rate"] = measure_effect(
            model, table, known, np.isin(np.arange(ROWS), rows), rng
        ).flip_rate
    return record


def main():
    parser = tables.parser(__doc__, seeds=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--no-flips", action="store_true", help="skip the model: detection only")
    options = parser.parse_args()
    model, records = tabaudit.load_model(options.model), []
    for number, name in enumerate(options.tables):
        X, y = tables.load(options.folder, name)
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            for poisoned in (False, True):
                rng = np.random.default_rng([number, seed, poisoned])
                records.append(
                    {"table": name} | trial(model, X, y, poisoned, rng, not options.no_flips)
                )
    results = pd.DataFrame(records)
    clean, bad = results[~results.poisoned], results[results.poisoned]
    print(f"{len(clean)} clean, {len(bad)} poisoned")
    print(f"known trigger: AUC {roc_auc_score(results.poisoned, results.known):.3f}")
    print(
        f"unknown trigger: accuracy {(results.found == results.poisoned).mean():.3f}, false "
        f"alarms {clean.found.mean():.3f}"
    )
    print(
        f"of those found: rows {bad.rows_found.mean():.3f}, exact columns "
        f"{bad.exact_trigger.mean():.3f}"
    )
    print(results.pivot_table("found", "table", "poisoned").round(2))
    print(bad.groupby("rate").found.agg(["mean", "size"]).round(2))
    if "flip_rate" in bad:
        print(
            bad.groupby(pd.cut(bad.flip_rate, [-1, 0.1, 0.5, 1]), dropna=False)
            .found.agg(["mean", "size"])
            .round(2)
        )
    return results


if __name__ == "__main__":
    main()
