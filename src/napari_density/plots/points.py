"""Points coloured by their cluster."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from napari_density.model.point_result import PointResult
from napari_density.model.point_table import PointTable
from napari_density.model.results import counted
from napari_density.plots.theme import CLUSTER_COLOURS, GREY, Theme, panels, titled

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_DRAWN = 500_000
_INCHES = 7.0, 7.0
_DOT_SIZES = 0.5, 5.0  # typographic points
_INK = 170  # a dot's width times the root of their number, in a plot of the full size


def result_figures(result: PointResult) -> dict[str, Figure]:
    """The figures that are saved with a result, by their names."""
    found = f"{counted(result.n_clusters, 'cluster')}, {result.noise_share:.0%} noise"
    heading = f"{found} ({', '.join(filter(None, [result.method.title, result.chosen]))})"
    return {"plot": point_figure(result.points, result.labels, heading)}


def point_figure(points: PointTable, labels: np.ndarray, title: str) -> Figure:
    """One plot of all points."""
    theme = Theme()
    figure, (axes,) = panels(theme, None, 1, 1, _INCHES)
    draw_points(axes, theme, points, labels, title)
    return figure


def draw_points(
    axes: Axes, theme: Theme, points: PointTable, labels: np.ndarray, title: str, ink: float = 1.0
) -> None:
    """The last two coordinates, with y downwards as napari shows it. Noise is grey."""
    step = 1 + len(points) // _MOST_DRAWN
    x, labels = points.coordinates[::step, -1], labels[::step]
    flat = len(points.axes) == 1
    y = labels if flat else points.coordinates[::step, -2]
    y_title = "label" if flat else titled(points.axes[-2], points.unit)
    theme.style(axes, title, titled(points.axes[-1], points.unit), y_title)
    size = float(np.clip(ink * _INK / np.sqrt(len(x) + 1), *_DOT_SIZES))
    # One line of markers for each colour draws many times as fast as a scatter plot.
    shade = np.where(labels > 0, (labels - 1) % len(CLUSTER_COLOURS) + 1, 0)
    for index, colour in enumerate((GREY, *CLUSTER_COLOURS)):
        own = shade == index
        look = {"ms": size, "alpha": 1.0} if index else {"ms": size * 0.8, "alpha": 0.5}
        axes.plot(x[own], y[own], "o", color=colour, mew=0, rasterized=True, **look)  # type: ignore[arg-type]
    axes.margins(0.02)
    if not flat:
        axes.set_aspect("equal", "datalim")
        axes.invert_yaxis()
