import numpy as np
import pytest
import workloads
from hypothesis import given, settings
from hypothesis import strategies as st
from point_sets import (
    blobs,
    by_first_appearance,
    distances,
    in_lexicographic_order,
    point_sets,
    weights_for,
)
from scipy.cluster.hierarchy import linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

import napari_density as nd
from napari_density.neighbours.disjoint_sets import components


def reachabilities(points, min_samples):
    gaps = distances(points)
    core = np.sort(gaps, axis=1)[:, min_samples - 1]
    return np.maximum(gaps, np.maximum.outer(core, core))


def by_definition(points, size, min_samples, leaves):
    """Lower the level from the top, dropping all edges of one weight together."""
    reach = reachabilities(points, min_samples)
    levels = np.unique(linkage(squareform(reach, checks=False), "single")[:, 2])[::-1]

    def best_in(members, birth, is_root=False):
        alive, stability, children = members, 0.0, []
        for distance in levels:
            level = 1 / distance if distance else np.inf
            if level <= birth:
                continue
            names = connected_components(reach[alive][:, alive] < distance)[1]
            big = [alive[names == n] for n in np.flatnonzero(np.bincount(names) >= size)]
            leaving = len(alive) - (len(big[0]) if len(big) == 1 else 0)
            stability += leaving * (level - birth)
            if len(big) != 1:
                children = [best_in(part, level) for part in big]
                break
            alive = big[0]
        if is_root and not children and distance == 0:
            return 0, [alive[reach[alive, alive] == 0]]  # a lone pile
        below = sum(total for total, _ in children)
        if is_root or (children and (leaves or below > stability)):
            return below, [chosen for _, some in children for chosen in some]
        return stability, [members]

    groups = np.full(len(points), -1)
    for number, members in enumerate(best_in(np.arange(len(points)), 0.0, True)[1]):
        groups[members] = number
    return by_first_appearance(groups)


@settings(max_examples=60)
@given(point_sets(fewest=10, most=70), st.integers(2, 8), st.integers(1, 6), st.booleans())
def test_meets_the_definition(points, size, min_samples, leaves):
    # Uneven axes keep the ties between edges, but make none between stabilities.
    points = in_lexicographic_order(points * np.pi ** -np.linspace(0, 0.3, points.shape[1]))
    fit = nd.HDBSCAN(size, min_samples, "leaf" if leaves else "eom").fit(points)
    np.testing.assert_array_equal(fit.labels, by_definition(points, size, min_samples, leaves))
    assert ((fit.strength > 0) == (fit.labels > 0)).all()
    assert (fit.strength <= 1).all()


@given(point_sets(fewest=40, most=400), st.integers(1, 40))
def test_the_spanning_tree_weighs_what_brute_force_finds(points, min_samples):
    reach = reachabilities(points, min_samples)
    a, b, weight = nd.HDBSCAN(5, min_samples).fit(points).spanning_tree.T
    np.testing.assert_array_equal(weight, linkage(squareform(reach, checks=False), "single")[:, 2])
    np.testing.assert_array_equal(weight, reach[a.astype(int), b.astype(int)])
    assert not components(len(points), a, b).any()


def test_core_distances_count_the_point_itself():
    fit = nd.HDBSCAN(2, 3).fit([0, 0.1, 0.2, 1.2, 2.2])
    np.testing.assert_allclose(fit.core_distances, [0.2, 0.1, 0.2, 1, 2])
    *ends, weight = fit.spanning_tree[-1]
    assert (max(ends), weight) == (4, pytest.approx(2))


@given(point_sets(fewest=10), st.sampled_from([0.5, 1.0, 2.0]))
def test_cutting_the_tree_gives_the_core_components_of_dbscan(points, eps):
    edges = nd.HDBSCAN(5, 4).fit(points).spanning_tree
    cut = components(len(points), *edges[edges[:, 2] <= eps, :2].T)
    dbscan = nd.DBSCAN(eps, 4).fit(points)
    assert adjusted_rand_score(cut[dbscan.core], dbscan.labels[dbscan.core]) == 1


@given(point_sets(fewest=10))
def test_a_weight_acts_as_coincident_points(points):
    weights = weights_for(points, True).astype(int)
    repeated = nd.HDBSCAN(6, 5).fit(np.repeat(points, weights, axis=0)).labels
    np.testing.assert_array_equal(
        np.repeat(nd.HDBSCAN(6, 5).fit(points, weights).labels, weights), repeated
    )


@pytest.mark.parametrize(("dims", "selection"), [(2, "eom"), (3, "eom"), (2, "leaf")])
def test_agrees_with_scikit_learn(dims, selection):
    points = workloads.localisations(4000, dims)
    peer = cluster.HDBSCAN(20, 10, cluster_selection_method=selection, copy=True).fit(points)
    fit = nd.HDBSCAN(20, 10, selection).fit(points)
    assert adjusted_rand_score(fit.labels, peer.labels_) >= 0.98
    assert np.median(np.abs(fit.strength - peer.probabilities_)) < 1e-9


def test_clusters_closer_than_the_selection_distance_stay_one():
    pair = blobs(200, count=2)[0]
    points = np.vstack([pair, pair + 200])
    assert nd.HDBSCAN(20, 5).fit(points).n_clusters == 4
    assert (
        nd.HDBSCAN(20, 5, selection_distance=30).fit(points).labels.tolist()
        == [1] * 200 + [2] * 200
    )


def test_a_single_cluster_is_an_answer_only_when_allowed():
    points = np.vstack([blobs(200, count=1)[0], [[50, 50]]])
    assert nd.HDBSCAN(80, 5).fit(points).n_clusters == 0
    assert nd.HDBSCAN(80, 5, allow_single_cluster=True).fit(points).n_clusters == 1
    bounded = nd.HDBSCAN(80, 5, selection_distance=5, allow_single_cluster=True).fit(points)
    assert bounded.labels.tolist() == [1] * 200 + [0]


def test_fewer_points_than_min_samples_are_refused():
    with pytest.raises(nd.InputError, match="min_samples is 9"):
        nd.HDBSCAN(2, 9).fit(np.eye(3))
