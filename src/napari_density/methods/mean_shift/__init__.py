"""Mean shift (Fukunaga and Hostetler, 1975; Comaniciu and Meer, 2002): climbing to the peaks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np

from napari_density.methods.base import KernelMethod, chosen
from napari_density.methods.cloud import Cloud, Rows
from napari_density.methods.mean_shift.on_lattice import mean_shift_basins
from napari_density.methods.scale import (
    FINE_CELL,
    KERNEL,
    MIN_CLUSTER_SIZE,
    MIN_DENSITY,
    Scale,
    drop_small,
    gaussian_density,
)
from napari_density.model.parameters import parameter
from napari_density.model.progress import stage
from napari_density.model.results import Fit
from napari_density.neighbours.arrays import lexicographic_order
from napari_density.neighbours.balls import at_least
from napari_density.neighbours.density import Density, climb, covariance_at, kernel_density
from napari_density.neighbours.disjoint_sets import flatten, singletons
from napari_density.neighbours.grid import first_in_cell
from napari_density.neighbours.intrinsics import pop_lane
from napari_density.neighbours.jit import loop
from napari_density.neighbours.kdtree import (
    KDTree,
    Scratch,
    build_tree,
    leaf_of,
    next_hits,
    search_scratch,
    start_search,
)
from napari_density.neighbours.threads import run_in_order

PATH_TOLERANCE = 0.25
STOP_TOLERANCE = 1e-3
"""A seed has arrived when its step is shorter than this many bandwidths."""
MAX_STEPS = 1000
_STEPS_PER_RISE = 8  # each so many steps taken, one more is taken in a row
_MAX_ESCAPES = 6
_GAUSSIAN_NUDGE, _FLAT_NUDGE = 0.25, 1e-4  # bandwidths
_COVARIANCE_ENTRIES = 4_000_000  # held at one time


@dataclass(frozen=True, kw_only=True, eq=False)
class MeanShiftFit(Fit):
    modes: np.ndarray
    """(clusters, d): row i is the density's peak in the cluster with label i + 1."""
    mode_density: np.ndarray
    """The sum of the kernel's terms at each mode."""


