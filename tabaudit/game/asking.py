"""Sends a round's queries and their variations to the fitted model."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from tabaudit.arrays import ColumnName
from tabaudit.estimators import Estimator
from tabaudit.models.capture import observe
from tabaudit.models.observation import Observation, Request
from tabaudit.models.serving import served


@dataclass(frozen=True)
class Answers:
    seen: Observation
    varied: dict[str, Observation] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    """For every variation without an answer, the type of the error."""


@dataclass(frozen=True)
class Respondent:
    """The fitted model, for a sensor that must know which queries it takes."""

    fitted: Estimator
    samples: pd.DataFrame
    """A member's row and another's."""

    def refuses_blank(self, columns: Sequence[ColumnName]) -> bool:
        """For both alike: an error for one side only tells the sides apart."""
        blanked = self.samples.copy()
        for name in columns:
            blanked[name] = blanked[name].mask(np.ones(len(blanked), dtype=bool))
        return all(_rejects(self.fitted, blanked.iloc[[row]]) for row in range(len(blanked)))


def ask(
    fitted: Estimator, X: pd.DataFrame, request: Request, variations: Mapping[str, pd.DataFrame]
) -> Answers:
    if variations and request.watched:
        # One call encodes the context once. If it fails, the calls below find out what did.
        with suppress(Exception):
            return _ask_at_once(fitted, X, request, variations)
    answers, unwatched = Answers(served(fitted, X, request)), replace(request, watched=0)
    for name, varied in variations.items():
        try:
            answers.varied[name] = served(fitted, varied, unwatched)
        except Exception as error:
            answers.errors[name] = type(error).__name__
    return answers


def _ask_at_once(
    fitted: Estimator, X: pd.DataFrame, request: Request, variations: Mapping[str, pd.DataFrame]
) -> Answers:
    every = pd.concat([X, *variations.values()], ignore_index=True)
    y = None if request.y is None else np.tile(request.y, 1 + len(variations))
    seen = served(fitted, every, replace(request, y=y))
    plain, *rest = (seen.part(slice(at, at + len(X))) for at in range(0, len(every), len(X)))
    return Answers(
        replace(plain, attention=seen.attention), dict(zip(variations, rest, strict=True))
    )


def _rejects(fitted: Estimator, row: pd.DataFrame) -> bool:
    try:
        observe(fitted, row, Request())
    except Exception as error:
        return isinstance(error, ValueError | TypeError | LookupError | AttributeError)
    return False
