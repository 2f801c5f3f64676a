"""What teaching learns: small perceptrons from a pixel's features to log odds.

Settings hold a lesson as plain text.
"""

import base64
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt
from scipy.special import expit

from napari_density.model.errors import InputError
from napari_density.model.progress import report
from napari_density.model.results import format_count

_HIDDEN = 64, 32
_STEPS, _BATCH = 700, 384
_RATE, _DECAY, _JITTER = 6e-3, 0.15, 0.25

FEWEST_TO_SCORE = 12
DAMAGED = "The lesson in these settings is damaged. Teach it again."
Base = Literal["objects", "cells"]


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
