"""A few thousand points that stand for many, and what their distances say before any clustering."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy import spatial
from scipy.special import digamma, gammainc

from napari_density.model.progress import report
from napari_density.neighbours.balls import UNWEIGHTED, radius_holding, weight_within
from napari_density.neighbours.kdtree import KDTree, build_tree
from napari_density.points.items import SPLIT_MOLECULES
from napari_density.points.sampling import (
    draw_lots,
    find_nearest_rows,
    grid_step,
    put_in_fixed_order,
)
from napari_density.points.window import StudyWindow, find_window, spanned

MOST_SPATIAL_AXES = 3

_LARGEST_WHOLE = 12_000
_LARGEST_IN_MANY_AXES = 1200  # where a search compares all pairs
_PATCHES, _PATCH = 4, 2000
_MOST_FIELDS = 100
_ZOOM = 6  # times the area from one view to the next
_QUERIES = 1500
_NEAREST = 13  # SciPy finds so few as quickly as a kernel, and needs no compiling
_HOTSPOT_QUERIES, _HOTSPOT_COUNT = 50_000, 8

_RADIUS_STEPS = 4  # to a doubling

_PAIRS_Z = 3.2  # deviations
_AREA_ERROR = 1.05
_MOST_EXPECTED = 60  # neighbours by chance, past which the window's shape outweighs the pattern
_SCAN_COUNTS = (3, 4, 6, 9, 14, 24, 48, 128)
_SCAN_ALPHA = 0.005
_TAIL_P, _TAIL_ALPHA = 0.05, 2e-5

_CLUMP_NEIGHBOURS = 10
_SPARSEST_SHARE = 0.25
_CLUMP_Z = 2.0  # deviations
_CLUMP_INDICES = (0.03, 0.15)  # from none to clear
_ROWS_A_MOLECULE = 7.0  # the rows of a row's molecule, where molecules blink 4 times on average

_SHARP_CONTRAST = 4.0  # a Gaussian blob in the plane has it at 2.2 deviations
_FAINT_CONTRAST = 1.1
_SMALL_SHARES = (1 / 10, 1 / 2)  # of a patch, for faint structure and for sharp
_NEAR_PEAK = 0.9
_STEPS_PAST_PEAK = 10
_WIDEST_PILOT = 0.2  # of the window
_PILOT_COUNT, _PILOT_COUNT_A_CLUMP = 2.5, 3.5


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
    yield from _cut_patches(field, lots, 1.0, window)
    for view in _cut_patches(field, _measure_sparseness(points, lots), 1.0, window):
        yield replace(view, is_densest=True)
    # Taking every so many thins a pile of coincident points too, which all draw the same lot.
    shuffled, step = np.argsort(lots), _ZOOM
    while len((thinned := field.take(shuffled[::step])).points) > _LARGEST_WHOLE:
        yield from _cut_patches(thinned, draw_lots(thinned.points), 1 / step, window)
        step *= _ZOOM
    yield _make_view([thinned], [window], 1 / step, len(thinned.points), True)


def _measure_sparseness(points: np.ndarray, lots: np.ndarray) -> np.ndarray:
    """Lowest where the few clusters of a large field would be. Most points are not asked."""
    tree, radii = build_tree(points), np.full(len(points), np.inf)
    asked = np.flatnonzero(lots[tree.order] <= max(_HOTSPOT_QUERIES / len(points), lots.min()))
    radii[tree.order[asked]] = radius_holding(tree, np.ones(len(points)), _HOTSPOT_COUNT, asked)
    return radii * (1 + 1e-9 * lots)  # so that the order of the rows decides no tie


def _cut_patches(
    field: Field, ranks: np.ndarray, kept: float, window: StudyWindow
) -> Iterator[DensityView]:
    """The view around the points of lowest rank, unless no patch spans all directions."""
    seeds = put_in_fixed_order(field.points[np.argpartition(ranks, _PATCHES)[:_PATCHES]])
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


def weigh_evidence(view: DensityView, blur: float) -> Literal["many", "spot"] | None:
    """Whether there are more dense spots than by chance, or else a single one that is too dense.

    Each point's neighbourhood of each count has a chance of being so small on its background.
    """
    parts = SPLIT_MOLECULES if blur else 0.0
    blur = max(blur, 2 * grid_step(view.points[:, 0]))
    found: Literal["spot"] | None = None
    for count in (count for count in _SCAN_COUNTS if count <= len(view.points)):
        report()
        expected = view.by_chance(np.maximum(view.reach(count), blur)) + parts
        chances = np.sort(gammainc(count - 1, expected))
        if view.drawn_from * len(_SCAN_COUNTS) * chances[0] < _SCAN_ALPHA:
            found = "spot"
        # The points of one spot are unlikely together, so spots are counted and not points.
        rare = chances[count - 1 :: count]
        rare = rare[rare < _TAIL_P]
        unlikely = gammainc(np.arange(1, len(rare) + 1), rare * len(chances) / count)
        if not view.is_densest and unlikely.min(initial=1) < _TAIL_ALPHA:
            return "many"
    return "many" if not view.localised and _has_close_pairs(view, blur) else found


def _count_pairs(view: DensityView, smallest: float) -> Iterator[tuple[float, float, float]]:
    """Ripley's function: rising radii, and the neighbours within them as found and by chance."""
    first = float(np.median(view.reach(2))) / 2
    if not 0 < first < np.inf:  # most points are in piles
        first = view.windows[0].sides[0] / len(view.points)
    first = max(first, smallest)
    doublings = np.log2(max(view.windows[0].sides[0] / first, 4))
    for radius in first * 2 ** np.arange(0, doublings + 0.5, 1 / _RADIUS_STEPS):
        report()
        yield radius, view.neighbours_within(radius).mean(), view.by_chance(np.array(radius)).mean()


