"""Each command builds its request, runs it, and delivers the result.

The workflows load torch, so each is imported only after the table has been read.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import click

from tabaudit.arrays import Task
from tabaudit.cli import follow_up
from tabaudit.cli.defense_options import given_grid, given_settings
from tabaudit.cli.delivery import Delivery
from tabaudit.cli.inputs import Arguments, ModelChoice, read_inputs, refuse_defended
from tabaudit.defenses.registry import defense_named
from tabaudit.errors import AuditError
from tabaudit.models.registry import catalogue
from tabaudit.reporting.terminal import diagnosis_text
from tabaudit.reporting.text import as_table
from tabaudit.results.base import Verdict
from tabaudit.results.probes import Line
from tabaudit.results.sweep import UNDEFENDED, SweepResult
from tabaudit.workflows.provenance import source_of
from tabaudit.workflows.requests import (
    AuditRequest,
    BackdoorRequest,
    DefendRequest,
    FinetuningRequest,
    Inputs,
    ReconstructionRequest,
    Request,
    SweepRequest,
    picked,
)

EXIT_CODES: dict[Verdict, int] = {"pass": 0, "fail": 1, "inconclusive": 3}


@contextmanager
def _running(arguments: Arguments) -> Iterator[tuple[Inputs, Delivery]]:
    """Kept fits are removed only once the command has ended well."""
    delivery = Delivery.checked(arguments)
    inputs = read_inputs(arguments)
    yield inputs, replace(delivery, sources=inputs.sources)
    if inputs.shelf:
        inputs.shelf.clear()


def score(arguments: Arguments) -> int:
    _audit(arguments, gate=False)
    return 0


def check(arguments: Arguments) -> int:
    return EXIT_CODES[_audit(arguments, gate=True)]


def _audit(arguments: Arguments, gate: bool) -> Verdict:
    refuse_defended(arguments)
    request = picked(
        AuditRequest, {**arguments, "gate": gate, "settings": given_settings(arguments)}
    )
    with _running(arguments) as (inputs, delivery):
        from tabaudit.workflows.audit import run_audit

        outcome = run_audit(inputs, request)
        delivery.deliver(outcome)
    return outcome.result.verdict


def defend(arguments: Arguments) -> int:
    refuse_defended(arguments)
    request = picked(DefendRequest, {**arguments, "settings": given_settings(arguments)})
    with _running(arguments) as (inputs, delivery):
        from tabaudit.workflows.defend import run_defend

        outcome, closing = run_defend(inputs, request), ["No context was written."]
        if request.output and outcome.context is not None:
            # With the same access level and seed, the gate plays the very same game.
            more = {
                "context": request.output,
                "access": outcome.result.after.access,
                "seed": request.seed or None,
            }
            gate = follow_up.command("check", arguments, more | request.limits.given)
            closing = [
                f"Wrote {request.output}. Its manifest belongs with the original data: don't pass "
                "it on.",
                f"Deploy it with: tabaudit.load_context({str(request.output)!r}, model)",
                "Gate that very file with:",
                f"  {gate}",
            ]
        delivery.deliver(outcome, *closing)
    return EXIT_CODES[outcome.result.verdict]


def sweep(arguments: Arguments) -> int:
    request = picked(SweepRequest, {**arguments, "values": given_grid(arguments)})
    with _running(arguments) as (inputs, delivery):
        from tabaudit.workflows.sweep import run_sweep

        outcome = run_sweep(inputs, request)
        best = outcome.result.recommended
        best = best.changed(command=_applying(outcome.result, request, arguments))
        delivery.deliver(replace(outcome, result=outcome.result.changed(recommended=best)))
    return 0


def _applying(result: SweepResult, request: SweepRequest, arguments: Arguments) -> str:
    best = result.recommended
    more: dict[str, object] = {"access": result.access, **request.limits.given}
    if best.name != UNDEFENDED:
        more |= {"defense": best.name, **best.settings}
        files = [own.name for own in defense_named(best.name).options if own.kind == "json"]
        more |= {name: arguments[name] for name in files}
    if best.changes_rows:
        return follow_up.command("defend", arguments, more | {"output": "safe.csv"})
    return follow_up.command("check", arguments, more)


def models(arguments: Arguments) -> int:
    entries = catalogue()
    if arguments["json"]:
        click.echo(json.dumps(entries))
    else:
        listed: list[Line] = [
            {
                "name": entry["name"],
                "license": entry["license"],
                "installed": entry["installed"],
                "cached": ", ".join(entry["cached"]) or "no",
            }
            for entry in entries
        ]
        click.echo("\n".join(as_table(listed)))
    return 0


def fingerprint(arguments: Arguments) -> int:
    click.echo(source_of(Path(str(arguments["file"]))).fingerprint)
    return 0


def doctor(arguments: Arguments) -> int:
    from tabaudit.workflows.doctor import run_doctor

    task: Task = "regression" if arguments["task"] == "regression" else "classification"
    found = run_doctor(picked(ModelChoice, arguments).load(task))
    click.echo(json.dumps(found.to_dict()) if arguments["json"] else diagnosis_text(found))
    return 0 if found.trusted else 1


def finetuning(arguments: Arguments) -> int:
    with _running(arguments) as (inputs, delivery):
        from tabaudit.probes.finetuning import run_finetuning

        tuned = None
        if arguments["tuned"]:
            choice = picked(ModelChoice, {**arguments, "model": arguments["tuned"]})
            tuned = choice.load(inputs.table.task)
        request = picked(FinetuningRequest, {**arguments, "tuned": tuned})
        delivery.deliver(run_finetuning(inputs, request))
    return 0


def extraction(arguments: Arguments) -> int:
    with _running(arguments) as (inputs, delivery):
        from tabaudit.probes.extraction import run_extraction

        delivery.deliver(run_extraction(inputs, picked(Request, arguments)))
    return 0


def reconstruction(arguments: Arguments) -> int:
    with _running(arguments) as (inputs, delivery):
        from tabaudit.probes.reconstruction import run_reconstruction

        delivery.deliver(run_reconstruction(inputs, picked(ReconstructionRequest, arguments)))
    return 0


def backdoor(arguments: Arguments) -> int:
    request = picked(BackdoorRequest, {**arguments, "trigger": _trigger(arguments["trigger"])})
    with _running(arguments) as (inputs, delivery):
        from tabaudit.probes.backdoor import run_backdoor

        outcome = run_backdoor(inputs, request)
        delivery.deliver(outcome)
    return int(outcome.result.backdoor_found)


def _trigger(parts: object) -> dict[str, str]:
    if not isinstance(parts, tuple) or not all("=" in part for part in parts):
        raise AuditError("Write each part of --trigger as COL=VALUE.")
    return dict(part.split("=", 1) for part in parts)
