"""What whoever gets a fitted object finds in it: real rows, other traces of people, and models."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from tabaudit.arrays import Array, Rows
from tabaudit.estimators import Estimator
from tabaudit.models.blocks import Block, Collector, to_numbers
from tabaudit.models.recognizing import ImageSearch, ValueSearch, with_target
from tabaudit.models.subsets import Form, transformed_forms, usual_forms
from tabaudit.models.walking import Place, Walk, is_estimator

# More estimators of one class than this at one path are an ensemble; the first stands for all.
LARGEST_COMMITTEE = 10
# Each chain of transformers is run on the real rows. An ensemble has hundreds of like ones.
MOST_CHAINS = 12
# Bytes that have room for a short hash of every member could hold anything about them.
BYTES_FOR_A_MEMBER = 4
# Arrays of a smaller length than this are everywhere, so that length says nothing.
FEWEST_ENTRIES = 30
NOT_SEARCHED = " (could not be searched in full)"


@dataclass(frozen=True)
class Contents:
    """Paths are made of the names of classes and attributes, and never hold a cell's value."""

    stored_rows: int
    """The members of whom a copy is held, of their whole row or of some columns."""
    stored_in: tuple[str, ...]
    unexplained: tuple[str, ...]
    """State with an entry for each member that is no copy, and whatever was not searched."""
    estimators: tuple[tuple[str, Estimator], ...]
    """The fitted predictors inside, outermost first."""


def inspect(fitted: object, members: Rows, others: Rows) -> Contents:
    """Search everything that a fitted object holds for the rows that it was fitted on.

    Parameters
    ----------
    fitted : any object. It is not changed.
    members : the real rows that `fit` was given, in that order.
    others : real rows with the same columns that it never saw. They show what chance does.

    Returns
    -------
    Contents

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> rng = np.random.default_rng(0)
    >>> rows = Rows(pd.DataFrame(rng.normal(size=(300, 4))), rng.integers(2, size=300))
    >>> members, others = rows.take(slice(200)), rows.take(slice(200, 300))
    >>> inspect(KNeighborsClassifier().fit(*members), members, others).stored_rows
    200
    >>> inspect(LogisticRegression().fit(*members), members, others)
    Contents(stored_rows=0, stored_in=(), unexplained=(), estimators=())
    """
    walk, collector, places = Walk(fitted), Collector(), []
    for place, scalars in walk:
        collector.add(place, scalars)
        if hasattr(type(place.value), "fit"):
            places.append(place)
    blocks = collector.blocks()
    stored = _stored(blocks, places, members, others)

    sizes = _telling_sizes(members)
    unexplained = [block.path for block in blocks if _has_entry_for_each(block, sizes)]
    room = BYTES_FOR_A_MEMBER * max(len(members.y), FEWEST_ENTRIES)
    unexplained += [path for path, count in collector.byte_counts.items() if count >= room]
    unexplained = [path for path in unexplained if path not in stored]
    unexplained += [path + NOT_SEARCHED for path in [*walk.cut_short, *collector.not_searched]]
    return Contents(
        stored_rows=int(np.any(list(stored.values()), axis=0).sum()),
        stored_in=tuple(sorted(stored)),
        unexplained=tuple(sorted(set(unexplained))),
        estimators=_estimators([place for place in places if _is_fitted(place.value)]),
    )


def held_estimators(holder: object) -> tuple[tuple[str, Estimator], ...]:
    """List the predictors that an object holds, fitted or not, wherever it keeps them.

    Parameters
    ----------
    holder : any object. It is not listed itself.

    Returns
    -------
    Each predictor with its path, outermost first. One member of a large ensemble stands for all
    of its class.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> held_estimators({"backup": [Ridge()]})
    (('dict > Ridge', Ridge()),)
    """
    return _estimators([place for place, _ in Walk(holder)])


def trained_in(holder: object) -> tuple[tuple[str, Estimator], ...]:
    """Those of `held_estimators` that are fitted."""
    return tuple((path, part) for path, part in held_estimators(holder) if _is_fitted(part))


def _estimators(places: list[Place]) -> tuple[tuple[str, Estimator], ...]:
    by_path: dict[str, dict[int, Estimator]] = defaultdict(dict)
    for place in places:
        if place.depth > 0 and is_estimator(place.value):
            by_path[place.path][id(place.value)] = cast(Estimator, place.value)
    listed = []
    for path, found in by_path.items():
        shown = 1 if len(found) > LARGEST_COMMITTEE else len(found)
        listed += [(path, estimator) for estimator in list(found.values())[:shown]]
    return tuple(listed)


