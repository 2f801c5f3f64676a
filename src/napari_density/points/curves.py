"""Pair correlation and survival curves. Their legends stand below the plots, clear of any curve."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from napari_density.io.figures import BLUE, CLUSTER_COLOURS, ORANGE, Theme, add_unit, panels
from napari_density.model.point_result import Dwell

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_INCHES = 4.4, 3.6


def legend_below(axes: Axes, theme: Theme, columns: int = 2) -> None:
    """A legend under the axis title, however high the plot is."""
    from matplotlib.transforms import ScaledTranslation

    figure = axes.get_figure(root=True)
    below = axes.transAxes + ScaledTranslation(0, -0.42, figure.dpi_scale_trans)  # type: ignore[union-attr]
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
    theme.legend(axes, ncols=columns, columnspacing=1, handlelength=1.4, borderaxespad=0, **place)
    for text in axes.get_legend().get_texts():  # type: ignore[union-attr]
        text.set_parse_math(False)


def pair_figure(
    table: pd.DataFrame, unit: str | None, theme: Theme, figure: Figure | None = None
) -> Figure:
    """g and H, for each pair of channels that the table holds."""
    figure, plots = panels(theme, figure, 2, 2, _INCHES)
    theme.style(plots[0], "Pair correlation", add_unit("distance", unit), "g")
    theme.style(plots[1], "Ripley's function", add_unit("distance", unit), add_unit("H", unit))
    curves = {"measured": table}
    if "channel" in table:
        by_pair = table.groupby(["channel", "other_channel"], sort=False, dropna=False)
        curves = {f"channel {a}" if a == b else f"{a} with {b}": own for (a, b), own in by_pair}
    for axes, x, y, level in ((plots[0], "distance", "g", 1), (plots[1], "h_distance", "h", 0)):
        for (name, own), colour in zip(curves.items(), CLUSTER_COLOURS, strict=False):
            axes.plot(own[x], own[y], color=colour, lw=1.4, label=name)
        for place, (own, colour) in enumerate(zip(curves.values(), CLUSTER_COLOURS, strict=False)):
            band = own[x], own[f"{y}_low"], own[f"{y}_high"]
            label = None if place else "chance (95%)"
            axes.fill_between(*band, color=colour, alpha=0.2, lw=0, label=label)
        axes.axhline(level, color=theme.text, lw=0.6, ls=":")
        axes.set_xlim(0, table["h_distance"].max())
        legend_below(axes, theme)
    plots[0].set_ylim(bottom=0)
    return figure


def survival_figure(dwell: Dwell, theme: Theme, figure: Figure | None = None) -> Figure:
    """The share of visits that last longer than each time, with its band and the fit."""
    figure, (axes,) = panels(theme, figure, 1, 1, _INCHES)
    theme.style(axes, f"Dwell time\n{dwell}", f"time ({dwell.unit})", "share of visits still there")
    curve = dwell.survival
    times = np.r_[0, curve.iloc[:, 0]]
    share, low, high = (np.r_[1, curve[f"survival{end}"]] for end in ("", "_low", "_high"))
    axes.fill_between(times, low, high, step="post", color=BLUE, alpha=0.2, lw=0)
    axes.step(times, share, where="post", color=BLUE, lw=1.4, label="Kaplan-Meier (95%)")
    fit = "two exponentials" if dwell.components else "exponential fit"
    axes.plot(times[1:], curve["fitted"], "--", color=ORANGE, lw=1.2, label=fit)
    if (cut := np.r_[False, curve["censored"] > 0]).any():
        label = f"cut short ({dwell.censored:,} of {dwell.visits:,})"
        axes.plot(times[cut], share[cut], "|", color=theme.text, ms=5, mew=0.7, label=label)
    axes.set(xlim=(0, None), ylim=(0, 1.03))
    legend_below(axes, theme)
    return figure
