"""From a column of frames or times to frame numbers."""

import numpy as np
import pandas as pd

from napari_density.io.tables.columns import guess_roles, parse_heading
from napari_density.io.tables.numbers import as_numbers
from napari_density.io.tables.raw import RawTable
from napari_density.model.errors import InputError
from napari_density.model.units import seconds_in


def frames_in(raw: RawTable, name: str, insisted: bool) -> tuple[np.ndarray | None, float | None]:
    """Frame numbers, and the seconds between frames if a column of times tells.

    A column that was only guessed to hold times may turn out to hold none.
    """
    counts_frames = "frame" in parse_heading(name).stem
    try:
        values = as_numbers(raw.rows[name])
    except InputError:
        if insisted or counts_frames:
            raise
        return None, None  # a date, or the time of day
    if seconds := seconds_in(raw.unit_of(name)):
        return _counted_in_frames(values, seconds)
    if not counts_frames and np.any(values[np.isfinite(values)] % 1):
        return _counted_in_frames(values, None)
    # A row that stands for several localisations has their mean frame.
    return np.rint(values), _interval(raw, pd.Series(values))


def _interval(raw: RawTable, frames: pd.Series) -> float | None:
    clock = guess_roles(n for n in raw.rows if seconds_in(raw.unit_of(n))).get("frame")
    if clock is None or raw.rows[clock].dtype.kind not in "iuf":
        return None
    times = pd.Series(as_numbers(raw.rows[clock])) * seconds_in(raw.unit_of(clock))
    elapsed, counted = times.max() - times.min(), frames.max() - frames.min()
    return float(elapsed / counted) if elapsed > 0 and counted > 0 else None


def _counted_in_frames(times: np.ndarray, seconds: float | None) -> tuple[np.ndarray, float | None]:
    known = np.isfinite(times)
    moments, place = np.unique(times[known], return_inverse=True)
    frames = np.where(known, 0.0, np.nan)
    if len(moments) < 2:
        return frames, None
    # Counting step by step keeps the rounding of the written times from adding up.
    gaps = np.diff(moments)
    steps = np.rint(gaps / np.quantile(gaps, 0.25, method="lower"))
    interval = float(gaps.sum() / steps.sum())
    frames[known] = np.rint(moments[0] / interval) + np.r_[0, np.cumsum(steps)][place]
    return frames, interval * seconds if seconds else None
