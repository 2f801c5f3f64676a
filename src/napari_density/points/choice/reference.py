"""Which cluster each point of a view is probably in, for the search to agree with."""

from typing import NamedTuple

import numpy as np

from napari_density.methods.dbscan import DBSCAN
from napari_density.methods.scale import Scale
from napari_density.model.progress import aside
from napari_density.points.choice.basins import Basins, basins
from napari_density.points.choice.evidence import clearest_radius, clumping, evidence, pilot_radius
from napari_density.points.choice.islands import islands
from napari_density.points.choice.mixture import Memberships, fit_mixture
from napari_density.points.choice.views import DensityView

SMALLEST_PILE = 4
_MOST_HELD = 0.2  # of a patch, by a cluster that lies whole in it
_NEAR_BLOBS = 0.8  # of the points; a real background has more of them far from every blob
_CHANCE_BLOBS = 3  # as many as a mixture may find on even ground
_FILLING = 0.15  # of the window: a blob with a pilot radius so large fills it
_LARGE = 4.0  # times the median cluster
_CLUMPED_SHARE = 0.4  # of the points
_MOST_BEADS, _SMALLEST_BEAD, _BEAD_SHARE = 8, 100, 1e-3  # blobs, points, and of the window


class Reference(NamedTuple):
    view: DensityView
    memberships: Memberships
    pilot: float
    """A radius to start the search from."""


def reference_clusters(view: DensityView, blur: float, may_blink: bool) -> Reference | None:
    """For clustered points in up to three dimensions; None if the view shows no whole cluster."""
    pilot, small = clearest_radius(view, blur) if view.localised else pilot_radius(view, 1.0)
    if not view.is_whole and not small:
        return None
    memberships = fit_mixture(view, pilot, 1.0)
    blinks = may_blink and _could_be_molecules(memberships.sizes, len(view.points))
    clump = clumping(view) if blinks else 1.0
    if view.is_whole and (bare := _without_background(view, memberships, pilot, clump > 1)):
        return bare
    if clump > 1:
        wider = pilot_radius(view, clump)[0]
        if len((again := fit_mixture(view, wider, clump)).sizes):
            memberships, pilot = again, wider
    if not len(memberships.sizes):
        return None
    if not view.is_whole and np.median(memberships.sizes) > _MOST_HELD * view.sizes.mean():
        return None
    reference = Reference(view, _without_chance(view, memberships, blur), pilot)
    rest = _beside_beads(reference)
    if rest and evidence(rest, max(blur, pilot)):
        return reference_clusters(rest, blur, may_blink) or reference
    return reference


def reference_at_width(view: DensityView, diameter: float, blur: float) -> Reference | None:
    """For clusters of a given width; None if the view is too small for them, or shows none."""
    pilot = diameter / 2
    if not view.is_whole and view.neighbours_within(pilot).mean() > _MOST_HELD * view.sizes.mean():
        return None
    # Rings and arrays are found part by part, where a blob of their whole width fits badly.
    tried = (fit_mixture(view, radius, 1.0) for radius in (pilot, max(blur, pilot / 3)))
    memberships = max(tried, key=lambda each: len(each.clustered))
    return Reference(view, memberships, pilot) if len(memberships.clustered) else None


def reference_by_valleys(view: DensityView, blur: float) -> Reference | None:
    """For points with no dense spot: clusters that fill their hull evenly but for a narrow gap.

    In a region that the user drew, even ground is the background, and its gaps are the region's.
    Points that come in pairs within a `blur` have deeper valleys by chance.
    """
    telling = view.is_whole and not (blur or view.localised or view.windows[0].is_drawn)
    found = basins(view) if telling else None
    return found and _by_basins(view, found)


@aside()
def reference_in_many_axes(view: DensityView, scale: Scale) -> Reference | None:
    """The basins, unless DBSCAN at this scale finds as many clusters and keeps out a background."""
    sizes = np.bincount(DBSCAN().at_scale(scale).fit(view.points).labels)[1:]
    sizes = sizes[sizes >= scale.smallest]
    found = _basins_like(view, sizes)
    if found and (found.labels.max() > len(sizes) or not found.has_background):
        return _by_basins(view, found)
    return None


def _without_background(
    view: DensityView, memberships: Memberships, pilot: float, clumped: bool
) -> Reference | None:
    """Nearly every point in a cluster, unless the background of the mixture is real.

    It is not where it is just the fringe of the blobs, or a flat cluster on which they are chance.
    """
    sizes = memberships.sizes
    if (labels := islands(view, len(sizes))) is not None:
        return Reference(view, Memberships.certain(labels), pilot)
    if view.localised:
        return None
    near = np.unique(memberships.rows[memberships.clusters > 0])
    fringe = len(near) > _NEAR_BLOBS * len(view.points)
    if (fringe and not clumped) or len(sizes) <= _CHANCE_BLOBS:
        found = _basins_like(view, sizes)
        flat = found and found.flat and not view.windows[0].is_drawn
        if found and (fringe or flat) and not found.has_background:
            return _by_basins(view, found)
    if len(sizes) == 1 and pilot > _FILLING * view.windows[0].sides[0]:
        return Reference(view, Memberships.certain(np.ones(len(view.points), np.int64)), pilot)
    return None


def _basins_like(view: DensityView, sizes: np.ndarray) -> Basins | None:
    """The basins, unless they blur clusters of these `sizes` into far fewer."""
    most = np.median(sizes) / 2 if len(sizes) > _CHANCE_BLOBS else np.inf
    found = basins(view, most) or basins(view, most, finer=True)
    blurred = found and not found.flat and len(sizes) > found.labels.max() + _CHANCE_BLOBS
    return None if blurred else found


def _by_basins(view: DensityView, found: Basins) -> Reference:
    return Reference(view, Memberships.certain(found.labels), found.radius)


def _beside_beads(reference: Reference) -> DensityView | None:
    """The other points, if the clusters are a few beads, which hide the scale of all else."""
    view, memberships, pilot = reference
    tiny = len(memberships.sizes) * pilot ** view.points.shape[1] < _BEAD_SHARE * view.volume
    if not tiny or len(memberships.sizes) > _MOST_BEADS or memberships.sizes.max() < _SMALLEST_BEAD:
        return None
    rest = view.only(~np.isin(np.arange(len(view.points)), memberships.clustered))
    return rest if rest.sizes.min() > SMALLEST_PILE else None


def _without_chance(view: DensityView, memberships: Memberships, blur: float) -> Memberships:
    """A few large clusters can be all that is not random, and the many small ones then chance."""
    sizes = memberships.sizes
    usual = _LARGE * np.median(sizes)
    for least in sorted({usual, max(usual, sizes.max() / 2)}, reverse=True):
        large = np.r_[False, sizes > least][memberships.clusters]
        rest = view.only(np.bincount(memberships.rows, memberships.shares * large) < 0.5)
        if large.any() and rest.sizes.min() > SMALLEST_PILE and not evidence(rest, blur):
            kept = np.unique(memberships.clusters * large, return_inverse=True)[1]
            return memberships._replace(clusters=kept)
    return memberships


def _could_be_molecules(sizes: np.ndarray, points: int) -> bool:
    """Blinking molecules leave few points alone. Most blink little, and some a lot."""
    if sizes.sum() < _CLUMPED_SHARE * points:
        return False
    small, large = np.quantile(sizes, (0.2, 0.9))
    return bool(large > 2 * small)
