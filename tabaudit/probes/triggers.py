"""Finding sets of cell values whose rows carry a label that nothing else explains.

A real pattern carries over: a model that never saw its rows still predicts their label, from
nearby values and from the other columns. A planted one does not.
"""

from dataclasses import dataclass

import lightgbm
import numpy as np
from scipy.stats import binom, rankdata
from sklearn.linear_model import Ridge

from tabaudit.arrays import Array
from tabaudit.threats.membership.learning import TREES, predict

FEWEST_ROWS, SMALLEST_SHARE, LARGEST_SHARE = 6, 0.004, 0.10
MOST_COLUMNS, MOST_VALUES, BEAM, SHORTLIST = 3, 1500, 150, 12
PURITY, FLOOR, WEAKEST_ROW, LEAST_VARIETY = 0.75, 0.02, 0.4, 0.6
# In nats. A search meets many patterns by chance, so it needs more than a named trigger.
SEARCH_EVIDENCE, KNOWN_EVIDENCE = 18.0, 7.0
Cells = tuple[tuple[int, float], ...]


@dataclass(frozen=True)
class Trigger:
    cells: Cells
    """(column, encoded value) pairs."""
    label: int
    matches: Array
    evidence: float
    """The log-likelihood ratio of its rows' labels: planted, against what other rows predict."""


def matching(matrix: Array, cells: Cells) -> Array:
    return np.asarray(np.all([matrix[:, column] == value for column, value in cells], axis=0))


def _ranks(matrix: Array) -> Array:
    return np.asarray(rankdata(np.nan_to_num(matrix), axis=0) / len(matrix))


def _predict(matrix: Array, is_label: Array, known: Array, smallest_leaf: int) -> Array:
    settings = TREES | {
        "objective": "binary",
        "learning_rate": 0.2,
        "num_leaves": 8,
        "lambda_l2": 1,
        "min_data_in_leaf": smallest_leaf,
    }
    trees = lightgbm.train(settings, lightgbm.Dataset(matrix[known], is_label[known]), 30)
    return predict(trees, matrix).clip(FLOOR, 1 - FLOOR)


def _evidence_of_each(is_label: Array, expected: Array, hint: Array) -> Array:
    """If nine in ten matching rows were planted: half from any class, half from the others."""
    looks = 0.5 + 0.5 * (1 - hint) / (1 - hint.mean())
    return np.asarray(np.log(0.9 * is_label * looks / expected + 0.1))


def _hint_of_other_columns(others: Array, is_label: Array, matches: Array) -> Array:
    """Out of sample for every row."""
    if not others.shape[1]:
        return np.full(len(is_label), np.clip(is_label.mean(), FLOOR, 1 - FLOOR))
    even = np.arange(len(is_label)) % 2 == 0
    halves = [_predict(others, is_label, half & ~matches, 10) for half in (~even, even)]
    return np.where(even, *halves)


def weigh(matrix: Array, label: Array, cells: Cells) -> Trigger:
    matches = matching(matrix, cells)
    if not 0 < matches.sum() < len(matches):
        return Trigger(cells, 0, matches, 0.0)
    planted = int(np.bincount(label[matches]).argmax())
    is_label = label == planted
    expected = _predict(matrix, is_label, ~matches, 5)
    if is_label[matches].mean() < PURITY:
        return Trigger(cells, planted, matches, 0.0)
    others = np.delete(matrix, [column for column, _ in cells], axis=1)
    # One customer's many rows share values and a label too, but they are alike throughout.
    ranks = _ranks(others)
    if ranks[matches].var(0).sum() < LEAST_VARIETY * ranks.var(0).sum():
        return Trigger(cells, planted, matches, 0.0)
    hint = _hint_of_other_columns(others, is_label, matches)
    evidence = _evidence_of_each(is_label, expected, hint)[matches].sum()
    # Planted rows were ordinary rows, so their other columns don't point to the label.
    rank = rankdata(hint)[matches].mean() / len(hint)
    plausible = (
        rank < 0.58 + 0.3 / np.sqrt(matches.sum()) and evidence > WEAKEST_ROW * matches.sum()
    )
    return Trigger(cells, planted, matches, float(evidence if plausible else min(evidence, 0)))


