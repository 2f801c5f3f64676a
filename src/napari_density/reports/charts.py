"""Plots of what parameters do, and of hierarchies of clusters. A click on one picks a value."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from scipy.cluster.hierarchy import dendrogram

from napari_density.io import figures
from napari_density.io.figures import BLUE, GREY, ORANGE, Theme, add_unit, set_plain_log_ticks
from napari_density.methods.base import Method, chosen
from napari_density.methods.hdbscan import CondensedTree
from napari_density.methods.peaks import DecisionGraph
from napari_density.model.settings import Settings
from napari_density.model.units import round_digits
from napari_density.reports.neighbourhoods import Labeller, k_distances, map_stability, sweep_radius

Values = dict[str, Any]
"""A method's parameters by name."""

_SHOWN_SHARE = 0.98  # of the k-distances; outliers would flatten the knee
_SHORT_TICK = 4  # characters; five longer labels overlap in a dock
_STABILITY_RANGE = 0.4, 1.0

_MOST_DOTS = 5000
_WIDE_RANGE = 30  # times the median; past it, linear axes would crowd all dots into a corner
_NEAR_MISS = 0.97  # a click on a dot takes that dot
_FEWEST_RANKS = 25

_MOST_BRANCHES = 1500
_MOST_BARS = 1500
_BRANCH_FILL = 0.8  # of the room that a branch has
_LEAVES = 30, 200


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
            look = theme.font(color=ink, fontsize=figures.FONT_SIZE - 2, ha="center", va="center")
            axes.text(radii[column], counts[row], text, in_layout=False, **look)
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


class CondensedTreeChart:
    hint = "Click in the tree to keep together what splits below that distance."

    def __init__(self, data: ChartData) -> None:
        self.tree, self.unit = data.fit.tree, data.unit

    def draw(self, axes: Axes, theme: Theme, values: Values) -> None:
        tree = self.tree
        y_title = add_unit("distance", self.unit)
        theme.style(axes, "Condensed tree", "width: points; colour: selected", y_title)
        levels = np.r_[tree.birth, tree.death]
        levels = levels[(levels > 0) & np.isfinite(levels)]
        if not len(levels):
            theme.say(axes, "The points never split.")
            return
        lowest, highest = 0.8 / levels.max(), 1.25 / levels.min()
        top, bottom = (1 / np.clip(v, 1 / highest, 1 / lowest) for v in (tree.birth, tree.death))
        middle, left = _laid_out(tree)
        largest = np.argsort(-tree.size, kind="stable")[:_MOST_BRANCHES]
        wide, narrow = (_BRANCH_FILL / 2 * size / tree.size[-1] for size in (tree.size, left))
        corners = [(middle - wide, top), (middle + wide, top)]
        corners += [(middle + narrow, bottom), (middle - narrow, bottom)]
        colours = [figures.colour_class(label) for label in _selected_above(tree)[largest]]
        shapes = np.transpose(corners, (2, 0, 1))[largest]
        axes.add_collection(PolyCollection(list(shapes), color=colours, lw=0.4))
        links = np.transpose([(middle, top), (middle[tree.parent], top)], (2, 0, 1))
        children = largest[tree.parent[largest] >= 0]
        axes.add_collection(LineCollection(list(links[children]), color=GREY, lw=0.6))
        axes.set(yscale="log", ylim=(lowest, highest), xlim=(0, 1), xticks=[])
        set_plain_log_ticks(axes.yaxis)
        if values["selection_distance"]:
            mark_level(axes, theme, "no split below", values["selection_distance"])

    def pick(self, x: float, y: float) -> Values:
        return {"selection_distance": y} if y > 0 and len(self.tree.parent) else {}


def _laid_out(tree: CondensedTree) -> tuple[np.ndarray, np.ndarray]:
    """Each branch's middle from 0 to 1, and the points that it hands to its children."""
    handed = np.bincount(tree.parent[:-1], tree.size[:-1], len(tree.parent))
    room, start, filled = np.ones(len(handed)), np.zeros(len(handed)), np.zeros(len(handed))
    for branch in range(len(handed) - 2, -1, -1):  # parents come first this way
        parent = tree.parent[branch]
        room[branch] = room[parent] * tree.size[branch] / handed[parent]
        start[branch] = start[parent] + filled[parent]
        filled[parent] += room[branch]
    return start + room / 2, handed


def _selected_above(tree: CondensedTree) -> np.ndarray:
    labels = tree.label.copy()
    for branch in range(len(labels) - 2, -1, -1):
        labels[branch] = labels[branch] or labels[tree.parent[branch]]
    return labels


