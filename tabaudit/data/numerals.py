"""Numbers as people write them, and codes that only look like numbers."""

import re
from typing import Literal

import pandas as pd

THOUSANDS = {".": ",", ",": "."}
PLAIN_NUMBER = r"-?[0-9]+(?:\.[0-9]+)?"
NO_THOUSANDS_POINT = r"\.(?:[0-9]{1,2}|[0-9]{4,})$"
# Up to this many values, a padded column is a list of codes rather than a measurement.
FEW_VALUES = 20
CODE_WORDS = re.compile(
    r".*code|zip\d?|postal|plz|icd\w*|dx\d*|diag\w*|drg|cpt|ndc|fips|id|no|nr|number|mrn|ssn|npi"
    r"|account|branch|phone|type|group|class|category|band|key"
)
QUANTITY_WORDS = re.compile(
    r"(?:age|amount|amt|balance|price|cost|charge|fee|income|salary|total|count|qty|quantity|score"
    r"|rate|weight|height|length|dose|duration|year|month|week|day|hour|minute|second|cent|visits"
    r"|value|bmi|kg|cm|mg)s?"
)


def normalized(text: pd.Series, form: Literal["NFC", "NFKC"]) -> pd.Series:
    """pandas normalizes one value at a time, and ASCII needs none."""
    return text.str.normalize(form) if text.str.contains(r"[^\x00-\x7f]").any() else text


def read_numbers(values: pd.Series, marks: str = ".,") -> dict[str, pd.Series]:
    """For each decimal mark, the values as numbers, with NaN for those that are none."""
    if "." in marks and values.str.fullmatch(PLAIN_NUMBER).all():
        # Most columns: nothing to strip, and at most a point that may mark thousands.
        if values.str.isdigit().all():
            return dict.fromkeys(marks, values.astype(float))
        if values.str.contains(NO_THOUSANDS_POINT).any():
            return {".": values.astype(float)}
    if not values.str.contains(r"(?i)[0-9]|inf|[^\x00-\x7f]").any():
        return dict.fromkeys(marks, pd.Series(float("nan"), index=values.index))
    bare = _without_symbols(values)
    return {mark: _numbers(bare, mark) for mark in marks}


def best_reading(readings: dict[str, pd.Series]) -> pd.Series:
    return max(readings.values(), key=lambda numbers: numbers.count())


def _without_symbols(values: pd.Series) -> pd.Series:
    """No currency or percent sign, and a plain minus in front."""
    bare = normalized(values, "NFKC").str.replace("\u2212", "-")
    bare = bare.str.replace(r"[$€£] ?| ?[%€]$", "", regex=True)
    return bare.str.replace(r"^\(([^()]+)\)$|^([^-]+)-$", r"-\1\2", regex=True)


def _numbers(bare: pd.Series, mark: str) -> pd.Series:
    point, group = re.escape(mark), f"[{THOUSANDS[mark]} ']"
    digits = rf"(?:[1-9]\d{{0,2}}(?:{group}\d{{3}})+|\d+)(?:{point}\d*)?|{point}\d+"
    fitting = bare[bare.str.fullmatch(rf"(?i)[+-]?(?:(?:{digits})(?:e[+-]?\d+)?|inf|infinity)")]
    plain = fitting.str.replace(group, "", regex=True).str.replace(mark, ".")
    return plain.astype(float).reindex(bare.index)


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def named_as(name: str) -> Literal["code", "quantity"] | None:
    """The last telling word decides: `account_balance` is a quantity, and `visit_id` a code."""
    words = words_of(name)
    if words[:2] in (["number", "of"], ["no", "of"]):
        return "quantity"
    for word in reversed(words):
        if CODE_WORDS.fullmatch(word):
            return "code"
        if QUANTITY_WORDS.fullmatch(word):
            return "quantity"
    return None


def are_codes(name: str, values: pd.Series, numbers: pd.Series) -> bool:
    """Whether reading a column's distinct `values` as `numbers` would lose zeros that matter."""
    meaning = named_as(name)
    if meaning == "quantity":
        return False
    padded = values.str.match(r"0\d")
    if meaning is None and not padded.any():
        return False
    values, padded, numbers = values[numbers.notna()], padded[numbers.notna()], numbers.dropna()
    # A code has no sign, unit or thousands mark.
    if not values.str.fullmatch(r"\d+(?:\.\d+)?|\d+[A-Z]\d+").all():
        return False
    if padded.any():
        return meaning == "code" or not _are_padded_measurements(values)
    # In ICD-9, 250.0 and 250.00 are two diagnoses.
    return not numbers[values.str.contains(".", regex=False)].is_unique


def _are_padded_measurements(values: pd.Series) -> bool:
    """Many values, all with the same number of decimals, as a fixed format prints them."""
    decimals = values.str.replace(r"^\d+", "", regex=True).str.len()
    return bool(len(values) > FEW_VALUES and decimals.nunique() == 1 and decimals.iloc[0] > 0)
