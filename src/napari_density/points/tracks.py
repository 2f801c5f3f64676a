"""What a column of track ids holds."""

import numpy as np
import pandas as pd

from napari_density.model.errors import InputError
from napari_density.model.point_table import PointTable

_FEWEST_TRACES, _OVERLAPS = 10, 0.05
_FAR_SHARE, _MOST_GROWTH = 0.1, 1.5


def track_numbers(tracks: np.ndarray) -> np.ndarray:
    """Tracks numbered from 0 in the order of their names. A row with no track gets -1."""
    numbers, names = pd.factorize(tracks, sort=True)
    untracked = pd.to_numeric(pd.Series(names), errors="coerce").to_numpy(float, na_value=0) < 0
    untracked |= pd.Series(names).isin(["", "None"]).to_numpy()
    return np.where(np.r_[untracked, True][numbers], -1, numbers)


def are_traces(
    positions: np.ndarray, frames: np.ndarray | None, tracks: np.ndarray, column: str
) -> bool:
    """Whether the tracks are MINFLUX traces of fixed molecules, each of which is one event.

    Those go nowhere, and are either named as that instrument names them or follow one another.
    """
    times = np.arange(len(tracks)) if frames is None else frames
    spans = pd.Series(times).groupby(tracks).agg(["min", "max", "size"]).sort_values("min")
    spans = spans[spans["size"] > 2]
    overlaps = spans["min"].to_numpy()[1:] < spans["max"].cummax().to_numpy()[:-1]
    in_turn = frames is not None and len(spans) >= _FEWEST_TRACES and overlaps.mean() < _OVERLAPS
    # The instrument follows one molecule at a time, so a name cannot excuse ids that restart.
    is_named = column.strip().lower() == "tid"
    if is_named and frames is not None and overlaps.any():
        is_named = pd.MultiIndex.from_arrays([tracks, frames]).is_unique
    if spans.empty or not (in_turn or is_named):
        return False
    order = np.lexsort((times, tracks))
    paths = pd.DataFrame(positions[order, -2:]).groupby(tracks[order])
    # A walk's squared displacement doubles with the lag. Errors level off, even if correlated.
    lag = max(1, int(spans["size"].quantile(0.75)) // 3)
    near, far = ((paths.diff(k * lag) ** 2).sum(axis=1, skipna=False) for k in (1, 2))
    return bool(far.quantile(1 - _FAR_SHARE) <= _MOST_GROWTH * near.quantile(1 - _FAR_SHARE))


def refuse_two_places(points: PointTable) -> None:
    """A track that is in two places in one frame is several tracks under one id."""
    if points.tracks is None or points.frames is None:
        return
    tracks = track_numbers(points.tracks)
    keys = pd.DataFrame({"track": tracks, "frame": points.frames})[tracks >= 0].dropna()
    keys = keys[keys.duplicated(keep=False)]
    places = keys.join(pd.DataFrame(points.coordinates)).drop_duplicates()
    if len(twice := places.index[places.duplicated(["track", "frame"])]):
        raise InputError(
            f"Track {points.tracks[twice[0]]} is in two places in frame "
            f"{points.frames[twice[0]]:.0f}, as happens where ids restart in each movie or "
            "channel, or where a track splits. Cluster each movie alone, give every track an id of "
            "its own, or use no track column (tracks='')."
        )
