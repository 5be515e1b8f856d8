"""Errors whose text is safe to show: it names a cause and a mend, and quotes no cell."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from tabaudit.threads import shared

DEBUG_HINT = "Set TABAUDIT_DEBUG=1 to see the whole error, which may quote your data."


class AuditError(ValueError):
    """Something that the user can put right."""


def debugging() -> bool:
    return os.environ.get("TABAUDIT_DEBUG") == "1"


_without_warnings = shared(lambda: warnings.catch_warnings(action="ignore"))


@contextmanager
def without_quoting_data(what_failed: str, mend: str = "") -> Iterator[None]:
    """Other libraries put cell values into errors and warnings, so only the type gets out."""
    try:
        with _without_warnings():
            yield
    except AuditError:
        raise
    except Exception as error:
        parts = (f"{what_failed} ({type(error).__name__}).", mend, DEBUG_HINT)
        raise AuditError(" ".join(filter(None, parts))) from (error if debugging() else None)


def flag_of(name: str) -> str:
    """The command line's spelling of a setting."""
    return "--" + name.replace("_", "-")


def suggestion(name: str, known: Iterable[str]) -> str:
    by_folded_name = {option.casefold(): option for option in known}
    close = get_close_matches(name.casefold(), by_folded_name, n=1, cutoff=0.5)
    return f" Did you mean {by_folded_name[close[0]]!r}?" if close else ""
