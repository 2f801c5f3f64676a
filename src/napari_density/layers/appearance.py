"""How results look, and what their layers carry."""

import colorsys
from typing import Any

import numpy as np
import pandas as pd
from napari.utils import CyclicLabelColormap

from napari_density.layers.place import Place
from napari_density.model.results import Result

LayerData = tuple[Any, dict[str, Any], str]
"""napari's LayerDataTuple."""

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


def cluster_colours(labels: np.ndarray) -> np.ndarray:
    """The RGBA of each label: that of our Labels layers, and grey for noise."""
    colours = _PALETTE[(labels - 1) % len(_PALETTE)]
    colours[labels == 0] = NOISE_COLOUR
    return colours


def carried(result: Result) -> dict[str, Any]:
    """The metadata of a result's layers."""
    known = {"table": result.table, "settings": result.settings, "summary": result.summary}
    if (visits := getattr(result, "visits", None)) is not None:
        known["visits"] = visits
    return {MADE_HERE: "result", **known}


def labels_layer(
    labels: Any, name: str, place: Place, result: Result | None = None, opacity: float = OPACITY
) -> LayerData:
    """A Labels layer at `place`, with the table of `result` as its features."""
    keywords = {
        "name": name,
        "opacity": opacity,
        "colormap": CyclicLabelColormap(colors=np.vstack([np.zeros(4), _PALETTE])),
        "metadata": carried(result) if result else {MADE_HERE: "result"},
        **place.keywords(),
    }
    if result:
        keywords["features"] = label_features(result.table)
    return labels, keywords, "labels"


def label_features(table: pd.DataFrame) -> pd.DataFrame:
    """napari finds a label's row by the column `index`, and wants one for the background."""
    if not table["label"].is_unique:  # ids that recur from frame to frame have no one row
        return pd.DataFrame()
    ids = np.r_[0, table["label"]].astype(np.int64)
    rows = table.drop(columns="label").set_axis(ids[1:]).reindex(ids).reset_index(drop=True)
    return pd.concat([pd.DataFrame({"index": ids, "label": ids}), rows], axis=1)
