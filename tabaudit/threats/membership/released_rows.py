"""Attacks by someone who holds the rows that a defense made."""

from functools import partial
from operator import itemgetter

from tabaudit.game.signals import Briefing, NotApplicable, Scene, Sensor, Signal, Signals
from tabaudit.threats.membership import lira, training
from tabaudit.threats.membership.attack import Attack
from tabaudit.threats.membership.comparison import Population

ROWS_VERBATIM = "not needed: the context holds the rows verbatim"
NO_ROWS = "not needed: the model has no context, and the fitted object is searched for rows"


class Comparison(Sensor):
    access = "context"

    def __init__(self, briefing: Briefing) -> None:
        super().__init__(briefing)
        self.population = None
        if briefing.rows_differ:
            self.population = Population(*briefing.population, briefing.task)

    def read(self, scene: Scene) -> Signals:
        holding, population = scene.holding, self.population
        if holding is None or population is None:
            raise NotApplicable(ROWS_VERBATIM if self.briefing.in_context else NO_ROWS)
        if holding.queries is not scene.queries.X:
            # A pipeline changed the columns, so the queries stand in for the population.
            population = Population(holding.queries, scene.queries.y, self.briefing.task)
        compared = population.compare(holding.queries, scene.queries.y, holding.rows)
        return {Signal(name, self.access): values for name, values in compared.items()}


def _plain(name: str, signal: str, description: str) -> Attack:
    return Attack(
        name, "context", itemgetter(Signal(signal, "context")), description, (Comparison,)
    )


def _against_references(name: str, description: str) -> Attack:
    score = partial(lira.offline, signal=Signal(name, "context"))
    return Attack(name, "context", score, description, (Comparison,), needs_references=True)


ATTACKS = [
    _plain("rare_values", "rare_values", "Its rare values are there"),
    _plain("nearest_row", "distance_gap", "One released row is unusually near"),
    _against_references("distance", "Nearer than in references"),
    _against_references("likelihood", "Likelier than in references"),
    _against_references("marginals", "Denser around its numbers"),
    _against_references("column_choice", "It favors the kept columns"),
    _against_references("tracing", "Class means lean its way"),
    _against_references("pairs", "Its pairs of values are commoner"),
    _against_references("range", "The numbers reach out to its own"),
    _against_references(training.LINEAR, "A linear model of the rows knows it better"),
    _against_references(training.BOOSTED, "Trees fitted on the rows know it better"),
]
