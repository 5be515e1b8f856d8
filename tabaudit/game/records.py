"""What a round leaves behind: scores, and no cell of the table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from pydantic import BaseModel, TypeAdapter

from tabaudit.arrays import Array
from tabaudit.defenses.description import Settings
from tabaudit.execution.runner import Arrays
from tabaudit.game.signals import Signal, Signals

_SIGNAL_NAMES = TypeAdapter(list[Signal])


class Remarks(BaseModel, frozen=True):
    """What holds for the round as a whole."""

    context_rows: int
    classes_in_context: int | None
    achieved: Settings
    """What the outermost defense says of this fit."""
    excuses: Mapping[str, str]
    """Why a sensor had nothing to read, by its name."""


@dataclass(frozen=True)
class Record:
    signals: Signals
    outputs: Array
    """The probabilities of all classes, or a regressor's predictions."""
    remarks: Remarks

    def of_queries(self, positions: Array) -> "Record":
        signals = {signal: values[positions] for signal, values in self.signals.items()}
        return replace(self, signals=signals, outputs=self.outputs[positions])

    def packed(self) -> Arrays:
        """As plain arrays, which can be kept on disk without pickling."""
        numbered = enumerate(self.signals.values())
        return {
            "remarks": np.array(self.remarks.model_dump_json()),
            "signals": np.array(_SIGNAL_NAMES.dump_json(list(self.signals)).decode()),
            "outputs": self.outputs.astype(np.float32),
            **{str(number): values.astype(np.float32) for number, values in numbered},
        }

    @classmethod
    def unpacked(cls, arrays: Arrays) -> "Record":
        """It takes the signals out of `arrays`, so that they are not held twice."""
        names = _SIGNAL_NAMES.validate_json(str(arrays["signals"]))
        signals = {signal: arrays.pop(str(number)) for number, signal in enumerate(names)}
        return cls(signals, arrays["outputs"], Remarks.model_validate_json(str(arrays["remarks"])))
