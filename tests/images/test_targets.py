"""Cells, plain thresholds, and what must leave the objects as they are."""

import json

import numpy as np
import pytest
import tifffile
from scipy import ndimage
from scipy.spatial import cKDTree
from scores import object_f1
from skimage import data
from skimage.segmentation import expand_labels, find_boundaries
from synthetic_images import discs, nuclei, softened, stained

import napari_density as nd
from napari_density.images.block import Block
from napari_density.images.learned.grid import Grid

IMAGE, TRUTH = nuclei()


def epithelium(shape=(170, 190), width=26):
    rng = np.random.default_rng(0)
    lattice = np.argwhere(np.ones(np.floor_divide(shape, width) + 1)) * width
    seeds = cKDTree(lattice + rng.uniform(-0.3, 0.3, lattice.shape) * width)
    truth = seeds.query(np.moveaxis(np.indices(shape), 0, -1))[1] + 1
    return softened(find_boundaries(truth), 0.08), truth


def cells_with_nuclei():
    image, truth = nuclei((190, 210), 20, 13, closest=1.6)
    cells = expand_labels(truth, 7)
    brightness = np.append(0, np.random.default_rng(0).uniform(0.6, 1, cells.max()))
    return np.stack([200 * softened(brightness[cells], 0.05), image]), cells


@pytest.mark.parametrize("sign", [1, -1])
def test_membranes_alone_give_cells(sign):
    image, truth = epithelium()
    assert object_f1(truth, nd.segment(sign * image, find="cells").labels) > 0.85


def test_cells_of_a_stack_are_parted_above_and_below():
    image, truth = epithelium((66, 66, 66), 22)
    assert object_f1(truth, nd.segment(image, find="cells").labels) > 0.7


def test_each_cell_has_the_id_of_its_nucleus():
    image, truth = cells_with_nuclei()
    result = nd.segment(image, axes="CYX", find="cells", nuclei=1)
    alone = nd.segment(image, axes="CYX", channel=1).labels
    assert object_f1(truth, result.labels) > 0.9
    assert np.array_equal(result.nuclei, alone)
    assert np.array_equal(result.labels[alone > 0], alone[alone > 0])
    assert np.array_equal(
        nd.segment(image, axes="CYX", settings=result.settings).labels, result.labels
    )


def test_cells_in_tiles_and_frames_are_those_of_the_whole():
    image = np.tile(cells_with_nuclei()[0], (1, 1, 3))
    keywords = {"find": "cells", "channel": 0, "nuclei": 1}
    whole = nd.segment(image, axes="CYX", **keywords).labels
    assert object_f1(whole, nd.segment(image, axes="CYX", tile_size=224, **keywords).labels) == 1
    assert (
        object_f1(
            whole, nd.segment(np.stack([image, 2 * image]), axes="TCYX", **keywords).labels[1]
        )
        == 1
    )


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"nuclei": 1}, 'find="cells"'),
        ({"find": "cells", "nuclei": 1, "channel": 1}, "a channel each"),
    ],
)
def test_a_senseless_channel_of_nuclei_is_refused(keywords, cause):
    with pytest.raises(nd.InputError, match=cause):
        nd.segment(np.stack([IMAGE] * 2), axes="CYX", **keywords)


def in_relief(truth):
    """As differential interference contrast shades round cells."""
    depth = np.minimum(ndimage.distance_transform_edt(truth), 9)
    return softened(np.gradient(np.sqrt(depth * (18 - depth)), axis=1), 0.05)


APART = nuclei((190, 210), 24, 22, closest=1.15)[1]


@pytest.mark.parametrize(("image", "truth"), [epithelium(), (in_relief(APART), APART)])
def test_with_nothing_set_an_image_of_cells_gives_its_cells_and_says_so(image, truth):
    result = nd.segment(image)
    assert 'find="cells"' in result.summary and result.settings.resolved["find"] == "cells"
    assert object_f1(truth, result.labels) > 0.85
    assert np.array_equal(result.labels, nd.segment(image, find="cells").labels)
    assert np.array_equal(result.labels, nd.segment(image, settings=result.settings).labels)


def test_clear_nuclei_get_no_note():
    assert nd.segment(IMAGE).notes == ()


def test_an_unsure_result_says_so_and_is_flagged_in_its_folder(tmp_path):
    tifffile.imwrite(tmp_path / "clear.tif", IMAGE)
    tifffile.imwrite(tmp_path / "gravel.tif", data.grass()[:256, :256])
    run = nd.segment_files(tmp_path, tmp_path / "out", diameter=18, polarity="bright")
    assert ["unsure" in flags for flags in run.summary_table["flags"]] == [False, True]
    assert "unsure" in nd.segment(tmp_path / "gravel.tif", diameter=18, polarity="bright").summary


