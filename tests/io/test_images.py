import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

import napari_density as nd
from napari_density.io import tiff

STACK = np.random.default_rng(0).integers(0, 4096, (5, 2, 40, 48)).astype(np.uint16)


def test_ome_tiff_gives_axes_voxel_size_and_channel_names(tmp_path):
    sizes = {"PhysicalSizeX": 0.2, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 900}
    metadata = {"axes": "ZCYX", "PhysicalSizeZUnit": "nm", "Channel": {"Name": ["DAPI", "GFP"]}}
    tifffile.imwrite(tmp_path / "a.ome.tif", STACK, metadata=metadata | sizes)
    picture = nd.read_image(tmp_path / "a.ome.tif")
    assert (picture.axes, picture.unit, picture.channel_names) == ("ZCYX", "µm", ("DAPI", "GFP"))
    assert picture.spacing == pytest.approx((0.9, 0.25, 0.2))
    assert np.array_equal(picture.data, STACK)


@pytest.mark.parametrize("unit", ["um", "micron", "\\u00B5m"])
@pytest.mark.parametrize(("axes", "spacing"), [("ZCYX", (2, 0.5, 0.25)), ("TCYX", (0.5, 0.25))])
def test_imagej_tiff_tells_time_from_depth(tmp_path, unit, axes, spacing):
    metadata = {"axes": axes, "spacing": 2, "unit": unit}
    tifffile.imwrite(tmp_path / "a.tif", STACK, imagej=True, resolution=(4, 2), metadata=metadata)
    picture = nd.read_image(tmp_path / "a.tif")
    assert (picture.axes, picture.spacing, picture.unit) == (axes, spacing, "µm")


def test_given_axes_and_units_win_and_sizes_follow(tmp_path):
    metadata = {"axes": "ZYX", "spacing": 2, "unit": "um"}
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, STACK[:, 0], imagej=True, resolution=(4, 4), metadata=metadata)
    assert nd.read_image(path, axes="TYX").spacing == (0.25, 0.25)
    assert nd.segment(path, unit="nm").spacing == (2000, 250, 250)


def test_a_plain_tiff_has_pixels_whatever_its_dots_per_inch(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK[:, 0], resolution=(72, 72), compression="lzw")
    picture = nd.read_image(tmp_path / "a.tif")
    assert (picture.axes, picture.spacing, picture.unit) == ("ZYX", (1, 1, 1), None)


def test_four_unnamed_axes_must_be_named(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK, photometric="minisblack")
    with pytest.raises(nd.InputError, match="Name its axes"):
        nd.read_image(tmp_path / "a.tif")
    assert nd.read_image(tmp_path / "a.tif", axes="TCYX").n_frames == 5


def test_a_tiff_of_several_pictures_is_not_read_in_part_unasked(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(STACK[0, 0])
        file.write(STACK[1, 0])
    with pytest.raises(nd.InputError, match="2 separate pictures"):
        nd.read_image(tmp_path / "a.ome.tif")
    assert np.array_equal(nd.read_image(tmp_path / "a.ome.tif", series=1).data, STACK[1, 0])


@pytest.mark.parametrize(
    "layout", [{}, {"byteorder": ">"}, {"tile": (16, 16), "compression": "zlib", "byteorder": ">"}]
)
def test_a_large_tiff_is_read_piece_by_piece(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(tiff, "LAZY_BYTES", 0)
    tifffile.imwrite(tmp_path / "a.tif", STACK[:, 0], **layout)
    picture = nd.read_image(tmp_path / "a.tif")
    window = np.s_[1:3, 5:30, 17:40]
    assert picture.is_lazy
    assert np.array_equal(picture.read(0, window)[0], STACK[:, 0][window])
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:900])
    with pytest.raises(nd.InputError, match="Check that it is complete"):
        picture.read()


def test_png_keeps_sixteen_bits_and_resolves_a_palette(tmp_path):
    iio.imwrite(tmp_path / "deep.png", STACK[0, 0])
    assert np.array_equal(nd.read_image(tmp_path / "deep.png").data, STACK[0, 0])
    Image.new("RGB", (9, 8), (204, 0, 51)).convert("P").save(tmp_path / "palette.png")
    picture = nd.read_image(tmp_path / "palette.png")
    assert picture.is_rgb and picture.data[0, 0].tolist() == [204, 0, 51]


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr_gives_its_finest_level_lazily(tmp_path, version):
    space = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    pyramid = {
        "axes": [{"name": "t", "type": "time"}, {"name": "c", "type": "channel"}, *space],
        "datasets": [
            {"path": "s0", "coordinateTransformations": [{"type": "scale", "scale": [9, 1, 2, 2]}]}
        ],
    }
    ome = {"multiscales": [pyramid], "omero": {"channels": [{"label": "a"}, {"label": "b"}]}}
    attributes = ome if version == 2 else {"ome": ome}
    group = zarr.create_group(tmp_path / "a.zarr", zarr_format=version, attributes=attributes)
    group.create_array("s0", data=STACK)
    picture = nd.read_image(tmp_path / "a.zarr")
    assert (picture.axes, picture.spacing, picture.unit) == ("TCYX", (2, 2), "µm")
    assert picture.is_lazy and picture.channel_names == ("a", "b")
    assert np.array_equal(picture.read(3)[:, 0], STACK[3])


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.npy"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_cut_off_file_is_named_as_the_cause(tmp_path, name, kept):
    path = tmp_path / name
    np.save(path, STACK[0, 0]) if name == "a.npy" else iio.imwrite(path, STACK[0, 0])
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(nd.InputError, match=name):
        nd.read_image(path)
