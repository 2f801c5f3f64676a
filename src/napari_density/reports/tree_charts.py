"""Hierarchies of clusters: the condensed tree, the reachability plot and the dendrogram."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from napari_density.io import figures
from napari_density.methods.condensed_tree import CondensedTree
from napari_density.reports.parameter_charts import ChartData, Values, mark_level, name_value

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BRANCHES = 1500
_MOST_BARS = 1500
_BRANCH_FILL = 0.8  # of the room that a branch has
_LEAVES = 30, 200


def _colour(label: int) -> str:
    return (
        figures.CLUSTER_COLOURS[(label - 1) % len(figures.CLUSTER_COLOURS)]
        if label > 0
        else figures.GREY
    )


class CondensedTreeChart:
    hint = "Click in the tree to keep together what splits below that distance."

    def __init__(self, data: ChartData) -> None:
        self.tree, self.unit = data.fit.tree, data.unit

    def draw(self, axes: Axes, theme: figures.Theme, values: Values) -> None:
        from matplotlib.collections import LineCollection, PolyCollection

        tree = self.tree
        y_title = figures.add_unit("distance", self.unit)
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
        colours = [_colour(label) for label in _selected_above(tree)[largest]]
        shapes = np.transpose(corners, (2, 0, 1))[largest]
        axes.add_collection(PolyCollection(list(shapes), color=colours, lw=0.4))
        links = np.transpose([(middle, top), (middle[tree.parent], top)], (2, 0, 1))
        children = largest[tree.parent[largest] >= 0]
        axes.add_collection(LineCollection(list(links[children]), color=figures.GREY, lw=0.6))
        axes.set(yscale="log", ylim=(lowest, highest), xlim=(0, 1), xticks=[])
        figures.set_plain_log_ticks(axes.yaxis)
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

    def draw(self, axes: Axes, theme: figures.Theme, values: Values) -> None:
        theme.style(axes, "Cluster sizes", "clusters, largest first", "size")
        if not len(sizes := self.sizes):
            theme.say(axes, "No clusters.")
            return
        axes.plot(np.arange(1, len(sizes) + 1), sizes, "o", color=figures.BLUE, ms=4, mew=0)
        least = values["min_cluster_size"]
        mark_level(axes, theme, "min_cluster_size", least)
        axes.set(yscale="log", ylim=(min(sizes[-1], least) / 2, 1.5 * sizes[0]))
        axes.locator_params("x", integer=True)
        figures.set_plain_log_ticks(axes.yaxis)

    def pick(self, x: float, y: float) -> Values:
        return {"min_cluster_size": y} if len(self.sizes) else {}


class ReachabilityChart:
    def __init__(self, data: ChartData) -> None:
        fit, self.radius_name, self.unit = data.fit, data.radius_name, data.unit
        self.reachability, self.labels = fit.reachability[fit.ordering], fit.labels[fit.ordering]
        self.ceiling = getattr(data.method, data.link_limit_name)
        self.hint = f"Valleys are clusters. Click to set {self.radius_name}, at which they are cut."

    def draw(self, axes: Axes, theme: figures.Theme, values: Values) -> None:
        from matplotlib.collections import PolyCollection

        y_title = figures.add_unit("reachability", self.unit)
        theme.style(axes, "Reachability", "points in the order of their visits", y_title)
        size = len(self.labels)
        edges = np.unique(np.linspace(0, size, _MOST_BARS + 1).astype(int))
        # A bar for several points is as high as the highest, so that no wall is lost.
        heights = np.maximum.reduceat(np.minimum(self.reachability, self.ceiling), edges[:-1])
        left, right = edges[:-1], edges[1:]
        corners = [(left, 0 * heights), (left, heights), (right, heights), (right, 0 * heights)]
        colours = [_colour(label) for label in self.labels[(left + right) // 2]]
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

    def draw(self, axes: Axes, theme: figures.Theme, values: Values) -> None:
        from matplotlib.collections import LineCollection
        from scipy.cluster.hierarchy import dendrogram

        taken, heights = values["n_clusters"] or self.found, np.r_[self._heights, 0]
        leaves = int(min(np.clip(2 * self.found, *_LEAVES), len(heights)))
        y_title = figures.add_unit("distance", self.unit)
        theme.style(axes, "Dendrogram", f"the last {leaves} groups", y_title)
        if not heights[0]:
            theme.say(axes, "The points never split.")
            return
        above = heights[min(taken, len(heights)) - 2] if taken > 1 else 1.08 * heights[0]
        cut = (above + heights[min(taken, len(heights)) - 1]) / 2
        tree = dendrogram(self.linkage, leaves, "lastp", no_plot=True, no_labels=True)
        links = np.stack([tree["icoord"], tree["dcoord"]], axis=-1)
        colours = [figures.GREY if link[1, 1] > cut else figures.BLUE for link in links]
        axes.add_collection(LineCollection(list(links), colors=colours, lw=1))
        axes.set(xlim=(0, links[..., 0].max() + 5), ylim=(0, 1.1 * heights[0]), xticks=[])
        axes.axhline(cut, color=figures.ORANGE, lw=1.2)
        name_value(axes, theme, "n_clusters", int(taken))

    def pick(self, x: float, y: float) -> Values:
        return {"n_clusters": 1 + np.count_nonzero(self._heights > max(y, 0))}
