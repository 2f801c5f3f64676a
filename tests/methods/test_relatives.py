import itertools

import numpy as np
import pytest
import workloads
from hypothesis import given
from hypothesis import strategies as st
from point_sets import (
    blobs,
    by_first_appearance,
    distances,
    in_lexicographic_order,
    point_sets,
    weights_for,
)
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

import napari_density as nd
from napari_density.methods.cloud import usable_rows
from napari_density.methods.scale import density_at_points

sorted_points = point_sets(fewest=20, ties=False).map(in_lexicographic_order)


def nearest_denser(gaps, density):
    """Each point's parent and the distance to it, and the points by falling density."""
    order = np.argsort(-density, kind="stable")
    parent, delta = np.full(len(order), order[0]), np.full(len(order), np.inf)
    for place, i in enumerate(order[1:], 1):
        parent[i] = order[gaps[i, order[:place]].argmin()]
        delta[i] = gaps[i, parent[i]]
    return parent, delta, order


def flow_down(parent, order, centres):
    groups = np.arange(len(parent))
    for i in order:
        groups[i] = i if i in centres else groups[parent[i]]
    return groups


def density_peaks(gaps, density, count):
    parent, delta, order = nearest_denser(gaps, density)
    return flow_down(parent, order, np.argsort(-density * delta, kind="stable")[:count])


@given(sorted_points, st.integers(1, 5), st.booleans())
def test_dpc_meets_the_definition(points, count, halo):
    gaps, weights = distances(points), weights_for(points, True)
    density = (gaps <= 1) @ weights
    groups = density_peaks(gaps, density, count)
    contact = np.add.outer(density, density) / 2 * (gaps <= 1) * (groups[:, None] != groups)
    border = np.array([contact[groups == group].max() for group in groups])
    in_halo = halo & (density < border) & (groups != np.arange(len(points)))
    fit = nd.DPC(count, 1.0, "flat", halo).fit(points, weights)
    np.testing.assert_array_equal(fit.labels, by_first_appearance(np.where(in_halo, -1, groups)))
    assert fit.delta[density.argmax()] == np.sort(fit.delta)[-2]


@given(sorted_points, st.sampled_from([0.3, 1.0, 3.0]))
def test_quick_shift_meets_the_definition(points, longest):
    gaps = distances(points)
    fit = nd.QuickShift(1.0, longest, 1).fit(points)
    np.testing.assert_allclose(fit.density, np.exp(-(gaps**2) / 2).sum(axis=1), rtol=0.01)
    parent, delta, order = nearest_denser(gaps, fit.density)
    groups = flow_down(parent, order, np.flatnonzero(delta > longest))
    np.testing.assert_array_equal(fit.labels, by_first_appearance(groups))


def test_the_density_of_crowded_points_is_within_a_percent():
    cloud = usable_rows(blobs(40_000, count=1)[0], None).cloud
    places = cloud.points[::200]
    exact = [np.exp(-((cloud.points - place) ** 2).sum(axis=1) / 2).sum() for place in places]
    np.testing.assert_allclose(density_at_points(cloud, 1.0)[::200], exact, rtol=0.01)


@given(sorted_points, st.integers(1, 4))
def test_fastdec_runs_density_peaks_on_the_peaks_of_the_domains(points, count):
    fit = nd.FastDEC(count, 5).fit(points)
    peaks = [np.argmax(fit.density * (fit.domains == d)) for d in np.unique(fit.domains)]
    groups = density_peaks(distances(points[peaks]), fit.density[peaks], count)
    np.testing.assert_array_equal(fit.labels, by_first_appearance(groups[fit.domains - 1]))


@given(point_sets(fewest=20, dims=(1,), ties=False), st.sampled_from([0.5, 2.0, 5.0]))
def test_denclue_on_a_line_finds_the_stretches_above_the_threshold(points, level):
    line = np.linspace(points.min() - 1, points.max() + 1, 3000)
    density = np.exp(-((line[:, None] - points.T) ** 2) / (2 * 0.3**2)).sum(axis=1)
    fit = nd.DENCLUE(0.3, level, 1).fit(points)
    for margin, agrees in ((1.02, np.greater_equal), (0.98, np.less_equal)):
        # What a slightly higher threshold joins must be joined, and what a lower one parts, parted.
        stretch = np.cumsum(density < level * margin)[np.searchsorted(line, fit.attractors[:, 0])]
        labels = fit.attractor_labels[fit.attractor_labels > 0]
        stretch = stretch[fit.attractor_labels > 0]
        assert agrees(labels[:, None] == labels, stretch[:, None] == stretch).all()
    np.testing.assert_array_equal(fit.attractor_labels > 0, fit.attractor_density >= level)


