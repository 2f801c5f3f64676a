"""Gaussian mean shift on a lattice, where a pixel's neighbours need no search.

By position alone the density is one convolution, and a pixel steps to the steepest of its
neighbours. So paths are shared from the first step on, and one may end in another basin only where
it runs along a divide. Two peaks within two pixels of each other may become one. With colours, a
few true steps give the rough pieces from which regions are merged.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from napari_density.methods.base import chosen
from napari_density.model.progress import stage
from napari_density.neighbours.arrays import LIGHT_CHUNK, gather
from napari_density.neighbours.disjoint_sets import components
from napari_density.neighbours.intrinsics import blend
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.lattice import gaussian_sums
from napari_density.neighbours.threads import run_chunks, run_in_order

if TYPE_CHECKING:
    from napari_density.methods.mean_shift import MeanShift

_REACH = 2.5  # bandwidths in space; a term there is 4% of the largest
_NEGLIGIBLE = 12.0  # squared bandwidths
_STOP = 0.05  # bandwidths
_MOST_STEPS = 12


def mean_shift_basins(
    method: "MeanShift", weights: np.ndarray, spacing: Sequence[float]
) -> np.ndarray:
    """The labels of the pixels that have weight: one for each peak of the density."""
    from scipy.spatial import KDTree

    with stage("Summing the density", 0.0, 0.4):
        density = gaussian_sums(weights, chosen(method.bandwidth), spacing)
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
    tolerance = chosen(method.merge_tolerance) * chosen(method.bandwidth)
    mode = components(len(places), *KDTree(places).query_pairs(tolerance, output_type="ndarray").T)
    labels = _label_modes(method, mode, density.ravel()[peaks], held)
    path *= flat > 0
    return gather(np.insert(labels, 0, 0), path).reshape(weights.shape)


def _label_modes(
    method: "MeanShift", mode: np.ndarray, density: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """For items that each belong to a mode, a label if that is dense and heavy enough; else 0."""
    top, held = np.zeros(len(mode), density.dtype), np.bincount(mode, weights, len(mode))
    np.maximum.at(top, mode, density)
    real = (held > 0) & (top >= (method.min_density or 0))
    if (smallest := method.min_cluster_size or 1) > 1:
        real &= held >= smallest
    return (np.cumsum(real, dtype=np.int32) * real)[mode]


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
        path = blend(slope >= steepest[x], -1 - first - x, paths[x])
        steepest[x], paths[x] = np.fmax(slope, steepest[x]), path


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


def joint_mean_shift(
    method: "MeanShift", weights: np.ndarray, colours: np.ndarray, spacing: Sequence[float]
) -> np.ndarray:
    """Labels for the pixels that have weight. Adjacent ones that climb to one place share one.

    `colours` has the lattice's axes and a last one of coordinates, scaled to lengths.
    """
    scaled = np.ascontiguousarray(colours / chosen(method.bandwidth), np.float32)
    step = np.divide(spacing, chosen(method.bandwidth))
    ends = np.zeros((weights.size, 3 + colours.shape[3]), np.float32)
    density = np.zeros(weights.size)
    arguments = (np.ascontiguousarray(weights, np.float32), scaled, step, ends, density)
    run_chunks(_shift, weights.size, *arguments, first=16)

    index, present = np.arange(weights.size).reshape(weights.shape), weights.ravel() > 0
    a = np.concatenate([np.moveaxis(index, axis, 0)[:-1].ravel() for axis in range(3)])
    b = np.concatenate([np.moveaxis(index, axis, 0)[1:].ravel() for axis in range(3)])
    apart = ends[a] - ends[b]  # on even ground nothing moves, so one step of the lattice is free
    apart[:, :3] = np.maximum(abs(apart[:, :3]) - step, 0)
    close = (apart**2).sum(axis=1) <= chosen(method.merge_tolerance) ** 2
    close &= present[a] & present[b]
    mode = components(weights.size, a[close], b[close])
    return _label_modes(method, mode, density, weights.ravel()).reshape(weights.shape)


@kernel
def _shift(
    start: int,
    stop: int,
    weights: np.ndarray,
    colours: np.ndarray,
    step: np.ndarray,
    ends: np.ndarray,
    density: np.ndarray,
) -> None:
    """All lengths are in bandwidths. The data stay fixed, so each seed's path is its own."""
    depth, height, width, channels = colours.shape
    at, sums = np.empty(3 + channels), np.empty(3 + channels)
    low, high = np.empty(3, np.int64), np.empty(3, np.int64)
    for seed in range(start, stop):
        line, seed_x = divmod(seed, width)
        seed_z, seed_y = divmod(line, height)
        if weights[seed_z, seed_y, seed_x] == 0:
            continue
        at[0], at[1], at[2] = seed_z * step[0], seed_y * step[1], seed_x * step[2]
        for c in range(channels):
            at[3 + c] = colours[seed_z, seed_y, seed_x, c]
        for _ in range(_MOST_STEPS):
            for axis, length in enumerate((depth, height, width)):
                low[axis] = max(0.0, np.ceil((at[axis] - _REACH) / step[axis]))
                high[axis] = min(length, (at[axis] + _REACH) / step[axis] + 1)
            total = sum_z = sum_y = sum_x = 0.0
            sums[:] = 0
            for z in range(low[0], high[0]):
                for y in range(low[1], high[1]):
                    to_row = (z * step[0] - at[0]) ** 2 + (y * step[1] - at[1]) ** 2
                    for x in range(low[2], high[2]):
                        squared = to_row + (x * step[2] - at[2]) ** 2
                        for c in range(channels):
                            squared += (colours[z, y, x, c] - at[3 + c]) ** 2
                        if squared < _NEGLIGIBLE:
                            term = weights[z, y, x] * np.exp(np.float32(-squared / 2))
                            total, sum_z = total + term, sum_z + term * z
                            sum_y, sum_x = sum_y + term * y, sum_x + term * x
                            for c in range(channels):
                                sums[3 + c] += term * colours[z, y, x, c]
            if total == 0:
                break
            sums[0], sums[1], sums[2] = sum_z * step[0], sum_y * step[1], sum_x * step[2]
            moved, density[seed] = 0.0, total
            for k in range(len(at)):
                moved += (sums[k] / total - at[k]) ** 2
                at[k] = sums[k] / total
            if moved < _STOP**2:
                break
        for k in range(len(at)):
            ends[seed, k] = at[k]
