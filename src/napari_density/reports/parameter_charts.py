"""Plots of what a radius, a count or a number of peaks does. A click on one picks a value."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from napari_density.io.figures import (
    BLUE,
    FONT_SIZE,
    GREY,
    ORANGE,
    Theme,
    add_unit,
    set_plain_log_ticks,
)
from napari_density.methods.base import Method, chosen
from napari_density.methods.peaks import DecisionGraph
from napari_density.model.settings import Settings
from napari_density.model.units import round_digits
from napari_density.reports.neighbourhoods import Labeller, k_distances, map_stability, sweep_radius

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Values = dict[str, Any]
"""A method's parameters by name."""

_SHOWN_SHARE = 0.98  # of the k-distances; outliers would flatten the knee
_SHORT_TICK = 4  # characters; five longer labels overlap in a dock
_STABILITY_RANGE = 0.4, 1.0

_MOST_DOTS = 5000
_WIDE_RANGE = 30  # times the median; past it, linear axes would crowd all dots into a corner
_NEAR_MISS = 0.97  # a click on a dot takes that dot
_FEWEST_RANKS = 25


@dataclass(frozen=True, eq=False)
class ChartData:
    """The weighted points that the charts are measured on, and the method that they mark."""

    points: np.ndarray
    weights: np.ndarray | None
    label: Labeller
    method: Method
    settings: Settings
    notes: tuple[str, ...]

    @cached_property
    def fit(self) -> Any:
        return self.method.fit(self.points, self.weights)

    @property
    def unit(self) -> str | None:
        return self.settings.unit or ("px" if self.settings.task == "segment" else None)

    @property
    def radius_name(self) -> str:
        return chosen(self.method.radius_parameter)

    @property
    def link_limit_name(self) -> str:
        """The length, beside its radius, that bounds the method's links."""
        lengths = (d.name for d in self.method.declarations() if d.quantity == "length")
        return next(name for name in lengths if name != self.method.radius_parameter)

    @property
    def decision_graph(self) -> DecisionGraph:
        graph = self.fit.decision_graph
        if not self.method.radius_parameter:  # distances may be those of a graph, with no unit
            return graph
        return graph._replace(y_title=add_unit(graph.y_title, self.unit))


class Chart(Protocol):
    """It measures what it shows as it is made, so that drawing is quick."""

    hint: str
    """What a click does."""

    def draw(self, axes: Axes, theme: Theme, values: Values) -> None:
        """Draw the plot, and mark `values` in it."""

    def pick(self, x: float, y: float) -> Values:
        """The parameters that a click at this place stands for."""


def mark_level(axes: Axes, theme: Theme, name: str, value: float) -> None:
    """A level line for a parameter's value."""
    axes.axhline(value, color=ORANGE, lw=1.2, zorder=5)
    name_value(axes, theme, name, value)


def name_value(axes: Axes, theme: Theme, name: str, value: float) -> None:
    """State a marked value above the plot, where it hides nothing."""
    text = f"{value:,}" if isinstance(value, int) else f"{round_digits(value):,g}"
    axes.set_title(f"{name} {text}", loc="right", **theme.font(color=ORANGE))


class KDistanceChart:
    def __init__(self, data: ChartData) -> None:
        self.radius_name, self.unit = data.radius_name, data.unit
        self.count = chosen(data.method.own_count)
        self.distances = k_distances(data.points, data.weights, self.count)
        self.hint = f"Click at the knee of the k-distances to set {self.radius_name}."

    def draw(self, axes: Axes, theme: Theme, values: Values) -> None:
        y_title = add_unit(f"radius that holds {self.count:g}", self.unit)
        theme.style(axes, "k-distance", "points, densest first (%)", y_title)
        axes.plot(np.linspace(0, 100, len(self.distances)), self.distances, color=BLUE)
        radius = values[self.radius_name]
        mark_level(axes, theme, self.radius_name, radius)
        top = 1.15 * max(np.quantile(self.distances, _SHOWN_SHARE), radius)
        axes.set(xlim=(0, 100), ylim=(0, top))

    def pick(self, x: float, y: float) -> Values:
        return {self.radius_name: y} if y > 0 else {}


class StabilityChart:
    """Its axes are in the parameters' own units, so that a click needs no look-up."""

    def __init__(self, data: ChartData) -> None:
        self.radius_name, self.unit = data.radius_name, data.unit
        self.count_name = chosen(data.method.count_parameter)
        self.grid = map_stability(data.method, data.label, data.settings.sampling.spacing)
        self.hint = (
            f"Click in a bright patch of the map to set {self.radius_name} and {self.count_name}; "
            "its numbers are clusters."
        )

    def draw(self, axes: Axes, theme: Theme, values: Values) -> None:
        from matplotlib import colormaps

        radii, counts, clusters, agreement = self.grid
        x_title = add_unit(self.radius_name, self.unit)
        theme.style(axes, "Where the result is stable", x_title, self.count_name)
        axes.set(xscale="log", yscale="log")
        colours = colormaps["viridis"].with_extremes(bad=(GREY, 0.25))
        low, high = _STABILITY_RANGE
        edges = _edges(radii), _edges(counts)
        mesh = axes.pcolormesh(*edges, agreement, cmap=colours, vmin=low, vmax=high)
        for (row, column), number in np.ndenumerate(clusters):
            score = agreement[row, column]
            on_colour = "black" if score > (low + high) / 2 else "white"
            ink = theme.text if np.isnan(score) else on_colour
            text = f"{number / 1000:.1f}k" if number >= 1000 else str(number)
            look = {"ha": "center", "va": "center", "fontsize": FONT_SIZE - 2, "in_layout": False}
            axes.text(radii[column], counts[row], text, color=ink, **look)  # type: ignore[arg-type]
        now = values[self.radius_name], values[self.count_name]
        axes.plot(*now, "o", ms=17, mfc="none", mec=ORANGE, mew=2, scalex=False, scaley=False)
        axes.minorticks_off()
        names = [f"{round_digits(radius):g}" for radius in radii]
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
    if len(logs) == 1:
        return np.exp(logs + np.array([-0.5, 0.5]))
    padded = np.pad(logs, 1, "reflect", reflect_type="odd")
    return np.exp((padded[:-1] + padded[1:]) / 2)


