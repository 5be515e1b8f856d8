"""The strength of the membership attacks: a quick audit of a sample of each table."""

from benchmarks import tables
from tabaudit.api.inputs import inputs_from
from tabaudit.execution.runner import Runner
from tabaudit.game.subject import Subject
from tabaudit.gate.findings import Circumstances
from tabaudit.gate.policy import WantedLimits, gate_policy
from tabaudit.workflows.single_audit import Audit

BY_AUC = ("correctness", "rmia", "lira_online", "top_weight", "top_rivals", "amia")
BY_RATE = ("amia", "consensus", "alignment")


def measure(model, X, y, seed):
    table = inputs_from(model, X, y).table.sample(options.rows, seed)
    audit = Audit(
        subject=Subject.of(model),
        table=table,
        size=len(table) // 2,
        policy=gate_policy(options.access, WantedLimits()),
        seed=seed,
        circumstances=Circumstances(full_strength=False),
        membership_only=True,
    )
    result = audit.run(Runner()).result
    record = {f"{name} auc": result.attacks[name].auc for name in BY_AUC}
    record |= {f"{name} tpr": result.attacks[name].tpr_at_1pct_fpr for name in BY_RATE}
    for level, leak in result.strongest.items():
        record |= {f"{level} auc": leak.auc, f"{level} tpr": leak.tpr_at_1pct_fpr}
    return record | {
        "knowing no member tpr": result.without_context.tpr_at_1pct_fpr,
        "calibration": result.calibration.mean_error,
    }


if __name__ == "__main__":
    parser = tables.parser(__doc__)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--access", default="attention")
    options = parser.parse_args()
    tables.run(options, measure)
