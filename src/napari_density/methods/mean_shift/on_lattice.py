"""Gaussian mean shift on a lattice: the density is one convolution, and pixels climb it.

A mean-shift step points along the density's gradient. Here a pixel steps to the steepest of its
neighbours instead, so paths are shared from the first step on, and one may end in another basin
only where it runs along a divide. Two peaks within two pixels of each other may become one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_density.model.progress import stage
from napari_density.neighbours.disjoint_sets import components
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.lattice import gaussian_sums
from napari_density.neighbours.threads import run_in_order


class PeakRules(NamedTuple):
    """The parameters of `MeanShift` that hold on a lattice, all set."""

    bandwidth: float
    merge_tolerance: float
    min_density: float
    min_cluster_size: int


def mean_shift_basins(
    rules: PeakRules, weights: np.ndarray, spacing: Sequence[float]
) -> np.ndarray:
    """The labels of the pixels that have weight: one for each peak of the density."""
    with stage("Summing the density", 0.0, 0.4):
        density = gaussian_sums(weights, rules.bandwidth, spacing)
    with stage("Climbing to the peaks", 0.4, 0.9):
        steps = np.argwhere(np.ones([1 if n == 1 else 3 for n in weights.shape]))
        steps -= steps[len(steps) // 2].copy()
        lengths = np.linalg.norm(steps * np.divide(spacing, min(spacing)), axis=1)
        present = (weights > 0).ravel()
        reached = np.zeros(weights.size, np.int32)
        peaks = np.zeros(weights.size + 1, np.int32)
        slopes = np.float32(1) / np.maximum(lengths, 0.5).astype(np.float32)
        arguments = (density.ravel(), np.array(weights.shape), present, steps, slopes)
        run_in_order(_climb, weights.size, *arguments, reached, peaks)
    peaks = peaks[1 : peaks[0] + 1]
    places = np.column_stack(np.unravel_index(peaks, weights.shape)) * np.asarray(spacing)
    mode = _merged(places, rules.merge_tolerance * rules.bandwidth)
    basin = mode[reached[present] - 1]
    top = np.zeros(len(peaks), np.float32)
    np.maximum.at(top, mode, density.ravel()[peaks])
    held = np.bincount(basin, weights.ravel()[present], len(peaks))
    real = (held > 0) & (top >= rules.min_density)
    if rules.min_cluster_size > 1:
        real &= held >= rules.min_cluster_size
    labels = np.zeros(weights.size, np.int32)
    labels[present] = (np.cumsum(real, dtype=np.int32) * real)[basin]
    return labels.reshape(weights.shape)


def _merged(places: np.ndarray, tolerance: float) -> np.ndarray:
    from scipy.spatial import cKDTree

    pairs = cKDTree(places).query_pairs(tolerance, output_type="ndarray")
    return components(len(places), pairs[:, 0], pairs[:, 1])


@inlined
def _uphill(
    at: int, density: np.ndarray, shape: np.ndarray, steps: np.ndarray, slopes: np.ndarray
) -> int:
    """The steepest way up, or on a plateau the last equal neighbour, so that no path returns."""
    line, x = divmod(at, shape[2])
    z, y = divmod(line, shape[1])
    best, steepest = at, np.float32(0)
    for k in range(len(steps)):
        to_z, to_y, to_x = z + steps[k, 0], y + steps[k, 1], x + steps[k, 2]
        if 0 <= to_z < shape[0] and 0 <= to_y < shape[1] and 0 <= to_x < shape[2]:
            to = (to_z * shape[1] + to_y) * shape[2] + to_x
            slope = (density[to] - density[at]) * slopes[k]
            if slope > steepest or (slope == steepest and to > best):
                best, steepest = to, slope
    return best


@kernel
def _climb(
    start: int,
    stop: int,
    density: np.ndarray,
    shape: np.ndarray,
    present: np.ndarray,
    steps: np.ndarray,
    slopes: np.ndarray,
    reached: np.ndarray,
    peaks: np.ndarray,
) -> None:
    """`reached` is 0 before a visit, minus the next pixel + 1 on the present path, else a peak's
    number. `peaks[0]` counts the peaks, and `peaks[number]` is that peak's pixel."""
    for seed in range(start, stop):
        if not present[seed]:
            continue
        at = seed
        while reached[at] == 0:
            to = _uphill(at, density, shape, steps, slopes)
            if to == at:
                peaks[0] += 1
                peaks[peaks[0]], reached[at] = at, peaks[0]
            else:
                reached[at], at = -to - 1, to
        number, at = reached[at], seed
        while reached[at] < 0:
            to = -reached[at] - 1
            reached[at], at = number, to
