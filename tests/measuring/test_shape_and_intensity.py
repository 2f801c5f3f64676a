"""`measure` against scikit-image, against plain statements of its columns, and in windows."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import tifffile
from label_images import discs, ragged
from scipy import ndimage
from skimage.color import hed2rgb, rgb2hed
from skimage.measure import regionprops_table
from skimage.segmentation import expand_labels

import napari_density as nd
from napari_density.images.measure import measure, remeasure
from napari_density.images.measuring import windows
from napari_density.model.settings import Settings

INTENSITIES = {f"{name}_intensity": f"intensity_{name}" for name in ("mean", "std", "max")}


@pytest.mark.parametrize(("seed", "size"), [(0, 1.0), (1, 0.3), (2, 1.0)])
def test_flat_objects_agree_with_regionprops(seed, size):
    labels = ragged((90, 120), seed, blur=1 + seed)
    image = np.random.default_rng(seed).poisson(50, labels.shape)
    table = measure(labels, image, spacing=size).table
    shared = [
        "label",
        "area",
        "perimeter",
        "eccentricity",
        "solidity",
        "axis_major_length",
        "axis_minor_length",
    ]
    theirs = regionprops_table(
        labels, image, [*shared, *INTENSITIES.values(), "centroid"], spacing=(size, size)
    )
    for name in shared:
        np.testing.assert_allclose(table[name], theirs[name], atol=1e-6, err_msg=name)
    for ours, name in INTENSITIES.items():
        np.testing.assert_allclose(table[ours], theirs[name], err_msg=name)
    np.testing.assert_allclose(table["centroid_x"], theirs["centroid-1"])
    np.testing.assert_allclose(
        table["median_intensity"], ndimage.median(image, labels, table.label)
    )


@pytest.mark.filterwarnings("ignore")  # scikit-image's, on objects that lie in one plane
def test_solid_objects_agree_with_regionprops():
    labels, spacing = ragged((24, 30, 36), 3), (2.0, 0.5, 0.5)
    table = measure(labels, np.ones(labels.shape), spacing=spacing).table
    shared = ["solidity", "axis_major_length", "axis_minor_length"]
    theirs = pd.DataFrame(regionprops_table(labels, None, ["area", *shared], spacing=spacing))
    thick = theirs["axis_minor_length"] > 1e-3  # for the others, scikit-image finds no hull
    assert thick.sum() > 10
    np.testing.assert_allclose(table["volume"], theirs["area"])
    np.testing.assert_allclose(table[shared][thick], theirs[shared][thick], atol=1e-6)


@pytest.mark.parametrize("spacing", [(1, 1, 1), (2, 0.5, 0.5)])
def test_a_ball_has_the_surface_of_a_sphere(spacing):
    z, y, x = np.ix_(*(np.arange(-15, 15, size) + 0.2 for size in spacing))
    ball = (z**2 + y**2 + x**2 <= 12**2).astype(int)
    (row,) = measure(ball, ball, spacing=spacing).table.to_dict("records")
    assert row["surface_area"] == pytest.approx(4 * np.pi * 12**2, rel=0.02)
    assert row["sphericity"] == pytest.approx(1, abs=0.02)
    assert row["axis_middle_length"] == pytest.approx(24, rel=0.02)


def test_oblong_pixels_give_a_rectangle_its_perimeter():
    labels = np.pad(np.ones((11, 21), int), 2)
    assert measure(labels, labels, spacing=(3, 1)).table["perimeter"][0] == 2 * (10 * 3 + 20)


def test_the_background_is_taken_near_each_object_and_beside_its_neighbours():
    labels = discs()
    image = 100 + 2.0 * np.arange(90) + np.array([0, 50, 900, 20])[labels]
    found = measure(labels, image).table["mean_above_background"]
    np.testing.assert_allclose(found, [50, 900, 20], atol=8)
    assert found[2] == pytest.approx(20)


def test_objects_that_fill_the_image_have_no_background():
    labels = np.repeat([[1, 2]], 4, axis=0)
    assert measure(labels, labels).table["mean_above_background"].isna().all()


def test_a_ring_is_the_band_that_is_nearest_to_its_object():
    labels = discs()
    image = np.random.default_rng(0).random((2, *labels.shape)) + 1
    table = measure(labels, image, ring=2.5, spacing=0.5, background=0).table
    rings = expand_labels(labels, 5) - labels
    np.testing.assert_allclose(table["ring_area"], np.bincount(rings.ravel())[1:] * 0.25)
    np.testing.assert_allclose(
        table["ring_mean_intensity_1"], ndimage.mean(image[1], rings, [1, 2, 3])
    )
    np.testing.assert_allclose(
        table["ring_ratio_1"], table["mean_intensity_1"] / table["ring_mean_intensity_1"]
    )


def test_a_ring_keeps_to_the_mask():
    labels, mask = discs(), np.ones((60, 90), bool)
    mask[:, 79:] = False
    table = measure(labels, np.where(mask, 5, 1000), ring=4, mask=mask).table
    assert table["ring_mean_intensity"].tolist() == [5, 5, 5]
    assert table["touches_border"].tolist() == [False, False, True]


def test_nucleus_and_cytoplasm_are_measured_apart():
    cells, nuclei = discs(), discs(centres=((20, 20), (20, 41)), radius=3)
    table = measure(cells, 100 + np.where(nuclei, 60, 20) * (cells > 0), nuclei=nuclei).table
    assert table["nucleus_area"].tolist() == [29, 29, 0]
    assert (table["nucleus_area"] + table["cytoplasm_area"]).equals(table["area"])
    np.testing.assert_array_equal(table["nucleus_cytoplasm_ratio"], [3, 3, np.nan])


def test_dab_is_unmixed_from_haematoxylin_as_scikit_image_does_it():
    labels = discs()
    stains = np.array([[0, 0, 0], [0.8, 0, 0], [0.4, 0, 0.3], [0.1, 0, 0.9]])[labels]
    rgb = np.round(255 * hed2rgb(stains / 6)).astype(np.uint8)  # its unit is a density of 6
    found = measure(labels, rgb).table["dab_optical_density"]
    np.testing.assert_allclose(found, [0, 0.3, 0.9], atol=0.01)
    np.testing.assert_allclose(found, 6 * ndimage.mean(rgb2hed(rgb)[..., 2], labels, [1, 2, 3]))
    deeper = measure(labels, rgb.astype(np.uint16) * 16).table["dab_optical_density"]
    np.testing.assert_allclose(deeper, found)


def test_dab_tells_the_darkest_stains_apart():
    labels = discs()
    rgb = np.repeat(np.array([255, 2, 1, 0], np.uint8)[labels, None], 3, axis=-1)
    dark, darkest, black = measure(labels, rgb).table["dab_optical_density"]
    assert dark < darkest == pytest.approx(black)


def test_missing_pixels_are_left_out():
    labels = discs()
    image = np.where(labels, 7.0, 2.0)
    image[::3] = np.nan
    table = measure(labels, image).table
    assert set(table["mean_intensity"]) == {7} and set(table["mean_above_background"]) == {5}


@pytest.mark.parametrize("kind", [np.uint64, ">u4", np.float64])
def test_ids_are_kept_however_large(kind):
    labels = np.array([0, 4_000_000_000, 5, 70_000])[discs()].astype(kind)
    table = measure(labels, discs()).table
    assert table["label"].tolist() == [5, 70_000, 4_000_000_000]
    assert table["mean_intensity"].tolist() == [2, 3, 1]


def test_ids_may_restart_in_each_frame_and_one_frame_may_serve_all():
    movie = np.stack([discs(), 10 * discs()])
    table = measure(np.stack([discs()] * 2), movie, axes="TYX").table
    assert table["frame"].tolist() == [0, 0, 0, 1, 1, 1]
    assert table["mean_intensity"].tolist() == [1, 2, 3, 10, 20, 30]
    pd.testing.assert_frame_equal(measure(discs(), movie, axes="TYX").table, table)


def test_channels_are_found_on_either_side_and_files_state_their_pixels(tmp_path):
    labels = discs()
    image = np.stack([labels, 2 * labels]).astype(np.uint16)
    first = measure(labels, image).table
    pd.testing.assert_frame_equal(measure(labels, np.moveaxis(image, 0, -1)).table, first)
    metadata = {"axes": "CYX", "unit": "um"}
    tifffile.imwrite(tmp_path / "a.tif", image, imagej=True, resolution=(2, 2), metadata=metadata)
    tifffile.imwrite(tmp_path / "masks.tif", labels.astype(np.uint16))
    result = measure(tmp_path / "masks.tif", tmp_path / "a.tif")
    assert result.table["area"].equals(first["area"] / 4) and result.units["perimeter"] == "µm"


@pytest.mark.parametrize("inside", [True, 1, 1.0, np.uint8(255), 255, np.uint16(65535)])
def test_the_parts_of_a_mask_are_its_objects(inside):
    mask = (discs() > 0) * inside
    for given in (mask, da.from_array(mask, 25)):
        result = measure(given, discs())
        assert result.table["mean_intensity"].tolist() == [1, 2, 3] and "mask" in result.summary
        assert np.array_equal(result.labels, discs())
    spots = (discs(radius=1) > 0) * inside
    assert measure(discs(), discs(), spots=spots).table["spot_count"].tolist() == [1, 1, 1]


def test_a_mask_is_split_frame_by_frame_and_other_ids_are_kept():
    movie = np.stack([discs() > 0, np.ones_like(discs(), bool)]).astype(np.uint8)
    assert measure(movie, movie, axes="TYX").table["frame"].tolist() == [0, 0, 0, 1]
    assert measure(7 * (discs() > 0), discs()).table["label"].tolist() == [7]
    assert measure(255 * (discs() == 1), discs()).table["label"].tolist() == [255]


def cells_on(offset, noise=8):
    """Nuclei at 600 and cytoplasm at 200 above the offset, over three fifths of the field."""
    y, x = np.indices((240, 240))
    radius, ids = np.hypot(y % 60 - 30, x % 60 - 30), 1 + y // 60 * 4 + x // 60
    image = offset + 200 * (radius < 26) + 400 * (radius < 9)
    image = image + np.random.default_rng(0).normal(0, noise, image.shape)
    return image, ids * (radius < 9), ids * (radius < 26)


@pytest.mark.parametrize("noise", [0, 30])
def test_ratios_are_of_the_signal_above_each_frames_and_channels_background(noise):
    offsets = np.array([[0, 100], [2000, 500]])
    _, nuclei, cells = cells_on(0)
    movie = np.array([[cells_on(offset, noise)[0] for offset in frame] for frame in offsets])
    for labels, keywords in (nuclei, {"ring": 4}), (cells, {"nuclei": nuclei}):
        table = measure(labels, movie, axes="TCYX", **keywords).table
        np.testing.assert_allclose(table.filter(like="_ratio"), np.full((32, 2), 3), rtol=0.04)
        found = table.filter(like="background_intensity")
        np.testing.assert_allclose(found, offsets[table["frame"]], atol=2)


def test_padding_is_no_background_and_an_empty_ring_gives_a_large_ratio():
    image, nuclei, cells = cells_on(100)
    padded = measure(np.pad(nuclei, 30), np.pad(image, 30), ring=4).table
    np.testing.assert_allclose(padded["ring_ratio"], 3, rtol=0.02)
    assert (measure(cells, image, ring=2).table["ring_ratio"] > 50).all()


def test_cells_that_leave_no_background_have_no_ratio_until_it_is_given():
    nuclei, cells = cells_on(0)[1], np.kron(np.arange(1, 17).reshape(4, 4), np.ones((60, 60), int))
    image = 300 + 400 * (nuclei > 0)
    unknown, given = (measure(cells, image, nuclei=nuclei, background=b) for b in (None, 100))
    assert unknown.table["nucleus_cytoplasm_ratio"].isna().all()
    assert (given.table["nucleus_cytoplasm_ratio"] == 3).all() and not given.notes
    for result in unknown, measure(nuclei, image, ring=4):
        assert "give background" in result.summary


def test_an_earlier_gate_on_a_ratio_keeps_its_classes():
    image, nuclei, _ = cells_on(200)
    now = measure(nuclei, image, ring=4, gate="even: ring_ratio < 2.5")
    saved = now.settings.model_dump() | {"format_version": 2}
    del saved["requested"]["background"], saved["resolved"]["background"]
    then = measure(nuclei, image, settings=Settings.model_validate(saved))
    np.testing.assert_allclose(then.table["ring_ratio"], 2, rtol=0.02)
    assert then.table["even"].all() and not now.table["even"].any()


def test_no_objects_give_the_same_columns():
    labels, asked = discs(), {"ring": 2, "spots": [[20, 20]], "gate": "large: area > 3"}
    empty = measure(0 * labels, labels, **asked)
    assert empty.n_clusters == 0 and empty.totals["large_share"] is None
    assert empty.table.dtypes.equals(measure(labels, labels, **asked).table.dtypes)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (discs()[1:], "have shape"),
        (discs() - 1, "hold -1"),
        (discs() / 2, "hold 0.5"),
        (np.where(discs(), np.nan, 0), "hold nan"),
        (discs().astype(str), "whole numbers"),
    ],
)
def test_what_are_no_labels_of_the_image_is_refused(labels, cause):
    with pytest.raises(nd.InputError, match=cause):
        measure(labels, discs())


@pytest.mark.parametrize("shape", [(150, 200), (20, 50, 60)])
@pytest.mark.parametrize("lazy", [False, True])
def test_windows_give_what_the_whole_image_gives(shape, lazy, monkeypatch):
    labels, rng = ragged(shape, 5, blur=2), np.random.default_rng(5)
    image = rng.poisson(30, (2, *shape))
    asked = {"ring": 3, "spots": ragged(shape, 6, blur=1), "mask": rng.random(shape) > 0.001}
    whole = measure(labels, image, **asked)
    monkeypatch.setattr(windows, "TILE_PIXELS", 64**2 if len(shape) == 2 else 24**3)
    if lazy:
        labels, image = da.from_array(labels, 47), da.from_array(image, 53)
    tiled = measure(labels, image, **asked)
    pd.testing.assert_frame_equal(tiled.table, whole.table)
    pd.testing.assert_frame_equal(tiled.spots, whole.spots)


def test_an_object_too_large_for_the_memory_keeps_its_sums(monkeypatch):
    labels = np.pad(discs(), ((0, 200), (0, 200)))
    labels[70:, :] = 9
    image = np.random.default_rng(0).poisson(30, labels.shape)
    whole = measure(labels, image).table
    monkeypatch.setattr(windows.LabelledImage, "most_pixels", 150**2)
    result = measure(labels, image)
    sums = ["area", "centroid_y", "mean_intensity", "total_intensity", "max_intensity"]
    pd.testing.assert_frame_equal(result.table[sums], whole[sums])
    assert result.table["solidity"].isna().tolist() == [False, False, False, True]
    assert "1 object did not fit" in result.summary


def test_edited_labels_keep_their_options_and_spots():
    labels = discs()
    first = measure(labels, labels, ring=2, spots=[[20, 20], [20, 41]], gate="big: area > 300")
    edited = remeasure(
        first, np.array([0, 1, 1, 0])[labels], nd.Picture(labels, "YX", (1, 1), None, ("0",))
    )
    (row,) = edited.table.to_dict("records")
    assert (row["spot_count"], row["big"], row["ring_mean_intensity"]) == (2, True, 0)
    assert first.spots["label"].tolist() == [1, 2]
