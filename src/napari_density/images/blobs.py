"""Whether a signal holds round things, bright or dark, and of what size, before any threshold.

A blob curves in every direction and a ridge or an edge in one only, so the weaker curvature of the
blurred signal marks blobs. It is strongest where the blur is of their size. Noise curves up as much
as down, and cancels.
"""

from typing import Any, NamedTuple

import numpy as np

from napari_density.images.filters import blurred, despeckled
from napari_density.images.thresholds import noise_left, otsu, pixel_noise

_DIAMETER_PER_SIGMA = 2.5
_FEWEST_PIXELS = 5
_NOISE_BLOBS = 0.65  # the weaker curvature of noise over its mean one
_ABOVE_NOISE, _WELL_ABOVE_NOISE = 1.4, 2.5
_BY_CHANCE = 28.0  # noise's imbalance stays below this over the root of the number of pixels
_HEAVY_TAILS = 1.42  # root mean square over mean size; 1.25 for Gaussian noise, however blurred
_OUTSTANDING = 8.0  # no curvature of noise is this many times the usual one
_LIGHTING_SHARE = 1 / 12  # a blur wider than this share of the picture may respond to its lighting
_STEEP = 3.0  # from one blur to the next, the response to lighting grows more than this
_SMALL_FIRST = 0.5  # of two sizes that both show, the parts are preferred to their heap
_CLEAR_LEAD, _CLEAR_CONVEXITY = 6.0, 0.15
_EDGE_BAND, _SHARP_EDGES = 0.15, 0.12


class Blobs(NamedTuple):
    diameter: float
    strength: float
    """Comparable between signals, whatever their gain."""


class _Curvatures(NamedTuple):
    """Sums over the pixels of one blur, or arrays of those for all the blurs."""

    bright: Any
    dark: Any
    sizes: Any
    squares: Any
    largest: Any
    pixels: Any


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
    sums = _Curvatures(*table.sum(axis=0).T)._replace(largest=table[:, :, 4].max(axis=0))
    sums = sums._replace(pixels=np.maximum(sums.pixels, 1))
    sigmas = finest * 2 ** (np.arange(count) / 2)
    bright, dark = sums.bright / sums.pixels, sums.dark / sums.pixels
    of_noise = noise / 2**0.5 * np.array([noise_left(s, spacing, signals[0].shape) for s in sigmas])
    above_noise = np.cbrt(bright + dark) / np.maximum(_NOISE_BLOBS * of_noise, 1e-30)

    values = np.concatenate([blurred(s, finest, spacing)[:, ::2, ::2].ravel() for s in signals])
    sharp = _has_sharp_edges(values)
    real = _more_than_noise(sums, of_noise, above_noise, sharp)
    if not sharp:
        side = max(n * size for n, size in zip(signals[0].shape[1:], spacing[1:], strict=True))
        real &= sigmas <= _LIGHTING_SHARE * side

    def best(score: np.ndarray) -> Blobs | None:
        if (at := _telling_peak(score, sigmas, real)) is None:
            return None
        return Blobs(float(_DIAMETER_PER_SIGMA * sigmas[at]), float(score[at] / values.std() ** 3))

    # In a crowd the gaps pass for blobs too, but only the objects' outlines bulge.
    if bright.max() / _CLEAR_LEAD < dark.max() < bright.max() * _CLEAR_LEAD:
        clear = above_noise >= min(_WELL_ABOVE_NOISE, above_noise.max())
        sigma = max(sigmas[np.argmax(clear)], 2**0.5 * finest)
        convexity = np.mean([_convexity(blurred(s, sigma, spacing)) for s in signals])
        if convexity > _CLEAR_CONVEXITY:
            return best(bright - dark / 2), None
        if convexity < -_CLEAR_CONVEXITY:
            return None, best(dark - bright / 2)
    return best(bright - dark), best(dark - bright)


def _more_than_noise(
    sums: _Curvatures, of_noise: np.ndarray, above_noise: np.ndarray, sharp: bool
) -> np.ndarray:
    """For each blur, whether it shows what neither white nor smooth noise would."""
    bright, dark, sizes, squares, largest, pixels = sums
    usual = np.sqrt(squares / pixels)
    outstanding = largest > _OUTSTANDING * np.maximum(usual, of_noise)
    lopsided = abs(bright - dark) * np.sqrt(pixels) > _BY_CHANCE * (bright + dark)
    heavy = (usual > _HEAVY_TAILS * sizes / pixels) & (pixels > _BY_CHANCE**2)
    # Smooth noise has no grain, so what stands well above a grain is something else.
    grain = above_noise[0]
    over_grain = (grain < _WELL_ABOVE_NOISE) & (above_noise > _WELL_ABOVE_NOISE * max(1, grain))
    shaped = sharp | lopsided | heavy | (over_grain & (pixels > _FEWEST_PIXELS**3))
    real = outstanding | (shaped & (above_noise > _ABOVE_NOISE))
    return np.maximum.accumulate(real)  # a few large blobs are proved by their edges


def _telling_peak(score: np.ndarray, sigmas: np.ndarray, real: np.ndarray) -> int | None:
    following = np.append(score[1:], 0)
    peak = real & (score > 0) & (score >= following)
    if not peak.any():  # then objects may be as large as lighting, which rises more steeply
        peak = real & (score > 0) & (_STEEP * score >= following)
        peak[:-1] &= ~real[1:]
    return int(np.argmax(peak * score / sigmas**_SMALL_FIRST)) if peak.any() else None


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
    sizes, squares = float(abs(mean).sum()), float((mean * mean).sum())
    return _Curvatures(
        bright, total - bright, sizes, squares, float(weaker.max(initial=0)), mean.size
    )
