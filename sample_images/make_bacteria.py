"""Draw `bacteria.tif` and its labels: `python sample_images/make_bacteria.py`. Seeded."""

from pathlib import Path

import numpy as np
import tifffile
from make_images import texture
from scipy import ndimage

SIDE, RADIUS, COUNT = 320, 4.5, 150


def draw_rods(rng):
    """Colonies, in which most rods lie beside or behind an earlier one."""
    labels, places, rods = np.zeros((SIDE, SIDE), np.uint16), np.indices((SIDE, SIDE)), []
    while len(rods) < COUNT:
        centre, angle = rng.uniform(0.15, 0.85, 2) * SIDE, rng.uniform(0, np.pi)
        if len(rods) > 4:
            centre, angle = rods[rng.integers(len(rods))]
            centre, angle = centre + rng.normal(0, 16, 2), angle + rng.normal(0, 0.2)
        y, x = places - centre[:, None, None]
        along, across = y * np.sin(angle) + x * np.cos(angle), y * np.cos(angle) - x * np.sin(angle)
        rod = np.hypot(np.maximum(abs(along) - rng.uniform(7, 17), 0), across) < RADIUS
        if rod.any() and not labels[rod].any():
            rods.append((centre, angle))
            labels[rod] = len(rods)
    return labels


def phase_contrast(labels, rng):
    """Dark rods within a bright halo."""
    inner = labels * (ndimage.minimum_filter(labels, 3) == ndimage.maximum_filter(labels, 3))
    thickness = ndimage.gaussian_filter(1.0 * (inner > 0), 1.4)
    light = 1 - 0.8 * thickness + 0.9 * ndimage.gaussian_filter(thickness, 6) * (1 - thickness)
    return rng.poisson(500 * (light + 0.03 * texture(labels.shape, 9, rng))).astype(np.uint16)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    truth = draw_rods(rng)
    for name, image in {"bacteria": phase_contrast(truth, rng), "bacteria_labels": truth}.items():
        tifffile.imwrite(Path(__file__).with_name(f"{name}.tif"), image, compression="zlib")