class MeanShift(KernelMethod):
    """Every point climbs the density, and those that reach one peak are a cluster.

    Examples
    --------
    >>> nd.MeanShift(bandwidth=2).fit([0, 1, 2, 10, 11, 12]).labels.tolist()
    [1, 1, 1, 2, 2, 2]
    """

    name: ClassVar[str] = "meanshift"
    title: ClassVar[str] = "Mean shift"
    citation: ClassVar[str] = (
        "Fukunaga and Hostetler (1975). The estimation of the gradient of a density function, "
        "with applications in pattern recognition. Comaniciu and Meer (2002). Mean shift: a "
        "robust approach toward feature space analysis."
    )
    pixel_breadth: ClassVar[float] = 85  # a cluster is no wider than the basin of one peak
    is_global: ClassVar[bool] = False

    kernel: Literal["gaussian", "flat"] = KERNEL
    min_cluster_size: int | None = MIN_CLUSTER_SIZE
    min_density: float | None = MIN_DENSITY
    merge_tolerance: float | None = parameter(
        None,
        "Merge peaks within",
        "End points this many bandwidths from a denser one join it. "
        "Unset, 0.5 for the Gaussian and 1 for the flat kernel.",
        unit="widths",
        advanced=True,
        gt=0,
    )
    path_tolerance: float | None = parameter(
        None,
        "Share paths within",
        "Seeds that meet in a cell this many bandwidths wide (flat kernel: half as wide) climb "
        "on as one. "
        "With 0 every point follows its own exact path, which is slower. Unset, it is 0.25, but 1 "
        "for pixels by colour.",
        unset="usual",
        unit="widths",
        advanced=True,
        ge=0,
        le=1,
    )
    noise_density: float | None = parameter(
        None,
        "Noise below",
        "A point at which the kernel's terms sum to less is noise, whatever peak it climbs to. "
        "Unset, it is 0, but half the least peak for pixels by colour.",
        quantity="count",
        unset="usual",
        advanced=True,
        ge=0,
    )

    def at_scale(self, scale: Scale) -> Self:
        gaussian = self.kernel == "gaussian"
        # In a plane, a Gaussian of half a disc's radius sums to half of what the disc holds.
        share = 0.5 if gaussian else 1.0
        return self.filled(
            bandwidth=scale.radius * share,
            min_cluster_size=max(1, math.floor(scale.smallest)),
            min_density=0.0 if self.bandwidth else scale.count * share,
            merge_tolerance=share,
            path_tolerance=PATH_TOLERANCE,
        )

    def at_object_scale(self, scale: Scale) -> Self:
        return self.filled(min_density=0.0, min_cluster_size=1).at_scale(scale)

    def at_pixel_scale(self, scale: Scale) -> Self:
        """So wide a kernel takes in thousands of pixels, whose paths hardly differ."""
        method = self.filled(min_density=round(scale.smallest), merge_tolerance=1, path_tolerance=1)
        return method.filled(noise_density=chosen(method.min_density) / 2).at_scale(scale)

    def without_density_floor(self) -> Self:
        return self.filled(min_density=0.0)

    @property
    def has_lattice_path(self) -> bool:
        return self.kernel == "gaussian" and self.path_tolerance != 0 and not self.noise_density

    def label_lattice(
        self, weights: np.ndarray, spacing: Sequence[float], colours: np.ndarray | None
    ) -> np.ndarray:
        if not self.has_lattice_path or colours is not None:
            return super().label_lattice(weights, spacing, colours)
        return mean_shift_basins(self, weights, spacing)

    def _fit(self, rows: Rows) -> MeanShiftFit:
        bandwidth = chosen(self.bandwidth)
        merge_tolerance = chosen(self.merge_tolerance)
        min_cluster_size = chosen(self.min_cluster_size)
        cloud, flat = rows.cloud, self.kernel == "flat"
        starts = np.empty(len(cloud)) if self.noise_density else None
        mode_of, modes, density = find_modes(
            cloud, bandwidth, flat, merge_tolerance, chosen(self.path_tolerance), starts
        )
        groups = np.where(density[mode_of] >= at_least(self.min_density or 0), mode_of, -1)
        if starts is not None:
            groups[starts < at_least(chosen(self.noise_density))] = -1
        labels, kept = cloud.number(drop_small(groups, cloud.weights, min_cluster_size))
        return MeanShiftFit(
            labels=cloud.to_rows(labels, 0),
            method=self,
            modes=modes[kept],
            mode_density=density[kept],
        )


