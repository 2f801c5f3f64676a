"""One label for each object: weigh the foreground, cluster it, and tidy the clusters."""

import numpy as np

from napari_density.images.filters import blurred, box_maximum, depth_in
from napari_density.images.foreground import (
    BACKGROUND_REACH,
    Foreground,
    background_of,
    cleaned,
    find_foreground,
    is_hazy,
)
from napari_density.images.pieces import connected_pieces, joined_at_wide_necks, renumbered
from napari_density.images.pixels import WeightedPixels
from napari_density.images.sample import Block
from napari_density.images.signal import signal_of
from napari_density.methods.base import Method
from napari_density.methods.lattice import cluster_lattice, has_lattice_path
from napari_density.methods.scale import Scale
from napari_density.model.image_options import ImageOptions
from napari_density.model.progress import stage
from napari_density.neighbours.lattice import lattice_count

REACH = 2 * BACKGROUND_REACH + 0.5
"""How many diameters away a pixel can still sway a label."""
_RADIUS = 0.2  # of a neighbourhood, in diameters
_FULLNESS = 0.5  # the mean weight in a neighbourhood at the rim of an object's core
_SMALLEST_CORE = 0.25
_BRIGHTNESS_POWER = 0.5
_RIDGE_REACH, _RIDGE_BLUR = 0.4, 0.15
_NECK, _NECK_BLUR, _NECK_POWER = 0.88, 0.07, 0.35
_PALE, _RIM = 0.55, 0.2
_HAZY_NECK = 0.82
_FAINT, _FAINT_POWER = 0.35, 1.0
_DEBRIS, _DEBRIS_POWER = 0.125, 0.5
_USUAL = 0.8
_CORE = 0.45
_BALL_RADIUS, _BALL_FULLNESS = 0.125, {2: 0.68, 3: 0.55}
_POINTS_ACROSS = 14


def method_for_objects(method: Method, options: ImageOptions, spacing: tuple[float, ...]) -> Method:
    """The method with its unset parameters suited to objects. `spacing` is of the long axes."""
    assert options.diameter
    counts_in_ball = bool(method.radius_parameter and method.count_parameter)
    share = (_BALL_RADIUS if counts_in_ball else _RADIUS) * 2 ** (0.5 - options.splitting)
    radius, fullness = max(share * options.diameter, min(spacing)), _FULLNESS
    if counts_in_ball:
        radius = dict(method)[method.radius_parameter] or radius
        fullness = _BALL_FULLNESS[max(2, len(spacing))]
    count = fullness * lattice_count(radius, spacing)
    smallest = _FULLNESS * lattice_count(_SMALLEST_CORE * options.diameter / 2, spacing)
    # Small and faint objects are judged afterwards, by their size in pixels.
    lenient = {"min_density": 0.0, "min_cluster_size": 1} if "min_density" in dict(method) else {}
    return method.filled(**lenient).at_scale(Scale(radius, count, smallest))


def weigh(
    block: Block, options: ImageOptions, method: Method
) -> tuple[WeightedPixels, Foreground, np.ndarray]:
    """The points to cluster, the foreground that they come from, and each pixel's depth in it.

    A pixel weighs more the deeper and brighter it is, up to about 1 in the middle of any object.
    """
    diameter, spacing = options.diameter, block.spacing
    assert diameter and options.smoothing is not None
    signal = cleaned(signal_of(block, options), diameter, spacing)
    background = background_of(signal, options, spacing)
    found = find_foreground(signal, background, options, spacing, block.usable())
    depth = np.minimum(depth_in(found.mask, spacing) / np.float32(diameter), np.float32(REACH))
    weights = depth * _brightness(found) ** np.float32(_BRIGHTNESS_POWER)
    ridge = blurred(
        box_maximum(weights, _RIDGE_REACH * diameter, spacing), _RIDGE_BLUR * diameter, spacing
    )
    np.divide(weights, ridge, out=weights, where=found.mask)

    if not has_lattice_path(method):
        weights *= weights >= _CORE
    steps = _steps(method, diameter, block)
    if max(steps) > 1:
        weights = weights[:: steps[0], :: steps[1], :: steps[2]] * np.float32(np.prod(steps))
        spacing = tuple(size * step for size, step in zip(spacing, steps, strict=True))
    return WeightedPixels(weights, spacing, method), found, depth


