import pickle
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from instrument_files import lif_image, write_czi, write_czi_planes, write_lif, write_lif_project

import napari_density as nd
from napari_density.images.files import open_image
from napari_density.images.files.stored import LazyArray

FIELD = np.random.default_rng(0).integers(1, 4096, (2, 50, 70)).astype(np.uint16)
LEICA = "LeicaLASX_wavelength-sweep_example.lif"


@pytest.mark.parametrize(
    ("name", "series", "axes", "shape", "spacing", "seconds", "second_channel"),
    [
        ("example-multichannel.nd2", None, "CYX", (4, 256, 256), [0.32339] * 2, None, "DAPI"),
        ("example-timelapse.nd2", None, "TYX", (53, 64, 64), [0.325] * 2, 0.50016, None),
        (
            *("CD_s_1_t_3_c_2_z_5.czi", None, "TCZYX", (3, 2, 5, 170, 240)),
            *([0.32, 0.090577, 0.090577], 60.075, "LED470"),
        ),
        ("RGB-8bit.czi", None, "YXS", (624, 924, 3), [1.08333] * 2, None, "green"),
        (LEICA, 1, "CYX", (15, 64, 64), [0.104814] * 2, None, "495 nm"),
        (LEICA, 2, "TCZYX", (2, 10, 11, 64, 64), [0.5002, 0.104814, 0.104814], 80.91, "555 nm"),
    ],
)
def test_files_of_microscopes_are_read_with_their_calibration(
    reference_data, name, series, axes, shape, spacing, seconds, second_channel
):
    image = nd.read_image(reference_data / "instruments" / name, series=series)
    assert (image.axes, image.data.shape, image.unit) == (axes, shape, "µm")
    assert image.spacing == pytest.approx(spacing, rel=1e-4)
    assert image.time_step == (seconds and pytest.approx(seconds, rel=1e-4))
    assert (*image.channel_names, None)[1] == second_channel


def test_pixels_are_those_that_the_libraries_read_whole(reference_data):
    import liffile
    import nd2

    folder = reference_data / "instruments"
    for path in folder.glob("*.nd2"):
        assert np.array_equal(nd.read_image(path).data, nd2.imread(path))
    whole = liffile.imread(folder / LEICA, image=2)
    assert np.array_equal(nd.read_image(folder / LEICA, series=2).data, whole)


@pytest.mark.parametrize("name", ["example-timelapse.nd2", "RGB-8bit.czi", LEICA])
def test_a_cut_off_file_of_a_microscope_is_refused(reference_data, tmp_path, name):
    content = (reference_data / "instruments" / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) // 2])
    with pytest.raises(nd.InputError, match="Check that it is complete"):
        nd.read_image(tmp_path / name, series=2 * (name == LEICA))


def test_a_czi_mosaic_is_stitched_and_its_scenes_stay_apart(tmp_path):
    mosaic = [((-20, 5), FIELD[..., :40]), ((10, 5), FIELD[..., 30:])]
    path = write_czi(tmp_path / "a.czi", [mosaic, [((0, 10), FIELD[::-1, :20, :30])]])
    with pytest.raises(nd.InputError, match="2 separate images"):
        nd.read_image(path)
    first, second = (nd.read_image(path, series=each.series) for each in nd.list_scenes(path))
    assert np.array_equal(first.data, FIELD) and np.array_equal(second.data, FIELD[::-1, :20, :30])
    assert (first.channel_names, first.spacing) == (("GFP", "DAPI"), pytest.approx((0.2, 0.2)))
    lazy = pickle.loads(pickle.dumps(open_image(path, 0).data))
    assert np.array_equal(lazy[1, 3:40:2, 25:50], FIELD[1, 3:40:2, 25:50])


