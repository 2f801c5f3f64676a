"""A few steps of Gaussian mean shift in position and colour: rough pieces of regions."""

from collections.abc import Sequence

import numpy as np

from napari_density.methods.mean_shift.on_lattice import PeakRules
from napari_density.neighbours.disjoint_sets import components
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.threads import run_chunks

_REACH = 2.5  # bandwidths in space; a term there is 4% of the largest
_NEGLIGIBLE = 12.0  # squared bandwidths
_STOP = 0.05  # bandwidths
_MOST_STEPS = 12


def joint_mean_shift(
    rules: PeakRules, weights: np.ndarray, colours: np.ndarray, spacing: Sequence[float]
) -> np.ndarray:
    """Labels for the pixels that have weight. Adjacent ones that climb to one place share one.

    `colours` has the lattice's axes and a last one of coordinates, scaled to lengths.
    """
    scaled = np.ascontiguousarray(colours / rules.bandwidth, np.float32)
    step = np.divide(spacing, rules.bandwidth)
    ends = np.zeros((weights.size, 3 + colours.shape[3]), np.float32)
    density = np.zeros(weights.size)
    arguments = (np.ascontiguousarray(weights, np.float32), scaled, step, ends, density)
    run_chunks(_shift, weights.size, *arguments, first=16)

    index, present = np.arange(weights.size).reshape(weights.shape), weights.ravel() > 0
    a = np.concatenate([np.moveaxis(index, axis, 0)[:-1].ravel() for axis in range(3)])
    b = np.concatenate([np.moveaxis(index, axis, 0)[1:].ravel() for axis in range(3)])
    apart = ends[a] - ends[b]  # on even ground nothing moves, so one step of the lattice is free
    apart[:, :3] = np.maximum(abs(apart[:, :3]) - step, 0)
    close = (apart**2).sum(axis=1) <= rules.merge_tolerance**2
    close &= present[a] & present[b]
    mode = components(weights.size, a[close], b[close])
    top = np.zeros(weights.size)
    np.maximum.at(top, mode, density)
    held = np.bincount(mode, weights.ravel(), weights.size)
    real = (held >= rules.min_cluster_size) & (top >= rules.min_density)
    return (np.cumsum(real, dtype=np.int32) * real)[mode].reshape(weights.shape)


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
                            total += term
                            sum_z, sum_y, sum_x = (
                                sum_z + term * z,
                                sum_y + term * y,
                                sum_x + term * x,
                            )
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
