"""A few thousand points that stand for many: patches of them, at full density or thinned."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from napari_density.model.progress import report
from napari_density.neighbours.balls import UNWEIGHTED, radius_holding, weight_within
from napari_density.neighbours.kdtree import KDTree, build_tree
from napari_density.points.sampling import draw_lots, find_nearest_rows, put_in_fixed_order
from napari_density.points.window import StudyWindow, find_window, spanned

MOST_SPATIAL_AXES = 3

_LARGEST_WHOLE = 12_000
_LARGEST_IN_MANY_AXES = 1200  # where a search compares all pairs
_PATCHES, _PATCH = 4, 2000
_MOST_FIELDS = 100
_ZOOM = 6  # times the area from one view to the next
_QUERIES = 1500
_NEAREST = 13  # SciPy finds so few as quickly as a kernel, and needs no compiling
_HOT_QUERIES, _HOT_COUNT = 50_000, 8


@dataclass(frozen=True, eq=False)
class DensityView:
    """Patches laid side by side along the first axis, by which the points are sorted."""

    points: np.ndarray
    windows: list[StudyWindow]
    sizes: np.ndarray
    """The points in each patch."""
    kept: float
    """The share of the points that thinning left."""
    drawn_from: int
    """How many points there were to pick the patches from."""
    is_whole: bool
    """Whether the patches are whole fields."""
    is_densest: bool = False
    """Whether they were picked for their density, and so are not typical."""
    crowding: np.ndarray | float = 1.0
    """How many times as dense the background is at each point as its patch is on average."""
    localised: bool = False
    """Whether the points are localisations, whose background follows the shape of the cell."""

    @cached_property
    def tree(self) -> KDTree:
        return build_tree(self.points)

    @cached_property
    def queries(self) -> np.ndarray:
        """Evenly spread points, on which averages are taken."""
        return np.ascontiguousarray(self.tree.points[:: len(self.points) // _QUERIES + 1])

    @cached_property
    def nearest(self) -> tuple[np.ndarray, np.ndarray]:
        """The distances and rows of each point's few nearest, among which it is itself."""
        from scipy import spatial

        ranks = np.arange(1, min(_NEAREST, len(self.points)) + 1)
        return spatial.KDTree(self.points).query(self.points, ranks)

    @property
    def volume(self) -> float:
        return float(sum(window.sides.prod() for window in self.windows))

    def only(self, keep: np.ndarray) -> "DensityView":
        patch = np.repeat(np.arange(len(self.sizes)), self.sizes)
        sizes = np.bincount(patch[keep], minlength=len(self.sizes))
        crowding = np.broadcast_to(self.crowding, len(keep))[keep]
        return replace(self, points=self.points[keep], sizes=sizes, crowding=crowding)

    def thinned(self, count: float) -> float:
        """What a neighbourhood holds here that holds `count` among all points."""
        return 1 + (count - 1) * self.kept

    def neighbours_within(self, radius: float) -> np.ndarray:
        """How many other points are within the radius of each query."""
        return weight_within(self.tree, UNWEIGHTED, radius, self.queries) - 1

    def reach(self, count: int) -> np.ndarray:
        """The radius around each point that holds `count`, the point included."""
        if count <= min(_NEAREST, len(self.points)):
            return self.nearest[0][:, count - 1]
        radii = np.empty(len(self.points))
        radii[self.tree.order] = radius_holding(self.tree, np.ones(len(radii)), count)
        return radii

    def by_chance(self, radii: np.ndarray) -> np.ndarray:
        """At most how many other points the background puts within each point's radius."""
        own = np.split(np.broadcast_to(radii, len(self.points)), np.cumsum(self.sizes)[:-1])
        shares = [np.exp(w.log_share_within(r)) for w, r in zip(self.windows, own, strict=True)]
        return np.concatenate(shares) * np.repeat(self.sizes - 1, self.sizes) * self.crowding


class Field(NamedTuple):
    """Finite points that are clustered together, and the density of the background at each."""

    points: np.ndarray
    background: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Field":
        return Field(self.points[rows], None if self.background is None else self.background[rows])


