"""Which pixels belong to some object. Lengths here are shares of the objects' diameter."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_density.images.filters import blurred, box_maximum, box_minimum, despeckled
from napari_density.model.image_options import ImageOptions
from napari_density.model.progress import report

BACKGROUND_REACH = 1.5
_BACKGROUND_BLUR = 0.1
_PEAK_REACH, _PEAK_BLUR = 0.375, 0.15
_SHARPENING, _SHARPENING_BLUR = 1.5, 0.3
_EDGE_LEVEL = 0.38  # of the nearby peak
_FSH = 0
_MS = 0
_MT = 0.45
_LARGEST_HOLE = 0.9
_SPECK = 3.0  # pixels across; where objects are no larger, a hot pixel cannot be told from one


class Foreground(NamedTuple):
    mask: np.ndarray
    contrast: np.ndarray
    """The smoothed signal less its background."""
    detail: np.ndarray
    """The smoothed signal less its near surroundings, which is low in haze."""
    peak: np.ndarray
    threshold: float
    """The least contrast, with the sensitivity applied."""


def cleaned(signal: np.ndarray, diameter: float, spacing: tuple[float, ...]) -> np.ndarray:
    """The signal without hot pixels, unless objects are hardly larger."""
    return despeckled(signal) if diameter > _SPECK * max(spacing[1:]) else signal


def background_of(
    signal: np.ndarray, diameter: float, smoothing: float, spacing: tuple[float, ...]
) -> np.ndarray:
    """What is left once everything narrower than a few objects is shaved off: an opening."""
    calm = blurred(signal, max(smoothing, _BACKGROUND_BLUR * diameter), spacing)
    reach = BACKGROUND_REACH * diameter
    return box_maximum(box_minimum(calm, reach, spacing), reach, spacing)


def find_foreground(
    signal: np.ndarray,
    background: np.ndarray,
    options: ImageOptions,
    spacing: tuple[float, ...],
    usable: np.ndarray | None,
) -> Foreground:
    """The pixels above both the threshold and a share of the brightest one nearby.

    The second rule draws a dim object and a bright one at the same part of their slope. Sharpening
    deepens the valleys between neighbours and flattens the glow around them.
    """
    diameter, threshold = options.diameter, options.threshold
    assert diameter and threshold is not None and options.smoothing is not None
    eagerness = 2 * options.sensitivity - 1
    threshold *= 4**-eagerness
    smooth = blurred(signal, options.smoothing, spacing)
    contrast = smooth - background
    peak = box_maximum(contrast, _PEAK_REACH * diameter, spacing)
    peak = blurred(peak, _PEAK_BLUR * diameter, spacing)
    detail = smooth - blurred(smooth, _SHARPENING_BLUR * diameter, spacing)
    mask = contrast + _SHARPENING * detail > _EDGE_LEVEL * 2**-eagerness * peak
    mask &= contrast + _FSH * detail > threshold
    if _MS:
        mask = blurred(mask, _MS * diameter, spacing) > _MT
    mask = _filled(mask, _LARGEST_HOLE * diameter, spacing)
    return Foreground(mask if usable is None else mask & usable, contrast, detail, peak, threshold)


def _filled(mask: np.ndarray, side: float, spacing: tuple[float, ...]) -> np.ndarray:
    """With the holes closed that are smaller than a square or cube of this side."""
    holes, _ = ndimage.label(~mask)
    report()
    limit = np.prod(
        [min(side / size, n) for size, n in zip(spacing, mask.shape, strict=True)],
        where=np.greater(mask.shape, 1),
    )
    return mask | (np.bincount(holes.ravel()) < min(limit, mask.size / 4))[holes]
