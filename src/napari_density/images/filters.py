"""Filtering and thinning (Z, Y, X) arrays."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from napari_density.neighbours.jit import kernel
from napari_density.neighbours.lattice import convolve, gaussian_taps, nearest_sites
from napari_density.neighbours.threads import run_chunks

IN_PLANE = np.inf, 1.0, 1.0
"""The spacing with which a filter works on each plane by itself, in pixels."""


def blur(values: np.ndarray, sigma: float, spacing: Sequence[float]) -> np.ndarray:
    """A Gaussian blur, with the image mirrored at its edges."""
    taps = [gaussian_taps(sigma / s, n) for s, n in zip(spacing, values.shape, strict=True)]
    return convolve(values, [t / (2 * t.sum() - 1) for t in taps], mirror=True)


def curvatures(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the most by which each plane curves downwards, per pixel squared."""
    p = np.pad(planes, [(0, 0), (1, 1), (1, 1)], "edge")
    yy = 2 * planes - p[:, 2:, 1:-1] - p[:, :-2, 1:-1]
    xx = 2 * planes - p[:, 1:-1, 2:] - p[:, 1:-1, :-2]
    xy = (p[:, 2:, 2:] + p[:, :-2, :-2] - p[:, 2:, :-2] - p[:, :-2, 2:]) / 4
    mean, spread = (yy + xx) / 2, np.sqrt(((yy - xx) / 2) ** 2 + xy**2)
    return mean - spread, mean + spread


def depth_in(mask: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """Each pixel's distance to the nearest one outside `mask`."""
    return np.sqrt(nearest_sites(~mask, spacing)[0])


def box_maximum(values: np.ndarray, reach: float, spacing: Sequence[float]) -> np.ndarray:
    """The largest value within `reach` along each axis."""
    axes = zip(spacing, values.shape, strict=True)
    sides = [2 * int(min(reach / step + 0.5, length)) + 1 for step, length in axes]
    return ndimage.maximum_filter(np.asarray(values, np.float32), sides, mode="nearest")


def box_minimum(values: np.ndarray, reach: float, spacing: Sequence[float]) -> np.ndarray:
    return -box_maximum(-values, reach, spacing)


def despeckle(values: np.ndarray) -> np.ndarray:
    """Without hot and dead pixels, alone or in pairs."""
    if min(values.shape[1:]) < 3:
        return values
    padded = np.pad(values, ((0, 0), (1, 1), (1, 1)), "reflect")
    out = np.empty(values.shape, np.float32)
    run_chunks(_clip_to_neighbours, values.shape[0] * values.shape[1], padded, out, first=16)
    return out


@kernel
def _clip_to_neighbours(start: int, stop: int, padded: np.ndarray, out: np.ndarray) -> None:
    """No pixel passes the second highest or second lowest of the eight around it in its plane."""
    for line in range(start, stop):
        z, y = divmod(line, out.shape[1])
        up, row, down, target = padded[z, y], padded[z, y + 1], padded[z, y + 2], out[z, y]
        for x in range(len(target)):
            top, high = max(row[x], row[x + 2]), min(row[x], row[x + 2])
            bottom, low = high, top
            for value in (up[x], up[x + 1], up[x + 2], down[x], down[x + 1], down[x + 2]):
                high, top = max(high, min(top, value)), max(top, value)
                low, bottom = min(low, max(bottom, value)), min(bottom, value)
            target[x] = min(max(row[x + 1], low), high)


def thin(values: np.ndarray, steps: Sequence[int]) -> np.ndarray:
    return values[:: steps[0], :: steps[1], :: steps[2]]


def enlarge(labels: np.ndarray, colours: np.ndarray, steps: Sequence[int]) -> np.ndarray:
    """The labels of a thinned lattice for all of `colours`, so that edges fall where they are."""
    if max(steps) == 1:
        return labels
    out: np.ndarray = np.empty(colours.shape[1:], np.int32)
    arguments = (np.ascontiguousarray(labels), np.ascontiguousarray(colours), np.array(steps), out)
    run_chunks(_take_most_alike, out.shape[0] * out.shape[1], *arguments, first=16)
    return out


@kernel
def _take_most_alike(
    start: int,
    stop: int,
    labels: np.ndarray,
    colours: np.ndarray,
    steps: np.ndarray,
    out: np.ndarray,
) -> None:
    """A pixel takes the label of the corner of its cell that is nearest in colour."""
    step_z, step_y, step_x = steps[0], steps[1], steps[2]
    depth, height, width = labels.shape
    for line in range(start, stop):
        z, y = divmod(line, out.shape[1])
        for x in range(out.shape[2]):
            least = np.inf
            for k in range(z // step_z, min((z + step_z - 1) // step_z + 1, depth)):
                for j in range(y // step_y, min((y + step_y - 1) // step_y + 1, height)):
                    for i in range(x // step_x, min((x + step_x - 1) // step_x + 1, width)):
                        squared = 0.0
                        for c in range(len(colours)):
                            corner = colours[c, k * step_z, j * step_y, i * step_x]
                            squared += (colours[c, z, y, x] - corner) ** 2
                        if squared < least:
                            least, out[z, y, x] = squared, labels[k, j, i]
