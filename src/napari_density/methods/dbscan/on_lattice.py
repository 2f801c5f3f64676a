"""DBSCAN on the pixels of a lattice, exactly. A pixel's neighbours lie under a stencil.

By position alone, runs of core pixels are united. With colours, each line of pixels is measured
against its copy shifted by one offset after another. Distances are then those of the rows that
`fit` would get, summed in the same order, so the two agree to the last bit. A pixel with NaN for a
coordinate is near to none.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_density.methods.cloud import pixel_columns
from napari_density.model.errors import InputError
from napari_density.neighbours.balls import at_least
from napari_density.neighbours.disjoint_sets import flatten, singletons, unite
from napari_density.neighbours.intrinsics import (
    LANES,
    Vector,
    choose_lanes,
    lanes_at_most,
    lanes_before,
    load_lanes,
    pop_lane,
    repeat_in_lanes,
    store_lanes,
)
from napari_density.neighbours.jit import inlined, kernel, loop
from napari_density.neighbours.lattice import ON_THE_SPHERE, ball_rows, ball_sums, nearest_sites
from napari_density.neighbours.threads import run_chunks

_SINGLE_PRECISION = 1 + 1e-6  # of the squared distances

MOST_OFFSETS = 50_000


def dbscan_by_stencil(
    weights: np.ndarray, spacing: Sequence[float], eps: float, min_samples: int
) -> np.ndarray:
    """The labels of the pixels that have weight. A border pixel joins its nearest core pixel."""
    present = weights > 0
    core = present & (ball_sums(weights, eps, spacing) >= at_least(min_samples))
    rows = ball_rows(eps, spacing, weights.shape)
    opens, closes = core.copy(), core.copy()
    if rows[:, 2].max() > 0:  # else even pixels side by side are no neighbours
        opens[:, :, 1:] &= ~core[:, :, :-1]
        closes[:, :, :-1] &= ~core[:, :, 1:]
    first, last = np.flatnonzero(opens), np.flatnonzero(closes)
    depth, height, width = weights.shape
    runs_before = np.searchsorted(first, np.arange(depth * height + 1) * width)
    parent = singletons(len(first))
    arguments = (height, runs_before, first % width, last % width, rows, parent)
    run_chunks(_unite_runs, depth * height, *arguments, first=4)

    labels = np.zeros(weights.shape, np.int32)
    labels[core] = np.repeat(np.unique(flatten(parent), return_inverse=True)[1], last - first + 1)
    labels += core
    squared, nearest = nearest_sites(core, spacing)
    return labels.ravel()[nearest] * (present & (squared <= eps**2 * _SINGLE_PRECISION))


@kernel
def _unite_runs(
    start: int,
    stop: int,
    height: int,
    runs_before: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    rows: np.ndarray,
    parent: np.ndarray,
) -> None:
    """A line's runs are sorted, so the first that a run can reach only ever moves right."""
    for line in range(start, stop):
        for row in range(len(rows) // 2, len(rows)):  # the other half sees each pair from its side
            other, half = line + rows[row, 0] * height + rows[row, 1], rows[row, 2]
            if not 0 <= line % height + rows[row, 1] < height or other >= len(runs_before) - 1:
                continue
            reachable, end = runs_before[other], runs_before[other + 1]
            for run in range(runs_before[line], runs_before[line + 1]):
                while reachable < end and right[reachable] < left[run] - half:
                    reachable += 1
                near = reachable
                while near < end and left[near] <= right[run] + half:
                    unite(parent, run, near)
                    near += 1


class _Lattice(NamedTuple):
    columns: np.ndarray
    """(d, pixels and a margin), in C order of the pixels."""
    shape: tuple[int, ...]
    offsets: np.ndarray
    """(n, 3), along Z, Y and X, from the shortest on."""
    lengths: np.ndarray
    """No pair at an offset has a smaller squared distance."""
    bound: float


def dbscan_in_colour(
    weights: np.ndarray,
    spacing: Sequence[float],
    colours: np.ndarray,
    eps: float,
    min_samples: int,
    nearest: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The labels of a (Z, Y, X) array of weights, and which pixels are core."""
    shape, size, lines = weights.shape, weights.size, weights[..., 0].size
    rows = ball_rows(eps, spacing, shape)
    if (taken := int(np.sum(2 * rows[:, 2] + 1))) > MOST_OFFSETS:
        raise InputError(
            f"A radius of {eps:g} takes in {taken:,} pixels, and the limit is {MOST_OFFSETS:,}. "
            "Give it in the image's unit, or work on a coarser level."
        )
    offsets = np.array([(z, y, x) for z, y, half in rows.tolist() for x in range(-half, half + 1)])
    lengths = np.square(offsets * np.asarray(spacing) / ON_THE_SPHERE).sum(axis=1)
    order, columns = np.argsort(lengths), pixel_columns(weights, spacing, colours)
    pixels = _Lattice(columns, shape, offsets[order], lengths[order], eps * eps)
    held = np.zeros((lines, shape[2] + LANES))
    run_chunks(_weigh_pixels, lines, pixels, _pad(weights), at_least(min_samples), held, first=4)
    core = (held[:, : shape[2]] >= at_least(min_samples)).ravel()

    # Adjacent pixels make most of the unions, and then few farther ones need measuring.
    earlier, parent = offsets[: len(offsets) // 2], singletons(size)
    is_adjacent = abs(earlier).sum(axis=1) == 1
    for some in (earlier[is_adjacent], earlier[~is_adjacent]):
        groups = _pad(np.where(core, parent, np.nan))
        run_chunks(_link_cores, lines, pixels._replace(offsets=some), groups, parent, first=4)
        flatten(parent)
    # A root is its cluster's first core pixel, and so the lexicographically smallest.
    labels = np.cumsum(core & (parent == singletons(size)), dtype=np.int32)[parent] * core
    groups, room = _pad(np.where(core, labels, np.nan)), lambda: np.empty((2, shape[2] + LANES))
    run_chunks(_attach_borders, lines, pixels, groups, nearest, labels, first=4, scratch=room)
    return labels.reshape(shape), core.reshape(shape)


def _pad(values: np.ndarray) -> np.ndarray:
    """As flat floats, with a margin for the last read of a vector."""
    padded = np.zeros(values.size + LANES)
    padded[: values.size] = values.ravel()
    return padded


@inlined
def _overlap(pixels: _Lattice, line: int, offset: int) -> tuple[int, int, int]:
    """The X from and up to which a line has a pixel at this offset, and the step to that."""
    depth, height, width = pixels.shape
    dz, dy, dx = pixels.offsets[offset, 0], pixels.offsets[offset, 1], pixels.offsets[offset, 2]
    if not (0 <= line // height + dz < depth and 0 <= line % height + dy < height):
        return 0, 0, 0
    return max(0, -dx), min(width, width - dx), (dz * height + dy) * width + dx


@inlined
def _measure(pixels: _Lattice, first: int, step: int, count: int) -> tuple[int, Vector]:
    """Of `count` pixels from `first` on, the lanes near the pixel `step` on; and squared gaps."""
    total = repeat_in_lanes(0.0)
    for axis in range(len(pixels.columns)):
        column = pixels.columns[axis]
        gap = load_lanes(column, first + step) - load_lanes(column, first)
        total = total + gap * gap
    return lanes_at_most(total, pixels.bound) & ((1 << min(count, LANES)) - 1), total


@loop
def _weigh_pixels(
    start: int, stop: int, pixels: _Lattice, weights: np.ndarray, enough: float, sums: np.ndarray
) -> None:
    """Each line of `sums` has a margin of its own, which no other thread writes."""
    for line in range(start, stop):
        held = sums[line]
        for offset in range(len(pixels.offsets)):
            left, right, step = _overlap(pixels, line, offset)
            for x in range(left, right, LANES):
                first, so_far = line * pixels.shape[2] + x, load_lanes(held, x)
                if lanes_at_most(so_far, enough):
                    near = _measure(pixels, first, step, right - x)[0]
                    added = choose_lanes(near, load_lanes(weights, first + step), 0.0)
                    store_lanes(held, x, so_far + added)


@loop
def _link_cores(
    start: int, stop: int, pixels: _Lattice, groups: np.ndarray, parent: np.ndarray
) -> None:
    """`groups` names a set that each core pixel is known to be in, and is NaN for the others."""
    for line in range(start, stop):
        for offset in range(len(pixels.offsets)):
            left, right, step = _overlap(pixels, line, offset)
            for x in range(left, right, LANES):
                first = line * pixels.shape[2] + x
                own, other = load_lanes(groups, first), load_lanes(groups, first + step)
                apart = lanes_at_most(own, other) ^ lanes_at_most(other, own)
                links = apart and apart & _measure(pixels, first, step, right - x)[0]
                while links:
                    lane, links = pop_lane(links)
                    unite(parent, first + lane, first + lane + step)


@loop
def _attach_borders(
    start: int,
    stop: int,
    pixels: _Lattice,
    cores: np.ndarray,
    nearest: bool,
    labels: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """The `best` label so far is that of the nearest core pixel, or else the smallest.

    `cores` holds the labels of the core pixels, and NaN for the others.
    """
    width, gaps, best = pixels.shape[2], scratch[0], scratch[1]
    for line in range(start, stop):
        for x in range(len(gaps)):
            gaps[x], best[x] = np.inf if np.isnan(cores[line * width + x]) else -1.0, 0.0
        for offset in range(len(pixels.offsets)):
            left, right, step = _overlap(pixels, line, offset)
            least = pixels.lengths[offset] if nearest else 0.0
            for x in range(left, right, LANES):
                first = line * pixels.shape[2] + x
                offered, old_gap = load_lanes(cores, first + step), load_lanes(gaps, x)
                is_open = lanes_at_most(offered, np.inf)
                is_open &= lanes_at_most(repeat_in_lanes(least), old_gap)
                if is_open:
                    near, squared = _measure(pixels, first, step, right - x)
                    gap, old = choose_lanes(-1 if nearest else 0, squared, 0.0), load_lanes(best, x)
                    taken = is_open & near & lanes_before(gap, offered, old_gap, old)
                    store_lanes(gaps, x, choose_lanes(taken, gap, old_gap))
                    store_lanes(best, x, choose_lanes(taken, offered, old))
        for x in range(width):
            labels[line * width + x] = labels[line * width + x] or best[x]