def label_objects(block: Block, options: ImageOptions, method: Method) -> np.ndarray:
    """The objects of one block, numbered from 1 in row order."""
    assert options.diameter
    with stage("Finding the foreground", 0.0, 0.45):
        pixels, found, depth = weigh(block, options, method)
    with stage("Clustering pixels", 0.45, 0.8):
        clusters = np.zeros(block.shape, np.int32)
        steps = _steps(method, options.diameter, block)
        clusters[:: steps[0], :: steps[1], :: steps[2]] = cluster_lattice(
            method, pixels.lattice, pixels.spacing
        )
    with stage("Outlining objects", 0.8, 1.0):
        height = depth * _brightness(found) ** np.float32(_NECK_POWER)
        height = blurred(height, _NECK_BLUR * options.diameter, block.spacing)
        labels = _spread(clusters, found.mask, height)
        if dict(method).get("n_clusters"):  # the user has said how many there are
            return renumbered(labels, np.bincount(labels.ravel()) > 0)
        hazy = is_hazy(options, block.shape)
        neck = np.interp(options.splitting, [0, 0.5, 1], [0.3, _HAZY_NECK if hazy else _NECK, 1.1])
        usual = _pixels_in_ball(options.diameter, block)
        labels = joined_at_wide_necks(connected_pieces(labels)[0], height, neck, usual)
        if hazy:
            labels = connected_pieces(_trimmed(labels, found, depth))[0]
        return renumbered(labels, _are_objects(labels, found, depth, options, block))


def _trimmed(labels: np.ndarray, found: Foreground, depth: np.ndarray) -> np.ndarray:
    """Without each object's pale rim."""
    own, deep, contrast = labels[found.mask], depth[found.mask], found.contrast[found.mask]
    inner = np.bincount(own, contrast * deep) / np.maximum(np.bincount(own, deep), 1e-9)
    labels[found.mask] = own * ((contrast >= _PALE * inner[own]) | (deep > _RIM))
    return labels


def _brightness(found: Foreground) -> np.ndarray:
    return np.maximum(found.contrast, np.float32(max(found.threshold / 4, 1e-9)))


def _steps(method: Method, diameter: float, block: Block) -> list[int]:
    """A method that searches for neighbours gets every n-th pixel of wide objects, but heavier."""
    if has_lattice_path(method):
        return [1, 1, 1]
    return [
        int(np.clip(round(diameter / size / _POINTS_ACROSS), 1, max(1, length // _POINTS_ACROSS)))
        for size, length in zip(block.spacing, block.shape, strict=True)
    ]


def _spread(clusters: np.ndarray, mask: np.ndarray, height: np.ndarray) -> np.ndarray:
    """Clusters flow down into the foreground that the method left as noise."""
    if np.count_nonzero(clusters) in (0, np.count_nonzero(mask)):
        return clusters
    from skimage.segmentation import watershed

    return watershed(-height.squeeze(), clusters.squeeze(), mask=mask.squeeze()).reshape(mask.shape)


def _pixels_in_ball(diameter: float, block: Block) -> float:
    """Of a disc in 2-D. A stack thinner than the ball holds only a slab of it."""
    across = [diameter / size for size in block.spacing]
    if block.shape[0] > 1:
        return np.pi / 6 * min(across[0], 1.5 * block.shape[0]) * across[1] * across[2]
    return np.pi / 4 * across[1] * across[2] if block.shape[1] > 1 else across[2]


def _are_objects(
    labels: np.ndarray, found: Foreground, depth: np.ndarray, options: ImageOptions, block: Block
) -> np.ndarray:
    """For each label, whether it is large enough. The fainter it is, the larger it must be."""
    assert options.diameter and options.contrast and options.min_diameter is not None
    own = labels[found.mask]
    pixels = np.bincount(own, minlength=1)
    detail, contrast = (
        np.bincount(own, values[found.mask], 1) / np.maximum(pixels, 1)
        for values in (found.detail, found.contrast)
    )
    crispness = np.maximum(detail / max(found.threshold, 1e-9), 0)
    brightness = np.clip(contrast / (_USUAL * options.contrast), _FAINT, 1)
    deepest = np.zeros(len(pixels), np.float32)
    np.maximum.at(deepest, own, depth[found.mask])
    plausible = deepest * crispness**_DEBRIS_POWER * brightness**_FAINT_POWER >= _DEBRIS
    return plausible & (pixels >= max(1, _pixels_in_ball(options.min_diameter, block)))
