"""Hiding some of the clusters in a result's layer, and showing them again."""

from typing import Any

import dask.array as da
import numpy as np
from napari.layers import Labels, Layer, Points

from napari_density.layers.appearance import LayerData, cluster_colours
from napari_density.layers.updating import recolour


class Hider:
    """Remembers what one layer held before clusters were hidden in it."""

    def __init__(self, made: LayerData) -> None:
        data, keywords, _ = made
        self._placed = keywords.get("shown", ())
        """Of points, those that lie somewhere; the others are never shown."""
        colours = keywords.get("face_color")
        self._opacities = colours[:, -1].copy() if isinstance(colours, np.ndarray) else np.ones(0)
        self._lazy = None if isinstance(data, np.ndarray) else data
        self._hiding = False
        self._covered: tuple[np.ndarray, np.ndarray] | None = None

    def hide(self, layer: Layer, hidden: np.ndarray) -> None:
        """Show all but the ids in `hidden`; 0 among them hides the noise among points."""
        clusters = hidden[hidden > 0]
        if isinstance(layer, Points):
            self._hide_points(layer, hidden)
        elif len(clusters) or self._hiding:
            if self._lazy is None:
                self._cover(layer, clusters)
            else:
                layer.data = _lazily_without(self._lazy, clusters)
        self._hiding = bool(len(clusters))

    def _hide_points(self, points: Points, hidden: np.ndarray) -> None:
        """napari 0.10 heeds `shown` only where it slices, so hidden points are made clear too."""
        labels = points.features["label"].to_numpy()
        shown = ~np.isin(labels, hidden)
        if len(self._placed) == len(shown):  # the user may have added or deleted points
            shown &= self._placed
        if not np.array_equal(points.shown, shown):
            colours = points.face_color.copy()
            as_made = len(self._opacities) == len(shown)
            colours[:, -1] = shown * (
                self._opacities if as_made else cluster_colours(labels)[:, -1]
            )
            with points.events.set_data.blocker():  # the colours redraw them anyway
                points.shown = shown
            recolour(points, colours)

    def _cover(self, layer: Labels, clusters: np.ndarray) -> None:
        """Set pixels to 0 and remember them, so that what the user paints meanwhile stays."""
        data = layer.data
        if self._covered is not None:
            (where, values), self._covered = self._covered, None
            if where.shape == data.shape:
                data[where] = np.where(data[where] == 0, values, data[where])
        if len(clusters):
            where = np.isin(data, clusters)
            self._covered = where, data[where]
            data[where] = 0
        layer.refresh()


def _lazily_without(data: Any, hidden: np.ndarray) -> Any:
    if isinstance(data, list):
        return [_lazily_without(level, hidden) for level in data]
    if not len(hidden):
        return data
    return da.map_blocks(lambda block: np.where(np.isin(block, hidden), 0, block), data)
