"""The call `segment`: axes, masks, measurements, bad input and saved settings."""

import numpy as np
import pytest
from scipy import ndimage
from scores import object_f1
from skimage.measure import regionprops_table
from synthetic_images import SAMPLES, discs, nuclei, softened

import napari_density as nd
from napari_density.images import tiling
from napari_density.images.segment import margin, weigh_image
from napari_density.model import memory
from napari_density.model.picture import guess_axes

IMAGE, TRUTH = nuclei()


@pytest.fixture(scope="module")
def plain():
    return nd.segment(IMAGE)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((9, 9), "YX"),
        ((9, 3), "YX"),
        ((9, 9, 3), "YXS"),
        ((9, 9, 4), "YXS"),
        ((5, 9, 9), "ZYX"),
        ((5, 9, 9, 3), "ZYXS"),
        ((1, 1, 9, 9), "TZYX"),
        ((1, 9, 9, 3), "ZYXS"),
        ((1, 5, 9, 9), "TZYX"),
    ],
)
def test_unnamed_axes_follow_the_stated_rule(shape, axes):
    assert guess_axes(shape) == axes


@pytest.mark.parametrize(
    ("index", "axes"),
    [
        (np.s_[None], None),
        (np.s_[..., None], None),
        (np.s_[None, None], None),
        (np.s_[:, None], "ZYX"),
        (np.s_[None, None, None], "TCZYX"),
    ],
)
def test_axes_of_length_one_change_nothing(plain, index, axes):
    result = nd.segment(IMAGE[index], axes=axes)
    assert np.array_equal(result.labels.squeeze(), plain.labels)
    assert result.labels.ndim == len(result.axes)
    assert result.table.area.equals(plain.table.area)


def test_labels_keep_the_images_order_of_axes(plain):
    result = nd.segment(IMAGE.T, axes="XY", spacing=(1, 1))
    assert np.array_equal(result.labels, plain.labels.T)


def test_a_time_lapse_has_ids_unique_across_bleaching_and_empty_frames():
    later, later_truth = nuclei(seed=1)
    empty = np.random.default_rng(0).normal(120, 4, IMAGE.shape)
    result = nd.segment(np.stack([IMAGE, empty, 100 + (later - 100) / 8]), axes="TYX")
    assert object_f1(TRUTH, result.labels[0]) > 0.9
    assert not result.labels[1].any()
    assert object_f1(later_truth, result.labels[2]) > 0.9
    assert result.table.label.tolist() == list(range(1, result.labels.max() + 1))
    for frame, rows in result.table.groupby("frame"):
        assert set(rows.label) == set(np.unique(result.labels[frame])) - {0}


def test_one_channel_is_segmented_and_all_are_measured(plain):
    image = nd.Picture(np.stack([np.full_like(IMAGE, 7), IMAGE]), "CYX", None, None, ("a", "DAPI"))
    for channel in (1, np.int64(1), "dapi"):
        result = nd.segment(image, channel=channel)
        assert np.array_equal(result.labels, plain.labels)
    assert (result.table.mean_intensity_a == 7).all()
    assert result.table.total_intensity_DAPI.equals(plain.table.total_intensity)


def test_an_opaque_alpha_beside_grey_is_no_channel():
    with_alpha = nd.segment(np.dstack([IMAGE, np.ones_like(IMAGE)]), axes="YXS")
    assert with_alpha.table.equals(nd.segment(IMAGE).table)


def test_a_fourth_sample_that_varies_is_a_channel():
    rgba = np.dstack([np.zeros_like(IMAGE)] * 3 + [IMAGE])
    result = nd.segment(rgba)
    assert object_f1(TRUTH, result.labels) > 0.9
    assert "mean_intensity_fourth" in result.table


