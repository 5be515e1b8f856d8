"""The few numbers by which a row is described. Each one adds to the noise on all the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabaudit.arrays import Array
from tabaudit.defenses.private_categories import Categories
from tabaudit.defenses.private_numbers import Numbers

Domain = Categories | Numbers

# A number's slope, bend and twist. The later ones usually matter less, and get less of the budget.
CURVE_WEIGHTS = (1.0, 0.5, 0.2)
# Added to a variance before dividing by it, so that a rare value does not take the whole budget.
VARIANCE_FLOOR = 0.05
# A column of categories gets the budget of one slope, and this much more for each category.
WEIGHT_PER_CATEGORY = 0.1
# A term that was chosen for what it tells starts late, and gets more of the budget than a slope.
CHOSEN_WEIGHT = 1.5
# The yes-or-no questions that are tried on one column.
QUESTIONS = 6


@dataclass(frozen=True)
class Term:
    """Features that depend on one or two columns, and are about zero on average."""

    columns: tuple[int, ...]
    table: Array
    """An axis for each column's level, then one for the features. Level -1 is an unnamed value."""
    variance: float
    """The features' variances, summed."""

    def of(self, levels: Array) -> Array:
        return np.asarray(self.table[tuple(levels[:, column] for column in self.columns)])


@dataclass(frozen=True)
class Question:
    """Whether a column is above some value, or is some category."""

    column: int
    answers: Array
    """For each level, and last for an unnamed value."""
    share: float
    """Of the rows that answer yes."""

    @property
    def variance(self) -> float:
        return self.share * (1 - self.share)

    def of(self, levels: Array) -> Array:
        return np.asarray(self.answers[levels[:, self.column]])


def shares_of(mass: Array) -> Array:
    """A column in which nothing was found is all missing."""
    if not mass.any():
        return np.asarray(np.eye(len(mass))[-1])
    return np.asarray(mass / mass.sum())


def features(terms: Sequence[Term], levels: Array) -> Array:
    """A constant, then the features of all terms. The usual row has the length `usual_length`."""
    return np.hstack([np.ones((len(levels), 1)), *(term.of(levels) for term in terms)])


def usual_length(terms: Sequence[Term]) -> float:
    return float(np.sqrt(1 + sum(term.variance for term in terms)))


def by_term(terms: Sequence[Term], values: Array) -> list[Array]:
    """Splits a matrix with one row for each of `features`, and leaves out the constant's row."""
    starts = np.cumsum([1, *(term.table.shape[-1] for term in terms)])
    return np.split(values, starts)[1:-1]


def column_term(column: int, domain: Domain) -> Term:
    shares = shares_of(domain.mass)
    table = _curves(shares) if isinstance(domain, Numbers) else _indicators(shares)
    unnamed = np.zeros(table.shape[1])
    return Term((column,), np.vstack([table, unnamed]), float(shares @ np.square(table).sum(1)))


def pair_term(first: Question, second: Question) -> Term:
    """What the two answers tell together, beyond what each tells alone."""
    table = np.outer(first.answers - first.share, second.answers - second.share)
    variance = first.variance * second.variance
    # The second answer's variance is at most a quarter, and lowers the floor by as much.
    scale = CHOSEN_WEIGHT / np.sqrt(variance + VARIANCE_FLOOR / 4)
    return Term((first.column, second.column), scale * table[:, :, None], scale**2 * variance)


def step_term(question: Question) -> Term:
    """A jump, which smooth curves can't follow."""
    table = question.answers - question.share
    scale = CHOSEN_WEIGHT / np.sqrt(question.variance + VARIANCE_FLOOR)
    return Term((question.column,), scale * table[:, None], scale**2 * question.variance)


def questions(column: int, domain: Domain) -> list[Question]:
    shares = np.append(shares_of(domain.mass), 0)
    levels, missing = np.arange(len(shares)), len(shares) - 2
    if isinstance(domain, Numbers):
        cuts = np.unique(np.linspace(0, missing - 2, QUESTIONS if missing > 1 else 0).round())
        answers = [(levels > cut) & (levels < missing) for cut in cuts]
    else:
        common = np.argsort(-shares)[: min(QUESTIONS, np.count_nonzero(shares))]
        # Of two categories, asking for one is enough.
        asked = common if len(common) > 2 else common[1:]
        answers = [levels == level for level in asked]
    return [Question(column, answer, float(shares @ answer)) for answer in answers]


def _curves(shares: Array) -> Array:
    """Uncorrelated polynomials in a number's rank, and a feature for a missing value."""
    present = shares[:-1] / shares[:-1].sum()
    # Halfway between rank and level, which keeps rare values at the ends apart.
    position = (present.cumsum() - present / 2 + np.linspace(0, 1, len(present))) / 2
    degree = min(len(CURVE_WEIGHTS), len(present) - 1)
    powers = np.vander(position, degree + 1, increasing=True)
    triangle = np.linalg.qr(powers * np.sqrt(present)[:, None], mode="r")
    curves = (powers @ np.linalg.inv(triangle))[:, 1:]
    curves *= CURVE_WEIGHTS[:degree] / np.sqrt(1 + VARIANCE_FLOOR * np.square(curves).max(axis=0))
    table = np.vstack([curves, np.zeros(degree)])
    if shares[-1] > 0:
        return np.column_stack([table, np.eye(len(shares))[-1] - shares[-1]])
    return table


def _indicators(shares: Array) -> Array:
    varies = (shares > 0) & (shares < 1)
    variances = shares * (1 - shares)
    table = (np.eye(len(shares)) - shares) / np.sqrt(variances + VARIANCE_FLOOR)
    variance = np.sum(variances / (variances + VARIANCE_FLOOR))
    allowed = 1 + WEIGHT_PER_CATEGORY * varies.sum()
    return np.asarray(table[:, varies] * np.sqrt(allowed / max(variance, allowed)))
