"""The table with one row for each cluster, and how those of two channels lie to each other."""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd

from napari_density.model.point_table import PointTable
from napari_density.neighbours.balls import count_within
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.threads import run_both, run_chunks
from napari_density.points.members import Centred, Members
from napari_density.points.shapes import measure_hulls, measure_outlines
from napari_density.points.tracks import number_tracks
from napari_density.points.window import StudyWindow

_MEASURE_NAMES = {1: "length", 2: "area", 3: "volume"}
_ROLLING_DISC = 1.5  # radii of a neighbourhood
_ROUNDING = 1e-12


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
    spatial = len(points.axes) in (2, 3)
    flat = points.axes[0] == "z" and not offsets[:, 0].any() and _is_level(points)

    def spreads_and_surroundings() -> tuple[np.ndarray | None, dict[str, np.ndarray]]:
        return _covariances(members, offsets) if spatial else None, {
            "nearest_cluster_distance": _nearest_other(centres, channels),
            "touches_edge": _touches_edge(members, centres, offsets, window, radius),
        }

    extent, others = run_both(
        lambda: _measure_extent(members, offsets[:, 1:] if flat else offsets),
        spreads_and_surroundings,
    )
    covariances, surroundings = others
    variances = members.mean(offsets**2) if covariances is None else covariances.diagonal(0, 1, 2)
    columns = {
        "label": np.arange(1, len(centres) + 1),
        "count": members.counts,
        **{f"centre_{axis}": centres[:, i] for i, axis in enumerate(points.axes)},
        **{f"spread_{axis}": np.sqrt(variances[:, i]) for i, axis in enumerate(points.axes)},
        "radius_of_gyration": np.sqrt(variances.sum(axis=1)),
        **extent,
    }
    if covariances is not None:
        columns |= _measure_shape(members, offsets, covariances, radius, columns.get("area"))
    columns |= surroundings
    if points.frames is not None:
        columns |= _measure_times(members, points.frames[members.rows])
    if points.tracks is not None:
        tracks = number_tracks(points.tracks)[members.rows]
        columns["tracks"] = _count_distinct(members, tracks)
    table = pd.DataFrame(columns)
    table.attrs["unit"] = points.unit
    return table


def _is_level(points: PointTable) -> bool:
    return pd.Series(points.coordinates[:, 0]).nunique() == 1


def _count_distinct(members: Members, numbers: np.ndarray) -> np.ndarray:
    """How many different numbers each cluster's members have. Negative ones don't count."""
    stride = numbers.max(initial=0) + 1
    clusters = members.spread_out(np.arange(len(members.counts)))
    pairs = pd.unique((clusters * stride + numbers)[numbers >= 0])
    return np.bincount(pairs // stride, minlength=len(members.counts))


def _measure_extent(members: Members, offsets: np.ndarray) -> dict[str, np.ndarray]:
    name = _MEASURE_NAMES.get(offsets.shape[1])
    if name is None:
        return {}
    if name == "length":
        measure = (members.reduce(np.maximum, offsets) - members.reduce(np.minimum, offsets))[:, 0]
    else:
        measure = measure_hulls(offsets, members.starts)
    return {name: measure, "density": members.counts / np.where(measure > 0, measure, np.nan)}


def _covariances(members: Members, offsets: np.ndarray) -> np.ndarray:
    dims = offsets.shape[1]
    covariances = np.empty((len(members.counts), dims, dims))
    for a, b in itertools.combinations_with_replacement(range(dims), 2):
        covariances[:, a, b] = covariances[:, b, a] = members.mean(offsets[:, a] * offsets[:, b])
    return covariances


def _measure_shape(
    members: Members,
    offsets: np.ndarray,
    covariances: np.ndarray,
    radius: float,
    convex: np.ndarray | None,
) -> dict[str, np.ndarray]:
    *_, width, length = np.linalg.eigvalsh(covariances).T
    outline = measure_outlines(offsets, members.starts, _ROLLING_DISC * radius)
    return {
        "outline_area": outline if convex is None else np.minimum(outline, convex),
        "elongation": np.sqrt(length / np.where(width > _ROUNDING * length, width, np.nan)),
    }


def _nearest_other(centres: np.ndarray, channels: np.ndarray | None) -> np.ndarray:
    """The distance to the nearest other centre of the same channel."""
    from scipy.spatial import KDTree

    distances = np.full(len(centres), np.nan)
    channels = np.zeros(len(centres)) if channels is None else channels
    for channel in np.unique(channels):
        if len(own := centres[channels == channel]) > 1:  # a centre's nearest centre is its own
            tree = KDTree(own, balanced_tree=False)
            distances[channels == channel] = tree.query(own, [2])[0][:, 0]
    return distances


def _touches_edge(
    members: Members, centres: np.ndarray, offsets: np.ndarray, window: StudyWindow, radius: float
) -> np.ndarray:
    """Whether a step of one radius beyond the outermost member leaves the window sideways."""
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
    from scipy.spatial import KDTree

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
        distances[own], partners[own] = find_nearest_partners(
            clusters, clusters.centres[own], channel
        )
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
