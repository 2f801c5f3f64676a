"""What each step of the choice of parameters is worth: python benchmarks/point_ablation.py

Each line is `cluster` with nothing set and one step switched off. Needs NAPARI_DENSITY_DATA.
"""

import os
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from point_fields import clustered, packed
from point_quality import PLAIN_SETS
from point_recordings import recording
from sklearn.metrics import adjusted_rand_score

import napari_density as nd

# A name in `points.choice`, and the value with which it does nothing.
SWITCHED_OFF = {
    "reference.find_islands": lambda *_: None,
    "reference.find_basins": lambda *_, **__: None,
    "reference.measure_clumping": lambda _: 1.0,
    "reference._beside_beads": lambda _: None,
    "reference._drop_chance": lambda view, memberships, blur: memberships,
    "reference._could_be_molecules": lambda *_: True,
    "views._ball_within_box": lambda radius, sides: radius ** len(sides),
    "mixture._MOST_UNEVEN": 1.0,
    "mixture._SETTLING_STEPS": 0,
    "basins._DEEPER": 1.0,
    "scale._MISCOUNT_COST": 0.0,
    "reference._include_packed": lambda reference: reference,
    "reference._FEWEST_ALIKE": np.inf,
}


def cases(folder):
    """For each kind of data, a few fields with their answers."""
    found = {}
    for kind in ("molecules", "blinking"):
        tables = map(pd.read_csv, sorted((folder / "localisations" / kind).glob("*_1.csv")))
        found[kind] = [(table[["y", "x"]].to_numpy(), table["index"]) for table in tables]
    found["plain"] = [make(seed) for make in PLAIN_SETS.values() for seed in (100, 101, 102)]
    tables = (recording("mixed_clusters", "palm", seed, precision=12) for seed in (0, 1))
    found["mixed"] = [(table[["frame", "x [nm]", "y [nm]"]], table["truth"]) for table in tables]
    found["packed"] = [packed(0, shape, "grid") for shape in ("disc", "gaussian")]
    found["slab"] = [clustered(0, sides=(500, 2000, 2000))]
    found["rare"] = [clustered(3, clusters=2, members=80, loose=60_000, sides=(14_000, 14_000))]
    points, truth = clustered(1)
    bead = np.random.default_rng(0).normal(900, 4, (1500, 2))
    found["bead"] = [(np.vstack([points, bead]), truth)]
    return found


def mean_ari(fields):
    results = ((nd.cluster(points, "dbscan", chance_test=False), y) for points, y in fields)
    return np.mean([adjusted_rand_score(y, result.labels[: len(y)]) for result, y in results])


if __name__ == "__main__":
    kinds = cases(Path(os.environ["NAPARI_DENSITY_DATA"]))
    print(f"{'mean ARI without':32}", *(f"{kind:>9}" for kind in kinds))
    print(f"{'':32}", *(f"{mean_ari(fields):9.3f}" for fields in kinds.values()))
    for name, value in SWITCHED_OFF.items():
        with patch(f"napari_density.points.choice.{name}", value):
            print(f"{name:32}", *(f"{mean_ari(f):9.3f}" for f in kinds.values()), flush=True)
