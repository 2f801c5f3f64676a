"""The table with one row for each cluster, and how those of two channels lie to each other.

The outline is what a disc cannot enter as it rolls around the points: their morphological closing.
It is found on a small image of each cluster, with 64 pixels to a word.
"""

import itertools
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import ConvexHull, KDTree, QhullError

from napari_density.model.point_table import PointTable
from napari_density.neighbours.balls import count_within
from napari_density.neighbours.intrinsics import count_lanes
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.threads import map_threads, run_both, run_chunks
from napari_density.points.members import Centred, Members
from napari_density.points.tracks import number_tracks
from napari_density.points.window import StudyWindow

_MEASURE_NAMES = {1: "length", 2: "area", 3: "volume"}
_ROLLING_DISC = 1.5  # radii of a neighbourhood
_THINNEST = 1e-12  # of two variances; below it the smaller is rounding

# The kernel takes up to n² steps for n points, and a call of Qhull costs as much as a few hundred.
_LARGEST_FOR_KERNELS = 1500
_ROUNDING = 1e-10

_DISC = 8  # its radius in pixels
_MOST_PIXELS = 4000  # along a side; a longer cluster gets larger pixels, and so a larger disc
_HALF_WIDTHS = np.floor(np.sqrt((_DISC + 0.5) ** 2 - np.arange(_DISC + 1) ** 2)).astype(np.int64)
_ONE, _TOP = np.uint64(1), np.uint64(63)


def tabulate_clusters(
    points: PointTable,
    clusters: Centred,
    window: StudyWindow,
    radius: float,
    channels: np.ndarray | None,
) -> pd.DataFrame:
    """Size, place and shape of each cluster, and its frames and tracks where there are any.

    `channels` has a number for each cluster, where channels were kept apart.
    """
    members, centres, offsets = clusters
    is_level = not offsets[:, 0].any() and pd.Series(points.coordinates[:, 0]).nunique() == 1
    spanning = offsets[:, 1:] if points.axes[0] == "z" and is_level else offsets

    def spreads_and_surroundings() -> tuple[np.ndarray | None, dict[str, np.ndarray]]:
        return clusters.covariances if len(points.axes) in (2, 3) else None, {
            "nearest_cluster_distance": find_nearest_others(centres, channels),
            "touches_edge": _touches_edge(clusters, window, radius),
        }

    extents, others = run_both(lambda: _measure_extent(members, spanning), spreads_and_surroundings)
    covariances, surroundings = others
    variances = members.mean(offsets**2) if covariances is None else covariances.diagonal(0, 1, 2)
    columns = list_sizes(points.axes, members.counts, centres, variances, extents, len(spanning.T))
    if covariances is not None:
        *_, width, length = np.linalg.eigvalsh(covariances).T
        outline = measure_outlines(offsets, members.starts, _ROLLING_DISC * radius)
        columns["outline_area"] = np.minimum(outline, columns.get("area", np.inf))
        width = np.where(width > _THINNEST * length, width, np.nan)
        columns["elongation"] = np.sqrt(length / width)
    columns |= surroundings
    if points.frames is not None:
        columns |= _measure_times(members, points.frames[members.rows])
    if points.tracks is not None:
        tracks = number_tracks(points.tracks)[members.rows]
        columns["tracks"] = _count_distinct(members, tracks)
    table = pd.DataFrame(columns)
    table.attrs["unit"] = points.unit
    return table


def list_sizes(
    axes: tuple[str, ...],
    counts: np.ndarray,
    centres: np.ndarray,
    variances: np.ndarray,
    extents: np.ndarray | None,
    dims: int,
) -> dict[str, np.ndarray]:
    """The first columns of a table of clusters, whose hulls have `extents` in `dims` axes."""
    columns = {"label": np.arange(1, len(counts) + 1), "count": counts}
    columns |= {f"centre_{axis}": values for axis, values in zip(axes, centres.T, strict=True)}
    columns |= {f"spread_{axis}": np.sqrt(variances[:, i]) for i, axis in enumerate(axes)}
    columns["radius_of_gyration"] = np.sqrt(variances.sum(axis=1))
    if extents is not None:
        columns[_MEASURE_NAMES[dims]] = extents
        columns["density"] = counts / np.where(extents > 0, extents, np.nan)
    return columns


