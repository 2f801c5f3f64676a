import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from napari_density.neighbours.lattice import ball_sums, gaussian_sums, lattice_count, nearest_sites

shapes = st.tuples(st.integers(1, 4), st.integers(1, 9), st.integers(1, 9))
spacings = st.tuples(*[st.sampled_from([0.5, 1.0, 2.5])] * 3)
seeds = st.integers(0, 1000)


def distances(shape, spacing):
    places = np.argwhere(np.ones(shape)) * spacing
    return cdist(places, places)


@pytest.mark.parametrize(("radius", "count"), [(0.9, 1), (1, 5), (2, 13), (4, 49), (8, 197)])
def test_a_disc_holds_its_exact_lattice_count(radius, count):
    assert lattice_count(radius, (1, 1)) == count
    assert lattice_count(radius * 0.1, (0.1, 0.1)) == count


@given(shapes, spacings, st.sampled_from([0, 0.05, 0.5]), st.sampled_from([0.4, 1, 2.5, 6]), seeds)
def test_sites_within_a_reach_are_the_closest_and_no_other_comes_within_it(
    shape, spacing, share, reach, seed
):
    sites = np.random.default_rng(seed).random(shape) < share
    squared, nearest = (each.ravel() for each in nearest_sites(sites, spacing, reach))
    all_squared = distances(shape, spacing) ** 2
    least = all_squared[:, sites.ravel()].min(1, initial=np.inf)
    near = least <= reach**2 + 1e-9
    assert np.array_equal(squared <= reach**2 + 1e-6, near)
    assert sites.ravel()[nearest[near]].all()
    assert np.allclose(all_squared[near, nearest[near]], least[near])


def test_a_ball_counts_by_each_axis_spacing():
    assert lattice_count(2, (1, 1, 1)) == 33
    assert lattice_count(2, (2, 1, 1)) == 13 + 2
    assert lattice_count(2, (1,)) == 5


@given(shapes, spacings, st.sampled_from([0.4, 1, 2, 3.3, 50]), seeds)
def test_ball_sums_add_every_weight_within_the_radius(shape, spacing, radius, seed):
    weights = np.random.default_rng(seed).integers(0, 3, shape).astype(np.float32)
    expected = (distances(shape, spacing) <= radius) @ weights.ravel()
    assert np.array_equal(ball_sums(weights, radius, spacing).ravel(), expected)


@given(shapes, spacings, st.sampled_from([0.3, 1, 4]), seeds)
def test_gaussian_sums_equal_the_sum_over_all_pixels(shape, spacing, sigma, seed):
    weights = np.random.default_rng(seed).random(shape)
    expected = np.exp(-0.5 * (distances(shape, spacing) / sigma) ** 2) @ weights.ravel()
    found = gaussian_sums(weights, sigma, spacing).ravel()
    assert np.allclose(found, expected, rtol=0, atol=2e-3 * expected.max())


@given(shapes, spacings, st.sampled_from([0, 0.05, 0.5, 0.9]), seeds)
def test_nearest_sites_finds_the_closest_true_pixel(shape, spacing, share, seed):
    sites = np.random.default_rng(seed).random(shape) < share
    squared, nearest = nearest_sites(sites, spacing)
    all_squared = distances(shape, spacing) ** 2
    assert np.allclose(squared.ravel(), all_squared[:, sites.ravel()].min(1, initial=np.inf))
    if sites.any():
        assert sites.ravel()[nearest].all()
        assert np.allclose(all_squared[np.arange(sites.size), nearest.ravel()], squared.ravel())
