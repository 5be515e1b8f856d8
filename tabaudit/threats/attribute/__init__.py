"""Attribute inference: the attacker knows a person's row but for one cell, and tries each value.

Every candidate row gets a prior from a model of the population, and clues from what the access
level shows. The attacker guesses the candidate that these favor together.
"""

from tabaudit.arrays import Array
from tabaudit.game.trial import Trial
from tabaudit.threats.attribute.candidates import PEOPLE, Knowledge, candidates_for
from tabaudit.threats.attribute.clues import blank_answers, held_clues, model_clues
from tabaudit.threats.attribute.columns import default_sensitive
from tabaudit.threats.attribute.guessing import guess
from tabaudit.threats.cells import for_all_targets
from tabaudit.threats.trials import TrialThreat

__all__ = ["THREAT", "attempt", "default_sensitive"]

# A yes-or-no test of membership with this advantage has the AUC of 0.60 at which the gate fails.
LIMIT = 0.20


def attempt(trial: Trial) -> dict[str, Array]:
    knowledge = Knowledge(trial)
    blanks = blank_answers(trial, knowledge)
    successes = {}
    for name in trial.sensitive:
        candidates = candidates_for(knowledge, name)
        clues = model_clues(trial, knowledge, candidates, blanks.get(name))
        if knowledge.reads_held:
            clues += held_clues(knowledge, candidates)
        found = guess(candidates.log_prior, clues, candidates.is_right, trial.seed)
        successes[str(name)] = for_all_targets(trial, found)
    return successes


THREAT = TrialThreat(
    name="attribute",
    question="Does the model give away a hidden value of a person whose other values are known?",
    success="a hidden value is guessed",
    lowest_access="labels",
    limit=LIMIT,
    attempt=attempt,
    people_for_one_toss=PEOPLE,
)
