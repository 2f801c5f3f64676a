import numpy as np
import pytest
from point_fields import clustered, uniform
from point_quality import NULL_FIELDS
from scipy.stats import binom, kstest

import napari_density as nd
from napari_density.points.members import Centred
from napari_density.points.significance import measure_strengths
from napari_density.points.window import StudyWindow


@pytest.mark.parametrize("name", NULL_FIELDS)
def test_random_fields_have_the_expected_clusters_and_rarely_a_significant_one(name):
    make, method = NULL_FIELDS[name]
    results = [nd.cluster(method=method, **make(seed)) for seed in range(12)]
    found, expected = np.mean([(r.n_clusters, r.expected_by_chance) for r in results], axis=0)
    assert found > 10 and expected == pytest.approx(found, rel=0.15)
    least = np.array([r.table["p_value"].min() for r in results])
    # Each field's least p-value is uniform: neither often small, nor always large.
    assert np.sum(least <= 0.05) <= 2 and kstest(least, "uniform").pvalue > 0.02


def test_real_clusters_are_significant_and_chance_ones_are_kept():
    points, truth = clustered(0, clusters=5, members=40, loose=800)
    method = nd.DBSCAN(45, 4)
    result = nd.cluster(points, method)
    real = np.bincount(result.labels, truth > 0)[1:] > 20
    assert np.array_equal(result.table["p_value"] < 0.05, real)
    assert real.sum() == 5 < len(real)
    assert np.array_equal(result.labels, method.fit(points).labels)


def test_a_part_of_a_large_field_stands_for_the_whole():
    result = nd.cluster(uniform(80_000, 0, side=18_000), nd.DBSCAN(50, 5))
    assert result.n_clusters > 1000
    assert result.expected_by_chance == pytest.approx(result.n_clusters, rel=0.05)


def test_localisations_are_judged_within_the_cell_even_if_it_is_not_drawn():
    cell = np.array([[0, 0], [0, 6000], [1500, 6000], [1500, 1500], [6000, 1500], [6000, 0]])
    points = uniform(8000, 0, side=6000)
    points, method = points[points.min(axis=1) < 1500], nd.DBSCAN(50, 6)
    in_hull, in_cell, drawn = (
        nd.cluster(points, method, **known) for known in ({}, {"unit": "nm"}, {"region": cell})
    )
    assert in_hull.expected_by_chance < in_hull.n_clusters / 3
    for result in (in_cell, drawn):
        assert result.n_clusters == in_hull.n_clusters > 20
        assert result.expected_by_chance == pytest.approx(result.n_clusters, rel=0.3)
        assert result.table["p_value"].min() > 0.05
    assert in_hull.table["p_value"].min() < in_cell.table["p_value"].min() / 3
    assert nd.cluster(points, unit="nm").n_clusters == 0


def test_the_same_clump_is_significant_in_a_sparse_cell_and_not_in_a_dense_one():
    box = np.array([[0, 0], [0, 2000], [2000, 2000], [2000, 0]])
    clump = np.random.default_rng(0).normal(1000, 10, (7, 2))
    sparse, dense = np.vstack([clump, uniform(60, 0)]), np.vstack([clump, uniform(4000, 1)]) + 3000
    result = nd.cluster(np.vstack([sparse, dense]), nd.DBSCAN(25, 6), region=[box, box + 3000])
    chances = result.table.set_index("label")["p_value"][result.labels[[0, len(sparse)]]]
    assert chances.iloc[0] < 0.001 < 0.05 < chances.iloc[1]


@pytest.mark.parametrize("blur", [0, 6])
def test_strength_is_the_best_binomial_likelihood_ratio_of_a_ball_around_the_middle(blur):
    points = np.random.default_rng(0).normal(0, 3, (30, 2))
    window, others = StudyWindow(np.array([100.0, 100.0]), np.isfinite), 500
    middle = points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()]
    ratios = []
    for radius in 100 * 2 ** (-np.arange(64) / 4):
        held = np.sum(np.linalg.norm(points - middle, axis=1) <= radius) - 1
        share = min(np.pi * max(radius, blur) ** 2 / 100**2, 2 * max(radius, blur) / 100, 1)
        if held > others * share:
            ratios.append(binom.logpmf(held, others, [held / others, share]) @ [1, -1])
    found = measure_strengths(
        Centred.of(points, np.ones(30, int)), window, np.array([others + 1]), blur
    )
    assert found.tolist() == pytest.approx([max(ratios)])
