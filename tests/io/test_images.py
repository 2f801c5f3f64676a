import pickle
import shutil

import imagecodecs
import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
import zarr
from instrument_files import write_ome_set
from PIL import Image

import napari_density as nd
from napari_density.images.files import is_folder, is_image, stored

STACK = np.random.default_rng(0).integers(0, 4096, (5, 2, 40, 48)).astype(np.uint16)
GREY = (STACK[0, 0] // 16).astype(np.uint8)


def test_ome_tiff_gives_axes_voxel_size_and_channel_names(tmp_path):
    sizes = {"PhysicalSizeX": 0.2, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 900}
    metadata = {"axes": "ZCYX", "PhysicalSizeZUnit": "nm", "Channel": {"Name": ["DAPI", "GFP"]}}
    tifffile.imwrite(tmp_path / "a.ome.tif", STACK, metadata=metadata | sizes)
    image = nd.read_image(tmp_path / "a.ome.tif")
    assert (image.axes, image.unit, image.channel_names) == ("ZCYX", "µm", ("DAPI", "GFP"))
    assert image.spacing == pytest.approx((0.9, 0.25, 0.2))
    assert np.array_equal(image.data, STACK)


@pytest.mark.parametrize("unit", ["um", "micron", "\\u00B5m", "\\u03BCm"])
@pytest.mark.parametrize(("axes", "spacing"), [("ZCYX", (2, 0.5, 0.25)), ("TCYX", (0.5, 0.25))])
def test_imagej_tiff_tells_time_from_depth(tmp_path, unit, axes, spacing):
    metadata = {"axes": axes, "spacing": 2, "unit": unit}
    tifffile.imwrite(tmp_path / "a.tif", STACK, imagej=True, resolution=(4, 2), metadata=metadata)
    image = nd.read_image(tmp_path / "a.tif")
    assert (image.axes, image.spacing, image.unit) == (axes, spacing, "µm")


def test_given_axes_and_units_win_and_sizes_follow(tmp_path):
    metadata = {"axes": "ZYX", "spacing": 2, "unit": "um"}
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, STACK[:, 0], imagej=True, resolution=(4, 4), metadata=metadata)
    assert nd.read_image(path, axes="TYX").spacing == (0.25, 0.25)
    assert nd.segment(path, unit="nm").spacing == (2000, 250, 250)


def test_a_plain_tiff_has_pixels_whatever_its_dots_per_inch(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK[:, 0], resolution=(72, 72), compression="lzw")
    image = nd.read_image(tmp_path / "a.tif")
    assert (image.axes, image.spacing, image.unit) == ("ZYX", (1, 1, 1), None)


def test_four_unnamed_axes_must_be_named(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK, photometric="minisblack")
    with pytest.raises(nd.InputError, match="Name its axes"):
        nd.read_image(tmp_path / "a.tif")
    assert nd.read_image(tmp_path / "a.tif", axes="TCYX").n_frames == 5


@pytest.mark.parametrize("height", [40, 31])
def test_a_tiff_of_several_images_is_not_read_in_part_unasked(tmp_path, height):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(STACK[0, 0, :height])
        file.write(STACK[1, 0])
    with pytest.raises(nd.InputError, match="2 separate images"):
        nd.read_image(tmp_path / "a.ome.tif")
    assert np.array_equal(nd.read_image(tmp_path / "a.ome.tif", series=1).data, STACK[1, 0])


def test_thumbnails_slide_labels_and_coarser_levels_are_passed_over(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(GREY[::4, ::4])
        file.write(GREY, subifds=1)
        file.write(GREY[::2, ::2], subfiletype=1)
        file.write(GREY.T, metadata={"Name": "macro image"})
    assert np.array_equal(nd.read_image(tmp_path / "a.ome.tif").data, GREY)


@pytest.mark.parametrize("lazy_bytes", [0, stored.LAZY_BYTES])
def test_planes_appended_one_by_one_are_a_stack(tmp_path, monkeypatch, lazy_bytes):
    monkeypatch.setattr(stored, "LAZY_BYTES", lazy_bytes)
    for plane in STACK[:, 0]:
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True)
    image = nd.read_image(tmp_path / "a.tif")
    assert image.axes == "ZYX" and np.array_equal(image.read()[0], STACK[:, 0])
    assert np.array_equal(nd.read_image(tmp_path / "a.tif", series=2).data, STACK[2, 0])


