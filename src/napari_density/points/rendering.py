"""A super-resolution image of points: their histogram in y and x, blurred by their precision."""

from typing import NamedTuple

import numpy as np

from napari_density.model.point_table import PointTable

_STRAY_SHARE = 0.001
_LEAST_BLUR, _MOST_BLUR = 0.7, 4.0  # pixels
_WHITE_QUANTILE = 0.9  # of the pixels that hold a point


class Rendering(NamedTuple):
    """Pixel (i, j) is centred on `origin + pixel * (i, j)`, and holds a number of points."""

    image: np.ndarray
    origin: np.ndarray
    pixel: float
    white: float
    """A value to show at full brightness, which beads and the densest spots exceed."""


def render(points: PointTable, longest_side: int) -> Rendering | None:
    """None unless the points spread over a plane. Rows far outside the field are left out."""
    from scipy.ndimage import gaussian_filter

    plane = np.ascontiguousarray(points.coordinates[:, -2:].T)  # rows of y and x are far quicker
    plane = _where(plane, np.isfinite(plane))
    if len(plane) < 2 or not plane.size:
        return None
    ends = [_STRAY_SHARE, 1 - _STRAY_SHARE]
    low, high = np.quantile(plane, ends, axis=1, method="nearest", keepdims=True)
    if not (margin := (high - low).max() / 2):
        return None
    plane = _where(plane, (plane >= low - margin) & (plane <= high + margin))
    origin = plane.min(axis=1)
    span = plane.max(axis=1) - origin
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


def _where(plane: np.ndarray, passes: np.ndarray) -> np.ndarray:
    """The points whose y and x both pass."""
    return plane if passes.all() else plane.compress(passes.all(axis=0), axis=1)