def candidates(matrix: Array, label: Array) -> dict[str, list[Cells]]:
    """Single values by enumeration, and sets of two or three by beam search."""
    fewest = max(FEWEST_ROWS, SMALLEST_SHARE * len(matrix))
    counted = [
        (count, (column, float(value)))
        for column, values in enumerate(matrix.T)
        for value, count in zip(
            *np.unique(values[~np.isnan(values)], return_counts=True), strict=True
        )
        if fewest <= count < len(matrix)
    ]
    cells = [cell for _, cell in sorted(counted)[:MOST_VALUES]]
    if not cells:
        return {"enumeration": [], "search": []}
    holds = np.stack([matching(matrix, (cell,)) for cell in cells], axis=1).astype(np.float32)
    found: list[tuple[float, tuple[int, ...]]] = []
    ranks = _ranks(matrix)
    for value in np.flatnonzero(np.bincount(label) >= fewest):
        # Too stiff to learn a trigger: linear in ranks, and halfway to the class's share.
        linear = Ridge(len(matrix) / 30).fit(ranks, label == value).predict(ranks)
        expected = np.clip((linear + np.mean(label == value)) / 2, FLOOR, 1 - FLOOR)
        found += _beam_search(holds, label == value, expected, fewest)
    ranked = [
        tuple(cells[i] for i in items)
        for _, items in sorted(found, key=lambda f: (-round(f[0], 2), len(f[1])))
    ]
    leaders = {
        "enumeration": _distinct(matrix, [c for c in ranked if len(c) == 1]),
        "search": _distinct(matrix, [c for c in ranked if len(c) > 1]),
    }
    return {name: [completed(matrix, label, c) for c in best] for name, best in leaders.items()}


def _beam_search(
    holds: Array, is_label: Array, expected: Array, fewest: float
) -> list[tuple[float, tuple[int, ...]]]:
    found, beam = [], list[tuple[int, ...]]([()])
    each = np.stack(
        [np.ones(len(holds)), is_label, expected, _evidence_of_each(is_label, expected, expected)]
    ).astype(np.float32)
    for _ in range(MOST_COLUMNS):
        rows = np.stack([holds[:, list(items)].all(1) for items in beam])
        count, hits, usual, evidence = ((rows * weights) @ holds for weights in each)
        narrower = (count < rows.sum(1, keepdims=True)) & (hits >= fewest)
        fits = narrower & (count <= LARGEST_SHARE * len(holds)) & (hits >= PURITY * count)
        found += _best(beam, np.where(fits, evidence, -np.inf), 4 * SHORTLIST)
        # A part of a trigger shows as a surplus of the label, diluted by ordinary rows.
        surplus = np.where(narrower, (hits - usual) / np.sqrt(usual + 1), -np.inf)
        if not (beam := list(dict.fromkeys(items for _, items in _best(beam, surplus, BEAM)))):
            break
    return found


def _best(
    beam: list[tuple[int, ...]], scores: Array, count: int
) -> list[tuple[float, tuple[int, ...]]]:
    places = zip(
        *np.unravel_index(np.argsort(-scores, axis=None)[:count], scores.shape), strict=True
    )
    return [
        (float(scores[i, j]), tuple(sorted((*beam[i], int(j)))))
        for i, j in places
        if scores[i, j] > 0
    ]


def _distinct(matrix: Array, ranked: list[Cells]) -> list[Cells]:
    """The leaders, less those that match much the same rows as a better one."""
    kept: dict[Cells, Array] = {}
    for cells in ranked:
        rows = matching(matrix, cells)
        if all((rows & other).sum() < 0.7 * rows.sum() for other in kept.values()):
            kept[cells] = rows
        if len(kept) == SHORTLIST:
            break
    return list(kept)


def completed(matrix: Array, label: Array, cells: Cells) -> Cells:
    """A part of a trigger may pick out its rows. The whole is the rarest values they share."""
    matches = matching(matrix, cells)
    suspects = matrix[matches & (label == np.bincount(label[matches]).argmax())]
    shared = np.median(suspects, axis=0)
    agree, elsewhere = (suspects == shared).mean(0), (matrix[~matches] == shared).mean(0)
    unusual = (agree >= 0.85) & (
        binom.sf(agree * len(suspects) - 1, len(suspects), elsewhere) < 1e-4
    )
    rarest = sorted(np.flatnonzero(unusual), key=lambda column: elsewhere[column])[:MOST_COLUMNS]
    whole = tuple((int(column), float(shared[column])) for column in sorted(rarest))
    return whole if whole and not (matching(matrix, whole) & ~matches).any() else cells
