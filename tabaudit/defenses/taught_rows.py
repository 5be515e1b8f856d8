"""Made-up inputs, labelled by a teacher that saw a random part of the people."""

import numpy as np
import pandas as pd

from tabaudit.arrays import Array
from tabaudit.data.geometry import Geometry
from tabaudit.defenses import aggregates, lessons
from tabaudit.defenses.inputs import Sketch
from tabaudit.defenses.sources import Sources
from tabaudit.defenses.teacher import teach

# How far one person may move the inputs (see `Sketch.blur_for`) when everyone teaches. It shrinks
# with the share that teaches, so that one dial turns both.
FULL_TRACE = 0.45
# More inputs are drawn than needed, since those that break a formula's range are dropped.
SPARE = 1.5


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


def taught(
    sources: Sources,
    teachers: Array,
    share: float,
    count: int,
    lesson_count: int,
    student: lessons.Student,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """About `count` rows and their labels. `teachers` are that `share` of the people."""
    by_class = sources.task == "classification"
    if by_class and lesson_count:
        count = round(lessons.POOL_PER_ROW * count)
    pool = _inputs(sources, FULL_TRACE * share, count, rng)
    # Ranks among the made-up rows: ranks among the real ones would bend at each real value.
    geometry = Geometry(pool, sources.categorical)
    known, asked = geometry.points(sources.matrix[teachers]), geometry.points(pool)
    if by_class:
        classes, y = np.unique(sources.y[teachers], return_inverse=True)
        answers = teach(known, y, asked, sources.task, sources.k, rng)

        def by_number(rows: Array, numbers: Array, asked: Array) -> Array:
            return student(rows, classes[numbers], asked)

        rows, labels = lessons.with_classes(pool, answers, lesson_count, by_number, rng)
        return rows, classes[labels]
    y = aggregates.capped(sources.y, sources.k, rng)
    answers = teach(known, y[teachers], asked, sources.task, sources.k, rng)
    labels = lessons.with_numbers(pool, answers, lesson_count, student, rng)
    return pool, labels.clip(y.min(), y.max())


def _inputs(sources: Sources, trace: float, count: int, rng: np.random.Generator) -> Array:
    sketch = Sketch.of(sources.matrix, sources.categorical, sources.stratum, sources.k, rng)
    drawn = sketch.draw(round(SPARE * count), sketch.blur_for(trace), sources.k, rng)
    rows, usable = sources.finished(drawn, rng)
    return np.asarray(rows[usable][:count])
