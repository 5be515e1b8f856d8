"""A report's figures. Each draws on a matplotlib Axes, and none shows the user's text."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, PercentFormatter

from tabaudit.errors import AuditError
from tabaudit.reporting.wording import UTILITY
from tabaudit.results.audit import AuditResult
from tabaudit.results.exposure import least_to_stand_out
from tabaudit.results.files import AnyResult, audit_in
from tabaudit.results.sweep import SweepResult

BLUE, ORANGE, PURPLE, GREY, GREEN = "#1f6fb2", "#c8501e", "#6a4a9c", "#7a828c", "#2e8b57"
STYLES = {
    "labels": (GREEN, "--"),
    "probabilities": (BLUE, "-"),
    "neighbors": (GREEN, "-"),
    "attention": (ORANGE, "-"),
    "context": (PURPLE, "--"),
    "amia": (GREY, "-."),
}
EDGES = np.linspace(0, 1, 21)
MOST_LAYER_TICKS = 12


def roc(audit: AuditResult, ax: Axes) -> None:
    for name, curve in audit.curves.items():
        colour, line = STYLES[name]
        label = "AMIA alone" if name == "amia" else name
        ax.loglog(curve.fpr, np.maximum(curve.tpr, 1e-4), line, color=colour, label=label)
    ax.loglog([1e-3, 1], [1e-3, 1], ":", color=GREY, label="guessing")
    ax.set(xlim=(1e-3, 1), ylim=(1e-3, 1.2))
    ax.set(xlabel="Non-members wrongly flagged", ylabel="Members found")
    ax.minorticks_off()
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}%"))
    ax.legend(frameon=False, loc="lower right", fontsize=8)


def scores(audit: AuditResult, ax: Axes) -> None:
    shares = audit.histograms
    ax.stairs(shares.non_members, EDGES, fill=True, alpha=0.55, color=BLUE, label="non-members")
    ax.stairs(shares.members, EDGES, fill=True, alpha=0.55, color=ORANGE, label="members")
    ax.set(xlabel="Attacker's probability of membership", ylabel="Share of queries")
    ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
    ax.legend(frameon=False, loc="best")


def risk(audit: AuditResult, ax: Axes) -> None:
    ax.stairs(audit.histograms.rows, EDGES, fill=True, color=ORANGE, alpha=0.8)
    ax.axvline(0.5, linestyle=":", color=GREY)
    ax.set(xlabel="Risk (0.5 is a coin toss)", ylabel="Share of rows")
    ax.yaxis.set_major_formatter(PercentFormatter(1, 0))


def exposure(audit: AuditResult, ax: Axes) -> None:
    if audit.exposure is None:
        raise AuditError("This audit has no exposure. Run it again, with `thorough` for a check.")
    bands, least = audit.exposure.bands, least_to_stand_out(audit.exposure.mean)
    names = [f"{100 * band.low:g}\N{EN DASH}{100 * band.high:g}" for band in bands]
    colours = [ORANGE if band.low >= least else GREY for band in bands]
    ax.bar(names, [band.share for band in bands], color=colours, alpha=0.8)
    ax.set(xlabel="Exposure in % (guessing gives 1)", ylabel="Share of rows")
    ax.tick_params(axis="x", labelsize=8)
    ax.yaxis.set_major_formatter(PercentFormatter(1, 0))


def heads(audit: AuditResult, ax: Axes) -> None:
    if not audit.heads:
        raise AuditError("This audit saw no attention.")
    grid = np.full((max(map(len, audit.heads.values())), len(audit.heads)), np.nan)
    for index, values in enumerate(audit.heads.values()):
        grid[: len(values), index] = values
    reach = max(0.1, float(np.nanmax(np.abs(grid - 0.5))))
    image = ax.imshow(grid, cmap="RdBu_r", vmin=0.5 - reach, vmax=0.5 + reach, aspect="auto")
    names = [layer.removeprefix("layer ").replace("decoder", "dec.") for layer in audit.heads]
    # Counted from the end, so that the last layer always has a tick.
    ticks = range(len(names) - 1, -1, -(1 + len(names) // (MOST_LAYER_TICKS + 1)))
    ax.set_xticks(ticks, [names[tick] for tick in ticks])
    ax.set_yticks(range(len(grid)), [str(head + 1) for head in range(len(grid))])
    ax.set(xlabel="Layer", ylabel="Head")
    ax.figure.colorbar(image, ax=ax, label="AUC of the peak weight")


def trade_off(sweep: SweepResult, ax: Axes) -> None:
    front = []
    for number, setting in enumerate(sweep.settings, 1):
        area, utility = setting.strongest[sweep.access].area, setting.utility.headline[1]
        point, colour = (area.value, utility), ORANGE if setting.pareto else GREY
        reach = [[area.value - area.low], [area.high - area.value]]
        ax.errorbar(*point, xerr=reach, fmt="o", markersize=4, color=colour)
        ax.annotate(str(number), point, xytext=(3, 4), textcoords="offset points", fontsize=8)
        if setting.pareto:
            front.append(point)
    ax.plot(*zip(*sorted(front), strict=True), color=ORANGE, linewidth=1, label="Pareto front")
    ax.axvline(sweep.limits.max_auc, linestyle=":", color=GREY, label="limit")
    ax.set(xlabel=f"Leakage: attack AUC at {sweep.access} access")
    ax.set(ylabel=f"Utility: {UTILITY[sweep.settings[0].utility.headline[0]]}")
    ax.legend(frameon=False, loc="lower right")


OF_AN_AUDIT = {plot.__name__: plot for plot in (roc, scores, risk, exposure, heads)}


def draw(name: str, result: AnyResult, ax: Axes | None = None) -> Axes:
    audit = audit_in(result)
    if name == "trade_off" and isinstance(result, SweepResult):
        ax = _plain_axes(ax)
        trade_off(result, ax)
    elif name in OF_AN_AUDIT and audit:
        ax = _plain_axes(ax)
        OF_AN_AUDIT[name](audit, ax)
    else:
        raise AuditError(f"A {result.kind} report has no {name} plot.")
    return ax


def standalone(name: str, result: AnyResult) -> Figure:
    """A figure that pyplot does not know, so that no notebook shows it by itself."""
    figure = Figure(figsize=(6.4, 4) if name == "trade_off" else (4.4, 3.2))
    figure.subplots_adjust(left=0.17, right=0.93, bottom=0.16, top=0.96)
    draw(name, result, figure.subplots())
    return figure


def _plain_axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(4.6, 3.3), layout="constrained").subplots()
    ax.spines[["top", "right"]].set_visible(False)
    return ax
