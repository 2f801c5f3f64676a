import numpy as np
import pytest
import workloads
from hypothesis import given
from hypothesis import strategies as st
from point_sets import blobs, point_sets, squared_distances, weights_for
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

import napari_density as nd
from napari_density.neighbours.density import kernel_density, slope_at
from napari_density.neighbours.kdtree import build_tree


def exact_end_points(seeds, points, weights, bandwidth, kernel, steps=400):
    """The plain iteration: no truncation, no sharing and no early stop."""
    for _ in range(steps):
        gaps = squared_distances(seeds, points) / bandwidth**2
        terms = weights * (np.exp(-gaps / 2) if kernel == "gaussian" else gaps <= 1)
        seeds = terms @ points / terms.sum(axis=1, keepdims=True)
    return seeds


def share_astray(fit, ends):
    """The share of the rows whose mode is not where their exact path ends."""
    gaps = np.linalg.norm(fit.modes[fit.labels - 1] - ends, axis=1)
    return np.mean(gaps > fit.method.merge_tolerance * fit.method.bandwidth)


def density_of(points, bandwidth):
    return kernel_density(build_tree(points), np.ones(len(points)), bandwidth, flat=False)


def test_the_first_steps_towards_the_middle_of_two_points():
    density = density_of(np.array([[0.0], [2.0]]), np.sqrt(2 / np.log(2)))
    first = slope_at(density, np.zeros((1, 1))).shift
    second = first + slope_at(density, first).shift
    assert (first.item(), second.item()) == pytest.approx((0.666666667, 0.884986668), abs=1e-9)


@given(point_sets())
def test_each_step_raises_the_log_density_by_at_least_its_square(points):
    density = density_of(points, 8.0)
    before = slope_at(density, points)
    gain = np.log(slope_at(density, points + before.shift).value / before.value)
    assert (gain >= (before.shift**2).sum(axis=1) / (2 * 8.0**2) - 1e-9).all()


@given(point_sets(most=80, ties=False), st.sampled_from(["gaussian", "flat"]))
def test_unshared_paths_end_where_the_exact_iteration_does(points, kernel):
    weights = weights_for(points, True)
    fit = nd.MeanShift(1.0, kernel, 1, path_tolerance=0).fit(points, weights)
    assert share_astray(fit, exact_end_points(points, points, weights, 1.0, kernel)) == 0


@pytest.mark.parametrize(
    ("kernel", "bandwidth"), [("gaussian", 25), ("gaussian", 150), ("flat", 50)]
)
def test_shared_paths_lead_under_one_in_a_hundred_astray(kernel, bandwidth):
    points = workloads.localisations(700)
    ends = exact_end_points(points, points, np.ones(700), bandwidth, kernel, steps=200)
    assert share_astray(nd.MeanShift(bandwidth, kernel, 1).fit(points), ends) < 0.01


def test_crowded_data_give_the_exact_modes():
    points, truth = blobs(30_000)
    fit = nd.MeanShift(2.0).fit(points)
    np.testing.assert_array_equal(fit.labels, truth + 1)
    exact = exact_end_points(fit.modes, points, np.ones(30_000), 2.0, "gaussian", steps=20)
    np.testing.assert_allclose(fit.modes, exact, atol=0.01)


@pytest.mark.parametrize("middle", [[0.0], [0.0, 0.0]], ids=["minimum", "saddle"])
def test_a_stationary_point_that_is_no_maximum_is_no_mode(middle):
    points = np.array([middle] * 3)
    points[:, 0] = -1, 0, 1
    assert slope_at(density_of(points[::2], 0.5), points[1:2]).shift.max() == 0
    fit = nd.MeanShift(0.5, min_cluster_size=1).fit(points, [1, 1e-6, 1])
    np.testing.assert_allclose(fit.modes[:, 0], [-1, 1], atol=0.01)


def test_a_crease_of_the_flat_density_is_no_mode():
    fit = nd.MeanShift(1.0, "flat", 1, merge_tolerance=0.1).fit([-1, 0, 1])
    np.testing.assert_allclose(fit.modes[:, 0], [-0.5, 0.5])


def test_modes_with_too_few_members_or_too_little_density_are_noise():
    points = [0, 0.1, 0.2, 0.3, 10, 10.1, 20]
    assert nd.MeanShift(1, min_cluster_size=2).fit(points).labels.tolist() == [1, 1, 1, 1, 2, 2, 0]
    assert nd.MeanShift(1, min_density=3).fit(points).labels.tolist() == [1, 1, 1, 1, 0, 0, 0]


def test_the_flat_kernel_agrees_with_scikit_learn():
    points = blobs(200, count=4)[0]
    peer = cluster.MeanShift(bandwidth=3).fit(points)
    fit = nd.MeanShift(3, "flat").fit(points)
    assert adjusted_rand_score(fit.labels, peer.labels_) == 1
    np.testing.assert_allclose(fit.modes, np.sort(peer.cluster_centers_, axis=0), atol=0.1)


@given(point_sets(), st.sampled_from([1.25, 2.25, 4.25]))
def test_a_point_of_too_little_density_is_noise_whatever_its_peak(points, floor):
    density = np.exp(-squared_distances(points, points) / 2).sum(axis=1)
    method = nd.MeanShift(1, min_cluster_size=1, path_tolerance=0, noise_density=floor)
    is_clear = abs(density - floor) > 0.01
    assert np.array_equal((method.fit(points).labels > 0)[is_clear], (density > floor)[is_clear])
