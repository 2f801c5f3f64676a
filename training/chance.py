"""The seeded random draws that every simulation uses."""

import numpy as np
from scipy import fft

SIDE = 160
"""Of a simulated scene, in working pixels."""

rng = np.random.default_rng(0)


def sometimes(share: float) -> bool:
    return bool(rng.random() < share)


def between(low: float, high: float) -> float:
    """Evenly on a logarithmic scale."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def texture(
    grain: float, stretch: float = 1.0, shape: tuple[int, ...] = (SIDE, SIDE)
) -> np.ndarray:
    """Smooth noise with a deviation of 1, drawn out `stretch` times in a random direction."""
    waves = np.meshgrid(
        *map(fft.fftfreq, shape[:-1]), fft.rfftfreq(shape[-1]), indexing="ij", sparse=True
    )
    angle = rng.uniform(0, np.pi)
    along = waves[-1] * np.cos(angle) + waves[-2] * np.sin(angle)
    squares = sum(wave**2 for wave in waves) + (stretch**2 - 1) * along**2
    gain = np.exp(-np.minimum(2 * (np.pi * min(grain, 36)) ** 2 * squares, 60).astype(np.float32))
    gain.flat[0] = 0
    field = fft.irfftn(fft.rfftn(rng.standard_normal(shape, np.float32)) * gain, shape)
    return field / field.std()


def per_object(labels: np.ndarray, spread: float) -> np.ndarray:
    """A log-normal factor for each object, and 0 for the background."""
    factors = np.exp(spread * rng.normal(size=labels.max() + 1).clip(-2.5, 2)).astype(np.float32)
    factors[0] = 0
    return factors[labels]
