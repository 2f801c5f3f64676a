"""Tables of many columns, with each row's class."""

import os
from pathlib import Path

import numpy as np


def embeddings(n: int, dims: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Twenty classes, each in eight directions of its own with faint noise in all."""
    rng = np.random.default_rng(seed)
    which, rows = rng.integers(20, size=n), rng.normal(0, 0.2 / np.sqrt(dims), (n, dims))
    for each in range(20):
        centre, *directions = rng.normal(0, 1 / np.sqrt(dims), (9, dims))
        along = rng.normal(size=(np.sum(which == each), 8))
        rows[which == each] += 3 * centre + 0.3 * along @ directions
    return rows.astype(np.float32), which


def markers(n: int, dims: int, kinds: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Cell types, common and rare, with counts near 30 of some markers and near 1 of others."""
    rng = np.random.default_rng(seed)
    is_on, which = (
        rng.random((kinds, dims)) < 0.3,
        rng.choice(kinds, n, p=rng.dirichlet([1.5] * kinds)),
    )
    level = rng.normal(3.5 * is_on[which], 0.7) + rng.normal(0, 0.3, (n, 1))
    return rng.poisson(np.exp(level)) * rng.uniform(0.8, 1.2, (n, dims)), which


def mnist() -> tuple[np.ndarray, np.ndarray]:
    """The 60,000 training digits, from the folder that NAPARI_DENSITY_DATA names."""
    with np.load(Path(os.environ["NAPARI_DENSITY_DATA"], "wide", "mnist.npz")) as file:
        return file["rows"], file["classes"]
