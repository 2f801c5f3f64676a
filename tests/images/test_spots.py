"""Foci and FISH spots, against the local noise."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import cKDTree
from synthetic_images import SAMPLES, discs

import napari_density as nd


def field(shape=(200, 240), count=60, sigma=1.4, snr=5.0, seed=0):
    """Counts on an uneven haze, with each spot's peak `snr` times the noise under it."""
    rng = np.random.default_rng(seed)
    haze = ndimage.gaussian_filter(rng.normal(size=shape), 18, mode="wrap")
    haze = 150 * np.exp(0.5 * haze / haze.std())
    places = rng.uniform(3, np.subtract(shape, 4), (count, len(shape)))
    places = np.delete(places, [j for _, j in cKDTree(places).query_pairs(5 * np.max(sigma))], 0)
    light, pixels = haze.copy(), np.moveaxis(np.indices(shape), 0, -1)
    for place in places:
        bump = np.exp(-(((pixels - place) / sigma) ** 2).sum(-1) / 2)
        light += snr * np.sqrt(haze[*place.astype(int)]) * bump
    return rng.poisson(light), places


def f1(result, places):
    found = result.table.filter(like="centroid_").to_numpy() / result.spacing
    hits = (cKDTree(found).query(places)[0] < 2.5).sum() if len(found) else 0
    return 2 * hits / (len(found) + len(places))


@pytest.mark.parametrize("sigma", [1.1, 1.5, 2.5])
def test_faint_spots_on_an_uneven_haze_are_found(sigma):
    image, places = field(sigma=sigma)
    assert f1(nd.segment(image, find="spots"), places) >= 0.95


@pytest.mark.parametrize("diameter", [None, 4])
def test_spots_that_drown_in_the_noise_get_a_notice_and_clear_ones_none(diameter):
    for snr, is_lost in ((1.8, True), (6, False)):
        image, places = field(count=200, snr=snr)
        result = nd.segment(image, find="spots", diameter=diameter)
        assert (f1(result, places) < 0.4) == ("unsure" in result.summary) == is_lost


@pytest.mark.parametrize("method", ["dbscan", "hdbscan", "dwgdpc"])
def test_every_main_method_finds_them(method):
    image, places = field()
    assert f1(nd.segment(image, method, find="spots"), places) >= 0.95


def test_spots_in_a_stack_are_counted_once():
    image, places = field((20, 80, 80), 40, np.array([1.2, 1.4, 1.4]))
    assert f1(nd.segment(image, find="spots", spacing=(0.3, 0.1, 0.1)), places) >= 0.95


@pytest.mark.parametrize("kind", ["haze", "smooth", "hot", "nuclei", "stack", "padded", "sparse"])
def test_a_field_without_spots_gives_none(kind):
    rng, haze = np.random.default_rng(1), field(count=0)[0]
    nuclei = discs(haze.shape, [(60, 60), (70, 110), (150, 170)], 25) > 0
    image = {
        "haze": haze,
        "smooth": ndimage.gaussian_filter(rng.normal(size=haze.shape), 1.2),
        "hot": haze + 5000 * (rng.random(haze.shape) < 0.001),
        "nuclei": rng.poisson(20 + 900 * ndimage.gaussian_filter(1.0 * nuclei, 1.2)),
        "stack": field((12, 80, 80), 0)[0],
        "padded": np.pad(haze, 40),
        "sparse": rng.poisson(0.5, haze.shape),
    }[kind]
    assert nd.segment(image, find="spots").n_clusters == 0


def test_the_count_in_one_cell_is_free_of_the_rest_of_the_field():
    image, places = field(snr=7)
    alone = nd.segment(image, find="spots")
    beside = nd.segment(np.hstack([image, 20 * field(count=20, snr=40, seed=1)[0]]), find="spots")
    assert (beside.table.centroid_x < 225).sum() == (alone.table.centroid_x < 225).sum() > 40
    assert f1(alone, places) == 1


def test_tiles_and_frames_give_the_spots_of_the_whole():
    image = field((260, 300), 120)[0]
    whole = nd.segment(image, find="spots").labels
    assert np.array_equal(nd.segment(image, find="spots", tile_size=96).labels > 0, whole > 0)
    movie = nd.segment(np.stack([image, 3 * image]), axes="TYX", find="spots").labels
    assert np.array_equal(movie > 0, np.stack([whole > 0] * 2))


