"""Label images for the tests of measuring."""

import numpy as np
from scipy import ndimage
from skimage.measure import label


def ragged(shape, seed, blur=1.5):
    """Objects with holes, spurs and single pixels, of which some touch and some are in pieces."""
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=shape), blur)
    labels = label(field > field.std() * 0.9, connectivity=1)
    labels[(labels > 0) & (rng.random(shape) < 0.02)] = 0
    labels[..., shape[-1] // 2 :] *= 2
    return labels


def discs(shape=(60, 90), centres=((20, 20), (20, 41), (45, 70)), radius=8):
    y, x = np.indices(shape)
    inside = [np.hypot(y - cy, x - cx) <= radius for cy, cx in centres]
    return sum((index + 1) * disc for index, disc in enumerate(inside))