class SizeChart:
    hint = "Click among the sizes to set min_cluster_size."

    def __init__(self, data: ChartData) -> None:
        tree = data.fit.tree
        self.sizes = np.sort(tree.size[tree.label > 0])[::-1]

    def draw(self, axes: Axes, theme: Theme, values: Values) -> None:
        theme.style(axes, "Cluster sizes", "clusters, largest first", "size")
        if not len(sizes := self.sizes):
            theme.say(axes, "No clusters.")
            return
        axes.plot(np.arange(1, len(sizes) + 1), sizes, "o", color=BLUE, ms=4, mew=0)
        least = values["min_cluster_size"]
        mark_level(axes, theme, "min_cluster_size", least)
        axes.set(yscale="log", ylim=(min(sizes[-1], least) / 2, 1.5 * sizes[0]))
        axes.locator_params("x", integer=True)
        set_plain_log_ticks(axes.yaxis)

    def pick(self, x: float, y: float) -> Values:
        return {"min_cluster_size": y} if len(self.sizes) else {}


class ReachabilityChart:
    def __init__(self, data: ChartData) -> None:
        fit, self.radius_name, self.unit = data.fit, data.radius_name, data.unit
        self.reachability, self.labels = fit.reachability[fit.ordering], fit.labels[fit.ordering]
        self.ceiling = getattr(data.method, data.link_limit_name)
        self.hint = f"Valleys are clusters. Click to set {self.radius_name}, at which they are cut."

    def draw(self, axes: Axes, theme: Theme, values: Values) -> None:
        y_title = add_unit("reachability", self.unit)
        theme.style(axes, "Reachability", "points in the order of their visits", y_title)
        size = len(self.labels)
        edges = np.unique(np.linspace(0, size, _MOST_BARS + 1).astype(int))
        # A bar for several points is as high as the highest, so that no wall is lost.
        heights = np.maximum.reduceat(np.minimum(self.reachability, self.ceiling), edges[:-1])
        left, right = edges[:-1], edges[1:]
        corners = [(left, 0 * heights), (left, heights), (right, heights), (right, 0 * heights)]
        colours = [figures.colour_class(label) for label in self.labels[(left + right) // 2]]
        bars = np.transpose(corners, (2, 0, 1))
        axes.add_collection(PolyCollection(list(bars), color=colours, lw=0.3))
        axes.set(xlim=(0, size), ylim=(0, 1.02 * self.ceiling))
        mark_level(axes, theme, self.radius_name, values[self.radius_name])

    def pick(self, x: float, y: float) -> Values:
        return {self.radius_name: min(y, 0.99 * self.ceiling)} if y > 0 else {}


class DendrogramChart:
    hint = "Click at the height where the tree should be cut to set n_clusters."

    def __init__(self, data: ChartData) -> None:
        self.linkage, self.found, self.unit = data.fit.linkage, data.fit.n_clusters, data.unit
        self._heights = np.maximum.accumulate(self.linkage[:, 2])[::-1]  # from the last merge down

    def draw(self, axes: Axes, theme: Theme, values: Values) -> None:
        taken, heights = values["n_clusters"] or self.found, np.r_[self._heights, 0]
        leaves = int(min(np.clip(2 * self.found, *_LEAVES), len(heights)))
        y_title = add_unit("distance", self.unit)
        theme.style(axes, "Dendrogram", f"the last {leaves} groups", y_title)
        if not heights[0]:
            theme.say(axes, "The points never split.")
            return
        above = heights[min(taken, len(heights)) - 2] if taken > 1 else 1.08 * heights[0]
        cut = (above + heights[min(taken, len(heights)) - 1]) / 2
        tree = dendrogram(self.linkage, leaves, "lastp", no_plot=True, no_labels=True)
        links = np.stack([tree["icoord"], tree["dcoord"]], axis=-1)
        colours = [GREY if link[1, 1] > cut else BLUE for link in links]
        axes.add_collection(LineCollection(list(links), colors=colours, lw=1))
        axes.set(xlim=(0, links[..., 0].max() + 5), ylim=(0, 1.1 * heights[0]), xticks=[])
        axes.axhline(cut, color=ORANGE, lw=1.2)
        name_value(axes, theme, "n_clusters", int(taken))

    def pick(self, x: float, y: float) -> Values:
        return {"n_clusters": 1 + np.count_nonzero(self._heights > max(y, 0))}