def find_modes(
    cloud: Cloud,
    bandwidth: float,
    flat: bool,
    merge_tolerance: float,
    path_tolerance: float,
    starts: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mode that each point reaches, and the modes' places and densities.

    `starts` receives the density where each point's path starts.
    """
    cell = path_tolerance * bandwidth / (2 if flat else 1)  # a ball smooths as half its radius does
    if flat:
        density = kernel_density(cloud.tree, cloud.weights, bandwidth, flat)
    else:
        stand_ins = max(min(path_tolerance, FINE_CELL), path_tolerance**2)
        density = gaussian_density(cloud, bandwidth, stand_ins * bandwidth)[0]
    places, values = cloud.points.copy(), np.empty(len(cloud))
    leader = singletons(len(cloud))
    seeds = leader.copy()
    for attempt in range(_MAX_ESCAPES + 1):
        with stage("Climbing to the peaks", *((0.1, 0.9) if attempt == 0 else (0.9, 0.9))):
            seeds, spread = _climb(density, places, values, seeds, leader, bandwidth, cell, starts)
            starts = None
            stuck, nudges = _ways_up(density, places[seeds], spread, bandwidth)
        if not len(stuck) or attempt == _MAX_ESCAPES:
            break
        seeds = seeds[stuck]
        places[seeds] += nudges
    with stage("Merging peaks", 0.9, 1.0):
        ends = np.flatnonzero(flatten(leader) == np.arange(len(leader)))
        mode_of_seed = np.empty(len(leader), np.int32)
        mode_of_seed[ends], modes = merge_ends(
            places[ends], values[ends], merge_tolerance * bandwidth
        )
    return mode_of_seed[leader], places[ends[modes]], values[ends[modes]]


def _climb(
    density: Density,
    places: np.ndarray,
    values: np.ndarray,
    seeds: np.ndarray,
    leader: np.ndarray,
    bandwidth: float,
    cell: float,
    starts: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Move the seeds in step until each stands still or follows an earlier one in its cell.

    Updates `places`, `values` and `leader`. Returns the seeds that stand still, in order, and the
    spread of the points that each sees.
    """
    moving, total = places[seeds], len(seeds)
    spread = np.full(len(places), np.nan)
    done, taken, shortest = 0.0, 0, STOP_TOLERANCE * bandwidth
    while len(seeds):
        if cell:
            firsts = first_in_cell(moving, cell)
            leader[seeds] = seeds[firsts]
            leading = firsts == np.arange(len(seeds))
            seeds, moving = seeds[leading], moving.compress(leading, axis=0)
        # Late seeds are far apart and seldom meet. Several steps in a row find their points cached.
        steps = min(1 + taken // _STEPS_PER_RISE, MAX_STEPS - taken)
        share = (1 - done) * len(seeds) / total / 4
        with stage("Climbing to the peaks", done, done + share):
            slope = climb(density, moving, steps, shortest)
        if starts is not None and not taken:
            starts[seeds] = slope.value
            starts[:] = starts[leader]
        done, taken = done + share, taken + steps
        still = np.einsum("ij,ij->i", slope.shift, slope.shift) <= shortest**2
        still |= taken == MAX_STEPS
        arrived = seeds[still]
        places[arrived], values[arrived] = moving[still], slope.value[still]
        spread[arrived] = slope.spread[still]
        seeds, moving = seeds[~still], moving.compress(~still, axis=0)
    arrived = np.flatnonzero(~np.isnan(spread))
    return arrived.astype(np.int32), spread[arrived]


def _ways_up(
    density: Density, places: np.ndarray, spread: np.ndarray, bandwidth: float
) -> tuple[np.ndarray, np.ndarray]:
    """Which stationary places are no maxima, and a small move from each that leads uphill.

    A Gaussian density curves upwards where the points' variance along some direction exceeds h².
    A flat kernel's has a crease where a point lies on the ball's very edge. Either needs a spread
    of h², which rules out most places at no cost.
    """
    dims = places.shape[1]
    suspects = np.flatnonzero(spread >= bandwidth**2)
    if not density.falloff:
        askew = np.pi ** -np.linspace(0, 1, dims)
        return suspects, np.tile(askew * _FLAT_NUDGE * bandwidth, (len(suspects), 1))
    nudges = np.zeros((len(suspects), dims))
    batch = max(1, _COVARIANCE_ENTRIES // dims**2 // 100)
    for start in range(0, len(suspects), batch):
        part = slice(start, start + batch)
        variances, directions = np.linalg.eigh(covariance_at(density, places[suspects[part]]))
        widest = directions[:, :, -1]
        # Of the two ways along it, take the one towards smaller coordinates.
        towards = -np.sign(widest[np.arange(len(widest)), np.abs(widest).argmax(axis=1)])
        nudges[part] = widest * (towards * (variances[:, -1] > bandwidth**2))[:, None]
    rising = nudges.any(axis=1)
    return suspects[rising], nudges[rising] * _GAUSSIAN_NUDGE * bandwidth


def merge_ends(
    ends: np.ndarray, values: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """From the densest down, each free end point becomes a mode and takes the free ones near it.

    Returns each end point's mode, and each mode's end point.
    """
    tree = build_tree(ends)
    densest_first = lexicographic_order(np.column_stack([-values[tree.order], tree.points]))[0]
    owner = np.full(len(ends), -1, np.int32)
    run_in_order(
        _claim, len(ends), tree, densest_first, radius**2, owner, scratch=search_scratch(tree)
    )
    is_mode = owner == np.arange(len(ends))
    mode_of_end = np.empty(len(ends), np.int32)
    mode_of_end[tree.order] = (np.cumsum(is_mode) - 1)[owner]
    return mode_of_end, tree.order[is_mode]


@loop
def _claim(
    start: int,
    stop: int,
    tree: KDTree,
    turns: np.ndarray,
    bound: float,
    owner: np.ndarray,
    scratch: Scratch,
) -> None:
    stack, gaps, _, _ = scratch
    for i in turns[start:stop]:
        top = start_search(leaf_of(tree, i), stack) if owner[i] < 0 else 0
        while top:
            first, hits, top = next_hits(tree, tree.points[i], bound, stack, top, gaps)
            while hits:
                lane, hits = pop_lane(hits)
                if owner[first + lane] < 0:
                    owner[first + lane] = i
