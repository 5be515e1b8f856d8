"""The estimate of time. A made-up clock stands in for the real one."""

from itertools import count

import pytest
from sklearn.base import clone

import tabaudit
from tabaudit.defenses import KAnonymousContext
from tabaudit.execution import progress
from tabaudit.execution.progress import Meter
from tests.samples import Telling, patients


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(progress, "LONG_SECONDS", 60)
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    return now


def run_stage(meter, clock, works, seconds_per_work):
    with meter.stage("Jobs", sum(works)) as advance:
        for work in works:
            clock[0] += work * seconds_per_work
            advance(work)


def test_a_heavy_first_job_does_not_inflate_the_one_estimate(clock, capsys):
    run_stage(Meter(expected=70), clock, [10] + [1] * 60, seconds_per_work=3)
    assert capsys.readouterr().err == "This is a long run: about 3 min left.\n"


def test_workers_that_finish_in_bursts_do_not_inflate_it(clock, capsys):
    with Meter(expected=40).stage("Jobs", 40, workers=8) as advance:
        for job in range(40):
            clock[0] = 60.0 * (1 + job // 8)
            advance(1)
    assert capsys.readouterr().err == "This is a long run: about 4 min left.\n"


def test_bad_settings_of_a_defense_are_named_before_any_estimate():
    with pytest.raises(tabaudit.AuditError, match="k must be a whole number"):
        tabaudit.audit(KAnonymousContext(Telling(), k=0), *patients(100))


def test_a_short_run_says_nothing(clock, capsys):
    run_stage(Meter(expected=50), clock, [1] * 50, seconds_per_work=1)
    assert capsys.readouterr().err == ""


def test_the_estimate_is_given_anew_when_the_work_more_than_doubles(clock, capsys):
    meter = Meter(expected=6)
    for jobs in (6, 2, 48):
        run_stage(meter, clock, [1] * jobs, seconds_per_work=60)
    assert capsys.readouterr().err.splitlines() == [
        "This is a long run: about 5 min left.",
        "There is more to do than expected: about 48 min left.",
    ]


def test_a_large_model_gets_its_estimate_before_the_first_full_fit(mini, monkeypatch):
    monkeypatch.setattr("tabaudit.workflows.planning.SMALL_WEIGHTS", 0)
    monkeypatch.setattr("tabaudit.workflows.pace.LEAST_TRIALS_OF_WORK", 1)
    monkeypatch.setattr(progress, "LONG_SECONDS", 0)
    fits, fit, told_after = count(), type(mini).fit, []
    monkeypatch.setattr(type(mini), "fit", lambda *given: (next(fits), fit(*given))[1])
    monkeypatch.setattr(Meter, "say", lambda self, text: told_after.append(next(fits)))
    tabaudit.check(clone(mini), *patients(300))
    assert told_after == [1]


@pytest.mark.parametrize("thorough", [False, True])
def test_the_work_that_was_expected_is_the_work_that_is_done(mini, monkeypatch, thorough):
    seen, stage = [], Meter.stage

    def watched(meter, *given):
        if not meter.quiet:
            seen.append((meter, meter.expected))
        return stage(meter, *given)

    monkeypatch.setattr(Meter, "stage", watched)
    model = Telling("age > 0") if thorough else clone(mini)
    tabaudit.check(model, *patients(100), thorough=thorough)
    meter, at_the_start = seen[0]
    assert meter.done == pytest.approx(at_the_start)