def test_wavelengths_are_channels_and_stage_positions_are_no_depth(tmp_path):
    tifffile.imwrite(tmp_path / "spectrum.tif", STACK[:, 0], metadata={"axes": "EYX"})
    assert nd.read_image(tmp_path / "spectrum.tif").axes == "CYX"
    tifffile.imwrite(tmp_path / "positions.tif", STACK[:, 0], metadata={"axes": "RYX"})
    with pytest.raises(nd.InputError, match="not time, depth or channels"):
        nd.read_image(tmp_path / "positions.tif")
    assert nd.read_image(tmp_path / "positions.tif", axes="TYX").n_frames == 5


def test_imagej_labels_name_a_channel_unless_they_only_count_planes(tmp_path):
    labels = ["c:1/2 z:1/9 - well A1.czi", "DAPI\nExposure: 20 ms"]
    metadata = {"axes": "CYX", "Labels": labels, "unit": "\\u00C5"}
    tifffile.imwrite(tmp_path / "a.tif", STACK[0], imagej=True, metadata=metadata)
    image = nd.read_image(tmp_path / "a.tif")
    assert (image.channel_names, image.unit) == (("0", "DAPI"), "Å")


def test_tiff_colours_are_rgb_or_refused(tmp_path):
    colour = Image.new("RGB", (16, 16), (200, 40, 90))
    tifffile.imwrite(tmp_path / "slide.tif", np.array(colour), compression="jpeg")
    assert np.allclose(nd.read_image(tmp_path / "slide.tif").data, [200, 40, 90], atol=3)
    planes = np.moveaxis(np.array(colour), -1, 0)
    tifffile.imwrite(tmp_path / "planar.tif", planes, photometric="rgb", planarconfig="separate")
    assert nd.read_image(tmp_path / "planar.tif").is_rgb
    for mode in ("CMYK", "YCbCr"):
        colour.convert(mode).save(tmp_path / "print.tif")
        with pytest.raises(nd.InputError, match="Save it as RGB"):
            nd.read_image(tmp_path / "print.tif")


@pytest.mark.parametrize(
    "layout",
    [{}, {"imagej": True}, {"imagej": True, "truncate": True}, {"ome": True}, {"compression": 8}],
)
def test_a_cut_off_stack_never_passes_for_a_smaller_one(tmp_path, layout):
    path, stack = tmp_path / "a.tif", STACK[:, 0, :8, :8]
    tifffile.imwrite(path, stack, metadata={"axes": "ZYX"}, **layout)
    whole = path.read_bytes()
    assert np.array_equal(nd.read_image(path).data, stack)
    for kept in range(0, len(whole), 13):
        path.write_bytes(whole[:kept])
        try:
            assert np.array_equal(nd.read_image(path).data, stack)
        except nd.InputError as error:
            assert "complete" in str(error)


def test_planes_that_an_ome_tiff_lacks_are_not_taken_as_black(tmp_path):
    described = tifffile.OmeXml()
    described.addimage("u2", (5, 40, 48), (5, 1, 1, 40, 48, 1), axes="ZYX")
    path = tmp_path / "a.ome.tif"
    tifffile.imwrite(path, STACK[:2, 0], description=described.tostring(), metadata=None)
    with pytest.raises(nd.InputError, match="lacks some of the planes"):
        nd.read_image(path)


@pytest.mark.parametrize(
    "layout", [{}, {"byteorder": ">"}, {"tile": (16, 16), "compression": "zlib", "byteorder": ">"}]
)
def test_a_large_tiff_is_read_piece_by_piece(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(stored, "LAZY_BYTES", 0)
    tifffile.imwrite(tmp_path / "a.tif", STACK[:, 0], **layout)
    image = nd.read_image(tmp_path / "a.tif")
    window = np.s_[1:3, 5:30, 17:40]
    assert image.is_lazy
    assert np.array_equal(image.read(0, window)[0], STACK[:, 0][window])
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:900])
    with pytest.raises(nd.InputError, match="Check that it is complete"):
        image.read()


def test_png_keeps_sixteen_bits_and_resolves_a_palette(tmp_path):
    iio.imwrite(tmp_path / "deep.png", STACK[0, 0])
    assert np.array_equal(nd.read_image(tmp_path / "deep.png").data, STACK[0, 0])
    Image.new("RGB", (9, 8), (204, 0, 51)).convert("P").save(tmp_path / "palette.png")
    image = nd.read_image(tmp_path / "palette.png")
    assert image.is_rgb and image.data[0, 0].tolist() == [204, 0, 51]


def test_a_colour_png_keeps_sixteen_bits(tmp_path):
    colours = np.dstack(STACK[:3, 0])
    imagecodecs.imwrite(tmp_path / "a.png", colours)
    assert np.array_equal(nd.read_image(tmp_path / "a.png").data, colours)


