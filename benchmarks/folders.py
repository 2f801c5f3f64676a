"""What a folder costs beside the work on its files: python benchmarks/folders.py

Each figure is a ratio of CPU times on one thread, but for the review's, which are seconds.
"""

import json
import shutil
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import tifffile

import napari_density as nd
from napari_density.batch.review import list_members
from napari_density.layers.samples import sample_path

FEW, MANY, SIDE = 50, 5000, 256


def seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


def write_plate(folder, count):
    """Windows of the sample's nuclei."""
    folder.mkdir()
    image = np.pad(tifffile.imread(sample_path("nuclei_2d")), SIDE, "reflect")
    corners = np.random.default_rng(0).integers(np.subtract(image.shape, SIDE), size=(count, 2))
    for number, (y, x) in enumerate(corners):
        tifffile.imwrite(folder / f"field_{number}.tif", image[y : y + SIDE, x : x + SIDE])
    return folder


def first_result(plate, output):
    def stop(_outcome):
        raise nd.Cancelled

    with suppress(nd.Cancelled):
        nd.segment_files(plate, output, on_file=stop)


def multiply(results, times):
    """Make a finished folder list each of its files several times, under new names."""
    hidden = results / ".napari-density"
    receipts = {path: json.loads(path.read_text()) for path in hidden.glob("*.*.receipt")}
    listed = receipts[hidden / "summary.csv.receipt"]
    for name in list(listed["members"]):
        for copy in range(1, times):
            for path in [*results.glob(f"{name}_*"), hidden / f"{name}.receipt"]:
                shutil.copy2(path, path.with_name(f"{copy}-{path.name}"))
            for part in listed["members"], listed["inputs"]:
                part[f"{copy}-{name}"] = part[name]
    (hidden / "summary.csv.receipt").write_text(json.dumps(listed))


def review(results):
    print(f"opening {MANY:,} results: {seconds(lambda: list_members(results)):.2f} s")
    member = list_members(results)[0]
    image, result = member.load()
    fewer = replace(image, data=result.labels * (result.labels > 1))
    print(f"saving a correction: {seconds(lambda: member.correct(result.labels, fewer)):.2f} s")
    print(f"the tables and report that follow it: {seconds(member.follow):.2f} s")


def main(scratch):
    nd.set_threads(1)
    few, many = write_plate(scratch / "few", FEW), write_plate(scratch / "many", MANY)
    nd.segment_files(sorted(few.iterdir())[:2], scratch / "warm")
    bare = seconds(lambda: [nd.segment(path) for path in few.iterdir()])
    whole = seconds(lambda: nd.segment_files(few, scratch / "results"))
    print(f"{FEW} files of {SIDE}²: {whole / bare:.2f} times the bare calls' {bare:.1f} s")
    short = seconds(lambda: first_result(few, scratch / "short"))
    long = seconds(lambda: first_result(many, scratch / "long"))
    print(f"first result of {MANY:,} files: {long / short:.1f} times the {short:.2f} s of {FEW}")
    multiply(scratch / "results", MANY // FEW)
    review(scratch / "results")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
