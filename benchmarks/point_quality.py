"""How well `cluster` does with nothing set: python benchmarks/point_quality.py

The scores on the standard benchmark need NAPARI_DENSITY_DATA.
"""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from point_fields import blinked, clustered, packed, tracked, uniform, walks
from point_recordings import cluster_f1
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import minmax_scale
from workloads import localisations

import napari_density as nd
from napari_density.points.clustering import choose_point_settings

FIELDS = 100
UNSET = {"blinking": None, "chance_test": False}
TUNED_DBSCAN = {"molecules": 0.718, "blinking": 0.569}


def random_blinking(seed):
    points, frames, _ = blinked(uniform(400, seed), seed)
    return {"points": points, "frames": frames, "blinking": "keep"}


def random_walks(seed):
    return dict(zip(["points", "frames", "tracks"], walks(80, seed), strict=True))


# Each kind of field without clusters, and parameters that find dozens in it.
NULL_FIELDS = {
    "uniform": (lambda seed: {"points": uniform(500, seed)}, nd.DBSCAN(60, 4)),
    "blinking": (random_blinking, nd.DBSCAN(25, 8)),
    "walks": (random_walks, nd.DBSCAN(30, 12)),
}

# Points with no background: from a seed to the points and their classes.
PLAIN_SETS = {
    "45 points in 3 blobs": lambda seed: make_blobs(
        45, centers=[[0, 0], [7, 0], [3, 6]], random_state=seed
    ),
    "3 blobs that touch": lambda seed: make_blobs(
        300, centers=[[0, 0], [5, 0], [2.5, 4.3]], random_state=seed
    ),
    "3 blobs in 3-D": lambda seed: make_blobs(150, centers=4 * np.eye(3), random_state=seed),
    "4 blobs in 16-D": lambda seed: make_blobs(400, centers=5 * np.eye(16)[:4], random_state=seed),
    "moons": lambda seed: make_moons(300, noise=0.08, random_state=seed),
    "rings": lambda seed: make_circles(400, noise=0.05, factor=0.5, random_state=seed),
}
# Arguments of `tracked`.
FREE_TRACKS = {
    "plain": {},
    "error as large as a step": {"error": 40},
    "steps that differ between tracks": {"variety": 0.5},
    "3 rows a track": {"count": 1500, "length": 3},
}
HELD_TRACKS = {
    "traps": {"traps": 8},
    "traps that hold for 4 frames": {"traps": 8, "stay": 4},
    "traps among 1,000 tracks": {"traps": 15, "count": 1000},
    "a fifth stuck": {"stuck": 0.2},
}
WINDOW = {"time": "window", "time_window": 20}
SEEDS = range(100, 110)  # none of which the choice was developed on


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
        empty = sum(not nd.cluster(**make(s) | UNSET).n_clusters for s in range(FIELDS))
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


def without_background():
    print("No background: mean ARI")
    for name, make in PLAIN_SETS.items():
        drawn = map(make, SEEDS)
        scores = [
            adjusted_rand_score(y, nd.cluster(x, "dbscan", chance_test=False).labels)
            for x, y in drawn
        ]
        print(f"  {name:34} {np.mean(scores):.2f}")


def touching():
    print("Clusters 1.1 widths apart, of 20 and of 80 points: F1 of rings, discs and Gaussians")
    for layout in ("pairs", "sparse", "scattered", "grid"):
        scores = [
            cluster_f1(truth, nd.cluster(points, unit="nm", chance_test=False).labels)
            for shape in ("ring", "disc", "gaussian")
            for members in (20, 80)
            for points, truth in (
                packed(seed, shape, layout, members=members) for seed in SEEDS[:5]
            )
        ]
        print(
            f"  {layout:10}",
            np.reshape(scores, (6, -1)).mean(axis=1).round(2),
            f"{np.mean(scores):.3f}",
        )


def real_pores(path):
    print("Real pores: clusters, rows in those over 85 nm in radius, clusters under 38 nm")
    for name, diameter in {"nothing set": None, "not parted": 0}.items():
        table = nd.cluster(path, diameter=diameter, chance_test=False).table
        radii = table["radius_of_gyration"]
        fused = np.average(radii > 85, weights=table["count"])
        print(f"  {name:12} {len(table)} {fused:.1%} {np.mean(radii < 38):.1%}")


def paper_sets(folder):
    print("The paper's sets, scaled to 0-1: ARI")
    for path in sorted(folder.glob("*.csv")):
        table = pd.read_csv(path, header=None)
        points = minmax_scale(table.iloc[:, :-1])
        labels = nd.cluster(points, "dbscan", chance_test=False).labels
        print(f"  {path.stem:34} {adjusted_rand_score(table.iloc[:, -1], labels):.2f}")


def tracks():
    print(f"Free tracks: of {len(SEEDS)} fields, those with no clusters; pooled, window, by frame")
    for name, kind in FREE_TRACKS.items():
        fields = [tracked(seed, **kind)[0] for seed in SEEDS]
        empty = [
            sum(not nd.cluster(**data, **mode, chance_test=False).n_clusters for data in fields)
            for mode in ({}, WINDOW, {"time": "frame"})
        ]
        print(f"  {name:34}", *empty)
    print("Held tracks: the share of held rows found, and false of all clusters; pooled, window")
    for name, kind in HELD_TRACKS.items():
        fields = [tracked(seed, **kind) for seed in SEEDS]
        print(f"  {name:34}", *(held_and_false(fields, mode) for mode in ({}, WINDOW)), sep="  ")


def held_and_false(fields, mode):
    """A false cluster is one in which most rows are free."""
    scores = []
    for data, truth in fields:
        labels = nd.cluster(**data, **mode, chance_test=False).labels
        false = np.bincount(labels, truth == 0)[1:] > np.bincount(labels)[1:] / 2
        scores.append([np.mean(labels[truth > 0] > 0), false.sum(), labels.max()])
    return "{:.2f}, {:.1f} of {:.1f}".format(*np.mean(scores, axis=0))


def cost():
    def seconds(call):
        began = time.process_time()
        call()
        return time.process_time() - began

    points = localisations(10**6)
    method = choose_point_settings(points).restore(nd.DBSCAN, None)
    calls = [
        lambda: method.fit(points),
        lambda: choose_point_settings(points),
        lambda: nd.cluster(points),
        lambda: nd.cluster(points, method),
        lambda: nd.pair_correlation(points, max_distance=500),
    ]
    # In turns, so that a change in the machine's speed touches all alike.
    times = np.array([[seconds(call) for call in calls] for _ in range(5)])
    _, choice, whole, given, _ = np.median(times / times[:, :1], axis=0)
    fit, pairs = np.median(times, axis=0)[[0, -1]]
    print(
        f"1M points, in fits of {fit:.2f} CPU s: choice {choice:.1f}, all {whole:.1f}, "
        f"all with given parameters {given:.1f}; pair correlation {pairs:.1f} CPU s"
    )


if __name__ == "__main__":
    if data := os.environ.get("NAPARI_DENSITY_DATA"):
        standard_benchmark(Path(data) / "localisations")
        paper_sets(Path(data) / "paper")
        real_pores(Path(data) / "recordings" / "pores.csv")
    without_background()
    touching()
    tracks()
    chance()
    blinking_clusters()
    cost()
