"""Attack strength: the quick audit of up to 2,000 rows of each table."""

import tabaudit
from benchmarks import tables


def measure(model, X, y, seed):
    report = tabaudit.audit(model, X, y, rows=2000, seed=seed).summary
    attacks, best = report["attacks"], report["strongest"]
    record = {
        f"{name} auc": attacks[name]["auc"]
        for name in ("rmia", "lira_online", "lira_offline", "amia")
    }
    record |= {f"{level} auc": best[level]["auc"] for level in ("probabilities", "attention")}
    record |= {
        f"{name} tpr": attacks[name]["tpr_at_1pct_fpr"]
        for name in ("amia", "consensus", "alignment")
    }
    return record | {
        "attention tpr": best["attention"]["tpr_at_1pct_fpr"],
        "calibration": report["calibration"]["mean_error"],
    }


if __name__ == "__main__":
    tables.run(tables.parser(__doc__).parse_args(), measure)
