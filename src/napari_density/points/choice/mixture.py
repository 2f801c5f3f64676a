"""The points as Gaussian blobs on a smooth background, fitted by expectation maximisation.

The mixture is never the answer. It says how likely each point is to belong to each cluster, which
gives the search for parameters something to agree with. Lengths here are in pilot radii.
A ring or a filament is many blobs, end to end, which are joined.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from napari_density.model.progress import report
from napari_density.neighbours.balls import UNWEIGHTED, weight_within
from napari_density.neighbours.disjoint_sets import components
from napari_density.neighbours.jit import kernel
from napari_density.points.choice.views import DensityView
from napari_density.points.members import Centred
from napari_density.points.sampling import pick_spaced

_SPACING_NEIGHBOUR = 5
_LONGEST_STEP = 2.0  # from blob to blob, in the spacing of the sparser one
_VALLEY_RADIUS = 0.27  # of the distance between two centres
_VALLEY = 0.5  # the count midway, over the lesser at the ends
_ELONGATIONS = (1.3, 2.0)  # from round blobs to pieces of a filament
_VALLEY_Z = (0.5, 3.5)  # in deviations of the count, for each of the above

_EM_STEPS = 14
_BURN_IN = 4  # before the background may change
_FIRST_BACKGROUND = 0.7  # the share of the points that the background starts with

_SEED_SPACING = 2.0
_FIRST_SIGMA, _LEAST_SIGMA, _MOST_SIGMA = 0.5, 0.1, 3.0
_PRIOR_POINTS = 12.0  # how many points' worth a blob's shape leans towards the common one
_CUTOFF = 3.5  # deviations, beyond which a blob adds nothing

_FEWEST_POINTS = 3.0
_LEAST_PENALTY, _MOST_PENALTY = 2.5, 8.0  # in log likelihood
_STRONG_QUANTILE, _PENALTY_SHARE = 0.75, 0.3
_SAFE_SHARE = 0.6

_BACKGROUND_SIGMA = 4.5
_MOST_UNEVEN = 3.0  # times the mean, as in a cell that fills a third of its hull
_BACKGROUND_CELLS = 20_000
_NEARLY_ALL = 0.97  # of the points


class Blobs(NamedTuple):
    sizes: np.ndarray
    centres: np.ndarray
    covariances: np.ndarray


def join_blobs(view: DensityView, centres: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """The cluster of each blob, from 1. `owner` is each point's blob, or -1.

    Two blobs are one cluster if a short step leads from one to the other, and the points midway
    between their centres are not clearly sparser.
    """
    count = len(centres)
    if count < 2:
        return np.ones(count, np.int64)
    distances, near = view.nearest
    spacing = distances[:, min(_SPACING_NEIGHBOUR, len(owner) - 1)]
    typical = pd.Series(spacing).groupby(owner).median().reindex(range(count + 1)).to_numpy()
    ends = owner[:, None], owner[near]
    step = np.maximum(distances, np.maximum(spacing[:, None], spacing[near]))
    touching = (ends[0] != ends[1]) & (np.minimum(*ends) >= 0)
    touching &= step <= _LONGEST_STEP * np.maximum(typical[ends[0]], typical[ends[1]])
    codes = np.unique((np.minimum(*ends) * count + np.maximum(*ends))[touching])
    a, b = np.divmod(codes, count)

    line = centres[b] - centres[a]
    length = np.maximum(np.linalg.norm(line, axis=1), np.finfo(float).tiny)
    tree = KDTree(view.points)
    first, midway, second = (
        tree.query_ball_point(centres[a] + t * line, _VALLEY_RADIUS * length, return_length=True)
        for t in (0, 0.5, 1)
    )
    lesser = np.minimum(first, second)
    stretch = np.ones(count)
    owners, own = np.unique(np.r_[-1, owner], return_inverse=True)
    stretch[owners[1:]] /= np.divide(*Centred.of(view.points, own[1:]).widths_and_lengths)
    clear = np.interp(np.maximum(stretch[a], stretch[b]), _ELONGATIONS, _VALLEY_Z)
    dips = (midway < _VALLEY * lesser) & (lesser - midway > clear * np.sqrt(lesser + midway))
    return components(count, a[~dips], b[~dips]).astype(np.int64) + 1


class Memberships(NamedTuple):
    """Point `rows[i]` is in cluster `clusters[i]` with chance `shares[i]`; 0 is the background."""

    rows: np.ndarray
    clusters: np.ndarray
    shares: np.ndarray

    @classmethod
    def certain(cls, labels: np.ndarray) -> "Memberships":
        """The reference that leaves no doubt of any label. The labels may skip numbers."""
        clusters = np.unique(np.r_[0, labels], return_inverse=True)[1][1:]
        return cls(np.arange(len(labels)), clusters, np.ones(len(labels)))

    @classmethod
    def summed(cls, rows: np.ndarray, clusters: np.ndarray, shares: np.ndarray) -> "Memberships":
        """A point's shares in one cluster are added up. The clusters may skip numbers."""
        clusters = cls.certain(clusters).clusters
        stride = clusters.max() + 1
        keys, place = np.unique(rows * stride + clusters, return_inverse=True)
        return cls(keys // stride, keys % stride, np.bincount(place, shares))

    @property
    def is_certain(self) -> bool:
        return bool((self.shares == 1).all())

    @property
    def clustered(self) -> np.ndarray:
        """The points that are more likely in some cluster than in none."""
        return np.flatnonzero(np.bincount(self.rows, self.shares * (self.clusters > 0)) > 0.5)

    @property
    def has_background(self) -> bool:
        return bool(self.sizes.sum() < _NEARLY_ALL * self.shares.sum())

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.clusters, self.shares)[1:]