@pytest.mark.parametrize("step", [1, 3])
def test_a_stack_with_no_voxel_size_has_its_plane_step_estimated(step):
    image, truth = nuclei((54 // step, 72, 72), 30, 18, (step, 1, 1), blur=(0.7, 1, 1))
    result = nd.segment(image, axes="ZYX")
    assert result.settings.resolved["plane_step"] == pytest.approx(step, rel=0.3)
    assert ("no voxel size" in result.summary) == (step > 1)
    assert object_f1(truth, result.labels) > 0.85
    assert result.table["volume"].sum() == np.count_nonzero(result.labels)
    assert nd.segment(image, spacing=(step, 1, 1)).settings.resolved["plane_step"] is None


@pytest.mark.parametrize("image", [IMAGE, stained(TRUTH, np.random.default_rng(0))])
def test_a_frame_of_nan_changes_no_label(image):
    widths = [(13, 40), (7, 21)] + [(0, 0)] * (image.ndim - 2)
    framed = nd.segment(np.pad(image.astype(float), widths, constant_values=np.nan)).labels
    assert np.array_equal(framed, np.pad(nd.segment(image).labels, widths[:2]))


def test_the_number_of_threads_changes_no_label():
    found = []
    for threads in (1, 3, None):
        nd.set_threads(threads)
        found.append(nd.segment(IMAGE).labels)
    assert np.array_equal(found[0], found[1])


def test_objects_that_come_and_go_in_a_movie_are_found():
    movie = np.random.default_rng(0).normal(135, 6, (12, *IMAGE.shape))
    movie[6] = IMAGE
    result = nd.segment(movie, axes="TYX")
    assert set(result.table.frame) == {6} and object_f1(TRUTH, result.labels[6]) > 0.9


def test_a_threshold_is_a_plain_one():
    level = 300
    for keywords in ({"threshold": level}, {"threshold": 0.3, "black": 0, "white": 1000}):
        result = nd.segment(IMAGE, **keywords)
        assert np.array_equal(result.labels > 0, level < IMAGE)
        assert "pixels above 300." in result.summary
    dark = nd.segment(2000 - IMAGE, threshold=2000 - level)
    assert np.array_equal(dark.labels > 0, level < IMAGE)
    pair = discs((80, 100), [(40, 35), (40, 62)], 15)
    assert object_f1(pair, nd.segment(softened(pair > 0), threshold=0.5).labels) == 1


@pytest.mark.parametrize(
    ("scale", "threshold", "level"),
    [
        (1, 1, 1),
        (1, 0, 0),
        (1, 1.5, 1.5),
        (1, 0.5, 4),
        (1.0, 0.5, 4),
        (0.1, 0.55, 5.5),
        (1, -1, -1),
    ],
)
def test_a_threshold_is_a_pixel_value_but_for_a_fraction_on_whole_numbers(scale, threshold, level):
    y, x = np.indices((40, 40))
    steps = (10 - np.hypot(y - 20, x - 20)).clip(-2).astype(int)
    found = nd.segment(steps * scale, threshold=threshold, polarity="bright", black=-2 * scale)
    level = -2 + 0.5 * (found.settings.resolved["white"] + 2) if threshold == 0.5 else level
    assert np.array_equal(found.labels > 0, steps > level)


@pytest.mark.parametrize("share", [0.0, 0.3])
def test_the_threshold_of_older_settings_stays_a_share_until_another_is_given(share, tmp_path):
    image = IMAGE + 0.25
    saved = nd.segment(image, threshold=300).settings.with_values({"threshold": share})
    old = saved.model_dump() | {"format_version": 2}
    for part in ("requested", "resolved"):
        del old[part]["threshold_is_share"]
    (path := tmp_path / "old.json").write_text(json.dumps(old))
    black, white = saved.resolved["black"], saved.resolved["white"]
    first = nd.segment(image, settings=path)
    assert np.array_equal(first.labels > 0, image > black + share * (white - black))
    assert np.array_equal(nd.segment(image, settings=first.settings).labels, first.labels)
    assert np.array_equal(nd.segment(image, settings=path, threshold=400).labels > 0, image > 400)


@pytest.mark.parametrize("name", ["diameter", "nucleus_diameter", "spot_diameter"])
def test_a_diameter_far_below_a_pixel_is_refused(name):
    with pytest.raises(nd.InputError, match=f"{name} is 0.02 µm, far below one pixel of 0.5 µm"):
        nd.segment(IMAGE, spacing=0.5, unit="µm", **{name: 0.02})


def test_planes_that_nobody_described_are_said_to_be_taken_for_depth():
    planes = np.stack([IMAGE[:48, :48]] * 5)
    assert "5 planes were taken for depth" in nd.segment(planes).summary
    assert "planes" not in nd.segment(planes, axes="ZYX").summary


def test_a_threshold_that_an_earlier_run_only_estimated_is_not_taken_for_one():
    first = nd.segment(IMAGE)
    saved = first.settings.model_copy(
        update={"resolved": first.settings.resolved | {"threshold": 0.9}}
    )
    assert np.array_equal(nd.segment(IMAGE, settings=saved.reusing("all")).labels, first.labels)


@pytest.mark.parametrize("pixel", [0.5, 1.0, 1.7, 4.0])
def test_resizing_is_a_weighted_mean_by_distance(pixel):
    values = np.random.default_rng(0).random((1, 1, 40, 50), np.float32)
    grid = Grid(Block(values, (1, 1, 1), None, False), pixel, 1)
    working, reach = grid.working(values[0])[0], max(pixel, 1)
    old = np.arange(-10, 100)
    rows, columns = (
        np.maximum(1 - abs(old - ((np.arange(n) + 0.5) * pixel - 0.5)[:, None]) / reach, 0)
        for n in working.shape
    )
    padded = values[0, 0][np.ix_(old.clip(0, 39), old.clip(0, 49))]
    assert np.allclose(
        working, rows @ padded @ columns.T / np.outer(rows.sum(1), columns.sum(1)), atol=1e-5
    )
    places = (np.indices((40, 50)) + 0.5) / pixel - 0.5
    expected = ndimage.map_coordinates(working, places, order=1, mode="nearest")
    assert np.allclose(grid.restored(working[None])[0], expected, atol=1e-5)
