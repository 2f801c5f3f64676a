"""Searches in blocks, with cells so small that a few points have many to skip."""

import numpy as np
import pytest
import wide_sets
from hypothesis import given, settings
from hypothesis import strategies as st
from point_sets import distances, point_sets, squared_distances, weights_for
from scipy.sparse.csgraph import minimum_spanning_tree
from sklearn import cluster

import napari_density as nd
from napari_density.methods import cloud
from napari_density.neighbours import blocks
from napari_density.neighbours.kdtree import build_tree
from napari_density.neighbours.nearest import nearest_denser, nearest_neighbours

# Few dimensions among many, so that bounds rule cells out, and whole numbers often tie.
WIDE = point_sets(fewest=10).map(lambda points: np.pad(points, [(0, 0), (0, 20)]))


@pytest.fixture(autouse=True, scope="module")
def small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "_CELL", 8)
        patch.setattr(blocks, "_BLOCK", 12)
        yield


@given(WIDE, st.integers(1, 9), st.sampled_from([1, 2.0**-60, 2.0**60]))
def test_neighbours_are_exact(points, k, unit):
    tree, gaps = build_tree(points * unit), squared_distances(points, points)
    np.fill_diagonal(gaps, np.inf)
    expected = np.argsort(gaps, axis=1, kind="stable")[tree.order, :k]
    np.testing.assert_array_equal(tree.order[nearest_neighbours(tree, k).points], expected)


@given(WIDE, st.sampled_from([1.0, 2.0]), st.integers(1, 9), st.sampled_from(["first", "nearest"]))
def test_dbscan_is_that_of_the_same_points_in_few_dimensions(points, eps, count, border):
    method, weights = nd.DBSCAN(eps, count, border), weights_for(points, count % 2)
    wide, narrow = (method.fit(each, weights) for each in (points, points[:, :5]))
    np.testing.assert_array_equal(wide.labels, narrow.labels)
    np.testing.assert_array_equal(wide.core, narrow.core)


@settings(max_examples=40)
@given(WIDE, st.sampled_from([1, 3, 9, 60]))
def test_the_spanning_tree_is_the_lightest(points, count):
    fit = nd.HDBSCAN(5, count := min(count, len(points))).fit(points)
    gaps = distances(points)
    core = np.sort(gaps)[:, count - 1]
    lightest = minimum_spanning_tree(np.maximum(gaps, np.maximum.outer(core, core)) + 1)
    np.testing.assert_array_equal(fit.core_distances, core)
    np.testing.assert_allclose(fit.spanning_tree[:, 2], np.sort(lightest.data) - 1, atol=1e-12)


def test_embeddings_get_scikit_learns_cores_and_most_blocks_are_skipped(monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK", 64)
    points = wide_sets.embeddings(2000, 64)[0].astype(float)
    ours, theirs = nd.DBSCAN(0.8, 8).fit(points), cluster.DBSCAN(0.8, min_samples=8).fit(points)
    np.testing.assert_array_equal(np.flatnonzero(ours.core), theirs.core_sample_indices_)
    assert 0 < count_products(monkeypatch, lambda: nd.DBSCAN(0.8, 8).fit(points)) < 0.1 * 2000**2


def count_products(monkeypatch, call):
    sizes, pick = [], blocks._pick_pairs

    def count(block, *others):
        sizes.append(block.size)
        return pick(block, *others)

    monkeypatch.setattr(blocks, "_pick_pairs", count)
    call()
    return sum(sizes)


def test_rows_without_structure_take_each_product_about_once(monkeypatch):
    tree = build_tree(np.random.default_rng(0).normal(size=(400, 64)))
    assert 0.49 < count_products(monkeypatch, lambda: nearest_neighbours(tree, 5)) / 400**2 < 0.55


@pytest.mark.parametrize("apart", [0, 30, 1e5])
def test_neighbours_that_single_precision_cannot_order_are_exact(apart):
    points = np.random.default_rng(0).normal(size=(300, 24))
    points[::2] += apart
    tree, gaps = build_tree(points), squared_distances(points, points)
    np.fill_diagonal(gaps, np.inf)
    near = nearest_neighbours(tree, 12)
    np.testing.assert_array_equal(tree.order[near.points], np.argsort(gaps)[tree.order, :12])
    np.testing.assert_allclose(near.distances**2, np.sort(gaps)[tree.order, :12], rtol=1e-14)


@given(WIDE)
def test_the_nearest_denser_point_is_exact(points):
    tree = build_tree(points)
    ranks = np.random.default_rng(0).permutation(len(points))
    gaps = np.where(ranks < ranks[:, None], distances(tree.points), np.inf)
    expected = np.argsort(ranks)[gaps[:, np.argsort(ranks)].argmin(axis=1)]
    parent, delta = nearest_denser(tree, ranks)
    np.testing.assert_array_equal(parent, expected)
    np.testing.assert_array_equal(delta, gaps.min(axis=1))


@settings(max_examples=20)
@given(point_sets(fewest=30, ties=False))
def test_snn_dpc_is_that_of_the_same_points_in_few_dimensions(points):
    wide, narrow = (nd.SNNDPC(3, 6).fit(np.pad(points, [(0, 0), (0, n)])) for n in (20, 0))
    np.testing.assert_array_equal(wide.labels, narrow.labels)


@pytest.mark.parametrize("count", [4, 60])
def test_uneven_weights_and_large_counts_need_no_large_table_of_neighbours(monkeypatch, count):
    rng, sizes, search = np.random.default_rng(0), [], cloud.search_blocks
    points, weights = rng.normal(size=(300, 20)), rng.random(300) ** 3 * 4
    monkeypatch.setattr(cloud, "_ENTRIES_AT_ONCE", 2000)
    monkeypatch.setattr(cloud, "search_blocks", lambda *a: sizes.append(a[3].size) or search(*a))
    nearest_first = np.argsort(distances(points))
    last = (weights[nearest_first].cumsum(axis=1) < count).sum(axis=1)
    expected = np.sort(distances(points))[np.arange(300), last]
    np.testing.assert_array_equal(
        nd.HDBSCAN(5, count).fit(points, weights).core_distances, expected
    )
    assert 0 < max(sizes) < 2500


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("unit", "metric"), [(0, "euclidean"), (1e40, "manhattan")])
def test_no_scale_overflows_single_precision(unit, metric):
    points = unit * np.eye(20)
    assert nd.DBSCAN(1e41, 3).fit(points, metric=metric).labels.tolist() == [1] * 20


def test_few_products_go_into_linking_classes_that_lie_far_apart(monkeypatch):
    monkeypatch.setattr(blocks, "_CELL", 40)
    points = wide_sets.embeddings(4000, 32)[0]
    assert count_products(monkeypatch, lambda: nd.HDBSCAN(20, 10).fit(points)) < 0.12 * 4000**2
