"""The public images that the networks may learn from, and random views of them."""

import os
from functools import cache
from pathlib import Path

import imageio.v3 as iio
import numpy as np
from chance import SIDE, between, rng, sometimes
from layouts import PLACES, distance_inside, largest, widths
from scipy import ndimage
from skimage.measure import label, regionprops
from skimage.transform import resize

HELD_OUT = 4
"""Every fourth image of a source, from the fourth on, is kept for the benchmark. Of a single
image, the half at greater X is."""
_WIDTHS = 48, 24, 12


def _pairs(folder: str) -> list[tuple[np.ndarray, np.ndarray]]:
    root = Path(os.environ["NAPARI_DENSITY_DATA"], folder)
    paths = sorted((root / "images").iterdir())
    pairs = [
        (
            iio.imread(path).astype(np.float32),
            iio.imread(root / "truth" / path.name).astype(np.int32),
        )
        for number, path in enumerate(paths, 1)
        if number % HELD_OUT
    ]
    if len(paths) == 1:
        return [tuple(each[..., : each.shape[-1] // 2] for each in pairs[0])]
    return pairs


def _typical_width(labels: np.ndarray) -> float:
    return float(np.median(widths(labels)[labels > 0]))


def _to_unit_contrast(image: np.ndarray, labels: np.ndarray) -> np.ndarray:
    image = image - np.quantile(image[labels == 0] if (labels == 0).mean() > 0.1 else image, 0.4)
    return image / np.quantile(abs(image[labels > 0]), 0.6)


@cache
def pyramids(folder: str) -> list[list[tuple[float, np.ndarray, np.ndarray]]]:
    """Each image at a few sizes: its objects' width, its channels and its labels."""
    found, pairs = [], _pairs(folder)
    if pairs[0][1].ndim == 3:  # some planes along each axis
        sides = [[np.moveaxis(each, axis, 0)[::4] for each in pairs[0]] for axis in range(3)]
        pairs = [plane for side in sides for plane in zip(*side, strict=True)]
    for image, labels in pairs:
        if folder == "nuclei/stained" or "tissue" in folder:
            channels = np.moveaxis(image[..., :3], -1, 0) / 255
        else:
            channels = _to_unit_contrast(image if image.ndim == 2 else image.mean(-1), labels)[None]
        if "tnbc" in folder:  # where touching nuclei share a label, their depth is unknown
            for region in regionprops(labels):
                if region.solidity < 0.88:
                    labels[labels == region.label] += 10_000
        width, levels = _typical_width(labels), []
        for wanted in sorted({min(width, each) for each in _WIDTHS}):
            shape = np.round(np.multiply(labels.shape, wanted / width)).astype(int)
            small = np.stack([resize(channel, shape) for channel in channels])
            levels.append((wanted, small, resize(labels, shape, order=0, anti_aliasing=False)))
        found.append(levels)
    return found


def random_grid(centre: np.ndarray, step: float) -> np.ndarray:
    """Where a rotated and slightly stretched scene's pixels lie in an image."""
    angle, stretch = rng.uniform(0, 7), between(0.85, 1.18)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    offsets = np.tensordot(turn * [step * stretch, step / stretch], PLACES - SIDE / 2, 1)
    return offsets + np.reshape(centre, (2, 1, 1))


def sampled(plane: np.ndarray, grid: np.ndarray, order: int = 1) -> np.ndarray:
    return ndimage.map_coordinates(plane, grid, order=order, mode="mirror")


def view(folder: str, width: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Part of an image with objects this wide: channels, labels, and where labels are clumps."""
    levels = pyramids(folder)[rng.integers(len(pyramids(folder)))]
    own, channels, labels = next((level for level in levels if level[0] >= 0.8 * width), levels[-1])
    objects = np.flatnonzero(labels if sometimes(0.85) else labels >= 0)
    grid = random_grid(np.array(np.unravel_index(rng.choice(objects), labels.shape)), own / width)
    seen = sampled(labels, grid, 0)
    return np.stack([sampled(channel, grid) for channel in channels]), label(seen), seen >= 10_000


def as_volume(
    dye: np.ndarray, labels: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """A stack of cubic voxels: its objects' width, and its dye, depths and widths."""
    far = distance_inside(labels)
    return (
        _typical_width(labels),
        dye.astype(np.float32),
        far / largest(labels, far),
        widths(labels),
    )


@cache
def volumes(
    folder: str, spacing: tuple[float, ...]
) -> list[tuple[float, np.ndarray, np.ndarray, np.ndarray]]:
    """The stacks of a source."""
    found = []
    for image, labels in _pairs(folder):
        shape = np.round(np.multiply(labels.shape, spacing) / spacing[-1]).astype(int)
        if "plant_patch" in folder:  # its labels have specks, and one plane that is out of place
            labels = ndimage.median_filter(labels, (5, 3, 3))
        labels = resize(labels, shape, order=0, anti_aliasing=False)
        found.append(as_volume(_to_unit_contrast(resize(image, shape), labels), labels))
    return found
