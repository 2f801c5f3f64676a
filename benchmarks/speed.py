"""Time our public calls beside their peers, on the same cores and in one run.

    python benchmarks/speed.py [WORD ...]

Words pick the rows whose names contain them. Each side runs in a process of its own, warm, and its
best time counts. Memory is that process's peak above what it held with the input loaded.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import workloads
from measuring import Measurement, in_fresh_process, measure

import napari_density as nd

Call = Callable[[Any], np.ndarray | None]


class Row(NamedTuple):
    data: Callable[[], Any]
    ours: Call
    peer_name: str
    peer: Call
    """Returns labels, or None if it does no clustering."""
    target: float


def fit(method) -> Call:
    return lambda points: method.fit(points).labels


def parallel_dbscan(eps: float, min_samples: int) -> Call:
    def run(points):
        from dbscan import DBSCAN

        return DBSCAN(points, eps=eps, min_samples=min_samples)[0]

    return run


def rust_hdbscan(points):
    from hdbscan_rs import HDBSCAN

    return HDBSCAN(min_cluster_size=20, min_samples=10).fit_predict(points)


def binned_mean_shift(points):
    from sklearn.cluster import MeanShift

    return MeanShift(bandwidth=50, bin_seeding=True).fit_predict(points)


def scipy_neighbours(points):
    from scipy.spatial import KDTree

    KDTree(points).query(points, 20, workers=-1)


def brute_force_neighbours(points):
    from sklearn.neighbors import NearestNeighbors

    NearestNeighbors(n_neighbors=20, algorithm="brute").fit(points).kneighbors()


def quickshift(picture):
    from skimage.segmentation import quickshift

    return quickshift(picture, kernel_size=5, max_dist=10)


def watershed(picture):
    from scipy import ndimage
    from skimage import feature, filters, segmentation

    mask = picture > filters.threshold_otsu(picture)
    depth = ndimage.distance_transform_edt(mask)
    markers = np.zeros(mask.shape, np.int32)
    peaks = feature.peak_local_max(ndimage.gaussian_filter(depth, 2), min_distance=7)
    markers[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return segmentation.watershed(-depth, markers, mask=mask)


def tissue():
    from skimage import data

    return data.immunohistochemistry()


def million(dims: int = 2):
    return workloads.localisations(10**6, dims)


ROWS = {
    "DBSCAN, 1M points, 2-D": Row(
        million, fit(nd.DBSCAN(25, 10)), "dbscan", parallel_dbscan(25, 10), 4
    ),
    "DBSCAN, 1M points, 3-D": Row(
        lambda: million(3), fit(nd.DBSCAN(40, 10)), "dbscan", parallel_dbscan(40, 10), 3
    ),
    "DBSCAN, colour pixels, 5-D": Row(
        workloads.colour_pixels, fit(nd.DBSCAN(5, 20)), "dbscan", parallel_dbscan(5, 20), 2
    ),
    "HDBSCAN, 1M points": Row(million, fit(nd.HDBSCAN(20, 10)), "hdbscan-rs", rust_hdbscan, 2),
    "flat mean shift, 20,000 points": Row(
        lambda: workloads.localisations(20_000),
        fit(nd.MeanShift(50, "flat", min_cluster_size=1)),
        "scikit-learn",
        binned_mean_shift,
        300,
    ),
    "Gaussian mean shift, 1M points": Row(
        million, fit(nd.MeanShift(25)), "SciPy, 20 neighbours", scipy_neighbours, 1
    ),
    "DWG-DPC, 1M points": Row(
        million, fit(nd.DWGDPC(1000, 20)), "SciPy, 20 neighbours", scipy_neighbours, 1
    ),
    "DWG-DPC, 70,000 × 784": Row(
        workloads.many_features,
        fit(nd.DWGDPC(10, 20)),
        "scikit-learn, 20 neighbours",
        brute_force_neighbours,
        1,
    ),
    "colour regions, 512²": Row(
        tissue,
        lambda picture: nd.segment(picture, find="regions").labels,
        "quickshift",
        quickshift,
        4,
    ),
    "nuclei, 2048²": Row(
        lambda: workloads.nuclei(2048),
        lambda picture: nd.segment(picture).labels,
        "watershed",
        watershed,
        1,
    ),
}


def measure_side(name: str, side: str) -> Measurement:
    return measure(getattr(ROWS[name], side), ROWS[name].data())


def main(words: list[str]) -> None:
    from sklearn.metrics import adjusted_rand_score

    print("| work | peer | ours, s | peer, s | ratio | target | ours, MB | peer, MB | ARI |")
    print("|---" * 9 + "|")
    for name, row in ROWS.items():
        if words and not any(word.casefold() in name.casefold() for word in words):
            continue
        ours, our_memory, labels = in_fresh_process(measure_side, name, "ours")
        peer, peer_memory, theirs = in_fresh_process(measure_side, name, "peer")
        agreement = (
            "" if theirs is None else f"{adjusted_rand_score(labels.ravel(), theirs.ravel()):.3f}"
        )
        print(
            f"| {name} | {row.peer_name} | {ours:.3g} | {peer:.3g} | {peer / ours:.1f}× "
            f"| {row.target}× | {our_memory:.0f} | {peer_memory:.0f} | {agreement} |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
