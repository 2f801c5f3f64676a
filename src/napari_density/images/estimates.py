"""Filling in the options that were left unset, from a sample of the picture."""

import numpy as np

from napari_density.images.appearance import with_appearance
from napari_density.images.filters import blurred, box_maximum
from napari_density.images.foreground import background_of, cleaned, find_foreground, has_specks
from napari_density.images.sample import Block
from napari_density.images.signal import pooled, signal_of
from napari_density.images.subject import subject_of
from napari_density.images.thresholds import noise_left, otsu, pixel_noise
from napari_density.model.image_options import ImageOptions

_SMOOTHING = 0.025, 0.13  # the least and the most, in diameters
_STAINED_SMOOTHING = 0.04, 0.13  # stained chromatin is grainier
_WANTED_CONTRAST, _NEEDED_CONTRAST = 20.0, 4.0  # Otsu's threshold over the noise after smoothing
_THRESHOLD = 0.12, 0.5  # the least and the most, as shares of Otsu's
_CLUTTER = 5.5  # spreads of the background between its quantiles below
_BACKGROUND_QUANTILES = 0.1, 0.35, 0.6
_ABOVE_NOISE = 4.0  # deviations
_FAINTEST = 1e-4  # below this, contrast is rounding error
_DIAMETER_PER_DEPTH = 2.25  # 2 for a disc; a nucleus is longer than it is deep
_MIDDLE_REACH, _SPECK_DEPTH = 0.35, 0.2  # diameters
_WIDEST, _MOST_STRETCH = 4.5, 1.8  # diameters; what is much wider is taken for lighting
_SMALLEST = 0.08  # diameters


def estimate_objects(blocks: list[Block], given: ImageOptions) -> ImageOptions:
    """The options with every value set, or as they came if the picture shows no objects."""
    blocks, options, giant_width = subject_of(blocks, given)
    if options and not (options.diameter and options.polarity and options.stain):
        options = with_appearance(blocks, options)
    if options is None:
        return given
    if None in (options.threshold, options.contrast, options.smoothing, given.diameter):
        survey = _Survey(blocks, options)
        if not given.diameter:
            diameter, holding = survey.diameter(options), giant_width / _WIDEST
            # A slightly larger diameter serves the others as well, and keeps a giant whole.
            stretch = diameter < holding < _MOST_STRETCH * diameter
            guessed, options = options, options.replace(diameter=holding if stretch else diameter)
            if has_specks(guessed, survey.spacing) != has_specks(options, survey.spacing):
                survey = _Survey(blocks, options)  # on the signal that the run will see
        options = survey.with_levels(options)[0]
    assert options.diameter
    return options.filled(min_diameter=_SMALLEST * options.diameter)


class _Survey:
    """The sample's signal, and what it says once a diameter is assumed."""

    def __init__(self, blocks: list[Block], options: ImageOptions) -> None:
        self.spacing, self.shape = blocks[0].spacing, blocks[0].shape
        self.blocks, self.usable = blocks, [block.usable() for block in blocks]
        signals = [signal_of(block, options) for block in blocks]
        self.noise = pixel_noise(signals, self.usable)
        self.signals = [cleaned(signal, options, self.spacing) for signal in signals]

    def with_levels(self, options: ImageOptions) -> tuple[ImageOptions, list[np.ndarray]]:
        """With smoothing and threshold set; and the backgrounds that go with them."""
        diameter = options.diameter
        assert diameter
        backgrounds = [background_of(signal, options, self.spacing) for signal in self.signals]
        smoothing = options.smoothing
        if smoothing is None:
            smoothing = self._smoothing(options, backgrounds)
        contrasts = self._contrasts(smoothing, backgrounds)
        split = _split(contrasts)
        low, middle, high = np.quantile(contrasts[contrasts <= split], _BACKGROUND_QUANTILES)
        # A clean background lets dim objects through; haze and debris raise the threshold.
        threshold = np.clip(middle + _CLUTTER * (high - low), *np.multiply(_THRESHOLD, split))
        threshold = max(threshold, middle + _ABOVE_NOISE * self._noise_after(smoothing), _FAINTEST)
        usual = float(np.median(contrasts[contrasts >= split]))
        levels = {"threshold": float(threshold), "contrast": max(usual, float(threshold))}
        return options.filled(smoothing=smoothing, **levels), backgrounds

    def diameter(self, options: ImageOptions) -> float:
        """From the depth of the objects' middles, which touching neighbours hardly change."""
        options, backgrounds = self.with_levels(options.replace(sensitivity=0.5))
        assert options.diameter
        depths, brightness = [], []
        for signal, background, block in zip(self.signals, backgrounds, self.blocks, strict=True):
            found = find_foreground(signal, background, options, self.spacing, block.inside)
            deepest = box_maximum(found.depth, _MIDDLE_REACH * options.diameter, self.spacing)
            middle = (found.depth >= deepest) & (found.depth > _SPECK_DEPTH)
            if (valid := block.valid()) is not None:
                middle &= valid
            depths.append(found.depth[middle] * options.diameter)
            brightness.append(np.clip(found.contrast[middle], _FAINTEST, options.contrast))
        depth = np.concatenate(depths)
        if not len(depth):
            return options.diameter
        weights = depth**2 * np.sqrt(np.concatenate(brightness))
        # A geometric mean lies between the sizes of a mixed field, and serves both.
        return _DIAMETER_PER_DEPTH * float(np.exp(np.average(np.log(depth), weights=weights)))

    def _smoothing(self, options: ImageOptions, backgrounds: list[np.ndarray]) -> float:
        """The least blur that makes the noise bearable."""
        assert options.diameter
        shares = _SMOOTHING if options.stain == "none" else _STAINED_SMOOTHING
        smoothing, most = (share * options.diameter for share in shares)
        split = _split(self._contrasts(most / 2, backgrounds))
        # Spots that drown in noise are better blurred by a pixel than counted with its peaks.
        for limit, contrast in (
            (most, _WANTED_CONTRAST),
            (max(self.spacing[1:]), _NEEDED_CONTRAST),
        ):
            while self._noise_after(smoothing) * contrast > split and smoothing < limit:
                smoothing *= 1.05
        return smoothing

    def _contrasts(self, smoothing: float, backgrounds: list[np.ndarray]) -> np.ndarray:
        pairs = zip(self.signals, backgrounds, strict=True)
        found = pooled([blurred(s, smoothing, self.spacing) - b for s, b in pairs], self.usable)
        return found if len(found) else np.zeros(1)

    def _noise_after(self, smoothing: float) -> float:
        return self.noise * noise_left(smoothing, self.spacing, self.shape)


def _split(contrasts: np.ndarray) -> float:
    """Otsu's threshold, with the brightest few cut down, lest one bead decide it."""
    low, middle = np.quantile(contrasts, [0.05, 0.5])
    clear = contrasts[contrasts > middle + 10 * (middle - low)]
    ceiling = 2 * np.quantile(clear, 0.75) if len(clear) else np.inf
    return max(otsu(np.minimum(contrasts, ceiling)), float(contrasts.min()))
