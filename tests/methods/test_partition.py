"""The default for points with no background, and DWG-DPC's choice of k."""

import numpy as np
import pytest
from shape_sets import simulated_sets
from sklearn.metrics import adjusted_rand_score

import napari_density as nd
from napari_density.methods.partition import partition_method

SETS = {name: (points, classes) for name, points, classes in simulated_sets(seed=7)}


@pytest.mark.parametrize(
    "name", ["linked rings", "touching diamonds", "dense and loose", "face", "20 blobs"]
)
def test_shapes_with_no_background_are_divided_into_their_classes(name):
    points, classes = SETS[name]
    labels = partition_method(points).fit(points).labels
    assert adjusted_rand_score(classes, labels) > 0.9
    shuffle = np.random.default_rng(0).permutation(len(points))
    assert partition_method(points[shuffle]) == partition_method(points)


@pytest.mark.parametrize("sides", [(1, 1), (3, 1), (1, 1, 1), (1,) * 6])
def test_random_points_and_one_blob_have_no_classes(sides):
    rng = np.random.default_rng(0)
    for draw in (rng.random, rng.standard_normal):
        assert partition_method(draw((600, len(sides))) * sides) is None


@pytest.mark.parametrize("share", [0.1, 0.3, 0.7])
def test_a_background_is_left_to_dbscan(share):
    rng = np.random.default_rng(0)
    clusters = rng.normal(rng.random((6, 2)).repeat(80, axis=0), 0.015)
    background = rng.random((round(len(clusters) * share / (1 - share)), 2))
    assert partition_method(clusters) is not None
    assert partition_method(np.vstack([clusters, background])) is None


@pytest.mark.parametrize("name", ["three spirals", "15 overlapping blobs"])
def test_the_chosen_k_beats_a_fixed_one_on_thin_and_on_overlapping_clusters(name):
    points, classes = SETS[name]
    chosen, fixed = (
        adjusted_rand_score(classes, nd.DWGDPC(classes.max(), k).fit(points).labels)
        for k in (None, 14)
    )
    assert chosen > max(fixed, 0.85)
