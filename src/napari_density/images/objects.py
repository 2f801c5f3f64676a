"""One label for each object: cluster the weighted foreground, and make the clusters objects."""

import numpy as np

from napari_density.images.filters import blurred
from napari_density.images.foreground import (
    BACKGROUND_REACH,
    Foreground,
    background_of,
    cleaned,
    find_foreground,
    is_hazy,
)
from napari_density.images.measurements import labels_on_border
from napari_density.images.padding import without_padding
from napari_density.images.pieces import (
    connected_pieces,
    contacts,
    joined_at_wide_necks,
    largest_of,
    renumbered,
    spread,
)
from napari_density.images.pixels import WeightedPixels
from napari_density.images.resampling import thinned
from napari_density.images.sample import Block
from napari_density.images.signal import signal_of
from napari_density.images.weights import weigh
from napari_density.methods.base import Method
from napari_density.methods.lattice import cluster_lattice
from napari_density.model.image_options import ImageOptions
from napari_density.model.progress import stage

REACH = 2 * BACKGROUND_REACH + 0.5
"""How many diameters away a pixel can still sway a label."""

_HEIGHT_POWER, _HEIGHT_BLUR = 0.45, 0.075  # of the contrast, and in diameters
# How high a neck must be to join two clusters, at a splitting of 0, 0.5 and 1.
_NECKS, _HAZY_NECKS = (0.3, 0.91, 1.1), (0.3, 0.82, 1.1)
_PALE, _RIM = 0.55, 0.2  # of the object's own contrast, and of the diameter
_SMALL = 0.12  # the depth, in diameters, of an object that smoothing widens much
_USUAL, _FAINT = 0.8, 0.42  # brightness counts between these shares of the usual contrast
_DEBRIS = 0.135  # the least depth, in diameters, of a bright object with just enough detail
_BRIGHT, _CLEAR = 0.5, 3.0  # a small object's peak over the usual contrast, and over the threshold
_FEWEST_PIXELS = 10  # fewer may be hot pixels or grain


def object_pixels(block: Block, options: ImageOptions, method: Method) -> WeightedPixels:
    """The points that `label_objects` clusters."""
    assert options.diameter
    block = without_padding(block, options)
    return weigh(_foreground(block, options), options.diameter, block.spacing, method)


def label_objects(block: Block, options: ImageOptions, method: Method) -> np.ndarray:
    """The objects of one block. Their numbers follow the rows, and may have gaps."""
    assert options.diameter
    with stage("Finding the foreground", 0.0, 0.45):
        block = without_padding(block, options)
        found = _foreground(block, options)
        pixels = weigh(found, options.diameter, block.spacing, method)
    with stage("Clustering pixels", 0.45, 0.8):
        labels = np.zeros(block.shape, np.int32)
        steps = [round(a / b) for a, b in zip(pixels.spacing, block.spacing, strict=True)]
        thinned(labels, steps)[:] = cluster_lattice(pixels.method, pixels.lattice, pixels.spacing)
    with stage("Outlining objects", 0.8, 1.0):
        height = blurred(
            found.height(_HEIGHT_POWER), _HEIGHT_BLUR * options.diameter, block.spacing
        )
        spread(labels, found.mask, height)  # into what the method left as noise
        if not dict(method).get("n_clusters"):  # else the user has said how many there are
            labels = _made_into_objects(labels, found, height, options, block)
        valid = block.valid()  # an invalid pixel is dropped last, so that it cuts no object in two
        return labels if valid is None else labels * valid


def _made_into_objects(
    clusters: np.ndarray, found: Foreground, height: np.ndarray, options: ImageOptions, block: Block
) -> np.ndarray:
    assert options.diameter
    hazy = is_hazy(options, block.shape)
    neck = np.interp(options.splitting, [0, 0.5, 1], _HAZY_NECKS if hazy else _NECKS)
    usual = _pixels_in_ball(options.diameter, block)
    labels = joined_at_wide_necks(connected_pieces(clusters)[0], height, float(neck), usual)
    labels = connected_pieces(_trimmed(labels, found, hazy))[0]
    return renumbered(labels, _are_objects(labels, found, options, block))


def _foreground(block: Block, options: ImageOptions) -> Foreground:
    signal = cleaned(signal_of(block, options), options, block.spacing)
    background = background_of(signal, options, block.spacing)
    return find_foreground(signal, background, options, block.spacing, block.inside)


def _trimmed(labels: np.ndarray, found: Foreground, hazy: bool) -> np.ndarray:
    """Without the pale rim that haze gives every object, and that smoothing gives the smallest."""
    own, deep, contrast = labels[found.mask], found.depth[found.mask], found.contrast[found.mask]
    if hazy:
        inner = np.bincount(own, contrast * deep) / np.maximum(np.bincount(own, deep), 1e-9)
        keep = (contrast >= _PALE * inner[own]) | (deep > _RIM)
    else:
        halves = np.where(largest_of(own, deep) < _SMALL, largest_of(own, contrast) / 2, -np.inf)
        keep = contrast >= halves[own]
    labels[found.mask] = own * keep
    return labels


def _are_objects(
    labels: np.ndarray, found: Foreground, options: ImageOptions, block: Block
) -> np.ndarray:
    """For each label, whether it is an object. The fainter and hazier, the wider it must be."""
    assert options.contrast and options.min_diameter is not None
    own = labels[found.mask]
    pixels = np.bincount(own, minlength=1)
    detail, contrast = (
        np.bincount(own, values[found.mask], 1) / np.maximum(pixels, 1)
        for values in (found.detail, found.contrast)
    )
    crispness = np.sqrt(np.maximum(detail / found.threshold, 0))
    brightness = np.clip(contrast / (_USUAL * options.contrast), _FAINT, 1)
    is_plain = largest_of(own, found.depth[found.mask]) * crispness * brightness >= _DEBRIS
    # However small it is, what stands alone and is nearly as bright as the rest is no debris.
    least = max(_BRIGHT * options.contrast, _CLEAR * found.threshold)
    is_bright = (largest_of(own, found.contrast[found.mask]) > least) & (pixels >= _FEWEST_PIXELS)
    is_bright[labels_on_border(labels, block.inside)] = False  # the tip of something larger
    if (is_bright & ~is_plain).any():
        is_bright[labels.ravel()[np.concatenate(contacts(labels))]] = False
    return (is_plain | is_bright) & (pixels >= _pixels_in_ball(options.min_diameter, block))


def _pixels_in_ball(diameter: float, block: Block) -> float:
    """Of a disc in 2-D. A stack thinner than the ball holds only a slab of it."""
    across = [diameter / size for size in block.spacing]
    if block.shape[0] > 1:
        return np.pi / 6 * min(across[0], 1.5 * block.shape[0]) * across[1] * across[2]
    return np.pi / 4 * across[1] * across[2] if block.shape[1] > 1 else across[2]
