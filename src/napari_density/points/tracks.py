"""Tracks, and their visits to clusters."""

import numpy as np
import pandas as pd

from napari_density.model.point_table import PointTable


def track_numbers(tracks: np.ndarray) -> np.ndarray:
    """Tracks numbered from 0 in the order of their names. A row with no track gets -1."""
    numbers, names = pd.factorize(tracks, sort=True)
    untracked = pd.to_numeric(pd.Series(names), errors="coerce").to_numpy(float, na_value=0) < 0
    untracked |= pd.Series(names).isin(["", "None"]).to_numpy()
    return np.where(np.r_[untracked, True][numbers], -1, numbers)


def visit_table(
    points: PointTable, labels: np.ndarray, frame_interval: float | None
) -> pd.DataFrame | None:
    """One row for each unbroken stay of a track in a cluster; None without tracks and frames.

    A stay ends where the track is seen outside the cluster, not where it merely goes unseen.
    """
    if points.tracks is None or points.frames is None:
        return None
    tracks = track_numbers(points.tracks)
    seen = (tracks >= 0) & np.isfinite(points.frames) & np.isfinite(points.coordinates).all(axis=1)
    rows = np.flatnonzero(seen)
    rows = rows[np.lexsort((labels[rows], points.frames[rows], tracks[rows]))]
    new_track = np.diff(tracks[rows], prepend=-1, append=-1) != 0
    bounds = np.flatnonzero(new_track | (np.diff(labels[rows], prepend=-1, append=-1) != 0))
    inside = labels[rows[bounds[:-1]]] > 0
    starts, stops = bounds[:-1][inside], bounds[1:][inside]
    first = points.frames[rows[starts]].astype(np.int64)
    last = points.frames[rows[stops - 1]].astype(np.int64)
    visits = pd.DataFrame(
        {
            "track": points.tracks[rows[starts]],
            "label": labels[rows[starts]],
            "first_frame": first,
            "last_frame": last,
            "count": stops - starts,
            "dwell_frames": last - first + 1,
        }
    )
    if frame_interval:
        visits["dwell_seconds"] = visits["dwell_frames"] * frame_interval
    # A stay that the track's start or end cuts short may have been longer.
    visits["complete"] = ~new_track[starts] & ~new_track[stops]
    return visits
