"""Made-up images whose objects are known."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage

SAMPLES = Path(__file__).parents[1] / "sample_images"
_script = runpy.run_path(str(SAMPLES / "make_images.py"))
draw_nuclei, fluorescence, stained = (
    _script[n] for n in ("draw_nuclei", "fluorescence", "stained")
)


@cache
def _nuclei(shape=(160, 176), count=22, diameter=18, spacing=None, seed=0, closest=0.95, **look):
    """A fluorescence image in which some nuclei touch, and its true labels."""
    rng = np.random.default_rng(seed)
    truth = draw_nuclei(shape, spacing or (1,) * len(shape), count, diameter, rng, closest=closest)
    return fluorescence(truth, rng, **look), truth


def nuclei(*arguments, **keywords):
    return tuple(array.copy() for array in _nuclei(*arguments, **keywords))


def discs(shape, centres, radii):
    """Labels of discs or balls; a later one covers an earlier."""
    truth = np.zeros(shape, np.int32)
    places = np.moveaxis(np.indices(shape), 0, -1)
    radii = np.broadcast_to(radii, len(centres))
    for label, (centre, radius) in enumerate(zip(centres, radii, strict=True), 1):
        truth[np.linalg.norm(places - centre, axis=-1) <= radius] = label
    return truth


def softened(image, noise=0.02, seed=0):
    """As through a lens and a camera."""
    blurred = ndimage.gaussian_filter(np.asarray(image, float), 1)
    return blurred + np.random.default_rng(seed).normal(0, noise, blurred.shape)
