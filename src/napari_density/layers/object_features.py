"""The features of a Labels or Points layer as a table of objects, and their classes put back."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from napari.layers import Labels, Layer
from napari.utils.colormaps.standardize_color import transform_color

from napari_density.io.figures import CLUSTER_COLOURS, GREY
from napari_density.layers.colouring import colouring_of
from napari_density.layers.updating import recolour

_CLASS_COLUMN = "napari_density_class_column"
"""The key in a layer's metadata that names the column which we added."""
_IDENTITIES = {"index", "label", "frame", "spot"}


def objects_of(layer: Layer) -> pd.DataFrame:
    """A row for each object, under its position in the features. The background's is left out."""
    features = layer.features.reset_index(drop=True).rename(columns=str)
    features = features.drop(columns=layer.metadata.get(_CLASS_COLUMN, []), errors="ignore")
    return features[_ids(features) != 0] if isinstance(layer, Labels) else features


def measurements_of(layer: Layer) -> list[str]:
    """The columns that can be clustered by."""
    return [name for name in objects_of(layer).select_dtypes("number") if name not in _IDENTITIES]


def add_classes(layer: Layer, objects: pd.DataFrame, classes: np.ndarray) -> str:
    """Add the classes as a feature, and give its name. No column of the user's is replaced."""
    name = "class"
    while name in objects:
        name = f"new {name}"
    column = np.zeros(len(layer.features), int)
    column[objects.index] = classes
    layer.features = layer.features.assign(**{name: column})
    layer.metadata[_CLASS_COLUMN] = name
    return name


def colour_by_class(layer: Layer, objects: pd.DataFrame, classes: np.ndarray) -> Callable[[], None]:
    """Show each object in its class's colour in the plot. Returns the call that undoes this."""
    shades = np.where(classes > 0, (classes - 1) % len(CLUSTER_COLOURS) + 1, 0)
    colours = transform_color([GREY, *CLUSTER_COLOURS])[shades]
    if isinstance(layer, Labels):
        colouring = colouring_of(layer)
        colouring.by_class(layer, dict(zip(_ids(objects).tolist(), colours, strict=True)))
        return lambda: colouring.by_class(layer, None)
    face, border = layer.face_color.copy(), layer.border_color.copy()
    recolour(layer, colours)

    def undo() -> None:
        if len(layer.data) == len(face):
            layer.face_color, layer.border_color = face, border

    return undo


def _ids(features: pd.DataFrame) -> np.ndarray:
    """napari finds a label's row by the column `index`, and without one by its position."""
    return np.asarray(features.get("index", features.index))