def test_denclue_keeps_a_ring_whole_where_mean_shift_finds_many_peaks():
    rng = np.random.default_rng(0)
    angle, radius = rng.uniform(0, 2 * np.pi, 1500), np.repeat([5.0, 10.0], [500, 1000])
    points = (radius * [np.cos(angle), np.sin(angle)]).T + rng.normal(0, 0.2, (1500, 2))
    assert nd.MeanShift(0.5).fit(points).n_clusters > 10
    assert adjusted_rand_score(nd.DENCLUE(0.5, 3).fit(points).labels, radius) == 1


@given(point_sets(fewest=10, most=60), st.integers(2, 6), st.sampled_from([1.0, 3.0, 100.0]))
def test_optics_has_the_reachability_of_scikit_learn(points, min_samples, max_eps):
    points = in_lexicographic_order(points)
    ordering, core, reach, _ = cluster.compute_optics_graph(
        points,
        min_samples=min_samples,
        max_eps=max_eps,
        metric="minkowski",
        p=2,
        metric_params=None,
        algorithm="kd_tree",
        leaf_size=30,
        n_jobs=None,
    )
    fit = nd.OPTICS(max_eps, min_samples, max_eps).fit(points)
    np.testing.assert_allclose(fit.core_distances, core, atol=1e-12)
    np.testing.assert_allclose(fit.reachability, reach, atol=1e-12)
    np.testing.assert_array_equal(fit.ordering, ordering)


@given(point_sets(), st.integers(1, 8))
def test_optics_cut_at_eps_has_the_cores_of_dbscan(points, min_samples):
    dbscan = nd.DBSCAN(1.0, min_samples).fit(points)
    labels = nd.OPTICS(1.0, min_samples).fit(points).labels
    assert labels[dbscan.core].all()
    assert not labels[dbscan.labels == 0].any()
    assert adjusted_rand_score(labels[dbscan.core], dbscan.labels[dbscan.core]) == 1


@pytest.mark.parametrize("xi", [0.02, 0.1])
def test_optics_cut_by_steepness_agrees_with_scikit_learn(xi):
    points = in_lexicographic_order(workloads.localisations(700))
    peer = cluster.OPTICS(min_samples=10, max_eps=200, xi=xi).fit(points)
    labels = nd.OPTICS(min_samples=10, max_eps=200, xi=xi).fit(points).labels
    np.testing.assert_array_equal(labels, by_first_appearance(peer.labels_))


LINKAGES = {
    "average": np.mean,
    "single": np.min,
    "complete": np.max,
    "hausdorff": lambda gaps: max(gaps.min(axis=0).max(), gaps.min(axis=1).max()),
}


@given(
    point_sets(fewest=4, most=22, ties=False), st.sampled_from(list(LINKAGES)), st.integers(1, 4)
)
def test_agnes_meets_the_definition(points, linkage, count):
    points = in_lexicographic_order(points)
    gaps, groups = distances(points), np.arange(len(points))
    while len(names := np.unique(groups)) > count:
        a, b = min(
            itertools.combinations(names, 2),
            key=lambda pair: LINKAGES[linkage](gaps[groups == pair[0]][:, groups == pair[1]]),
        )
        groups[groups == b] = a
    np.testing.assert_array_equal(
        nd.AGNES(count, linkage).fit(points).labels, by_first_appearance(groups)
    )


def test_agnes_refuses_many_points_and_names_a_method_that_scales():
    with pytest.raises(nd.InputError, match=r"at most 10,000.*DWG-DPC"):
        nd.AGNES(2).fit(np.zeros((10_001, 2)))


@pytest.mark.parametrize("kind", [nd.DWGDPC, nd.FastDEC, nd.DPC])
@pytest.mark.parametrize(("size", "dims"), [(300, 2), (3000, 2), (1000, 8)])
def test_with_no_number_given_only_a_valley_parts_clusters(kind, size, dims):
    rng = np.random.default_rng(1)
    blob = rng.normal(size=(size, dims))
    assert kind().fit(blob).n_clusters == kind().fit(rng.random((size, dims))).n_clusters == 1
    blob[::2, 0] += 8
    labels = kind().fit(blob).labels
    assert not set(labels[::2]) & set(labels[1::2]) - {0}


def test_a_valley_counts_although_each_side_has_many_domains():
    rng = np.random.default_rng(0)
    points = np.r_[rng.random((1000, 2)), rng.random((2000, 2)) / 8, 1 - rng.random((2000, 2)) / 8]
    assert nd.DWGDPC(n_neighbors=10).fit(points).n_clusters > 1
