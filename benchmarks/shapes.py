"""ARI on labelled point sets of many shapes, over the rows whose class is not 0.

    NAPARI_DENSITY_DATA=FOLDER python benchmarks/shapes.py [SEED ...]

The public sets come first, if the folder is given, and then simulated ones for each seed.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from shape_sets import simulated_sets
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

import napari_density as nd

CONTENDERS = {
    "`cluster`, nothing set": lambda X, _: nd.cluster(X, chance_test=False).labels,
    "scikit-learn's HDBSCAN, nothing set": lambda X, _: cluster.HDBSCAN(copy=True).fit_predict(X),
    "DWG-DPC, given K": lambda X, k: nd.DWGDPC(k).fit(X).labels,
    "k-means, given K": lambda X, k: cluster.KMeans(k, n_init=10, random_state=0).fit_predict(X),
}


def public_sets(folder: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for path in sorted(folder.glob("shapes/*.csv")):
        table = np.loadtxt(path, delimiter=",")
        yield path.stem, table[:, :-1], table[:, -1]


def print_scores(title: str, sets: Iterable[tuple[str, np.ndarray, np.ndarray]]) -> None:
    print(f"\n| {title} | {' | '.join(CONTENDERS)} |\n" + "|---" * (len(CONTENDERS) + 1) + "|")
    scores = []
    for name, points, classes in sets:
        scored = classes > 0
        found = (run(points, len(set(classes[scored]))) for run in CONTENDERS.values())
        scores.append([adjusted_rand_score(classes[scored], labels[scored]) for labels in found])
        print(f"| {name} |", " | ".join(f"{score:.2f}" for score in scores[-1]), "|", flush=True)
    print("| mean |", " | ".join(f"{score:.3f}" for score in np.mean(scores, axis=0)), "|")


if __name__ == "__main__":
    if folder := os.environ.get("NAPARI_DENSITY_DATA"):
        print_scores("public set", public_sets(Path(folder)))
    for seed in sys.argv[1:] or ["1"]:
        print_scores(f"simulated, seed {seed}", simulated_sets(int(seed)))
