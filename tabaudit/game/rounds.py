"""One round of the game: fit on a context, send the queries, keep the signals."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.base import clone

from tabaudit.arrays import Array, Rows
from tabaudit.defenses.base import defenses_in
from tabaudit.errors import AuditError, without_quoting_data
from tabaudit.estimators import Estimator
from tabaudit.execution.runner import Arrays
from tabaudit.game.records import Record, Remarks
from tabaudit.game.signals import Holding, NotApplicable, Scene, Sensor, Signals
from tabaudit.game.subject import Subject
from tabaudit.models import nesting
from tabaudit.models.capture import observe
from tabaudit.models.observation import Observation, Request


@dataclass(frozen=True)
class Round:
    subject: Subject
    context: Rows
    people: Array | None
    queries: Rows
    classes: Array | None
    sensors: Sequence[Sensor]
    with_variations: bool
    seed: int


def play_round(game: Round) -> Arrays:
    """The round's record, packed."""
    mend = "Check that it takes these columns, with their text and missing values."
    with without_quoting_data("The model failed on this table", mend):
        record = _record(_fit(game), game)
    if not all(np.isfinite(values).all() for values in record.signals.values()):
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
    return nesting.fit(estimator, *game.context, game.people)


def _record(fitted: Estimator, game: Round) -> Record:
    variations: dict[str, pd.DataFrame] = {}
    if game.with_variations:
        for sensor in game.sensors:
            variations |= sensor.vary(game.queries)
    seen, varied = _ask(fitted, game, variations)
    holding = _holding(fitted, game)
    scene = Scene(game.queries, game.classes, seen, varied, holding)
    signals: Signals = {}
    excuses = {}
    for sensor in game.sensors:
        try:
            signals |= sensor.read(scene.up_to(sensor.access))
        except NotApplicable as reason:
            excuses[sensor.name()] = str(reason)
    defenses = defenses_in(fitted)
    remarks = Remarks(
        context_rows=len(game.context.y),
        classes_in_context=None if game.classes is None else len(set(holding.rows.y)),
        achieved=defenses[0].achieved() if defenses else {},
        excuses=excuses,
    )
    return Record(signals, seen.outputs(game.classes), remarks)


def _ask(
    fitted: Estimator, game: Round, variations: Mapping[str, pd.DataFrame]
) -> tuple[Observation, dict[str, Observation]]:
    X, y = game.queries
    watched = len(X) if game.subject.shows_attention else 0
    if variations:
        with suppress(ValueError, KeyError):
            every = pd.concat([X, *variations.values()], ignore_index=True)
            seen = observe(fitted, every, Request(np.tile(y, 1 + len(variations)), watched))
            parts = [
                seen.part(slice(start, start + len(X))) for start in range(0, len(every), len(X))
            ]
            return replace(parts[0], attention=seen.attention), dict(
                zip(variations, parts[1:], strict=True)
            )
    return observe(fitted, X, Request(y, watched)), {}


def _holding(fitted: Estimator, game: Round) -> Holding:
    if game.subject.release is None and nesting.changes_rows(fitted):
        queries, released = nesting.released_context(fitted, game.queries.X)
        return Holding(fitted, released, queries)
    return Holding(fitted, game.subject.release or game.context, game.queries.X)
