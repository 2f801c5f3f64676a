"""QuickShift++, QuickDSC, FINCH, SNN-DPC, medoidshift, DIANA, BIRCH and ROCK, by definition."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from point_sets import (
    by_first_appearance,
    distances,
    in_lexicographic_order,
    merged_by_links,
    point_sets,
    weights_for,
)
from scipy.sparse.csgraph import connected_components, shortest_path
from sklearn.cluster import Birch

import napari_density as nd
from napari_density.neighbours import blocks

POINTS = point_sets(fewest=20, most=70, dims=(2, 3, 5), ties=False).map(in_lexicographic_order)
COUNTS = st.integers(2, 5)


def assert_same(method, points, groups, weights=None):
    np.testing.assert_array_equal(method.fit(points, weights).labels, by_first_appearance(groups))


def peaks_of_cores(points, k, beta):
    gaps, peak = distances(points), np.full(len(points), -1)
    radii = np.sort(gaps)[:, k]
    density, mutual = radii ** -points.shape[1], gaps <= np.minimum.outer(radii, radii)
    densest_first = np.argsort(radii, kind="stable")
    for i in densest_first:
        dense = density >= (1 - beta) * density[i]
        part = connected_components(mutual & dense & dense[:, None])[1]
        if (peak[part == part[i]] < 0).all():
            peak[part == part[i]] = i
    for place, i in enumerate(densest_first):
        if peak[i] < 0:
            peak[i] = peak[min(densest_first[:place], key=gaps[i].__getitem__)]
    return peak, radii


@given(POINTS, st.integers(2, 9), st.sampled_from([0.3, 0.7]))
def test_quickshift_pp(points, k, beta):
    assert_same(nd.QuickShiftPP(k, beta), points, peaks_of_cores(points, k, beta)[0])


@given(POINTS, COUNTS)
def test_quickdsc(points, count):
    peak, radii = peaks_of_cores(points, 3, 0.3)
    peaks, gaps = sorted(set(peak), key=lambda p: (radii[p], p)), distances(points)
    assume(len(peaks) >= count)
    higher = {p: min(peaks[:n], key=gaps[p].__getitem__) for n, p in enumerate(peaks) if n}
    centres = sorted(higher, key=lambda p: -gaps[p, higher[p]] / radii[p])[: count - 1]
    for p in reversed(higher):
        peak[peak == p] = p if p in centres else higher[p]
    assert_same(nd.QuickDSC(count, 3, 0.3), points, peak)


@given(POINTS, COUNTS, st.booleans(), st.sampled_from([0, 9]))
def test_finch(points, count, weighted, twins):
    points = in_lexicographic_order(np.vstack([points, points[: 2 * twins : 2]]))
    weights, groups = weights_for(points, weighted), np.arange(len(points))

    def between_means():
        members = weights * (groups == np.arange(groups.max() + 1)[:, None])
        gaps = distances(members @ points / members.sum(axis=1, keepdims=True))
        return gaps + np.diag(np.full(len(gaps), np.inf))

    while True:
        parts, coarser = connected_components(np.eye(groups.max() + 1)[between_means().argmin(1)])
        if parts < count:
            break
        groups = coarser[groups]
    while groups.max() >= count:
        a, b = divmod(between_means().argmin(), groups.max() + 1)
        groups = np.unique(np.where(groups == b, a, groups), return_inverse=True)[1]
    assert_same(nd.FINCH(count), points, groups, weights)


@given(POINTS, COUNTS, st.integers(6, 14))
def test_snn_dpc(points, count, k):
    size, gaps = len(points), distances(points)
    near = np.argsort(gaps)[:, :k]
    density, links = np.zeros(size), np.zeros((size, size))
    for (i, _), j in np.ndenumerate(near[:, 1:]):
        shared = np.intersect1d(near[i], near[j])
        links[i, j] = gaps[i, j] * (len(shared) >= k / 2)
        density[i] += len(shared) ** 2 / gaps[[i, j]][:, shared].sum() if i in near[j] else 0
    assume(len(np.unique(density.round(9))) == size)
    reach = np.take_along_axis(gaps, near, 1).sum(axis=1)
    delta = np.where(density > density[:, None], gaps * np.add.outer(reach, reach), np.inf).min(1)
    paths = shortest_path(links, indices=np.argsort(-density * delta)[:count])
    groups = np.where(np.isfinite(paths).any(axis=0), paths.argmin(axis=0), -1)
    while (free := groups < 0).any():
        votes = {
            (i, j): np.sum(groups[near[i]] == groups[j])
            for i in np.flatnonzero(free)
            for j in near[i]
            if not free[j]
        }
        if not votes:
            groups[free] = groups[np.where(free, np.inf, gaps[free]).argmin(axis=1)]
        for i, j in reversed(votes):
            groups[i] = groups[j] if votes[i, j] == max(votes.values()) else groups[i]
    assert_same(nd.SNNDPC(count, k), points, groups)


@given(POINTS, st.sampled_from([0.7, 1.5]), st.booleans())
def test_medoidshift(points, bandwidth, weighted):
    weights, groups, before = weights_for(points, weighted), np.arange(len(points)), None
    while not np.array_equal(groups, before):
        roots, before = np.unique(groups), groups
        terms = np.exp(-(distances(points[roots]) ** 2) / 2 / bandwidth**2)
        terms *= np.bincount(groups, weights)[roots]
        step = np.arange(len(points))
        step[roots] = roots[(terms @ distances(points[roots]) ** 2).argmin(axis=1)]
        for _ in roots:
            groups = step[groups]
    assert_same(nd.MedoidShift(bandwidth, 1), points, groups, weights)


@given(POINTS, COUNTS, st.booleans())
def test_diana(points, count, weighted):
    weights = weights_for(points, weighted)
    gaps, groups = distances(points), np.zeros(len(points), int)

    def remoteness(i, group):
        others = weights * (groups == group) * (np.arange(len(points)) != i)
        return gaps[i] @ others / others.sum() if others.any() else 0.0

    for new in range(1, count):
        old = max(range(new), key=lambda g: gaps[groups == g][:, groups == g].max())
        while len(own := np.flatnonzero(groups == old)) > 1:
            gains = [remoteness(i, old) - remoteness(i, new) for i in own]
            if max(gains) <= 0:
                break
            groups[own[np.argmax(gains)]] = new
    assert_same(nd.DIANA(count), points, groups, weights)


def test_diana_counts_a_points_twins_among_the_others():
    points = np.array([0, 0, 0, 5, 6, 6, 10])
    apart = nd.DIANA(2).fit(points + 1e-9 * np.arange(len(points))).labels
    np.testing.assert_array_equal(nd.DIANA(2).fit(points).labels, apart)


def test_snn_dpc_needs_little_memory_where_one_point_is_the_neighbour_of_all():
    points = np.random.default_rng(0).normal(size=(3000, 64))
    points[0] = 0
    nd.SNNDPC(2, 5).fit(points[:50])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "_BLOCK", 256)
        tracemalloc.start()
        nd.SNNDPC(2, 5).fit(points)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 8 * len(points) ** 2


def test_diana_has_the_limit_of_agnes():
    with pytest.raises(nd.InputError, match=r"DIANA compares .* at most 10,000"):
        nd.DIANA(2).fit(np.arange(10_001))


@given(POINTS, COUNTS)
def test_birch_is_scikit_learns_on_sorted_rows(points, count):
    assert_same(
        nd.BIRCH(count, 0.3), points, Birch(threshold=0.3, n_clusters=count).fit_predict(points)
    )


@given(st.integers(0, 1000), COUNTS)
def test_rock(seed, count):
    rng = np.random.default_rng(seed)
    points, weights = in_lexicographic_order(rng.uniform(0, 12, (60, 2))), rng.uniform(1, 2, 60)
    near = distances(points) <= 3
    assume(connected_components(near)[0] == 1)
    links = np.outer(weights, weights) * (near * weights @ near)
    groups = merged_by_links(links, weights, np.arange(len(points)), count)
    assert_same(nd.ROCK(count, 3), points, groups, weights)


def test_rock_leaves_what_nothing_links_as_noise():
    points = np.r_[np.arange(40), 100, np.arange(200, 240)]
    assert nd.ROCK(2, 1.5).fit(points).labels.tolist() == [1] * 40 + [0] + [2] * 40