def test_the_sample_has_its_foci():
    assert abs(nd.segment(SAMPLES / "markers.tif", find="spots", channel=1).n_clusters - 140) <= 4


def nuclei_with_foci(sigma, peak=300):
    """Four nuclei 130 pixels wide, each with five foci in a second channel."""
    centres = 90 + 180 * np.argwhere(np.ones((2, 2)))
    labels, light = discs((360, 360), centres, 65), np.zeros((360, 360))
    angles = np.arange(5) * 2 * np.pi / 5
    places = centres[:, None] + np.rint(38 * np.c_[np.sin(angles), np.cos(angles)]).astype(int)
    light[*places.reshape(-1, 2).T] = peak * 2 * np.pi * sigma**2
    haze = ndimage.gaussian_filter(1.0 * (labels > 0), 2)
    channels = 100 + 900 * haze, 100 + 80 * haze + ndimage.gaussian_filter(light, sigma)
    return np.random.default_rng(0).poisson(channels), labels


@pytest.mark.parametrize(("sigma", "peak"), [(1.5, 300), (4, 300), (6, 300), (4, 0)])
def test_foci_of_any_width_that_a_nucleus_can_hold_are_counted(sigma, peak):
    image, labels = nuclei_with_foci(sigma, peak)
    found = nd.segment(image, axes="CYX", channel=0, spots=1)
    for result in (found, nd.measure(labels, image, spots=1)):
        assert result.table["spot_count"].tolist() == [5 * bool(peak)] * 4


def test_the_options_of_counted_spots_are_kept_in_the_settings():
    image, options = nuclei_with_foci(1.5, 25)[0], {"axes": "CYX", "channel": 0, "spots": 1}
    usual = nd.segment(image, **options)
    for tuned in ({"spot_sensitivity": 0}, {"spot_diameter": 30}):
        result = nd.segment(image, **options, **tuned)
        assert result.totals["spot_count"] < usual.totals["spot_count"]
        assert nd.segment(image, axes="CYX", settings=result.settings).totals == result.totals


def test_the_channel_of_the_foci_does_not_stand_in_for_that_of_the_nuclei():
    image = nd.read_image(SAMPLES / "markers.tif")
    settings = nd.segment(image, channel="DAPI", spots="gH2AX").settings
    foci = replace(image, data=image.data[1:2], channel_names=("gH2AX",))
    with pytest.raises(nd.InputError, match="no channel 'DAPI'"):
        nd.segment(foci, settings=settings)


def gaussians(places, peak, sigma, side=400):
    light = np.zeros((side, side))
    light[*np.transpose(places)] = peak * 2 * np.pi * sigma**2
    return ndimage.gaussian_filter(light, sigma, mode="constant")


@pytest.mark.parametrize("sigma", [4, 6, 10])
def test_spots_of_any_width_are_found_with_nothing_set(sigma):
    places = 40 + 64 * np.argwhere(np.ones((6, 6)))
    image = np.random.default_rng(0).poisson(100 + gaussians(places, 300, sigma))
    assert f1(nd.segment(image, find="spots"), places) == 1


def test_wide_foci_are_found_beside_narrow_ones():
    places = 30 + 30 * np.argwhere(np.ones((5, 5)))
    wide, narrow = places[2::5], np.delete(places, np.s_[2::5], 0)
    light = gaussians(wide, 1000, 5, 180) + gaussians(narrow, 300, 1.5, 180)
    assert f1(nd.segment(np.random.default_rng(0).poisson(100 + light), find="spots"), places) == 1


def test_narrow_spots_in_a_huddle_are_not_one_wide_spot():
    centres = 30 + 40 * np.argwhere(np.ones((4, 4)))
    places = (centres[:, None] + [(0, 0), (0, 5), (5, 2)]).reshape(-1, 2)
    image = np.random.default_rng(0).poisson(100 + gaussians(places, 300, 1.3, 190))
    assert nd.segment(image, find="spots").n_clusters == len(places)
