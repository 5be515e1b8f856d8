"""The estimate of time. Made-up times stand in for real ones."""

from itertools import count

import pytest
from sklearn.base import clone

import tabaudit
from tabaudit.defenses import KAnonymousContext
from tabaudit.execution import progress, runner
from tabaudit.execution.progress import Meter
from tests.samples import Telling, patients


@pytest.fixture(autouse=True)
def a_minute_is_long(monkeypatch, no_run_is_long):
    monkeypatch.setattr(progress, "LONG_SECONDS", 60)


def run_stage(meter, works, seconds_per_work, workers=1):
    with meter.stage("Jobs", sum(works), workers) as advance:
        for work in works:
            advance(work, work * seconds_per_work)


def test_a_heavy_first_job_does_not_inflate_the_one_estimate(capsys):
    run_stage(Meter(expected=70), [10] + [1] * 60, seconds_per_work=3)
    assert capsys.readouterr().err == "This is a long run: about 3 min left.\n"


def test_workers_share_the_time(capsys):
    run_stage(Meter(expected=40), [1] * 40, seconds_per_work=60, workers=8)
    assert capsys.readouterr().err == "This is a long run: about 5 min left.\n"


def test_only_the_jobs_themselves_count_for_the_pace(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(runner.time, "monotonic", lambda: now[0])

    def taking(seconds):
        now[0] += seconds
        return {}

    def handed_over_slowly():
        taking(1000)
        return 20

    meter = Meter(quiet=True, expected=11)
    runner.Runner(meter=meter).run("Jobs", "key", taking, {0: runner.Job(handed_over_slowly, 1)})
    assert meter.seconds_left == 200


def test_bad_settings_of_a_defense_are_named_before_any_estimate():
    with pytest.raises(tabaudit.AuditError, match="k must be a whole number"):
        tabaudit.audit(KAnonymousContext(Telling(), k=0), *patients(100))


def test_a_short_run_says_nothing(capsys):
    run_stage(Meter(expected=50), [1] * 50, seconds_per_work=1)
    assert capsys.readouterr().err == ""


def test_the_estimate_is_given_anew_when_the_work_more_than_doubles(capsys):
    meter = Meter(expected=6)
    for jobs in (6, 2, 48):
        run_stage(meter, [1] * jobs, seconds_per_work=60)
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
