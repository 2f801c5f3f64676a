"""How well `cluster` does with nothing set: python benchmarks/point_quality.py

The scores on the standard benchmark need NAPARI_DENSITY_DATA.
"""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from point_fields import blinked, clustered, uniform, walks
from sklearn.metrics import adjusted_rand_score
from workloads import localisations

import napari_density as nd
from napari_density.pipeline.clustering import choose_point_settings

FIELDS = 100
TUNED_DBSCAN = {"molecules": 0.718, "blinking": 0.569}


def random_blinking(seed):
    points, frames, _ = blinked(uniform(400, seed), seed)
    return {"points": points, "frames": frames}


def random_walks(seed):
    return dict(zip(["points", "frames", "tracks"], walks(80, seed), strict=True))


# Each kind of field without clusters, and parameters that find dozens in it.
NULL_FIELDS = {
    "uniform": (lambda seed: {"points": uniform(500, seed)}, nd.DBSCAN(60, 4)),
    "blinking": (random_blinking, nd.DBSCAN(25, 8)),
    "walks": (random_walks, nd.DBSCAN(30, 12)),
}


def mean_ari(paths, method=None):
    """The mean adjusted Rand index over files whose column `index` is the truth."""
    scores = []
    for path in paths:
        table = pd.read_csv(path)
        result = nd.cluster(table[["y", "x"]].to_numpy(), method, chance_test=False)
        scores.append(adjusted_rand_score(table["index"], result.labels))
    return float(np.mean(scores))


def standard_benchmark(folder):
    print("Mean ARI: all replicates, replicates 4 and 5 alone, DBSCAN tuned on the answers")
    for kind, tuned in TUNED_DBSCAN.items():
        every, late = ((folder / kind).glob(pattern) for pattern in ("*.csv", "*_[45].csv"))
        print(f"  {kind:10} {mean_ari(every):.3f} {mean_ari(late):.3f} {tuned:.3f}")
    for method in ("meanshift", "hdbscan", "dwgdpc"):
        scores = (mean_ari((folder / kind).glob("*.csv"), method) for kind in TUNED_DBSCAN)
        print(
            f"  {method:10}",
            *(f"{kind} {s:.3f}" for kind, s in zip(TUNED_DBSCAN, scores, strict=True)),
        )


def chance():
    print(f"Of {FIELDS} fields without clusters")
    for name, (make, method) in NULL_FIELDS.items():
        empty = sum(not nd.cluster(**make(s), chance_test=False).n_clusters for s in range(FIELDS))
        results = [nd.cluster(method=method, **make(seed)) for seed in range(FIELDS)]
        found, expected = np.mean([(r.n_clusters, r.expected_by_chance) for r in results], axis=0)
        alarms = sum(r.table["p_value"].min() <= 0.05 for r in results)
        print(
            f"  {name:10} none found with nothing set: {empty}; with {method}: "
            f"{found:.1f} found, {expected:.1f} expected, any p ≤ 0.05 in {alarms}"
        )


def blinking_clusters():
    scores = []
    for seed in range(20):
        molecules, truth = clustered(seed)
        points, frames, molecule = blinked(molecules, seed)
        labels = nd.cluster(points, frames=frames, chance_test=False).labels
        scores.append(adjusted_rand_score(truth[molecule], labels))
    print(f"Clusters of blinking molecules with frames: mean ARI {np.mean(scores):.3f}")


def cost():
    def seconds(call):
        began = time.perf_counter()
        call()
        return time.perf_counter() - began

    points = localisations(10**6)
    method = choose_point_settings(points).restore(nd.DBSCAN, None)
    calls = [
        lambda: method.fit(points),
        lambda: choose_point_settings(points),
        lambda: nd.cluster(points),
    ]
    fit, choice, whole = (min(seconds(call) for _ in range(3)) for call in calls)
    print(f"1M points, in fits of {fit:.2f} s: choice {choice / fit:.1f}, all {whole / fit:.1f}")


if __name__ == "__main__":
    if data := os.environ.get("NAPARI_DENSITY_DATA"):
        standard_benchmark(Path(data) / "localisations")
    chance()
    blinking_clusters()
    cost()
