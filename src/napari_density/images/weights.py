"""The foreground as weighted points, and a method suited to them. Lengths are in diameters."""

import numpy as np

from napari_density.images.filters import blurred, box_maximum
from napari_density.images.foreground import Foreground
from napari_density.images.pieces import connected_pieces
from napari_density.images.pixels import WeightedPixels
from napari_density.images.resampling import thinned
from napari_density.methods.base import Method
from napari_density.methods.hdbscan import HDBSCAN
from napari_density.methods.lattice import has_lattice_path
from napari_density.methods.scale import Scale
from napari_density.model.image_options import ImageOptions
from napari_density.neighbours.lattice import lattice_count

# A neighbourhood's radius, and the mean weight in one at the rim of an object's core.
_RADIUS, _FULLNESS = 0.2, 0.5
# A method that counts in a ball needs a small one, or it links cores across their neck.
_BALL_RADIUS, _BALL_FULLNESS = 0.125, {2: 0.68, 3: 0.55}
_SMALLEST_CORE = 0.25
_RIDGE_REACH, _RIDGE_BLUR = 0.4, 0.15
_CORE_WEIGHT = 0.55
_POINTS_ACROSS = 14


def method_for_objects(method: Method, options: ImageOptions, spacing: tuple[float, ...]) -> Method:
    """The method with its unset parameters suited to objects. `spacing` is of the long axes."""
    assert options.diameter
    counts_in_ball = bool(method.radius_parameter and method.count_parameter)
    share = (_BALL_RADIUS if counts_in_ball else _RADIUS) * 2 ** (0.5 - options.splitting)
    radius, fullness = max(share * options.diameter, min(spacing)), _FULLNESS
    if counts_in_ball:
        radius = method.own_radius or radius
        fullness = _BALL_FULLNESS[max(2, len(spacing))]
    count = fullness * lattice_count(radius, spacing)
    smallest = _FULLNESS * lattice_count(_SMALLEST_CORE * options.diameter / 2, spacing)
    if isinstance(method, HDBSCAN):  # or small cores would have no density
        count = min(count, method.min_cluster_size or smallest)
    # Small and faint objects are judged afterwards, by their size in pixels.
    lenient = {"min_density": 0.0, "min_cluster_size": 1} if "min_density" in dict(method) else {}
    return method.filled(**lenient).at_scale(Scale(radius, count, smallest))


def weigh(
    found: Foreground, diameter: float, spacing: tuple[float, ...], method: Method
) -> WeightedPixels:
    """A pixel weighs more the deeper and brighter it is, up to about 1 in any object's middle.

    A method that has to search for neighbours gets only the cores, and of wide objects only every
    n-th pixel, n times as heavy.
    """
    weights = found.height(0.5)
    ridge = box_maximum(weights, _RIDGE_REACH * diameter, spacing)
    np.divide(weights, blurred(ridge, _RIDGE_BLUR * diameter, spacing), weights, where=found.mask)
    if has_lattice_path(method):
        return WeightedPixels(weights, spacing, method)
    steps = [
        int(np.clip(round(diameter / size / _POINTS_ACROSS), 1, max(1, length // _POINTS_ACROSS)))
        for size, length in zip(spacing, weights.shape, strict=True)
    ]
    weights = thinned(weights * (weights >= _CORE_WEIGHT), steps) * np.float32(np.prod(steps))
    spacing = tuple(size * step for size, step in zip(spacing, steps, strict=True))
    if "n_clusters" in dict(method):  # a gap in its scores would count clumps, not objects
        density = blurred(weights, _RADIUS / 2 * diameter, spacing)
        peaks = (density >= box_maximum(density, _RADIUS * diameter, spacing)) & (weights > 0)
        method = method.filled(n_clusters=max(1, connected_pieces(peaks)[0].max().item()))
    return WeightedPixels(weights, spacing, method)
