"""How long visits last, where some are cut short by the end of their track."""

import numpy as np
import pandas as pd

from napari_density.model.point_result import Dwell
from napari_density.points.visits import SHORTEST_VISIT

_NORMAL_95 = 1.959964
_EARLY_SHARE = 0.03
_FEWEST_FOR_A_DELAY = 50


def dwell_times(visits: pd.DataFrame, frame_interval: float | None) -> Dwell | None:
    """The Kaplan-Meier curve and an exponential fit. None if no visit is seen to end.

    A visit whose track ends at the site is censored: it counts for as long as it was seen. Brief
    visits cannot be told from passing tracks, so the fit starts where visits can be counted.
    """
    from scipy.special import gammaincinv

    visits = visits[visits["dwell_frames"] >= SHORTEST_VISIT]
    frames, ended = visits["dwell_frames"].to_numpy(), visits["seen_leaving"].to_numpy()
    if not ended.any():
        return None
    # Where no visit is as brief as could be seen, the time before any ends is part of each.
    whole = frames[visits["complete"].to_numpy()]
    start = SHORTEST_VISIT
    if len(whole) >= _FEWEST_FOR_A_DELAY:
        start = int(np.quantile(whole, _EARLY_SHARE, method="lower"))
        start = start if _are_missing(whole, start) else SHORTEST_VISIT
    delay = start - 1 if start > SHORTEST_VISIT else 0
    # In the last frame of a censored visit, nothing tells whether it would have left.
    exposure = np.maximum(frames - start + ended, 0).sum()
    endings = np.count_nonzero(ended & (frames >= start))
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
    curve = pd.DataFrame(
        {
            "dwell_seconds" if frame_interval else "dwell_frames": times * (frame_interval or 1),
            "at_risk": at_risk,
            "ended": leaving,
            "censored": censored[times],
            "survival": survival,
            "survival_low": np.maximum(survival - margin, 0),
            "survival_high": np.minimum(survival + margin, 1),
            "fitted": (1 - 1 / fitted) ** np.maximum(times - start + 1, 0),
        }
    )
    time, low, high = (float((delay + each) * step) for each in (fitted, low, high))
    unit = "s" if frame_interval else "frames"
    return Dwell(time, (low, high), unit, len(frames), int(np.count_nonzero(~ended)), curve)


def _are_missing(frames: np.ndarray, start: int) -> bool:
    """Whether far fewer visits end before `start` than the rate of the longer ones implies."""
    from scipy.special import pdtr

    longer = frames[frames >= start]
    expected = len(longer) * (start - SHORTEST_VISIT) / (longer - start + 1).mean()
    return bool(pdtr(len(frames) - len(longer), expected) < 1e-3)
