"""Time our public calls beside their peers, on the same cores and in one run.

    python benchmarks/speed.py [--one-thread] [--avx2] [WORD ...]

Words pick the rows whose names contain them. Each side runs in a process of its own, warm, and its
best time counts. Memory is that process's peak above what it held with the input loaded.
--one-thread gives both sides one thread and counts CPU time, for a machine that is busy.
--avx2 keeps Numba, NumPy and OpenBLAS from AVX-512, on both sides, as on an older processor.
The row for MNIST needs NAPARI_DENSITY_DATA.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import wide_sets
import workloads
from measuring import Measurement, in_fresh_process, measure

import napari_density as nd
from napari_density.neighbours.threads import THREADS_VARIABLE, thread_count

ONLY_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
    "NUMBA_CACHE_DIR": str(Path(tempfile.gettempdir(), "napari-density-avx2")),
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
}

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


def scikit_dbscan(eps: float, points):
    from sklearn.cluster import DBSCAN

    return DBSCAN(eps, min_samples=10, n_jobs=thread_count()).fit_predict(points)


def evoc(points):
    from evoc import EVoC

    return EVoC().fit_predict(points)


def binned_mean_shift(points):
    from sklearn.cluster import MeanShift

    return MeanShift(bandwidth=50, bin_seeding=True).fit_predict(points)


def scipy_neighbours(points):
    from scipy.spatial import KDTree

    KDTree(points).query(points, 20, workers=thread_count())


def brute_force_neighbours(points):
    from sklearn.neighbors import NearestNeighbors

    NearestNeighbors(n_neighbors=20, algorithm="brute").fit(points).kneighbors()


def quickshift(image):
    from skimage.segmentation import quickshift

    return quickshift(image, kernel_size=5, max_dist=10)


def watershed(image):
    from scipy import ndimage
    from skimage import feature, filters, segmentation

    mask = image > filters.threshold_otsu(image)
    depth = ndimage.distance_transform_edt(mask)
    markers = np.zeros(mask.shape, np.int32)
    peaks = feature.peak_local_max(ndimage.gaussian_filter(depth, 2), min_distance=7)
    markers[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return segmentation.watershed(-depth, markers, mask=mask)


@cache
def table_folder() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory()


def table_of(points) -> Path:
    """The points as a CSV file, which is written only once."""
    from pyarrow import csv, table

    path = Path(table_folder().name, f"{len(points)}.csv")
    if not path.exists():
        csv.write_csv(table(list(points.round(2).T), names=["y [nm]", "x [nm]"]), path)
    return path


def five_million_on_disk():
    table_of(points := workloads.localisations(5 * 10**6))
    return points


def file_to_files(points):
    result = nd.cluster(table_of(points))
    nd.save_results(result, table_folder().name, "ours", overwrite=True)
    return result.labels


def script_with_parameters_given(points):
    import pandas as pd

    rows = pd.read_csv(table_of(points))
    rows["label"] = parallel_dbscan(25, 10)(np.ascontiguousarray(rows))
    rows.to_csv(Path(table_folder().name, "theirs.csv"), index=False)
    return rows["label"].to_numpy()


def tissue():
    from skimage import data

    return data.immunohistochemistry()


PIXELS = {"find": "pixels", "colour_radius": 8}


@cache
def tissue_rows():
    return nd.pixel_features(tissue(), nd.DBSCAN(5.2, 36), **PIXELS)


SAMPLES = Path(__file__).parents[1] / "sample_images"


def markers():
    """DAPI and p65, with the channels last."""
    return np.tile(np.dstack(nd.read_image(SAMPLES / "markers.tif").data[[0, 2]]), (3, 3, 1))


def rods():
    return nd.read_image(SAMPLES / "bacteria.tif").data


@cache
def rods_lesson():
    return nd.teach(rods(), SAMPLES / "bacteria_labels.tif")


def million(dims: int = 2):
    return workloads.localisations(10**6, dims)


def wide(kind: str, dims: int):
    if kind == "embeddings":
        return wide_sets.embeddings(20_000, dims)[0]
    return np.random.default_rng(0).normal(size=(20_000, dims)).astype(np.float32)


def mnist():
    return wide_sets.mnist()[0].astype(np.float32)


# The radii that hold ten rows around a typical one.
WIDE_RADII = {
    "embeddings": {32: 0.595, 128: 0.648, 384: 0.643},
    "Gaussian rows": {32: 5.2, 128: 13.1, 384: 24.8},
}

ROWS = {
    "DBSCAN, 1M points, 2-D": Row(
        million, fit(nd.DBSCAN(25, 10)), "dbscan", parallel_dbscan(25, 10), 11
    ),
    "DBSCAN, 1M points, 3-D": Row(
        lambda: million(3), fit(nd.DBSCAN(40, 10)), "dbscan", parallel_dbscan(40, 10), 7
    ),
    "DBSCAN, colour pixels, 5-D": Row(
        workloads.colour_pixels, fit(nd.DBSCAN(5, 20)), "dbscan", parallel_dbscan(5, 20), 6
    ),
    "the whole `cluster` call, 1M points": Row(
        million,
        lambda points: nd.cluster(points, nd.DBSCAN(25, 10)).labels,
        "our `fit`",
        fit(nd.DBSCAN(25, 10)),
        0.5,
    ),
    "read, cluster and save 5M rows, nothing set": Row(
        five_million_on_disk, file_to_files, "pandas and dbscan", script_with_parameters_given, 1
    ),
    "HDBSCAN, 1M points": Row(million, fit(nd.HDBSCAN(20, 10)), "hdbscan-rs", rust_hdbscan, 6),
    "flat mean shift, 20,000 points": Row(
        lambda: workloads.localisations(20_000),
        fit(nd.MeanShift(50, "flat", min_cluster_size=1)),
        "scikit-learn",
        binned_mean_shift,
        300,
    ),
    "Gaussian mean shift, 1M points": Row(
        million, fit(nd.MeanShift(25)), "SciPy, 20 neighbours", scipy_neighbours, 2.5
    ),
    "DWG-DPC, 1M points": Row(
        million, fit(nd.DWGDPC(1000, 20)), "SciPy, 20 neighbours", scipy_neighbours, 3
    ),
    "DWG-DPC, 70,000 × 784": Row(
        workloads.many_features,
        fit(nd.DWGDPC(10, 20)),
        "scikit-learn, 20 neighbours",
        brute_force_neighbours,
        1,
    ),
    **{
        f"wide DBSCAN, {kind}, 20,000 × {dims}": Row(
            partial(wide, kind, dims),
            fit(nd.DBSCAN(eps, 10)),
            "scikit-learn",
            partial(scikit_dbscan, eps),
            3,
        )
        for kind, radii in WIDE_RADII.items()
        for dims, eps in radii.items()
    },
    **{
        f"wide HDBSCAN, {kind}, 20,000 × {dims}": Row(
            partial(wide, kind, dims), fit(nd.HDBSCAN(20, 10)), "hdbscan-rs", rust_hdbscan, 20
        )
        for kind in WIDE_RADII
        for dims in (128, 384)
    },
    "MNIST, the whole `cluster` call with DWG-DPC": Row(
        mnist, lambda rows: nd.cluster(rows, nd.DWGDPC(10)).labels, "evoc", evoc, 2
    ),
    "pixels of a 512² colour image, the whole call with DBSCAN": Row(
        tissue,
        lambda image: nd.segment(image, nd.DBSCAN(5.2, 36), **PIXELS).labels,
        "dbscan, on the same rows",
        lambda _: parallel_dbscan(5.2, 36)(tissue_rows()),
        8,
    ),
    **{
        f"pixels of a 512² colour image, {name} with nothing set": Row(
            tissue,
            lambda image, name=name: nd.segment(image, name, find="pixels").labels,
            "quickshift",
            quickshift,
            1.25,
        )
        for name in ("dbscan", "hdbscan", "meanshift", "dwgdpc")
    },
    "colour regions, 512²": Row(
        tissue,
        lambda image: nd.segment(image, find="regions").labels,
        "quickshift",
        quickshift,
        4,
    ),
    "nuclei, 2048²": Row(
        lambda: workloads.nuclei(2048),
        lambda image: nd.segment(image).labels,
        "watershed",
        watershed,
        2,
    ),
    "cells with nuclei, 1200²": Row(
        markers,
        lambda image: nd.segment(image, axes="YXC", find="cells", channel=1, nuclei=0).labels,
        "our nuclei alone",
        lambda image: nd.segment(image, axes="YXC", channel=0).labels,
        0.4,
    ),
    "a lesson, on the sample of bacteria": Row(
        rods,
        lambda image: nd.segment(image, settings=rods_lesson()).labels,
        "our network alone",
        lambda image: nd.segment(image, find="cells").labels,
        0.4,
    ),
}


def measure_side(name: str, side: str, clock: Callable[[], float]) -> Measurement:
    return measure(getattr(ROWS[name], side), ROWS[name].data(), clock)


def describe_instructions() -> str:
    from numba.core.registry import cpu_target
    from threadpoolctl import threadpool_info

    _, processor, features = cpu_target.target_context.codegen().magic_tuple()
    has_avx2 = "+avx2" in features or processor == ONLY_AVX2["NUMBA_CPU_NAME"]
    widest = "AVX-512" if "+avx512f" in features else "AVX2" if has_avx2 else "no AVX2"
    blas = {each["architecture"] for each in threadpool_info() if "architecture" in each}
    return f"Threads: {thread_count()}. Numba: {widest} ({processor}). BLAS: {', '.join(blas)}."


def main(words: list[str]) -> None:
    from sklearn.metrics import adjusted_rand_score

    clock = time.perf_counter
    if "--one-thread" in words:
        words.remove("--one-thread")
        peers = ("PARLAY_NUM_THREADS", "RAYON_NUM_THREADS", "OMP_NUM_THREADS", "NUMBA_NUM_THREADS")
        os.environ |= dict.fromkeys((THREADS_VARIABLE, *peers), "1")
        clock = time.process_time
    if "--avx2" in words:
        words.remove("--avx2")
        os.environ |= ONLY_AVX2
    print(in_fresh_process(describe_instructions), end="\n\n")
    print("| work | peer | ours, s | peer, s | ratio | target | ours, MB | peer, MB | ARI |")
    print("|---" * 9 + "|")
    for name, row in ROWS.items():
        if words and not any(word.casefold() in name.casefold() for word in words):
            continue
        ours, our_memory, labels = in_fresh_process(measure_side, name, "ours", clock)
        peer, peer_memory, theirs = in_fresh_process(measure_side, name, "peer", clock)
        agreement = (
            "" if theirs is None else f"{adjusted_rand_score(labels.ravel(), theirs.ravel()):.3f}"
        )
        print(
            f"| {name} | {row.peer_name} | {ours:.3g} | {peer:.3g} | {peer / ours:.3g}× "
            f"| {row.target}× | {our_memory:.0f} | {peer_memory:.0f} | {agreement} |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
