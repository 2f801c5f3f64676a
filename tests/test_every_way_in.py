"""The same data and the same choices give the same labels, whichever way they come in."""

from pathlib import Path
from typing import NamedTuple

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import tifffile
from synthetic_images import SAMPLES

import napari_density as nd
from napari_density.cli import main
from napari_density.tasks import find_task

MARKERS = nd.read_image(SAMPLES / "markers.tif")
CHANNELS = MARKERS.data[:, :200, :200]
TISSUE = nd.read_image(SAMPLES / "colour.png").data[:120, :150]
LEFT = np.arange(200) < np.full((200, 1), 120)


class Job(NamedTuple):
    pixels: np.ndarray
    axes: str
    flags: str
    keywords: dict
    in_tiles: bool = True


IMAGE_JOBS = {
    "nothing set": Job(CHANNELS[0], "YX", "", {}),
    "a pixel size and a diameter": Job(
        CHANNELS[0],
        "YX",
        "--spacing 0.5 0.5 --unit um --diameter 16 -m dbscan",
        {"spacing": (0.5, 0.5), "unit": "um", "diameter": 16, "method": "dbscan"},
    ),
    "a mask": Job(CHANNELS[0], "YX", "--mask left.tif", {"mask": "left.tif"}),
    "a threshold": Job(CHANNELS[0], "YX", "--threshold 400", {"threshold": 400}),
    "cells": Job(
        CHANNELS,
        "CYX",
        "--find cells --channel 2 --nuclei 0",
        {"find": "cells", "channel": 2, "nuclei": 0},
    ),
    "a movie": Job(np.stack([CHANNELS[0], CHANNELS[0].T]), "TYX", "", {}),
    "pixels": Job(TISSUE, "YXS", "--find pixels", {"find": "pixels"}),
    "classes of pixels": Job(
        CHANNELS, "CYX", "--find pixels --no-position", {"find": "pixels", "position": False}, False
    ),
}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plate").mkdir()
    tifffile.imwrite("left.tif", LEFT.astype("u1"))


def numbered(labels):
    """By first appearance, since tiles number in their own order."""
    return pd.factorize(np.append(0, np.asarray(labels)))[0]


@pytest.mark.parametrize("name", IMAGE_JOBS)
def test_an_image_job_gives_the_same_labels_every_way(name, needs_napari):
    from napari.layers import Image, Labels

    pixels, axes, flags, keywords, in_tiles = IMAGE_JOBS[name]
    wanted = nd.segment(pixels, axes=axes, **keywords)
    assert wanted.n_clusters > 1
    for well in ("A01", "A02"):
        kind = "rgb" if "S" in axes else "minisblack"
        tifffile.imwrite(f"plate/{well}.tif", pixels, photometric=kind, metadata={"axes": axes})
    of_data = {key: keywords[key] for key in keywords.keys() & {"spacing", "unit", "mask"}}
    nd.segment_files("plate", "folder", **keywords)
    assert main(["segment", "plate", "-o", "command", "-q", *flags.split()]) == 0
    scale = {"scale": keywords["spacing"], "units": ("um", "um")} if "unit" in keywords else {}
    region = Labels(LEFT.astype(int)) if "mask" in keywords else None
    options = {key: keywords[key] for key in keywords.keys() - of_data.keys()}
    layer = Image(pixels, rgb="S" in axes, **scale)
    found = {
        "file": nd.segment("plate/A01.tif", **keywords).labels,
        "lazy": nd.segment(da.from_array(pixels, 64), axes=axes, **keywords).labels,
        "folder": tifffile.imread("folder/A02_labels.tif"),
        "command": tifffile.imread("command/A02_labels.tif"),
        "settings": nd.segment(
            "plate/A01.tif", settings="command/A01_settings.json", **of_data
        ).labels,
        "layer": nd.run(layer, axes=axes.replace("S", ""), region=region, **options)[0][0],
    }
    if in_tiles:
        found["tiles"] = nd.segment(pixels, axes=axes, tile_size=96, **keywords).labels
    same = {way: np.array_equal(numbered(x), numbered(wanted.labels)) for way, x in found.items()}
    assert same == dict.fromkeys(found, True)


