"""What teaching learns: small perceptrons from a pixel's features to log odds.

The features are the networks' inner layers and some filters. Settings hold a lesson as plain text.
"""

import base64
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt
from scipy.special import expit

from napari_density.images.block import Block
from napari_density.images.filters import (
    IN_PLANE,
    blur,
    box_maximum,
    box_minimum,
    curvatures,
    depth_in,
)
from napari_density.images.learned.inputs import WIDTH, compress
from napari_density.images.learned.network import WorkingImage, run, view_of
from napari_density.images.signal import Appearance, appearance_of, normalise
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions
from napari_density.model.progress import report
from napari_density.model.results import format_count

_SCALES = 0.7, 1.4, 2.8, 5.6, 11.0  # working pixels
_WORKING_SPACING = 3.0, 1.0, 1.0

_HIDDEN = 64, 32
_STEPS, _BATCH = 700, 384
_RATE, _DECAY, _JITTER = 6e-3, 0.15, 0.25

FEWEST_TO_SCORE = 12
DAMAGED = "The lesson in these settings is damaged. Teach it again."
Base = Literal["objects", "cells"]


class FeatureSource(NamedTuple):
    """A block on working pixels. The first view is that of the target that the lesson builds on."""

    views: list[WorkingImage]
    contrast: float
    """The base's."""
    channels: np.ndarray
    """Each of the image's less its lighting, and then any distance to the nearest nucleus."""
    used: tuple[int, ...]
    """The channels that the views show."""

    def features(
        self,
        z: int,
        window: tuple[slice, ...],
        contrasts: list[float],
        orientation: int = 0,
        gain: float = 1.0,
    ) -> np.ndarray:
        """Of part of a plane, with the axes (features, Y, X). The first two are the base's answer.

        `contrasts` are those that the channels had in the examples.
        In the `orientation` 1 to 7 the networks see it rotated or mirrored, as a further example.
        """
        found = []
        for view in self.views:
            is_base = view is self.views[0]
            contrast = self.contrast if is_base else float(np.take(contrasts, self.used).mean())
            inputs = np.rot90(view.inputs(z, contrast / gain, window), orientation, (1, 2))
            flip = -1 if orientation > 3 else 1
            maps, fine, coarse = run(view.network, inputs[..., ::flip], ["maps", "fine", "coarse"])
            layers = [maps[:3].clip(-8, 8), fine, coarse.repeat(2, 1).repeat(2, 2)]
            found += [np.rot90(layer[..., ::flip], -orientation, (1, 2)) for layer in layers]
        reach = 4 * (len(self.channels[0]) > 1)
        near = slice(max(z - reach, 0), z + reach + 1)
        for channel, contrast in zip(self.channels, contrasts, strict=True):
            planes = compress(channel[near, *window], contrast / gain)
            found.append(_filter(planes, z - near.start))
        return np.concatenate(found)


def feature_source(block: Block, options: ImageOptions, nuclei: np.ndarray | None) -> FeatureSource:
    """`nuclei` is a mask, perhaps empty, if the lesson builds on cells, and else None."""
    appearance = appearance_of(block, options)
    base = view_of(block, appearance, options.width, nuclei)
    views, grid = [base], base.grid
    for is_dark in (False, True):
        plain = appearance._replace(stain="none", is_dark=is_dark)
        grey = view_of(block, plain, options.width, grid=grid)
        cells = grey._replace(network="cells", hints=np.concatenate([grey.hints, 0 * grey.hints]))
        is_base = is_dark == appearance.is_dark and appearance.stain == "none"
        views += [view for view in (grey, cells) if not (is_base and view.network == base.network)]

    channels, levels = [], (options.channel_levels or ())[-len(block.values) :]
    for number, (black, white, _) in enumerate(levels):
        working = grid.working(normalise(block, Appearance((number,), black, white))[0])
        channels.append(working - blur(working, WIDTH, IN_PLANE))
    if nuclei is not None and options.nuclei is not None:
        distance = depth_in(grid.working(nuclei) < 0.5, _WORKING_SPACING)
        channels.append(np.minimum(distance, 2 * WIDTH) / (4 * WIDTH))
    return FeatureSource(views, options.contrast or 1.0, np.stack(channels), appearance.channels)


def _filter(planes: np.ndarray, z: int) -> np.ndarray:
    """At each scale: the value, slope, curvatures and local least, greatest and roughness."""
    found, finest = [], blur(planes, _SCALES[0], _WORKING_SPACING)[z, None]
    roughness = abs(finest - blur(finest, _SCALES[2], IN_PLANE))
    for scale in _SCALES:
        smooth = blur(planes, scale, _WORKING_SPACING)[z, None]
        down, across = np.gradient(smooth, axis=(1, 2))
        found += [smooth, scale * np.sqrt(down**2 + across**2)]
        found += [scale**2 * curvature for curvature in curvatures(smooth)]
        found += [extreme(finest, 2 * scale, IN_PLANE) for extreme in (box_minimum, box_maximum)]
        found.append(blur(roughness, scale, IN_PLANE))
    return np.concatenate(found)


