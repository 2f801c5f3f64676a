"""Tracks: their ids, their visits to clusters, and how long those last."""

import numpy as np
import pandas as pd
from scipy.special import gammaincinv, pdtr, softmax

from napari_density.model.errors import InputError
from napari_density.model.point_result import Dwell
from napari_density.model.point_table import PointTable

_FEWEST_TRACES, _OVERLAPS = 10, 0.05
_FAR_SHARE, _MOST_GROWTH = 0.1, 1.5

SHORTEST_VISIT = 3
"""Rows. A free track that crosses a cluster leaves one or two there."""

_NEARBY, _LONGEST_NEARBY = 2.0, 3  # radii from the rows before and after, and rows
_SETTLED = 2  # rows on either side of a row that may lie anywhere

_NORMAL_95 = 1.959964
_EARLY_SHARE = 0.03
_FEWEST_FOR_A_DELAY = 50
_CLEAR_GAIN = 5.0  # in log likelihood; any curve strays from a pointwise band somewhere


def number_tracks(tracks: np.ndarray) -> np.ndarray:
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
    tracks = number_tracks(points.tracks)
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


def tabulate_visits(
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
    tracks = number_tracks(points.tracks)
    rows = np.flatnonzero(trusted & (tracks >= 0) & np.isfinite(points.frames))
    rows = rows[np.lexsort((labels[rows], points.frames[rows], tracks[rows]))]
    new_track = np.diff(tracks[rows], prepend=-1, append=-1) != 0
    sites = _drop_strays(labels[rows], new_track, points.coordinates[rows], radius)
    starts, stops = _find_runs(sites, new_track)
    arrived, left = ~new_track[starts], ~new_track[stops]
    stays = (sites[starts] > 0) & ((stops - starts >= SHORTEST_VISIT) | ~(arrived & left))
    starts, stops = starts[stays], stops[stays]
    first = points.frames[rows[starts]].astype(np.int64)
    last = points.frames[rows[stops - 1]].astype(np.int64)
    ids = points.tracks[rows[starts]]
    if ids.dtype.kind == "f" and (ids == ids.round()).all() and (ids < 2**53).all():
        ids = ids.astype(np.int64)  # they were floats only to let other rows have no track
    visits = pd.DataFrame({"track": ids, "label": sites[starts], "first_frame": first})
    visits = visits.assign(last_frame=last, count=stops - starts, dwell_frames=last - first + 1)
    if frame_interval:
        visits["dwell_seconds"] = visits["dwell_frames"] * frame_interval
    # A stay that the track's start or end cuts short may have been longer.
    return visits.assign(complete=(arrived & left)[stays], seen_leaving=left[stays])


def _find_runs(sites: np.ndarray, new_track: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each stretch of a track at one site, or at none, starts and stops."""
    bounds = np.flatnonzero(new_track | (np.diff(sites, prepend=-1, append=-1) != 0))
    return bounds[:-1], bounds[1:]


def _drop_strays(
    sites: np.ndarray, new_track: np.ndarray, path: np.ndarray, radius: float
) -> np.ndarray:
    """Each row's site, where a brief absence from one site counts as presence."""
    starts, stops = _find_runs(sites, new_track)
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


def fit_dwell_times(
    visits: pd.DataFrame, frame_interval: float | None, site_rows: float = 0
) -> Dwell | None:
    """The Kaplan-Meier curve and an exponential fit. None if no visit is seen to end.

    A visit whose track ends at the site is censored: it counts for as long as it was seen. It
    enters the fit only from the length at which it could not have been missed. That is
    `SHORTEST_VISIT`, or more than the site's other visits lack of the `site_rows` that make one.
    """
    visits = visits[visits["dwell_frames"] >= SHORTEST_VISIT]
    frames, ended = visits["dwell_frames"].to_numpy(), visits["seen_leaving"].to_numpy()
    if not ended.any():
        return None
    of_others = visits.groupby("label")["count"].transform("sum") - visits["count"]
    entry = (int(site_rows) + 1 - of_others.to_numpy()).clip(SHORTEST_VISIT, frames[ended].max())
    whole = visits["complete"].to_numpy() & (frames >= entry)
    delay = _estimate_delay(frames[whole], entry[whole])
    entry = np.maximum(entry, delay + 1)
    # In the last frame of a censored visit, nothing tells whether it would have left.
    exposure = np.maximum(frames - entry + ended, 0).sum()
    endings = np.count_nonzero(ended & (frames >= entry))
    fitted = exposure / endings
    high, low = exposure / gammaincinv(endings, [0.025, 0.975])

    times = np.unique(frames)
    leaving, censored = (np.bincount(frames[e], minlength=times[-1] + 1) for e in (ended, ~ended))
    at_risk = ((leaving + censored)[::-1].cumsum()[::-1] - censored)[times]
    leaving = leaving[times]
    survival = np.cumprod(1 - leaving / np.maximum(at_risk, 1))
    greenwood = np.cumsum(leaving / np.maximum(at_risk * (at_risk - leaving), 1))
    margin = _NORMAL_95 * survival * np.sqrt(greenwood)
    step = frame_interval or 1.0
    entries, counts = np.unique(entry, return_counts=True)
    decays = (1 - 1 / fitted) ** np.maximum(times[:, None] - entries + 1, 0)
    components: tuple[tuple[float, float], ...] = ()
    if np.any(abs(np.average(decays, axis=1, weights=counts) - survival) > margin):
        seen = frames >= entry
        spans = frames[seen] - delay - 1, entry[seen] - delay - 1
        if two := _fit_two(*spans, ended[seen], fitted):
            components = tuple(
                (float((delay + m) * step), float(w)) for m, w in zip(*two, strict=True)
            )
            lasted = np.maximum(times[:, None], entries - 1) - delay
            decays = _surviving(lasted, *two) / _surviving(entries - 1 - delay, *two)
    curve = pd.DataFrame(
        {
            "dwell_seconds" if frame_interval else "dwell_frames": times * (frame_interval or 1),
            "at_risk": at_risk,
            "ended": leaving,
            "censored": censored[times],
            "survival": survival,
            "survival_low": np.maximum(survival - margin, 0),
            "survival_high": np.minimum(survival + margin, 1),
            "fitted": np.average(decays, axis=1, weights=counts),
        }
    )
    time, low, high = (float((delay + each) * step) for each in (fitted, low, high))
    unit = "s" if frame_interval else "frames"
    cut = int(np.count_nonzero(~ended))
    return Dwell(time, (low, high), unit, len(frames), cut, curve, components)


def _surviving(frames: np.ndarray, means: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return (1 - 1 / means) ** frames[..., None] @ shares + 1e-300


def _fit_two(
    lasted: np.ndarray, entered: np.ndarray, ended: np.ndarray, mean: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """The means, shorter first, and shares of two exponentials; None unless they beat one."""
    from scipy.optimize import minimize

    def unpack(free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(free[:2])
        return 1 + np.exp(free[order]), softmax([free[2], 0])[order]

    def cost(free: np.ndarray) -> float:
        before, at, after = (_surviving(n, *unpack(free)) for n in (entered, lasted, lasted + 1))
        return float(-np.log((at - ended * after + 1e-300) / before).sum())

    one = np.log(max(mean - 1, 1e-3)) * np.array([1, 1, 0])
    best = minimize(cost, one + np.array([-1, 1, 0]), method="Nelder-Mead", bounds=[(-10, 15)] * 3)
    return unpack(best.x) if cost(one) - best.fun > _CLEAR_GAIN else None


def _estimate_delay(frames: np.ndarray, entry: np.ndarray) -> int:
    """The frames before any visit ends, which are part of each.

    It is 0 unless far fewer are seen to end early than the rate of the longer ones implies.
    """
    if len(frames) < _FEWEST_FOR_A_DELAY:
        return 0
    start = int(np.quantile(frames, _EARLY_SHARE, method="lower"))
    is_longer = frames >= start
    rate = 1 / (frames - np.maximum(entry, start) + 1)[is_longer].mean()
    expected = rate * np.maximum(start - entry[is_longer], 0).sum()
    return start - 1 if pdtr(np.count_nonzero(~is_longer), expected) < 1e-3 else 0
