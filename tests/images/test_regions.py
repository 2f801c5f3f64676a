import numpy as np
import pytest
from scores import covering
from skimage import data
from synthetic_images import discs

import napari_density as nd
from napari_density.methods import METHODS

PALETTE = np.array([(200, 40, 40), (40, 170, 60), (50, 60, 200), (220, 210, 70), (120, 120, 120)])


def quarters(height=90, width=110):
    truth = 1 + 2 * (np.arange(height)[:, None] > 0.45 * height) + (np.arange(width) > 0.57 * width)
    return np.where(discs(truth.shape, [(height / 4, width / 4)], height / 7), 5, truth)


def painted(truth, noise=4):
    rng = np.random.default_rng(0)
    return (PALETTE[truth - 1] + rng.normal(0, noise, (*truth.shape, 3))).clip(0, 255).astype("u1")


def score(image, truth, method=None, **options):
    return covering(truth[None], nd.segment(image, method, find="regions", **options).labels)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_areas_of_one_colour(method):
    truth = quarters(44, 52)
    assert score(painted(truth), truth, method) > 0.95


@pytest.mark.parametrize(("shape", "noise"), [((90, 110), 0), ((90, 110), 25), ((700, 800), 4)])
def test_edges_are_placed_to_the_pixel_at_any_size_and_noise(shape, noise):
    truth = quarters(*shape)
    assert score(painted(truth, noise), truth) > 0.99


def test_grey_channels_and_stacks_have_regions_too():
    truth = quarters()
    colour = painted(truth)
    assert score(truth * 40.0 + colour[..., 0] / 50, truth) > 0.99
    assert score(np.moveaxis(colour, -1, 0)[:2], truth, axes="CYX") > 0.99
    stack = 1 + discs((20, 30, 30), [(10, 14, 14)], 8)
    assert score(stack + np.random.default_rng(0).normal(0, 0.03, stack.shape), stack) > 0.98


def test_an_even_image_is_one_region():
    assert nd.segment(np.full((40, 40), 7), find="regions").n_clusters == 1


def test_regions_cover_exactly_the_usable_pixels():
    image = painted(quarters()).astype(float)
    image[20:23, 70:75] = np.nan
    mask = np.ones((90, 110), bool)
    mask[:, :30] = False
    labels = nd.segment(image, find="regions", mask=mask).labels
    assert np.array_equal(labels > 0, mask & np.isfinite(image[..., 0]))


def test_more_splitting_makes_more_regions():
    image = data.astronaut()[::4, ::4]
    counts = [nd.segment(image, find="regions", splitting=s).n_clusters for s in (0, 0.5, 1)]
    assert counts[0] < counts[1] < counts[2]


def test_no_sliver_is_left_along_a_sharp_edge():
    stripes = np.tile(np.repeat(200 * np.eye(3, dtype="u1"), 30, axis=0), (60, 1, 1))
    assert nd.segment(stripes, "dwgdpc", find="regions").n_clusters == 3
