"""Rules on the audit itself: a pass is earned."""

from collections.abc import Iterator

from tabaudit.access import includes
from tabaudit.gate.findings import Findings
from tabaudit.gate.objections import Doubt, Objection
from tabaudit.gate.policy import Policy


def controls_held(findings: Findings, policy: Policy) -> Iterator[Objection]:
    for control in findings.controls.values():
        if not control.held:
            yield Doubt(f"A control did not hold (AUC {control.auc:.3f}). {control.meaning}")


def named_model(findings: Findings, policy: Policy) -> Iterator[Objection]:
    if not findings.circumstances.model_named:
        yield Doubt("No model was named. Name the one that you will deploy with --model.")


def clear_input(findings: Findings, policy: Policy) -> Iterator[Objection]:
    yield from map(Doubt, findings.circumstances.doubts_about_input)


def full_strength(findings: Findings, policy: Policy) -> Iterator[Objection]:
    if not findings.circumstances.full_strength:
        yield Doubt(
            "This is a quick audit, which can fail a model but not pass it. Run the gate, `check`."
        )


def deployed_context(findings: Findings, policy: Policy) -> Iterator[Objection]:
    size = findings.circumstances.other_context_size
    if size is not None:
        yield Doubt(
            f"The audited context of {size:,} rows is not the file's. To gate a context of that "
            "size, give its rows as --data and the others as --holdout."
        )
    if findings.circumstances.sampled:
        yield Doubt("Only a sample of the rows was audited. Leave out --rows.")


def known_weights(findings: Findings, policy: Policy) -> Iterator[Objection]:
    if findings.circumstances.weights_unknown or None in findings.hidden_models.values():
        yield Doubt(
            "The model's weights could not be hashed, so a pass would not say what it is for. "
            "Load them from a checkpoint file, in the constructor or in `fit`."
        )


def no_hidden_model(findings: Findings, policy: Policy) -> Iterator[Objection]:
    """Its outputs are audited, which is enough only if the user says that no more is served."""
    outputs_only = findings.circumstances.access_named and not includes(policy.access, "neighbors")
    if findings.hidden_models and not outputs_only:
        yield Doubt(
            "The model holds an in-context model whose attention could not be read "
            f"({next(iter(findings.hidden_models))}). Put that model last in a Pipeline, or if "
            "only predictions are served, set --access probabilities."
        )


def made_by_fit(findings: Findings, policy: Policy) -> Iterator[Objection]:
    """The game tests what `fit` makes of the rows, and nothing else."""
    mend = "Train it inside `fit`, or give rows that it never saw as the holdout."
    if findings.came_with_rows:
        yield Doubt(f"The model comes with rows of the table, in {findings.came_with_rows}. {mend}")
    if findings.trained_elsewhere:
        yield Doubt(f"`fit` does not change the model in {findings.trained_elsewhere}. {mend}")
    if findings.members_unlike_any_fit:
        yield Doubt(
            f"The given object answers for {findings.members_unlike_any_fit:,} of its members as "
            "no new fit on these rows does. Was it changed after fitting?"
        )


def every_attack_ran(findings: Findings, policy: Policy) -> Iterator[Objection]:
    for name, why in findings.not_run.items():
        if why.failed and (policy.covers_context or includes(policy.access, why.access)):
            yield Doubt(f"The attack {name} could not run: {why.reason}.")
