"""The last step of an audit: who is exposed. It has no say in the verdict."""

from dataclasses import replace

from tabaudit.execution.runner import Runner
from tabaudit.threats.exposure.finding import find_exposure
from tabaudit.threats.exposure.remedies import measure_remedies
from tabaudit.workflows.write_up import Measured


def with_exposure(measured: Measured, runner: Runner, tries_remedies: bool) -> Measured:
    strongest = measured.findings.strongest.get("probabilities")
    evidence = measured.membership.attacked.evidence
    exposure = find_exposure(evidence, strongest.found if strongest else None)
    if exposure is None or not tries_remedies:
        return replace(measured, exposure=exposure)
    leftovers, fits = measure_remedies(measured.played, exposure, runner)
    exposure = replace(exposure, result=exposure.result.changed(leftovers=leftovers))
    return replace(measured, exposure=exposure, further_fits=measured.further_fits + fits)