@pytest.mark.parametrize(
    ("flags", "method"), [("", None), ("--eps 1 --min-samples 5", nd.DBSCAN(1, 5))]
)
def test_a_point_job_gives_the_same_labels_every_way(flags, method, needs_napari):
    from napari.layers import Points

    rng = np.random.default_rng(0)
    points = rng.normal(12 * rng.integers(2, size=(900, 2))).round(3)
    for well in ("A01", "A02"):
        pd.DataFrame(points, columns=["y", "x"]).to_csv(f"plate/{well}.csv", index=False)
    wanted = nd.cluster(points, method)
    assert wanted.n_clusters == 4
    nd.cluster_files("plate", "folder", method)
    assert main(["cluster", "plate", "-o", "command", "-q", *flags.split()]) == 0
    found = {
        "file": nd.cluster("plate/A01.csv", method).labels,
        "folder": pd.read_csv("folder/A02_points.csv")["label"],
        "command": pd.read_csv("command/A02_points.csv")["label"],
        "settings": nd.cluster(points, settings="command/A01_settings.json").labels,
        "layer": nd.run(Points(points), method=method)[-1][1]["features"]["label"],
    }
    if method:
        nd.cluster("plate/A01.csv", method, output="rows.parquet")
        found["tiles"] = pd.read_parquet("rows.parquet")["label"]
    same = {way: np.array_equal(labels, wanted.labels) for way, labels in found.items()}
    assert same == dict.fromkeys(found, True)


@pytest.mark.parametrize(
    "reading",
    [
        {"spacing": 0.5},
        {"spacing": (0.5, 0.5)},
        {"spacing": (0.5, 0.5), "axes": "YX"},
        {"spacing": (1, 0.5, 0.5), "axes": "CYX"},
    ],
)
def test_channels_in_separate_files_take_a_pixel_size_as_one_file_does(reading):
    for number in (0, 1):
        tifffile.imwrite(f"plate/A01_w{number}.tif", CHANNELS[number])
    asked = {"unit": "µm", "channel": 0}
    batch = nd.segment_files("plate", "out", pattern="{well}_w{channel}.tif", **asked, **reading)
    wanted = nd.segment(CHANNELS[:2], axes="CYX", spacing=0.5, **asked).table
    assert batch.table["area"].tolist() == pytest.approx(wanted["area"].tolist())


def test_cells_are_measured_with_their_nuclei_every_way():
    found = nd.segment(CHANNELS, axes="CYX", find="cells", channel=2, nuclei=0)
    tifffile.imwrite("plate/a.tif", CHANNELS, photometric="minisblack", metadata={"axes": "CYX"})
    tifffile.imwrite("plate/a_cells.tif", found.labels)
    tifffile.imwrite("plate/a_cores.tif", found.nuclei)
    cells, cores = "{folder}/{name}_cells.tif", "{folder}/{name}_cores.tif"
    batch = nd.measure_files("plate", "folder", cells, nuclei=cores)
    assert batch.summary == "1 file: 1 done."
    assert main(["measure", "plate", "-o", "command", "--labels", cells, "--nuclei", cores]) == 0
    for table in (batch.table, pd.read_csv("command/a_table.csv")):
        assert table["nucleus_area"].tolist() == found.table["nucleus_area"].tolist()


@pytest.mark.parametrize("shape", [(200, 200), (1, 200, 200), (200, 200, 1), (2, 1, 200, 200)])
def test_masks_labels_and_truths_may_have_the_same_shapes(shape):
    movie, plane = np.stack([CHANNELS[0]] * 2), nd.segment(CHANNELS[0], mask=LEFT).labels

    def shaped(array):
        return np.resize(array, shape)

    result = nd.segment(movie, axes="TYX", mask=shaped(LEFT))
    assert not result.labels[:, ~LEFT].any()
    assert len(nd.measure(shaped(plane), movie, axes="TYX").table) == 2 * plane.max()
    compared = nd.compare(movie, "meanshift", axes="TYX", truth=shaped(plane), baseline=False)
    assert np.array_equal(compared.truth[0], plane)


@pytest.mark.parametrize(
    ("shape", "kind", "keywords", "task"),
    [
        ((500, 2), float, {}, "cluster"),
        ((500, 3), "u2", {}, "cluster"),
        ((500, 12), float, {}, "cluster"),
        ((500, 12), "u2", {}, "segment"),
        ((500, 12), float, {"spacing": 0.5}, "segment"),
        ((500, 12), float, {"find": "pixels"}, "segment"),
        ((500, 40), float, {}, "segment"),
        ((500, 40), float, {"chance_test": False}, "cluster"),
        ((500, 12), float, {"settings": nd.Settings(task="segment", method="dbscan")}, "segment"),
    ],
)
def test_a_report_tells_an_image_from_points_by_what_is_asked(shape, kind, keywords, task):
    assert find_task(np.zeros(shape, kind), keywords).name == task


def test_a_report_refuses_an_array_that_could_be_either():
    with pytest.raises(nd.InputError, match="an image or 5,000 points"):
        nd.explain(np.zeros((5000, 32)))