def test_the_scenes_of_a_czi_plate_are_named_by_their_wells(tmp_path, monkeypatch):
    path = write_czi(tmp_path / "a.czi", [[((0, 0), FIELD)], [((500, 0), FIELD)]])
    scenes = "".join(
        f'<Scene Index="{index}" Name="{name}"><Shape Name="{well}"/></Scene>'
        for index, (name, well) in enumerate([("P1", "B2"), ("B3", "B3")])
    )
    for tag in ["Scenes", "S", "Dimensions", "Image", "Information", "Metadata", "ImageDocument"]:
        scenes = f"<{tag}>{scenes}</{tag}>"
    monkeypatch.setattr("pylibCZIrw.czi.CziReader.raw_metadata", scenes)
    assert [scene.name for scene in nd.list_scenes(path)] == ["B2 P1", "B3"]


def test_czi_colours_come_out_as_rgb(tmp_path):
    blue_green_red = np.full((8, 8, 3), (10, 20, 30), np.uint8)
    image = nd.read_image(write_czi(tmp_path / "a.czi", [[((0, 0), [blue_green_red])]]))
    assert image.is_rgb and image.data[0, 0].tolist() == [30, 20, 10]


def test_a_missing_czi_library_is_named(tmp_path, monkeypatch):
    path = write_czi(tmp_path / "a.czi", [[((0, 0), FIELD)]])
    monkeypatch.delitem(sys.modules, "napari_density.images.files.czi", raising=False)
    monkeypatch.setitem(sys.modules, "pylibCZIrw.czi", None)
    with pytest.raises(nd.InputError, match=r"napari-density\[czi\]"):
        nd.read_image(path)


@pytest.mark.parametrize(
    ("flags", "stage"),
    [
        ("", lambda x, y: (x + 900, y)),
        ('FlipX="1"', lambda x, y: (-x, y)),
        ('FlipY="1" SwapXY="1"', lambda x, y: (-y, x)),
    ],
)
def test_lif_tiles_lie_at_their_stage_positions(tmp_path, flags, stage):
    corners = [(0, 0), (30, 0), (30, 20), (0, 20)]
    tiles = np.stack([FIELD[0, y : y + 30, x : x + 40] for x, y in corners])
    path = write_lif(tmp_path / "a.lif", tiles, [stage(*each) for each in corners], flags)
    image = nd.read_image(path)
    assert np.array_equal(image.data, FIELD[0]) and image.channel_names == ("DAPI",)
    assert np.array_equal(open_image(path).data[25:45, 35:], FIELD[0, 25:45, 35:])


def test_lif_positions_far_apart_are_scenes(tmp_path):
    path = write_lif(tmp_path / "a.lif", FIELD, [(0, 0), (9000, 0)])
    assert [scene.name for scene in nd.list_scenes(path)] == ["scan M1", "scan M2"]
    assert np.array_equal(nd.read_image(path, series=1).data, FIELD[1])


@pytest.mark.parametrize("order", ["ZCYX", "YCZX", "CYZX", "ZYCX", "YTCX", "ZCXY"])
def test_a_lif_voxel_keeps_its_place_in_any_order_of_scanning(tmp_path, order):
    pixels = np.arange(3 * 4 * 5 * 6, dtype=np.uint16).reshape(3, 4, 5, 6)
    path = write_lif_project(tmp_path / "a.lif", lif_image("scan", order, pixels))
    image = open_image(path)
    expected = pixels.transpose([order.index(axis) for axis in image.axes])
    assert np.array_equal(image.data, expected)
    assert np.array_equal(image.data[1:, 1, 1:3, 2:], expected[1:, 1, 1:3, 2:])


@pytest.mark.parametrize(("tags", "step"), [([3, 2, 1], -1), ([1, 2, 3], 1)])
def test_lif_colours_are_rgb_without_the_padding_of_their_rows(tmp_path, tags, step):
    pixels = np.arange(5 * 8 * 3, dtype=np.uint8).reshape(5, 8, 3)[:, :7]
    image = nd.read_image(
        write_lif_project(tmp_path / "a.lif", lif_image("a", "YXC", pixels, tags))
    )
    assert image.is_rgb and np.array_equal(image.data, pixels[..., ::step])


