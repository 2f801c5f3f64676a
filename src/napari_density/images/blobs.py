"""Whether a signal holds round things, bright or dark, and of what size, before any threshold.

A blob curves in every direction and a ridge or an edge in one only, so the weaker curvature of the
blurred signal marks blobs. It is strongest where the blur is of their size. Noise curves up as much
as down, and cancels.
"""

from typing import Any, NamedTuple

import numpy as np

from napari_density.images.filters import blurred, despeckled
from napari_density.images.signal import pooled
from napari_density.images.thresholds import noise_left, otsu, pixel_noise

_TINY = 1e-30
_DIAMETER_PER_SIGMA = 2.5  # of a disc, and the blur that shows it best
_FEWEST_PIXELS = 5  # along a side of the thinned lattice
_CORNER = 4  # pixels of the thinned lattice: two blurs or more
_RIDGE = 0.4  # a weaker curvature below this share of the mean one is noise on a ridge
_NOISE_BLOBS = 0.65  # the weaker curvature of noise over its mean one
_EVEN_GRAIN, _UNEVEN_GRAIN = 0.85, 1.4  # how far "above noise" grain alone is at the least blur
_ABOVE_NOISE, _WELL_ABOVE_NOISE = 2.0, 2.5  # times the curvature that grain would give
_GAUSSIAN_TAILS = (np.pi / 2) ** 0.5  # root mean square over mean size, however blurred
# How far noise strays from that, and from balance: by chance in one sample, and at any number.
_IMBALANCE, _LIGHT_TAILS, _HEAVY_TAILS = (42.0, 0.6), (1.5, 0.035), (3.0, 0.17)
_FEWEST_SAMPLES = 30
_PLANES_ALIKE = 4  # a blur makes one sample of about so many
_OUTSTANDING = 8.0  # no curvature of noise is this many times the usual one
_LIGHTING_SHARE = 1 / 12  # a blur wider than this share of the picture may respond to its lighting
_CROP = 80  # pixels across
_STEEP = 3.0  # from one blur to the next, the response to lighting grows more than this
_SMALL_FIRST = 0.5  # of two sizes that both show, the parts are preferred to their heap
_CLEAR_LEAD = 6.0  # of bright blobs over dark ones, or the reverse
_CLEAR_CONVEXITY = 0.1  # noise gives about 0
_EDGE_BAND, _SHARP_EDGES = 0.15, 0.45  # of the step, and of the dark share times the bright one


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
    signals: list[np.ndarray],
    usable: list[np.ndarray | None],
    spacing: tuple[float, ...],
    rounding: float = 0.0,
) -> tuple[Blobs | None, Blobs | None]:
    """The most telling bright blobs and dark blobs; None where there are none of the kind.

    A curvature below `rounding` may come from the way that the picture was stored.
    """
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
    left = np.array([noise_left(sigma, spacing, signals[0].shape) for sigma in sigmas])
    of_noise, above_noise = _against_grain(np.cbrt(bright + dark), noise / 2**0.5 * left)

    values = pooled([blurred(s, finest, spacing) for s in signals], usable)
    side = max(np.multiply(signals[0].shape, spacing)[1:])
    is_crop, sharp = side < _CROP * finest, _has_sharp_edges(values)
    lead = max(bright.max(), dark.max()) / (min(bright.max(), dark.max()) + _TINY)
    shaped = sharp | _unlike_noise(sums, len(signals[0]))
    if is_crop:  # too few samples for statistics, but too small for lighting
        shaped |= lead > _CLEAR_LEAD
    real = sums.largest > _OUTSTANDING * np.maximum(np.sqrt(sums.squares / sums.pixels), of_noise)
    real |= shaped & (above_noise > _ABOVE_NOISE)
    is_strong, is_small = sums.largest > rounding, sigmas <= _LIGHTING_SHARE * side
    # A few large blobs are proved by their edges, which show at a lesser blur, and the members of
    # a crowd by its heaps, which show at a greater.
    real = np.maximum.accumulate(real & is_strong) & (sharp | is_crop | is_small)
    real |= real.any() & is_small & is_strong & (above_noise > _WELL_ABOVE_NOISE)

    def best(score: np.ndarray) -> Blobs | None:
        if (at := _telling_peak(score, sigmas, real)) is None:
            return None
        return Blobs(float(_DIAMETER_PER_SIGMA * sigmas[at]), float(score[at] / values.std() ** 3))

    # In a crowd the gaps pass for blobs too, but only the objects' outlines bulge. The least blur
    # that shows this is trusted, since a wider one closes the clefts between neighbours.
    if real.any() and lead < _CLEAR_LEAD:
        clear = int(np.argmax(above_noise >= min(_WELL_ABOVE_NOISE, above_noise.max())))
        for sigma in sigmas[1 : max(clear, 1) + 2]:
            convexity = _convexity([blurred(s, sigma, spacing) for s in signals], usable)
            if convexity > _CLEAR_CONVEXITY:
                return best(bright - dark / 2), None
            if convexity < -_CLEAR_CONVEXITY:
                return None, best(dark - bright / 2)
    return best(bright - dark), best(dark - bright)


