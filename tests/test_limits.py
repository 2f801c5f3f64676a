"""The limits in docs/limits.md are those of the code, and memory is what the process may take."""

import re
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest

import napari_density as nd
from napari_density.images.files.stored import LazyArray
from napari_density.model import memory

PAGE = (Path(__file__).parents[1] / "docs/limits.md").read_text(encoding="utf-8")
# The constants behind the figures in each row of the page, in their order.
CONSTANTS = {
    "any method": "methods.cloud MAX_ROWS MAX_COORDINATE",
    "DWG-DPC, FastDEC": "neighbours.nearest MAX_TABLE_ENTRIES",
    "DWG-DPC's published merge": "methods.dwgdpc MAX_DOMAINS",
    "AGNES": "methods.agnes MAX_POINTS",
    "DBSCAN on pixels": "methods.dbscan.on_lattice MOST_OFFSETS",
    "k-means": "reports.comparison _MOST_DISTANCES",
    "reading a table": "points.files formats.MEMORY_PER_BYTE "
    "delimited.HEAD_LINES delimited._LONGEST_LINE",
    "reading a PNG": "images.files.plain _COPIES",
    "`cluster`": "points.clustering _BYTES_A_ROW _BYTES_A_VALUE _BYTES_A_GLOBAL_ROW _BYTES_A_VALUE",
    "`segment`": "images.job _BYTES_PER_PIXEL _BYTES_PER_SAMPLE _BYTES_FOR_SEARCH _BYTES_FOR_ROWS",
    "a napari layer": "layers.axes MOST_AXES",
    "the resolution report": "reports.resolution _MOST_POINTS _MOST_PIXELS",
    "the plots": "reports.explanation _MOST_POINTS _MOST_PIXELS _MOST_PIXELS_FOR_K",
    "a comparison": "reports.comparison _MOST_PIXELS",
    "the overlay": "images.overlay _SIDES",
    "Import": "layers.reader MOST_TRACK_ROWS",
    "opening a CZI": "layers.reader MOST_SCENES",
}


def test_every_figure_of_the_page_is_the_codes(needs_napari):
    def constant(module, name):
        return np.max(resolve_name(f"napari_density.{module}.{name}"))

    rows = re.findall(r"^\| (.+) \| (.*\d.*) \|$", PAGE, re.MULTILINE)
    assert len(rows) == len(CONSTANTS)
    for (what, limit), (start, place) in zip(rows, CONSTANTS.items(), strict=True):
        module, *names = place.split()
        figures = re.findall(r"\d[\d,]*(?:e\+\d+)?", limit)
        assert what.startswith(start)
        assert [float(each.replace(",", "")) for each in figures] == [
            constant(module, name) for name in names
        ], what


def test_a_header_is_found_on_the_last_line_that_the_page_allows(tmp_path):
    (tmp_path / "a.csv").write_text("# remark\n" * 499 + "x,y\n1,2\n3,4\n")
    assert nd.read_points(tmp_path / "a.csv").coordinates.tolist() == [[2, 1], [4, 3]]
    (tmp_path / "a.csv").write_text("# remark\n" * 500 + "x,y\n1,2\n3,4\n")
    with pytest.raises(nd.InputError, match="first 500 lines"):
        nd.read_points(tmp_path / "a.csv")


@pytest.mark.parametrize("asked", [{"find": "regions"}, {"method": "hdbscan"}])
@pytest.mark.parametrize("colours", [(), (4,)])
def test_an_image_too_large_is_refused_without_being_read(tmp_path, asked, colours):
    pixels = np.broadcast_to(np.uint8(0), (10**6, 10**6, *colours))
    allowed = [2**28 if colours else 0]  # a corner tells whether the fourth sample is alpha

    def read(box):
        allowed[0] -= pixels[box].size
        assert allowed[0] >= 0
        return pixels[box]

    image = LazyArray(tmp_path, pixels.shape, pixels.dtype, read)
    with pytest.raises(nd.InputError, match="GiB of memory"):
        nd.segment(image, **asked)


@pytest.mark.parametrize(
    ("own", "folder", "names"),
    [
        ("0::/job/step", "job", "memory.max memory.current inactive_file"),
        ("0::/", "", "memory.max memory.current inactive_file"),
        (
            "5:cpu:/\n4:memory:/docker/a",
            "memory",
            "memory.limit_in_bytes memory.usage_in_bytes total_inactive_file",
        ),
    ],
)
def test_a_control_groups_limit_bounds_the_memory(tmp_path, monkeypatch, own, folder, names):
    limit, use, cache = names.split()
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "job/step/memory.max").write_text("max")
    (tmp_path / folder).mkdir(exist_ok=True)
    contents = {limit: "9000", use: "8000", "memory.stat": f"anon 5\n{cache} 300"}
    for name, text in contents.items():
        (tmp_path / folder / name).write_text(text)
    (tmp_path / "own").write_text(own)
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    assert memory.available_memory() == 1300


@pytest.mark.parametrize("variable", ["SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"])
def test_a_slurm_job_that_has_used_its_memory_has_none_left(monkeypatch, variable):
    assert memory.available_memory() > 0
    monkeypatch.setenv(variable, "1")
    assert memory.available_memory() == 0


def test_a_dask_worker_has_no_more_than_its_limit():
    from distributed import Client

    with Client(n_workers=1, processes=False, memory_limit=None, dashboard_address=None) as client:
        assert client.submit(memory.available_memory, pure=False).result() > 0
        client.cluster.workers[0].memory_manager.memory_pause_fraction = False
        client.cluster.workers[0].memory_manager.memory_limit = 1000
        assert client.submit(memory.available_memory, pure=False).result() == 0
