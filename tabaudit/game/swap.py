"""One pair of trials on its own, for a probe or a benchmark that needs no whole game."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tabaudit.arrays import Array
from tabaudit.game.trial import Trial
from tabaudit.models import nesting


def is_member_first(targets: int) -> Array:
    """Whether each target is in the context of the first trial. The others are in the second."""
    return np.asarray(np.arange(targets) % 2 == 0)


def swapped(unfitted: Trial) -> Iterator[Trial]:
    """Fits copies of `unfitted.fitted` on every other target, and then on the rest."""
    inside = is_member_first(len(unfitted.targets.y))
    for members in (inside, ~inside):
        context = unfitted.targets.take(np.flatnonzero(members))
        fitted = nesting.fit(unfitted.fitted, *context)
        if nesting.changes_rows(fitted):
            context = nesting.released_context(fitted, context.X)[1]
        yield replace(unfitted, fitted=fitted, held=context)


def inside_and_outside(first: Array, second: Array) -> tuple[Array, Array]:
    """From the two trials' successes, each tried person's as a member and as a non-member."""
    inside, tried = is_member_first(len(first)), ~np.isnan(first)
    return np.where(inside, first, second)[tried], np.where(inside, second, first)[tried]
