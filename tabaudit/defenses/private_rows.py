"""Making rows from a private summary. Nothing here sees a real row, so nothing here is paid for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabaudit.arrays import Array
from tabaudit.defenses.private_teacher import Teacher
from tabaudit.defenses.private_terms import Domain

# A model learns more from rows that clearly show their class, so there are some to choose from.
CANDIDATES_PER_ROW = 3


@dataclass(frozen=True)
class Summary:
    """All that was learned of the real rows."""

    domains: Sequence[Domain]
    shares: Sequence[Array]
    """For each column, the share of each level in each of the target's groups."""
    teacher: Teacher

    def make_rows(self, count: int, rng: np.random.Generator) -> tuple[list[Array], Array]:
        """The values of each column, and the labels."""
        target, candidates = self.teacher.target, CANDIDATES_PER_ROW * count
        groups = rng.choice(len(target.mass), candidates, p=target.mass / target.mass.sum())
        levels = np.column_stack([_draw_levels(shares[groups], rng) for shares in self.shares])
        scores = self.teacher.scores(levels)
        clarity = target.clarity(scores, groups)
        kept = rng.choice(candidates, count, replace=False, p=clarity / clarity.sum())
        columns = [
            domain.draw(column, rng)
            for domain, column in zip(self.domains, levels[kept].T, strict=True)
        ]
        return columns, target.label(scores[kept], rng)


def _draw_levels(shares: Array, rng: np.random.Generator) -> Array:
    """One level for each row of `shares`."""
    return np.asarray(rng.multinomial(1, shares).argmax(axis=1))
