"""Gaussian mean shift on a lattice: the density is one convolution, and pixels climb it.

A mean-shift step points along the density's gradient. Here a pixel steps to the steepest of its
neighbours instead, so paths are shared from the first step on, and one may end in another basin
only where it runs along a divide. Two peaks within two pixels of each other may become one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_density.model.progress import stage
from napari_density.neighbours.arrays import LIGHT_CHUNK, gathered
from napari_density.neighbours.disjoint_sets import components
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.lattice import gaussian_sums
from napari_density.neighbours.threads import run_chunks, run_in_order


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
        slopes = np.float32(1) / np.maximum(lengths, 0.5).astype(np.float32)
        paths = np.empty(weights.shape, np.int32)
        run_chunks(_point_uphill, weights[..., 0].size, density, steps, slopes, paths, first=16)
        flat, path = np.ascontiguousarray(weights, np.float32).ravel(), paths.ravel()
        peaks, held = np.zeros(flat.size + 1, np.int32), np.zeros(flat.size + 1)
        run_in_order(_follow, flat.size, flat, path, peaks, held, first=LIGHT_CHUNK)
    peaks, held = peaks[1 : peaks[0] + 1], held[1 : peaks[0] + 1]
    places = np.column_stack(np.unravel_index(peaks, weights.shape)) * np.asarray(spacing)
    mode = _merged(places, rules.merge_tolerance * rules.bandwidth)
    top = np.zeros(len(peaks), np.float32)
    np.maximum.at(top, mode, density.ravel()[peaks])
    weight = np.bincount(mode, held, len(peaks))
    real = (weight > 0) & (top >= rules.min_density)
    if rules.min_cluster_size > 1:
        real &= weight >= rules.min_cluster_size
    label_of_peak = np.append(0, (np.cumsum(real) * real)[mode]).astype(np.int32)
    path *= flat > 0
    return gathered(label_of_peak, path).reshape(weights.shape)


def _merged(places: np.ndarray, tolerance: float) -> np.ndarray:
    from scipy.spatial import cKDTree

    pairs = cKDTree(places).query_pairs(tolerance, output_type="ndarray")
    return components(len(places), pairs[:, 0], pairs[:, 1])


@kernel
def _point_uphill(
    start: int,
    stop: int,
    density: np.ndarray,
    steps: np.ndarray,
    slopes: np.ndarray,
    paths: np.ndarray,
) -> None:
    """The steepest way up, or on a plateau the last equal neighbour, so that no path returns.

    `steps` are in row order, and include staying put. `paths` gets -1 minus the next pixel.
    """
    depth, height, width = density.shape
    steepest = np.empty(width, np.float32)
    for line in range(start, stop):
        z, y = divmod(line, height)
        for x in range(width):
            steepest[x], paths[z, y, x] = -np.inf, -1 - line * width - x
        for k in range(len(steps)):
            to_z, to_y, dx = z + steps[k, 0], y + steps[k, 1], steps[k, 2]
            if 0 <= to_z < depth and 0 <= to_y < height:
                left, right = int(dx < 0), width - int(dx > 0)
                here, there = density[z, y, left:right], density[to_z, to_y, left + dx :]
                first = (to_z * height + to_y) * width + left + dx
                _keep_steeper(here, there, slopes[k], first, steepest[left:], paths[z, y, left:])


@kernel
def _keep_steeper(
    here: np.ndarray,
    there: np.ndarray,
    per_length: float,
    first: int,
    steepest: np.ndarray,
    paths: np.ndarray,
) -> None:
    for x in range(len(here)):
        slope = (there[x] - here[x]) * per_length
        if slope >= steepest[x]:
            steepest[x], paths[x] = slope, -1 - first - x


@kernel
def _follow(
    start: int,
    stop: int,
    weights: np.ndarray,
    paths: np.ndarray,
    peaks: np.ndarray,
    held: np.ndarray,
) -> None:
    """Write its peak's number, from 1, along the path of each pixel that has weight.

    `peaks[0]` counts the peaks, `peaks[number]` is one's pixel, and `held[number]` its weight.
    """
    for seed in range(start, stop):
        if weights[seed] > 0:
            at = seed
            while paths[at] < 0 and paths[at] != -1 - at:
                at = -1 - paths[at]
            if paths[at] < 0:
                peaks[0] += 1
                peaks[peaks[0]], paths[at] = at, peaks[0]
            number, at = paths[at], seed
            while paths[at] < 0:
                paths[at], at = number, -1 - paths[at]
            held[number] += weights[seed]
