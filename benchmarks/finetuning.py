"""Leakage of tuning rows as the epochs grow: 300 of them, at a learning rate of 1e-3."""

from benchmarks import tables
from tabaudit.probes.finetuning import probe_finetuning
from tabaudit.workflows.frames import table_from


def measure(model, X, y, seed):
    table = table_from(model, X, y).sample(900, seed)
    reports = {
        epochs: probe_finetuning(model, table, None, epochs, 1e-3, seed)
        for epochs in (0, 50, 200, 600)
    }
    return {
        f"{epochs} epochs": r.summary["strongest"]["probabilities"]["auc"]
        for epochs, r in reports.items()
    }


if __name__ == "__main__":
    tables.run(tables.parser(__doc__, seeds=1).parse_args(), measure)
