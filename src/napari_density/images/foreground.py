"""Which pixels belong to some object. Lengths here are shares of the objects' diameter."""

from math import prod
from typing import NamedTuple

import numpy as np

from napari_density.images.filters import blurred, box_maximum, box_minimum, depth_in, despeckled
from napari_density.images.pieces import connected_pieces, looked_up
from napari_density.model.image_options import ImageOptions

BACKGROUND_REACH = 2.0
_BACKGROUND_BLUR = 0.1
_PEAK_REACH, _PEAK_BLUR = 0.375, 0.23
_SHARPENING, _SHARPENING_BLUR = 2.0, 0.3
_EDGE_LEVEL = 0.4  # of the nearby peak
_DAMPING = 0.3  # no contrast passes the usual one divided by this
_LARGEST_HOLE = 0.7  # the side of a square or cube
_PINHOLE = 0.01  # of the largest hole's size; a smaller one is always closed
_CROWD = 0.55  # a hole that is farther from the background lies in no single object
_DEEPEST = 5.0  # stands for the infinite depth of a picture without background
_SPECK = 3.0  # pixels across


class Foreground(NamedTuple):
    mask: np.ndarray
    contrast: np.ndarray
    """The smoothed signal less its background."""
    detail: np.ndarray
    """The smoothed signal less its near surroundings, which is low in haze."""
    depth: np.ndarray
    """The distance to the background, in diameters."""
    threshold: float
    """The least contrast, with the sensitivity applied."""

    def height(self, power: float) -> np.ndarray:
        """The depth times a power of the contrast: highest in an object's middle, and 0 outside."""
        return self.depth * np.maximum(self.contrast, self.threshold / 4) ** np.float32(power)


def is_hazy(options: ImageOptions, shape: tuple[int, ...]) -> bool:
    """Whether objects have a rim that is not theirs: cytoplasm in a section, blur in a stack."""
    return options.stain != "none" or shape[0] > 1


def has_specks(options: ImageOptions, spacing: tuple[float, ...]) -> bool:
    """Whether objects are so small that a hot pixel cannot be told from one."""
    return (options.diameter or 0) <= _SPECK * max(spacing[1:])


def cleaned(signal: np.ndarray, options: ImageOptions, spacing: tuple[float, ...]) -> np.ndarray:
    """The signal without hot pixels, unless objects are hardly larger."""
    return signal if has_specks(options, spacing) else despeckled(signal)


def background_of(
    signal: np.ndarray, options: ImageOptions, spacing: tuple[float, ...]
) -> np.ndarray:
    """What is left once everything narrower than a few objects is shaved off: an opening."""
    diameter = options.diameter
    assert diameter
    calm = blurred(signal, _BACKGROUND_BLUR * diameter, spacing)
    reach = BACKGROUND_REACH * diameter
    lowest = box_minimum(calm, reach, spacing)
    if options.stain != "none":  # a section is evenly lit, and its crowds run over the edge
        return box_maximum(lowest, reach, spacing)
    # Lighting that rises towards an edge is continued beyond it, or a bright strip would remain.
    _, height, width = calm.shape
    y, x = (int(min(reach / spacing[axis] + 1, calm.shape[axis] - 1)) for axis in (1, 2))
    lowest = np.pad(lowest, ((0, 0), (y, y), (x, x)), "reflect", reflect_type="odd")
    return np.minimum(box_maximum(lowest, reach, spacing)[:, y : y + height, x : x + width], calm)


def find_foreground(
    signal: np.ndarray,
    background: np.ndarray,
    options: ImageOptions,
    spacing: tuple[float, ...],
    inside: np.ndarray | None,
) -> Foreground:
    """The pixels above both the threshold and a share of the brightest one nearby.

    The second rule draws a dim object and a bright one at the same part of their slope. Sharpening
    deepens the valleys between neighbours and flattens the glow around them.
    """
    diameter, threshold = options.diameter, options.threshold
    assert diameter and options.contrast and threshold is not None and options.smoothing is not None
    eagerness = 2 * options.sensitivity - 1
    threshold = max(threshold * 4**-eagerness, 1e-9)
    contrast = blurred(signal, options.smoothing, spacing)
    contrast -= background
    if not is_hazy(options, signal.shape):  # so that a bright spot does not shrink its object
        damping = _DAMPING / options.contrast
        contrast /= 1 + damping * abs(contrast)
        threshold /= 1 + damping * threshold
    peak = box_maximum(contrast, _PEAK_REACH * diameter, spacing)
    peak = blurred(peak, _PEAK_BLUR * diameter, spacing)
    detail = contrast - blurred(contrast, _SHARPENING_BLUR * diameter, spacing)
    mask = contrast + _SHARPENING * detail > _EDGE_LEVEL * 2**-eagerness * peak
    mask &= contrast > threshold
    mask = _filled(mask, diameter, spacing, keep_gaps=options.stain == "none")
    if inside is not None:
        mask &= inside
    depth = np.minimum(depth_in(mask, spacing) / diameter, _DEEPEST)
    return Foreground(mask, contrast, detail, depth, threshold)


def _filled(
    mask: np.ndarray, diameter: float, spacing: tuple[float, ...], *, keep_gaps: bool
) -> np.ndarray:
    """With the holes closed that an object could hold. One deep in a crowd is a gap between
    objects, unless they are stained and so often pale inside."""
    holes, sizes = connected_pieces(~mask)
    sides = (min(_LARGEST_HOLE * diameter / s, n) for s, n in zip(spacing, mask.shape, strict=True))
    largest = min(prod(max(1, side) for side in sides), mask.size / 4)
    closed = sizes < largest
    closed[0] = True
    filled = looked_up(closed, holes) > 0
    if keep_gaps and (closed & (sizes > _PINHOLE * largest))[1:].any():
        deep = box_maximum(~filled, _CROWD * diameter, spacing) == 0
        gaps = holes[deep & ~mask]
        closed[gaps[sizes[gaps] > _PINHOLE * largest]] = False
        filled = looked_up(closed, holes) > 0
    return filled
