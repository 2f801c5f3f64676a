import dataclasses

import dask.array as da
import imageio.v3 as iio
import numpy as np
import pandas as pd
import pytest
from made_up import blobs, discs, files_in
from skimage.segmentation import find_boundaries
from synthetic_images import SAMPLES

import napari_density as nd


@pytest.fixture(scope="module")
def segmented():
    return nd.segment(discs()[0], spacing=0.25, unit="um")


def test_labels_keep_their_pixel_size_and_the_table_its_unit(segmented, tmp_path):
    nd.save_results(segmented, tmp_path, "a")
    labels, table = nd.read_image(tmp_path / "a_labels.tif"), pd.read_csv(tmp_path / "a_table.csv")
    assert np.array_equal(labels.data, segmented.labels)
    assert (labels.spacing, labels.unit) == ((0.25, 0.25), "µm")
    assert set(table.pop("length_unit")) == {"um"}
    pd.testing.assert_frame_equal(table, segmented.table, check_dtype=False)
    assert nd.Settings.load(tmp_path / "a_settings.json") == segmented.settings


@pytest.mark.parametrize("first_id", [0, 70_000])
@pytest.mark.parametrize("axes", ["ZYX", "TYX", "ZTYX"])
def test_stacks_keep_their_axes_and_ids_do_not_wrap(segmented, tmp_path, axes, first_id):
    labels = np.broadcast_to(segmented.labels + first_id, (2, 3, 96, 96)[-len(axes) :])
    spacing = (2.0, 0.25, 0.25)[-2 - ("Z" in axes) :]
    stack = dataclasses.replace(segmented, labels=labels, axes=axes, spacing=spacing)
    read = nd.read_image(nd.save_results(stack, tmp_path, "a")[0])
    assert np.array_equal(read.data, labels)
    assert (read.axes, read.spacing) == (axes, spacing)


def test_lazy_labels_are_saved_as_a_store(segmented, tmp_path):
    lazy = dataclasses.replace(segmented, labels=da.from_array(segmented.labels, 40))
    store = nd.save_results(lazy, tmp_path, "a", image=discs()[0])[0]
    assert store.name == "a_labels.ome.zarr"
    assert np.array_equal(nd.read_image(store).data, segmented.labels)


def test_the_overlay_is_coloured_on_the_outlines_alone(segmented, tmp_path):
    nd.save_results(segmented, tmp_path, "a", image=discs()[0])
    overlay = iio.imread(tmp_path / "a_overlay.png")[:768]
    coloured = (np.ptp(overlay, axis=2) > 0).reshape(96, 8, 96, 8).any(axis=(1, 3))
    assert np.array_equal(coloured, find_boundaries(segmented.labels, mode="inner"))


def test_another_image_is_refused(segmented, tmp_path):
    with pytest.raises(nd.InputError, match="does not go with"):
        nd.save_results(segmented, tmp_path, "a", image=np.zeros((50, 50)))


def test_one_file_in_the_way_stops_them_all(segmented, tmp_path):
    (tmp_path / "a_table.csv").write_text("mine")
    with pytest.raises(nd.InputError, match="exists already"):
        nd.save_results(segmented, tmp_path, "a")
    assert files_in(tmp_path) == {"a_table.csv": b"mine"}


def test_overwriting_leaves_no_file_of_the_earlier_run(tmp_path):
    points = blobs()
    tracked = points.assign(track=points.index // 10, frame=points.index % 10)
    nd.save_results(nd.cluster(tracked, nd.DBSCAN(9, 8)), tmp_path, "a")
    assert "a_visits.csv" in files_in(tmp_path)
    nd.save_results(nd.cluster(points, nd.DBSCAN(9, 8)), tmp_path, "a", overwrite=True)
    assert set(files_in(tmp_path)) == {
        "a_points.csv",
        "a_plot.png",
        "a_table.csv",
        "a_settings.json",
    }


def test_an_opaque_alpha_leaves_the_overlay_in_its_own_colours(tmp_path):
    rgb = iio.imread(SAMPLES / "colour.png")[:160, :160, :3]
    iio.imwrite(tmp_path / "rgb.png", rgb)
    iio.imwrite(tmp_path / "rgba.png", np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)]))
    out = tmp_path / "out"
    nd.segment_files(tmp_path, out)
    nd.save_results(nd.segment(tmp_path / "rgba.png"), out, "saved", image=tmp_path / "rgba.png")
    for name in ("rgba", "saved"):
        overlay = iio.imread(out / f"{name}_overlay.png")
        assert np.array_equal(overlay, iio.imread(out / "rgb_overlay.png"))


def test_the_baseline_of_a_comparison_is_saved_like_any_result(tmp_path):
    result = nd.compare(blobs(), [nd.DBSCAN(9, 8)]).results["k-means"]
    nd.save_results(result, tmp_path, "a")
    assert np.array_equal(pd.read_csv(tmp_path / "a_points.csv")["label"], result.labels)
