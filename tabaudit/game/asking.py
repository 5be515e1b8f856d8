"""Sends a round's queries and their variations to the fitted model."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from tabaudit.arrays import Array
from tabaudit.estimators import Estimator
from tabaudit.models.capture import observe
from tabaudit.models.observation import Observation, Request
from tabaudit.models.serving import served


@dataclass(frozen=True)
class Answers:
    seen: Observation
    varied: dict[str, Observation] = field(default_factory=dict)
    refused: set[str] = field(default_factory=set)
    """Variations that the model rejects as bad input, for members and others alike."""
    errors: dict[str, str] = field(default_factory=dict)
    """For every variation without an answer, the type of the error."""


def ask(
    fitted: Estimator,
    X: pd.DataFrame,
    request: Request,
    variations: Mapping[str, pd.DataFrame],
    samples: Array,
) -> Answers:
    """`samples` are the positions of a member and a non-member among the queries."""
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
            if all(_rejects(fitted, varied.iloc[[sample]]) for sample in samples):
                answers.refused.add(name)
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
        return isinstance(error, ValueError | TypeError)
    return False
