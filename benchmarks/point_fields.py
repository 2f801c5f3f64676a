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


def tracked(
    seed, count=150, length=40, step=40, error=8, variety=0, traps=0, stay=15, stuck=0, frames=500
):
    """Particles that diffuse between walls: `cluster`'s arguments, and where each row is held.

    Tracks have `length` rows on average, and steps that differ by a factor of exp(`variety`).
    Each of the `traps` holds a particle that comes near for `stay` frames on average, and a share
    `stuck` of the particles never moves. They begin within so many `frames`.
    A free row is held at 0.
    """
    rng, side = np.random.default_rng(seed), 2000.0
    sites = rng.uniform(0.05 * side, 0.95 * side, (traps, 2))
    lengths = 1 + rng.geometric(1 / (length - 1), count)
    steps = step * rng.lognormal(0, variety, (count, 1))
    place = rng.uniform(0, side, (count, 2))
    held = np.where(rng.random(count) < stuck, traps + 1 + np.arange(count), 0)
    paths, truth = [], []
    for _ in range(lengths.max()):
        leaving = (held <= traps) & (held > 0) & (rng.random(count) < 1 / stay)
        held[leaving] = 0
        place = place + (held == 0)[:, None] * rng.normal(0, steps, (count, 2))
        place = side - abs(side - abs(place))
        for trap, site in enumerate(sites, 1):
            caught = (held == 0) & ~leaving & (np.linalg.norm(place - site, axis=1) < step)
            held[caught], place[caught] = trap, site
        paths.append(rng.normal(place, error))
        truth.append(held.copy())
    age, tracks = np.nonzero(np.arange(lengths.max())[:, None] < lengths)
    born = rng.integers(frames, size=count)
    data = {"points": np.array(paths)[age, tracks], "frames": born[tracks] + age, "tracks": tracks}
    return data, np.array(truth)[age, tracks]


def packed(seed, shape, layout="scattered", apart=1.1, members=40, width=100.0, loose=0.1):
    """Rings, discs or Gaussians of one width, whose nearest centres are `apart` widths apart.

    They lie in "pairs", "sparse" or "scattered" over an eighth or a third of the field, or on a
    square "grid". A Gaussian's width is four deviations.
    Gives the points and each one's cluster (0 for none).
    """
    rng, step = np.random.default_rng(seed), apart * width
    centres = np.indices((8, 8)).reshape(2, -1).T * step
    if layout == "pairs":
        angles = rng.uniform(0, 2 * np.pi, 32)
        firsts = 4 * centres[:32]
        centres = np.vstack([firsts, firsts + step * np.c_[np.sin(angles), np.cos(angles)]])
    elif layout != "grid":
        centres, side = np.zeros((1, 2)), {"sparse": 20, "scattered": 12}[layout] * width
        while len(centres) < 64:
            place = rng.uniform(0, side, 2)
            if np.linalg.norm(centres - place, axis=1).min() >= step:
                centres = np.vstack([centres, place])
    truth = np.repeat(np.arange(1, 65), rng.poisson(members, 64))
    offsets = rng.normal(0, width / 4, (len(truth), 2))
    if shape != "gaussian":
        radii = width / 2 * (np.sqrt(rng.random((len(truth), 1))) if shape == "disc" else 1)
        offsets *= radii / np.linalg.norm(offsets, axis=1, keepdims=True)
        offsets += rng.normal(0, width / 20, offsets.shape)
    bounds = centres.min(axis=0) - width, centres.max(axis=0) + width
    strays = rng.uniform(*bounds, (round(loose * len(truth)), 2))
    return np.vstack([centres[truth - 1] + offsets, strays]), np.pad(truth, (0, len(strays)))


def curves(seed):
    """A filament alone and on a background, and three sparse spirals: points and clusters."""
    rng = np.random.default_rng(seed)
    along = rng.uniform(0, 2000, 1000)
    filament = rng.normal(np.column_stack([along, 1000 + 300 * np.sin(along / 300)]), 8)
    radii = np.sqrt(np.linspace(0.05, 1, 104))
    angles = 9 * radii + np.array([0, 2.09, 4.19])[:, None]
    arms = (14 * radii * np.array([np.cos(angles), np.sin(angles)])).reshape(2, -1).T
    among = np.vstack([filament, uniform(1000, seed + 1)])
    return {
        "filament": (filament, np.ones(1000, int)),
        "filament on a background": (among, np.repeat([1, 0], 1000)),
        "spirals": (np.random.default_rng(seed).normal(arms, 0.08), np.repeat([1, 2, 3], 104)),
    }
