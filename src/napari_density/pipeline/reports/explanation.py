"""The picture that explains a method on given data, and in which a click chooses a parameter."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self, get_type_hints

import numpy as np

from napari_density.analysis.neighbourhoods import k_distances
from napari_density.analysis.sweeps import (
    POINT_STEPS,
    Labeller,
    map_stability,
    pixel_steps,
    sweep_radius,
)
from napari_density.methods import as_method
from napari_density.methods.base import Method
from napari_density.methods.lattice import cluster_lattice
from napari_density.model.errors import InputError
from napari_density.model.progress import ProgressCallback, reporting, stage
from napari_density.model.settings import Settings
from napari_density.model.units import rounded
from napari_density.neighbours.lattice import nearest_sites
from napari_density.pipeline.reports.kind_of_data import is_points
from napari_density.pipeline.reports.picture_part import picture_part
from napari_density.pipeline.reports.point_set import point_set
from napari_density.pipeline.segmentation import segment
from napari_density.plots.parameter_charts import Chart, KDistanceChart, RadiusChart, StabilityChart
from napari_density.plots.peak_charts import DecisionChart, ScoreChart
from napari_density.plots.theme import Theme, panels, titled
from napari_density.plots.tree_charts import (
    CondensedTreeChart,
    DendrogramChart,
    ReachabilityChart,
    SizeChart,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_PIXELS, _MOST_POINTS = 700**2, 20_000
_MOST_PIXELS_FOR_K = 2048**2
_INCHES = 4.6, 3.5


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Explanation:
    """The answer of `explain`."""

    charts: tuple[Chart, ...]
    method: Method
    """With the values that the plots mark."""
    settings: Settings
    notes: tuple[str, ...]

    @property
    def hint(self) -> str:
        """What a click does."""
        return " ".join(chart.hint for chart in self.charts)

    @property
    def panels(self) -> int:
        return len(self.charts)

    def figure(self, theme: Theme | None = None, figure: Figure | None = None) -> Figure:
        """The plots, in a new figure or in the given one."""
        theme = theme or Theme()
        figure, plots = panels(theme, figure, self.panels, self.panels, _INCHES)
        for index, (chart, axes) in enumerate(zip(self.charts, plots, strict=True)):
            axes.set_gid(f"chart-{index}")
            chart.draw(axes, theme, dict(self.method))
        return figure

    def click(self, axes: Axes | None, x: float | None, y: float | None) -> dict[str, Any]:
        """The parameters that a click stands for: pass its `inaxes`, `xdata` and `ydata`."""
        charts = {f"chart-{index}": chart for index, chart in enumerate(self.charts)}
        chart = charts.get(str(axes and axes.get_gid()))
        if chart is None or x is None or y is None or not np.isfinite([x, y]).all():
            return {}
        picked, changes = chart.pick(x, y), {}
        for declared in self.method.declarations():
            if declared.name in picked:
                value = float(max(picked[declared.name], declared.minimum or 0))
                whole = declared.type is int
                changes[declared.name] = round(value) if whole else rounded(value)
        return changes

    def marking(self, changes: dict[str, Any]) -> Self:
        """The same plots with other values marked. Nothing is measured again."""
        return replace(self, method=self.method.replace(**changes))

    def __repr__(self) -> str:
        return f"<Explanation of {self.method!r}: {self.hint}>"


class _Material(NamedTuple):
    points: np.ndarray
    weights: np.ndarray | None
    label: Labeller
    method: Method
    settings: Settings
    notes: tuple[str, ...]


def explain(
    data: Any,
    method: Method | str | None = None,
    *,
    frame: int = 0,
    progress: ProgressCallback | None = None,
    **keywords: Any,
) -> Explanation:
    """Draw what a method sees in the data, to choose its parameters by eye.

    Parameters
    ----------
    data, method, frame, progress, **keywords
        As for `resolution_report`.

    Returns
    -------
    Explanation
        Its `figure()`, and `click` to turn a place in it into parameters.
    """
    with reporting(progress):
        with stage("Preparing", 0, 0.2):
            if is_points(data):
                material = _of_points(data, method, keywords)
            else:
                material = _of_picture(data, method, frame, keywords)
        if not len(material.points):
            raise InputError("There is nothing to plot, as no point or object was found here.")
        with stage("Measuring", 0.2, 1):
            charts = _charts(material)
    return Explanation(
        charts=charts, method=material.method, settings=material.settings, notes=material.notes
    )


def _of_points(data: Any, method: Method | str | None, keywords: dict[str, Any]) -> _Material:
    points = point_set(data, method, **keywords)
    if "n_clusters" not in dict(points.method):  # a number read off a patch would not hold for all
        points = points.patch(_MOST_POINTS)

    def label(other: Method) -> np.ndarray:
        return other.fit(points.vectors).labels

    return _Material(points.vectors, None, label, points.method, points.settings, points.notes)


def _of_picture(
    image: Any, method: Method | str | None, frame: int, keywords: dict[str, Any]
) -> _Material:
    takes_k = hasattr(as_method(method), "n_clusters")
    most = _MOST_PIXELS_FOR_K if takes_k else _MOST_PIXELS
    part = picture_part(image, method, frame, most, **keywords)
    pixels = part.pixels()

    def label(other: Method) -> np.ndarray:
        labels = cluster_lattice(other, pixels.lattice, pixels.spacing, pixels.colours)
        if other.count_parameter and labels.any():  # as in a run, noise joins the nearest core
            labels = labels.ravel()[nearest_sites(labels > 0, pixels.spacing)[1]]
        return labels[pixels.lattice > 0]

    marked = part.method
    note = "These are the method's clusters of pixels, before small ones are joined or dropped."
    if dict(marked).get("n_clusters", 0) is None and pixels.lattice.any():
        # A run does not go by the gap in the scores: it cuts finely, and then joins the pieces.
        found = segment(part.picture, marked, mask=part.mask, settings=part.settings).n_clusters
        marked = marked.replace(n_clusters=found or None)
        note = (
            "The mark is at the number that a run finds, by cutting finely and joining the pieces. "
            "A number that you set is cut at once, so outlines may differ."
        )
    settings, notes = part.settings.reusing("sizes"), (*part.notes, note)
    return _Material(pixels.coordinates, pixels.weights, label, marked, settings, notes)


def _charts(material: _Material) -> tuple[Chart, ...]:
    """The plots follow from what the method's Fit holds, so a new method needs no line here."""
    method, settings = material.method, material.settings
    unit = settings.unit or ("px" if settings.task == "segment" else None)
    radius, count = method.radius_parameter or "", method.count_parameter or ""
    offers = {field.name for field in fields(get_type_hints(method._fit)["return"])}

    def fitted() -> Any:
        return method.fit(material.points, material.weights)

    if "tree" in offers:
        tree = fitted().tree
        return CondensedTreeChart(tree, unit), SizeChart(tree)
    if "linkage" in offers:
        fit = fitted()
        return (DendrogramChart(fit.linkage, fit.n_clusters, unit),)
    if "reachability" in offers:
        fit, ceiling = fitted(), getattr(method, _other_length(method))
        heights, labels = fit.reachability[fit.ordering], fit.labels[fit.ordering]
        return (ReachabilityChart(heights, labels, ceiling, radius, unit),)
    if "decision_graph" in offers:
        fit = fitted()
        graph, found = fit.decision_graph, fit.n_clusters
        if radius:  # without one, distances may be those of a graph, which have no unit
            graph = graph._replace(y_title=titled(graph.y_title, unit))
        if "n_clusters" in dict(method):
            return DecisionChart(graph, found, None), ScoreChart(graph, found)
        return (DecisionChart(graph, found, _other_length(method)),)
    if radius and count:
        held = getattr(method, count)
        distances = k_distances(material.points, material.weights, held)
        spacing = settings.sampling.spacing
        steps = pixel_steps(len(spacing)) if spacing else POINT_STEPS
        return (
            KDistanceChart(distances, held, radius, unit),
            StabilityChart(map_stability(method, material.label, steps), radius, count, unit),
        )
    if radius:
        return (RadiusChart(sweep_radius(method, material.label), radius, unit),)
    raise InputError(f"{method.title} has no radius and no hierarchy to plot.")


def _other_length(method: Method) -> str:
    """The length, beside its radius, that bounds a method's links."""
    lengths = (d.name for d in method.declarations() if d.quantity == "length")
    return next(name for name in lengths if name != method.radius_parameter)
