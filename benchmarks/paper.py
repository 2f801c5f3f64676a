"""Every method on the eight data sets of the DWG-DPC paper, with features scaled to 0–1.

    NAPARI_DENSITY_DATA=FOLDER python benchmarks/paper.py [--only-k] [--mnist]

"Only K" sets `n_clusters` where a method takes it, and nothing else. "Tuned" is the best NMI over
a grid of the method's other parameters, judged on the answers. Noise counts as one cluster.
--only-k skips the tuning. --mnist gives the paper's last table instead, through `cluster`, for the
methods that count neighbours; those with a radius would compare nearly all pairs there.
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import wide_sets
from sklearn import metrics
from sklearn.cluster import KMeans

import napari_density as nd
from napari_density.methods import METHODS
from napari_density.methods.base import Method

SCORES = {
    "NMI": metrics.normalized_mutual_info_score,
    "ARI": metrics.adjusted_rand_score,
    "AMI": metrics.adjusted_mutual_info_score,
}
# Each set's best k for the published merge, and the NMI that the paper's authors report.
SETS = {
    "R15": (14, 0.994),
    "S2": (50, 0.945),
    "Flame": (27, 1.0),
    "banana-ball": (168, 0.997),
    "seeds": (25, 0.680),
    "banknote": (199, None),
    "segmentation": (101, 0.740),
    "MFCCs": (66, 0.754),
}
RADIUS_FACTORS = 0.35, 0.5, 0.7, 1.4, 2
COUNTS = 5, 10, 20, 40, 80


def load(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The features on a scale of 0 to 1, and the classes."""
    table = np.loadtxt(folder / "paper" / f"{name}.csv", delimiter=",")
    features = table[:, :-1] - table[:, :-1].min(axis=0)
    return features / np.where(features.any(axis=0), features.max(axis=0), 1), table[:, -1]


def grid(asked: Method, chosen: Method, best_k: int) -> Iterator[Method]:
    """Variations on what a method chose for itself."""
    radius, count = asked.radius_parameter, asked.count_parameter
    if isinstance(asked, nd.AGNES):
        yield from (asked.replace(linkage=name) for name in ("single", "complete", "hausdorff"))
        return
    if isinstance(asked, nd.BIRCH | nd.ROCK):
        radius = "leaf_radius" if isinstance(asked, nd.BIRCH) else "eps"
    radii = (
        [{radius: getattr(chosen, radius) * f} for f in (1, *RADIUS_FACTORS)] if radius else [{}]
    )
    counts = [{count: value} for value in (*COUNTS, best_k)] if count else [{}]
    if isinstance(asked, nd.DPC):
        counts = [{"halo": False}]
    yield from (asked.replace(**one, **other) for one in radii for other in counts)


def labels_of(method: Method, points: np.ndarray) -> np.ndarray:
    """All noise where a variation is refused, as past a limit."""
    try:
        return method.fit(points).labels
    except nd.InputError:
        return np.zeros(len(points), int)


def on_mnist() -> None:
    rows, truth = wide_sets.mnist()
    kinds = nd.DWGDPC, nd.FastDEC, nd.QuickDSC, nd.FINCH, nd.SNNDPC
    contenders = {kind.title: kind(n_clusters=10) for kind in kinds} | {
        "DWG-DPC, published merge, k = 200": nd.DWGDPC(10, 200, "published"),
        "QuickShift++, K unknown": nd.QuickShiftPP(),
        "HDBSCAN, K unknown": nd.HDBSCAN(),
        "nothing set": None,
    }
    print(f"| MNIST | {' | '.join(SCORES)} |\n" + "|---" * (len(SCORES) + 1) + "|")

    def show(title: str, labels: np.ndarray) -> None:
        values = " | ".join(f"{score(truth, labels):.3f}" for score in SCORES.values())
        print(f"| {title} | {values} |", flush=True)

    for title, method in contenders.items():
        show(title, nd.cluster(rows, method).labels)
    show("k-means", KMeans(10, n_init=1, random_state=0).fit_predict(rows.astype(np.float32)))
    print("| DWG-DPC, as its authors report | 0.735 | | |")


def on_small_sets(tune: bool) -> None:
    contenders = {kind.title: kind() for kind in METHODS.values()}
    contenders["DWG-DPC, published merge"] = nd.DWGDPC(merge="published")
    results: dict[str, list[dict[str, float]]] = {}

    def record(title: str, truth: np.ndarray, labels: np.ndarray) -> None:
        results.setdefault(title, []).append({n: f(truth, labels) for n, f in SCORES.items()})

    for name, (best_k, _) in SETS.items():
        points, truth = load(Path(os.environ["NAPARI_DENSITY_DATA"]), name)
        classes = len(np.unique(truth))
        for title, method in contenders.items():
            asked = method.replace(n_clusters=classes) if "n_clusters" in dict(method) else method
            fit = asked.fit(points)
            record(f"{title}, only K", truth, fit.labels)
            if tune:
                tried = [labels_of(each, points) for each in grid(asked, fit.method, best_k)]
                best = max([fit.labels, *tried], key=lambda found: SCORES["NMI"](truth, found))
                record(f"{title}, tuned", truth, best)
        record("k-means", truth, KMeans(classes, n_init=10, random_state=0).fit_predict(points))

    for score in SCORES:
        print(f"\n| {score} | {' | '.join(SETS)} | mean |\n" + "|---" * (len(SETS) + 2) + "|")
        for title, runs in results.items():
            values = [run[score] for run in runs]
            print(f"| {title} |", " | ".join(f"{v:.3f}" for v in [*values, np.mean(values)]), "|")
        if score == "NMI":
            reported = (f"{nmi:.3f}" if nmi else "" for _, nmi in SETS.values())
            print("| DWG-DPC, as its authors report |", " | ".join(reported), "| |")


if __name__ == "__main__":
    if "--mnist" in sys.argv:
        on_mnist()
    else:
        on_small_sets(tune="--only-k" not in sys.argv)
