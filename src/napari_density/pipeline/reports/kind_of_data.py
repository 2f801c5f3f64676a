"""Telling points from an image, for the calls that take either."""

from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from napari_density.io.images import is_image
from napari_density.model.picture import Picture
from napari_density.model.point_table import PointTable

_NARROWEST_IMAGE = 16  # columns; a narrower array is a list of points


def is_points(data: Any) -> bool:
    """Whether `data` is for `cluster` rather than for `segment`."""
    if isinstance(data, str | PathLike):
        return not is_image(data)
    if isinstance(data, PointTable | pd.DataFrame | Picture):
        return not isinstance(data, Picture)
    shape = np.shape(data if hasattr(data, "shape") else np.asarray(data, object))
    return len(shape) < 2 or (len(shape) == 2 and shape[1] < _NARROWEST_IMAGE)
