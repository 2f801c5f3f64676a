"""How long visits last, where some are cut short by the end of their track."""

import numpy as np
import pandas as pd

from napari_density.model.point_result import Dwell
from napari_density.points.visits import SHORTEST_VISIT

_NORMAL_95 = 1.959964
_EARLY_SHARE = 0.03
_FEWEST_FOR_A_DELAY = 50
_CLEAR_GAIN = 5.0  # in log likelihood; any curve strays from a pointwise band somewhere


def dwell_times(
    visits: pd.DataFrame, frame_interval: float | None, site_rows: float = 0
) -> Dwell | None:
    """The Kaplan-Meier curve and an exponential fit. None if no visit is seen to end.

    A visit whose track ends at the site is censored: it counts for as long as it was seen. It
    enters the fit only from the length at which it could not have been missed. That is
    `SHORTEST_VISIT`, or more than the site's other visits lack of the `site_rows` that make one.
    """
    from scipy.special import gammaincinv

    visits = visits[visits["dwell_frames"] >= SHORTEST_VISIT]
    frames, ended = visits["dwell_frames"].to_numpy(), visits["seen_leaving"].to_numpy()
    if not ended.any():
        return None
    of_others = visits.groupby("label")["count"].transform("sum") - visits["count"]
    entry = (int(site_rows) + 1 - of_others.to_numpy()).clip(SHORTEST_VISIT, frames[ended].max())
    whole = visits["complete"].to_numpy() & (frames >= entry)
    delay = _delay(frames[whole], entry[whole])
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
    from scipy.special import softmax

    def unpack(free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(free[:2])
        return 1 + np.exp(free[order]), softmax([free[2], 0])[order]

    def cost(free: np.ndarray) -> float:
        before, at, after = (_surviving(n, *unpack(free)) for n in (entered, lasted, lasted + 1))
        return float(-np.log((at - ended * after + 1e-300) / before).sum())

    one = np.log(max(mean - 1, 1e-3)) * np.array([1, 1, 0])
    best = minimize(cost, one + np.array([-1, 1, 0]), method="Nelder-Mead", bounds=[(-10, 15)] * 3)
    return unpack(best.x) if cost(one) - best.fun > _CLEAR_GAIN else None


def _delay(frames: np.ndarray, entry: np.ndarray) -> int:
    """The frames before any visit ends, which are part of each.

    It is 0 unless far fewer are seen to end early than the rate of the longer ones implies.
    """
    from scipy.special import pdtr

    if len(frames) < _FEWEST_FOR_A_DELAY:
        return 0
    start = int(np.quantile(frames, _EARLY_SHARE, method="lower"))
    is_longer = frames >= start
    rate = 1 / (frames - np.maximum(entry, start) + 1)[is_longer].mean()
    expected = rate * np.maximum(start - entry[is_longer], 0).sum()
    return start - 1 if pdtr(np.count_nonzero(~is_longer), expected) < 1e-3 else 0
