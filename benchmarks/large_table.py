"""Time and peak memory of `cluster` on a shuffled Parquet table that it never holds whole.

    python benchmarks/large_table.py MILLIONS_OF_ROWS [FOLDER]

The folder needs about 75 bytes of room for each row.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measuring import in_fresh_process

import napari_density as nd

BATCH = 10**6


def write_table(path: Path, millions: int) -> None:
    """As `workloads.localisations`, a batch at a time, with a bead of a million rows."""
    rng, side = np.random.default_rng(0), np.sqrt(millions * BATCH / 1e-3)
    centres = rng.random((millions * BATCH // 100, 2)) * side
    schema = pa.schema({"x": pa.float64(), "y": pa.float64()})
    with pq.ParquetWriter(path, schema, use_dictionary=False, compression="none") as writer:
        for _ in range(millions):
            points = rng.random((BATCH, 2)) * side
            members = int(0.7 * BATCH)
            points[:members] = rng.normal(centres[rng.integers(len(centres), size=members)], 25)
            points[-BATCH // millions :] = rng.normal(
                side / 2, 10, points[-BATCH // millions :].shape
            )
            writer.write_table(pa.table(list(points.T), schema=schema))


def run(folder: Path) -> str:
    began = time.perf_counter()
    result = nd.cluster(folder / "in.parquet", nd.DBSCAN(25, 10), output=folder / "out.parquet")
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return (
        f"{len(result.labels):,} rows, {result.n_clusters:,} clusters: {seconds:.1f} s, "
        f"{time.process_time():.1f} s of CPU, peak {peak / 2**20:.2f} GiB"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[2] if sys.argv[2:] else None) as name:
        write_table(Path(name, "in.parquet"), int(sys.argv[1]))
        print(in_fresh_process(run, Path(name)))
