"""What is asked of a fitted model, and what comes back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pandas as pd

from tabaudit.access import Access, includes
from tabaudit.arrays import Array
from tabaudit.errors import AuditError
from tabaudit.models.edits import Call, Edit, Reader

if TYPE_CHECKING:
    from torch import Tensor

    from tabaudit.models.readers import Summary

Key = TypeVar("Key")


@dataclass(frozen=True)
class Request:
    """What to look at. Defenses pass it inwards, adding their edit."""

    y: Array | None = None
    """For a regressor that gives a distribution: the values whose likelihood is wanted."""
    watched: int = 0
    """Attention is summarized for this many leading queries."""
    edit: Edit = field(default_factory=Edit)
    reader: Reader | None = None
    """Sees the weights in place of the summary."""
    top_k: int = 0
    """The most attended context rows to name for every query."""

    @property
    def reads_attention(self) -> bool:
        return bool(self.watched or self.top_k or self.reader)

    def without_attention(self) -> "Request":
        return Request(self.y, edit=self.edit)

    def with_keys(self, change: Callable[[Call], "Tensor"]) -> "Request":
        """With one more change to the keys. Those of outer defenses come after it."""
        outer = self.edit.keys

        def both(call: Call) -> "Tensor":
            keys = change(call)
            return keys if outer is None else outer(replace(call, k_GJND=keys))

        return replace(self, edit=replace(self.edit, keys=both))

    def with_weights(self, change: Callable[["Tensor"], "Tensor"]) -> "Request":
        """With one more change to the weights. Those of outer defenses come after it."""
        outer = self.edit.weights

        def both(weights: "Tensor") -> "Tensor":
            return change(weights) if outer is None else outer(change(weights))

        return replace(self, edit=replace(self.edit, weights=both))


@dataclass(frozen=True)
class Attention:
    """The attention of the watched queries."""

    summary: "Summary"
    elsewhere: "tuple[Array, Attention] | None" = None
    """A mask of queries that were answered by another pass, and that pass's attention."""

    def read(self, reduce: Callable[["Summary"], Mapping[Key, "Tensor"]]) -> dict[Key, Array]:
        """`reduce` turns a summary into a few numbers for each query."""
        own = {key: values.float().cpu().numpy() for key, values in reduce(self.summary).items()}
        if self.elsewhere is None:
            return own
        mask, other = self.elsewhere
        theirs = other.read(reduce)
        return {key: np.where(mask[: len(own[key])], theirs[key], own[key]) for key in own}


@dataclass(frozen=True)
class TopRows:
    """For each query, the most attended context rows, heaviest first."""

    positions: Array
    weights: Array


@dataclass(frozen=True)
class Observation:
    """The answers to some queries."""

    probabilities: Array | None = None
    classes: Array | None = None
    predictions: Array | None = None
    """A regressor's output."""
    log_likelihood: Array | None = None
    attention: Attention | None = None
    top: TopRows | None = None
    labels: Array | None = None
    """What a classifier's `predict` returns. Only `served` fills this and the rest."""
    other_outputs: Mapping[str, Array] = field(default_factory=dict)
    unread_outputs: tuple[str, ...] = ()
    """The methods that gave no numbers for the rows alone."""

    def up_to(self, access: Access) -> "Observation":
        if not includes(access, "probabilities"):
            return Observation(classes=self.classes, labels=self.labels)
        return replace(
            self,
            top=self.top if includes(access, "neighbors") else None,
            attention=self.attention if includes(access, "attention") else None,
        )

    @property
    def amia(self) -> Array:
        """Each head's largest weight, averaged."""
        if self.attention is None:
            raise AuditError("No attention was watched.")
        return self.attention.read(lambda summary: {"peak": summary.mean_peak()})["peak"]

    def by_class(self, classes: Array) -> Array:
        """Probabilities for all of `classes`, some of which the context may have lacked."""
        assert self.probabilities is not None
        place = pd.Index(self.classes, dtype=object).get_indexer(classes.astype(object))
        return np.where(place >= 0, self.probabilities[:, place], 0.0)

    def outputs(self, classes: Array | None) -> Array:
        """Probabilities for `classes`, or without classes, a regressor's predictions."""
        if classes is None and self.predictions is not None:
            return self.predictions
        if classes is not None and self.probabilities is not None:
            return self.by_class(classes)
        raise AuditError("A classifier needs predict_proba, and a regressor a numeric target.")

    def part(self, queries: slice) -> "Observation":
        """The answers to some of the queries, without attention."""

        def cut(values: Array | None) -> Array | None:
            return None if values is None else values[queries]

        top = self.top and TopRows(self.top.positions[queries], self.top.weights[queries])
        return Observation(
            probabilities=cut(self.probabilities),
            classes=self.classes,
            predictions=cut(self.predictions),
            log_likelihood=cut(self.log_likelihood),
            top=top,
            labels=cut(self.labels),
            other_outputs={name: values[queries] for name, values in self.other_outputs.items()},
            unread_outputs=self.unread_outputs,
        )

    def where(self, chosen: Array, other: "Observation") -> "Observation":
        """This observation for the chosen queries, and the other for the rest."""

        def mix(mine: Array | None, theirs: Array | None) -> Array | None:
            if mine is None or theirs is None:
                return None
            return np.where(chosen, mine.T, theirs.T).T

        attention = top = None
        if self.top and other.top:
            top = TopRows(
                np.where(chosen[:, None], self.top.positions, other.top.positions),
                np.where(chosen[:, None], self.top.weights, other.top.weights),
            )
        if self.attention and other.attention:
            attention = Attention(self.attention.summary, (~chosen, other.attention))
        return Observation(
            mix(self.probabilities, other.probabilities),
            self.classes,
            mix(self.predictions, other.predictions),
            mix(self.log_likelihood, other.log_likelihood),
            attention,
            top,
        )
