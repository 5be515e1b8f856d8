"""One round of the game: fit on a context, send the queries, keep the signals."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from tabaudit.arrays import Array
from tabaudit.attacks.evidence import Signals
from tabaudit.attacks.outputs import output_signals
from tabaudit.attacks.released_rows import Population, found_verbatim
from tabaudit.attacks.row_hash import nudged, shift_signals
from tabaudit.errors import AuditError, without_quoting_data
from tabaudit.models import nesting
from tabaudit.models.capture import Request, observe
from tabaudit.workflows.runner import Arrays

Rows = tuple[pd.DataFrame, Array]


@dataclass(frozen=True)
class Subject:
    """What is audited. References are always fresh fits of `estimator`."""

    estimator: Any
    key: str
    """Changes whenever the results could."""
    fitted: Any = None
    """The very object to audit, in place of a fit on the members."""
    release: Rows | None = None
    """The rows in `fitted`, if they are not the members."""

    @property
    def shows_attention(self) -> bool:
        return nesting.shows_attention(self.estimator)

    @property
    def rows_differ(self) -> bool:
        return self.release is not None or nesting.changes_rows(self.estimator)

    @property
    def levels(self) -> list[str]:
        has_context = self.shows_attention or self.rows_differ
        return ["probabilities", *["attention"] * self.shows_attention, *["context"] * has_context]


@dataclass(frozen=True)
class Round:
    subject: Subject
    context: Rows
    people: Array | None
    queries: Rows
    classes: Array | None
    population: Population | None
    nudge: bool
    seed: int


def play_round(game: Round) -> Arrays:
    subject = game.subject
    mend = "Check that it takes these columns, with their text and missing values."
    with without_quoting_data("The model failed on this table", mend):
        fitted = subject.fitted
        if fitted is None:
            fitted = nesting.fit(_seeded(subject.estimator, game.seed), *game.context, game.people)
        outputs, signals = _query(fitted, game)
        if "context" in subject.levels or game.population is not None:
            signals["context"] = _context_signals(fitted, game)
        defenses = [layer for layer in nesting.layers(fitted) if nesting.is_defense(layer)]
        achieved = defenses[0].achieved() if defenses else {}
    flat = {
        f"{level}:{name}": v.astype(np.float32)
        for level in signals
        for name, v in signals[level].items()
    }
    if not all(np.isfinite(values).all() for values in flat.values()):
        raise AuditError("The model gave NaN or infinite output, so it can't be audited.")
    return flat | {
        "outputs": outputs.astype(np.float32),
        "achieved": np.array(json.dumps(achieved)),
        "context_rows": np.array(len(game.context[1])),
    }


def _seeded(estimator: Any, seed: int) -> Any:
    unset = [
        k for k, v in estimator.get_params().items() if k.endswith("random_state") and v is None
    ]
    return clone(estimator).set_params(**dict.fromkeys(unset, seed)) if unset else estimator


def _query(fitted: Any, game: Round) -> tuple[Array, Signals]:
    X, y = game.queries
    watched, seen = len(X) * game.subject.shows_attention, None
    if game.nudge and (moved := nudged(X)) is not None:
        # A strict encoder may refuse the moved rows, as it would refuse an attacker's.
        with suppress(ValueError, KeyError):
            seen = observe(
                fitted,
                pd.concat([X, moved], ignore_index=True),
                Request(labels := np.tile(y, 2), watched),
            )
    seen = seen or observe(fitted, X, Request(labels := y, watched))
    outputs, every = seen.outputs(game.classes), output_signals(seen, labels, game.classes)
    plain = {name: values[: len(X)] for name, values in every.items()}
    if len(labels) > len(X):
        plain |= shift_signals(plain["confidence"], every["confidence"][len(X) :])
    return outputs[: len(X)], {"probabilities": plain} | (
        {"attention": seen.attention} if watched else {}
    )


def _context_signals(fitted: Any, game: Round) -> dict[str, Array]:
    (X, y), population = game.queries, game.population
    if population is None:
        return {"verbatim": found_verbatim(X, y, game.context)}
    release = game.subject.release or game.context
    if game.subject.release is None and nesting.changes_rows(fitted):
        asked, release = nesting.released_context(fitted, X)
        if asked is not X:
            X, population = asked, Population(asked, y, population.task)
    return population.compare(X, y, release)
