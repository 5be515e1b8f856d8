"""The settings of the k-anonymous defense that are worth trying, and its default."""

import numpy as np

from tabaudit.defenses.description import Ladder, Settings, Situation
from tabaudit.defenses.sources import Sources

USUAL_K = 10
# The size of a file, unless the table is large, or small for a large model.
USUAL_ROWS, FEWEST_TAUGHT_ROWS = 1000, 400
# In a table this narrow every column varies, unless no such context can pass.
EVERY_COLUMN_UP_TO = 40
# Each step of these dials takes about a fifth off the attacker's advantage.
TEACHING_SHARES = (0.75, 0.62, 0.5, 0.4, 0.32, 0.25, 0.2, 0.15, 0.1)
REDRAWS = (50, 80, 125, 180, 250, 350, 500, 800, 1500, 4000)
REPLACED_SHARES = (0.3, 0.6, 0.85)
# A fourth lesson adds little.
LESSONS = 3
WIDTHS = (8, 16, EVERY_COLUMN_UP_TO, 64, 128)
# TabPFN fails if an ensemble member happens to get constant columns only. This chance is borne.
RARE_ENOUGH = 1e-4
SWEEP_POINTS: list[Settings] = [
    {"k": USUAL_K, "teach": 0.75},
    {"k": USUAL_K, "teach": 0.4},
    {"k": USUAL_K, "redraw": 250, "columns": 16},
]
# The default teaches with this share, and with less where the teacher has more than one free
# figure for this many people. `benchmarks.default_defense` holds it against the gate's limits.
SAFE_SHARE, PEOPLE_PER_FIGURE = 0.6, 10


def safe_teaching_share(sources: Sources, columns: int) -> float:
    outputs = sources.stratum.max() if sources.task == "classification" else 1
    figures = min(columns, len(sources.categorical)) * max(outputs, 1)
    room = len(sources.y) / (PEOPLE_PER_FIGURE * figures)
    return float(SAFE_SHARE * min(1, np.sqrt(room)))


def ladders(situation: Situation, fixed: Settings) -> list[Ladder]:
    """A ladder for each way of making rows that `fixed` leaves open, the most promising first."""
    found: list[Ladder] = []
    if "redraw" not in fixed:
        found += _taught(situation)
    if "teach" not in fixed and not fixed.get("lessons"):
        found += _grouped(situation, fixed)
    merged = [_distinct([{"k": USUAL_K, **step, **fixed} for step in steps]) for steps in found]
    return [ladder for index, ladder in enumerate(merged) if ladder not in merged[:index]] or [
        [fixed]
    ]


def _taught(situation: Situation) -> list[Ladder]:
    return [
        _narrowing([_taught_step(situation, share, width) for share in TEACHING_SHARES], situation)
        for width in _widths(situation)
    ]


def _taught_step(situation: Situation, share: float, width: int | None) -> Settings:
    step: Settings = {"teach": share, "lessons": 0, "columns": width}
    if situation.cheap_to_fit:
        return {**step, "lessons": LESSONS}
    # A large model encodes the file in every draw, and gains little from more rows than taught it.
    rows = max(FEWEST_TAUGHT_ROWS, round(share * situation.rows))
    if situation.shows_attention and rows < USUAL_ROWS:
        return {**step, "max_rows": rows}
    return step


def _grouped(situation: Situation, fixed: Settings) -> list[Ladder]:
    width = _widths(situation)[0]
    # Beyond a few times the table's size, more noise changes nothing.
    sizes = [size for size in REDRAWS if size < 4 * situation.rows] or [REDRAWS[0]]
    found = [_narrowing([{"redraw": size, "columns": width} for size in sizes], situation)]
    if situation.access != "context" and "redraw" not in fixed:
        # Centroids, and rows left as they are, give members away to whoever holds them.
        shares = REPLACED_SHARES if situation.access in ("labels", "probabilities") else ()
        found.append([{"share": share} for share in (*shares, 1.0)])
    return found


def _widths(situation: Situation) -> list[int | None]:
    """How many columns may vary; None for all. In a wide table, fewer can serve better."""
    if situation.columns <= EVERY_COLUMN_UP_TO:
        return [None]
    usable = [width for width in _narrower(situation) if width > WIDTHS[0]]
    return [*usable[:2]] or [None]


def _narrower(situation: Situation) -> list[int]:
    missed = max(0.0, 1 - situation.columns_per_member / situation.columns)
    return [width for width in WIDTHS if width < situation.columns and missed**width < RARE_ENOUGH]


def _narrowing(ladder: Ladder, situation: Situation) -> Ladder:
    """As a last resort, the strongest step with fewer columns."""
    widest = ladder[-1]["columns"]
    fewer = [w for w in _narrower(situation) if not isinstance(widest, int) or w < widest]
    return [*ladder, *({**ladder[-1], "columns": width} for width in reversed(fewer))]


def _distinct(ladder: Ladder) -> Ladder:
    return [step for index, step in enumerate(ladder) if step not in ladder[:index]]
