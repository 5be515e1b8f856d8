"""What all results share."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, JsonValue

Verdict = Literal["pass", "fail", "inconclusive"]
Interval = tuple[float, float]


class Result(BaseModel):
    """A field that was never set stays out of the JSON, so an older report is written as read."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )

    def to_dict(self) -> dict[str, JsonValue]:
        return self.model_dump(mode="json", exclude_unset=True)

    def changed(self, **fields: object) -> Self:
        """A validated copy with other values in some fields."""
        own = {name: getattr(self, name) for name in self.model_fields_set}
        return self.model_validate(own | fields)
