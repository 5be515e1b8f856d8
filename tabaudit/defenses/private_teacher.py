"""A small private model of the target, which labels the made-up rows.

It adds up a curve for each column and an effect for a few pairs of columns. Noisy gradient descent
fits the curves, a noisy choice finds the pairs that they miss, and a second descent fits both.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from tabaudit.arrays import Array
from tabaudit.defenses.budget import Budget, ShortRows, product_noise
from tabaudit.defenses.private_targets import Target
from tabaudit.defenses.private_terms import (
    Domain,
    Question,
    Term,
    by_term,
    features,
    pair_term,
    questions,
    shares_of,
    step_term,
    usual_length,
)

# Shares of the teacher's budget, if it can afford pairs. The second descent gets the rest.
FIRST_DESCENT, CHOOSING = 0.2, 0.25
MOST_PAIRS = 5
# A choice among thousands of pairs is blind unless there are this many rows to a unit of noise.
ROWS_PER_NOISE = 220
# Pairs are sought among the columns with the largest effects.
PAIRED_COLUMNS = 10
# Errors are cut at 1 for the choice. Most are smaller, and stand out better when enlarged.
ERROR_GAIN = 1.5
# The noise of many cheap steps cancels, so they cost no more than a few dear ones.
STEPS, AVERAGED_STEPS = 24, 6
MOMENTUM = 0.7
# Steps are so short that noise moves a row's score by about this much in each. With few rows the
# descent therefore stops early, before it fits the noise. Above the largest rate it would swing.
JITTER, LARGEST_RATE = 0.03, 0.6
# A gradient that turns back by this many times its noise has overshot, and later steps shrink.
OVERSHOOT, BRAKE = 3.0, 0.6


class Examples(NamedTuple):
    """The private rows. Only `Budget` may turn them into anything that is kept."""

    levels: Array
    truth: Array


@dataclass(frozen=True)
class Teacher:
    target: Target
    terms: Sequence[Term]
    weights: Array
    """A row for each feature, and a column for each score."""

    def scores(self, levels: Array) -> Array:
        return np.asarray(self.target.first_guess + features(self.terms, levels) @ self.weights)

    def with_terms(self, terms: Sequence[Term]) -> "Teacher":
        """New terms start with no effect."""
        added = sum(term.table.shape[-1] for term in terms)
        weights = np.pad(self.weights, [(0, added), (0, 0)])
        return Teacher(self.target, [*self.terms, *terms], weights)


def train(
    examples: Examples,
    target: Target,
    domains: Sequence[Domain],
    terms: Sequence[Term],
    budget: Budget,
) -> Teacher:
    """Spends all that is left of the budget. `terms` has one term for each of `domains`."""
    teacher = Teacher(target, [], np.zeros((1, len(target.first_guess)))).with_terms(terms)
    choosing = CHOOSING * budget.left
    affordable = (target.mass.sum() / ROWS_PER_NOISE / product_noise(choosing)) ** 2
    pairs = min(MOST_PAIRS, int(affordable))
    if pairs:
        teacher = _descend(teacher, examples, budget, FIRST_DESCENT * budget.left)
        asked = _questions_worth_asking(teacher, domains)
        missed = _missed_terms(teacher, examples, asked, pairs, budget, choosing / pairs)
        teacher = teacher.with_terms(missed)
    return _descend(teacher, examples, budget, budget.left)


def _descend(teacher: Teacher, examples: Examples, budget: Budget, rho: float) -> Teacher:
    target, length = teacher.target, usual_length(teacher.terms)
    matrix = features(teacher.terms, examples.levels)
    short = ShortRows(matrix / length)
    to_mean = length / target.mass.sum()
    noise = product_noise(rho / STEPS) * to_mean
    rate = min(LARGEST_RATE, JITTER / length / noise)
    weights, path = teacher.weights, []
    velocity = last_gradient = np.zeros_like(weights)
    for _ in range(STEPS):
        ahead = weights + MOMENTUM * velocity
        errors = target.errors(examples.truth, target.first_guess + matrix @ ahead)
        gradient = budget.products(short, ShortRows(errors), rho / STEPS) * to_mean
        if np.vdot(gradient, last_gradient) < -OVERSHOOT * noise * np.linalg.norm(gradient):
            rate *= BRAKE
        velocity = MOMENTUM * velocity + rate * gradient
        weights = weights + velocity
        last_gradient = gradient
        path.append(weights)
    return Teacher(target, teacher.terms, np.mean(path[-AVERAGED_STEPS:], axis=0))


def _questions_worth_asking(teacher: Teacher, domains: Sequence[Domain]) -> list[Question]:
    weights = by_term(teacher.terms, teacher.weights)
    effects = [
        shares_of(domain.mass) @ np.square(term.table[:-1] @ weight).sum(axis=1)
        for domain, term, weight in zip(domains, teacher.terms, weights, strict=True)
    ]
    strongest = np.argsort(effects)[::-1][:PAIRED_COLUMNS]
    return [question for column in strongest for question in questions(column, domains[column])]


def _missed_terms(
    teacher: Teacher,
    examples: Examples,
    asked: Sequence[Question],
    count: int,
    budget: Budget,
    rho: float,
) -> list[Term]:
    """Terms for the questions, or pairs of them, that best tell where the teacher errs."""
    errors = teacher.target.errors(examples.truth, teacher.scores(examples.levels))
    # Paired with an answer that is always yes, a question stands alone.
    always = len(asked)
    answers = np.column_stack([*(q.of(examples.levels) for q in asked), np.ones(len(errors), bool)])
    columns = [*(question.column for question in asked), -1]
    open_pairs = [
        (first, second)
        for first, second in combinations(range(len(columns)), 2)
        if columns[first] != columns[second]
    ]
    terms = []
    for _ in range(count):
        if not open_pairs:
            break
        first, second = budget.strongest_pair(answers, open_pairs, errors * ERROR_GAIN, rho)
        terms.append(step_term(asked[first]))
        if second != always:
            terms += [step_term(asked[second]), pair_term(asked[first], asked[second])]
        taken = (columns[first], columns[second])
        open_pairs = [(a, b) for a, b in open_pairs if (columns[a], columns[b]) != taken]
    return terms
