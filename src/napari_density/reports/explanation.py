"""The figure that explains a method on given data, in which a click sets its parameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from napari_density.images.segment import segment
from napari_density.io.figures import Theme, panels
from napari_density.methods import as_method
from napari_density.methods.base import ChartName, Method
from napari_density.model.errors import InputError
from napari_density.model.picture import ImageLike
from napari_density.model.point_table import PointsLike
from napari_density.model.progress import ProgressCallback, reporting, stage
from napari_density.model.settings import Settings
from napari_density.model.units import round_digits
from napari_density.model.whole_files import reads_arguments
from napari_density.neighbours.lattice import nearest_sites
from napari_density.reports import charts
from napari_density.reports.charts import Chart, ChartData
from napari_density.reports.samples import image_part, point_set
from napari_density.tasks import CLUSTER, find_task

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
        by_id = {f"chart-{index}": chart for index, chart in enumerate(self.charts)}
        chart = by_id.get(str(axes and axes.get_gid()))
        if chart is None or x is None or y is None or not np.isfinite([x, y]).all():
            return {}
        picked, changes = chart.pick(x, y), {}
        for declared in self.method.declarations():
            if declared.name in picked:
                value = float(max(picked[declared.name], declared.minimum or 0))
                whole = declared.type is int
                changes[declared.name] = round(value) if whole else round_digits(value)
        return changes

    def marking(self, changes: dict[str, Any]) -> Self:
        """The same plots with other values marked. Nothing is measured again."""
        return replace(self, method=self.method.replace(**changes))

    def __repr__(self) -> str:
        return f"<Explanation of {self.method!r}: {self.hint}>"


@reads_arguments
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

    Examples
    --------
    >>> explanation = nd.explain("sample_images/rings.csv", nd.HDBSCAN(30))
    >>> len(explanation.figure().axes)
    2
    """
    with reporting(progress):
        with stage("Preparing", 0, 0.2):
            if find_task(data, keywords) is CLUSTER:
                material = _prepare_points(data, method, keywords)
            else:
                material = _prepare_image(data, method, frame, keywords)
        if not len(material.points):
            raise InputError("There is nothing to plot, as no point or object was found here.")
        if not material.method.charts:
            raise InputError(f"{material.method.title} has no radius and no hierarchy to plot.")
        with stage("Measuring", 0.2, 1):
            made = tuple(_CHARTS[name](material) for name in material.method.charts)
    return Explanation(
        charts=made, method=material.method, settings=material.settings, notes=material.notes
    )


def _prepare_points(
    data: ImageLike | PointsLike, method: Method | str | None, keywords: dict[str, Any]
) -> ChartData:
    points = point_set(data, method, **keywords)
    if not points.method.takes_n_clusters:  # a number read off a patch would not hold for all
        points = points.patch(_MOST_POINTS)

    def label(other: Method) -> np.ndarray:
        return other.fit(points.vectors).labels

    return ChartData(points.vectors, None, label, points.method, points.settings, points.notes)


def _prepare_image(
    image: ImageLike, method: Method | str | None, frame: int, keywords: dict[str, Any]
) -> ChartData:
    asked = as_method(method)
    most = _MOST_PIXELS_FOR_K if asked and asked.takes_n_clusters else _MOST_PIXELS
    part = image_part(image, method, frame, most, **keywords)
    pixels = part.pixels()

    def label(other: Method) -> np.ndarray:
        if part.target.labels_rows:  # the colours are scaled to the radius
            return part.pixels(other).clusters()[pixels.lattice > 0]
        labels = part.target.cluster(replace(pixels, method=other))
        if other.count_parameter and labels.any():  # as in a run, noise joins the nearest core
            labels = labels.ravel()[nearest_sites(labels > 0, pixels.spacing)[1]]
        return labels[pixels.lattice > 0]

    marked = part.method
    note = "These are the method's clusters of pixels, before small ones are joined or dropped."
    if marked.takes_n_clusters and not marked.given_n_clusters and pixels.lattice.any():
        # A run does not go by the gap in the scores: it cuts finely, and then joins the pieces.
        found = segment(part.image, marked, mask=part.mask, settings=part.settings).n_clusters
        marked = marked.replace(n_clusters=found or None)
        note = (
            "The mark is at the number that a run finds, by cutting finely and joining the pieces. "
            "A number that you set is cut at once, so outlines may differ."
        )
    settings = part.settings.reusing("sizes")
    notes = part.notes if part.target.labels_rows else (*part.notes, note)
    return ChartData(pixels.coordinates, pixels.weights, label, marked, settings, notes)


_CHARTS: dict[ChartName, Callable[[ChartData], Chart]] = {
    "k-distances": charts.KDistanceChart,
    "stability": charts.StabilityChart,
    "clusters by radius": charts.RadiusChart,
    "condensed tree": charts.CondensedTreeChart,
    "cluster sizes": charts.SizeChart,
    "decision graph": charts.DecisionChart,
    "scores": charts.ScoreChart,
    "link lengths": lambda data: charts.DecisionChart(data, data.link_limit_name),
    "reachability": charts.ReachabilityChart,
    "dendrogram": charts.DendrogramChart,
}
