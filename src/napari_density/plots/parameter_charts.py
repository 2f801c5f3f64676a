"""Plots of what a radius and a count do. A click on one says which values to take."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from napari_density.analysis.sweeps import RadiusSweep, Stability
from napari_density.model.units import rounded
from napari_density.plots.theme import (
    BLUE,
    FONT_SIZE,
    GREY,
    ORANGE,
    Theme,
    plain_log_ticks,
    titled,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Values = dict[str, Any]
"""A method's parameters by name."""

_SHOWN_SHARE = 0.98  # of the k-distances; outliers would flatten the knee
_SHORT_TICK = 4  # characters; five longer labels overlap in a dock
_STABILITY_RANGE = 0.4, 1.0


class Chart(Protocol):
    @property
    def hint(self) -> str:
        """What a click does."""

    def draw(self, axes: Axes, theme: Theme, values: Values) -> None:
        """Draw the plot, and mark `values` in it."""

    def pick(self, x: float, y: float) -> Values:
        """The parameters that a click at this place stands for."""


def mark_level(
    axes: Axes, theme: Theme, name: str, value: float, height: float | None = None
) -> None:
    """A level line for a parameter's value, at `height` if that is not the value itself."""
    axes.axhline(value if height is None else height, color=ORANGE, lw=1.2, zorder=5)
    name_value(axes, theme, name, value)


def name_value(axes: Axes, theme: Theme, name: str, value: float) -> None:
    """State a marked value above the plot, where it hides nothing."""
    text = f"{value:,}" if isinstance(value, int) else f"{rounded(value):,g}"
    axes.set_title(f"{name} {text}", loc="right", **theme.font(color=ORANGE))


@dataclass(frozen=True, eq=False)
class KDistanceChart:
    distances: np.ndarray
    count: float
    radius_name: str
    unit: str | None

    @property
    def hint(self) -> str:
        return f"Click at the knee of the k-distances to set {self.radius_name}."

    def draw(self, axes: Axes, theme: Theme, values: Values) -> None:
        y_title = titled(f"radius that holds {self.count:g}", self.unit)
        theme.style(axes, "k-distance", "points, densest first (%)", y_title)
        axes.plot(np.linspace(0, 100, len(self.distances)), self.distances, color=BLUE)
        radius = values[self.radius_name]
        mark_level(axes, theme, self.radius_name, radius)
        top = 1.15 * max(np.quantile(self.distances, _SHOWN_SHARE), radius)
        axes.set(xlim=(0, 100), ylim=(0, top))

    def pick(self, x: float, y: float) -> Values:
        return {self.radius_name: y} if y > 0 else {}


@dataclass(frozen=True, eq=False)
class StabilityChart:
    """Its axes are in the parameters' own units, so that a click needs no look-up."""

    grid: Stability
    radius_name: str
    count_name: str
    unit: str | None

    @property
    def hint(self) -> str:
        return (
            f"Click in a bright patch of the map to set {self.radius_name} and {self.count_name}; "
            "its numbers are clusters."
        )

    def draw(self, axes: Axes, theme: Theme, values: Values) -> None:
        from matplotlib import colormaps

        radii, counts, clusters, agreement = self.grid
        theme.style(
            axes, "Where the result is stable", titled(self.radius_name, self.unit), self.count_name
        )
        axes.set(xscale="log", yscale="log")
        colours = colormaps["viridis"].with_extremes(bad=(GREY, 0.25))
        low, high = _STABILITY_RANGE
        mesh = axes.pcolormesh(
            _edges(radii), _edges(counts), agreement, cmap=colours, vmin=low, vmax=high
        )
        for (row, column), number in np.ndenumerate(clusters):
            score = agreement[row, column]
            ink = (
                theme.text if np.isnan(score) else "black" if score > (low + high) / 2 else "white"
            )
            text = f"{number / 1000:.1f}k" if number >= 1000 else str(number)
            look = {"ha": "center", "va": "center", "fontsize": FONT_SIZE - 2, "in_layout": False}
            axes.text(radii[column], counts[row], text, color=ink, **look)  # type: ignore[arg-type]
        now = values[self.radius_name], values[self.count_name]
        axes.plot(*now, "o", ms=17, mfc="none", mec=ORANGE, mew=2, scalex=False, scaley=False)
        axes.minorticks_off()
        names = [f"{rounded(radius):g}" for radius in radii]
        step = 2 if max(map(len, names)) <= _SHORT_TICK else 4
        axes.set_xticks(radii[::step], names[::step])
        axes.set_yticks(counts, list(map(str, counts)))
        bar = axes.figure.colorbar(mesh, ax=axes, pad=0.02, aspect=30)
        theme.style(bar.ax, y="ARI with next cells")

    def pick(self, x: float, y: float) -> Values:
        """The middle of the cell, so that a run finds the number that the cell shows."""
        if x <= 0 or y <= 0:
            return {}
        radii, counts = self.grid.radii, self.grid.counts
        return {
            self.radius_name: radii[np.abs(np.log(radii / x)).argmin()],
            self.count_name: counts[np.abs(np.log(counts / y)).argmin()],
        }


def _edges(middles: np.ndarray) -> np.ndarray:
    logs = np.log(middles)
    padded = (
        np.pad(logs, 1, "reflect", reflect_type="odd")
        if len(logs) > 1
        else logs + np.array([-1, 0, 1])
    )
    return np.exp((padded[:-1] + padded[1:]) / 2)


@dataclass(frozen=True, eq=False)
class RadiusChart:
    sweep: RadiusSweep
    radius_name: str
    unit: str | None

    @property
    def hint(self) -> str:
        return f"Click where the curve is level to set {self.radius_name}."

    def draw(self, axes: Axes, theme: Theme, values: Values) -> None:
        name = self.radius_name
        theme.style(axes, f"Clusters against {name}", titled(name, self.unit), "clusters")
        axes.plot(*self.sweep, "o-", color=BLUE, ms=3.5)
        axes.axvline(values[name], color=ORANGE, lw=1.2)
        name_value(axes, theme, "", values[name])
        axes.set_xscale("log")
        plain_log_ticks(axes.xaxis)
        fewest, most = self.sweep.clusters.min(), self.sweep.clusters.max()
        if most > 20 * fewest > 0:
            axes.set_yscale("log")
            plain_log_ticks(axes.yaxis)
        else:
            axes.set_ylim(0, 1.1 * most + 1)
            axes.locator_params("y", integer=True)

    def pick(self, x: float, y: float) -> Values:
        return {self.radius_name: x} if x > 0 else {}
