"""The next command, to print."""

import shlex
from collections.abc import Iterator, Mapping

from tabaudit.cli import options
from tabaudit.errors import flag_of

# What a later command must repeat to read the same table and load the same model.
REPEATED = (
    *(option.name for option in options.TABLE if option.name != "rows"),
    *(option.name for option in options.READING),
    "model",
    "estimators",
    "by",
    "top_k",
    "sensitive",
    "allow_upload",
)
SWITCHED_OFF = {"header": "--no-header", "day_first": "--month-first"}


def command(name: str, arguments: Mapping[str, object], more: Mapping[str, object]) -> str:
    repeated = {key: value for key, value in arguments.items() if key in REPEATED}
    words = [word for item in (repeated | dict(more)).items() for word in _words(*item)]
    return shlex.join(["tabaudit", name, *words])


def _words(name: str, value: object) -> Iterator[str]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from _words(name, item)
    elif value is True:
        yield flag_of(name)
    elif value is False:
        if name in SWITCHED_OFF:
            yield SWITCHED_OFF[name]
    elif value is not None:
        yield from (flag_of(name), str(value))