def _count_distinct(members: Members, numbers: np.ndarray) -> np.ndarray:
    """How many different numbers each cluster's members have. Negative ones don't count."""
    stride = numbers.max(initial=0) + 1
    clusters = members.spread_out(np.arange(len(members.counts)))
    pairs = pd.unique((clusters * stride + numbers)[numbers >= 0])
    return np.bincount(pairs // stride, minlength=len(members.counts))


def _measure_extent(members: Members, offsets: np.ndarray) -> np.ndarray | None:
    if offsets.shape[1] == 1:
        return (members.reduce(np.maximum, offsets) - members.reduce(np.minimum, offsets))[:, 0]
    return measure_hulls(offsets, members.starts) if offsets.shape[1] in _MEASURE_NAMES else None


def find_nearest_others(centres: np.ndarray, channels: np.ndarray | None = None) -> np.ndarray:
    """The distance to the nearest other centre of the same channel."""
    distances = np.full(len(centres), np.nan)
    channels = np.zeros(len(centres)) if channels is None else channels
    for channel in np.unique(channels):
        if len(own := centres[channels == channel]) > 1:  # a centre's nearest centre is its own
            tree = KDTree(own, balanced_tree=False)
            distances[channels == channel] = tree.query(own, [2])[0][:, 0]
    return distances


def _touches_edge(clusters: Centred, window: StudyWindow, radius: float) -> np.ndarray:
    """Whether a step of one radius beyond the outermost member leaves the window sideways."""
    members, centres, offsets = clusters
    lateral = min(2, centres.shape[1])
    steps = np.array([s for s in itertools.product((-1.0, 0.0, 1.0), repeat=lateral) if any(s)])
    steps /= np.linalg.norm(steps, axis=1, keepdims=True)
    outermost = np.empty((len(centres), len(steps)), dtype=np.int64)
    run_chunks(_find_outermost, len(centres), offsets, members.starts, steps, outermost)
    probes = np.repeat(centres[:, None], len(steps), axis=1)
    probes[..., -lateral:] += offsets.take(outermost, axis=0)[..., -lateral:] + radius * steps
    inside = window.contains(probes.reshape(-1, centres.shape[1]))
    return inside.reshape(outermost.shape).sum(axis=1) < len(steps)


@kernel
def _find_outermost(
    start: int,
    stop: int,
    offsets: np.ndarray,
    starts: np.ndarray,
    steps: np.ndarray,
    outermost: np.ndarray,
) -> None:
    """The steps come in opposite pairs, the first with the last."""
    across = offsets.shape[1] - steps.shape[1]
    for cluster in range(start, stop):
        for step in range(len(steps) // 2):
            dy, dx = steps[step, 0] * (steps.shape[1] - 1), steps[step, -1]
            high, low, highest, lowest = -np.inf, np.inf, 0, 0
            for row in range(starts[cluster], starts[cluster + 1]):
                along = offsets[row, across] * dy + offsets[row, -1] * dx
                highest, lowest = row if along > high else highest, row if along < low else lowest
                high, low = max(high, along), min(low, along)
            outermost[cluster, step], outermost[cluster, -1 - step] = highest, lowest


def _measure_times(members: Members, frames: np.ndarray) -> dict[str, np.ndarray]:
    known = ~np.isnan(frames)
    counts = members.reduce(np.add, known.astype(np.int64))
    counts = np.where(counts, counts, np.nan)
    mean = members.reduce(np.add, np.where(known, frames, 0.0)) / counts
    squares = np.where(known, frames - members.spread_out(mean), 0.0) ** 2
    return {
        "first_frame": members.reduce(np.fmin, frames),
        "last_frame": members.reduce(np.fmax, frames),
        "mean_frame": mean,
        "std_frame": np.sqrt(members.reduce(np.add, squares) / counts),
    }


class Clusters(NamedTuple):
    centres: np.ndarray
    radii: np.ndarray
    """Those of the even discs or balls that have the clusters' radii of gyration."""
    channels: np.ndarray
    """Numbered from 0."""

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Clusters":
        centres = table.filter(regex="^centre_").to_numpy()
        radii = table["radius_of_gyration"].to_numpy() * (1 + 2 / centres.shape[1]) ** 0.5
        return cls(centres, radii, pd.factorize(table["channel"], use_na_sentinel=False)[0])


def find_nearest_partners(
    clusters: Clusters, places: np.ndarray, channel: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each place, the distance to the nearest cluster not of `channel`, and its row or -1."""
    others = np.flatnonzero(clusters.channels != channel)
    if not len(others):
        return np.full(len(places), np.nan), np.full(len(places), -1)
    distances, nearest = KDTree(clusters.centres[others]).query(places)
    return distances, others[nearest]


def partner_columns(
    clusters: Clusters, positions: np.ndarray, labels: np.ndarray, radius: float
) -> dict[str, np.ndarray]:
    """Each cluster's nearest of another channel, and the share of its members that touch that one.

    Two clusters are associated if their centres are closer than their two radii together.
    """
    count = len(clusters.radii)
    distances, partners = np.full(count, np.nan), np.full(count, -1)
    for channel in np.unique(clusters.channels):
        own = clusters.channels == channel
        places = clusters.centres[own]
        distances[own], partners[own] = find_nearest_partners(clusters, places, channel)
    points, rows = positions[labels > 0], labels[labels > 0] - 1
    touching = np.zeros(len(rows), bool)
    if len(rows):  # an axis of its own keeps all but the partner out of reach
        asked = np.column_stack([points, 2.0 * radius * partners[rows]])
        touching = count_within(np.column_stack([points, 2.0 * radius * rows]), radius, asked) > 0
    return {
        "partner_label": partners + 1,
        "partner_distance": distances,
        "partner_overlap": np.bincount(rows, touching, count) / np.bincount(rows, minlength=count),
        "associated": distances <= clusters.radii + clusters.radii[partners],
    }


def associated_by_chance(
    clusters: Clusters, regions: np.ndarray, probes: np.ndarray, probe_regions: np.ndarray
) -> np.ndarray:
    """For each cluster, the share of the probes in its region at which it would be associated."""
    chances = np.full(len(regions), np.nan)
    in_region = pd.Series(probe_regions).groupby(probe_regions).indices
    for channel in np.unique(clusters.channels):
        distances, partners = find_nearest_partners(clusters, probes, channel)
        gaps = np.nan_to_num(distances - clusters.radii[partners], nan=np.inf)
        own = np.flatnonzero(clusters.channels == channel)
        for region, rows in pd.Series(own).groupby(regions[own]):
            if region in in_region:
                sorted_gaps = np.sort(gaps[in_region[region]])
                reached = np.searchsorted(sorted_gaps, clusters.radii[rows], "right")
                chances[rows] = reached / len(sorted_gaps)
    return chances


def measure_hulls(offsets: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """For centred 2-D or 3-D clusters `offsets[starts[k]:starts[k + 1]]`. Flat ones give 0."""

    def by_qhull(cluster: int) -> None:
        with suppress(QhullError):
            measures[cluster] = ConvexHull(offsets[starts[cluster] : starts[cluster + 1]]).volume

    measures, dims = np.zeros(len(starts) - 1), offsets.shape[1]
    if dims == 2:
        run_chunks(_areas, len(measures), np.ascontiguousarray(offsets), starts, measures, first=32)
    is_left = np.diff(starts) > (_LARGEST_FOR_KERNELS if dims == 2 else dims)
    map_threads(by_qhull, np.flatnonzero(is_left).tolist())
    reach = np.maximum.reduceat(np.abs(offsets).ravel(), dims * starts[:-1])
    return np.where(measures > _ROUNDING * reach**dims, measures, 0.0)


@kernel
def _areas(start: int, stop: int, offsets: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    """Walk round each hull: from a corner, the next is the one with all others on its left."""
    for cluster in range(start, stop):
        points = offsets[starts[cluster] : starts[cluster + 1]]
        count = len(points)
        if count > _LARGEST_FOR_KERNELS:
            continue
        here, reach = 0, 0.0
        for row in range(count):
            squared = points[row, 0] * points[row, 0] + points[row, 1] * points[row, 1]
            if squared > reach:
                here, reach = row, squared  # the farthest from the centre is a corner
        y0, x0 = points[here, 0], points[here, 1]
        y, x, twice = y0, x0, 0.0
        for _ in range(count):
            best, dy, dx = here, 0.0, 0.0
            for row in range(count):
                ey, ex = points[row, 0] - y, points[row, 1] - x
                turn = dy * ex - dx * ey
                if turn > _ROUNDING * 4 * reach:  # as nearly all are
                    continue
                in_line = abs(turn) <= _ROUNDING * abs(dy * ey + dx * ex)
                farther = ey * ey + ex * ex > dy * dy + dx * dx
                if (in_line and farther) or (not in_line and turn < 0):
                    best, dy, dx = row, ey, ex
            twice += (y - y0) * dx - (x - x0) * dy
            here, y, x = best, points[best, 0], points[best, 1]
            if y == y0 and x == x0:
                break
        out[cluster] = abs(twice) / 2


def measure_outlines(offsets: np.ndarray, starts: np.ndarray, radius: float) -> np.ndarray:
    """For the clusters `offsets[starts[k]:starts[k + 1]]`, as seen in their last two axes."""
    areas = np.zeros(len(starts) - 1)
    y, x = offsets[:, -2], offsets[:, -1]
    low, high = (
        np.column_stack([end.reduceat(along, starts[:-1]) for along in (y, x)])
        for end in (np.minimum, np.maximum)
    )
    pixels = np.maximum(radius / _DISC, (high - low).max(axis=1) / _MOST_PIXELS)
    shapes = ((high - low) / pixels[:, None]).astype(np.int64) + 2 * _DISC + 4
    shapes[:, 1] = shapes[:, 1] // 64 + 1  # in words

    def close(start: int, stop: int) -> None:
        image, spare, grown = np.empty((3, shapes[start:stop].prod(axis=1).max()), np.uint64)
        _close(start, stop, offsets, starts, low, pixels, shapes, image, spare, grown, areas)

    run_chunks(close, len(areas), first=32)
    return areas


@inlined
def _dilate(image: np.ndarray, spare: np.ndarray, out: np.ndarray, words: int) -> None:
    """Set in `out` all pixels within the disc's radius of one in `image`, which is used up.

    The rows of `words` words lie end to end; margins keep one row's pixels from the next one's.
    """
    size, width = len(image), 0
    for i in range(size):
        out[i] = 0
    for rise in range(_DISC, -1, -1):
        while width < _HALF_WIDTHS[rise]:
            width += 1
            before, middle, after, wider = image[:-2], image[1:-1], image[2:], spare[1:-1]
            for i in range(size - 2):
                bits = middle[i]
                carried = (before[i] >> _TOP) | (after[i] << _TOP)
                wider[i] = bits | (bits << _ONE) | (bits >> _ONE) | carried
            spare[0], spare[-1] = image[0], image[-1]
            image, spare = spare, image
        shift = rise * words
        lower, out_lower = image[shift:], out[shift:]
        for i in range(size - shift):
            out[i] |= lower[i]
        for i in range(size - shift):
            out_lower[i] |= image[i]


@kernel
def _close(
    start: int,
    stop: int,
    offsets: np.ndarray,
    starts: np.ndarray,
    low: np.ndarray,
    pixels: np.ndarray,
    shapes: np.ndarray,
    image: np.ndarray,
    spare: np.ndarray,
    grown: np.ndarray,
    areas: np.ndarray,
) -> None:
    """Each cluster's image has its corner `low`, its size of pixel, and its rows and words."""
    for cluster in range(start, stop):
        rows, words, pixel = shapes[cluster, 0], shapes[cluster, 1], pixels[cluster]
        size, per_pixel = rows * words, 1 / pixel
        for i in range(size):
            image[i] = 0
        for row in range(starts[cluster], starts[cluster + 1]):
            y = int((offsets[row, -2] - low[cluster, 0]) * per_pixel + 0.5) + _DISC + 1
            x = int((offsets[row, -1] - low[cluster, 1]) * per_pixel + 0.5) + _DISC + 1
            image[y * words + (x >> 6)] |= _ONE << np.uint64(x & 63)
        for _ in range(2):  # an erosion is the dilation of the complement
            _dilate(image[:size], spare[:size], grown[:size], words)
            for i in range(size):
                image[i] = ~grown[i]
        # The outline runs through the pixels' centres: count the squares and half squares between.
        halves = 0
        for i in range(_DISC * words, (rows - _DISC) * words):
            a, c = image[i], image[i + words]
            b, d = a >> _ONE | image[i + 1] << _TOP, c >> _ONE | image[i + words + 1] << _TOP
            halves += 2 * count_lanes(a & b & c & d)
            halves += count_lanes((a & b & (c ^ d)) | (c & d & (a ^ b)))
        areas[cluster] = halves * (pixel * pixel) / 2
