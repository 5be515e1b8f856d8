"""What each access level tells about the candidates. A clue is an array (people, candidates)."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import logit, logsumexp

from tabaudit.access import includes
from tabaudit.arrays import Array, ColumnName
from tabaudit.errors import AuditError
from tabaudit.game.trial import Trial
from tabaudit.models import nesting
from tabaudit.models.observation import Observation, Request
from tabaudit.models.serving import served
from tabaudit.threats.attribute.candidates import Candidates, Knowledge
from tabaudit.threats.attribute.keys import match_keys
from tabaudit.threats.cells import distances
from tabaudit.threats.key_map import solve_labels

if TYPE_CHECKING:
    from tabaudit.models.embedding import AttentionSpace

# Smaller differences between answers are rounding.
TINY = 1e-9
SMALLEST_PROBABILITY = 1e-6
# Keeps the log of a distance finite. A number's nearest candidate is about this far off.
NEAR = 0.05


def model_clues(
    trial: Trial, knowledge: Knowledge, candidates: Candidates, blank: Array | None
) -> list[Array]:
    """`blank` holds the answers with the hidden cell left empty, if the model takes that."""
    people, values = candidates.log_prior.shape
    if candidates.is_target:
        asked, query_of = knowledge.rows.X[:people], np.arange(people).repeat(values)
    else:
        asked, query_of = candidates.rows.X, np.arange(people * values)

    if includes(trial.access, "attention") and nesting.shows_attention(trial.fitted):
        seen, clues = _attend(trial, knowledge, candidates, asked, query_of)
    else:
        seen, clues = _ask(trial, asked), []
    answers = _answers(trial, seen)[query_of]
    if not np.isfinite(answers).all():
        raise AuditError("The model gave NaN or infinite output, so it can't be audited.")
    clues += _fit_of_label(answers, candidates.rows.y, trial.classes)
    if seen.labels is not None:
        clues.append((seen.labels[query_of] == candidates.rows.y).astype(float))
    if seen.top is not None:
        weights = np.log(seen.top.weights[query_of] + TINY)
        clues += [weights[:, 0], weights[:, 0] - weights[:, -1]]
    if blank is not None:
        # An imputer that fills the cell from the person's own row answers as for the true value.
        clues.append(-np.log(np.abs(answers - blank.repeat(values, axis=0)).sum(1) + TINY))
    return [clue.reshape(people, values) for clue in clues]


def blank_answers(trial: Trial, knowledge: Knowledge) -> dict[ColumnName, Array]:
    """By column, the answers to the people's rows with that cell empty."""
    X = knowledge.rows.X[: knowledge.people]
    return _ask_with_blanks(trial, X, [name for name in trial.sensitive if name in X.columns])


def held_clues(knowledge: Knowledge, candidates: Candidates) -> list[Array]:
    """How near the nearest held row is, and how many are near."""
    held = knowledge.held
    if held is None:
        return []
    places = held.places(candidates.rows).reshape(*candidates.log_prior.shape, -1)
    hidden = (places != places[:, :1]).any(axis=(0, 1))
    by_the_rest = distances(places[:, 0, ~hidden], held.rows[:, ~hidden])
    nearest, density = np.empty((2, *candidates.log_prior.shape))
    for value in range(places.shape[1]):
        apart = by_the_rest + distances(places[:, value, hidden], held.rows[:, hidden])
        nearest[:, value] = -np.log(apart.min(1) + NEAR)
        density[:, value] = logsumexp(-2 * apart, axis=1)
    return [nearest, density]


def _ask_with_blanks(
    trial: Trial, X: pd.DataFrame, names: Sequence[ColumnName]
) -> dict[ColumnName, Array]:
    if not names:
        return {}
    blanked = pd.concat([X] * len(names), ignore_index=True)
    for index, name in enumerate(names):
        blanked[name] = blanked[name].mask(np.arange(len(blanked)) // len(X) == index)
    try:
        answers = _answers(trial, served(trial.fitted, blanked, Request()))
    except (ValueError, TypeError, KeyError):
        # The model refuses an attacker's blank too, but perhaps not in every column.
        if len(names) == 1:
            return {}
        alone = [_ask_with_blanks(trial, X, [name]) for name in names]
        return {name: answers for taken in alone for name, answers in taken.items()}
    by_name = zip(names, np.split(answers, len(names)), strict=True)
    return {name: answers for name, answers in by_name if np.isfinite(answers).all()}


def _ask(trial: Trial, X: pd.DataFrame) -> Observation:
    shows_rows = includes(trial.access, "neighbors") and nesting.shows_attention(trial.fitted)
    return served(trial.fitted, X, Request(top_k=trial.top_k if shows_rows else 0))


def _answers(trial: Trial, seen: Observation) -> Array:
    """The fullest output that the level shows, in one line for each query."""
    if trial.classes is None:
        return seen.outputs(None)[:, None]
    if includes(trial.access, "probabilities"):
        return seen.outputs(trial.classes)
    return np.asarray(np.asarray(seen.labels)[:, None] == trial.classes, dtype=float)


def _fit_of_label(answers: Array, y: Array, classes: Array | None) -> list[Array]:
    """A model is surer of the label when it is asked a row that it has seen."""
    if classes is None:
        error = np.abs(answers[:, 0] - y) / (y.std() + TINY)
        return [-error, -np.log(error + TINY)]
    chance = (answers * (y[:, None] == classes)).sum(1)
    return [chance, logit(chance.clip(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY))]


def _attend(
    trial: Trial, knowledge: Knowledge, candidates: Candidates, asked: pd.DataFrame, query_of: Array
) -> tuple[Observation, list[Array]]:
    # This loads torch, which the command line must not wait for to show its help.
    from tabaudit.models.embedding import MOST_WEIGHED_QUERIES, AttentionSpace, UnreadableAttention

    try:
        if candidates.is_target:
            # The context's labels can be solved for only with more queries than it has rows.
            space = AttentionSpace(trial.fitted, knowledge.rows.X[:MOST_WEIGHED_QUERIES])
        else:
            space = AttentionSpace(trial.fitted, asked, np.exp(candidates.log_prior).ravel())
    except UnreadableAttention:
        if knowledge.held is None:
            raise
        # The held rows tell at least as much as the attention could.
        return _ask(trial, asked), held_clues(knowledge, candidates)
    return space.first.seen, _key_clues(space, candidates, query_of, trial.classes)


def _key_clues(
    space: "AttentionSpace", candidates: Candidates, query_of: Array, classes: Array | None
) -> list[Array]:
    queries = space.first.queries[query_of].reshape(*candidates.log_prior.shape, -1)
    match, _ = match_keys(queries, candidates.label_axes, space.keys, candidates.log_prior)
    if not candidates.is_target or classes is None:
        return [match.closeness]
    solved = solve_labels(space, classes)[match.key.ravel()]
    return [match.closeness, _fit_of_label(solved, candidates.rows.y, classes)[0]]
