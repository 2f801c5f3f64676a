"""The figures of a result: points or rows in their colours, a rendered image, and the curves."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from napari_density.io.figures import BLUE, CLUSTER_COLOURS, GREY, ORANGE, Theme, add_unit, panels
from napari_density.model.errors import InputError
from napari_density.model.point_result import SIGNIFICANCE, Dwell, FeatureResult, PointResult
from napari_density.model.point_table import PointTable
from napari_density.model.units import format_length, is_length
from napari_density.points.sampling import drop_strays

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_CURVE_INCHES, _FIELD_INCHES, _SCATTER_INCHES = (4.4, 3.6), (7.0, 7.0), (5.5, 4.5)
_MOST_DRAWN, _MOST_SHOWN = 500_000, 24  # dots, and rows or columns of a heat map
_RENDERED_SIDE = 1600
_OVER_IMAGE = 0.4  # of the ink, so that the image shows between the dots
_DOT_SIZES = 0.5, 5.0  # typographic points
_INK = 170  # a dot's width times the root of their number, in a plot of the full size

_STRAY_SHARE = 0.001
_LEAST_BLUR, _MOST_BLUR = 0.7, 4.0  # pixels
_WHITE_QUANTILE = 0.9  # of the pixels that hold a point


def put_legend_below(axes: Axes, theme: Theme, columns: int = 2) -> None:
    """A legend under the axis title, however high the plot is."""
    from matplotlib.transforms import ScaledTranslation

    figure = axes.get_figure(root=True)
    below = axes.transAxes + ScaledTranslation(0, -0.42, figure.dpi_scale_trans)  # type: ignore[union-attr]
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
    theme.legend(axes, ncols=columns, columnspacing=1, handlelength=1.4, borderaxespad=0, **place)


def plot_pairs(
    table: pd.DataFrame, unit: str | None, theme: Theme, figure: Figure | None = None
) -> Figure:
    """g and H, for each pair of channels that the table holds."""
    figure, plots = panels(theme, figure, 2, 2, _CURVE_INCHES)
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
        put_legend_below(axes, theme)
    plots[0].set_ylim(bottom=0)
    return figure


def plot_survival(dwell: Dwell, theme: Theme, figure: Figure | None = None) -> Figure:
    """The share of visits that last longer than each time, with its band and the fit."""
    figure, (axes,) = panels(theme, figure, 1, 1, _CURVE_INCHES)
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
    put_legend_below(axes, theme)
    return figure


def plot_result(result: PointResult | FeatureResult) -> dict[str, Figure]:
    """The figures that are saved with a result, by their names."""
    if isinstance(result, FeatureResult):
        return {"plot": plot_features(result)}
    figures = {"plot": plot_clusters(result)}
    if result.dwell:
        figures["survival"] = plot_survival(result.dwell, Theme())
    if result.pair_correlation is not None:
        unit = result.settings.unit
        figures["pair_correlation"] = plot_pairs(result.pair_correlation, unit, Theme())
    return figures


def plot_clusters(result: PointResult) -> Figure:
    """The clusters in their colours: over a rendered image for localisations, else among noise."""
    theme, points = Theme(), result.points
    figure, (axes,) = panels(theme, None, 1, 1, _FIELD_INCHES)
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
        put_legend_below(axes, theme)
    return figure


def _draw_rendering(axes: Axes, rendering: Rendering, unit: str | None) -> None:
    """The image under whatever is drawn, and a scale bar of a round length in its corner."""
    from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

    image, origin, pixel, white = rendering
    top, left = origin - pixel / 2
    bottom, right = origin + pixel * (np.array(image.shape) - 0.5)
    axes.imshow(image, "gray", vmin=0, vmax=white, extent=(left, right, bottom, top), zorder=0)
    axes.set_aspect("equal", "box")
    axes.set(xlim=(left, right), ylim=(bottom, top))
    decade = 10 ** np.floor(np.log10((right - left) / 4))
    length = max(step * decade for step in (1, 2, 5) if step * decade <= (right - left) / 4)
    is_long = unit == "nm" and length >= 1000
    text = format_length(length / 1000, "µm") if is_long else format_length(length, unit)
    thickness = max(right - left, bottom - top) / 150
    look = {"color": "white", "size_vertical": thickness, "label_top": True, "sep": 3, "pad": 0.3}
    bar = AnchoredSizeBar(axes.transData, length, text, "lower right", borderpad=0.6, **look)
    bar.patch.set(facecolor="black", edgecolor="none", alpha=0.6)
    axes.add_artist(bar)


def draw_points(
    axes: Axes, theme: Theme, points: PointTable, labels: np.ndarray, title: str, ink: float = 1.0
) -> None:
    """The last two coordinates, with y downwards as napari shows it. Noise is grey."""
    x, flat = points.coordinates[:, -1], len(points.axes) == 1
    y_title = "label" if flat else add_unit(points.axes[-2], points.unit)
    theme.style(axes, title, add_unit(points.axes[-1], points.unit), y_title)
    _draw_dots(axes, x, labels if flat else points.coordinates[:, -2], labels, ink)
    axes.margins(0.02)
    if not flat:
        axes.set_aspect("equal", "datalim")
        axes.invert_yaxis()


def _draw_dots(axes: Axes, x: np.ndarray, y: np.ndarray, labels: np.ndarray, ink: float) -> float:
    """Their size. One line of markers for each colour draws far faster than a scatter plot."""
    step = 1 + len(labels) // _MOST_DRAWN
    size = float(np.clip(ink * _INK / np.sqrt(len(x) / step + 1), *_DOT_SIZES))
    shade = np.where(labels > 0, (labels - 1) % len(CLUSTER_COLOURS) + 1, 0)
    for index in np.unique(shade):
        own, colour = np.flatnonzero(shade == index)[::step], (GREY, *CLUSTER_COLOURS)[index]
        ms, alpha = (size, 1) if index else (size * 0.8, 0.5)
        axes.plot(x[own], y[own], "o", color=colour, ms=ms, mew=0, alpha=alpha, rasterized=True)
    return size


def plot_features(
    result: FeatureResult,
    x: str | None = None,
    y: str | None = None,
    theme: Theme | None = None,
    figure: Figure | None = None,
) -> Figure:
    """A scatter plot of two clustered columns, "PC 1" or "PC 2".

    Unset, two columns are shown as they are, and more by their principal components.
    """
    theme, columns = theme or Theme(), result.values.assign(**result.components)
    usual = list(result.values if result.values.shape[1] == 2 else result.components)
    x, y = x or usual[0], y or usual[1]
    if lacking := [name for name in (x, y) if name not in columns]:
        raise InputError(f"{lacking[0]!r} cannot be plotted. Choose from: {', '.join(columns)}.")
    figure, (axes,) = panels(theme, figure, 1, 1, _SCATTER_INCHES)
    theme.style(axes, result.chosen, x, y)
    size = _draw_dots(axes, columns[x].to_numpy(), columns[y].to_numpy(), result.labels, 1.0)
    if 0 < result.n_clusters <= len(CLUSTER_COLOURS):
        for dots, label in zip(axes.lines, np.unique(result.labels), strict=False):
            dots.set_label(
                f"class {label} {result.names.get(label, '')}".strip() if label else "noise"
            )
        theme.legend(axes, markerscale=5 / size, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def plot_profiles(result: FeatureResult, theme: Theme, figure: Figure | None = None) -> Figure:
    """A heat map of the first classes' means, in the columns that tell them apart most."""
    scores = (result.scaled - result.scaled.mean()) / result.scaled.std()
    means = scores.groupby(result.labels).mean().loc[1:_MOST_SHOWN].fillna(0)
    means = means.loc[:, means.std(ddof=0).rank(method="first", ascending=False) <= _MOST_SHOWN]
    figure, (axes,) = panels(theme, figure, 1, 1, _SCATTER_INCHES)
    theme.style(axes, x="class")
    if not means.empty:
        image = axes.imshow(means.T, "RdBu_r", vmin=-2, vmax=2, aspect="auto")
        names = [result.names.get(label, label) for label in means.index]
        axes.set_xticks(range(len(names)), names, rotation=90, parse_math=False)
        axes.set_yticks(range(means.shape[1]), means.columns, parse_math=False)
        theme.style(figure.colorbar(image, location="top").ax, x="deviations from the mean")
    return figure


