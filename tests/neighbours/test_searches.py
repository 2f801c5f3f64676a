import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from point_sets import distances, point_sets, squared_distances, weights_for
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

import napari_density as nd
from napari_density import InputError
from napari_density.neighbours import nearest
from napari_density.neighbours.arrays import lexicographic_order, sort_keys
from napari_density.neighbours.balls import count_within, radius_holding
from napari_density.neighbours.density import covariance_at, kernel_density, slope_at
from napari_density.neighbours.disjoint_sets import components
from napari_density.neighbours.grid import first_in_cell
from napari_density.neighbours.kdtree import build_tree
from napari_density.neighbours.nearest import nearest_denser, nearest_neighbours


@given(point_sets(fewest=1))
def test_lexicographic_order_sorts_and_marks_repeats(points):
    order, differs = lexicographic_order(points)
    assert sorted(order) == list(range(len(points)))
    assert points[order].tolist() == sorted(points.tolist())
    np.testing.assert_array_equal(points[order[differs]], np.unique(points, axis=0))


@given(point_sets(dims=(1, 2, 3, 5, 40)), st.integers(1, 20))
def test_nearest_neighbours_are_exact_and_ties_go_to_the_earlier_row(points, k):
    tree, k = build_tree(points), min(k, len(points) - 1)
    gaps = squared_distances(points, points)
    np.fill_diagonal(gaps, np.inf)
    expected = np.argsort(gaps, axis=1, kind="stable")[tree.order, :k]
    near = nearest_neighbours(tree, k)
    np.testing.assert_array_equal(tree.order[near.points], expected)
    np.testing.assert_array_equal(near.distances, np.sqrt(gaps[tree.order[:, None], expected]))


@pytest.mark.parametrize("dims", [2, 60])
def test_nearest_neighbours_match_scipy_beside_a_far_outlier(dims):
    points = np.random.default_rng(0).normal(size=(2500, dims)) + 1e6
    points[0] = 1e12
    tree = build_tree(points)
    expected = KDTree(points).query(tree.points, 6)[0][:, 1:]
    np.testing.assert_allclose(nearest_neighbours(tree, 5).distances, expected, rtol=1e-12)


def test_a_neighbour_table_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(nearest, "MAX_TABLE_ENTRIES", 1000)
    with pytest.raises(InputError, match="at most 10 neighbours"):
        nearest_neighbours(build_tree(np.zeros((100, 2))), 11)


@given(point_sets(), st.sampled_from([0.5, 1.0, 3.0, 30.0]), st.booleans())
def test_balls_hold_what_brute_force_counts(points, radius, weighted):
    weights = weights_for(points, weighted)
    for queries in (None, points[::3] + 0.5):
        centres = points if queries is None else queries
        expected = (squared_distances(centres, points) <= radius**2) @ weights
        counts = count_within(points, radius, queries, weights if weighted else None)
        np.testing.assert_array_equal(counts, expected)


@given(point_sets(), st.integers(1, 60))
def test_radius_holding_is_the_smallest_that_holds_the_weight(points, wanted):
    tree, weights = build_tree(points), weights_for(points, True)
    gaps = distances(tree.points)
    expected = [
        min((r for r in row if weights[row <= r].sum() >= wanted), default=np.inf) for row in gaps
    ]
    np.testing.assert_array_equal(radius_holding(tree, weights, wanted), expected)


@given(point_sets())
def test_nearest_denser_looks_everywhere(points):
    tree = build_tree(points)
    ranks = np.random.default_rng(0).permutation(len(points)).astype(np.int32)
    parent, delta = nearest_denser(tree, ranks)
    for i, gaps in enumerate(squared_distances(tree.points, tree.points)):
        denser = [(gaps[j], ranks[j], j) for j in np.flatnonzero(ranks < ranks[i])]
        gap, _, expected = min(denser, default=(np.inf, 0, i))
        assert (parent[i], delta[i]) == (expected, np.sqrt(gap))


@given(point_sets(), st.booleans())
def test_density_sums_the_kernel_up_to_its_reach(points, flat):
    tree, weights = build_tree(points), weights_for(points, True)
    density = kernel_density(tree, weights, 1.5, flat)
    gaps = squared_distances(points, tree.points)
    terms = weights * (gaps <= density.bound) * (1 if flat else np.exp(-gaps / 4.5))
    shares, offsets = terms / terms.sum(axis=1, keepdims=True), tree.points - points[:, None]
    slope = slope_at(density, points)
    np.testing.assert_allclose(slope.value, terms.sum(axis=1), rtol=1e-9)
    np.testing.assert_allclose(slope.shift, np.einsum("ij,ija->ia", shares, offsets), atol=1e-9)
    moments = np.einsum("ij,ija,ijb->iab", shares, offsets, offsets)
    np.testing.assert_allclose(covariance_at(density, points), moments, atol=1e-9)


@given(point_sets(), st.sampled_from([0.25, 1.0, 4.0]))
def test_points_of_one_cell_name_its_first(points, side):
    seen = {}
    cells = np.floor((points - 3) / side)
    expected = [seen.setdefault(tuple(cell), i) for i, cell in enumerate(cells)]
    np.testing.assert_array_equal(first_in_cell(points - 3, side), expected)


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), min_size=1, max_size=40))
def test_components_are_named_by_their_smallest_member(pairs):
    a, b = np.array(pairs).T
    linked = np.zeros((30, 30), bool)
    linked[a, b] = True
    names = connected_components(linked, directed=False)[1]
    np.testing.assert_array_equal(components(30, a, b), [np.argmax(names == n) for n in names])


@given(st.integers(0, 46), st.booleans(), st.integers(1, 3), st.integers(0))
def test_the_radix_sort_equals_numpys(bits, signed, threads, seed):
    size, high = 100_000, 2**bits
    values = np.random.default_rng(seed).integers(-high * signed, high, size)
    keys = values << size.bit_length() | np.arange(size)
    nd.set_threads(threads)
    try:
        np.testing.assert_array_equal(sort_keys(keys.copy(), size.bit_length()), np.sort(keys))
    finally:
        nd.set_threads(None)
