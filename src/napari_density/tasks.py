"""The kinds of work by name, and which one some data are for."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_density.images.task import Measuring, Segmenting
from napari_density.model.errors import InputError
from napari_density.model.picture import Picture
from napari_density.model.point_table import PointTable
from napari_density.model.settings import Settings
from napari_density.points.task import Clustering
from napari_density.running.plan import load_settings
from napari_density.running.task import Task

SEGMENT, MEASURE, CLUSTER = Segmenting(), Measuring(), Clustering()
TASKS: dict[str, Task[Any]] = {task.name: task for task in (SEGMENT, MEASURE, CLUSTER)}

_MOST_AXES, _NARROWEST_IMAGE = 3, 16  # columns
_TALLEST_IMAGE = 50  # times its width


def find_task(data: object, keywords: Mapping[str, object]) -> Task[Any]:
    """For the calls that take an image or points: by the data's type, else by what is asked."""
    if isinstance(data, str | PathLike):
        return SEGMENT if SEGMENT.accepts(Path(data)) else CLUSTER
    if isinstance(data, PointTable | pd.DataFrame | Picture):
        return SEGMENT if isinstance(data, Picture) else CLUSTER
    array: Any = data if hasattr(data, "shape") else np.asarray(data, object)
    if len(array.shape) != 2:
        return SEGMENT if len(array.shape) > 2 else CLUSTER
    given = {name: value for name, value in keywords.items() if value is not None}
    if isinstance(saved := given.get("settings"), str | PathLike | Settings):
        return CLUSTER if load_settings(saved).task == CLUSTER.name else SEGMENT
    for task, other in ((SEGMENT, CLUSTER), (CLUSTER, SEGMENT)):
        if given.keys() & task.keywords - other.keywords:
            return task
    rows, columns = array.shape
    if columns > _MOST_AXES and array.dtype.kind in "bu":  # as a camera's pixels are
        return SEGMENT
    if columns >= _NARROWEST_IMAGE and rows > _TALLEST_IMAGE * columns:
        raise InputError(
            f"An array of shape {array.shape} could be an image or {rows:,} points. For an image "
            "give axes='YX', and for points wrap it in a PointTable."
        )
    return SEGMENT if columns >= _NARROWEST_IMAGE else CLUSTER
