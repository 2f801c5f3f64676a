"""Seeded fields of points with known clusters, for tests and quality figures. Lengths are in nm."""

import numpy as np


def uniform(count, seed, dims=2, side=2000.0):
    """Points placed at random in a square or cube."""
    return np.random.default_rng(seed).uniform(0, side, (count, dims))


def clustered(seed, clusters=20, members=20, spread=25.0, loose=400, sides=(2000.0, 2000.0)):
    """Gaussian clusters on a uniform background, and each point's cluster (0 for none)."""
    rng = np.random.default_rng(seed)
    truth = np.r_[np.repeat(np.arange(1, clusters + 1), members), np.zeros(loose, int)]
    centres = rng.random((clusters + 1, len(sides))) * sides
    points = rng.normal(centres[truth], spread)
    points[truth == 0] = rng.random((loose, len(sides))) * sides
    return points, truth


def blinked(molecules, seed, blinks=5.0, dark=10.0, precision=10.0, frames=10_000):
    """Each molecule localised several times in a burst: points, frames, and each row's molecule."""
    rng = np.random.default_rng(seed)
    counts = rng.geometric(1 / blinks, len(molecules))
    molecule = np.repeat(np.arange(len(molecules)), counts)
    gaps = np.where(rng.random(len(molecule)) < 0.5, 1, rng.geometric(1 / dark, len(molecule)))
    elapsed = np.cumsum(gaps)
    elapsed -= elapsed[np.cumsum(counts) - counts][molecule]
    errors = precision * rng.lognormal(0, 0.25, (len(molecule), 1))
    first = rng.integers(frames, size=len(molecules))
    return rng.normal(molecules[molecule], errors), first[molecule] + elapsed, molecule


def walks(count, seed, length=30, step=20.0, side=2000.0):
    """Random walks from random places: points, frames and tracks."""
    rng = np.random.default_rng(seed)
    paths = rng.uniform(0, side, (count, 1, 2)) + rng.normal(0, step, (count, length, 2)).cumsum(1)
    tracks, frames = np.indices((count, length)).reshape(2, -1)
    return paths.reshape(-1, 2) % side, frames, tracks
