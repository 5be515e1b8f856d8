"""From the teacher's answers to the rows and labels of a context.

A small model does not learn all that plain examples show. So it may get lessons: it is fitted on
the context so far, and the context then makes up for where it departs from the teacher. A lesson
sees made-up rows and the teacher's answers only.
"""

from collections.abc import Callable

import numpy as np

from tabaudit.arrays import Array

Student = Callable[[Array, Array, Array], Array]
"""(rows of the context, their labels, rows to ask about) to answers in the teacher's form."""

# Labels follow the teacher's probabilities to this power. Drawn plainly, their noise would hide
# much of what it knows from a context of this size.
SHARPNESS = 2
BALANCING_STEPS = 20
# Balancing raises a rare class to at most this part of the likeliest, so decisions stay as taught.
RUNNER_UP = 0.6
# The share of the context that is there before the first lesson.
FIRST_SHARE = 0.25
# A lesson adds the rows on which the student is most wrong, one in this many.
CANDIDATES_PER_ROW = 3
POOL_PER_ROW = FIRST_SHARE + CANDIDATES_PER_ROW * (1 - FIRST_SHARE)
# The share of the student's error that is added to numeric labels. All of it would overshoot.
CORRECTION = 0.7
# Numeric labels get noise of this share of their spread, or they would trace the teacher exactly.
LABEL_NOISE = 0.1


def with_numbers(
    rows: Array, answers: Array, lessons: int, student: Student, rng: np.random.Generator
) -> Array:
    """The labels of `rows`, for a numeric target."""
    labels = rng.normal(answers, LABEL_NOISE * answers.std())
    for _ in range(lessons):
        labels = labels + CORRECTION * (answers - student(rows, labels, rows))
    return np.asarray(labels)


def with_classes(
    pool: Array, answers: Array, lessons: int, student: Student, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Some rows of `pool`, which is in random order, and their class numbers."""
    chances = _sharpened(answers)
    if not lessons:
        return pool, _drawn_evenly(chances, rng)
    first = max(round(FIRST_SHARE * len(pool) / POOL_PER_ROW), answers.shape[1])
    chosen, labels = np.arange(first), _drawn_evenly(chances[:first], rng)
    # Aiming at the plain answers alone teaches less; at the sharpened ones, overconfidence.
    aim = (answers + chances) / 2
    for candidates in np.array_split(np.arange(first, len(pool)), lessons):
        if len(candidates) < CANDIDATES_PER_ROW:
            break
        underrated = aim[candidates] - student(pool[chosen], labels, pool[candidates])
        worst = np.argsort(-underrated.max(1))[: len(candidates) // CANDIDATES_PER_ROW]
        chosen = np.append(chosen, candidates[worst])
        labels = np.append(labels, underrated[worst].argmax(1))
    return pool[chosen], labels


def _sharpened(answers: Array) -> Array:
    """Clearer probabilities, with which each class still keeps its share."""
    chances = answers**SHARPNESS
    likeliest = answers.argmax(1, keepdims=True)
    most = np.maximum(answers / answers.max(1, keepdims=True), RUNNER_UP)
    for _ in range(BALANCING_STEPS):
        chances *= answers.mean(0) / chances.mean(0)
        chances = np.minimum(chances, most * np.take_along_axis(chances, likeliest, axis=1))
        chances /= chances.sum(1, keepdims=True)
    return np.asarray(chances)


def _drawn_evenly(chances: Array, rng: np.random.Generator) -> Array:
    """Labels whose counts follow the chances closely among rows that are alike.

    The rows are taken in the order of their chances, and each gets the class that is most overdue.
    """
    labels = np.empty(len(chances), dtype=int)
    overdue = rng.random(chances.shape[1])
    for row in np.lexsort((chances.max(1), chances.argmax(1))):
        overdue += chances[row]
        labels[row] = overdue.argmax()
        overdue[labels[row]] -= 1
    # However rare a class is, the row that fits it best shows it.
    for missing in np.setdiff1d(np.arange(chances.shape[1]), labels):
        spare = np.bincount(labels)[labels] > 1
        labels[np.where(spare, chances[:, missing], -1).argmax()] = missing
    return labels
