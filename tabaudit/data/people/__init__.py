"""Which rows belong to one person."""

from tabaudit.data.people.inference import (
    People,
    independent_people,
    infer_people,
    named_people,
    person_codes,
)

__all__ = ["People", "independent_people", "infer_people", "named_people", "person_codes"]
