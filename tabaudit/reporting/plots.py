"""A report's figures. Each draws on a matplotlib Axes, and none shows the user's text."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, PercentFormatter

from tabaudit.arrays import Json
from tabaudit.errors import AuditError
from tabaudit.reporting.wording import UTILITY
from tabaudit.stats.utility import headline

BLUE, ORANGE, PURPLE, GREY = "#1f6fb2", "#c8501e", "#6a4a9c", "#7a828c"
STYLES = {
    "probabilities": (BLUE, "-"),
    "attention": (ORANGE, "-"),
    "context": (PURPLE, "--"),
    "amia": (GREY, "-."),
}
EDGES = np.linspace(0, 1, 21)


def roc(audit: Json, ax: Any) -> None:
    for name, curve in audit["curves"].items():
        colour, line = STYLES[name]
        label = "AMIA alone" if name == "amia" else name
        ax.loglog(curve["fpr"], np.maximum(curve["tpr"], 1e-4), line, color=colour, label=label)
    ax.loglog([1e-3, 1], [1e-3, 1], ":", color=GREY, label="guessing")
    ax.set(
        xlim=(1e-3, 1),
        ylim=(1e-3, 1.2),
        xlabel="Non-members wrongly flagged",
        ylabel="Members found",
    )
    ax.minorticks_off()
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}%"))
    ax.legend(frameon=False, loc="lower right")


def scores(audit: Json, ax: Any) -> None:
    for side, colour in (("non_members", BLUE), ("members", ORANGE)):
        ax.stairs(
            audit["histograms"][side],
            EDGES,
            fill=True,
            alpha=0.55,
            color=colour,
            label=side.replace("_", "-"),
        )
    ax.set(xlabel="Attacker's probability of membership", ylabel="Share of queries")
    ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
    ax.legend(frameon=False, loc="best")


def risk(audit: Json, ax: Any) -> None:
    ax.stairs(audit["histograms"]["rows"], EDGES, fill=True, color=ORANGE, alpha=0.8)
    ax.axvline(0.5, linestyle=":", color=GREY)
    ax.set(xlabel="Risk (0.5 is a coin toss)", ylabel="Share of rows")
    ax.yaxis.set_major_formatter(PercentFormatter(1, 0))


def heads(audit: Json, ax: Any) -> None:
    layers = audit["heads"]
    if not layers:
        raise AuditError("This audit saw no attention.")
    grid = np.full((max(map(len, layers.values())), len(layers)), np.nan)
    for index, values in enumerate(layers.values()):
        grid[: len(values), index] = values
    reach = max(0.1, float(np.nanmax(np.abs(grid - 0.5))))
    image = ax.imshow(grid, cmap="RdBu_r", vmin=0.5 - reach, vmax=0.5 + reach, aspect="auto")
    ticks = range(len(layers))[:: -(1 + len(layers) // 13)]
    ax.set_xticks(
        ticks, [list(layers)[i].removeprefix("layer ").replace("decoder", "dec.") for i in ticks]
    )
    ax.set_yticks(range(len(grid)), range(1, len(grid) + 1))
    ax.set(xlabel="Layer", ylabel="Head")
    ax.figure.colorbar(image, ax=ax, label="AUC of the peak weight")


def trade_off(sweep: Json, ax: Any) -> None:
    front = []
    for number, setting in enumerate(sweep["settings"], 1):
        leak, (name, value) = setting["strongest"][sweep["access"]], headline(setting["utility"])
        reach = np.abs(np.array(leak["auc_interval"]) - leak["auc"])[:, None]
        ax.errorbar(
            leak["auc"],
            value,
            xerr=reach,
            fmt="o",
            markersize=4,
            color=ORANGE if setting["pareto"] else GREY,
        )
        ax.annotate(
            str(number), (leak["auc"], value), xytext=(3, 4), textcoords="offset points", fontsize=8
        )
        front += [(leak["auc"], value)] * setting["pareto"]
    ax.plot(*zip(*sorted(front), strict=True), color=ORANGE, linewidth=1, label="Pareto front")
    ax.axvline(sweep["limits"]["max_auc"], linestyle=":", color=GREY, label="limit")
    ax.set(
        xlabel=f"Leakage: attack AUC at {sweep['access']} access",
        ylabel=f"Utility: {UTILITY[name]}",
    )
    ax.legend(frameon=False, loc="lower right")


PLOTS = {plot.__name__: plot for plot in (roc, scores, risk, heads, trade_off)}


def draw(name: str, summary: Json, ax: Any = None) -> Any:
    if ("settings" if name == "trade_off" else "curves") not in summary:
        raise AuditError(f"A {summary['kind']} report has no {name} plot.")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(4.6, 3.3), layout="constrained").subplots()
    ax.spines[["top", "right"]].set_visible(False)
    PLOTS[name](summary, ax)
    return ax


def standalone(name: str, summary: Json) -> Figure:
    """A figure that pyplot does not know, so that no notebook shows it by itself."""
    figure = Figure(figsize=(6.4, 4) if name == "trade_off" else (4.4, 3.2))
    figure.subplots_adjust(left=0.17, right=0.93, bottom=0.16, top=0.96)
    draw(name, summary, figure.subplots())
    return figure
