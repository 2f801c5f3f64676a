"""A small perceptron from a pixel's features to the log odds of its foreground and its depth."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from napari_density.model.progress import report

_HIDDEN = 64, 32
_STEPS, _BATCH = 700, 384
_RATE, _DECAY, _JITTER = 6e-3, 0.15, 0.25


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


def fitted(
    rows: np.ndarray, answers: np.ndarray, weights: np.ndarray, among: np.ndarray, seed: int
) -> Perceptron:
    """Trained by AdamW on the rows `among`. Noise on the features stands in for more examples."""
    rng = np.random.default_rng(seed)
    sizes = pairwise([rows.shape[1], *_HIDDEN, answers.shape[1]])
    model = Perceptron(
        [rng.standard_normal((a + 1, b), np.float32) / np.float32(a**0.5) for a, b in sizes]
    )
    moments = [np.zeros((2, *layer.shape), np.float32) for layer in model.layers]
    jitter = _JITTER * rng.standard_normal((2 * _BATCH, rows.shape[1]), np.float32)
    for step in range(1, _STEPS + 1):
        report(step / _STEPS)
        batch, shift = among[rng.integers(len(among), size=_BATCH)], rng.integers(_BATCH)
        gradients = model.gradients(
            rows[batch] + jitter[shift : shift + _BATCH], answers[batch], weights[batch]
        )
        rate = _RATE * min(step / 30, 1 - step / _STEPS)
        for layer, gradient, (mean, square) in zip(model.layers, gradients, moments, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            layer -= rate * (mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-8) + _DECAY * layer)
    return model
