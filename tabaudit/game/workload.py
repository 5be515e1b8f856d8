"""About how much work a round is, in rows through the model. Only estimates of time use it."""

from tabaudit.defenses.base import defenses_in
from tabaudit.game.subject import Subject

# At about this size of context, attention costs a row as much as the rest of the network does.
CONTEXT_THAT_DOUBLES_THE_COST = 1500
# Attribute inference tries about this many values for each person.
QUERIES_PER_PERSON_ON_TRIAL = 20
# Reconstruction usually stops after a step or two, of six queries for each context row.
QUERIES_PER_REBUILT_ROW = 12


def work_of(subject: Subject, size: int, queries: float) -> float:
    further_fits = 0
    for defense in defenses_in(subject.estimator):
        size, further_fits = defense.context_rows(size), further_fits + defense.further_fits()
    rows = size * (1 + further_fits) + queries
    return rows * (1 + size / CONTEXT_THAT_DOUBLES_THE_COST)


def queries_of_trial(people: int, rebuilt_rows: int) -> int:
    return QUERIES_PER_PERSON_ON_TRIAL * people + QUERIES_PER_REBUILT_ROW * rebuilt_rows
