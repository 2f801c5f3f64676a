"""The forms in which a caller may give the spots to count: a channel, labels or points."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_density.io.images import is_image, read_pixels
from napari_density.model.image_result import ImageResult
from napari_density.model.picture import Picture
from napari_density.pipeline.measuring.spots import FOUND_IN, spots_from_labels, spots_from_points


def take_given_spots(options: dict[str, Any]) -> Any:
    """Remove from `options` the spots that are data, and so no part of the settings."""
    spots = options.get("spots")
    is_file = isinstance(spots, str) and is_image(spots) and Path(spots).exists()
    is_channel = isinstance(spots, int | np.integer | str | None) and not is_file
    return None if is_channel else options.pop("spots")


def as_spot_table(objects: pd.DataFrame, channel: int | None) -> pd.DataFrame:
    """The table of a search for spots, cut down to the columns that given spots have."""
    kept = "^(label|frame|centroid_.|area|volume|equivalent_diameter|(mean|total|max)_intensity.*)$"
    table = objects.filter(regex=kept).rename(columns={"label": "spot"})
    table.attrs[FOUND_IN] = channel
    return table


def given_spot_table(spots: Any, image: Picture) -> pd.DataFrame:
    """The table of spots that were found elsewhere."""
    if isinstance(spots, str | PathLike):
        spots = read_pixels(spots)
    elif isinstance(spots, ImageResult):
        spots = spots.labels
    if not isinstance(spots, pd.DataFrame) and getattr(spots, "shape", None) == image.label_shape:
        return spots_from_labels(image, Picture(spots, image.label_axes))
    return spots_from_points(image, spots)
