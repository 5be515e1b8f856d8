"""One round of the game: fit on a context, send the queries, keep the signals."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import clone

from tabaudit.access import Access
from tabaudit.arrays import Array, ColumnName, Rows
from tabaudit.defenses.base import defenses_in
from tabaudit.errors import AuditError, without_quoting_data
from tabaudit.estimators import Estimator
from tabaudit.execution.runner import Arrays
from tabaudit.game import inspection
from tabaudit.game.asking import Answers, Respondent, ask
from tabaudit.game.attempts import Attempt, Successes, run_attempts
from tabaudit.game.records import Record, Remarks
from tabaudit.game.signals import CouldNotRead, Holding, NotApplicable, Scene, Sensor, Signals
from tabaudit.game.subject import Subject
from tabaudit.game.trial import Trial
from tabaudit.models import nesting
from tabaudit.models.capture import context_kept
from tabaudit.models.hidden import HiddenModel, hidden_models, networks_that_run
from tabaudit.models.observation import Request


@dataclass(frozen=True)
class TrialPlan:
    """What the threats beyond membership try in this round."""

    attempts: Mapping[str, Attempt]
    access: Access
    targets: Array
    """Positions among the queries."""
    public: Rows
    sensitive: tuple[ColumnName, ...]
    target_name: str
    passes: int
    seed: int


@dataclass(frozen=True, kw_only=True)
class Round:
    subject: Subject
    context: Rows
    context_people: Array
    queries: Rows
    query_people: Array
    classes: Array | None
    sensors: Sequence[Sensor]
    top_k: int
    seed: int
    with_variations: bool = False
    finds_hidden_models: bool = False
    finds_copies: bool = False
    finds_stored_rows: bool = False
    identifiers: tuple[ColumnName, ...] = ()
    trial: TrialPlan | None = None

    @property
    def is_member(self) -> Array:
        return np.isin(self.query_people, self.context_people)

    @property
    def sides(self) -> inspection.Sides:
        outside = np.flatnonzero(~self.is_member)
        others, people = self.queries.take(outside), self.query_people[outside]
        return inspection.Sides(self.context, self.context_people, others, people)


@dataclass
class _Readings:
    signals: Signals = field(default_factory=dict)
    excuses: dict[str, str] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


def play_round(game: Round) -> Arrays:
    """The round's record, packed."""
    if game.classes is None and len(np.unique(game.context.y)) == 1:
        raise AuditError(
            "The target has one value in nearly every row, so some contexts hold no other. Give "
            "more rows with other values, or audit it as a classification (that value or not)."
        )
    mend = "Check that it takes these columns, with their text and missing values."
    with without_quoting_data("The model failed on this table", mend):
        record = _record(_fit(game), game)
    if not all(np.isfinite(values).all() for values in (record.outputs, *record.signals.values())):
        raise AuditError("The model gave NaN or infinite output, so it can't be audited.")
    return record.packed()


def _fit(game: Round) -> Estimator:
    if game.subject.fitted is not None:
        return game.subject.fitted
    estimator = game.subject.estimator
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if name.endswith("random_state") and value is None
    ]
    if unseeded:
        estimator = clone(estimator).set_params(**dict.fromkeys(unseeded, game.seed))
    return nesting.fit(estimator, *game.context, game.context_people)


def _record(fitted: Estimator, game: Round) -> Record:
    variations = {sensor.name(): _variations(sensor, fitted, game) for sensor in game.sensors}
    opaque = game.finds_hidden_models and not game.subject.shows_attention
    holding = _holding(fitted, game)
    # Without a trial, one call asks everything.
    with context_kept(fitted) if game.trial else nullcontext():
        with networks_that_run() if opaque else nullcontext(set[str]()) as libraries:
            answers = _ask(fitted, game, variations)
        scene = Scene(game.queries, game.classes, answers.seen, answers.varied, holding)
        readings = _read(game.sensors, scene, answers, variations, game.with_variations)
        successes, inapplicable = _attempt(holding, game)
    defenses = defenses_in(fitted)
    remarks = Remarks(
        context_rows=len(game.context.y),
        classes_in_context=None if game.classes is None else len(set(holding.rows.y)),
        achieved=defenses[0].achieved() if defenses else {},
        excuses=readings.excuses | inapplicable,
        failures=readings.failures,
        hidden=_hidden(fitted, libraries) if game.finds_hidden_models else (),
        copied=_copied(holding, game) if game.finds_copies else None,
        stored=inspection.stored(holding, game.sides) if game.finds_stored_rows else None,
    )
    return Record(readings.signals, answers.seen.outputs(game.classes), remarks, successes)


