import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
import tifffile
from instrument_files import lif_image, write_lif_project
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Shapes

import napari_density as nd
from napari_density.layers.axes import read_axes
from napari_density.layers.reader import read_scenes
from napari_density.layers.running import Picked
from napari_density.layers.samples import sample_path

NUCLEI = tifffile.imread(sample_path("nuclei_2d"))[:160, :192]
TILTED = {
    "scale": (0.5, 0.5),
    "translate": (30, -7),
    "rotate": 25,
    "shear": [0.2],
    "affine": [[0, 1, 4], [-1, 0, 9], [0, 0, 1]],
    "units": ("um", "um"),
}


def labels_of(layer, **keywords):
    (made,) = nd.run(layer, **keywords)
    return Layer.create(*made)


def test_labels_sit_on_their_image_and_carry_table_and_settings():
    image = Image(NUCLEI, axis_labels=("row", "column"), **TILTED)
    labels, expected = labels_of(image), nd.segment(NUCLEI, spacing=0.5, unit="µm")
    np.testing.assert_array_equal(labels.data, expected.labels)
    for corner in [(0, 0), (159, 0), (20, 191)]:
        np.testing.assert_allclose(labels.data_to_world(corner), image.data_to_world(corner))
    assert (labels.units, labels.axis_labels) == (image.units, image.axis_labels)
    assert labels.metadata["settings"] == expected.settings
    assert labels.metadata["table"].equals(expected.table)
    assert labels.features["index"].tolist() == [0, *expected.table["label"]]
    assert labels.features["area"][1:].tolist() == expected.table["area"].tolist()


def test_running_on_a_layer_loads_no_qt():
    code = (
        "import sys, numpy, napari_density as nd; from napari.layers import Image;"
        "assert nd.run(Image(numpy.zeros((8, 8))))[0][2] == 'labels';"
        "assert not any('QtWidgets' in name for name in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("shape", "keywords", "expected"),
    [
        ((9, 8, 8), {}, "ZYX"),
        ((9, 8, 3), {"rgb": False}, "ZYX"),
        ((9, 8, 3), {"rgb": True}, "YX"),
        ((9, 8, 8), {"axis_labels": ("Time", "y", "x")}, "TYX"),
        ((9, 8, 8), {"units": ("s", "um", "um")}, "TYX"),
        ((8, 8, 2), {"axis_labels": ("y", "x", "channel")}, "YXC"),
        ((9, 7, 8, 8), {}, "TZYX"),
        ((9, 2, 8, 8), {}, "ZCYX"),
        ((5, 2, 7, 8, 8), {}, "TCZYX"),
        ((1, 8, 8, 1), {}, "TYXZ"),
        ((9, 1, 8, 8), {}, "ZTYX"),
    ],
)
def test_each_axis_gets_the_role_that_the_layer_names_or_else_the_likeliest(
    shape, keywords, expected
):
    assert read_axes(Image(np.zeros(shape), **keywords)).letters == expected


def test_a_guessed_role_is_stated_and_a_wrong_one_refused():
    stack = Image(np.stack([NUCLEI] * 5))
    assert "taken as Z, Y, X" in labels_of(stack).metadata["summary"]
    frames = labels_of(stack, axes="TYX").metadata
    assert "taken as" not in frames["summary"]
    assert set(frames["table"]["frame"]) == set(range(5))
    with pytest.raises(nd.InputError, match="role of its own"):
        nd.run(stack, axes="YYX")


def test_a_tiff_that_napari_opened_keeps_the_axes_and_pixel_size_of_its_file(tmp_path, plugins):
    path, metadata = tmp_path / "film.tif", {"axes": "TYX", "unit": "um"}
    film = np.stack([NUCLEI] * 5)
    tifffile.imwrite(path, film, imagej=True, resolution=(4, 4), metadata=metadata)
    (layer,) = ViewerModel().open(path, plugin="napari")
    labels, expected = labels_of(layer), nd.segment(path)
    assert labels.metadata["table"].equals(expected.table)
    assert labels.metadata["settings"].unit == "µm"
    np.testing.assert_array_equal(labels.scale, layer.scale)


