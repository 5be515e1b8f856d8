"""Which parts of a result become MLflow's parameters and metrics, and under what names."""

import re
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pydantic import JsonValue

from tabaudit.results.defend import DefendResult
from tabaudit.results.figures import Leak, Utility
from tabaudit.results.files import AnyResult, audit_in
from tabaudit.results.sweep import SweepResult, SweptSetting

Fields = Mapping[str, JsonValue]
PARAMETERS = (
    "kind",
    "model",
    "data",
    "sources",
    "seed",
    "context_size",
    "access",
    "limits",
    "defense",
    "versions",
)
METRICS = (
    "utility",
    "strongest",
    "attacks",
    "epsilon",
    "controls",
    "utility_change",
    "figures",
    "threats",
)
# Lists of columns can be longer than a parameter may be.
NO_PARAMETERS = ("identifiers", "constant_columns")
LONGEST_PART = 100


@dataclass(frozen=True)
class Run:
    name: str
    parameters: Mapping[str, str]
    metrics: Mapping[str, float]
    tags: Mapping[str, str]


def run_of(result: AnyResult) -> Run:
    fields, audit, more = result.to_dict(), audit_in(result), {}
    if audit:
        fields = audit.to_dict() | fields
        more = _for_charts(audit.leak, audit.utility)
    if isinstance(result, DefendResult):
        before = result.before.to_dict()
        more["before"] = {"utility": before["utility"], "strongest": before["strongest"]}
    return _run(f"{result.kind} {result.model.name}", fields, more)


def child_runs(result: AnyResult) -> list[Run]:
    if not isinstance(result, SweepResult):
        return []
    return [_child(result, setting) for setting in result.settings]


def _child(sweep: SweepResult, setting: SweptSetting) -> Run:
    fields = sweep.to_dict() | setting.to_dict()
    if setting.defense is None:
        fields["defense"] = {"name": "none"}
    return _run(
        setting.label, fields, _for_charts(setting.strongest[sweep.access], setting.utility)
    )


def _for_charts(leak: Leak, utility: Utility) -> dict[str, JsonValue]:
    """The same three names in every run, to chart one against another."""
    return {
        "leakage_auc": leak.auc,
        "leakage_tpr": leak.tpr_at_1pct_fpr,
        "utility_score": utility.headline[1],
    }


def _run(name: str, fields: Fields, more_metrics: Fields) -> Run:
    parameters = _flat({key: fields[key] for key in PARAMETERS if key in fields})
    metrics = _flat({**{key: fields[key] for key in METRICS if key in fields}, **more_metrics})
    verdict = fields.get("verdict")
    threats = _flat({"threats": fields.get("threats")})
    return Run(
        name,
        {key: str(value) for key, value in parameters},
        {key: float(value) for key, value in metrics if isinstance(value, int | float)},
        {
            key: str(value)
            for key, value in [("verdict", verdict), *threats]
            if value and key.endswith("verdict")
        },
    )


def _name_part(key: str) -> str:
    """Column names become parts of names, in which MLflow takes few characters, and 250 at most."""
    plain = re.sub(r"[^A-Za-z0-9_.-]", "_", key)
    if plain == key and len(key) <= LONGEST_PART and ".." not in key:
        return key
    # The checksum keeps two columns apart that differ only in what was replaced.
    return f"{plain[:LONGEST_PART].replace('.', '_')}-{zlib.crc32(key.encode()):08x}"


def _flat(fields: Fields, prefix: str = "") -> Iterator[tuple[str, JsonValue]]:
    for key, value in fields.items():
        name = prefix + _name_part(key)
        if key.endswith("_interval") and isinstance(value, list):
            yield f"{name}.low", value[0]
            yield f"{name}.high", value[1]
        elif isinstance(value, dict):
            yield from _flat(value, f"{name}.")
        elif value is not None and key not in NO_PARAMETERS:
            yield name, value
