"""Each command: read the table first, so that bad input is refused before torch loads."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from tabaudit.cli import inputs
from tabaudit.cli.delivery import check_paths, deliver
from tabaudit.data import manifests
from tabaudit.errors import AuditError
from tabaudit.stats.verdict import Limits

EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}
KEPT_WORK = Path(".tabaudit")


def _start(options: Any) -> tuple[Any, Any, tuple[str, ...]]:
    check_paths(options)
    table = inputs.table(options)
    return table, *inputs.model(options, table.task)


def _runner(options: Any) -> Any:
    from tabaudit.workflows.runner import Runner

    return Runner(options.jobs, options.scheduler, KEPT_WORK)


def _audit(options: Any, gate: bool) -> Any:
    manifests.refuse_defended(options.data)
    limits, context = inputs.limits(options), getattr(options, "context", None)
    if context and (manifest := manifests.read(context)):
        options.target, options.task, options.rows = manifest["target"], manifest["task"], None
    table, model, doubts = _start(options)
    from tabaudit.workflows import audit, comparing, context_file, report, search

    earlier = options.baseline and comparing.baseline_figures(report.Report.load(options.baseline))
    settings, defended = inputs.defense_settings(options), None
    if options.defense or settings:
        defended = search.defended(model, options.defense or "k-anonymous", settings)
    if context:
        rows = inputs.context_rows(context, table)
        subject, described, table, doubts = context_file.given_context(
            model, defended, table, rows, context, options.data
        )
    else:
        subject, described = audit.prepare(model if defended is None else defended)
    access = options.access or ("attention" if gate else None)
    as_file = bool(context) and not options.access
    base = audit.Settings(
        gate=gate,
        access=access,
        limits=limits,
        fails_at_context=as_file,
        seed=options.seed,
        doubts=doubts,
    )
    runner = _runner(options)
    result = comparing.over_sizes(subject, described, table, base, options.context_size, runner)
    deliver(comparing.against_baseline(result, earlier) if earlier else result, options)
    runner.forget()
    return result


def score(options: Any) -> int:
    _audit(options, gate=False)
    return 0


def check(options: Any) -> int:
    return EXIT_CODES[_audit(options, gate=True).verdict]


def defend(options: Any) -> int:
    manifests.refuse_defended(options.data)
    if options.context_size:
        # A fifth of the sample is reserved, unless there is a holdout.
        options.rows = options.context_size + (0 if options.holdout else options.context_size // 4)
    table, model, _ = _start(options)
    from tabaudit.workflows import context_file
    from tabaudit.workflows.defend import Wish, run_defend

    settings, runner = inputs.defense_settings(options), _runner(options)
    wish = Wish(
        options.defense or Wish.defense,
        settings,
        options.access,
        inputs.given(Limits, options),
        options.seed,
        options.output,
    )
    defended = run_defend(model, table, wish, runner)
    closing = ["No context was written."]
    if options.output and defended.report.context is not None:
        context_file.write(
            defended, defended.report.context, options.output, options.data, settings.get("schema")
        )
        gate = inputs.command(
            "check",
            options,
            context=options.output,
            access=options.access or _access_to_gate(defended.report),
            **wish.limits,
        )
        closing = [
            f"Wrote {options.output}. Its manifest belongs with the original data: don't pass it "
            "on.",
            "Gate that very file with:",
            f"  {gate}",
        ]
    deliver(defended.report, options, *closing)
    runner.forget()
    return EXIT_CODES[defended.report.summary["verdict"]]


def _access_to_gate(report: Any) -> str | None:
    """None where the gate's default will do."""
    audit = report.audit
    return (
        None
        if "attention" in audit["strongest"] and audit["access"] == "context"
        else audit["access"]
    )


def sweep(options: Any) -> int:
    table, model, _ = _start(options)
    from tabaudit.workflows.audit import Settings
    from tabaudit.workflows.sweep import NONE, run_sweep

    values, runner = inputs.defense_settings(options), _runner(options)
    values |= {"schema": [values["schema"]]} if "schema" in values else {}
    settings = Settings(
        context_size=options.context_size,
        access=options.access,
        limits=inputs.limits(options),
        seed=options.seed,
    )
    report = run_sweep(model, table, options.defense, values, settings, runner)
    best = report.summary["recommended"]
    more = {"access": report.summary["access"]} | inputs.given(Limits, options)
    if best["name"] != NONE:
        more |= {
            "defense": best["name"],
            **best["settings"],
            "schema": options.schema if best["name"] == "private" else None,
        }
    if best["changes_rows"]:
        more["output"] = "safe.csv"
    best = best | {
        "command": inputs.command("defend" if best["changes_rows"] else "check", options, **more)
    }
    deliver(replace(report, summary=report.summary | {"recommended": best}), options)
    runner.forget()
    return 0


def models(options: Any) -> int:
    from tabaudit.models.registry import catalogue
    from tabaudit.reporting.terminal import as_table

    listed = [entry | {"cached": ", ".join(entry["cached"]) or "no"} for entry in catalogue()]
    click.echo(json.dumps(catalogue()) if options.json else "\n".join(as_table(listed)[1:-1]))
    return 0


def finetuning(options: Any) -> int:
    table, model, _ = _start(options)
    from tabaudit.models.registry import load_model
    from tabaudit.probes.finetuning import probe_finetuning

    tuned = options.tuned and load_model(
        options.tuned, table.task, estimators=options.estimators, device=options.device
    )
    deliver(
        probe_finetuning(model, table, tuned, options.epochs, options.learning_rate, options.seed),
        options,
    )
    return 0


def extraction(options: Any) -> int:
    table, model, _ = _start(options)
    from tabaudit.probes.extraction import probe_extraction

    deliver(probe_extraction(model, table, options.seed), options)
    return 0


def backdoor(options: Any) -> int:
    table, model, _ = _start(options)
    from tabaudit.probes.backdoor import probe_backdoor

    if not all("=" in part for part in options.trigger):
        raise AuditError("Write each part of --trigger as COL=VALUE.")
    report = probe_backdoor(
        model, table, dict(part.split("=", 1) for part in options.trigger), options.seed
    )
    deliver(report, options)
    return int(report.summary["backdoor_found"])
