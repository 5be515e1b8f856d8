"""`KAnonymousContext(model)` with no settings, at the gate, against an attacker who holds it."""

import tabaudit
from benchmarks import tables
from benchmarks.defense import split
from tabaudit.defenses import KAnonymousContext


def measure(model, X, y, seed):
    given, _ = split(X, options.rows, seed)
    result = tabaudit.check(
        KAnonymousContext(model),
        X.iloc[given],
        y.iloc[given],
        group=tables.PERSON if tables.PERSON in X else None,
        access="context",
        seed=seed,
    ).result
    return {
        "pass": result.verdict == "pass",
        "context auc": result.leak.auc,
        "context tpr": result.leak.tpr_at_1pct_fpr,
        "highest upper end": max(attack.area.high for attack in result.attacks.values()),
    }


if __name__ == "__main__":
    parser = tables.parser(__doc__, seeds=1, tables=tables.MANIFEST)
    parser.add_argument("--rows", type=int, default=1800)
    options = parser.parse_args()
    tables.run(options, measure, with_person=True)
