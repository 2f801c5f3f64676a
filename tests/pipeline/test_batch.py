import codecs
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from made_up import blobs, discs, files_in

import napari_density as nd
from napari_density.images.files import stored


def write(path, side=48):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, discs(side)[0])
    return path


def statuses(batch):
    return {outcome.name: outcome.status for outcome in batch.outcomes}


@pytest.fixture
def plate(tmp_path):
    write(tmp_path / "plate/a.tif")
    write(tmp_path / "plate/b.tif", 72)
    return tmp_path / "plate"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_a_bad_file_is_named_and_the_rest_are_combined(plate, out):
    (plate / "a2.tif").write_text("no image")
    (plate / "._a.tif").write_text("what macOS leaves")
    shares = []
    batch = nd.segment_files(plate, out, progress=lambda share, _: shares.append(share))
    assert statuses(batch) == {"a.tif": "done", "a2.tif": "failed", "b.tif": "done"}
    assert "a2.tif" in batch.summary and "Cannot read" in batch.failed[0].message
    assert batch.table["file"].value_counts().to_dict() == {"a.tif": 4, "b.tif": 9}
    assert not [name for name in files_in(out) if name.startswith("a2")]
    assert shares == sorted(shares) and shares[-1] == 1


def test_equal_names_do_not_collide(tmp_path, out):
    paths = [write(tmp_path / n) for n in ("x/day/a.tif", "y/day/a.tif", "y/b.tif", "y/b.tiff")]
    batch = nd.segment_files([*paths, paths[0]], out)
    assert list(statuses(batch)) == ["x/day/a.tif", "y/day/a.tif", "b.tif", "b.tiff"]
    tables = {name for name in files_in(out) if name.endswith("_table.csv")}
    assert tables == {f"{n}_table.csv" for n in ("x/day/a", "y/day/a", "b_tif", "b_tiff")}


def test_names_that_differ_only_in_case_get_results_of_their_own(tmp_path, out):
    paths = [write(tmp_path / "plate" / name) for name in ("A.tif", "a.tif")]
    if paths[0].samefile(paths[1]):
        pytest.skip("this file system sees no difference")
    tables = {each.file("table.csv").name.lower() for each in nd.segment_files(paths, out).outcomes}
    assert len(tables) == 2


def test_running_again_does_only_what_is_new(plate, out):
    nd.segment_files(plate, out)
    write(plate / "deeper/a.tif")
    (plate / "a.tif").touch()
    batch = nd.segment_files(plate, out)
    assert statuses(batch) == {"a.tif": "skipped", "b.tif": "skipped", "deeper/a.tif": "done"}
    assert batch.combined.name == "combined.csv" and len(batch.table) == 17


def test_results_among_the_inputs_are_not_taken_for_inputs(tmp_path):
    blobs().to_csv(tmp_path / "a.csv", index=False)
    nd.cluster_files(tmp_path, tmp_path / "first", nd.DBSCAN(9, 8))
    nd.cluster_files(tmp_path, tmp_path, nd.DBSCAN(9, 8))
    assert statuses(nd.cluster_files(tmp_path, tmp_path, nd.DBSCAN(9, 8))) == {"a.csv": "skipped"}


@pytest.mark.parametrize("change", ["input", "option", "method", "mask"])
def test_other_results_are_replaced_only_when_asked(plate, out, change):
    keywords = {"mask": np.ones((48, 48), bool)}
    nd.segment_files(plate / "a.tif", out, **keywords)
    before = files_in(out)
    if change == "input":
        tifffile.imwrite(plate / "a.tif", discs(48, radius=6)[0])
    keywords |= {
        "input": {},
        "option": {"sensitivity": 0.7},
        "method": {"method": "dbscan"},
        "mask": {"mask": np.tri(48, dtype=bool)},
    }[change]
    assert "exists already" in nd.segment_files(plate / "a.tif", out, **keywords).failed[0].message
    assert files_in(out) == before
    for status in ("done", "skipped"):
        batch = nd.segment_files(plate / "a.tif", out, overwrite=True, **keywords)
        assert statuses(batch) == {"a.tif": status}
    assert files_in(out) != before


def test_sameness_goes_by_what_a_run_would_use(plate, out):
    source, flat = plate / "a.tif", nd.segment(discs(48)[0], nd.MeanShift(kernel="flat")).settings
    nd.segment_files(source, out, settings=flat)
    assert not nd.segment_files(source, out, "meanshift", settings=flat).failed
    assert nd.segment_files(source, out, nd.MeanShift(kernel="gaussian"), settings=flat).failed


def test_not_even_overwrite_replaces_an_input(tmp_path):
    for name in ("a.csv", "a_points.csv", "combined.csv"):
        blobs().to_csv(tmp_path / name, index=False)
    inputs = files_in(tmp_path)
    batch = nd.cluster_files(tmp_path, tmp_path, nd.DBSCAN(9, 8), overwrite=True)
    assert [outcome.name for outcome in batch.failed] == ["a.csv"]
    assert inputs.items() <= files_in(tmp_path).items()


def test_a_lost_file_is_made_again_and_an_edited_one_is_kept(plate, out):
    nd.segment_files(plate, out)
    before = files_in(out)
    (out / "a_table.csv").unlink()
    (out / "a_overlay.png").write_text("painted")
    assert statuses(nd.segment_files(plate, out)) == {"a.tif": "done", "b.tif": "skipped"}
    assert files_in(out) == before | {"a_overlay.png": b"painted"}


def test_a_copied_experiment_is_still_finished(plate, out, tmp_path):
    nd.segment_files(plate, out)
    copies = [
        shutil.copytree(f, tmp_path / f"{f.name}2", copy_function=shutil.copy) for f in (plate, out)
    ]
    batch = nd.segment_files(*copies)
    assert set(statuses(batch).values()) == {"skipped"} and batch.combined.name == "combined.csv"