class Perceptron(NamedTuple):
    layers: list[np.ndarray]
    """Each layer's weights, with its biases as the last row."""

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """`rows` are standardised features."""
        return self._activations(rows)[-1]

    def _activations(self, rows: np.ndarray) -> list[np.ndarray]:
        found = [rows]
        for layer in self.layers:
            sums = found[-1] @ layer[:-1] + layer[-1]
            found.append(sums if layer is self.layers[-1] else np.maximum(sums, 0, out=sums))
        return found

    def gradients(
        self, rows: np.ndarray, answers: np.ndarray, weights: np.ndarray
    ) -> list[np.ndarray]:
        """Of the mean weighted cross-entropy, for each layer."""
        *inputs, output = self._activations(rows)
        error, found = (expit(output) - answers) * weights / np.float32(len(rows)), []
        for layer, before in zip(self.layers[::-1], inputs[::-1], strict=True):
            found.append(np.vstack([before.T @ error, error.sum(axis=0)]))
            if before is not rows:
                error = error @ layer[:-1].T * (before > 0)
        return found[::-1]


def fit_perceptron(
    rows: np.ndarray, answers: np.ndarray, weights: np.ndarray, among: np.ndarray, seed: int
) -> Perceptron:
    """Trained by AdamW on the rows `among`. Noise on the features stands in for more examples."""
    rng = np.random.default_rng(seed)
    sizes = pairwise([rows.shape[1], *_HIDDEN, answers.shape[1]])
    layers = [rng.standard_normal((a + 1, b), np.float32) / np.float32(a**0.5) for a, b in sizes]
    model = Perceptron(layers)
    moments = [np.zeros((2, *layer.shape), np.float32) for layer in model.layers]
    jitter = _JITTER * rng.standard_normal((2 * _BATCH, rows.shape[1]), np.float32)
    for step in range(1, _STEPS + 1):
        report(step / _STEPS)
        batch, shift = among[rng.integers(len(among), size=_BATCH)], rng.integers(_BATCH)
        noisy = rows[batch] + jitter[shift : shift + _BATCH]
        gradients = model.gradients(noisy, answers[batch], weights[batch])
        rate = _RATE * min(step / 30, 1 - step / _STEPS)
        for layer, gradient, (mean, square) in zip(model.layers, gradients, moments, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            layer -= rate * (mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-8) + _DECAY * layer)
    return model


class Matrix(BaseModel):
    columns: PositiveInt
    values: str
    """Little-endian half-precision numbers, row by row, in Base64."""

    @classmethod
    def of(cls, array: np.ndarray) -> "Matrix":
        values = base64.b64encode(array.astype("<f2").tobytes()).decode()
        return cls(columns=array.shape[1], values=values)

    def array(self) -> np.ndarray:
        values = np.asarray_chkfinite(np.frombuffer(base64.b64decode(self.values), "<f2"))
        return values.reshape(-1, self.columns).astype(np.float32)


class Lesson(BaseModel, allow_inf_nan=False):
    networks: str
    """The fingerprint of the shipped weights whose inner features it reads."""
    channel_names: tuple[str, ...]
    is_stack: bool
    base: Base
    """The target that it builds on."""
    share: float = Field(ge=0, le=1)
    """Of the perceptrons in the answer; the rest is the base's."""
    leniency: float = 0.0
    """Added to the sensitivity, so that objects come out as large as the examples were drawn."""
    usual_peak: float = 1.0
    """Of an object's depth. Both defaults are what lessons meant before they recorded these."""
    contrasts: list[PositiveFloat]
    """How far the examples stood out in each channel, as a share of its range."""
    scaling: Matrix
    """The mean and the deviation of each feature."""
    perceptrons: list[list[Matrix]]
    examples: int
    held_out_f1: float | None

    def predict(self, features: np.ndarray) -> np.ndarray:
        """From (features, Y, X) to the log odds of foreground and depth."""
        if len(features) != self.scaling.columns:
            raise InputError(DAMAGED)
        rows = standardise(features.reshape(len(features), -1).T, self.scaling.array())
        answers = [Perceptron([layer.array() for layer in each])(rows) for each in self.perceptrons]
        return np.mean(answers, axis=0).T.reshape(-1, *features.shape[1:])

    @property
    def summary(self) -> str:
        taught = f"Taught on {format_count(self.examples, 'whole example')}"
        if self.held_out_f1 is None:
            return f"{taught}. A score needs {FEWEST_TO_SCORE} that no edge of a box cuts."
        return f"{taught}. On those held out in turn, its F1 score is {self.held_out_f1:.2f} of 1."


def standardise(rows: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    rows = rows - scaling[0]
    rows /= scaling[1]
    return np.clip(rows, -6, 6, out=rows)


@lru_cache(maxsize=4)
def read_lesson(text: str | None) -> Lesson:
    if text is None:
        raise InputError(
            "Nothing has been taught yet. Outline a few examples in the Teach tab, or give the "
            "settings that nd.teach returns."
        )
    try:
        lesson = Lesson.model_validate_json(text)
        _, deviations = lesson.scaling.array()
        if not (lesson.perceptrons and deviations.min() > 0):
            raise ValueError
        _foreground, _depth = lesson.predict(np.zeros((len(deviations), 1, 1), np.float32))
    except (ValueError, IndexError) as error:
        raise InputError(DAMAGED) from error
    return lesson
