import numpy as np
import pytest
from point_fields import clustered, uniform
from point_quality import NULL_FIELDS

import napari_density as nd
from napari_density.analysis.significance import strengths
from napari_density.points.window import Window


@pytest.mark.parametrize("name", NULL_FIELDS)
def test_random_fields_have_the_expected_clusters_and_rarely_a_significant_one(name):
    make, method = NULL_FIELDS[name]
    results = [nd.cluster(method=method, **make(seed)) for seed in range(12)]
    found, expected = np.mean([(r.n_clusters, r.expected_by_chance) for r in results], axis=0)
    assert expected == pytest.approx(found, rel=0.15)
    least = np.array([r.table["p_value"].min() for r in results])
    assert np.sum(least <= 0.05) <= 2 and np.sum(least <= 0.7) >= 4


def test_real_clusters_are_significant_and_chance_ones_are_kept():
    points, truth = clustered(0, clusters=5, members=40, loose=800)
    method = nd.DBSCAN(45, 4)
    result = nd.cluster(points, method)
    real = np.bincount(result.labels, truth > 0)[1:] > 20
    assert np.array_equal(result.table["p_value"] < 0.05, real) and not real.all()
    assert np.array_equal(result.labels, method.fit(points).labels)


def test_a_part_of_a_large_field_stands_for_the_whole():
    result = nd.cluster(uniform(80_000, 0, side=18_000), nd.DBSCAN(50, 5))
    assert result.expected_by_chance == pytest.approx(result.n_clusters, rel=0.05)


def test_a_cells_outline_is_a_finding_unless_the_cell_is_the_region():
    cell = np.array([[0, 0], [0, 2000], [200, 2000], [200, 200], [2000, 200], [2000, 0]])
    points = uniform(8000, 0)
    points = points[points.min(axis=1) < 200]
    assert "convex hull" in nd.cluster(points).summary
    assert nd.cluster(points, region=cell).n_clusters == 0


def test_a_piles_strength_is_the_binomial_likelihood_ratio_of_the_smallest_ball():
    window = Window(np.array([100.0, 100.0]), np.isfinite)
    strength = strengths(np.zeros((6, 2)), np.ones(6, int), window, np.array([101]))
    share = np.pi * 2 ** (-63 / 2)
    assert strength[0] == pytest.approx(5 * np.log(0.05 / share) + 95 * np.log(0.95 / (1 - share)))
