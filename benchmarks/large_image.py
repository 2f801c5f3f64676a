"""A 16-bit image of 32,768² pixels, from one Zarr store to another, under a cap of 3 GiB.

    python benchmarks/large_image.py [SIDE]

The cap is on the address space of the process, so this needs Linux. The stores take about 2 GB in
the temporary folder.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import workloads
import zarr
from measuring import in_fresh_process

import napari_density as nd

CAP = 3 * 2**30
SMALL = 2048
SHIFT = 700  # so that the seams between tiles run through nuclei


def write_image(path, side):
    field = np.roll(workloads.nuclei(SMALL), SHIFT, (0, 1))
    stored = zarr.create_array(path, shape=(side, side), chunks=(1024, 1024), dtype="u2")
    for y, x in np.ndindex(side // SMALL, side // SMALL):
        stored[y * SMALL : (y + 1) * SMALL, x * SMALL : (x + 1) * SMALL] = field


def timed(image, **arguments):
    start, spent = time.perf_counter(), time.process_time()
    result = nd.segment(image, **arguments)
    return time.perf_counter() - start, time.process_time() - spent, result.n_clusters


def run_capped(folder):
    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
    image = nd.read_image(folder / "image.zarr")
    small = min(timed(image.data[:SMALL, :SMALL]) for _ in range(3))
    large = timed(image, output=folder / "labels.ome.zarr")
    return small, large, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main(side):
    with tempfile.TemporaryDirectory() as folder:
        write_image(Path(folder, "image.zarr"), side)
        small, large, peak = in_fresh_process(run_capped, Path(folder))
    print(f"{'side':>7}{'objects':>10}{'seconds':>9}{'CPU s':>8}{'Mpixel/s':>10}")
    for length, (seconds, spent, count) in ((SMALL, small), (side, large)):
        print(f"{length:7}{count:10,}{seconds:9.1f}{spent:8.1f}{length**2 / seconds / 1e6:10.2f}")
    rate = (side / SMALL) ** 2 * small[0] / large[0]
    print(f"{rate:.2f} of the small image's rate (target 0.5); peak memory {peak:.2f} GiB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 32768)
