"""What a file says of its axes and lengths is used, and what it does not say is not made up."""

import numpy as np
import pytest
import tifffile
import zarr
from instrument_files import write_ome_set
from made_up import discs
from PIL import Image

import napari_density as nd
from napari_density.images.files import open_image, read_pixels
from napari_density.images.files.labels import write_label_tiff
from napari_density.images.files.ome_zarr import write_label_store
from napari_density.model.picture import as_picture
from napari_density.model.units import canonical_unit, conversion

STACK = np.random.default_rng(0).integers(0, 4096, (6, 20, 24)).astype(np.uint16)


@pytest.mark.parametrize(
    ("description", "per_unit", "unit", "expected"),
    [
        ("ImageJ=1.54f\nunit=um\n", 40_000, "CENTIMETER", (0.25, "µm")),
        ("ImageJ=1.54f\nunit=cm\n", 40, "CENTIMETER", (0.025, "cm")),
        ("ImageJ=1.54f\nunit=um\n", 4, "INCH", (0.25, "µm")),
        (None, 20_000, "CENTIMETER", (0.5, "µm")),
        (None, 50_800, "INCH", (0.5, "µm")),
        (None, 118, "CENTIMETER", (1, None)),
        (None, 600, "INCH", (1, None)),
        ("Aperio Image Library\n24x20|MPP = 0.2525", 1, "NONE", (0.2525, "µm")),
    ],
)
def test_tiff_resolutions_count_unless_they_are_a_printers(
    tmp_path, description, per_unit, unit, expected
):
    tags = {"resolution": (per_unit, per_unit), "resolutionunit": unit, "description": description}
    tifffile.imwrite(tmp_path / "a.tif", STACK[0], metadata=None, **tags)
    image = nd.read_image(tmp_path / "a.tif")
    assert (image.spacing, image.unit) == (pytest.approx([expected[0]] * 2), expected[1])


