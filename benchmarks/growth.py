"""How time grows with the size of the data and the number of cores, and on awkward data.

python benchmarks/growth.py [size] [relatives] [pixels] [cores] [awkward] [preview] [start]
"""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import workloads
from measuring import Measurement, in_fresh_process, measure

import napari_density as nd

METHODS = {
    "DBSCAN": nd.DBSCAN(25, 10),
    "HDBSCAN": nd.HDBSCAN(20, 10),
    "mean shift": nd.MeanShift(25),
    "DWG-DPC": nd.DWGDPC(1000, 20),
}
RELATIVES = {
    "DPC": nd.DPC(1000, 35),
    "quick shift": nd.QuickShift(25),
    "FastDEC": nd.FastDEC(1000, 20),
    "DENCLUE": nd.DENCLUE(25),
    "OPTICS": nd.OPTICS(25, 10),
}
AWKWARD = {
    "a bright bead": lambda p: np.vstack([p[200_000:], p[0] + (p[:200_000] % 1) * 5]),
    "heavy duplicates": lambda p: np.tile(p[:10_000], (len(p) // 10_000, 1)),
    "a far outlier": lambda p: np.vstack([p[1:], [1e15, -1e15]]),
    "coordinates near 10⁹": lambda p: p + 1e9,
    "float32": lambda p: p.astype(np.float32),
}


def on_points(
    method, size: int, spoil: str | None = None, threads: int | None = None
) -> Measurement:
    nd.set_threads(threads)
    points = workloads.localisations(size)
    return measure(lambda p: method.fit(p).n_clusters, AWKWARD[spoil](points) if spoil else points)


def on_nuclei(side: int) -> Measurement:
    return measure(lambda image: nd.segment(image).n_clusters, workloads.nuclei(side))


def row(*cells) -> None:
    print(
        "|",
        " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def size() -> None:
    row("method", "100,000 points, s", "1M, s", "10M, s", "bytes a point at 10M")
    for name, method in METHODS.items():
        runs = [in_fresh_process(on_points, method, 10**power) for power in (5, 6, 7)]
        row(name, *(run.seconds for run in runs), round(runs[-1].megabytes / 10))


def relatives() -> None:
    row("method", "100,000 points, s", "1M, s")
    for name, method in RELATIVES.items():
        row(name, *(in_fresh_process(on_points, method, 10**power).seconds for power in (5, 6)))


def pixels() -> None:
    row("segment", "820², s", "2590², s", "8192², s")
    row("nuclei", *(in_fresh_process(on_nuclei, side).seconds for side in (820, 2590, 8192)))


def cores() -> None:
    row("method", "1 thread, s", "2 threads, s", "gain")
    for name, method in METHODS.items():
        one, two = (on_points(method, 10**6, threads=threads).seconds for threads in (1, 2))
        row(name, one, two, one / two)


def awkward() -> None:
    row("time over that of plain points", *AWKWARD)
    for name, method in METHODS.items():
        plain = on_points(method, 10**6).seconds
        row(name, *(on_points(method, 10**6, spoil).seconds / plain for spoil in AWKWARD))


def preview() -> None:
    from napari.layers import Image, Points

    from napari_density.layers.preview import Previewer
    from napari_density.layers.running import Picked
    from napari_density.layers.view import View

    def follow(layer, side: float, moves: list[dict]) -> float:
        previewer, times = Previewer(Picked(layer).read()), []
        for keywords in moves:
            began = time.perf_counter()
            previewer.preview(View(np.full(2, side / 4), np.full(2, side * 1.25 - 1)), **keywords)
            times.append(time.perf_counter() - began)
        return float(np.median(times[1:]))

    row("in view", "control", "median time to follow, s")
    nuclei, steps = Image(workloads.nuclei(2048)), np.linspace(0.8, 1.2, 10).tolist()
    for side in (512, 1024):
        for name, usual in (("sensitivity", 0.5), ("splitting", 0.5), ("diameter", 24)):
            moves = [{"method": nd.MeanShift(), name: usual * step} for step in steps]
            row(f"{side}² pixels", name, follow(nuclei, side, moves))
    points = Points(workloads.localisations(200_000))
    moves = [{"method": nd.DBSCAN(25 * step, 10)} for step in steps]
    row("100,000 points", "eps", follow(points, 10_000, moves))


def start() -> None:
    points = "import numpy as np; points = np.random.default_rng(0).normal(size=(2000, 2)) * 300"
    scripts = {"import": "pass"}
    scripts |= {name: f"{points}; nd.{method!r}.fit(points)" for name, method in METHODS.items()}
    scripts["cluster"] = "nd.cluster('sample_images/localisations.csv')"
    scripts["segment"] = "nd.segment('sample_images/nuclei_2d.tif')"
    row("from the start of Python", "first ever, CPU s", "later, CPU s")
    for name, script in scripts.items():
        times = []
        with tempfile.TemporaryDirectory() as cache:
            for _ in range(2):
                began = sum(os.times()[2:4])
                command = [sys.executable, "-c", f"import napari_density as nd; {script}"]
                subprocess.run(command, check=True, env=os.environ | {"NUMBA_CACHE_DIR": cache})
                times.append(sum(os.times()[2:4]) - began)
        row(name, *times)


if __name__ == "__main__":
    for part in (size, relatives, pixels, cores, awkward, preview, start):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
            print()