@pytest.mark.parametrize("spacing", [(0.5, 0.5), (1.0, 0.5, 0.5)])
def test_measurements_equal_scikit_images_in_the_given_unit(spacing):
    image = IMAGE if len(spacing) == 2 else nuclei((16, 48, 48), 8, 7, spacing)[0]
    result = nd.segment(image, spacing=spacing, unit="um")
    wanted = ["label", "centroid", "area", "equivalent_diameter_area", "intensity_mean"]
    expected = regionprops_table(result.labels, image, wanted, spacing=spacing)
    assert result.n_clusters > 5
    assert np.allclose(
        result.table.loc[:, :"equivalent_diameter"].join(result.table.mean_intensity).T,
        list(expected.values()),
    )
    totals = ndimage.sum_labels(image, result.labels, result.table.label)
    assert np.array_equal(result.table.total_intensity, totals)
    size, unit = ("area", "µm²") if len(spacing) == 2 else ("volume", "µm³")
    assert (result.units[size], result.units["centroid_x"]) == (unit, "µm")


def test_a_mask_confines_the_labels_and_the_estimates():
    image, mask = IMAGE.astype(float), np.ones(IMAGE.shape, np.uint8)
    mask[:, 100:] = 0
    image[discs(image.shape, [(80, 150)], 24) > 0] = 1e4
    result = nd.segment(image, mask=mask)
    assert not result.labels[:, 100:].any()
    assert object_f1(TRUTH * mask, result.labels) > 0.85
    cut = np.unique(result.labels[:, 99])[1:]
    assert len(cut) and result.table.set_index("label").touches_border[cut].all()
    assert nd.segment(image, mask=0 * mask).n_clusters == 0


def test_invalid_pixels_are_counted_as_noise_and_shift_nothing(plain):
    image = IMAGE.astype(np.float32)
    spots = np.random.default_rng(0).choice(image.size, 90, replace=False)
    image.ravel()[spots] = np.tile([np.nan, np.inf, -np.inf], 30)
    before = image.copy()
    result = nd.segment(image)
    assert result.invalid == 90 and "90 NaN" in result.summary
    assert not result.labels.ravel()[spots].any()
    assert object_f1(plain.labels, result.labels) == 1
    assert np.isfinite(result.table.mean_intensity).all()
    assert np.array_equal(image, before, equal_nan=True)


@pytest.mark.parametrize("method", ["meanshift", "dbscan", "hdbscan", "dwgdpc"])
@pytest.mark.parametrize(
    "image", [np.zeros((30, 30)), np.full((4, 9, 9), 255), np.full((9, 9), np.nan), [[5]]]
)
def test_a_flat_image_has_no_objects_and_the_usual_columns(method, image):
    result = nd.segment(image, method)
    assert not result.labels.any() and result.labels.shape == np.shape(image)
    assert result.table.empty and "equivalent_diameter" in result.table


@pytest.mark.parametrize("find", ["objects", "regions"])
@pytest.mark.parametrize("diameter", [None, 0.1, 5, 1e9])
@pytest.mark.parametrize("shape", [(1, 40), (40, 1), (2, 2), (3, 50), (2, 5, 5), (30, 30)])
def test_tiny_images_and_absurd_sizes_give_a_table_that_matches(shape, diameter, find):
    image = np.random.default_rng(0).random(shape) > 0.5
    result = nd.segment(image, axes="ZYX"[-len(shape) :], diameter=diameter, find=find)
    assert result.table.label.tolist() == sorted(set(np.unique(result.labels)) - {0})


def test_ids_do_not_wrap_past_65535():
    spot = np.zeros((6, 6), np.uint8)
    spot[1:4, 1:4] = 200
    result = nd.segment(np.tile(spot, (257, 257)))
    assert result.labels.max() == result.n_clusters == 257**2