class RadiusChart:
    def __init__(self, data: ChartData) -> None:
        self.radius_name, self.unit = data.radius_name, data.unit
        self.radii, self.clusters = sweep_radius(data.method, data.label)
        self.hint = f"Click where the curve is level to set {self.radius_name}."

    def draw(self, axes: Axes, theme: Theme, values: Values) -> None:
        name = self.radius_name
        theme.style(axes, f"Clusters against {name}", add_unit(name, self.unit), "clusters")
        axes.plot(self.radii, self.clusters, "o-", color=BLUE, ms=3.5)
        axes.axvline(values[name], color=ORANGE, lw=1.2)
        name_value(axes, theme, "", values[name])
        axes.set_xscale("log")
        set_plain_log_ticks(axes.xaxis)
        fewest, most = self.clusters.min(), self.clusters.max()
        if most > 20 * fewest > 0:
            axes.set_yscale("log")
            set_plain_log_ticks(axes.yaxis)
        else:
            axes.set_ylim(0, 1.1 * most + 1)
            axes.locator_params("y", integer=True)

    def pick(self, x: float, y: float) -> Values:
        return {self.radius_name: x} if x > 0 else {}


class DecisionChart:
    """The parameter `length_name` cuts by distance alone. With None, n_clusters cuts by score."""

    def __init__(self, data: ChartData, length_name: str | None = None) -> None:
        self.graph, self.found = data.decision_graph, data.fit.n_clusters
        self.length_name, name = length_name, length_name or "n_clusters"
        self.hint = f"Click in the gap below the dots that stand apart to set {name}."

    def draw(self, axes: Axes, theme: Theme, values: Values) -> None:
        x, y = self.graph.x, self.graph.y
        theme.style(axes, "Decision graph", self.graph.x_title, self.graph.y_title)
        if self.length_name:
            taken = max(1, int(np.count_nonzero(y > values[self.length_name])))
        else:
            taken = values["n_clusters"] or self.found
        rest = np.arange(taken, len(x))
        rest = np.r_[rest[:_MOST_DOTS], rest[_MOST_DOTS :: 1 + len(x) // _MOST_DOTS]]
        axes.plot(x[rest], y[rest], "o", color=GREY, ms=3, mew=0, alpha=0.7)
        axes.plot(x[:taken], y[:taken], "o", color=BLUE, ms=5 if taken < 200 else 3, mew=0)
        for measures, scale, axis in ((x, "xscale", axes.xaxis), (y, "yscale", axes.yaxis)):
            positive = measures[: max(2 * taken, _FEWEST_RANKS)]
            positive = positive[positive > 0]
            if len(positive) and positive.max() > _WIDE_RANGE * np.median(positive):
                axes.set(**{scale: "log"})
                set_plain_log_ticks(axis)
        if self.length_name:
            mark_level(axes, theme, self.length_name, values[self.length_name])
            return
        name_value(axes, theme, "n_clusters", int(taken))
        if taken < len(x) and x.max() > 0:
            axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
            level = np.sqrt(np.prod((x * y)[taken - 1 : taken + 1]))
            along = np.geomspace(x[x > 0].min() / 2, 2 * x.max(), 200)
            axes.plot(along, level / along, color=ORANGE, lw=1.2)

    def pick(self, x: float, y: float) -> Values:
        if self.length_name:
            return {self.length_name: y} if y > 0 else {}
        if x <= 0 or y <= 0:
            return {}
        above = np.count_nonzero(self.graph.x * self.graph.y >= _NEAR_MISS * x * y)
        return {"n_clusters": max(1, above)}


class ScoreChart:
    hint = "Or click the last score before a drop."

    def __init__(self, data: ChartData) -> None:
        self.graph, self.found = data.decision_graph, data.fit.n_clusters

    def draw(self, axes: Axes, theme: Theme, values: Values) -> None:
        theme.style(axes, "Candidates by score", "rank", "score (the product of both)")
        taken = values["n_clusters"] or self.found
        scores = (self.graph.x * self.graph.y)[: max(2 * self.found, taken + 5, _FEWEST_RANKS)]
        ranks, size = np.arange(1, len(scores) + 1), 4 if len(scores) < 200 else 2
        axes.plot(ranks[taken:], scores[taken:], "o", color=GREY, ms=size, mew=0)
        axes.plot(ranks[:taken], scores[:taken], "o", color=BLUE, ms=size, mew=0)
        axes.axvline(taken + 0.5, color=ORANGE, lw=1.2)
        axes.locator_params("x", integer=True)
        if scores.max() > 0:
            axes.set_yscale("log")
            set_plain_log_ticks(axes.yaxis)

    def pick(self, x: float, y: float) -> Values:
        return {"n_clusters": np.clip(round(x), 1, len(self.graph.x))}
