"""Every input of a folder is accounted for, once, and no earlier result is lost."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr
from instrument_files import write_czi, write_ome_set
from made_up import blobs, discs, files_in

import napari_density as nd
from napari_density.batch import inputs
from napari_density.cli import main
from napari_density.model.settings import package_version
from napari_density.model.whole_files import draft_place, drafting

FOUR, LABELS = discs(48)
NINE = discs(72)[0]
EMPTY = np.random.default_rng(0).normal(200, 10, (48, 48)).astype(np.uint16)
PLATE = "{well}_s{site}_w{channel}.tif"


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plate").mkdir()


def plate(**images):
    for name, image in images.items():
        tifffile.imwrite(f"plate/{name}.tif", image)


def summary():
    return pd.read_csv("out/summary.csv", dtype=str, keep_default_na=False).set_index("file")


def test_the_summary_has_a_row_for_full_empty_and_failed_inputs_on_every_run():
    plate(full=FOUR, empty=EMPTY)
    Path("plate/olympus.oir").write_bytes(b"OLYMPUSRAWFORMAT")
    for _ in range(2):
        assert main(["segment", "plate", "-o", "out", "--diameter", "16"]) == 1
        rows = summary()
        assert rows["count"].to_dict() == {"empty.tif": "0", "full.tif": "4", "olympus.oir": ""}
        assert "Olympus format" in rows["error"]["olympus.oir"] and not rows["error"]["full.tif"]
        assert float(rows["diameter"]["full.tif"]) == 16
        assert float(rows["noise_share"]["full.tif"]) == pytest.approx(np.mean(LABELS == 0), 0.2)


def test_a_folder_in_which_all_fail_has_a_summary():
    Path("plate/a.smlm").write_bytes(b"PK")
    batch = nd.cluster_files("plate", "out")
    assert batch.combined is None and "ShareLoc" in summary()["error"]["a.smlm"]


def test_each_scene_is_one_input():
    write_czi(Path("plate/a.czi"), [[((0, 0), [FOUR])], [((900, 0), [NINE])]])
    batch = nd.segment_files("plate/a.czi", "out")
    assert summary()["count"].to_dict() == {"a.czi [1]": "4", "a.czi [2]": "9"}
    assert batch.table.groupby("scene").size().to_dict() == {"1": 4, "2": 9}
    assert nd.read_image("out/a_2_labels.tif").data.shape == NINE.shape


def test_each_field_of_an_ome_zarr_plate_is_one_input():
    wells = [{"path": "A/1"}, {"path": "B/2"}]
    store = zarr.create_group("plate/p.zarr", attributes={"plate": {"wells": wells}})
    pyramid = {"axes": ["y", "x"], "datasets": [{"path": "0"}]}
    for well, image in zip(wells, (FOUR, NINE), strict=True):
        group = store.create_group(well["path"], attributes={"well": {"images": [{"path": "0"}]}})
        group.create_group("0", attributes={"multiscales": [pyramid]}).create_array("0", data=image)
    nd.segment_files("plate", "out")
    assert summary().set_index("scene")["count"].to_dict() == {"A/1/0": "4", "B/2/0": "9"}


@pytest.mark.parametrize("description", ["each", "companion", "aside"])
def test_an_ome_set_counts_once_and_is_done_again_if_any_file_changes(description):
    write_ome_set(Path("plate"), [[FOUR, FOUR], [NINE, NINE]], description)
    assert nd.segment_files("plate", "out", channel=0).summary_table["count"].tolist() == [4, 9]
    write_ome_set(Path("plate"), [[FOUR, FOUR], [NINE, NINE // 2]], description)
    batch = nd.segment_files("plate", "out", channel=0, overwrite=True)
    assert [outcome.status for outcome in batch.outcomes] == ["skipped", "done"]


def test_the_files_of_a_plate_are_grouped_by_the_pattern():
    plate(A01_s01_w1=FOUR, A01_s01_w2=0 * FOUR + 7, B12_s02_w1=FOUR, overview=NINE)
    plate(C03_s01_w1=FOUR, C03_s01_w2=NINE)
    batch = nd.segment_files("plate", "out", pattern=PLATE, channel="w1")
    assert [each.status for each in batch.outcomes] == ["done", "failed", "failed", "ignored"]
    assert "no file for the channel w2" in batch.failed[0].message
    assert "differ in shape" in batch.failed[1].message
    assert (
        batch.table[["well", "site", "mean_intensity_w2"]].values.tolist() == [["A01", "01", 7]] * 4
    )
    assert summary()["well"].tolist() == ["A01", "B12", "C03", ""]
    assert Path("out/A01_s01_labels.tif").exists()
    plate(A01_s01_w2=0 * FOUR + 8)
    again = nd.segment_files("plate", "out", pattern=PLATE, channel="w1", overwrite=True)
    assert set(again.table["mean_intensity_w2"]) == {8}


@pytest.mark.parametrize(
    ("pattern", "cause"), [("*.tif", "in braces"), ("{a b}", "not valid"), ("{a}.png", "No file")]
)
def test_a_useless_pattern_is_refused(pattern, cause):
    plate(a=FOUR)
    with pytest.raises(nd.InputError, match=cause):
        nd.segment_files("plate", "out", pattern=pattern)


def test_labels_beside_their_images_are_measured_and_are_no_inputs():
    plate(a=FOUR, a_masks=LABELS.astype(np.uint16), b=FOUR)
    flags = "measure plate -o out --labels {folder}/{name}_masks.tif --outlines imagej"
    assert main(flags.split()) == 1
    assert summary()["count"].to_dict() == {"a.tif": "4", "b.tif": ""}
    assert Path("out/a_rois.zip").exists()
    plate(a_masks=(LABELS * (LABELS > 1)).astype(np.uint16))
    main([*flags.split(), "--overwrite"])
    assert summary()["count"]["a.tif"] == "3"


def test_a_name_that_is_not_utf8_is_written_with_its_code():
    if sys.platform != "linux":
        pytest.skip("other systems allow no such name")
    plate(**{os.fsdecode(b"5\xb5M"): FOUR})
    Path(os.fsdecode(b"plate/bad\xe9.tif")).write_text("no image")
    assert set(nd.segment_files("plate", "out").table["file"]) == {r"5\xb5M.tif"}
    assert r"bad\xe9.tif" in summary()["error"][r"bad\xe9.tif"]


@pytest.mark.parametrize("settings", ["theirs", "ours"])
def test_a_table_is_an_input_whatever_settings_lie_beside_it(settings):
    blobs().to_csv("plate/cell_points.csv", index=False)
    ours = nd.cluster(blobs(), nd.DBSCAN(9, 8)).settings.model_dump_json()
    Path("plate/cell_settings.json").write_text(ours if settings == "ours" else '{"laser": 647}')
    assert len(nd.cluster_files("plate", "out", nd.DBSCAN(9, 8)).table) == 4


def test_results_of_another_version_are_named_and_made_anew_when_asked():
    plate(a=FOUR)
    nd.segment_files("plate", "out")
    receipt = Path("out/.napari-density/a.receipt")
    kept = json.loads(receipt.read_text())
    receipt.write_text(json.dumps({"origin": kept["origin"], "files": kept["files"]}))
    assert "from napari-density 0.2.0 or earlier" in nd.segment_files("plate", "out").summary
    assert summary().loc["a.tif", ["count", "version"]].tolist() == ["4", "0.2.0 or earlier"]
    assert nd.segment_files("plate", "out", overwrite=True).outcomes[0].status == "done"
    assert summary()["version"]["a.tif"] == package_version()


@pytest.mark.parametrize("locked", ["a_labels.tif", "a_table.csv", "a_settings.json"])
def test_a_file_that_cannot_be_replaced_leaves_the_earlier_set_whole(monkeypatch, locked):
    plate(a=FOUR)
    nd.segment_files("plate/a.tif", "out")
    before, rename = files_in(Path("out")), Path.rename

    def unless_open_in_excel(path, target):
        if path.name == locked:
            raise PermissionError(13, "The file is in use", str(path))
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", unless_open_in_excel)
    (failed,) = nd.segment_files("plate/a.tif", "out", diameter=20, overwrite=True).failed
    assert f"{locked}: The file is in use. Close it" in failed.message
    assert files_in(Path("out")) == before
    assert os.listdir("out/.napari-density") == ["a.receipt"]  # noqa: PTH208
    assert nd.segment_files("plate/a.tif", "out").outcomes[0].status == "skipped"


def test_an_overwrite_in_which_all_fail_keeps_the_earlier_tables():
    plate(a=FOUR)
    nd.segment_files("plate", "out")
    before = files_in(Path("out"))
    batch = nd.segment_files("plate", "out", channel="DAPI", axes="CYX", overwrite=True)
    assert batch.summary_file.name == "summary_2.csv"
    assert before.items() <= files_in(Path("out")).items()


def test_a_run_clears_the_drafts_of_killed_runs_but_not_of_living_ones():
    plate(a=FOUR)
    hidden = Path("out/.napari-density")
    killed = (
        "import os, pathlib; from napari_density.model.whole_files import draft_place, drafting\n"
        f"with drafting(draft_place(pathlib.Path({str(hidden)!r}), 'gone')): os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", killed], check=True)
    with drafting(draft_place(hidden, "busy")) as living:
        assert len(list(hidden.glob(".partial*"))) == 2
        nd.segment_files("plate", "out")
        assert list(hidden.glob(".partial*/*")) == [living]


def test_results_without_their_receipts_are_still_no_inputs():
    plate(a=FOUR)
    nd.segment_files("plate", "plate/old")
    shutil.rmtree("plate/old/.napari-density")
    assert [each.name for each in nd.segment_files("plate", "out").outcomes] == ["a.tif"]


def test_work_in_progress_adds_little_to_the_length_of_a_path():
    name, longest = "n" * 100, []
    plate(**{name: FOUR})

    def look(*_):
        longest.extend(len(str(path.relative_to("out"))) for path in Path("out").rglob("*"))

    nd.segment_files("plate", "out", progress=look)
    assert 100 < max(longest) <= len(f".napari-density/{name}.receipt")


@pytest.mark.parametrize(
    ("call", "labels"), [(nd.segment_files, None), (nd.measure_files, "m.tif")]
)
def test_a_file_is_opened_only_in_its_turn(monkeypatch, call, labels):
    plate(a=FOUR, b=FOUR, c=FOUR)
    tifffile.imwrite("m.tif", np.float32(LABELS))
    opened, by_then = [], []
    monkeypatch.setattr(inputs, "list_scenes", lambda p: opened.append(p) or nd.list_scenes(p))
    assert not call("plate", "out", labels, on_file=lambda _: by_then.append(len(opened))).failed
    assert by_then == [1, 2, 3]


def test_labels_that_are_named_after_scenes_are_no_inputs():
    write_czi(Path("plate/b.czi"), [[((0, 0), [FOUR])], [((900, 0), [FOUR])]])
    plate(a_b_1=np.uint16(LABELS), a_b_2=np.uint16(LABELS * (LABELS > 1)))
    batch = nd.measure_files("plate", "out", "{folder}/a_{name}.tif")
    assert batch.summary_table["count"].tolist() == [4, 3]


def test_the_scenes_of_files_with_one_channel_each_are_paired():
    for channel, dim in ("w1", 1), ("w2", 2):
        scenes = [[((0, 0), [FOUR // dim])], [((900, 0), [NINE // dim])]]
        write_czi(Path(f"plate/A1_{channel}.czi"), scenes)
    batch = nd.segment_files("plate", "out", pattern="{well}_w{channel}.czi", channel="w1")
    assert batch.table.groupby(["well", "scene"]).size().to_dict() == {
        ("A1", "1"): 4,
        ("A1", "2"): 9,
    }
    ratios = batch.table["mean_intensity_w1"] / batch.table["mean_intensity_w2"]
    assert ratios.tolist() == pytest.approx([2] * 13, 0.01) and Path("out/A1_2_table.csv").exists()
