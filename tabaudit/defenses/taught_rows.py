"""Made-up inputs, labelled by a teacher that saw a random part of the people."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tabaudit.arrays import Array
from tabaudit.data.geometry import Geometry
from tabaudit.defenses import aggregates, lessons
from tabaudit.defenses.inputs import Sketch
from tabaudit.defenses.sources import Sources
from tabaudit.defenses.teacher import Examples, teach

# How far one person may move the inputs (see `Sketch.blur_for`) when everyone teaches. It shrinks
# with the share that teaches, so that one dial turns both.
FULL_TRACE = 0.45
# Below this many people it also shrinks slowly with their number: the audit's intervals widen, and
# the teacher takes more of the room that the limits leave.
MANY_PEOPLE, SLOWLY = 1000, 0.25
# More inputs are drawn than needed, since those that break a formula's range are dropped.
SPARE = 1.5
# More rows of one person add little, and make the leaves of the teacher's trees large.
MOST_ROWS_OF_A_PERSON = 4
# The usual rule of thumb for a clinical model is 10 to 20 people for each column.
PEOPLE_PER_COLUMN, FEWEST_COLUMNS = 15, 6


@dataclass(frozen=True)
class Material:
    """The encoded rows that the teacher sees."""

    rows: Array
    y: Array
    weight: Array
    """Each person weighs the same, however many of the rows are theirs."""
    most_of_a_person: int

    @classmethod
    def of(cls, rows: Array, y: Array, person: Array, rng: np.random.Generator) -> Self:
        """A person's further rows tell more, up to the number that people usually have."""
        usual = len(person) / len(np.unique(person))
        most, order = min(round(usual), MOST_ROWS_OF_A_PERSON), rng.permutation(len(y))
        chosen = order[pd.Series(order).groupby(person[order]).cumcount() < most]
        weight = np.sqrt(most) / np.bincount(person[chosen])[person[chosen]]
        return cls(rows[chosen], y[chosen], weight, most)


def teaching_people(sources: Sources, share: float, rng: np.random.Generator) -> Array:
    """The positions of a share of each class, or of each band of a numeric target."""
    bands = pd.Series(sources.stratum).groupby(sources.stratum)
    size = bands.transform("size").to_numpy()
    # Rounded at random, so that the count does not jump when one person comes or goes.
    wanted = np.floor(share * size + rng.random(sources.stratum.max() + 1)[sources.stratum])
    chosen = bands.cumcount().to_numpy() < np.maximum(wanted, 1)
    if sources.task == "classification":
        chosen &= size >= sources.k
    return np.flatnonzero(chosen)


def teaching_columns(sources: Sources, teachers: Array, keep: Array) -> Array:
    """A few people can teach only a few columns. The others would fit nothing but those people."""
    count = max(FEWEST_COLUMNS, len(teachers) // PEOPLE_PER_COLUMN)
    return sources.varying_columns(count, keep, teachers)


def taught(
    sources: Sources,
    material: Material,
    columns: Array,
    share: float,
    count: int,
    lesson_count: int,
    student: lessons.Student,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """About `count` rows and their labels.

    `material` is from that `share` of the people, and the teacher sees these `columns` of it.
    """
    by_class = sources.task == "classification"
    if by_class and lesson_count:
        count = round(lessons.POOL_PER_ROW * count)
    trace = FULL_TRACE * share * min(1, len(sources.y) / MANY_PEOPLE) ** SLOWLY
    pool = _inputs(sources, trace, count, rng)
    # Ranks among the made-up rows: ranks among the real ones would bend at each real value.
    geometry = Geometry(pool, sources.categorical)
    axes = np.isin(geometry.column_of_axis, columns)
    points, asked = (geometry.points(rows)[:, axes] for rows in (material.rows, pool))
    known = Examples(points, material.y, material.weight, sources.k, material.most_of_a_person)
    if by_class:
        classes, numbers = np.unique(material.y, return_inverse=True)
        answers = teach(known._replace(y=numbers), asked, sources.task, rng)

        def by_number(rows: Array, numbers: Array, asked: Array) -> Array:
            return student(rows, classes[numbers], asked)

        rows, labels = lessons.with_classes(pool, answers, lesson_count, by_number, rng)
        return rows, classes[labels]
    capped = aggregates.capped(sources.y, sources.k, rng)
    low, high = capped.min(), capped.max()
    answers = teach(known._replace(y=material.y.clip(low, high)), asked, sources.task, rng)
    labels = lessons.with_numbers(pool, answers, lesson_count, student, rng)
    return pool, labels.clip(low, high)


def _inputs(sources: Sources, trace: float, count: int, rng: np.random.Generator) -> Array:
    # The model will meet rows, not people, so a person with several rows counts for more.
    weight = np.minimum(np.bincount(sources.real.person)[sources.person], MOST_ROWS_OF_A_PERSON)
    sketch = Sketch.of(sources.matrix, sources.categorical, sources.stratum, weight, sources.k, rng)
    drawn = sketch.draw(round(SPARE * count), sketch.blur_for(trace), sources.k, rng)
    rows, usable = sources.finished(drawn, rng)
    return np.asarray(rows[usable][:count])
