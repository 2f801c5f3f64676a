import numpy as np
import paper
import pytest
from hypothesis import given
from hypothesis import strategies as st
from point_sets import (
    by_first_appearance,
    distances,
    in_lexicographic_order,
    merged_by_links,
    point_sets,
)
from sklearn.datasets import make_blobs
from sklearn.metrics import normalized_mutual_info_score

import napari_density as nd
from napari_density.methods import dwgdpc as published_merge
from napari_density.methods.cloud import usable_rows
from napari_density.methods.domains import find_domains
from napari_density.methods.dwgdpc import Delegates
from napari_density.neighbours.nearest import nearest_neighbours

# The number of clusters, the k tuned for the published merge, and the NMI that it reaches there.
PAPER = {
    "R15": (15, 14, 0.994),
    "S2": (15, 50, 0.945),
    "Flame": (2, 27, 1.0),
    "banana-ball": (3, 168, 0.997),
    "seeds": (3, 25, 0.680),
    "banknote": (2, 199, 0.924),
    "segmentation": (7, 101, 0.738),
    "MFCCs": (60, 66, 0.760),
}


def nearest_others(points, k):
    gaps = distances(points)
    np.fill_diagonal(gaps, np.inf)
    near = np.argsort(gaps, axis=1, kind="stable")[:, : min(k, len(points) - 1)]
    return near, np.take_along_axis(gaps, near, axis=1)


def domains_by_definition(points, k):
    near, gaps = nearest_others(points, k)
    density = np.exp(-gaps / (2 * (gaps.mean() or 1))).sum(axis=1)
    peak = np.arange(len(points))
    for i in np.argsort(-density, kind="stable"):
        denser = [j for j in near[i] if (density[j], -j) > (density[i], -i)]
        peak[i] = peak[denser[0]] if denser else i
    return density, by_first_appearance(peak) - 1


def delegation_by_definition(points, density, members):
    members = list(members[np.argsort(-density[members], kind="stable")])
    if len(members) <= 4:
        return members
    rim = members[-int(len(members) - (np.sqrt(len(members)) - 2) ** 2) :]
    taken = [rim.pop()]
    while rim and len(taken) < 24:
        gaps = np.linalg.norm(points[rim] - points[taken].mean(axis=0), axis=1)
        taken.append(rim.pop(gaps.argmax()))
    return sorted({*members[:6], *taken})


def graph_merge_by_definition(points, k, n_clusters):
    density, domain = domains_by_definition(points, k)
    near, gaps = nearest_others(points, k)
    falloff, around = 0.5 / gaps.mean(), [{i, *row} for i, row in enumerate(near)]
    links = np.zeros((len(points), len(points)))
    for (i, column), j in np.ndenumerate(near):
        jaccard = len(around[i] & around[j]) / len(around[i] | around[j])
        links[i, j] = jaccard**3 * np.exp(-falloff * gaps[i, column])
    peaks = [max(np.flatnonzero(domain == d), key=density.__getitem__) for d in set(domain)]
    for peak in peaks:
        higher = [
            (distances(points[[peak, p]]).max(), p) for p in peaks if density[p] > density[peak]
        ]
        if higher:
            links[peak, min(higher)[1]] += np.exp(-falloff * min(higher)[0]) / (2 * k)
    return merged_by_links(links + links.T, density + 1, domain, n_clusters)


@given(point_sets(fewest=20, ties=False), st.integers(2, 12), st.integers(1, 3))
def test_densities_and_domains_meet_the_definition(points, k, copies):
    points = in_lexicographic_order(np.vstack([points, *[points[:5]] * (copies - 1)]))
    density, domain = domains_by_definition(points, k)
    fit = nd.DWGDPC(1, k).fit(points)
    np.testing.assert_allclose(fit.density, density)
    np.testing.assert_array_equal(fit.domains, domain + 1)


@given(point_sets(fewest=100, most=200, dims=(2, 3, 5), ties=False), st.integers(4, 20))
def test_the_graph_merge_meets_the_definition(points, k):
    points = in_lexicographic_order(points)
    fit = nd.DWGDPC(3, k).fit(points)
    expected = graph_merge_by_definition(points, fit.n_neighbors, 3)
    np.testing.assert_array_equal(fit.labels, expected)


@given(point_sets(fewest=100, most=200, dims=(8,), ties=False), st.integers(10, 14))
def test_in_many_dimensions_each_point_then_follows_its_random_walks(points, k):
    points = in_lexicographic_order(points)
    fit = nd.DWGDPC(5, k).fit(points)
    groups = graph_merge_by_definition(points, fit.n_neighbors, 5) - 1
    walk = np.eye(len(points))[nearest_others(points, 10)[0]].sum(axis=1)
    walk = (walk + walk.T) / (walk + walk.T).sum(axis=1, keepdims=True)
    for _ in range(4):
        settled = (walk @ walk @ walk @ np.eye(5)[groups]).argmax(axis=1)
        groups = settled if len(set(settled)) == 5 else groups
    np.testing.assert_array_equal(fit.labels, by_first_appearance(groups))


