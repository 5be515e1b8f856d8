"""The rows of rows.csv, seen by person and by rank."""

from numbers import Integral

import pandas as pd

from tabaudit.errors import AuditError
from tabaudit.results.exposure import PERSON

# They describe one row, and would be misread as the person's.
ROW_SCORES = ["risk", "amia"]


def by_person(rows: pd.DataFrame | None) -> pd.DataFrame | None:
    """Each person's most exposed row, the most exposed person first. None if nobody has two."""
    if rows is None or PERSON not in rows or not _has_exposure(rows):
        return None
    ranked = _ranked(rows).astype({PERSON: int}).drop(columns=ROW_SCORES)
    worst = ranked.drop_duplicates(PERSON).reset_index(drop=True)
    counts = worst[PERSON].map(ranked[PERSON].value_counts()).rename("row_count")
    first = [worst[PERSON], counts, worst[["exposure", "why"]]]
    return pd.concat([*first, worst.drop(columns=[PERSON, "exposure", "why"])], axis=1)


def most_exposed(rows: pd.DataFrame | None, count: int, people: bool) -> pd.DataFrame:
    if not isinstance(count, Integral) or count < 0:
        raise AuditError("n must be a whole number from 0.")
    if rows is None or not _has_exposure(rows):
        raise AuditError(
            "This report has no exposure for its rows. Run `audit`, or `check` with `thorough`, "
            "and keep rows.csv beside a saved report."
        )
    persons = by_person(rows) if people else None
    return (_ranked(rows) if persons is None else persons).head(count)


def _has_exposure(rows: pd.DataFrame) -> bool:
    return "exposure" in rows and "why" in rows and bool(rows["why"].notna().any())


def _ranked(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.dropna(subset="exposure").sort_values("exposure", ascending=False, kind="stable")