def test_lif_images_of_one_name_are_all_there(tmp_path):
    images = [lif_image("cell", "YX", plane) for plane in FIELD]
    path = write_lif_project(tmp_path / "a.lif", *images)
    assert [scene.name for scene in nd.list_scenes(path)] == ["cell", "cell 2"]
    assert np.array_equal([nd.read_image(path, series=n).data for n in range(2)], FIELD)


def test_a_lif_image_that_cannot_be_read_fails_alone(tmp_path, needs_napari):
    from napari_density.layers.reader import read_scenes

    xml, content = lif_image("mixed", "CYX", FIELD)
    mixed = xml.replace('Resolution="16"', 'Resolution="8"', 1), content
    line, good = lif_image("line", "TX", FIELD[0]), lif_image("good", "YX", FIELD[1])
    stopped = lif_image("stopped", "ZYX", FIELD)[0], FIELD[0].tobytes()
    path = write_lif_project(tmp_path / "a.lif", mixed, line, stopped, good)
    assert [scene.name for scene in nd.list_scenes(path)] == ["mixed", "line", "stopped", "good"]
    for series in range(3):
        with pytest.raises(nd.InputError, match=r"a\.lif"):
            nd.read_image(path, series=series)
    ((data, keywords, _),) = read_scenes(str(path))
    assert np.array_equal(data.compute(), FIELD[1]) and keywords["visible"]
    with pytest.raises(nd.InputError, match="no XY plane"):
        read_scenes(str(write_lif_project(tmp_path / "b.lif", line, line)))


@pytest.mark.parametrize("axis", "TZC")
def test_each_czi_scene_has_its_own_planes_wherever_they_start(tmp_path, axis):
    recorded = {0: [2, 3, 4, 5], 2: [3, 4]}
    planes = [(scene, {axis: i}, 10 * scene + i) for scene in recorded for i in recorded[scene]]
    path = write_czi_planes(tmp_path / "a.czi", planes)
    first, second = (nd.read_image(path, series=each.series) for each in nd.list_scenes(path))
    assert (first.data[:, 0, 0].tolist(), second.data[:, 0, 0].tolist()) == ([2, 3, 4, 5], [23, 24])
    assert second.channel_names == (("dye 3", "dye 4") if axis == "C" else ("0",))


def test_a_czi_stack_of_every_other_plane_has_twice_the_step(tmp_path):
    image = nd.read_image(
        write_czi_planes(tmp_path / "a.czi", [(0, {"Z": z}, z) for z in (1, 3, 5)])
    )
    assert image.data[:, 0, 0].tolist() == [1, 3, 5] and image.spacing[0] == pytest.approx(1)


def test_a_czi_movie_that_was_stopped_keeps_its_whole_stacks(tmp_path):
    planes = [(0, {"T": n // 3, "Z": n % 3}, n + 1) for n in range(7)]
    image = nd.read_image(write_czi_planes(tmp_path / "a.czi", planes))
    assert image.data[..., 0, 0].tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.filterwarnings("ignore:Failed to load frame times")
def test_an_nd2_movie_without_frame_times_keeps_its_pixel_size(reference_data, tmp_path):
    source = reference_data / "instruments" / "example-timelapse.nd2"
    (path := tmp_path / "a.nd2").write_bytes(
        source.read_bytes().replace(b"AcqTimesCache!", b"SomethingElse!")
    )
    image = nd.read_image(path)
    assert (image.n_frames, image.time_step, image.spacing) == (
        53,
        None,
        pytest.approx((0.325,) * 2),
    )


@given(st.lists(st.slices(50) | st.integers(-2, 1), max_size=3), st.booleans())
def test_a_lazy_array_is_sliced_as_numpy_would(tmp_path_factory, index, from_the_end):
    lazy = LazyArray(tmp_path_factory.getbasetemp(), FIELD.shape, FIELD.dtype, FIELD.__getitem__)
    index = (..., *index) if from_the_end else tuple(index)
    assert np.array_equal(lazy[index], FIELD[index])
