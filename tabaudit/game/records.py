"""What a round leaves behind: scores, and no cell of the table."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from pydantic import BaseModel, TypeAdapter

from tabaudit.arrays import Array
from tabaudit.defenses.description import Settings
from tabaudit.execution.runner import Arrays
from tabaudit.game.attempts import Successes, Try
from tabaudit.game.inspection import Copied, Stored
from tabaudit.game.signals import Signal, Signals
from tabaudit.models.hidden import HiddenModel

_NAMES = TypeAdapter(tuple[list[Signal], list[Try]])


class Remarks(BaseModel, frozen=True):
    """What holds for the round as a whole."""

    context_rows: int
    classes_in_context: int | None
    achieved: Settings
    """What the outermost defense says of this fit."""
    excuses: Mapping[str, str]
    """Why a sensor or a threat had nothing to work on, by its name."""
    failures: Mapping[str, str]
    """Why a sensor could not read what it should have, by its name."""
    hidden: tuple[HiddenModel, ...] = ()
    copied: Copied | None = None
    stored: Stored | None = None


@dataclass(frozen=True)
class Record:
    """Its arrays have one line for each query."""

    signals: Signals
    outputs: Array
    """The probabilities of all classes, or a regressor's predictions."""
    remarks: Remarks
    successes: Successes = field(default_factory=dict)

    def of_queries(self, positions: Array) -> "Record":
        return replace(
            self,
            signals={signal: values[positions] for signal, values in self.signals.items()},
            outputs=self.outputs[positions],
            successes={one: values[positions] for one, values in self.successes.items()},
        )

    def packed(self) -> Arrays:
        """As plain arrays, which can be kept on disk without pickling."""
        names = _NAMES.dump_json((list(self.signals), list(self.successes)))
        numbered = enumerate([*self.signals.values(), *self.successes.values()])
        return {
            "remarks": np.array(self.remarks.model_dump_json()),
            "names": np.array(names.decode()),
            # In full precision: a target can be large next to its spread.
            "outputs": self.outputs,
            **{str(number): values.astype(np.float32) for number, values in numbered},
        }

    @classmethod
    def unpacked(cls, arrays: Arrays) -> "Record":
        """It takes the values out of `arrays`, so that they are not held twice."""
        signals, tries = _NAMES.validate_json(str(arrays["names"]))
        values = [arrays.pop(str(number)) for number in range(len(signals) + len(tries))]
        return cls(
            dict(zip(signals, values[: len(signals)], strict=True)),
            arrays["outputs"],
            Remarks.model_validate_json(str(arrays["remarks"])),
            dict(zip(tries, values[len(signals) :], strict=True)),
        )