def _has_close_pairs(view: DensityView, blur: float) -> bool:
    """Evenly spaced points along curves have no dense spot, but more neighbours than by chance."""
    queries, size = len(view.queries), len(view.points)
    independent = queries / (1 + queries / size)  # a pair of two queries is counted from both ends
    curve = _count_pairs(view, blur)
    blurred = np.array(next(curve)[1:]) if blur else np.zeros(2)
    for radius, *pairs in curve:
        found, expected = pairs - blurred
        excess = 2 * np.sqrt(independent) * (np.sqrt(found) - np.sqrt(_AREA_ERROR * expected))
        if excess > _PAIRS_Z and radius > 2**0.5 * blur:  # a thinner shell shows the rounding
            return True
        if expected > min(_MOST_EXPECTED, size / 2):
            break
    return False


def measure_clumping(view: DensityView) -> float:
    """How many points of the background come as one: 1, or more where molecules blink.

    Among independent points, whatever their density, the volumes that reach the nearest two
    neighbours are known shares of the one that reaches the tenth. In the sparsest places of a
    clumped background they are much smaller.
    """
    if len(view.points) < _CLUMP_NEIGHBOURS / _SPARSEST_SHARE:
        return 1.0
    outer = view.reach(_CLUMP_NEIGHBOURS + 1)
    sparse = (outer >= np.quantile(outer, 1 - _SPARSEST_SHARE)) & (outer > 0)
    if not sparse.any():
        return 1.0
    shares = [(view.reach(k + 1)[sparse] / outer[sparse]) ** view.points.shape[1] for k in (1, 2)]
    expected = digamma([1, 2]).mean() - digamma(_CLUMP_NEIGHBOURS)
    sign = expected - np.log(np.maximum(shares, 1e-9)).mean() - _CLUMP_Z / np.sqrt(sparse.sum())
    return float(np.interp(sign, _CLUMP_INDICES, (1.0, _ROWS_A_MOLECULE)))


def find_clearest_radius(view: DensityView, blur: float) -> tuple[float, bool]:
    """The pilot radius where the background is known: that at which pairs exceed it most."""
    excesses = {}
    for radius, found, expected in _count_pairs(view, max(blur, grid_step(view.points[:, 0]))):
        by_chance = expected + SPLIT_MOLECULES
        excesses[radius, found] = (found - by_chance) / np.sqrt(by_chance)
        if expected > min(_MOST_EXPECTED, len(view.points) / 2):
            break
    radius, found = max(excesses, key=excesses.__getitem__)
    return radius, bool(found < view.sizes.mean() / 2)


def choose_pilot_radius(view: DensityView, clump: float) -> tuple[float, bool]:
    """About the radius of the smallest clear structure, and whether that is small in the view.

    That is where a ball first stands out most from the shell around it, out to twice the radius.
    Comparing with the shell, not with the whole, keeps a cell's outline from setting the scale.
    """
    size = len(view.points)
    sides = view.windows[0].sides
    fewest = min(_PILOT_COUNT + _PILOT_COUNT_A_CLUMP * (clump - 1), size / 8)
    radii, held, even = [], [], []
    contrasts: list[float] = []
    for radius, found, _ in _count_pairs(view, grid_step(view.points[:, 0])):
        radii.append(radius)
        held.append(found)
        # About what a box keeps of a ball. Across a strip or a slab, that soon stops growing.
        even.append(np.prod(np.minimum(2 * radius / (sides + radius / 2), 1)))
        if len(radii) <= _RADIUS_STEPS:
            continue
        inner = len(contrasts)
        shell = (held[-1] - held[inner]) * even[inner] / (even[-1] - even[inner])
        pairs = held[inner] * len(view.queries) / 2
        at_least = held[inner] / (1 + 2 / np.sqrt(pairs)) if held[inner] >= fewest else 0.0
        contrasts.append(
            min(at_least / shell, _SHARP_CONTRAST) if shell else _SHARP_CONTRAST * bool(at_least)
        )
        peak = max(contrasts)
        past_peak = peak > _FAINT_CONTRAST and max(contrasts[-_STEPS_PAST_PEAK:]) < peak
        if peak == _SHARP_CONTRAST or past_peak or radii[inner] > _WIDEST_PILOT * sides[0]:
            break
    if (peak := max(contrasts)) <= _FAINT_CONTRAST:  # a single dense spot adds few pairs
        return float(view.reach(min(_HOTSPOT_COUNT, size)).min()) or radii[0], False
    first = int(np.argmax(np.array(contrasts) >= min(peak, 1 + _NEAR_PEAK * (peak - 1))))
    # A patch of one large cluster slopes, which gives it some contrast too.
    room = _SMALL_SHARES[int(peak == _SHARP_CONTRAST)] * view.sizes.mean()
    return radii[first], bool(held[first] < room)
