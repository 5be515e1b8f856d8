"""Leakage of tuning rows as the epochs grow: 300 of them, at a learning rate of 1e-3."""

import tabaudit
from benchmarks import tables


def measure(model, X, y, seed):
    reports = {
        epochs: tabaudit.probe_finetuning(
            model, X, y, rows=900, epochs=epochs, learning_rate=1e-3, seed=seed
        )
        for epochs in (0, 50, 200, 600)
    }
    return {
        f"{epochs} epochs": r.summary["strongest"]["probabilities"]["auc"]
        for epochs, r in reports.items()
    }


if __name__ == "__main__":
    tables.run(tables.parser(__doc__, seeds=1).parse_args(), measure)