class Rendering(NamedTuple):
    """Pixel (i, j) is centred on `origin + pixel * (i, j)`, and holds a number of points."""

    image: np.ndarray
    origin: np.ndarray
    pixel: float
    white: float
    """A value to show at full brightness, which beads and the densest spots exceed."""


def render(points: PointTable, longest_side: int) -> Rendering | None:
    """None unless the points spread over a plane. Rows far outside the field are left out."""
    plane = points.coordinates[:, -2:]
    plane = drop_strays(plane.compress(np.isfinite(plane[:, 0] + plane[:, -1]), 0), _STRAY_SHARE)
    plane = np.ascontiguousarray(plane.T)  # rows of y and x are far quicker
    if len(plane) < 2 or not plane.size or not (span := np.ptp(plane, axis=1)).any():
        return None
    origin = plane.min(axis=1)
    known = np.empty(0) if points.precision is None else points.precision[points.precision > 0]
    precision = float(np.median(known)) if len(known) else 0.0
    # Without a precision, a share of the spacing keeps single points visible.
    blur = precision or span.max() / plane.shape[1] ** 0.5 / 8
    pixel = float(max(span.max() / (longest_side - 1), min(blur, span.max() / 20) / _MOST_BLUR))
    cells = tuple(np.rint((plane - origin[:, None]) / pixel).astype(np.intp))
    shape = tuple(int(along.max()) + 1 for along in cells)
    counts = np.bincount(np.ravel_multi_index(cells, shape), minlength=np.prod(shape))
    counts = counts.reshape(shape).astype(np.float32)
    image = gaussian_filter(counts, np.clip(blur / pixel, _LEAST_BLUR, _MOST_BLUR), mode="constant")
    return Rendering(image, origin, pixel, float(np.quantile(image[counts > 0], _WHITE_QUANTILE)))
