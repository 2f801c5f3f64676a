"""The rows of a table on two of their measurements, coloured by their cluster."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from napari_density.io.figures import CLUSTER_COLOURS, GREY, Theme, panels
from napari_density.model.errors import InputError
from napari_density.model.feature_result import FeatureResult

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_INCHES = 5.5, 4.5
_MOST_DRAWN = 200_000
_INK = 150  # a dot's width in typographic points, times the root of their number


def feature_figure(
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
    figure, (axes,) = panels(theme, figure, 1, 1, _INCHES)
    theme.style(axes, result.chosen, x, y)
    step = 1 + len(columns) // _MOST_DRAWN
    columns, labels = columns[::step], result.labels[::step]
    size = float(np.clip(_INK / np.sqrt(len(labels) + 1), 1, 5))
    shade = np.where(labels > 0, (labels - 1) % len(CLUSTER_COLOURS) + 1, 0)
    for index in np.unique(shade):
        own, colour = columns[shade == index], (GREY, *CLUSTER_COLOURS)[index]
        name = f"class {index}" if index else "noise"
        axes.plot(own[x], own[y], "o", color=colour, ms=size, mew=0, rasterized=True, label=name)
    if 0 < result.n_clusters <= len(CLUSTER_COLOURS):
        theme.legend(axes, markerscale=5 / size, loc="upper left", bbox_to_anchor=(1, 1))
    return figure
