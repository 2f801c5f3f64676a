import numpy as np
import pytest
import workloads
from hypothesis import given, settings
from hypothesis import strategies as st
from point_sets import (
    by_first_appearance,
    in_lexicographic_order,
    point_sets,
    squared_distances,
    weights_for,
)
from scipy.sparse.csgraph import connected_components
from sklearn import cluster

import napari_density as nd
from napari_density.neighbours.balls import count_within


def by_definition(points, weights, eps, min_samples, border):
    """For lexicographically sorted rows."""
    gaps = squared_distances(points, points)
    near = gaps <= eps**2
    core = near @ weights >= min_samples
    labels = np.zeros(len(points), int)
    labels[core] = by_first_appearance(connected_components(near[core][:, core])[1])
    for i in np.flatnonzero(~core):
        offers = [
            (gaps[i, j] * (border == "nearest"), labels[j]) for j in np.flatnonzero(near[i] & core)
        ]
        labels[i] = min(offers, default=(0, 0))[1]
    return labels, core


@settings(max_examples=200)
@given(
    point_sets(most=300),
    st.sampled_from([0.3, 1.0, 2.0, 5.0]),
    st.integers(1, 15),
    st.sampled_from(["first", "nearest"]),
    st.booleans(),
)
def test_meets_the_definition(points, eps, min_samples, border, weighted):
    points, weights = in_lexicographic_order(points), weights_for(points, weighted)
    fit = nd.DBSCAN(eps, min_samples, border).fit(points, weights if weighted else None)
    labels, core = by_definition(points, weights, eps, min_samples, border)
    np.testing.assert_array_equal(fit.core, core)
    np.testing.assert_array_equal(fit.labels, labels)


def test_a_border_point_joins_the_first_cluster_and_links_none():
    points = np.array([-1.8, -1.6, -1.4, -0.9, 0, 0.9, 1.4, 1.6, 1.8, 4])[:, None]
    assert count_within(points, 1).tolist() == [4, 4, 4, 5, 3, 5, 4, 4, 4, 1]
    assert nd.DBSCAN(1, 4).fit_predict(points).tolist() == [0, 0, 0, 0, 0, 1, 1, 1, 1, -1]


def test_one_core_point_makes_a_cluster():
    fit = nd.DBSCAN(0.5, 3).fit([0, 0.4, 0.8, 3])
    assert fit.core.tolist() == [False, True, False, False]
    assert fit.labels.tolist() == [1, 1, 1, 0]


@given(point_sets(), st.integers(1, 9))
def test_duplicating_the_points_and_doubling_min_samples_keeps_the_cores(points, min_samples):
    doubled = np.tile(points, (2, 1))
    np.testing.assert_array_equal(
        count_within(doubled, 1)[: len(points)], 2 * count_within(points, 1)
    )
    cores = nd.DBSCAN(1, 2 * min_samples).fit(doubled).core
    np.testing.assert_array_equal(cores[: len(points)], nd.DBSCAN(1, min_samples).fit(points).core)


def _with_outliers(points, far):
    return np.vstack(
        [points, np.full((1, points.shape[1]), far), np.full((1, points.shape[1]), -far)]
    )


@pytest.mark.parametrize(
    ("make", "eps", "min_samples"),
    [
        (lambda: workloads.localisations(30_000), 25, 10),
        (lambda: workloads.localisations(30_000, 3), 40, 10),
        (lambda: workloads.localisations(4000), 150, 100),
        (lambda: workloads.localisations(10_000) + 1e9, 25, 10),
        (lambda: _with_outliers(workloads.localisations(10_000), 1e17), 25, 10),
        (lambda: _with_outliers(workloads.localisations(10_000, 3), 1e9), 40, 10),
        (lambda: np.repeat(np.random.default_rng(0).random((30_000, 3)), 2, axis=0), 1e-9, 2),
        (lambda: workloads.colour_pixels(128), 5, 20),
    ],
    ids=["2-D", "3-D", "crowded", "far origin", "outliers", "outliers in 3-D", "tiny eps", "5-D"],
)
def test_equals_scikit_learn_on_sorted_rows(make, eps, min_samples):
    points = in_lexicographic_order(make())
    peer = cluster.DBSCAN(eps, min_samples=min_samples, algorithm="kd_tree").fit(points)
    fit = nd.DBSCAN(eps, min_samples).fit(points)
    np.testing.assert_array_equal(np.flatnonzero(fit.core), peer.core_sample_indices_)
    np.testing.assert_array_equal(fit.labels - 1, peer.labels_)


@pytest.mark.parametrize("dims", [2, 5])
def test_a_crowd_inside_one_eps_is_one_cluster(dims):
    points = np.random.default_rng(0).random((200_000, dims))
    assert (nd.DBSCAN(3, 10).fit(points).labels == 1).all()


@pytest.mark.parametrize(("bridged", "clusters"), [(False, 2), (True, 1)])
def test_crowded_lines_that_nearly_touch_join_only_by_a_true_link(bridged, clusters):
    along = np.linspace(0, 3, 60_000)
    lines = np.vstack([np.c_[along, along], np.c_[along, along + 1.001 * np.sqrt(2)]])
    lines[41_000, 1] += 0.002 * bridged
    fit = nd.DBSCAN(1, 5).fit(lines)
    assert fit.labels.tolist() == [1] * 60_000 + [clusters] * 60_000


def test_ids_go_past_sixteen_bits():
    labels = nd.DBSCAN(0.5, 1).fit(np.arange(70_000)).labels
    np.testing.assert_array_equal(labels, np.arange(1, 70_001))


@pytest.mark.parametrize("dims", [1, 5, 20])
def test_points_exactly_one_radius_apart_are_neighbours_however_a_power_rounds(dims):
    radii = np.random.default_rng(0).random(20_000).tolist()
    for eps in radii[:3] + [eps for eps in radii if eps**2 < eps * eps]:
        assert nd.DBSCAN(eps, 2).fit(eps * np.eye(2, dims, -1)).labels.tolist() == [1, 1]
