"""What a defense may change in attention, and what a reader is shown of it.

Shapes: G column groups (1 unless the model attends column by column), H heads, J key heads,
M queries, N keys, D head width. This module can be imported without loading torch.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from torch import Tensor

    from tabaudit.models.kernel import Tile


@dataclass(frozen=True)
class Call:
    """One ensemble member's queries meeting its context rows in one layer."""

    layer: str
    q_GHMD: Tensor
    k_GJND: Tensor
    queries: slice
    rows: Tensor | None
    """The user's row number for each key; None if that is the key's position."""


class Reader(Protocol):
    def read(self, call: Call, tiles: Iterable[Tile]) -> None:
        """Take as many tiles as needed. A tile's first query is counted among all queries."""


@dataclass(frozen=True)
class Edit:
    """A change to what query rows attend to. Context rows attend to each other as before."""

    keys: Callable[[Call], Tensor] | None = None
    weights: Callable[[Tensor], Tensor] | None = None
