"""The reference: which cluster each point of a view is probably in.

On a background that is told by a Gaussian mixture. Where there is none, every point belongs to some
cluster of any shape, and they are told by the graph of nearest neighbours (`methods.partition`).
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from napari_density.methods.agnes import AGNES
from napari_density.methods.base import Method
from napari_density.methods.dbscan import DBSCAN
from napari_density.methods.partition import classes_method, partition_method
from napari_density.model.progress import aside
from napari_density.neighbours.disjoint_sets import components
from napari_density.points.choice.mixture import Memberships, fit_mixture
from napari_density.points.choice.views import (
    DensityView,
    choose_pilot_radius,
    find_clearest_radius,
    measure_clumping,
    weigh_evidence,
)
from napari_density.points.diameters import THIN, find_stable_levels
from napari_density.points.members import Centred

SMALLEST_PILE = 4
_LARGEST_SHARE = 0.2  # of a patch, by a cluster that lies whole in it
_NO_BACKGROUND = 0.98  # of the points
_ISLAND_GAP = 2.0  # times the longest distance to a second neighbour
_OUTLIER_RATIO = 6.0  # over the dimension: by how many typical radii a stray's radius is wider
_MOST_OUTLIERS = 0.03  # of the points, in the tails of clusters alone
_FEW, _OCTAVE = 100, 4  # points, and steps of the width
_FRINGE_SHARE = 0.8  # of the points; a real background has more of them far from every blob
_CURVE_END = 1.2  # deviations from the middle; an even stretch reaches 1.7
_CHANCE_BLOBS = 3  # as many as a mixture may find on even ground
LARGE = 4.0  # times the median cluster
_CLUMPED_SHARE = 0.4  # of the points
_SMALLEST_BEAD, _BEAD_SHARE = 100, 1e-3  # points, and of the window


class Reference(NamedTuple):
    view: DensityView
    memberships: Memberships
    pilot: float
    """A radius to start the search from."""

    def in_one_patch(self) -> "Reference":
        """Of several patches of a large field, the one with the most clustered points."""
        view, (rows, clusters, shares), pilot = self
        if view.is_whole:
            return self
        patch = np.repeat(np.arange(len(view.sizes)), view.sizes)
        keep = patch == np.bincount(patch[self.memberships.clustered]).argmax()
        own = (column[keep[rows]] for column in (rows - keep.argmax(), clusters, shares))
        return Reference(view.only(keep), Memberships.summed(*own), pilot)


def make_reference(view: DensityView, blur: float, may_blink: bool) -> Reference | None:
    """For clustered points in up to three dimensions; None if the view shows no whole cluster."""
    pilot, small = (
        find_clearest_radius(view, blur) if view.localised else choose_pilot_radius(view, 1.0)
    )
    if not view.is_whole and not small:
        return None
    memberships = fit_mixture(view, pilot, 1.0)
    blinks = may_blink and _could_be_molecules(memberships.sizes, len(view.points))
    clump = measure_clumping(view) if blinks else 1.0
    if view.is_whole and (bare := _drop_background(view, memberships, pilot, clump > 1)):
        return bare
    if clump > 1:
        wider = choose_pilot_radius(view, clump)[0]
        if len((again := fit_mixture(view, wider, clump)).sizes):
            memberships, pilot = again, wider
    if not len(memberships.sizes):
        return None
    if not view.is_whole and np.median(memberships.sizes) > _LARGEST_SHARE * view.sizes.mean():
        return None
    # A few beads hide the scale of all else.
    is_bead = np.r_[False, memberships.sizes > _SMALLEST_BEAD]
    is_tiny = is_bead.sum() * pilot ** view.points.shape[1] < _BEAD_SHARE * view.volume
    if is_tiny and is_bead[1:] @ memberships.sizes > memberships.sizes.sum() / 2:
        rest = _leave_out(view, memberships, is_bead)
        if rest and weigh_evidence(rest, max(blur, pilot)):
            return make_reference(rest, blur, may_blink) or Reference(view, memberships, pilot)
    return Reference(view, _drop_chance(view, memberships, blur), pilot)


def reference_at_width(view: DensityView, diameter: float, blur: float) -> Reference | None:
    """For clusters of a given width; None if the view is too small for them, or shows none."""
    pilot = diameter / 2
    if (
        not view.is_whole
        and view.neighbours_within(pilot).mean() > _LARGEST_SHARE * view.sizes.mean()
    ):
        return None
    # Rings and arrays are found part by part, where a blob of their whole width fits badly.
    tried = (fit_mixture(view, radius, 1.0) for radius in (pilot, max(blur, pilot / 3)))
    memberships = max(tried, key=lambda each: len(each.clustered))
    return Reference(view, memberships, pilot) if len(memberships.clustered) else None


@aside()
def reference_by_classes(view: DensityView, is_certain: bool = False) -> Reference | None:
    """Every point in a cluster; None if points stray between them, as those of a background do.

    Unless it `is_certain` that the points are clustered, some field must clearly hold several.
    """
    points, reach = view.points, view.nearest[0][:, -1]
    if len(points) < _FEW:  # too few to show a valley, but their bells last for an octave
        lasting = (level for level in find_stable_levels(points) if level.steps >= _OCTAVE)
        method: Method | None = AGNES(n_clusters=next((each.clusters for each in lasting), 1))
    else:
        method = (classes_method if is_certain else partition_method)(points)
    if not method or not np.median(reach):
        return None
    labels = method.fit(points).labels
    typical = pd.Series(reach).groupby(labels).transform("median").to_numpy()
    strays = np.mean(reach > (1 + _OUTLIER_RATIO / points.shape[1]) * typical)
    if strays > _MOST_OUTLIERS or labels.max() + is_certain <= len(view.windows):
        return None
    return Reference(view, Memberships.certain(labels), float(np.median(reach)))


@aside()
def _drop_background(
    view: DensityView, memberships: Memberships, pilot: float, clumped: bool
) -> Reference | None:
    """Nearly every point in a cluster, unless the background of the mixture is real.

    It is not where it is just the fringe of the blobs, or a flat cluster on which they are chance.
    """
    sizes, points = memberships.sizes, view.points
    if len(memberships.clustered) > _NO_BACKGROUND * len(points) and view.reach(3).any():
        # Blobs can straddle curves that lie side by side.
        islands = DBSCAN(eps=_ISLAND_GAP * view.reach(3).max(), min_samples=1).fit(points).labels
        if islands.max() >= max(2, len(sizes)):
            return Reference(view, Memberships.certain(islands), pilot)
    if view.localised:
        return None
    near = np.unique(memberships.rows[memberships.clusters > 0])
    fringe = len(near) > _FRINGE_SHARE * len(points)
    if fringe or (len(sizes) <= _CHANCE_BLOBS and not view.windows[0].is_drawn):
        found = reference_by_classes(view, fringe and not clumped)
        fewest = 2 if clumped else max(min(2, len(sizes)), len(sizes) - _CHANCE_BLOBS)
        if found and len(found.memberships.sizes) >= fewest:
            return found._replace(memberships=_join_ends(view, found.memberships.clusters))
    return None


def _join_ends(view: DensityView, labels: np.ndarray) -> Memberships:
    """Chance leaves gaps in a curve, so thin classes that meet only end to end are one."""
    classes, near = Centred.of(view.points, labels), view.nearest[1]
    width, length = classes.widths_and_lengths[:, labels - 1]
    offsets = np.linalg.norm(view.points - classes.centres[labels - 1], axis=1)
    at_end = (width < THIN * length) & (offsets > _CURVE_END * length)
    links = np.zeros((2, labels.max() + 1, labels.max() + 1), bool)
    links[1 * (at_end[:, None] & at_end[near]), labels[:, None], labels[near]] = True
    joined = components(len(links[0]), *np.nonzero(links[1] & ~links[0] & ~links[0].T))
    return Memberships.certain(joined[labels] + 1)


def _drop_chance(view: DensityView, memberships: Memberships, blur: float) -> Memberships:
    """A few large clusters can be all that is not random, and the many small ones then chance."""
    (rows, clusters, shares), sizes = memberships, memberships.sizes
    usual = LARGE * np.median(sizes)
    for least in sorted({usual, max(usual, sizes.max() / 2)}, reverse=True):
        large = np.r_[False, sizes > least]
        rest = _leave_out(view, memberships, large)
        if large.any() and rest and not weigh_evidence(rest, blur):
            return Memberships.summed(rows, clusters * large[clusters], shares)
    return memberships


def _leave_out(view: DensityView, of: Memberships, marked: np.ndarray) -> DensityView | None:
    """The points that are in no marked cluster, if there are enough."""
    rest = view.only(np.bincount(of.rows, of.shares * marked[of.clusters]) < 0.5)
    return rest if rest.sizes.min() > SMALLEST_PILE else None


def _could_be_molecules(sizes: np.ndarray, points: int) -> bool:
    """Blinking molecules leave few points alone. Most blink little, and some a lot."""
    if sizes.sum() < _CLUMPED_SHARE * points:
        return False
    small, large = np.quantile(sizes, (0.2, 0.9))
    return bool(large > 2 * small)
