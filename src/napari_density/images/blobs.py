"""Whether a signal holds round things, bright or dark, and of what size, before any threshold.

A blob curves in every direction and a ridge or an edge in one only, so the weaker curvature of the
blurred signal marks blobs. It is strongest where the blur is of their size. Noise curves up as much
as down, and cancels.
"""

from typing import NamedTuple

import numpy as np

from napari_density.images.filters import blurred, despeckled
from napari_density.images.thresholds import noise_left, otsu, pixel_noise

_DIAMETER_PER_SIGMA = 2.5
_FEWEST_PIXELS = 5
_STEEP = 3.0
_ABOVE_NOISE = 1.3
_CLEAR_LEAD, _CLEAR_CONVEXITY = 6.0, 0.1
_BY_CHANCE = 28.0  # noise's imbalance stays below this over the root of the number of blobs in it
_OUTSTANDING = 8.0  # no curvature of noise is this many times the usual one
_LIGHTING_SHARE = 1 / 12  # a blur wider than this share of the picture may respond to its lighting
_EDGE_BAND, _SHARP_EDGES = 0.15, 0.12


class Blobs(NamedTuple):
    diameter: float
    strength: float
    """Comparable between signals, whatever their gain."""


class _Curvatures(NamedTuple):
    """Sums over the pixels of one blur."""

    bright: float
    dark: float
    squares: float
    largest: float
    pixels: int


def find_blobs(
    signals: list[np.ndarray], usable: list[np.ndarray | None], spacing: tuple[float, ...]
) -> tuple[Blobs | None, Blobs | None]:
    """The most telling bright blobs and dark blobs; None where there are none of the kind."""
    finest, noise = max(spacing[1:]), pixel_noise(signals, usable)
    signals = [despeckled(signal) for signal in signals]
    scales = [_scale_space(s, u, spacing, finest) for s, u in zip(signals, usable, strict=True)]
    count = min(map(len, scales))
    if count == 0:
        return None, None
    table = np.array([scale[:count] for scale in scales])
    bright, dark, squares, _, pixels = table.sum(axis=0).T
    pixels = np.maximum(pixels, 1)
    sigmas = finest * 2 ** (np.arange(count) / 2)
    excess = (bright - dark) / pixels
    usual = np.sqrt(squares / pixels)
    of_noise = noise / 2**0.5 * np.array([noise_left(s, spacing, signals[0].shape) for s in sigmas])
    lopsided = abs(bright - dark) * np.sqrt(pixels) > _BY_CHANCE * (bright + dark)
    outstanding = table[:, :, 3].max(axis=0) > _OUTSTANDING * np.maximum(usual, of_noise)
    real = outstanding | (lopsided & (usual > _ABOVE_NOISE * of_noise))
    real = np.maximum.accumulate(real)  # a few large blobs are proved by their edges

    values = np.concatenate([blurred(s, finest, spacing)[:, ::2, ::2].ravel() for s in signals])
    side = max(n * size for n, size in zip(signals[0].shape[1:], spacing[1:], strict=True))
    if not _has_sharp_edges(values):
        real &= sigmas <= _LIGHTING_SHARE * side

    def best(score: np.ndarray) -> Blobs | None:
        peak = real & (score > 0) & (score >= np.append(score[1:], 0))
        if not peak.any():  # then objects may be as large as lighting, which rises more steeply
            peak = real & (score > 0) & (_STEEP * score >= np.append(score[1:], 0))
            peak[:-1] &= ~real[1:]
        if not peak.any():
            return None
        at = np.argmax(np.where(peak, score / np.cbrt(sigmas), 0))  # the parts before their heap
        return Blobs(float(_DIAMETER_PER_SIGMA * sigmas[at]), float(score[at] / values.std() ** 3))

    found = best(excess), best(-excess)
    if (
        found[0]
        and found[1]
        and 1 / _CLEAR_LEAD < found[0].strength / found[1].strength < _CLEAR_LEAD
    ):
        # In a crowd the gaps pass for blobs too, but only the objects' outlines bulge.
        convexity = np.mean([_convexity(blurred(s, 2 * finest, spacing)) for s in signals])
        if abs(convexity) > _CLEAR_CONVEXITY:
            return (found[0], None) if convexity > 0 else (None, found[1])
    return found


def _convexity(smooth: np.ndarray) -> float:
    """1 if every edge curves around its bright side, and -1 if around its dark side."""
    y, x = np.gradient(smooth, axis=(1, 2))
    yy, xy = np.gradient(y, axis=(1, 2))
    bend = np.gradient(x, axis=2) * y * y - 2 * xy * x * y + yy * x * x
    return float(np.average(-np.sign(bend), weights=x * x + y * y + 1e-30))


def _has_sharp_edges(values: np.ndarray) -> bool:
    """Whether few values lie midway between the dark and the bright ones, as lighting's do."""
    bright = values > otsu(values)
    if not bright.any():
        return False
    low, high = values[~bright].mean(), values[bright].mean()
    midway = abs(values - (low + high) / 2) < _EDGE_BAND * (high - low)
    return bool(midway.mean() < _SHARP_EDGES)


def _scale_space(
    signal: np.ndarray, usable: np.ndarray | None, spacing: tuple[float, ...], sigma: float
) -> list[_Curvatures]:
    """The curvatures at blurs that grow by √2, on a lattice that is thinned as they do."""
    found = []
    smooth = blurred(signal, sigma, spacing)
    while min(smooth.shape[1:]) >= _FEWEST_PIXELS:
        found.append(_curvatures(smooth, usable, sigma / spacing[1], sigma / spacing[2]))
        smooth = blurred(smooth, sigma, spacing)
        sigma *= 2**0.5
        steps = [2 if sigma > 1.99 * size else 1 for size in spacing]
        thinned = tuple(slice(None, None, step) for step in steps)
        smooth, usable = smooth[thinned], None if usable is None else usable[thinned]
        spacing = tuple(size * step for size, step in zip(spacing, steps, strict=True))
    return found


def _curvatures(
    smooth: np.ndarray, usable: np.ndarray | None, sigma_y: float, sigma_x: float
) -> _Curvatures:
    twice = 2 * smooth[:, 1:-1, 1:-1]
    yy = (smooth[:, 2:, 1:-1] + smooth[:, :-2, 1:-1] - twice) * sigma_y**2
    xx = (smooth[:, 1:-1, 2:] + smooth[:, 1:-1, :-2] - twice) * sigma_x**2
    slope = smooth[:, 2:] - smooth[:, :-2]
    xy = (slope[:, :, 2:] - slope[:, :, :-2]) * (sigma_y * sigma_x / 4)
    if usable is not None:
        yy, xx, xy = (second[usable[:, 1:-1, 1:-1]] for second in (yy, xx, xy))
    mean = (yy + xx) / 2
    weaker = np.maximum(abs(mean) - np.sqrt((yy - mean) ** 2 + xy**2), 0)
    cubes = weaker * weaker * weaker
    total, bright = float(cubes.sum()), float((cubes * (mean < 0)).sum())
    squares = float((mean * mean).sum())
    return _Curvatures(bright, total - bright, squares, float(weaker.max(initial=0)), mean.size)
