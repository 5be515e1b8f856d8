"""The result of `doctor`."""

from collections.abc import Mapping

from tabaudit.results.base import Result
from tabaudit.results.envelope import ModelInfo


class Examined(Result):
    name: str
    held: bool
    sentence: str


class Diagnosis(Result):
    """It holds no data, so it can go into a bug report."""

    model: ModelInfo
    versions: Mapping[str, str]
    checks: tuple[Examined, ...]
    trusted: bool