@pytest.mark.parametrize("name", ["a.ome.tf2", "a.QPTIFF", "a.001", "a", "a.png"])
def test_a_tiff_is_known_by_its_content(tmp_path, name):
    metadata = {"axes": "CYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite(tmp_path / name, STACK, ome=True, metadata=metadata)
    image = nd.read_image(tmp_path / name)
    assert (image.axes, image.spacing) == ("CYX", (0.5, 0.5))


@pytest.mark.parametrize("description", ["each", "companion"])
def test_any_file_of_an_ome_set_gives_its_whole_image(tmp_path, description):
    write_ome_set(tmp_path, [STACK[:3], STACK[3:]], description)
    image = nd.read_image(tmp_path / "w1_c2.ome.tif")
    assert (image.axes, image.spacing) == ("CYX", (0.5, 0.5))
    assert np.array_equal(image.data, STACK[3:])
    assert np.array_equal(open_image(tmp_path / "w1_c0.ome.tif").data[1, 5:], STACK[4, 5:])
    (tmp_path / "w1_c1.ome.tif").unlink()
    with pytest.raises(nd.InputError, match="lacks some of the planes"):
        nd.read_image(tmp_path / "w1_c2.ome.tif")


def test_a_missing_companion_is_named(tmp_path):
    (write_ome_set(tmp_path, [STACK], "companion") / "set.companion.ome").unlink()
    with pytest.raises(nd.InputError, match=r"set\.companion\.ome, which is missing"):
        nd.read_image(tmp_path / "w0_c0.ome.tif")


def without_z_step(folder, kind):
    if kind == "ome":
        metadata = {"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
        tifffile.imwrite(folder / "a.ome.tif", STACK, metadata=metadata)
    elif kind == "plain":
        tifffile.imwrite(folder / "a.tif", STACK, resolution=(2e4, 2e4), resolutionunit=3)
    else:
        axes = [{"name": "z", "type": "space"}]
        axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
        scale = [{"type": "scale", "scale": [1, 0.5, 0.5]}]
        pyramid = {"axes": axes, "datasets": [{"path": "0", "coordinateTransformations": scale}]}
        group = zarr.create_group(folder / "a.zarr", attributes={"multiscales": [pyramid]})
        group.create_array("0", data=STACK)
    return next(folder.iterdir())


@pytest.mark.parametrize("kind", ["ome", "plain", "zarr"])
def test_a_z_step_that_is_not_given_is_asked_for(tmp_path, kind):
    path = without_z_step(tmp_path, kind)
    with pytest.raises(nd.InputError, match="z step is not given"):
        nd.segment(path)
    image = nd.read_image(path)
    assert as_picture(image, spacing=(2, 0.5, 0.5)).spacing == (2, 0.5, 0.5)
    assert as_picture(image, unit="px").spacing == (1, 1, 1)
    assert as_picture(image, "TYX").spacing == (0.5, 0.5)


def test_frames_renamed_to_planes_get_no_z_step():
    movie = nd.Picture(STACK, "TYX", (0.5, 0.5), "µm")
    with pytest.raises(nd.InputError, match="z step is not given"):
        as_picture(movie, "ZYX")


@pytest.mark.parametrize("planes", [STACK[:2], STACK[:3], np.dstack(STACK[:2])])
def test_a_few_unnamed_planes_are_not_taken_for_depth(tmp_path, planes):
    np.save(tmp_path / "a.npy", planes)
    tifffile.imwrite(tmp_path / "a.tif", planes, photometric="minisblack")
    for image in (planes, tmp_path / "a.npy", tmp_path / "a.tif"):
        with pytest.raises(nd.InputError, match="could be channels, time or depth"):
            nd.segment(image)
    assert as_picture(planes, spacing=(2, 1, 1)).axes == "ZYX"


@pytest.mark.parametrize(("name", "first_id"), [("a.tif", 0), ("a.tif", 70_000), ("a.zarr", 0)])
def test_labels_keep_the_origin_and_time_step(tmp_path, name, first_id):
    labels = STACK.reshape(2, 3, 20, 24).astype(np.int32) + first_id
    placed = nd.Picture(labels, "TZYX", (2, 0.5, 0.25), "µm", origin=(4, -30, 12.5), time_step=90)
    if name == "a.tif":
        write_label_tiff(placed, tmp_path / name)
    else:
        write_label_store(placed, tmp_path / name, labels.dtype)
    read = nd.read_image(tmp_path / name)
    assert (read.spacing, read.origin, read.time_step) == (placed.spacing, placed.origin, 90)
    assert read.data.dtype != np.uint32 and np.array_equal(read.data, labels)


def test_a_folder_run_keeps_imagejs_origin_and_its_interval_in_minutes(tmp_path):
    tags = {"axes": "TYX", "unit": "um", "xorigin": -40, "finterval": 2, "tunit": "min"}
    movie = np.stack([discs(48)[0]] * 2)
    tifffile.imwrite(tmp_path / "a.tif", movie, imagej=True, resolution=(2, 2), metadata=tags)
    nd.segment_files(tmp_path / "a.tif", tmp_path)
    labels = nd.read_image(tmp_path / "a_labels.tif")
    assert (labels.origin, labels.time_step) == ((0, 20), 120)


def test_labels_with_a_palette_give_their_ids(tmp_path):
    labels = Image.fromarray(discs()[1].astype(np.uint8))
    labels.putpalette(list(range(256)) * 3)
    labels.save(tmp_path / "a.png")
    assert np.array_equal(read_pixels(tmp_path / "a.png"), discs()[1])


def test_the_size_of_a_png_is_limited_by_memory_alone(tmp_path, monkeypatch):
    Image.new("L", (6000, 6000)).save(tmp_path / "a.png")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert nd.read_image(tmp_path / "a.png").data.shape == (6000, 6000)
    monkeypatch.setattr("napari_density.model.memory.available_memory", lambda: 2**20)
    with pytest.raises(nd.InputError, match=r"6,000 × 6,000 pixels.*tiled TIFF"):
        nd.read_image(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("spellings", "symbol"),
    [
        (["um", "µm", "μm", "UM", "Microns", "micrometre", "micrometers"], "µm"),
        (["NM", "nanometer"], "nm"),
        (["MM", "millimetres"], "mm"),
        (["pm", "picometer"], "pm"),
        (["Å", "å", "angstrom"], "Å"),
        (["px", "Pixels", "", None], None),
        (["au"], "au"),
    ],
)
def test_units_are_known_however_they_are_spelled(spellings, symbol):
    assert set(map(canonical_unit, spellings)) == {symbol}
    assert conversion("um", "nm") == 1000
