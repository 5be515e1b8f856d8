"""Baselines that change the predictions only. The attention stays as it was."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from pydantic import JsonValue

from tabaudit.data.table import recombined
from tabaudit.defenses.base import Defense, require
from tabaudit.defenses.description import Option, Situation
from tabaudit.estimators import Estimator, TableLike
from tabaudit.models.capture import Observation, Request, observe

TIE_STEP = 1e-9


class RoundedOutput(Defense):
    """Probabilities to `decimals` places; a regressor's output likewise, at its own scale."""

    name = "rounding"
    options = (Option("decimals", "whole", "places to keep", lowest=0),)

    def __init__(self, estimator: Estimator, decimals: int = 1) -> None:
        self.estimator, self.decimals = estimator, decimals

    def explain(self) -> str:
        return f"The real rows stay, and the outputs are rounded to {self.decimals} decimal places."

    def observe(self, X: TableLike, request: Request) -> Observation:
        seen = observe(self.estimator_, X, request)
        if seen.probabilities is None:
            assert seen.predictions is not None
            step = 10.0 ** (np.floor(np.log10(self.context_[1].std() + 1e-300)) - self.decimals)
            return replace(
                seen, predictions=(seen.predictions / step).round() * step, log_likelihood=None
            )
        rounded = seen.probabilities.round(self.decimals)
        rounded[rounded.sum(1) == 0] = 1
        return replace(seen, probabilities=rounded / rounded.sum(1, keepdims=True))


class Hamp(Defense):
    """HAMP at test time: the true order of the classes, with a random input's probabilities."""

    name = "hamp"

    def __init__(self, estimator: Estimator, random_state: int | None = None) -> None:
        self.estimator, self.random_state = estimator, random_state

    @classmethod
    def in_default_sweep(
        cls, situation: Situation, values: Mapping[str, Sequence[JsonValue]]
    ) -> bool:
        return situation.task == "classification"

    def explain(self) -> str:
        return "The real rows stay, and the probabilities show only the order of the classes."

    def observe(self, X: TableLike, request: Request) -> Observation:
        require(self.task == "classification", "HAMP works on classifiers only.")
        noise = recombined(
            self.context_[0], np.shape(X)[0], np.random.default_rng(self.random_state)
        )
        seen = observe(self.estimator_, X, request)
        unrelated = observe(self.estimator_, noise, Request())
        assert seen.probabilities is not None and unrelated.probabilities is not None
        order = seen.probabilities.argsort(1).argsort(1)
        # The small steps keep the order where the random input's probabilities tie.
        rising = np.sort(unrelated.probabilities) + TIE_STEP * np.arange(order.shape[1])
        shown = np.take_along_axis(rising / rising.sum(1, keepdims=True), order, 1)
        return replace(seen, probabilities=shown)
