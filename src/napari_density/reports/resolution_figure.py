"""The plots of a resolution report's table."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from napari_density.io import figures
from napari_density.io.figures import Theme
from napari_density.points.figures import put_legend_below

_WAYS = (("", "threshold as is", figures.ORANGE), ("equivalent_", "equivalent", figures.GREEN))
_FRACTIONS = {0.5: "1/2", 0.25: "1/4", 0.125: "1/8"}
_BAR_WIDTH = 0.38


def draw_series(plots: list[Axes], theme: Theme, steps: pd.DataFrame, objects: bool) -> None:
    """The four plots of one thing that was varied."""
    counts, shares, clusters, agreement = plots
    x = f"{steps['varied'].iloc[0]}, times the present"
    theme.style(counts, "What a neighbourhood holds", x, "count")
    theme.style(shares, "Core, border and noise", x, "share of the points")
    theme.style(clusters, "Objects" if objects else "Clusters", x, "number")
    theme.style(agreement, "Agreement with the present", x, "F1" if objects else "ARI")
    _draw_counts(counts, theme, steps)
    _draw_shares(shares, theme, steps)
    for axes, column in ((clusters, "clusters"), (agreement, "agreement")):
        for prefix, label, colour in _WAYS:
            _draw_line(axes, theme, steps, prefix + column, label, colour)
        put_legend_below(axes, theme)
    clusters.set_ylim(0, 1.2 * np.nanmax([1, *steps["clusters"], *steps["equivalent_clusters"]]))
    clusters.locator_params("y", integer=True)
    agreement.set_ylim(-0.03, 1.19)
    for axes in plots:
        _mark_steps(axes, theme, steps)


def _draw_counts(axes: Axes, theme: Theme, steps: pd.DataFrame) -> None:
    x = np.arange(len(steps))
    median = steps["median_count"].to_numpy()
    spread = np.abs(steps[["count_q1", "count_q3"]].to_numpy().T - median)
    if "lattice_count" in steps:
        axes.plot(x, steps["lattice_count"], ":", color=theme.text, lw=1, label="pixels in reach")
    rule = "predicted" if "lattice_count" in steps else "random thinning"
    axes.plot(x, steps["predicted_count"], "--", color=figures.BLUE, lw=1, label=rule)
    for prefix, label, colour in _WAYS:
        axes.plot(x, steps[f"{prefix}threshold"], color=colour, lw=1.2, label=label)
    look = {"color": figures.BLUE, "ms": 4, "capsize": 2, "zorder": 3}
    axes.errorbar(x, median, spread, fmt="o", label="median, quartiles", **look)  # type: ignore[arg-type]
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    axes.set_ylim(low, high * (high / low) ** 0.1)  # room for the word "predicted"
    figures.set_plain_log_ticks(axes.yaxis)
    put_legend_below(axes, theme)


def _draw_shares(axes: Axes, theme: Theme, steps: pd.DataFrame) -> None:
    for side, (prefix, _, _) in zip((-1, 1), _WAYS, strict=True):
        x, bottom = np.arange(len(steps)) + side * _BAR_WIDTH * 0.54, np.zeros(len(steps))
        for role in ("core", "border", "noise"):
            share = steps[f"{prefix}{role}_share"].fillna(0).to_numpy()
            label = None if prefix else role
            axes.bar(x, share, _BAR_WIDTH, bottom, color=figures.ROLE_COLOURS[role], label=label)
            bottom = bottom + share
    axes.set(ylim=(0, 1.15), yticks=[0, 0.5, 1], yticklabels=["0", "50%", "100%"])
    put_legend_below(axes, theme, 3)
    font = theme.font(fontsize=figures.FONT_SIZE - 1.5)
    axes.text(-0.5, 1.04, "left bar: as is; right: equivalent", **font)


def _draw_line(
    axes: Axes, theme: Theme, steps: pd.DataFrame, column: str, label: str, colour: str
) -> None:
    """Measured values are filled dots, and predicted ones hollow."""
    x, y, predicted = np.arange(len(steps)), steps[column].to_numpy(), steps["predicted"].to_numpy()
    size = 4 if column.startswith("equivalent") else 6  # so that both show where they coincide
    axes.plot(x[~predicted], y[~predicted], "o-", color=colour, ms=size, lw=size / 3, label=label)
    onwards = slice(np.count_nonzero(~predicted) - 1, None)
    axes.plot(x[onwards], y[onwards], "--", color=colour, lw=1)
    axes.plot(x[predicted], y[predicted], "o", color=colour, ms=size, mfc=theme.background)


def _mark_steps(axes: Axes, theme: Theme, steps: pd.DataFrame) -> None:
    names = ["now" if f == 1 else _FRACTIONS.get(f, f"{f:g}×") for f in steps["factor"]]
    axes.set_xticks(range(len(steps)), names)
    axes.set_xlim(-0.6, len(steps) - 0.4)
    start = np.count_nonzero(~steps["predicted"]) - 0.5
    axes.axvspan(start, len(steps), color=figures.GREY, alpha=0.15, lw=0, zorder=0)
    font = theme.font(fontsize=figures.FONT_SIZE - 1.5, style="italic")
    axes.text(0.99, 0.985, "predicted", transform=axes.transAxes, ha="right", va="top", **font)