def _against_grain(blobs: np.ndarray, of_noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each blur, the curvature of the strongest grain, and the blobs' over that of grain."""
    above_noise = blobs / np.maximum(_NOISE_BLOBS * of_noise, _TINY)
    # Shot noise is stronger where there is more light, which the least blur shows.
    is_uneven = _EVEN_GRAIN < above_noise[0] < _UNEVEN_GRAIN
    unevenness = above_noise[0] / _EVEN_GRAIN if is_uneven else 1.0
    return of_noise * unevenness**2, above_noise / unevenness


def _unlike_noise(sums: _Curvatures, planes: int) -> np.ndarray:
    """For each blur, whether the curvatures are not those of Gaussian noise, white or smooth.

    Objects curve one way more than the other. Few of them give heavy tails, and a crowd light ones.
    """
    usual = np.sqrt(sums.squares / sums.pixels) + _TINY
    # Noise that is smoother than the blur has fewer independent samples, and gains by more blur.
    independent = np.clip((2 * usual / np.append(usual[1:], usual[-1])) ** (2 / 3) - 1, 0.01, 1)
    samples = sums.pixels * independent / min(planes, _PLANES_ALIKE)

    def stray(allowed: tuple[float, float]) -> np.ndarray:
        return np.hypot(allowed[0] / np.sqrt(samples), allowed[1])

    imbalance = np.log((sums.bright + _TINY) / (sums.dark + _TINY)) / stray(_IMBALANCE)
    tails = usual / (sums.sizes / sums.pixels + _TINY) - _GAUSSIAN_TAILS
    tails /= np.where(tails < 0, stray(_LIGHT_TAILS), stray(_HEAVY_TAILS))
    return (samples > _FEWEST_SAMPLES) & (np.hypot(imbalance, tails) > 1)


def _telling_peak(score: np.ndarray, sigmas: np.ndarray, real: np.ndarray) -> int | None:
    preceding, following = np.append(0, score[:-1]), np.append(score[1:], 0)
    for peak in (
        (score >= preceding) & (score >= following),
        score >= following,  # the response only falls: specks, or the skew of few photons
        (_STEEP * score >= following) & ~np.append(real[1:], False),  # objects as large as lighting
    ):
        if (peak := peak & real & (score > 0)).any():
            return int(np.argmax(peak * score / sigmas**_SMALL_FIRST))
    return None


def _convexity(signals: list[np.ndarray], usable: list[np.ndarray | None]) -> float:
    """1 if every steep edge curves around its bright side, and -1 if around its dark side."""
    bends, slopes = [], []
    for smooth in signals:
        y, x = np.gradient(smooth, axis=(1, 2))
        yy, xy = np.gradient(y, axis=(1, 2))
        bends.append(np.gradient(x, axis=2) * y * y - 2 * xy * x * y + yy * x * x)
        slopes.append(x * x + y * y)
    weights = pooled(slopes, usable).astype(float) ** 2 + _TINY
    return float(np.average(-np.sign(pooled(bends, usable)), weights=weights))


def _has_sharp_edges(values: np.ndarray) -> bool:
    """Whether few values lie midway between the dark and the bright ones, as lighting's do."""
    bright = values > otsu(values)
    if not bright.any():
        return False
    low, high = values[~bright].mean(), values[bright].mean()
    midway = abs(values - (low + high) / 2) < _EDGE_BAND * (high - low)
    return bool(midway.mean() < _SHARP_EDGES * bright.mean() * (1 - bright.mean()))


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
    mean = (yy + xx) / 2
    weaker = abs(mean) - np.sqrt((yy - mean) ** 2 + xy**2)
    weaker *= weaker > _RIDGE * abs(mean)
    # Mirrored at the edges, a slope of the lighting has a summit or a pit in each corner.
    y, x = (np.r_[: min(_CORNER, n // 4), n - min(_CORNER, n // 4) : n] for n in mean.shape[1:])
    weaker[:, y[:, None], x] = 0
    if usable is not None:
        mean, weaker = mean[usable[:, 1:-1, 1:-1]], weaker[usable[:, 1:-1, 1:-1]]
    cubes = weaker * weaker * weaker
    total, bright = float(cubes.sum()), float((cubes * (mean < 0)).sum())
    sizes, squares = float(abs(mean).sum()), float((mean * mean).sum())
    return _Curvatures(
        bright, total - bright, sizes, squares, float(weaker.max(initial=0)), mean.size
    )