@pytest.mark.parametrize("axes", ["CTYX", "TCYX", "TYXC"])
def test_labels_lie_under_every_channel_wherever_the_channel_axis_is(axes):
    film = np.stack([np.stack([NUCLEI, NUCLEI[::-1]])] * 2)  # CTYX
    film = film.transpose(["CTYX".index(axis) for axis in axes])
    image = Image(film, axis_labels=tuple(axes), scale=[3 if a == "T" else 1 for a in axes])
    labels, flipped = labels_of(image), nd.segment(NUCLEI[::-1]).labels
    y, x = np.argwhere(flipped * (nd.segment(NUCLEI).labels == 0))[200]
    for channel in (0, 1):
        for frame in (0, 1):
            index = [{"C": channel, "T": frame, "Y": y, "X": x}[axis] for axis in axes]
            found = labels.data[
                tuple(np.rint(labels.world_to_data(image.data_to_world(index))).astype(int))
            ]
            assert bool(found) == bool(frame)


def test_other_layers_are_measured_as_channels_of_the_one_that_is_segmented():
    dapi, gfp = Image(NUCLEI, name="dapi"), Image(np.full(NUCLEI.shape, 7.0), name="gfp")
    labels = labels_of(dapi, channels=[gfp])
    np.testing.assert_array_equal(labels.data, nd.segment(NUCLEI).labels)
    assert set(labels.metadata["table"]["mean_intensity_gfp"]) == {7}
    with pytest.raises(nd.InputError, match="cannot be a channel"):
        nd.run(dapi, channels=[Image(NUCLEI, translate=(5, 0))])


def test_a_pyramid_is_segmented_at_its_finest_level_unless_another_is_named():
    image = Image([NUCLEI, NUCLEI[::2, ::2]], **TILTED)
    assert labels_of(image).data.shape == NUCLEI.shape
    coarse = labels_of(image, level=1)
    assert coarse.data.shape == (80, 96)
    assert coarse.metadata["settings"].sampling.spacing == (1, 1)
    np.testing.assert_allclose(coarse.data_to_world((10, 20)), image.data_to_world((20.5, 40.5)))


def test_shapes_and_labels_mark_the_same_region_through_any_transform():
    image = Image(NUCLEI, **TILTED)
    mask = np.zeros(NUCLEI.shape, np.uint8)
    mask[20:120, 40:160] = 1
    box = [(19.5, 39.5), (19.5, 159.5), (119.5, 159.5), (119.5, 39.5)]
    in_nm = [1000 * np.array(image.data_to_world(corner)) for corner in box]
    regions = [
        Labels(mask, **TILTED),
        Labels(mask[::2, ::2], **TILTED | {"scale": (1, 1), "translate": _half_a_pixel_on(image)}),
        Shapes([in_nm], shape_type="polygon", units=("nm", "nm")),
    ]
    expected = nd.segment(NUCLEI, spacing=0.5, unit="µm", mask=mask).labels
    for region in regions:
        np.testing.assert_array_equal(labels_of(image, region=region).data, expected)


def _half_a_pixel_on(image):
    return image.affine.inverse(image.data_to_world((0.5, 0.5)))


def test_an_ellipse_on_one_plane_holds_for_the_whole_stack():
    ellipse = Shapes([[(2, 0, 0), (2, 0, 100), (2, 60, 100), (2, 60, 0)]], shape_type="ellipse")
    mask = Picked(Image(np.zeros((5, 70, 110))), region=ellipse).read().arguments()[1]["mask"]
    assert mask.sum(axis=(1, 2)) == pytest.approx([np.pi * 30 * 50] * 5, rel=0.01)
    with pytest.raises(nd.InputError, match="encloses nothing"):
        nd.run(Image(NUCLEI), region=Shapes())


def test_labels_too_large_for_memory_become_a_lazy_pyramid(monkeypatch):
    monkeypatch.setattr("napari_density.images.tiling.labels_fit_in_memory", lambda _: False)
    field = np.tile(NUCLEI, (7, 1))
    labels = labels_of(Image(da.from_array(field, 256)))
    assert labels.multiscale
    assert isinstance(labels.data[0], da.Array)
    assert len(labels.metadata["table"]) == np.asarray(labels.data[0]).max() > 50


def test_other_kinds_of_layer_are_refused():
    with pytest.raises(nd.InputError, match="Image, Points or Tracks"):
        nd.run(Labels(np.zeros((4, 4), int)))


def test_scenes_with_and_without_depth_agree_on_their_units(tmp_path):
    planes = np.stack([NUCLEI, NUCLEI[::-1]])
    scenes = lif_image("flat", "CYX", planes), lif_image("deep", "ZYX", planes)
    path, viewer = write_lif_project(tmp_path / "a.lif", *scenes), ViewerModel()
    for made in read_scenes(str(path)):
        flat = viewer.add_layer(Layer.create(*made))
    assert viewer.layers.extent.units is not None
    found = nd.run(flat, channel=0)[0][1]["metadata"]["table"]
    assert found.equals(nd.segment(nd.read_image(path, series=0), channel=0).table)
