"""Filling in the options that were left unset, from a sample of the picture."""

import math

import numpy as np

from napari_density.images.blobs import Blobs, find_blobs
from napari_density.images.filters import blurred, box_maximum, depth_in
from napari_density.images.foreground import background_of, cleaned, find_foreground
from napari_density.images.sample import Block
from napari_density.images.signal import pooled, signal_of, value_range
from napari_density.images.thresholds import noise_left, otsu, pixel_noise
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions

_SMOOTHING = 0.04, 0.2  # the least and the most, in diameters
_WANTED_CONTRAST = 20.0  # Otsu's threshold over the noise that smoothing leaves
_THRESHOLD = 0.12, 0.56  # the least and the most, as shares of Otsu's
_CLUTTER = 4.0
_ABOVE_NOISE = 4.0
_BRIGHTEST = 0.95
_DIAMETER_PER_DEPTH = 2.2
_MIDDLE_REACH = 0.35
_DEPTH_POWER = 2
_SPECK_DEPTH = 0.2
_SMALLEST = 0.25
_ONE_STAIN = 0.9  # correlation
_ROUNDS, _SETTLED = 3, 0.15


def with_range(blocks: list[Block], options: ImageOptions) -> ImageOptions | None:
    """With black and white set; None if the picture is even."""
    if options.black is None or options.white is None:
        if (found := value_range(blocks, options)) is None:
            return None
        options = options.filled(black=found[0], white=found[1])
    assert options.black is not None and options.white is not None
    if options.white <= options.black:
        raise InputError(
            f"The white level ({options.white:g}) must lie above the black ({options.black:g})."
        )
    return options


def estimate_objects(blocks: list[Block], given: ImageOptions) -> ImageOptions:
    """The options with every value set, or as they came if the picture shows no objects."""
    options = with_range(blocks, given)
    if options and not (options.diameter and options.polarity and options.stain):
        options = _with_appearance(blocks, options)
    if options is None:
        return given
    if None in (options.threshold, options.contrast, options.smoothing, given.diameter):
        survey = _Survey(blocks, options)
        for _ in range(0 if given.diameter else _ROUNDS):
            guess, options = options.diameter, options.replace(diameter=survey.diameter(options))
            if math.isclose(guess or 0, options.diameter or 0, rel_tol=_SETTLED):
                break
        options = survey.with_levels(options)[0]
    assert options.diameter
    return options.filled(min_diameter=_SMALLEST * options.diameter)


def _with_appearance(blocks: list[Block], options: ImageOptions) -> ImageOptions | None:
    """With the stain and polarity that show blobs best, and a first guess of their diameter."""
    usable = [block.usable() for block in blocks]

    def blobs(**look: str) -> tuple[Blobs | None, Blobs | None]:
        signals = [signal_of(block, options.replace(**look)) for block in blocks]
        return find_blobs(signals, usable, blocks[0].spacing)

    looks: dict[tuple[str, str], Blobs | None] = {}
    if options.stain not in (None, "none"):
        looks[options.stain, "dark"] = blobs()[0]
    else:
        looks["none", "bright"], looks["none", "dark"] = blobs(stain="none", polarity="bright")
        if options.polarity:
            del looks["none", "dark" if options.polarity == "bright" else "bright"]
        unstained = options.stain or options.polarity == "bright"
        if not unstained and _may_be_stained(blocks, options):
            stain = _telling_stain(blocks, options)
            if found := blobs(stain=stain)[0]:
                looks = {(stain, "dark"): found}
    (stain, polarity), best = max(
        looks.items(), key=lambda look: look[1].strength if look[1] else 0
    )
    diameter = options.diameter or (best and best.diameter)
    return options.filled(stain=stain, polarity=polarity, diameter=diameter) if diameter else None


def _may_be_stained(blocks: list[Block], options: ImageOptions) -> bool:
    """Whether this is a colour picture in transmitted light, which is mostly bright."""
    if not blocks[0].is_rgb or options.channel is not None:
        return False
    usable = [block.usable() for block in blocks]
    colours = np.array([pooled([b.values[c] for b in blocks], usable) for c in range(3)], float)
    assert options.black is not None and options.white is not None
    coloured = np.ptp(colours, axis=0).max(initial=0) > 0.05 * (options.white - options.black)
    return bool(
        coloured
        and options.black >= 0
        and np.median(colours) > (options.black + options.white) / 2.5
    )


