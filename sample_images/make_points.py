"""Write the point samples beside this script. Seeded, so every run gives the same files.

Each has a column `truth`, the cluster that a row was drawn from, with 0 for the background.
"""

from pathlib import Path

import numpy as np
import pandas as pd


def spaced_sites(rng, count, side, gap):
    """Random places in a square, none closer than `gap` to another or half of it to the edge."""
    sites = np.empty((0, 2))
    while len(sites) < count:
        site = rng.uniform(gap / 2, side - gap / 2, 2)
        if (np.linalg.norm(sites - site, axis=1) > gap).all():
            sites = np.vstack([sites, site])
    return sites


def localisations(rng):
    """Blinking molecules in 16 clusters and between them, as ThunderSTORM writes them."""
    side, frames, loose = 3000, 20_000, 450
    sites = spaced_sites(rng, 16, side, gap=350)
    site = np.repeat(np.arange(len(sites)), rng.integers(20, 45, len(sites)))
    spread = rng.uniform(22, 40, len(sites))[site, None]
    molecules = np.vstack([rng.normal(sites[site], spread), rng.uniform(0, side, (loose, 2))])
    truth = np.r_[site + 1, np.zeros(loose, int)]

    blinks = rng.geometric(1 / 4, len(molecules))
    molecule = np.repeat(np.arange(len(molecules)), blinks)
    gaps = np.where(rng.random(len(molecule)) < 0.6, 1, rng.geometric(1 / 8, len(molecule)))
    since_first = pd.Series(gaps).groupby(molecule).cumsum().to_numpy()
    photons = rng.lognormal(7, 0.4, len(molecule))
    uncertainty = 300 / np.sqrt(photons)
    y, x = rng.normal(molecules[molecule], uncertainty[:, None]).T
    table = pd.DataFrame(
        {
            "frame": rng.integers(frames, size=len(molecules))[molecule] + since_first,
            "x [nm]": x,
            "y [nm]": y,
            "intensity [photon]": photons,
            "uncertainty [nm]": uncertainty,
            "truth": truth[molecule],
        }
    ).sort_values("frame", kind="stable")
    table.insert(0, "id", np.arange(1, len(table) + 1))
    return table.round(1)


def tracks(rng):
    """Particles that diffuse, and stick for a while at any of five sites that they come near."""
    side, step, capture, release = 10.0, 0.3, 0.4, 0.06
    sites = spaced_sites(rng, 5, side, gap=3)
    rows = []
    for track in range(1, 121):
        place, first, bound = rng.uniform(0, side, 2), rng.integers(400), 0
        for frame in range(first, first + rng.integers(25, 70)):
            distances = np.linalg.norm(sites - place, axis=1)
            if bound and rng.random() < release:
                bound = 0
                place = place + rng.normal(0, 2 * step, 2)
            elif bound or distances.min() < capture:
                bound = distances.argmin() + 1
                place = rng.normal(sites[bound - 1], 0.07)
            else:
                place = place + rng.normal(0, step, 2)
            place = side - abs(side - abs(place))  # the walls reflect
            rows.append((track, frame, place[1], place[0], bound))
    return pd.DataFrame(rows, columns=["track_id", "frame", "x [um]", "y [um]", "truth"]).round(3)


def rings(rng):
    """Two rings around one centre, which k-means cuts in halves."""
    truth = np.repeat([1, 2], [500, 1000])
    radius = rng.normal(50 * truth, 3)
    angle = rng.uniform(0, 2 * np.pi, len(truth))
    x, y = 120 + radius * np.cos(angle), 120 + radius * np.sin(angle)
    return pd.DataFrame({"x": x, "y": y, "truth": truth}).round(2)


if __name__ == "__main__":
    for seed, make in enumerate([localisations, tracks, rings]):
        path = Path(__file__).with_name(f"{make.__name__}.csv")
        make(np.random.default_rng(seed)).to_csv(path, index=False, lineterminator="\n")
