"""What every report starts with: the model, the data and the software."""

from collections.abc import Mapping

from pydantic import ConfigDict, JsonValue

from tabaudit.arrays import Task
from tabaudit.results.base import Result

FORMAT = 1


class ModelInfo(Result):
    """What exactly was audited."""

    name: str
    """A model name, a checkpoint's file name or a class name."""
    version: str
    """The architecture, or the full name of the class."""
    weights_sha256: str | None
    """Null for an estimator without pretrained weights."""
    constructor: str
    """The call that deploys it."""
    wrapped_in: tuple[str, ...]
    """The pipelines and defenses around the model, outermost first."""
    settings: Mapping[str, str]
    """The settings of the model that bear on its results."""
    context_sha256: str | None = None
    """The hash of the file that was given as `--context`."""

    @property
    def short_hash(self) -> str:
        return (self.weights_sha256 or "")[:12]


class DataInfo(Result):
    """The table, without any of its values."""

    rows: int
    """The rows of the input."""
    rows_audited: int
    """Those that could be members."""
    holdout_rows: int
    """Those that never were."""
    left_out: Mapping[str, int]
    """The rows that were not used, by reason."""
    columns: int
    """The columns that reach the model."""
    identifiers: tuple[str, ...]
    """Those among them that look like identifiers."""
    target: str
    """The column that the model predicts."""
    task: Task
    """Whether the target is a class or a number."""


class DefenseInfo(Result):
    """A defense. Its settings, and facts about one fit of it, are further fields."""

    model_config = ConfigDict(extra="allow")

    name: str
    """As in `--defense`."""
    explanation: str | None = None
    """What it does, in a plain sentence. Any defenses inside it follow."""

    @classmethod
    def of(cls, name: str, *details: Mapping[str, JsonValue]) -> "DefenseInfo":
        """A setting that is a whole JSON object may hold cell values, so it only shows as true."""
        fields = {key: value for some in details for key, value in some.items()}
        shown = {key: isinstance(value, dict) or value for key, value in fields.items()}
        return cls.model_validate({"name": name, **shown})

    def with_details(self, more: Mapping[str, JsonValue]) -> "DefenseInfo":
        return self.of(self.name, self.to_dict(), more)

    @property
    def details(self) -> Mapping[str, JsonValue]:
        return self.model_extra or {}


class Source(Result):
    """A file or a frame that the run read or wrote."""

    name: str
    """The file's name, without its folder."""
    rows: int | None
    """Its rows."""
    fingerprint: str
    """What `tabaudit fingerprint` prints for it. It confirms nothing without the user's key."""


class Envelope(Result):
    """The fields of every report."""

    format: int
    """1. Later releases may add fields under the same number."""
    kind: str
    """`audit` (from `score` and `check`), `defend`, `sweep`, or the name of a probe."""
    model: ModelInfo
    data: DataInfo
    seed: int
    """The seed of the splits and the attacks."""
    date: str
    """The day of the run."""
    versions: Mapping[str, str]
    """The versions of tabaudit and its main libraries."""
    sources: Mapping[str, Source] = {}
    """By role: `data`, `holdout`, `context` and `written`."""
