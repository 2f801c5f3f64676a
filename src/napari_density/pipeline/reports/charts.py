"""How each chart that a method may declare is measured."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from napari_density.analysis.neighbourhoods import k_distances
from napari_density.analysis.sweeps import (
    POINT_STEPS,
    Labeller,
    map_stability,
    pixel_steps,
    sweep_radius,
)
from napari_density.methods.base import ChartName, Method, chosen
from napari_density.methods.peaks import DecisionGraph
from napari_density.model.errors import InputError
from napari_density.model.settings import Settings
from napari_density.plots.parameter_charts import Chart, KDistanceChart, RadiusChart, StabilityChart
from napari_density.plots.peak_charts import DecisionChart, ScoreChart
from napari_density.plots.theme import titled
from napari_density.plots.tree_charts import (
    CondensedTreeChart,
    DendrogramChart,
    ReachabilityChart,
    SizeChart,
)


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
        return graph._replace(y_title=titled(graph.y_title, self.unit))


def measure_charts(data: ChartData) -> tuple[Chart, ...]:
    """The charts that the method declares."""
    if not data.method.charts:
        raise InputError(f"{data.method.title} has no radius and no hierarchy to plot.")
    return tuple(_CHARTS[name](data) for name in data.method.charts)


def _k_distances(data: ChartData) -> Chart:
    count = chosen(data.method.own_count)
    distances = k_distances(data.points, data.weights, count)
    return KDistanceChart(distances, count, data.radius_name, data.unit)


def _stability(data: ChartData) -> Chart:
    spacing = data.settings.sampling.spacing
    steps = pixel_steps(len(spacing)) if spacing else POINT_STEPS
    grid = map_stability(data.method, data.label, steps)
    return StabilityChart(grid, data.radius_name, chosen(data.method.count_parameter), data.unit)


def _reachability(data: ChartData) -> Chart:
    fit, ceiling = data.fit, getattr(data.method, data.link_limit_name)
    heights, labels = fit.reachability[fit.ordering], fit.labels[fit.ordering]
    return ReachabilityChart(heights, labels, ceiling, data.radius_name, data.unit)


_CHARTS: dict[ChartName, Callable[[ChartData], Chart]] = {
    "k-distances": _k_distances,
    "stability": _stability,
    "clusters by radius": lambda d: RadiusChart(
        sweep_radius(d.method, d.label), d.radius_name, d.unit
    ),
    "condensed tree": lambda d: CondensedTreeChart(d.fit.tree, d.unit),
    "cluster sizes": lambda d: SizeChart(d.fit.tree),
    "decision graph": lambda d: DecisionChart(d.decision_graph, d.fit.n_clusters, None),
    "scores": lambda d: ScoreChart(d.decision_graph, d.fit.n_clusters),
    "link lengths": lambda d: DecisionChart(d.decision_graph, d.fit.n_clusters, d.link_limit_name),
    "reachability": _reachability,
    "dendrogram": lambda d: DendrogramChart(d.fit.linkage, d.fit.n_clusters, d.unit),
}
