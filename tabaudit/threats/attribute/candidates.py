"""What the attacker knows beforehand, and the rows that they try."""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

from tabaudit.access import includes
from tabaudit.arrays import Array, ColumnName, Rows
from tabaudit.game.trial import Trial
from tabaudit.threats.cells import Cells, HeldRows, distances, is_right, known_rows

# Enough for an interval that reaches at most half of the limit to each side.
PEOPLE = 300
KNOWN_PEOPLE = 2000
MOST_CATEGORIES = 64
# Every number is within the tolerance of one of these, with room to spare.
NUMBERS = 8
# With fewer public rows, the other targets teach the population. They are the same in both rounds.
FEWEST_PUBLIC_ROWS = 60
FOLDS = 3
# The shares of the values keep a part in the prior, so that it rules no candidate out.
WEIGHT_OF_SHARES = 0.1


class Knowledge:
    """The known rows are the targets, then the public ones. The first `people` are attacked."""

    def __init__(self, trial: Trial) -> None:
        self.rows = known_rows(trial, KNOWN_PEOPLE)
        self.targets = min(len(trial.targets.y), KNOWN_PEOPLE)
        self.people = min(self.targets, PEOPLE)
        self.cells = Cells(self.rows, numeric_target=trial.classes is None)
        self.axes, self.column_of_axis = self.cells.axes()
        self.held = None
        if trial.held is not None and includes(trial.access, "attention"):
            self.held = HeldRows(trial, trial.held, self.rows)
        self.reads_held = includes(trial.access, "context")


@dataclass(frozen=True)
class Candidates:
    """Arrays have a line for each person, and a column for each value that is tried."""

    is_target: bool
    rows: Rows
    """Person by person."""
    label_axes: Array
    log_prior: Array
    is_right: Array
    """For grading."""


def candidates_for(knowledge: Knowledge, name: ColumnName) -> Candidates:
    (X, y), cells = knowledge.rows, knowledge.cells
    is_target = name not in X.columns
    column = X.shape[1] if is_target else X.columns.get_loc(name)
    # A value is named by a known row that has it, which keeps its type and every digit.
    usual = cells.examples(column, knowledge.targets, categories=MOST_CATEGORIES, numbers=NUMBERS)
    donors = np.tile(usual, (knowledge.people, 1))
    log_prior = _log_prior(knowledge, column, usual)
    if len(usual) == MOST_CATEGORIES and knowledge.reads_held and knowledge.held is not None:
        donors = np.c_[donors, _read_from_held(knowledge, knowledge.held, name, is_target)]
        log_prior = np.c_[log_prior, log_prior.mean(1)]

    person = np.repeat(np.arange(knowledge.people), donors.shape[1])
    tried = X.iloc[person].reset_index(drop=True)
    labelled = donors.ravel() if is_target else person
    if not is_target:
        tried[name] = X[name].iloc[donors.ravel()].reset_index(drop=True)
    label_axes = knowledge.axes[:, knowledge.column_of_axis == X.shape[1]]
    places = cells.known[:, column]
    return Candidates(
        is_target,
        Rows(tried, y[labelled]),
        (label_axes - label_axes.mean(0))[labelled].reshape(*donors.shape, -1),
        log_prior,
        is_right(places[donors], places[: knowledge.people, None]),
    )


def _log_prior(knowledge: Knowledge, column: int, usual: Array) -> Array:
    """From a model of the population, given the rest of each person's row."""
    places = knowledge.cells.known[:, column]
    gaps = np.abs(places[:, None] - places[usual])
    value, is_tried = gaps.argmin(1), gaps.min(1) < 1
    shares = np.bincount(value[is_tried], minlength=len(usual)) / is_tried.sum()
    prior = np.tile(WEIGHT_OF_SHARES * shares, (knowledge.people, 1))
    rest = knowledge.axes[:, knowledge.column_of_axis != column]
    for teachers, people in _teachers_and_people(knowledge):
        taught = teachers & is_tried
        if len(np.unique(value[taught])) > 1:
            model = LogisticRegression(C=0.5, tol=1e-3, max_iter=500)
            likely = model.fit(rest[taught], value[taught]).predict_proba(rest[people])
            prior[np.ix_(people, model.classes_)] += (1 - WEIGHT_OF_SHARES) * likely
    return np.asarray(np.log(prior))


def _teachers_and_people(knowledge: Knowledge) -> list[tuple[Array, Array]]:
    """A mask of the known rows that teach the population, and the people whom they are used on."""
    known, people = np.arange(len(knowledge.axes)), np.arange(knowledge.people)
    is_public = known >= knowledge.targets
    if is_public.sum() >= FEWEST_PUBLIC_ROWS:
        return [(is_public, people)]
    if len(known) >= 2 * len(people):
        return [(known >= len(people), people)]
    return [(known % FOLDS != fold, people[fold::FOLDS]) for fold in range(FOLDS)]


def _read_from_held(
    knowledge: Knowledge, held: HeldRows, name: ColumnName, is_target: bool
) -> Array:
    """A column with too many values to try: take that of the nearest held row."""
    hidden = held.is_column(None if is_target else name)
    nearest = distances(held.known[: knowledge.people, ~hidden], held.rows[:, ~hidden]).argmin(1)
    values = held.known[: knowledge.targets, hidden]
    return np.asarray(distances(held.rows[nearest][:, hidden], values).argmin(1))
