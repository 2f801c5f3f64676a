"""DBSCAN on pixels by position and colour, exactly. A pixel's neighbours lie under a stencil.

Distances are measured on the rows that `fit` would get, and in the same order of axes, so the two
agree to the last bit. A pixel without weight has NaN for a place, and so is near to none.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_density.methods.cloud import pixel_columns
from napari_density.methods.dbscan.naming import prefer_core
from napari_density.neighbours.balls import UNWEIGHTED, at_least, weigh_lanes
from napari_density.neighbours.disjoint_sets import find, flatten, singletons, unite
from napari_density.neighbours.intrinsics import LANES, lanes_within, pop_lane
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.lattice import ball_rows
from napari_density.neighbours.threads import run_chunks


class _Lattice(NamedTuple):
    columns: np.ndarray
    """(d, pixels and a margin), in C order of the pixels."""
    shape: tuple[int, ...]
    stencil: np.ndarray
    """Rows of `ball_rows`, in order, so that the first half reaches the earlier pixels."""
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
    stencil = ball_rows(eps, spacing, weights.shape)
    pixels = _Lattice(pixel_columns(weights, spacing, colours), weights.shape, stencil, eps**2)
    lines, flat = weights.size // weights.shape[2], weights.ravel()
    counted = UNWEIGHTED if flat.max() == 1 == flat.min(where=flat > 0, initial=1) else flat
    is_core, parent = np.empty(weights.size, bool), singletons(weights.size)
    arguments = pixels, counted.astype(float), at_least(min_samples), is_core
    run_chunks(_find_cores, lines, *arguments, first=4)
    run_chunks(_link_cores, lines, pixels, is_core, parent, first=4)
    # A root is its cluster's first core pixel, and so the lexicographically smallest.
    is_root = is_core & (flatten(parent) == singletons(weights.size))
    core_labels = np.cumsum(is_root, dtype=np.int32)[parent] * is_core
    labels = core_labels.copy()
    run_chunks(_attach_borders, lines, pixels, core_labels, nearest, labels, first=4)
    return labels.reshape(weights.shape), is_core.reshape(weights.shape)


@inlined
def _take_query(pixels: _Lattice, pixel: int, query: np.ndarray) -> None:
    for axis in range(len(query)):
        query[axis] = pixels.columns[axis, pixel]


@inlined
def _stretch(pixels: _Lattice, z: int, y: int, x: int, row: int) -> tuple[int, int]:
    """Where the pixels under one row of the stencil start and stop."""
    (depth, height, width), half = pixels.shape, pixels.stencil[row, 2]
    z, y = z + pixels.stencil[row, 0], y + pixels.stencil[row, 1]
    if not (0 <= z < depth and 0 <= y < height):
        return 0, 0
    line = (z * height + y) * width
    return line + max(x - half, 0), line + min(x + half + 1, width)


@kernel
def _find_cores(
    start: int, stop: int, pixels: _Lattice, weights: np.ndarray, enough: float, core: np.ndarray
) -> None:
    query, gaps, width = np.empty(len(pixels.columns)), np.empty(LANES), pixels.shape[2]
    for line in range(start, stop):
        z, y = divmod(line, pixels.shape[1])
        for x in range(width):
            _take_query(pixels, line * width + x, query)
            core[line * width + x] = _holds(pixels, z, y, x, query, weights, enough, gaps)


@inlined
def _holds(
    pixels: _Lattice,
    z: int,
    y: int,
    x: int,
    query: np.ndarray,
    weights: np.ndarray,
    enough: float,
    gaps: np.ndarray,
) -> bool:
    held = 0.0
    for row in range(len(pixels.stencil)):
        begin, end = _stretch(pixels, z, y, x, row)
        for first in range(begin, end, LANES):
            hits = lanes_within(pixels.columns, first, end, query, pixels.bound, gaps)
            held += weigh_lanes(hits, first, weights)
        if held >= enough:
            return True
    return False


@kernel
def _link_cores(
    start: int, stop: int, pixels: _Lattice, core: np.ndarray, parent: np.ndarray
) -> None:
    query, gaps, width = np.empty(len(pixels.columns)), np.empty(LANES), pixels.shape[2]
    for line in range(start, stop):
        z, y = divmod(line, pixels.shape[1])
        for x in range(width):
            if core[line * width + x]:
                _link(pixels, z, y, x, line * width + x, core, parent, query, gaps)


@inlined
def _link(
    pixels: _Lattice,
    z: int,
    y: int,
    x: int,
    pixel: int,
    core: np.ndarray,
    parent: np.ndarray,
    query: np.ndarray,
    gaps: np.ndarray,
) -> None:
    """Unite a core pixel with its earlier core neighbours."""
    _take_query(pixels, pixel, query)
    root = find(parent, pixel)
    for row in range(len(pixels.stencil) // 2 + 1):
        begin, end = _stretch(pixels, z, y, x, row)
        end = min(end, pixel)
        for first in range(begin, end, LANES):
            hits = lanes_within(pixels.columns, first, end, query, pixels.bound, gaps)
            while hits:
                lane, hits = pop_lane(hits)
                if parent[first + lane] != root and core[first + lane]:
                    unite(parent, root, first + lane)
                    root = find(parent, root)


@kernel
def _attach_borders(
    start: int, stop: int, pixels: _Lattice, cores: np.ndarray, nearest: bool, labels: np.ndarray
) -> None:
    query, gaps, width = np.empty(len(pixels.columns)), np.empty(LANES), pixels.shape[2]
    for line in range(start, stop):
        z, y = divmod(line, pixels.shape[1])
        for x in range(width):
            if not cores[line * width + x]:
                _take_query(pixels, line * width + x, query)
                labels[line * width + x] = _border(pixels, z, y, x, query, cores, nearest, gaps)


@inlined
def _border(
    pixels: _Lattice,
    z: int,
    y: int,
    x: int,
    query: np.ndarray,
    cores: np.ndarray,
    nearest: bool,
    gaps: np.ndarray,
) -> int:
    label, bound = 0, pixels.bound
    for row in range(len(pixels.stencil)):
        begin, end = _stretch(pixels, z, y, x, row)
        for first in range(begin, end, LANES):
            hits = lanes_within(pixels.columns, first, end, query, bound, gaps)
            for lane in range(min(LANES, end - first) if hits else 0):
                hits &= ~(int(cores[first + lane] == 0) << lane)
            label, bound = prefer_core(hits, first, gaps, cores, nearest, label, bound)
    return label
