"""From the evidence of a game to the figures of a report."""

import numpy as np
import pandas as pd

from tabaudit.arrays import Array, Json
from tabaudit.attacks import ATTACKS
from tabaudit.attacks.evidence import Evidence
from tabaudit.attacks.learned import calibrated_features
from tabaudit.data.sameness import row_hashes
from tabaudit.data.table import Table
from tabaudit.errors import without_quoting_data
from tabaudit.stats import epsilon
from tabaudit.stats.calibration import reliability
from tabaudit.stats.utility import classification_utility, regression_utility
from tabaudit.stats.verdict import Limits
from tabaudit.workflows import breakdown, scoring
from tabaudit.workflows.game import Played


def measure(
    evidence: Evidence, levels: list[str], access: str, limits: Limits
) -> tuple[Json, pd.DataFrame]:
    attacks = [attack for attack in ATTACKS if attack.access in levels]
    with without_quoting_data("An attack could not run"):
        raw, not_run = scoring.run_attacks(evidence, attacks)
    not_run |= {a.name: f"the model shows no {a.access}" for a in ATTACKS if a.access not in levels}
    lines = scoring.oriented(evidence, raw)
    table = scoring.attack_table(lines, raw, attacks)
    strongest = scoring.strongest(lines, table, levels)
    names = {level: scoring.open_to(table, lines, level) for level in levels}
    risk = lines.risk(names[access])
    curves = {level: lines.pooled(lines.choose(names[level])) for level in levels}
    curves |= {name: lines.scores[name] for name in ("amia",) if name in raw}
    rows = lines.member_rows(evidence.table, {"risk": risk, "amia": raw.get("amia", np.nan * risk)})
    return {
        "attacks": table,
        "strongest": strongest,
        "not_run": not_run,
        "unique_rows_verbatim": _unique_rows_verbatim(evidence.table, lines, raw),
        "groups": breakdown.by_group(evidence, {name: raw[name] for name in names[access]}, limits),
        "calibration": reliability(risk, lines.member),
        "heads": breakdown.by_head(evidence),
        "curves": {name: breakdown.roc_curve(lines.roc(score)) for name, score in curves.items()},
        "histograms": {
            "members": breakdown.histogram(risk[lines.member]),
            "non_members": breakdown.histogram(risk[~lines.member]),
            "rows": breakdown.histogram(rows["risk"].dropna().to_numpy()),
        },
    }, rows


def _unique_rows_verbatim(table: Table, lines: scoring.Lines, raw: dict[str, Array]) -> int | None:
    """In the context that shows most. Copies of a row count as that one row."""
    if "verbatim" not in raw:
        return None
    units = (
        pd.Series(table.unit)
        .groupby(row_hashes(table.X, np.zeros(len(table))))
        .transform("nunique")
    )
    shown = lines.member & (raw["verbatim"] > 0) & (units.to_numpy() == 1)[lines.row]
    return len(np.unique(lines.row[shown]))


def utility(played: Played) -> Json:
    evidence = played.evidence
    y = evidence.table.y[evidence.row[evidence.scored & ~evidence.member]]
    if (classes := evidence.table.classes) is None:
        return regression_utility(played.outputs.astype(float), y)
    return classification_utility(played.outputs.astype(float), np.searchsorted(classes, y))


def epsilon_bound(evidence: Evidence, access: str, defense: Json | None) -> Json:
    """From the first round of each block, in which no unit occurs twice."""
    pairs, start, seen, evidence = [], 0, np.zeros(0, int), evidence.with_references
    for block in evidence.blocks:
        line = start + np.arange(len(block.pool))
        lines = pd.DataFrame({"line": line, "pair": block.pair, "inside": block.inside[0]})
        lines = lines[~np.isin(evidence.unit[line], seen)]
        sides = lines.groupby(["pair", "inside"])["line"].first().unstack()
        pairs.append(sides.reindex(columns=[True, False]).dropna().to_numpy(int))
        seen = np.append(seen, evidence.unit[lines["line"]])
        start += block.inside.size
    inside, outside = np.vstack(pairs).T
    differences = np.nan_to_num(
        np.stack(
            [f[inside] - f[outside] for f in calibrated_features(evidence, access)], 1, dtype=float
        )
    )
    delta = (defense or {}).get("delta", 0.0)
    bound = epsilon.epsilon_lower_bound(differences, np.random.default_rng(evidence.seed), delta)
    return {
        "lower_bound": bound,
        "confidence": 0.95,
        "delta": delta,
        "pairs": len(inside),
        "relation": epsilon.RELATION,
    }
