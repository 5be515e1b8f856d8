"""The options of the defenses, as the defenses describe them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tabaudit.cli import options
from tabaudit.errors import flag_of, without_quoting_data

if TYPE_CHECKING:
    from pydantic import JsonValue

    from tabaudit.defenses.description import Option


class DefenseCommand(click.Command):
    """It asks for the defenses' options only when it is used, since loading them takes a second."""

    takes_lists = False

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*self._defense_options, *super().get_params(ctx)]

    @property
    def _defense_options(self) -> list[click.Option]:
        from tabaudit.defenses.registry import DEFENSES, every_option

        names = f"{', '.join(DEFENSES)}. `defend`, or any setting, implies the first."
        if self.takes_lists:
            first = options.several("--defense defenses", click.STRING, names)
        else:
            first = options.option("--defense", names, metavar="NAME")
        return [first, *(self._option(by_defense) for by_defense in every_option().values())]

    def _option(self, by_defense: Mapping[str, "Option"]) -> click.Option:
        described = next(iter(by_defense.values()))
        flag = flag_of(described.name)
        text = " ".join(f"{defense}: {own.help}." for defense, own in by_defense.items())
        if described.kind == "json":
            return options.option(flag, text, type=options.FILE)
        if described.kind == "columns":
            return options.columns(flag, text)
        kind = click.INT if described.kind == "whole" else click.FLOAT
        if self.takes_lists:
            return options.several(flag, kind, text)
        return options.option(flag, text, type=kind)


class GridCommand(DefenseCommand):
    takes_lists = True


def given_settings(arguments: Mapping[str, object]) -> dict[str, "JsonValue"]:
    """Those that the user set. A file becomes its content."""
    from tabaudit.defenses.registry import every_option

    settings: dict[str, JsonValue] = {}
    for name in every_option():
        value = arguments[name]
        if isinstance(value, Path):
            with without_quoting_data(f"{value} can't be read", "It must be a JSON object."):
                settings[name] = dict(json.loads(value.read_bytes()))
        elif isinstance(value, tuple | list) and value:
            settings[name] = list(value)
        elif isinstance(value, int | float):
            settings[name] = value
    return settings


def given_grid(arguments: Mapping[str, object]) -> dict[str, list["JsonValue"]]:
    """For each setting, the values to try. Only numbers come in lists."""
    from tabaudit.defenses.registry import every_option

    numeric = {name for name, own in every_option().items() if next(iter(own.values())).is_numeric}
    return {
        name: value if name in numeric and isinstance(value, list) else [value]
        for name, value in given_settings(arguments).items()
    }
