"""Choosing the scale of the clusters from the points."""

from typing import NamedTuple

import numpy as np

from napari_density.methods.scale import Scale
from napari_density.points.sampling import spread_sample
from napari_density.points.window import Window

_SAMPLE = 2000
_COUNT = 8


class Choice(NamedTuple):
    scale: Scale
    clustered: bool


def choose_scale(
    fields: list[np.ndarray], window: Window, radius: float | None, count: float | None
) -> Choice:
    """The median radius that holds a few points."""
    from scipy.spatial import KDTree

    points = max(fields, key=len)
    count = count or _COUNT
    reach = KDTree(points).query(spread_sample(points, _SAMPLE), [min(int(count), len(points))])[0]
    return Choice(
        Scale(radius or float(np.median(reach)) or 1.0, count, count), len(points) > count
    )
