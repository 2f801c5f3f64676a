"""How well an image was taken: its blur, and how much of it is saturated."""

import numpy as np
from scipy import ndimage

_FINE, _COARSE = 1.0, 4.0  # pixels
_STRONG_PERCENTILE = 99.5
_PILE = 4  # times as many pixels at the greatest value as at the next


def blur_width(plane: np.ndarray) -> float | None:
    """The standard deviation of the blur on a plane's strong edges, in pixels. None without any.

    Smoothing by s lowers the slope of an edge of blur b in proportion to 1 / sqrt(s² + b²), so the
    ratio of the slopes at two scales gives b, whatever the contrast and the number of edges. Only
    the part of the fine slope along the coarse one is taken, in which noise cancels.
    """
    finite = np.isfinite(plane)
    if min(plane.shape) < 2 * _COARSE or not finite.any():
        return None
    values = np.where(finite, plane, plane[finite].mean()).astype(float)
    values = ((values - values.min()) / (np.ptp(values) or 1)).astype(np.float32)
    fine, coarse = (
        np.array([ndimage.gaussian_filter(values, scale, order) for order in ((1, 0), (0, 1))])
        for scale in (_FINE, _COARSE)
    )
    squared = (coarse**2).sum(axis=0)
    strong = squared > np.percentile(squared, _STRONG_PERCENTILE) / 4
    crest = strong & (squared >= 0.95 * ndimage.maximum_filter(squared, 3))
    if not crest.any():
        return None
    ratio = max(float(np.median((fine * coarse).sum(axis=0)[crest] / squared[crest])), 1.01)
    return float(np.sqrt(max(_COARSE**2 - (ratio * _FINE) ** 2, 0) / (ratio**2 - 1)))


def saturated_share(channels: np.ndarray, objects: np.ndarray) -> float:
    """The share of the objects' pixels at the detector's limit, in the channel where it is most.

    A camera may fill any number of bits, so its limit is known by the pixels that pile up there.
    Where there are no objects, all pixels count.
    """
    shares = [0.0]
    for channel in channels:
        values = channel[np.isfinite(channel)]
        if not len(values) or (limit := values.max()) <= 0:
            continue
        lower = values[values < limit]
        at_next = np.count_nonzero(lower == lower.max()) if len(lower) else 0
        if len(values) - len(lower) > _PILE * at_next:
            shares.append(float(np.mean((channel[objects] if objects.any() else channel) == limit)))
    return max(shares)
