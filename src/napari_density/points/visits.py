"""The visits of tracks to clusters."""

import numpy as np
import pandas as pd

from napari_density.model.point_table import PointTable
from napari_density.points.tracks import track_numbers

SHORTEST_VISIT = 3
"""Rows. A free track that crosses a cluster leaves one or two there."""

_NEARBY, _LONGEST_NEARBY = 2.0, 3  # radii from the rows before and after, and rows
_SETTLED = 2  # rows on either side of a row that may lie anywhere


def visit_table(
    points: PointTable,
    labels: np.ndarray,
    trusted: np.ndarray,
    radius: float,
    frame_interval: float | None,
) -> pd.DataFrame | None:
    """One row for each stay of a track in a cluster; None without tracks and frames.

    A visit ends where the track leaves. It does not end where the track goes unseen, or where a
    localisation strays and the track is then back. A row that is not `trusted` counts as unseen.
    """
    if points.tracks is None or points.frames is None:
        return None
    tracks = track_numbers(points.tracks)
    rows = np.flatnonzero(trusted & (tracks >= 0) & np.isfinite(points.frames))
    rows = rows[np.lexsort((labels[rows], points.frames[rows], tracks[rows]))]
    new_track = np.diff(tracks[rows], prepend=-1, append=-1) != 0
    sites = _without_strays(labels[rows], new_track, points.coordinates[rows], radius)
    starts, stops = _runs(sites, new_track)
    arrived, left = ~new_track[starts], ~new_track[stops]
    stays = (sites[starts] > 0) & ((stops - starts >= SHORTEST_VISIT) | ~(arrived & left))
    starts, stops = starts[stays], stops[stays]
    first = points.frames[rows[starts]].astype(np.int64)
    last = points.frames[rows[stops - 1]].astype(np.int64)
    ids = points.tracks[rows[starts]]
    if ids.dtype.kind == "f" and (ids == ids.round()).all() and (ids < 2**53).all():
        ids = ids.astype(np.int64)  # they were floats only to let other rows have no track
    visits = pd.DataFrame(
        {
            "track": ids,
            "label": sites[starts],
            "first_frame": first,
            "last_frame": last,
            "count": stops - starts,
            "dwell_frames": last - first + 1,
        }
    )
    if frame_interval:
        visits["dwell_seconds"] = visits["dwell_frames"] * frame_interval
    # A stay that the track's start or end cuts short may have been longer.
    return visits.assign(complete=(arrived & left)[stays], seen_leaving=left[stays])


def _runs(sites: np.ndarray, new_track: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each stretch of a track at one site, or at none, starts and stops."""
    bounds = np.flatnonzero(new_track | (np.diff(sites, prepend=-1, append=-1) != 0))
    return bounds[:-1], bounds[1:]


def _without_strays(
    sites: np.ndarray, new_track: np.ndarray, path: np.ndarray, radius: float
) -> np.ndarray:
    """Each row's site, where a brief absence from one site counts as presence."""
    starts, stops = _runs(sites, new_track)
    lengths, site = stops - starts, sites[starts]
    runs = np.flatnonzero(~new_track[starts] & ~new_track[stops] & (lengths <= _LONGEST_NEARBY))
    shortest_side = np.minimum(lengths[runs - 1], lengths[runs + 1])
    brief = (site[runs] == 0) | (lengths[runs] < shortest_side)
    runs = runs[(site[runs - 1] == site[runs + 1]) & (site[runs - 1] > 0) & brief]
    between = (path[starts[runs] - 1] + path[stops[runs]]) / 2
    away = np.minimum(starts[runs, None] + np.arange(_LONGEST_NEARBY), stops[runs, None] - 1)
    near = np.linalg.norm(path[away] - between[:, None], axis=2).max(axis=1) <= _NEARBY * radius
    alone = (lengths[runs] == 1) & (np.minimum(lengths[runs - 1], lengths[runs + 1]) >= _SETTLED)
    runs = runs[near | alone]
    site[runs] = site[runs - 1]
    return np.repeat(site, lengths)
