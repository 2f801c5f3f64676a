import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from made_up import blobs

import napari_density as nd
from napari_density.reports.neighbourhoods import (
    BORDER,
    CORE,
    NOISE,
    Neighbourhoods,
    implied_neighbourhoods,
    k_distances,
)
from napari_density.running.plan import counts_for_share, counts_for_spacing

grid_points = arrays(np.int8, (40, 2), elements=st.integers(0, 12)).map(lambda a: a.astype(float))


def distances(points):
    return np.linalg.norm(points[:, None] - points, axis=2)


@given(grid_points, st.integers(1, 3), st.integers(1, 8))
def test_counts_and_roles_follow_the_definition(points, radius, threshold):
    near = distances(points) <= radius
    core = near.sum(axis=1) >= threshold
    balls = Neighbourhoods(points, None, radius)
    assert np.array_equal(balls.counts, near.sum(axis=1))
    expected = np.where(core, CORE, np.where(near[:, core].any(axis=1), BORDER, NOISE))
    assert np.array_equal(balls.roles(threshold), expected)


@given(grid_points, st.integers(1, 8))
def test_k_distances_count_the_point_itself(points, k):
    expected = np.sort(np.sort(distances(points), axis=1)[:, k - 1])
    assert np.allclose(k_distances(points, None, k), expected)


@pytest.mark.parametrize(("kernel", "radius"), [("flat", 5), ("gaussian", 10)])
def test_a_gaussian_reaches_two_bandwidths(kernel, radius):
    points = blobs()[["y", "x"]].to_numpy()
    method = nd.MeanShift(bandwidth=5, kernel=kernel)
    assert implied_neighbourhoods(method, points, None, points[:, 0] < 1e9)[0].radius == radius


def test_an_implied_radius_makes_nine_in_ten_clustered_points_core():
    table = blobs(noise=200)
    points, clustered = table[["y", "x"]].to_numpy(), table["truth"].to_numpy() > 0
    balls, count = implied_neighbourhoods(nd.HDBSCAN(20, 10), points, None, clustered)
    assert np.mean(balls.roles(count)[clustered] == CORE) == pytest.approx(0.9, abs=0.01)


def test_thinning_spares_the_centre_of_a_neighbourhood():
    assert counts_for_share(nd.DBSCAN(1, 21), 0.25) == {"min_samples": 6}


def test_a_count_never_falls_below_its_least_value():
    changes = counts_for_spacing(nd.HDBSCAN(4, 1), (1, 1), (4, 4))
    assert changes == {"min_cluster_size": 2}