def test_a_combined_table_never_loses_rows_or_edits(plate, out, tmp_path):
    first = nd.segment_files(plate, out).combined
    other = nd.segment_files(write(tmp_path / "other/c.tif").parent, out).combined
    assert (other.name, len(pd.read_csv(first))) == ("combined_2.csv", 13)
    first.write_text("my notes")
    assert nd.segment_files(plate, out).combined.name == "combined_3.csv"
    assert first.read_text() == "my notes"


@pytest.mark.parametrize("ending", [b"\r\n", b"\r", b",,\n"])
def test_a_table_that_a_spreadsheet_saved_again_is_still_combined(plate, out, ending):
    before, table = nd.segment_files(plate, out).combined.read_bytes(), out / "a_table.csv"
    table.write_bytes(codecs.BOM_UTF8 + table.read_bytes().replace(b"\n", ending))
    assert nd.segment_files(plate, out).combined.read_bytes() == before


def test_file_names_stay_text_in_the_combined_table(tmp_path, out):
    batch = nd.segment_files(write(tmp_path / "plate/=1+1.tif").parent, out)
    assert batch.combined.read_text().splitlines()[1].startswith("'=1+1.tif,")


def test_one_settings_file_measures_all_alike(plate, out, tmp_path):
    nd.segment(discs()[0], diameter=15).settings.save(tmp_path / "tuned.json")
    nd.segment_files(plate, out, settings=tmp_path / "tuned.json")
    used = [nd.Settings.load(out / f"{name}_settings.json") for name in "ab"]
    assert [settings.resolved["diameter"] for settings in used] == [15, 15]


@pytest.mark.parametrize("keywords", [{"sensitivity": 7}, {"diametre": 3}, {"settings": "no.json"}])
def test_a_mistake_for_all_files_is_raised_before_the_first(plate, out, keywords):
    with pytest.raises(nd.InputError):
        nd.segment_files(plate, out, **keywords)
    assert not out.exists()


def test_cancelling_leaves_only_whole_results(plate, out):
    with pytest.raises(nd.Cancelled):
        nd.segment_files(plate, out, progress=lambda share, _: share < 0.96)
    assert {name[0] for name in files_in(out)} == {"a"}
    assert statuses(nd.segment_files(plate, out)) == {"a.tif": "skipped", "b.tif": "done"}


@pytest.mark.parametrize("moves", range(9))
def test_an_overwrite_cut_short_at_any_move_is_completed_by_the_next(
    plate, out, monkeypatch, moves
):
    source, left, rename = plate / "a.tif", iter(range(moves)), Path.rename
    nd.segment_files(source, out, diameter=30)
    nd.segment_files(source, out.with_name("clean"))

    def cut_short(path, target):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(Path, "rename", cut_short)
        nd.segment_files(source, out, overwrite=True)
    assert "a_settings.json" not in files_in(out) or len(files_in(out)) == 4
    nd.segment_files(source, out, overwrite=True)
    assert files_in(out) == files_in(out.with_name("clean"))


def test_a_full_disk_stops_the_run_and_spoils_nothing(plate, out):
    resource = pytest.importorskip("resource")
    nd.segment_files(plate, out)
    before, limits = files_in(out), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))  # the overlay is larger
    try:
        with pytest.raises(nd.InputError, match=r"Cannot write to .*out: File too large"):
            nd.segment_files(plate, out, sensitivity=0.7, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert files_in(out) == before
    assert not list(out.rglob("*partial*"))


def test_a_run_that_another_overtakes_publishes_nothing_partial(plate, out):
    alone = nd.segment_files(plate / "a.tif", out.with_name("alone"))
    other = []

    def overtake(share, step):
        if step == "Drawing" and not other:  # the first run has written its labels and table
            with ThreadPoolExecutor(1) as pool:
                cancelled = pool.submit(
                    nd.segment_files,
                    plate / "a.tif",
                    out,
                    progress=lambda _, step: step != "Drawing",
                )
                other.append(cancelled.exception())

    (first,) = nd.segment_files(plate / "a.tif", out, progress=overtake).outcomes
    assert isinstance(other[0], nd.Cancelled)
    assert first.status == "failed" and not files_in(out)
    nd.segment_files(plate / "a.tif", out)
    assert files_in(out) == files_in(alone.outcomes[0].files[0].parent)


def test_a_read_only_folder_is_refused_before_any_work(plate, out):
    out.mkdir(0o555)
    if os.access(out, os.W_OK):  # the superuser writes anywhere, but not below a file
        out = plate / "a.tif/out"
    seen = []
    with pytest.raises(nd.InputError, match="Cannot write to"):
        nd.segment_files(plate, out, on_file=seen.append)
    assert not seen


def test_a_large_file_is_tiled_into_a_store(tmp_path, out, monkeypatch):
    monkeypatch.setattr(stored, "LAZY_BYTES", 1000)
    source = write(tmp_path / "slide.ome.tif", 192)
    (outcome,) = nd.segment_files(source, out, tile_size=96).outcomes
    endings = ["labels.ome.zarr", "overlay.png", "table.csv", "settings.json"]
    assert [path.name for path in outcome.files] == [f"slide_{ending}" for ending in endings]
    labels = np.asarray(nd.read_image(outcome.files[0]).data)
    assert labels.max() == len(pd.read_csv(outcome.files[2])) == 64
    assert statuses(nd.segment_files(source, out, tile_size=96)) == {source.name: "skipped"}
    (whole,) = nd.segment_files(source, out, "hdbscan", overwrite=True).outcomes
    assert whole.files[0].name == "slide_labels.tif" and not outcome.files[0].exists()