@pytest.mark.parametrize(
    ("image", "arguments", "cause"),
    [
        (np.zeros((0, 5)), {}, "empty"),
        (np.zeros(5), {}, "at least 2 axes"),
        (np.zeros((2, 5, 9, 9)), {}, "Name its axes"),
        (np.zeros((5, 5), complex), {}, "complex"),
        ([[1, 2], [3]], {}, "differ in length"),
        ("no-such-file.tif", {}, "no file"),
        (IMAGE, {"axes": "ZYX"}, "names 3 axes"),
        (IMAGE, {"axes": "XX"}, "at most once"),
        (IMAGE, {"spacing": (1, 2, 3)}, "one size for each"),
        (IMAGE, {"spacing": (1, 0)}, "above 0"),
        (IMAGE, {"diameter": -1}, "diameter"),
        (IMAGE, {"channel": 2}, "no channel 2"),
        (IMAGE, {"stain": "dab"}, "RGB"),
        (IMAGE, {"mask": np.ones((3, 3))}, "mask has shape"),
        (IMAGE, {"black": 5, "white": 5}, "white level"),
        (IMAGE, {"diamter": 5}, "no parameter 'diamter'"),
    ],
)
def test_bad_input_is_refused_with_its_cause(image, arguments, cause):
    with pytest.raises(nd.InputError, match=cause):
        nd.segment(image, **arguments)


def test_work_that_cannot_fit_or_be_tiled_is_refused_with_the_estimate(monkeypatch):
    for module in (memory, tiling):
        monkeypatch.setattr(module, "available_memory", lambda: 2**27)
    with pytest.raises(nd.InputError, match=r"needs about 0\.\d GiB.*HDBSCAN cannot work tile"):
        nd.segment(np.tile(IMAGE, (8, 8)), "hdbscan")


def test_progress_rises_to_one_and_can_cancel_at_any_step():
    shares = []
    nd.segment(IMAGE, progress=lambda share, _: shares.append(share))
    assert shares == sorted(shares) and shares[-1] == 1
    for stop in (0.1, 0.5, 0.9):
        with pytest.raises(nd.Cancelled):
            nd.segment(IMAGE, progress=lambda share, _, stop=stop: share < stop)


@pytest.mark.parametrize("method", ["meanshift", "dbscan", "hdbscan", "dwgdpc"])
@pytest.mark.parametrize("find", ["objects", "regions"])
def test_saved_settings_repeat_the_labels(tmp_path, method, find):
    first = nd.segment(IMAGE[:90, :90], method, find=find)
    first.settings.save(tmp_path / "settings.json")
    again = nd.segment(IMAGE[:90, :90], settings=tmp_path / "settings.json")
    assert np.array_equal(again.labels, first.labels)
    assert again.settings == first.settings


def test_settings_keep_sizes_and_take_levels_afresh_unless_frozen(plain):
    other = 100 + (nuclei(diameter=22, seed=3)[0] - 100) / 10
    sizes, frozen, free = (
        nd.segment(other, settings=plain.settings.reusing(reuse)).settings.resolved
        for reuse in ("sizes", "all", "requested")
    )
    first = plain.settings.resolved
    assert sizes["diameter"] == frozen["diameter"] == first["diameter"] < free["diameter"]
    assert sizes["white"] == free["white"] < frozen["white"] == first["white"]


@pytest.mark.parametrize("method", [nd.MeanShift(), nd.DBSCAN(), nd.DBSCAN(1.5, 14)])
def test_settings_rescale_to_another_pixel_size_and_say_so(method):
    first = nd.segment(IMAGE, method, spacing=0.5, unit="µm")
    finer = ndimage.zoom(IMAGE, 2, order=1, grid_mode=True, mode="nearest")
    again = nd.segment(finer, settings=first.settings, spacing=250, unit="nm")
    assert first.n_clusters > 15
    assert object_f1(first.labels.repeat(2, 0).repeat(2, 1), again.labels) >= 0.95
    assert "pixels of 500 × 500 nm" in again.summary
    if method == nd.DBSCAN(1.5, 14):
        assert again.settings.resolved["min_samples"] == round(14 * 113 / 29)


def test_pixels_never_pass_for_micrometres(plain):
    with pytest.raises(nd.InputError, match="pixels cannot be used on data in µm"):
        nd.segment(IMAGE, settings=plain.settings, spacing=0.5, unit="µm")


