"""Foci and FISH spots, against the local noise."""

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
    assert f1(alone, places) >= 0.95


def test_tiles_and_frames_give_the_spots_of_the_whole():
    image = field((260, 300), 120)[0]
    whole = nd.segment(image, find="spots").labels
    assert np.array_equal(nd.segment(image, find="spots", tile_size=96).labels > 0, whole > 0)
    movie = nd.segment(np.stack([image, 3 * image]), axes="TYX", find="spots").labels
    assert np.array_equal(movie > 0, np.stack([whole > 0] * 2))


def test_the_sample_has_its_foci():
    assert abs(nd.segment(SAMPLES / "markers.tif", find="spots", channel=1).n_clusters - 140) <= 4
