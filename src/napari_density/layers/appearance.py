"""How results look and what their layers carry, and colouring them by class, mean or track."""

import colorsys
from collections.abc import Mapping
from typing import Any, Literal, get_args
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from napari.layers import Labels
from napari.utils import Colormap, CyclicLabelColormap, DirectLabelColormap

from napari_density.images.overlay import CHANNEL_COLOURS
from napari_density.layers.place import Place
from napari_density.model.picture import Picture
from napari_density.model.results import Result

LayerData = tuple[Any, dict[str, Any], str]
"""napari's LayerDataTuple."""
ColourBy = Literal["class", "mean", "track"]
"""The first of these that a layer has is the one shown."""

MADE_HERE = "napari_density"
"""The key in a layer's metadata that says what we made it as: "result" or "preview"."""

OPACITY = 0.5
NOISE_COLOUR = (0.5, 0.5, 0.5, 0.6)
_GOLDEN = 0.618034  # steps of this share of the hue circle keep successive ids far apart
_SHADES = ((0.85, 0.95), (0.55, 0.95), (0.9, 0.75))
_PALETTE = np.array(
    [(*colorsys.hsv_to_rgb(i * _GOLDEN % 1, *_SHADES[i % len(_SHADES)]), 1) for i in range(55)],
    np.float32,
)
_CLEAR = 0.0, 0.0, 0.0, 0.0
IN_CLASS, UNCLASSED = (1.0, 0.55, 0.05, 1.0), (0.35, 0.55, 0.8, 1.0)


def colour_clusters(labels: np.ndarray) -> np.ndarray:
    """The RGBA of each label: that of our Labels layers, and grey for noise."""
    colours = _PALETTE[(labels - 1) % len(_PALETTE)]
    colours[labels == 0] = NOISE_COLOUR
    return colours


def colour_tracks(tracks: np.ndarray) -> dict[str, Any]:
    """The keywords with which a Tracks layer gives these ids the colours of `colour_clusters`."""
    return {
        "features": {"colour": ((tracks - 1) % len(_PALETTE) + 0.5) / len(_PALETTE)},
        "colormaps_dict": {"colour": Colormap(_PALETTE, interpolation="zero")},
        "color_by": "colour",
    }


def make_metadata(result: Result) -> dict[str, Any]:
    """The metadata of a result's layers."""
    known = {"table": result.table, "settings": result.settings, "summary": result.summary}
    if (visits := getattr(result, "visits", None)) is not None:
        known["visits"] = visits
    return {MADE_HERE: "result", **known}


def make_labels(
    labels: Any, name: str, place: Place, result: Result | None = None, opacity: float = OPACITY
) -> LayerData:
    """A Labels layer at `place`, with the table of `result` as its features."""
    keywords = {
        "name": name,
        "opacity": opacity,
        "colormap": CyclicLabelColormap(colors=np.vstack([np.zeros(4), _PALETTE])),
        "metadata": make_metadata(result) if result else {MADE_HERE: "result"},
        **place.keywords(),
    }
    if result:
        keywords["features"] = make_features(result.table)
    return labels, keywords, "labels"


def make_features(table: pd.DataFrame) -> pd.DataFrame:
    """napari finds a label's row by the column `index`, and wants one for the background."""
    if not table["label"].is_unique:  # ids that recur from frame to frame have no one row
        return pd.DataFrame()
    ids = np.r_[0, table["label"]].astype(np.int64)
    rows = table.drop(columns="label").set_axis(ids[1:]).reindex(ids).reset_index(drop=True)
    return pd.concat([pd.DataFrame({"index": ids, "label": ids}), rows], axis=1)


class Colouring:
    """What stands in for a layer's own colours for now. Without any part, they return."""

    def __init__(self) -> None:
        self._own: Any = None
        self._colours: dict[str, Mapping[int, object] | None] = dict.fromkeys(get_args(ColourBy))
        self._hidden: dict[int, Any] = {}
        self._ids = np.zeros(0, int)

    def paint(self, layer: Labels, by: ColourBy, colours: Mapping[int, object] | None) -> None:
        """Give these ids these RGBA colours, and all others that of no class."""
        if colours is not self._colours[by]:
            self._colours[by] = colours
            self._apply(layer)

    def hide(self, layer: Labels, hidden: np.ndarray, ids: np.ndarray) -> None:
        """Make some of the layer's `ids` clear."""
        if self._hidden or len(hidden):
            self._hidden, self._ids = dict.fromkeys(hidden.tolist(), _CLEAR), ids
            self._apply(layer)

    def _apply(self, layer: Labels) -> None:
        colours = next((own for own in self._colours.values() if own is not None), None)
        if colours is None and not self._hidden:
            if self._own is not None:
                layer.colormap, self._own = self._own, None
            return
        if self._own is None:
            self._own = layer.colormap
        if colours is None:
            own = self._own.map(self._ids.astype(layer.dtype))
            colours = dict(zip(self._ids.tolist(), own, strict=True))
        by_label: dict[Any, Any] = {None: UNCLASSED, **colours, **self._hidden, 0: _CLEAR}
        layer.colormap = DirectLabelColormap(color_dict=by_label)


def mean_colours(table: pd.DataFrame, image: Picture) -> dict[int, np.ndarray]:
    """The RGBA of each label's mean intensities. Channels are mixed as in a saved overlay."""
    means = np.nan_to_num(table.filter(regex="^mean_intensity").to_numpy(float))
    if image.is_rgb:
        rgb = means / (255 if image.data.dtype == np.uint8 else means.max(initial=1))
    else:
        means = means - (means.min(axis=0) if len(means) > 1 else 0)
        tints = np.ones((1, 3)) if image.n_channels == 1 else CHANNEL_COLOURS
        rgb = means / means.max(axis=0, initial=1e-30) @ np.resize(tints, (image.n_channels, 3))
    rgba = np.column_stack([rgb.clip(0, 1), np.ones(len(rgb))])
    return dict(zip(table["label"].tolist(), rgba, strict=True))


_COLOURINGS: WeakKeyDictionary[Labels, Colouring] = WeakKeyDictionary()


def get_colouring(layer: Labels) -> Colouring:
    return _COLOURINGS.setdefault(layer, Colouring())