def fit_mixture(view: DensityView, radius: float, clump: float) -> Memberships:
    """Start with too many blobs, and drop those that explain too little as the fit settles.

    Where `clump` points of the background come as one, a blob must explain that much more.
    """
    points = view.points / radius
    size, dims = points.shape
    volume = view.volume / radius**dims
    blobs, smooth = _seed_blobs(view, radius), _make_smoother(points, volume)
    loose = np.full(size, _FIRST_BACKGROUND)
    for step in range(_EM_STEPS + 1):
        report(step / _EM_STEPS / 2)
        if not 0 < step <= _BURN_IN:
            even = (loose.sum() + 0.5) / volume * view.crowding
            background = np.clip(smooth(loose), even, _MOST_UNEVEN * even)
        rows, owners, density = _sum_densities(points, blobs)
        total = background + np.bincount(rows, density, size)
        shares, loose = density / total[rows], background / total
        if step == _EM_STEPS or not len(rows):
            break
        # What the log likelihood would lose without each blob.
        gains = np.bincount(owners, -np.log1p(-np.minimum(shares, 1 - 1e-9)), len(blobs.sizes))
        gains -= blobs.sizes
        blobs = _refit(points, blobs, rows, owners, shares, clump)
        if step > 1:
            keep = _worth_keeping(gains, blobs.sizes, clump, min(1.0, 2 * (step - 1) / _EM_STEPS))
            blobs = Blobs(*(values[keep] for values in blobs))
    owner, likeliest_last = np.full(size, -1), np.argsort(shares)
    owner[rows[likeliest_last]] = owners[likeliest_last]
    clusters = join_blobs(view, blobs.centres * radius, np.where(loose < 0.5, owner, -1))[owners]
    none = np.zeros(size, np.int64)
    return Memberships.summed(np.r_[:size, rows], np.r_[none, clusters], np.r_[loose, shares])


def _seed_blobs(view: DensityView, radius: float) -> Blobs:
    """A round blob at each densest point that is not near a denser one."""
    counts = weight_within(view.tree, UNWEIGHTED, radius, view.points)
    even = view.by_chance(np.array(radius)).mean()
    fewest = max(_FEWEST_POINTS, 1 + even)
    densest_first = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= fewest)]
    points = view.points / radius
    seeds = densest_first[pick_spaced(points[densest_first], _SEED_SPACING)]
    shapes = np.tile(np.eye(points.shape[1]) * _FIRST_SIGMA**2, (len(seeds), 1, 1))
    return Blobs(counts[seeds] * _FIRST_BACKGROUND, points[seeds], shapes)