@pytest.mark.parametrize("mode", ["LA", "P"])
def test_grey_stays_grey_with_alpha_or_a_palette(tmp_path, mode):
    Image.fromarray(GREY).convert(mode).save(tmp_path / "a.png")
    assert np.array_equal(nd.read_image(tmp_path / "a.png").data, GREY)


def test_a_photograph_lies_as_napari_and_imagej_show_it(tmp_path):
    rotated = Image.Exif()
    rotated[0x0112] = 6
    Image.fromarray(GREY).save(tmp_path / "a.jpg", exif=rotated)
    assert np.array_equal(nd.read_image(tmp_path / "a.jpg").data, iio.imread(tmp_path / "a.jpg"))


@pytest.mark.parametrize("name", ["a.png", "a.webp"])
def test_an_animation_is_a_time_lapse(tmp_path, name):
    first, second = Image.fromarray(GREY), Image.fromarray(GREY // 2)
    first.save(tmp_path / name, save_all=True, append_images=[second])
    assert nd.read_image(tmp_path / name).n_frames == 2


def ome_zarr(path, data, axes, scale, overall=None, **more):
    def scaled(by):
        return {"coordinateTransformations": [{"type": "scale", "scale": by}]} if by else {}

    axes = [dict(zip(("name", "type", "unit"), axis.split(), strict=False)) for axis in axes]
    pyramid = {"axes": axes, "datasets": [{"path": "0", **scaled(scale)}], **scaled(overall)}
    attributes = {"ome": {"version": "0.5", "multiscales": [pyramid], **more}}
    zarr.create_group(path, attributes=attributes).create_array("0", data=data)
    return path


def test_ome_zarr_axes_go_by_type_and_both_scales_count(tmp_path):
    axes = ["slice space nanometer", "row space micrometer", "column space micrometer"]
    image = nd.read_image(ome_zarr(tmp_path / "a", STACK[:, 0], axes, [250, 1, 1], [2, 3, 4]))
    assert (image.axes, image.spacing, image.unit) == ("ZYX", (0.5, 3, 4), "µm")
    axes = ["tile position", "y space", "x space"]
    with pytest.raises(nd.InputError, match="not time, depth or channels"):
        nd.read_image(ome_zarr(tmp_path / "b", STACK[:, 0], axes, [1, 1, 1]))


@pytest.mark.parametrize(("dtype", "is_rgb"), [(np.uint8, True), (np.uint16, False)])
def test_deep_channels_in_default_colours_are_no_photograph(tmp_path, dtype, is_rgb):
    omero = {"channels": [{"color": colour} for colour in ("FF0000", "00FF00", "0000FF")]}
    axes = ["c channel", "y space", "x space"]
    path = ome_zarr(tmp_path / "a", STACK[:3, 0].astype(dtype), axes, [1, 1, 1], omero=omero)
    assert nd.read_image(path).is_rgb == is_rgb


def test_a_store_from_bioformats2raw_gives_its_one_image_or_the_chosen_one(tmp_path):
    path, axes = tmp_path / "a.zarr", ["y space", "x space"]
    zarr.create_group(path, attributes={"ome": {"bioformats2raw.layout": 3}})
    ome_zarr(path / "0", STACK[0, 0], axes, [1, 1])
    assert np.array_equal(nd.read_image(path).data, STACK[0, 0])
    assert is_image(ome_zarr(path / "1", STACK[1, 0], axes, [1, 1]))
    with pytest.raises(nd.InputError, match="2 separate images"):
        nd.read_image(path)
    assert np.array_equal(nd.read_image(path, series=1).data, STACK[1, 0])


def test_a_folder_stays_one_when_a_viewer_leaves_a_bare_group_in_it(tmp_path):
    zarr.open_group(tmp_path)
    assert is_folder(tmp_path) and not is_image(tmp_path)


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
    image = nd.read_image(tmp_path / "a.zarr")
    assert (image.axes, image.spacing, image.unit) == ("TCYX", (2, 2), "µm")
    assert image.is_lazy and image.channel_names == ("a", "b")
    assert np.array_equal(image.read(3)[:, 0], STACK[3])


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.npy"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_cut_off_file_is_named_as_the_cause(tmp_path, name, kept):
    path = tmp_path / name
    np.save(path, STACK[0, 0]) if name == "a.npy" else iio.imwrite(path, STACK[0, 0])
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(nd.InputError, match=name):
        nd.read_image(path)


@pytest.mark.parametrize("more", [{}, {"subifds": 1, "metadata": {"PhysicalSizeX": 0.5}}])
def test_a_small_image_that_an_ome_tiff_declares_is_a_scene(tmp_path, more):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(STACK[0, 0], **more)
        if more:
            file.write(STACK[0, 0, ::2, ::2], subfiletype=1)
        file.write(GREY[:8, :8], metadata=more.get("metadata", {}))
    assert [scene.series for scene in nd.list_scenes(tmp_path / "a.ome.tif")] == [0, 1]


@pytest.mark.parametrize("description", ["each", "companion"])
def test_the_images_of_a_set_keep_their_numbers_when_one_is_missing(tmp_path, description):
    write_ome_set(tmp_path, STACK[:3], description)
    for path in tmp_path.glob("w0_*"):
        path.unlink()
    assert np.array_equal(nd.read_image(tmp_path / "w1_c0.ome.tif").data, STACK[1])
    with pytest.raises(nd.InputError, match=r"w0_c0\.ome\.tif, which is missing"):
        nd.read_image(tmp_path / "w1_c0.ome.tif", series=0)


@pytest.mark.parametrize(
    ("function", "dtype", "value"),
    [
        ("cf=0 c0=-32768.0 c1=1.0", np.int16, -32668),
        ("cf=0 c0=-200.0 c1=0.5 zeroclip=true", np.float32, 0),
        ("cf=1 c0=1.5 c1=2.0 c2=1.0E-2", np.float32, 301.5),
        ("cf=5 c0=3.0 c1=0.5", np.float32, 30),
        ("cf=21", np.float32, np.log10(2.55)),
        ("cf=20", np.uint16, 100),
    ],
)
def test_values_are_those_that_imagej_measures(tmp_path, function, dtype, value):
    path, described = tmp_path / "a.tif", f"ImageJ=1.54 {function} ".replace(" ", "\n")
    tifffile.imwrite(path, np.full((8, 8), 100, np.uint16), description=described, metadata=None)
    data = nd.read_image(path).data
    assert data.dtype == dtype and data == pytest.approx(value)


def test_an_imagej_calibration_that_is_not_read_is_not_passed_over(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", GREY, description="ImageJ=1.54\ncf=8\n", metadata=None)
    with pytest.raises(nd.InputError, match="Convert it to 32-bit"):
        nd.read_image(tmp_path / "a.tif")


def test_the_photographs_of_a_converted_slide_are_no_scenes(tmp_path):
    zarr.create_group(tmp_path, attributes={"ome": {"bioformats2raw.layout": 3}})
    for number, name in enumerate(["macro image", "tissue", "Label"]):
        group = zarr.open_group(ome_zarr(tmp_path / str(number), GREY + number, "yx", [1, 1]))
        group.attrs["ome"] = {
            "multiscales": [group.attrs["ome"]["multiscales"][0] | {"name": name}]
        }
    assert np.array_equal(nd.read_image(tmp_path).data, GREY + 1)


@pytest.mark.parametrize(
    "damage", [shutil.rmtree, lambda well: (well / "zarr.json").write_text("{")]
)
def test_a_well_that_cannot_be_read_fails_alone(tmp_path, damage):
    plate = {"wells": [{"path": "A/1"}, {"path": "A/2"}]}
    zarr.create_group(tmp_path, attributes={"ome": {"plate": plate}})
    for well in ("A/1", "A/2"):
        zarr.create_group(
            tmp_path / well, attributes={"ome": {"well": {"images": [{"path": "0"}]}}}
        )
        ome_zarr(tmp_path / well / "0", GREY, "yx", [1, 1])
    damage(tmp_path / "A/1")
    assert [scene.name for scene in nd.list_scenes(tmp_path)] == ["A/1", "A/2/0"]
    assert np.array_equal(nd.read_image(tmp_path, series=1).data, GREY)
    with pytest.raises(nd.InputError, match="A/1"):
        nd.read_image(tmp_path, series=0)


@pytest.mark.parametrize(("version", "chunk"), [(2, "1.0"), (3, "c/1/0")])
def test_a_damaged_chunk_names_its_store_also_on_a_worker(tmp_path, version, chunk):
    zarr.create_array(tmp_path / "cut.zarr", data=GREY, chunks=(20, 48), zarr_format=version)
    (tmp_path / "cut.zarr" / chunk).write_bytes(b"damaged")
    data = pickle.loads(pickle.dumps(nd.read_image(tmp_path / "cut.zarr").data))
    assert np.array_equal(data[:20], GREY[:20])
    with pytest.raises(nd.InputError, match=r"cut\.zarr"):
        np.asarray(data)
