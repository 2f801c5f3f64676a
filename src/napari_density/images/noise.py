"""How strong an image's noise is."""

import numpy as np

from napari_density.images.filters import despeckled
from napari_density.images.learned.inputs import checkerboard
from napari_density.images.signal import pooled

_HOT_QUANTILE = 0.9
_DEVIATION_PER_DIFFERENCE = 0.548  # of white Gaussian noise, with the differences so clipped


def pixel_noise(signals: list[np.ndarray], usable: list[np.ndarray | None]) -> float:
    """The standard deviation of the noise, were it white. Edges and hot pixels hardly count."""
    differences = pooled([checkerboard(signal) for signal in signals], usable)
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
