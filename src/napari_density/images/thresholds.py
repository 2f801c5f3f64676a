"""Levels that part objects from background and noise."""

import numpy as np
from skimage.filters import threshold_otsu

from napari_density.images.filters import despeckled
from napari_density.images.signal import pooled
from napari_density.neighbours.lattice import gaussian_taps

_HOT_QUANTILE = 0.9
_DEVIATION_PER_DIFFERENCE = 0.548  # of white Gaussian noise, with the differences so clipped


def otsu(values: np.ndarray) -> float:
    """Otsu's threshold, or the one value of an even picture."""
    low, high = float(values.min()), float(values.max())
    if high - low <= 1e-5 * max(abs(low), abs(high)):
        return high
    return float(threshold_otsu(values.ravel().astype(float)))


def _checkerboard(signal: np.ndarray) -> np.ndarray:
    """Differences that smooth things and straight edges hardly enter, but noise does."""
    for axis in (1, 2):
        if signal.shape[axis] > 1:
            signal = np.diff(signal, axis=axis, append=signal.take([-2], axis))
    return abs(signal)


def pixel_noise(signals: list[np.ndarray], usable: list[np.ndarray | None]) -> float:
    """The standard deviation of the noise, were it white. Edges and hot pixels hardly count."""
    differences = pooled([_checkerboard(signal) for signal in signals], usable)
    if not len(differences):
        return 0.0
    if limit := np.quantile(differences, _HOT_QUANTILE):
        return _DEVIATION_PER_DIFFERENCE * _rms(np.minimum(differences, limit))
    # Most pixels are equal: there is no noise, or it comes as single counts.
    calm = [despeckled(signal) for signal in signals]
    span = max(np.ptp(signal) for signal in calm)
    specks = pooled([s - c for s, c in zip(signals, calm, strict=True)], usable)
    return _rms(np.clip(specks, -span, span))


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values * values)))


def noise_left(sigma: float, spacing: tuple[float, ...], shape: tuple[int, ...]) -> float:
    """The share of white noise's deviation that a Gaussian blur leaves."""
    taps = [gaussian_taps(sigma / size, n) for size, n in zip(spacing, shape, strict=True)]
    return float(np.prod([np.sqrt(2 * t @ t - 1) / (2 * t.sum() - 1) for t in taps]))