def test_a_new_diameter_renews_what_followed_from_the_saved_one(plain):
    changed = nd.segment(IMAGE, settings=plain.settings, diameter=30).settings
    assert changed.resolved == nd.segment(IMAGE, diameter=30).settings.resolved


def test_a_padded_crop_under_the_full_estimates_shows_the_full_result():
    image = nuclei((340, 340), 160, 12)[0]
    settings = nd.estimate_settings(image)
    pad, middle = int(margin(settings)), np.s_[130:190, 130:190]
    crop = image[130 - pad : 190 + pad, 130 - pad : 190 + pad]
    extent = (slice(0, 1), *[slice(pad - 130, 340 + pad - 130)] * 2)
    preview = nd.segment(crop, settings=settings, splitting=0.7, extent=extent)
    preview = preview.labels[pad:-pad, pad:-pad]
    full = nd.segment(image, splitting=0.7).labels[middle]
    assert crop.size < image.size / 2
    assert np.array_equal(preview > 0, full > 0) and object_f1(full, preview) == 1


def test_weighted_pixels_are_the_points_that_the_method_clusters():
    truth = discs((60, 90), [(30, 20), (30, 65)], 10)
    pixels = weigh_image(softened(truth > 0), "dbscan", spacing=0.5)
    assert np.array_equal(pixels.coordinates, np.argwhere(pixels.lattice[0]) * 0.5)
    assert 0.9 < pixels.weights.max() < 1.3
    clusters = pixels.paint(pixels.method.fit(pixels.coordinates, pixels.weights).labels)[0]
    assert clusters.max() == 2 and np.array_equal(clusters[clusters > 0], truth[clusters > 0])


@pytest.mark.parametrize(("channel", "kept"), [("a", True), (0, True), ("b", False)])
def test_saved_sizes_hold_for_their_own_channel_however_it_is_named(channel, kept):
    small = nd.read_image(SAMPLES / "nuclei_2d.tif").data[:256, :256]
    large = small[:128, :128].repeat(2, 0).repeat(2, 1)
    tuned = nd.segment(
        nd.Picture(np.stack([small] * 2), "CYX", None, None, ("a", "b")), channel="a"
    )
    other = nd.Picture(np.stack([large] * 2), "CYX", None, None, ("a", "b"))
    diameter = nd.segment(other, settings=tuned.settings, channel=channel).settings.resolved[
        "diameter"
    ]
    assert (diameter == tuned.settings.resolved["diameter"]) == kept


def test_settings_without_a_unit_pass_for_micrometres_only_on_the_very_same_pixel_size():
    in_um = nd.Picture(IMAGE, "YX", (0.325, 0.325), "µm")
    in_pixels, scaled = nd.segment(IMAGE), nd.segment(IMAGE, spacing=0.325)
    assert np.array_equal(nd.segment(in_um, settings=scaled.settings).labels, scaled.labels)
    with pytest.raises(nd.InputError, match="unit='px'"):
        nd.segment(in_um, settings=in_pixels.settings)
    with pytest.raises(nd.InputError, match="cannot be used"):
        nd.segment(IMAGE, spacing=1, unit="um", settings=in_pixels.settings)
    assert nd.segment(in_um, unit="px", settings=in_pixels.settings).table.equals(in_pixels.table)


@pytest.mark.parametrize("sigma", [0.6, 0.7, 0.8, 1.0])
def test_settings_repeat_a_run_on_spots_hardly_wider_than_a_hot_pixel(sigma):
    rng = np.random.default_rng(0)
    spots = ndimage.gaussian_filter(1.0 * (rng.random((96, 96)) < 0.004), sigma)
    spots = spots / spots.max() + rng.normal(0, 0.02, spots.shape)
    first = nd.segment(spots)
    assert first.n_clusters > 20
    assert nd.segment(spots, settings=first.settings).settings == first.settings
