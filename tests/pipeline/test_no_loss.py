"""No run replaces what it reads or does not write, and paths mean what they mean to the caller."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr
from made_up import blobs, discs, files_in

import napari_density as nd
from napari_density.batch.review import list_members
from napari_density.cli import main
from napari_density.images.files import stored

IMAGE, LABELS = discs()[0], discs()[1].astype(np.uint16)
METHOD = nd.DBSCAN(9, 8)


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("a.tif", IMAGE)
    blobs().to_csv("a.csv", index=False)


@contextmanager
def unchanged():
    before = files_in(Path.cwd())
    yield
    assert files_in(Path.cwd()) == before


@contextmanager
def refused(cause="would change the input"):
    with unchanged(), pytest.raises(nd.InputError, match=cause):
        yield


def fails(run, cause="would change the input"):
    with unchanged():
        assert cause in run().failed[0].message


@pytest.mark.parametrize(
    "opened",
    [
        str,
        lambda _: "link.zarr",
        lambda path: f"{path}/0",
        nd.read_image,
        lambda path: zarr.open_array(f"{path}/0", mode="r"),
        lambda path: da.from_zarr(path, "0")[::-1] * 50,
        lambda path: nd.Picture(da.from_array(zarr.open(path, mode="r")["0"]), "YX"),
    ],
)
def test_a_store_is_never_its_own_output(opened):
    nd.segment(IMAGE, output="a.zarr")
    Path("link.zarr").symlink_to("a.zarr")
    for output in ("a.zarr", "link.zarr", "a.zarr/0/inner.zarr"):
        with refused():
            nd.segment(opened("a.zarr"), output=output, overwrite=True)
    with refused():
        nd.segment(IMAGE, mask=opened("a.zarr"), output="a.zarr", overwrite=True)
    with refused():
        nd.segment_files("a.zarr", "a.zarr/results")


@pytest.mark.parametrize("own", ["notes.txt", "0/notes.txt", "tables/zarr.json"])
def test_a_store_with_the_users_files_in_it_is_not_replaced(own):
    result = nd.segment(IMAGE, output="first.zarr")
    store = nd.save_results(result, "out", "a")[0]
    (store / own).parent.mkdir(exist_ok=True)
    (store / own).write_text("mine")
    with refused("other files"):
        nd.segment(IMAGE, output=store, overwrite=True)
    with refused("other files"):
        nd.save_results(result, "out", "a", overwrite=True)
    nd.save_results(nd.segment(IMAGE), "out", "a", overwrite=True)
    assert (store / own).read_text() == "mine"


def test_a_file_and_a_folder_never_replace_one_another():
    Path("rows.parquet").mkdir()
    Path("rows.parquet/part.txt").write_text("mine")
    with refused("is a folder"):
        nd.cluster("a.csv", METHOD, output="rows.parquet", overwrite=True)
    with refused("not a store of labels"):
        nd.segment(IMAGE, output="a.csv", overwrite=True)


@pytest.mark.parametrize(
    ("opened", "output"),
    [
        (lambda: dd.read_csv("a*.csv").query("x > 0"), "a.csv"),
        (lambda: dd.read_parquet("parts")[["x", "y"]], "parts/part.0.parquet"),
        (
            lambda: dd.read_parquet("parts/*.parquet").repartition(npartitions=1),
            "parts/part.1.parquet",
        ),
        (
            lambda: dd.read_parquet(Path("parts").absolute(), filesystem="arrow"),
            "parts/part.0.parquet",
        ),
        (lambda: "parts", "parts/new.parquet"),
    ],
)
def test_a_lazy_table_never_replaces_its_source(opened, output):
    dd.from_pandas(blobs(), npartitions=2).to_parquet("parts")
    with refused():
        nd.cluster(opened(), METHOD, output=output, overwrite=True)
    for _ in range(2):
        assert nd.cluster(opened(), METHOD, output="b.parquet", overwrite=True).n_clusters


def test_an_image_and_a_table_of_one_name_keep_their_results():
    nd.segment_files("a.tif", "image")
    nd.cluster_files("a.csv", "table", METHOD)
    shutil.rmtree("table/.napari-density")
    fails(lambda: nd.cluster_files("a.csv", "image", METHOD, overwrite=True), "image's table")
    fails(lambda: nd.segment_files("a.tif", "table", overwrite=True), "table of clusters")
    with refused("image's table"):
        nd.save_results(nd.cluster("a.csv", METHOD), "image", "a", overwrite=True)
    with refused("image's table"):
        nd.cluster("a.csv", METHOD, output="image/a.parquet", overwrite=True)
    with refused("table of clusters"):
        nd.segment(IMAGE, output="table/a.zarr", overwrite=True)
    Path("image/a_table.csv").unlink()
    assert not nd.cluster_files("a.csv", "image", METHOD, overwrite=True).failed
    assert Path("image/a_labels.tif").exists()


@pytest.mark.parametrize(
    "given",
    [
        {"mask": "out/a_labels.tif"},
        {"spots": "out/a_labels.tif"},
        {"settings": "out/a_settings.json"},
    ],
)
def test_masks_spots_and_settings_are_inputs(given):
    nd.segment_files("a.tif", "out")
    fails(lambda: nd.segment_files("a.tif", "out", overwrite=True, **given))
    result = nd.segment("a.tif", **given).gated("large: area > 5")
    with refused():
        nd.save_results(result, "out", "a", overwrite=True)
    ((name, path),) = given.items()
    with unchanged():
        assert main(["segment", "a.tif", "-o", "out", f"--{name}", path, "--overwrite"]) == 1


def test_saving_never_replaces_what_the_answer_was_made_from():
    shutil.copy("a.csv", "a_points.csv")
    shutil.copy("a.csv", "a_comparison.csv")
    pd.DataFrame({"x": [-50, 150, 150, -50], "y": [-50, -50, 150, 150]}).to_csv("b_regions.csv")
    for points in ("a_points.csv", nd.read_points("a_points.csv")):
        with refused():
            nd.save_results(nd.cluster(points, METHOD), ".", "a", overwrite=True)
    with refused():
        result = nd.cluster("a.csv", METHOD, region_file="b_regions.csv")
        nd.save_results(result, ".", "b", overwrite=True)
    with refused():
        nd.compare("a_comparison.csv", [METHOD]).save(".", "a", overwrite=True)
    nd.segment(IMAGE).settings.save("tuned.json")
    with refused():
        nd.save_outlines(nd.segment(IMAGE, settings="tuned.json"), "tuned.json", overwrite=True)


def test_the_labels_that_are_taught_from_are_kept():
    Path("labels").mkdir()
    tifffile.imwrite("labels/a.tif", LABELS)
    with unchanged():
        for output in ("a.tif", "labels/a.tif"):
            assert main(["teach", "a.tif", "labels", "-o", output, "--overwrite"]) == 1
    with refused():
        nd.teach(IMAGE, "labels/a.tif").save("labels/a.tif", overwrite=True)


def test_overwriting_keeps_an_edited_file_that_it_does_not_write():
    nd.segment_files("a.tif", "out", outlines=["imagej", "geojson"])
    Path("out/a_rois.zip").write_text("curated")
    nd.segment_files("a.tif", "out", diameter=15, overwrite=True)
    assert Path("out/a_rois.zip").read_text() == "curated"
    assert not Path("out/a_outlines.geojson").exists()


def test_a_tilde_is_the_home_folder_in_every_path(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    tifffile.imwrite("a_mask.tif", LABELS)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    result = nd.segment("~/a.tif", mask=Path("~/a_mask.tif"), output="~/b.zarr")
    result.settings.save("~/b.json")
    nd.save_results(result, "~/out", "c", image="~/a.tif")
    nd.save_outlines(result, "~/c.zip")
    assert nd.cluster("~/a.csv", METHOD, output="~/d.parquet").n_clusters == 4
    nd.compare(nd.read_points("~/a.csv"), [METHOD]).save("~/out", "e")
    batch = nd.measure_files(
        "~/a.tif", "~/out", "~/{name}_mask.tif", mask="~/a_mask.tif", settings="~/b.json"
    )
    assert len(batch.table) == 16 and len(nd.list_scenes("~/a.tif")) == 1
    assert main(["explain", "~/a.csv", "--output=~/out", "--eps", "9"]) == 0
    assert not any(Path().iterdir())


def test_workers_in_another_folder_read_the_callers_files(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    for folder, count in ("theirs", 1), ("ours", 3):
        Path(folder).mkdir()
        tifffile.imwrite(f"{folder}/a_labels.tif", LABELS * (count >= LABELS))
        zarr.create_array(f"{folder}/a.zarr", data=np.where(count >= LABELS, IMAGE, IMAGE[0]))
    monkeypatch.chdir("theirs")
    layout = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**layout) as workers, distributed.Client(workers):
        monkeypatch.chdir("../ours")
        given = {"labels": "{name}_labels.tif", "mask": "a_labels.tif", "spots": "a_labels.tif"}
        assert nd.measure_files("../a.tif", "out", **given).table["spot_count"].tolist() == [1] * 3
        for number, lazy in enumerate([zarr.open_array("a.zarr"), da.from_zarr("a.zarr")]):
            assert nd.segment(lazy, output=f"{number}.zarr", diameter=16).n_clusters == 3


def counts(name="summary.csv"):
    table = pd.read_csv(f"out/{name}")
    sizes = (
        table.set_index("file")["count"].fillna(-1)
        if "count" in table
        else table["file"].value_counts()
    )
    return sizes.to_dict()


@pytest.fixture
def plate():
    Path("plate").mkdir()
    for name in "abc":
        shutil.copy("a.tif", f"plate/{name}.tif")
    Path("plate/d.tif").write_text("no image")
    nd.segment_files("plate", "out", outlines="geojson", gate="any: area > 1")


def test_files_that_are_redone_take_their_places_in_the_plate(plate):
    batch = nd.segment_files("plate/b.tif", "out", min_diameter=50, overwrite=True)
    assert counts() == {"a.tif": 16, "b.tif": 0, "c.tif": 16, "d.tif": -1}
    assert [each.name for each in batch.outcomes] == ["b.tif"]
    tifffile.imwrite("plate/d.tif", discs(48)[0])
    nd.segment_files(["plate/b.tif", "plate/d.tif"], "out", overwrite=True)
    assert counts() == counts("combined.csv") == {"a.tif": 16, "b.tif": 16, "c.tif": 16, "d.tif": 4}
    Path("out/combined.csv").write_text("my notes")
    nd.segment_files("plate/a.tif", "out", min_diameter=50, overwrite=True)
    assert Path("out/combined.csv").read_text() == "my notes"
    assert counts("summary_2.csv")["a.tif"] == 0


def test_the_overviews_of_images_outlast_a_run_on_tables(plate):
    shutil.copy("a.csv", "plate/e.csv")
    assert (
        nd.cluster_files("plate", "out", METHOD, overwrite=True).combined.name == "combined_2.csv"
    )
    assert counts()["a.tif"] == 16


def test_corrected_labels_are_kept_and_counted(plate):
    def run():
        batch = nd.segment_files("plate", "out", outlines="geojson", gate="any: area > 1")
        return batch.outcomes[0].status, batch.summary_table["any_count"][0]

    original = Path("out/a_labels.tif").read_bytes()
    labels = tifffile.imread("out/a_labels.tif")
    for left in (15, 14):
        tifffile.imwrite("out/a_labels.tif", labels * (labels <= left))
        assert [run(), run()] == [("done", left), ("skipped", left)]
        assert counts("combined.csv")["a.tif"] == tifffile.imread("out/a_labels.tif").max() == left
        assert Path("out/a_outlines.geojson").read_text().count('"Feature"') == left
    Path("out/a_labels.tif").write_bytes(original)
    assert run() == ("done", 16)


def correct(name="a", left=15):
    labels = tifffile.imread(f"out/{name}_labels.tif")
    tifffile.imwrite(f"out/{name}_labels.tif", labels * (labels <= left))
    return Path(f"out/{name}_labels.tif").read_bytes()


def test_corrected_labels_outlast_overwriting_until_they_are_discarded(plate):
    corrected = correct()
    assert "overwrite" in nd.segment_files("plate", "out", ring=2).outcomes[0].error
    for _ in range(2):
        batch = nd.segment_files("plate", "out", ring=2, overwrite=True)
        assert Path("out/a_labels.tif").read_bytes() == corrected
    assert batch.summary_table["flags"].tolist() == ["corrected", "", "", "failed"]
    assert pd.read_csv("out/summary.csv")["labels_corrected"].tolist() == [True, *[False] * 3]
    combined = pd.read_csv("out/combined.csv")
    assert combined.groupby("file")["labels_corrected"].sum().tolist() == [15, 0, 0]
    assert combined["ring_area"].notna().all()
    assert "The labels of 1 image were then corrected" in Path("out/report.html").read_text()

    correct("b", 14)
    assert (
        main(["segment", "plate/a.tif", "-o", "out", "--ring", "2", "--discard-corrections"]) == 0
    )
    assert counts()["a.tif"] == 16 and tifffile.imread("out/b_labels.tif").max() == 14
    assert "labels_corrected" not in pd.read_csv("out/combined.csv")


def test_corrections_of_an_image_that_has_changed_are_neither_used_nor_lost(plate):
    corrected = correct()
    tifffile.imwrite("plate/a.tif", IMAGE[::-1])
    assert "discard_corrections" in nd.segment_files("plate", "out", overwrite=True).failed[0].error
    assert Path("out/a_labels.tif").read_bytes() == corrected


def test_a_correction_that_is_saved_into_the_results_reaches_the_summary(plate):
    fewer = nd.measure(LABELS * (LABELS <= 9), "plate/a.tif")
    nd.save_results(fewer, "out", "a", overwrite=True)
    assert "3 images were segmented" in Path("out/report.html").read_text()
    assert counts()["a.tif"] == counts("combined.csv")["a.tif"] == 9
    assert Path("out/a_outlines.geojson").read_text().count('"Feature"') == 9
    for overwrite in False, True:
        keywords = {"outlines": "geojson", "gate": "any: area > 1", "overwrite": overwrite}
        assert nd.segment_files("plate", "out", **keywords).summary_table["any_count"][0] == 9


def run_again(**keywords):
    return nd.segment_files("plate", "out", outlines="geojson", gate="any: area > 1", **keywords)


def test_corrected_labels_follow_another_pixel_size(plate):
    correct()
    for unit, size in ("um", 0.5), ("nm", 500):
        batch = run_again(spacing=size, unit=unit, ring=2 * size, overwrite=True)
        for table in batch.table.groupby("file").first(), batch.summary_table[:3]:
            sizes = table.filter(regex="^(area|ring_area|diameter|ring)$").astype(float)
            assert set(table["length_unit"]) == {unit} and np.allclose(sizes, sizes.iloc[-1])


def test_corrected_nuclei_are_kept_and_counted_too(monkeypatch):
    cells = ["--labels", "cells.tif", "--nuclei", "nuclei.tif", "--overwrite"]
    for name in "cells.tif", "nuclei.tif":
        tifffile.imwrite(name, LABELS)
    main(["measure", "a.tif", "-o", "out", *cells])
    tifffile.imwrite("out/a_nuclei.tif", LABELS * (LABELS <= 3))
    monkeypatch.setattr(stored, "LAZY_BYTES", 1000)  # large ones get no second file
    assert main(["measure", "a.tif", "-o", "out", *cells]) == 0
    assert np.count_nonzero(pd.read_csv("out/a_table.csv")["nucleus_area"]) == 3
    assert tifffile.imread("out/a_nuclei.tif").max() == 3 and not [*Path("out").glob("*.zarr")]


@pytest.mark.parametrize(
    ("saved", "count"),
    [
        (np.float32(LABELS * (LABELS <= 9)), 9),
        (np.uint16(np.isin(LABELS, [1, 2])), 1),
        (np.uint8(np.isin(LABELS, [1, 2])), 2),
    ],
    ids=["floats", "merged", "mask"],
)
def test_labels_count_as_another_program_saved_them(plate, saved, count):
    tifffile.imwrite("out/a_labels.tif", saved)
    Path("out/a_settings.json").unlink()
    assert run_again().summary_table["count"][0] == count
    result = list_members(Path("out").absolute())[0].load()[1]
    assert result.labels.dtype == np.int32 and result.labels.max() == count


def test_changed_labels_that_cannot_be_read_are_neither_passed_over_nor_replaced(plate):
    with tifffile.TiffWriter("out/a_labels.tif") as file:
        file.write(LABELS * (LABELS > 1), metadata={"name": "corrected"})
        file.write(np.uint8(LABELS), metadata={"name": "before"})
    saved = Path("out/a_labels.tif").read_bytes()
    for overwrite in False, True:
        assert "discard_corrections" in run_again(overwrite=overwrite).outcomes[0].error
    assert Path("out/a_labels.tif").read_bytes() == saved


def test_an_edited_table_is_not_left_to_contradict_corrected_labels(plate):
    table = Path("out/a_table.csv")
    pd.read_csv(table).assign(note="mine").to_csv(table, index=False)
    correct()
    assert "table was edited" in run_again().outcomes[0].error and "mine" in table.read_text()
    table.rename("mine.csv")
    run_again()
    assert counts()["a.tif"] == counts("combined.csv")["a.tif"] == 15


@pytest.mark.parametrize("kind", ["store", "0.3.0"])
def test_copying_results_corrects_no_labels(monkeypatch, kind):
    if kind == "store":
        monkeypatch.setattr(stored, "LAZY_BYTES", 1000)
    nd.segment_files("a.tif", "out")
    if kind == "0.3.0":
        kept = json.loads((receipt := Path("out/.napari-density/a.receipt")).read_text())
        receipt.write_text(json.dumps({key: kept[key] for key in ("origin", "files", "row")}))
    shutil.copytree("out", "copy", copy_function=shutil.copy)
    assert nd.segment_files("a.tif", "copy", min_diameter=50, overwrite=True).table.empty
    if kind == "store":
        zarr.open_array("out/a_labels.ome.zarr/0", mode="r+")[:24] = 0
    else:
        correct(left=12)
    assert len(nd.segment_files("a.tif", "out", min_diameter=50, overwrite=True).table) == 12


def test_a_file_of_a_subfolder_is_redone_in_its_place():
    Path("plate/day").mkdir(parents=True)
    shutil.copy("a.tif", "plate/day")
    nd.segment_files("plate", "out")
    correct("day/a")
    nd.segment_files("plate", "out")
    nd.segment_files("plate/day/a.tif", "out", discard_corrections=True)
    assert counts() == {"day/a.tif": 16} and not Path("out/a_labels.tif").exists()