def _make_smoother(points: np.ndarray, volume: float) -> Callable[[np.ndarray], np.ndarray]:
    """A function from the points' weights to their density at each point, seen from afar."""
    size, dims = points.shape
    width = max(_BACKGROUND_SIGMA, (_FEWEST_POINTS * volume / size) ** (1 / dims))
    # Far strays are counted in the outermost cells.
    lower, upper = np.quantile(points, [0.002, 0.998], axis=0)
    shape = np.minimum((upper - lower) // width + 1, _BACKGROUND_CELLS ** (1 / dims)).astype(int)
    sides = np.maximum((upper - lower) / shape, width / 2)
    indices = np.clip((points - lower) / sides, 0, shape - 1).astype(np.int64)
    cells = np.ravel_multi_index(tuple(indices.T), shape)

    def smooth(weights: np.ndarray) -> np.ndarray:
        grid = np.bincount(cells, weights, shape.prod()).reshape(shape)
        return gaussian_filter(grid, width / sides).ravel()[cells] / sides.prod()

    return smooth


def _sum_densities(points: np.ndarray, blobs: Blobs) -> tuple[np.ndarray, ...]:
    """The point, the blob and its density there, for each pair within reach."""
    peaks = blobs.sizes / np.sqrt((2 * np.pi) ** points.shape[1] * np.linalg.det(blobs.covariances))
    reach = _CUTOFF * np.sqrt(blobs.covariances[:, 0, 0])
    strips = np.searchsorted(points[:, 0], blobs.centres[:, 0] + [-reach, reach])
    precisions = np.linalg.inv(blobs.covariances)
    rows, owners, squared = _list_in_reach(points, blobs.centres, precisions, strips)
    return rows, owners, peaks[owners] * np.exp(-squared / 2)


@kernel
def _list_in_reach(
    points: np.ndarray, centres: np.ndarray, precisions: np.ndarray, strips: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Squared Mahalanobis distances. A blob reaches only the rows of its strip."""
    used, room = 0, strips[1].sum() - strips[0].sum()
    rows, owners, distances = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room)
    for blob in range(len(centres)):
        for row in range(strips[0, blob], strips[1, blob]):
            squared = 0.0
            for a in range(points.shape[1]):
                offset = points[row, a] - centres[blob, a]
                for b in range(points.shape[1]):
                    squared += offset * precisions[blob, a, b] * (points[row, b] - centres[blob, b])
            if squared < _CUTOFF * _CUTOFF:
                rows[used], owners[used], distances[used] = row, blob, squared
                used += 1
    return rows[:used], owners[:used], distances[:used]


def _refit(
    points: np.ndarray,
    blobs: Blobs,
    rows: np.ndarray,
    owners: np.ndarray,
    shares: np.ndarray,
    clump: float,
) -> Blobs:
    def sums(values: np.ndarray) -> np.ndarray:
        return np.bincount(owners, shares * values, len(blobs.sizes))

    sizes = sums(np.ones(1)) + 1e-9
    offsets = (points.take(rows, axis=0) - blobs.centres.take(owners, axis=0)).T
    shift = np.column_stack([sums(a) / sizes for a in offsets])
    scatter = np.array([[sums(a * b) for a in offsets] for b in offsets]).T
    scatter -= sizes[:, None, None] * shift[:, :, None] * shift[:, None, :]
    common = np.diag(np.diag(scatter.sum(axis=0)) / sizes.sum())
    prior = _PRIOR_POINTS * clump
    variances, axes = np.linalg.eigh((scatter + prior * common) / (sizes + prior)[:, None, None])
    variances = np.clip(variances, _LEAST_SIGMA**2, _MOST_SIGMA**2)
    return Blobs(sizes, blobs.centres + shift, axes * variances[:, None] @ axes.mT)


def _worth_keeping(
    gains: np.ndarray, sizes: np.ndarray, clump: float, strictness: float
) -> np.ndarray:
    """Beside strong blobs a weak one is chance, but where all are weak they are the clusters."""
    order = np.argsort(gains)
    running = np.cumsum(np.maximum(gains[order], 0))
    strong = order[np.searchsorted(running, _STRONG_QUANTILE * running[-1])]
    cost = np.clip(_PENALTY_SHARE * gains[strong], _LEAST_PENALTY * clump, _MOST_PENALTY * clump)
    cost = min(cost, _SAFE_SHARE * gains[strong])
    fewest = np.clip(_SAFE_SHARE * sizes[strong], _FEWEST_POINTS - 0.5, _FEWEST_POINTS)
    return (gains > strictness * max(cost, 0)) & (sizes > strictness * fewest)