def _telling_stain(blocks: list[Block], options: ImageOptions) -> str:
    """Haematoxylin where there is a second stain to be rid of. Else unmixing only adds noise."""
    usable = [block.usable() for block in blocks]
    together, nuclear = (
        pooled([signal_of(block, options.replace(stain=stain)) for block in blocks], usable)
        for stain in ("any", "haematoxylin")
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        return "haematoxylin" if 0 < np.corrcoef(together, nuclear)[0, 1] < _ONE_STAIN else "any"


class _Survey:
    """The sample's signal, and what it says once a diameter is assumed."""

    def __init__(self, blocks: list[Block], options: ImageOptions) -> None:
        assert options.diameter
        self.spacing, self.shape = blocks[0].spacing, blocks[0].shape
        self.usable = [block.usable() for block in blocks]
        signals = [signal_of(block, options) for block in blocks]
        self.noise = pixel_noise(signals, self.usable)
        self.signals = [cleaned(signal, options.diameter, self.spacing) for signal in signals]

    def with_levels(self, options: ImageOptions) -> tuple[ImageOptions, list[np.ndarray]]:
        """With smoothing and threshold set; and the backgrounds that go with them."""
        diameter = options.diameter
        assert diameter
        backgrounds = [background_of(signal, options, self.spacing) for signal in self.signals]
        smoothing = options.smoothing
        if smoothing is None:
            smoothing, most = (share * diameter for share in _SMOOTHING)
            rough = self._contrasts(most / 2, backgrounds)
            bearable = self._otsu(rough, most / 2) / _WANTED_CONTRAST
            while self._noise_after(smoothing) > bearable and smoothing < most:
                smoothing *= 1.05
        contrasts = self._contrasts(smoothing, backgrounds)
        split = self._otsu(contrasts, smoothing)
        low, middle, high = np.quantile(contrasts[contrasts <= split], [0.1, 0.35, 0.6])
        # A clean background lets dim objects through; haze and debris raise the threshold.
        threshold = np.clip(middle + _CLUTTER * (high - low), *np.multiply(_THRESHOLD, split))
        threshold = max(threshold, middle + _ABOVE_NOISE * self._noise_after(smoothing), 1e-4)
        usual = float(np.median(contrasts[contrasts >= split]))
        levels = {"threshold": float(threshold), "contrast": max(usual, float(threshold))}
        return options.filled(smoothing=smoothing, **levels), backgrounds

    def diameter(self, options: ImageOptions) -> float:
        """From the foreground's depth at the objects' middles, which touching neighbours hardly change."""
        options, backgrounds = self.with_levels(options.replace(sensitivity=0.5))
        assert options.diameter
        depths, brightness = [], []
        for signal, background, usable in zip(self.signals, backgrounds, self.usable, strict=True):
            mask, contrast, *_ = find_foreground(signal, background, options, self.spacing, usable)
            depth = depth_in(mask, self.spacing)
            middle = depth >= box_maximum(depth, _MIDDLE_REACH * options.diameter, self.spacing)
            middle &= (depth > _SPECK_DEPTH * options.diameter) & np.isfinite(depth)
            depths.append(depth[middle])
            brightness.append(np.clip(contrast[middle], 1e-9, options.contrast))
        depth = np.concatenate(depths)
        if not len(depth):
            return options.diameter
        weights = depth**_DEPTH_POWER * np.sqrt(np.concatenate(brightness))
        # The mean of the middle half, since a median would jump between the lattice's few depths.
        middle = np.linspace(0.25, 0.75, 21)
        typical = np.quantile(depth, middle, weights=weights, method="inverted_cdf")
        return _DIAMETER_PER_DEPTH * float(typical.mean())

    def _contrasts(self, smoothing: float, backgrounds: list[np.ndarray]) -> np.ndarray:
        pairs = zip(self.signals, backgrounds, strict=True)
        found = pooled([blurred(s, smoothing, self.spacing) - b for s, b in pairs], self.usable)
        return found if len(found) else np.zeros(1)

    def _noise_after(self, smoothing: float) -> float:
        return self.noise * noise_left(smoothing, self.spacing, self.shape)

    def _otsu(self, contrasts: np.ndarray, smoothing: float) -> float:
        """Otsu's threshold, with the brightest few cut down, lest one bead decide it."""
        low, middle = np.quantile(contrasts, [0.05, 0.5])
        clear = contrasts[contrasts > middle + 10 * max(middle - low, 0)]
        ceiling = 2 * np.quantile(clear, 0.75) if len(clear) else np.inf
        return max(otsu(np.minimum(contrasts, ceiling)), float(contrasts.min()))