@given(point_sets(fewest=20, most=400, ties=False), st.integers(5, 60))
def test_the_delegates_meet_the_definition(points, k):
    cloud, k = usable_rows(points, None).cloud, min(k, len(points) - 1)
    domains = find_domains(cloud, nearest_neighbours(cloud.tree, k), k, 1)
    chosen = published_merge.choose_delegates(cloud, domains, 30, 0.2)
    for domain in range(len(domains.peaks)):
        members = np.flatnonzero(domains.of_point == domain)
        expected = cloud.points[delegation_by_definition(cloud.points, domains.density, members)]
        assert sorted(chosen.points[chosen.domain == domain].tolist()) == sorted(expected.tolist())


def test_k_shrinks_until_there_are_enough_domains():
    points = np.random.default_rng(0).normal(size=(200, 2))
    fit = nd.DWGDPC(12, 40).fit(points)
    tried = [40, 28, 19, 13, 9, 6, 4]
    assert fit.n_neighbors == next(
        k for k in tried if domains_by_definition(points, k)[1].max() >= 11
    )


def test_weights_raise_the_density():
    points = np.arange(9.0)
    assert nd.DWGDPC(1, 2).fit(points, 1 + (points == 6)).density.argmax() == 6


def test_the_published_merge_on_three_small_delegations():
    delegates = Delegates(np.array([[0.0], [1], [3], [4], [10]]), np.array([0, 0, 1, 1, 2]))
    pairs = np.triu_indices(3, 1)
    sums = published_merge.similarities(delegates)
    np.testing.assert_allclose(sums[pairs], [2.443010, 1.213481, 1.213959], atol=1e-6)
    apart = published_merge.domain_distances(delegates, "out-out")
    np.testing.assert_allclose(apart[pairs], [2.455987, 3.955561, 3.954006], atol=1e-6)
    density = published_merge.domain_density(apart)
    np.testing.assert_allclose(density, [2.010527, 2.010670, 1.847641], atol=1e-6)
    for mode in ("out", "in"):  # 6, 6 and 4 links leave or enter the three
        apart = published_merge.domain_distances(delegates, mode)
        np.testing.assert_allclose(apart[pairs], np.array([6 + 6, 6 + 4, 6 + 4]) / sums[pairs])


def test_the_published_merge_refuses_too_many_domains():
    points = np.random.default_rng(0).random((20_000, 2))
    with pytest.raises(nd.InputError, match="merge='graph'"):
        nd.DWGDPC(2, 2, "published").fit(points)


@pytest.mark.parametrize("name", PAPER)
def test_the_published_merge_reproduces_the_paper_at_the_tuned_k(name, reference_data):
    points, truth = paper.load(reference_data, name)
    n_clusters, k, expected = PAPER[name]
    labels = nd.DWGDPC(n_clusters, k, "published").fit(points).labels
    assert normalized_mutual_info_score(truth, labels) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("name", "domains", "nmi"), [("R15", 19, 0.870), ("Flame", 6, 0.047)])
def test_the_published_merge_at_an_untuned_k(name, domains, nmi, reference_data):
    points, truth = paper.load(reference_data, name)
    fit = nd.DWGDPC(PAPER[name][0], 10, "published").fit(points)
    assert fit.domains.max() == domains
    assert normalized_mutual_info_score(truth, fit.labels) == pytest.approx(nmi, abs=0.001)


def test_the_graph_merge_needs_no_tuned_k(reference_data):
    scores = []
    for name, (n_clusters, _, _) in PAPER.items():
        points, truth = paper.load(reference_data, name)
        for k in (10, 15, 20, 30, 50):
            labels = nd.DWGDPC(n_clusters, k).fit(points).labels
            scores.append(normalized_mutual_info_score(truth, labels))
    assert np.mean(scores) >= 0.81


@given(point_sets(), st.sampled_from([0.5, 1.0, 3.0]), st.integers(1, 5), st.integers(1, 3))
def test_the_floor_leaves_dbscans_noise_and_clusters_the_rest(points, radius, count, clusters):
    near = distances(points) <= radius
    dense = near[:, near.sum(axis=1) >= count].any(axis=1)
    fit = nd.DWGDPC(clusters, 3, noise_distance=radius, noise_count=count).fit(points)
    assert np.array_equal(fit.labels > 0, dense)
    if dense.any():
        rest = nd.DWGDPC(min(clusters, len(np.unique(points[dense], axis=0))), 3).fit(points[dense])
        assert np.array_equal(fit.labels[dense], rest.labels)


def test_cluster_chooses_a_floor_on_a_background_and_a_bare_fit_does_not():
    rng = np.random.default_rng(0)
    centres = 500 * np.indices((3, 3)).reshape(2, -1).T + 250
    points = np.vstack([rng.normal(centres.repeat(80, 0), 15), rng.uniform(0, 1500, (500, 2))])
    assert nd.DWGDPC().fit(points).labels.all()
    labels = nd.cluster(points, nd.DWGDPC()).labels
    assert np.mean(labels[:720] > 0) > 0.95
    assert np.mean(labels[720:] == 0) > 0.85


def test_a_small_chosen_k_repeats_the_result_where_rims_are_settled():
    fit = nd.DWGDPC(12).fit(
        points := make_blobs(150, 7, centers=12, cluster_std=5, random_state=1)[0]
    )
    assert fit.method.n_neighbors < 10
    np.testing.assert_array_equal(fit.method.fit(points).labels, fit.labels)