def make_views(fields: list[Field], window: StudyWindow) -> Iterator[DensityView]:
    """Views in the order in which to try them. The last one shows whole fields."""
    fields = sorted(fields, key=lambda field: -len(field.points))[:_MOST_FIELDS]
    field, points = fields[0], fields[0].points
    if len(window.sides) > MOST_SPATIAL_AXES:
        step = len(points) // _LARGEST_IN_MANY_AXES + 1
        thinned = Field(points[np.argsort(draw_lots(points))[::step]])
        yield _make_view([thinned], [window], 1 / step, len(thinned.points), True)
        return
    if len(points) <= _LARGEST_WHOLE:
        totals = np.cumsum([len(each.points) for each in fields])
        fitting = int(np.searchsorted(totals, _LARGEST_WHOLE + 1))
        yield _make_view(fields[:fitting], [window] * fitting, 1.0, totals[fitting - 1], True)
        return
    lots = draw_lots(points)
    yield from _cut_patches(field, _pick_seeds(points, lots), 1.0, window)
    for view in _cut_patches(field, _find_densest(points, lots), 1.0, window):
        yield replace(view, is_densest=True)
    # Taking every so many thins a pile of coincident points too, which all draw the same lot.
    shuffled, step = np.argsort(lots), _ZOOM
    while len((thinned := field.take(shuffled[::step])).points) > _LARGEST_WHOLE:
        seeds = _pick_seeds(thinned.points, draw_lots(thinned.points))
        yield from _cut_patches(thinned, seeds, 1 / step, window)
        step *= _ZOOM
    yield _make_view([thinned], [window], 1 / step, len(thinned.points), True)


def _pick_seeds(points: np.ndarray, lots: np.ndarray) -> np.ndarray:
    return put_in_fixed_order(points[np.argpartition(lots, _PATCHES)[:_PATCHES]])


def _find_densest(points: np.ndarray, lots: np.ndarray) -> np.ndarray:
    """Seeds in the densest places, where the few clusters of a large field would be."""
    tree = build_tree(points)
    asked = np.flatnonzero(lots[tree.order] <= max(_HOT_QUERIES / len(points), lots.min()))
    asked = asked[np.argsort(lots[tree.order[asked]])[: 2 * _HOT_QUERIES]]
    radii = radius_holding(tree, np.ones(len(points)), _HOT_COUNT, np.sort(asked))
    places = tree.points[np.sort(asked)]
    return put_in_fixed_order(places[np.lexsort((*places.T, radii))[:_PATCHES]])


def _cut_patches(
    field: Field, seeds: np.ndarray, kept: float, window: StudyWindow
) -> Iterator[DensityView]:
    """The view around the seeds, unless no patch spans as many directions as the whole."""
    patches = [field.take(find_nearest_rows(field.points, _PATCH, seed)) for seed in seeds]
    windows = [find_window(patch.points, None) for patch in patches]
    report()
    if full := [i for i, own in enumerate(windows) if len(own.sides) == len(window.sides)]:
        chosen = [patches[i] for i in full], [windows[i] for i in full]
        yield _make_view(*chosen, kept, len(field.points), False)


def _make_view(
    patches: list[Field], windows: list[StudyWindow], kept: float, drawn_from: int, is_whole: bool
) -> DensityView:
    patches = [patch.take(np.lexsort(patch.points.T[::-1])) for patch in patches]
    sizes = np.array([len(patch.points) for patch in patches])
    joint = spanned(np.concatenate([patch.points for patch in patches]), len(windows[0].sides))
    parts = np.split(joint, np.cumsum(sizes)[:-1])
    longest_first = np.argsort(-np.ptp(parts[0], axis=0), kind="stable")
    laid: list[np.ndarray] = []
    crowding, start = [], 0.0
    for part, (_, background), window in zip(parts, patches, windows, strict=True):
        centred = (part - np.median(part, axis=0))[:, longest_first]
        order = np.lexsort(centred.T[::-1])
        laid.append(centred[order])
        laid[-1][:, 0] += start - laid[-1][0, 0] if len(laid) > 1 else 0.0
        start = laid[-1][-1, 0] + window.sides[0] / 2
        density = np.zeros(len(part)) if background is None else background[order] * kept
        crowding.append(np.maximum(density * window.area / len(part), 1))
    points = np.concatenate(laid)
    return DensityView(
        points, windows, sizes, kept, drawn_from, is_whole, False, np.concatenate(crowding)
    )