def _is_fitted(estimator: object) -> bool:
    if hasattr(type(estimator), "__sklearn_is_fitted__"):
        return bool(estimator.__sklearn_is_fitted__())  # type: ignore[attr-defined]
    if not hasattr(estimator, "get_params"):
        return True  # It need not follow scikit-learn's naming, so there is no telling.
    return any(name.endswith("_") for name in getattr(estimator, "__dict__", ()))


def _stored(
    blocks: list[Block], places: list[Place], members: Rows, others: Rows
) -> dict[str, Array]:
    """For each path that holds a copy, a mask of the members in it."""
    count, others = len(members.y), Rows(others.X[members.X.columns], others.y)
    real = np.vstack([to_numbers(with_target(rows)) for rows in (members, others)])
    forms = usual_forms(real, count, list(members.X.columns))
    values, images = ValueSearch(members, others), ImageSearch(members)
    stored: dict[str, Array] = {}

    def note(block: Block, found: Array) -> None:
        if found.any():
            stored[block.path] = found | stored.get(block.path, False)

    for block in blocks:
        if any(images.is_copy(matrix) for matrix in _with_lines(block, count, real.shape[1])):
            note(block, np.ones(count, dtype=bool))
        else:
            note(block, values.find(block.values) | _rows_in(block, forms, count))
    # Running the object's own transformers can be slow, and one copy settles the matter.
    if not stored:
        table = pd.concat([members.X, others.X], ignore_index=True)
        for steps in _chains(places)[:MOST_CHAINS]:
            forms = transformed_forms(steps, table, count)
            for block in blocks:
                note(block, _rows_in(block, forms, count))
    return stored


def _with_lines(block: Block, count: int, width: int) -> Iterator[Array]:
    """The ways to read a block as a matrix with `count` lines."""
    if block.is_loose:
        return
    yield from (matrix for matrix in (block.values, block.values.T) if len(matrix) == count)
    if block.values.shape in [(count * width, 1), (count * (width - 1), 1)]:
        yield block.values.reshape(count, -1)


def _rows_in(block: Block, forms: list[Form], count: int) -> Array:
    if not block.is_loose:
        for form in forms:
            found = form.find(block.values, block.names) | form.find(block.values.T)
            if found.any():
                return np.asarray(found)
    return np.zeros(count, dtype=bool)


def _chains(places: list[Place]) -> list[list[object]]:
    """The transformers that real rows may have passed through, in order."""
    chains: dict[str, list[object]] = {}
    in_pipelines: set[int] = set()
    for place in places:
        if place.in_defense or place.in_model or id(place.value) in in_pipelines:
            continue
        steps = [place.value]
        if isinstance(place.value, Pipeline):
            steps = [step for _, step in place.value.steps if step not in (None, "passthrough")]
            in_pipelines.update(id(step) for step in steps[:1] if not isinstance(step, Pipeline))
        transformers = [step for step in steps if hasattr(step, "transform")]
        if transformers:
            chains.setdefault(place.path, transformers)
    return list(chains.values())


def _telling_sizes(members: Rows) -> set[int]:
    """The lengths of state with an entry for each member. A set or a cache has no repeats."""
    hashes = pd.util.hash_pandas_object(members.X, index=False)
    with_targets = pd.util.hash_pandas_object(with_target(members), index=False)
    distinct = {
        size for size in (hashes.nunique(), with_targets.nunique()) if size >= FEWEST_ENTRIES
    }
    return {len(members.y), *distinct} - {members.X.shape[1]}


def _has_entry_for_each(block: Block, sizes: set[int]) -> bool:
    if block.in_defense or block.is_loose:
        return False
    for matrix in block.values, block.values.T:
        if len(matrix) in sizes:
            ordered = np.sort(np.nan_to_num(matrix, nan=-np.inf), axis=0)
            # Equal weights and the positions of the rows say nothing about anyone.
            is_constant = ordered[0] == ordered[-1]
            is_position = (ordered == np.arange(len(matrix))[:, None]).all(0)
            if not (is_constant | is_position).all():
                return True
    return False