def _variations(sensor: Sensor, fitted: Estimator, game: Round) -> Mapping[str, pd.DataFrame]:
    if not game.with_variations:
        return {}
    one_of_each_side = np.unique(game.is_member, return_index=True)[1]
    return sensor.vary(game.queries, Respondent(fitted, game.queries.X.iloc[one_of_each_side]))


def _ask(
    fitted: Estimator, game: Round, variations: Mapping[str, Mapping[str, pd.DataFrame]]
) -> Answers:
    X, y = game.queries
    request = Request(y)
    if game.subject.shows_attention:
        request = Request(y, watched=len(X), top_k=game.top_k)
    every = {name: varied for own in variations.values() for name, varied in own.items()}
    return ask(fitted, X, request, every)


def _read(
    sensors: Sequence[Sensor],
    scene: Scene,
    answers: Answers,
    variations: Mapping[str, Mapping[str, pd.DataFrame]],
    with_variations: bool,
) -> _Readings:
    readings = _Readings()
    for sensor in sensors:
        unanswered = set(variations[sensor.name()]) & set(answers.errors)
        if unanswered:
            name = min(unanswered)
            readings.failures[sensor.name()] = (
                f"the model failed on {name} queries ({answers.errors[name]})"
            )
            continue
        try:
            readings.signals |= sensor.read(scene.up_to(sensor.access))
        except NotApplicable as reason:
            unsent = type(sensor).vary is not Sensor.vary and not with_variations
            readings.excuses[sensor.name()] = (
                "no changed queries were sent" if unsent else str(reason)
            )
        except CouldNotRead as reason:
            readings.failures[sensor.name()] = str(reason)
    return readings


def _holding(fitted: Estimator, game: Round) -> Holding:
    if game.subject.release is None and nesting.changes_rows(fitted):
        queries, released = nesting.released_context(fitted, game.queries.X)
        if queries is not game.queries.X:
            return Holding(fitted, released, queries, partial(_as_released, fitted))
        return Holding(fitted, released, queries)
    return Holding(fitted, game.subject.release or game.context, game.queries.X)


def _as_released(fitted: Estimator, X: pd.DataFrame) -> pd.DataFrame:
    return nesting.released_context(fitted, X)[0]


def _hidden(fitted: Estimator, running_libraries: set[str]) -> tuple[HiddenModel, ...]:
    held = hidden_models(fitted)
    if held:
        return tuple(held)
    return tuple(HiddenModel(f"a call to {name}", None) for name in sorted(running_libraries))


def _copied(holding: Holding, game: Round) -> inspection.Copied:
    made_elsewhere = game.subject.release is not None
    return inspection.copied(holding, game.sides, game.identifiers, made_elsewhere)


def _attempt(holding: Holding, game: Round) -> tuple[Successes, dict[str, str]]:
    plan = game.trial
    if plan is None:
        return {}, {}
    has_context = game.subject.shows_attention or game.subject.rows_differ
    trial = Trial(
        fitted=holding.fitted,
        access=plan.access,
        classes=game.classes,
        targets=game.queries.take(plan.targets),
        public=plan.public,
        held=holding.rows if has_context else None,
        sensitive=plan.sensitive,
        target_name=plan.target_name,
        top_k=game.top_k,
        seed=plan.seed,
        as_held=holding.transform,
    )
    of_targets, excuses = run_attempts(plan.attempts, trial, plan.passes)
    successes = {one: np.full(len(game.queries.y), np.nan) for one in of_targets}
    for one, values in of_targets.items():
        successes[one][plan.targets] = values
    return successes, excuses
