"""The AMIA paper's protocol, beside its figures for official weights (arXiv 2606.26021).

37.5% of a table is the context, and as many rows again are the non-members.
"""

import numpy as np

import tabaudit
from benchmarks import tables

PUBLISHED_TABPFN = {
    "locations": (0.934, 0.836),
    "dropout": (0.879, 0.716),
    "credit": (0.902, 0.929),
    "mi": (0.797, 0.666),
}
PUBLISHED_MEANS = {
    "TabPFN": (0.850, 0.755),
    "Real-TabPFN": (0.875, 0.761),
    "TabICL": (0.920, 0.886),
    "TabDPT": (0.968, 0.901),
}


def measure(model, X, y, seed):
    size = int(0.375 * len(X))
    inside, outside = np.random.default_rng(seed).permutation(len(X))[: 2 * size].reshape(2, -1)
    holdout = X.iloc[outside], y.iloc[outside]
    report = tabaudit.audit(
        model, X.iloc[inside], y.iloc[inside], holdout=holdout, seed=seed
    ).summary
    ours = {name: report["attacks"][name]["one_sided_auc"] for name in ("amia", "rmia")}
    return ours | {"our strongest": report["strongest"]["attention"]["auc"]}


if __name__ == "__main__":
    parser = tables.parser(__doc__, seeds=1)
    parser.set_defaults(tables=list(PUBLISHED_TABPFN))
    published = {
        name: {"paper, TabPFN amia": a, "paper, TabPFN rmia": r}
        for name, (a, r) in PUBLISHED_TABPFN.items()
    }
    tables.run(parser.parse_args(), measure, beside=published)
    for name, (amia, rmia) in PUBLISHED_MEANS.items():
        print(f"The paper's mean over six tables, {name}: AMIA {amia:.3f}, RMIA {rmia:.3f}")
