"""Points coloured by their cluster."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from napari_density.io.figures import CLUSTER_COLOURS, GREY, Theme, add_unit, panels
from napari_density.model.point_result import SIGNIFICANCE, PointResult
from napari_density.model.point_table import PointTable
from napari_density.model.units import format_length, is_length
from napari_density.points.curves import legend_below, pair_figure, survival_figure
from napari_density.points.rendering import Rendering, render

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_DRAWN = 500_000
_INCHES = 7.0, 7.0
_RENDERED_SIDE = 1600
_OVER_IMAGE = 0.4  # of the ink, so that the image shows between the dots
_DOT_SIZES = 0.5, 5.0  # typographic points
_INK = 170  # a dot's width times the root of their number, in a plot of the full size


def result_figures(result: PointResult) -> dict[str, Figure]:
    """The figures that are saved with a result, by their names."""
    figures = {"plot": cluster_figure(result)}
    if result.dwell:
        figures["survival"] = survival_figure(result.dwell, Theme())
    if result.pair_correlation is not None:
        unit = result.settings.unit
        figures["pair_correlation"] = pair_figure(result.pair_correlation, unit, Theme())
    return figures


def cluster_figure(result: PointResult) -> Figure:
    """The clusters in their colours: over a rendered image for localisations, else among noise."""
    theme, points = Theme(), result.points
    figure, (axes,) = panels(theme, None, 1, 1, _INCHES)
    title = f"{result.verdict}\n{', '.join(filter(None, [result.method.title, result.chosen]))}"
    doubtful = result.doubtful[result.labels]
    labels = np.where(doubtful, 0, result.labels)
    localised = result.molecules is not None or (is_length(points.unit) and points.tracks is None)
    if rendering := render(points, _RENDERED_SIDE) if localised else None:
        clustered = PointTable(points.coordinates.compress(labels > 0, axis=0), unit=points.unit)
        draw_points(axes, theme, clustered, labels[labels > 0], title, _OVER_IMAGE)
        _draw_rendering(axes, rendering, points.unit)
    else:
        draw_points(axes, theme, points, labels, title)
    if len(points.axes) > 1 and doubtful.any():
        weak = result.table[result.doubtful[1:]]
        x, y = (weak[f"centre_{axis}"] for axis in points.axes[:-3:-1])
        size = float(np.clip(_INK / np.sqrt(result.n_clusters), 2, 11))
        label = f"cluster that is not significant (p > {SIGNIFICANCE})"
        axes.plot(x, y, "o", mfc="none", mec=GREY, mew=0.7, ms=size, label=label)
        legend_below(axes, theme)
    return figure


def _draw_rendering(axes: Axes, rendering: Rendering, unit: str | None) -> None:
    """The image under whatever is drawn, and a scale bar of a round length in its corner."""
    from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

    image, origin, pixel, white = rendering
    (top, left), (bottom, right) = (
        origin - pixel / 2,
        origin + pixel * (np.array(image.shape) - 0.5),
    )
    axes.imshow(image, "gray", vmin=0, vmax=white, extent=(left, right, bottom, top), zorder=0)
    axes.set_aspect("equal", "box")
    axes.set(xlim=(left, right), ylim=(bottom, top))
    decade = 10 ** np.floor(np.log10((right - left) / 4))
    length = max(step * decade for step in (1, 2, 5) if step * decade <= (right - left) / 4)
    text = (
        format_length(length / 1000, "µm")
        if unit == "nm" and length >= 1000
        else format_length(length, unit)
    )
    thickness = max(right - left, bottom - top) / 150
    look = {"color": "white", "size_vertical": thickness, "label_top": True, "sep": 3, "pad": 0.3}
    bar = AnchoredSizeBar(axes.transData, length, text, "lower right", borderpad=0.6, **look)
    bar.patch.set(facecolor="black", edgecolor="none", alpha=0.6)
    axes.add_artist(bar)


def draw_points(
    axes: Axes, theme: Theme, points: PointTable, labels: np.ndarray, title: str, ink: float = 1.0
) -> None:
    """The last two coordinates, with y downwards as napari shows it. Noise is grey."""
    step = 1 + len(points) // _MOST_DRAWN
    x, labels = points.coordinates[::step, -1], labels[::step]
    flat = len(points.axes) == 1
    y = labels if flat else points.coordinates[::step, -2]
    y_title = "label" if flat else add_unit(points.axes[-2], points.unit)
    theme.style(axes, title, add_unit(points.axes[-1], points.unit), y_title)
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
