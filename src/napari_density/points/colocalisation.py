"""How the clusters of one channel lie to those of the others, beside what chance would give."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from napari_density.neighbours.balls import count_within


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


def nearest_partners(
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
        distances[own], partners[own] = nearest_partners(clusters, clusters.centres[own], channel)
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
        distances, partners = nearest_partners(clusters, probes, channel)
        gaps = np.nan_to_num(distances - clusters.radii[partners], nan=np.inf)
        own = np.flatnonzero(clusters.channels == channel)
        for region, rows in pd.Series(own).groupby(regions[own]):
            if region in in_region:
                sorted_gaps = np.sort(gaps[in_region[region]])
                reached = np.searchsorted(sorted_gaps, clusters.radii[rows], "right")
                chances[rows] = reached / len(sorted_gaps)
    return chances
