import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN as PeerDBSCAN
from sklearn.metrics import adjusted_rand_score
from synthetic_images import nuclei

import napari_density as nd
from napari_density.methods.cloud import pixel_rows
from napari_density.methods.lattice import WeightedPixels
from napari_density.methods.mean_shift.on_lattice import joint_mean_shift


def cluster_lattice(method, weights, spacing):
    return WeightedPixels(weights, spacing, method).clusters()


def mean_shift(bandwidth, **changes):
    plain = {"merge_tolerance": 0.5, "min_density": 0, "min_cluster_size": 1}
    return nd.MeanShift(bandwidth, **plain | changes)


def climbed(points, weights, bandwidth):
    """Each point's mode by the exact iteration."""
    seeds = points
    for _ in range(300):
        terms = np.exp(-cdist(seeds, points, "sqeuclidean") / (2 * bandwidth**2)) * weights
        seeds = terms @ points / terms.sum(axis=1, keepdims=True)
    return (cdist(seeds, seeds) < bandwidth / 2).argmax(axis=1)


@given(
    st.tuples(st.integers(1, 3), st.integers(2, 12), st.integers(2, 12)),
    st.sampled_from([(1, 1, 1), (2, 1, 1), (1, 1, 3)]),
    st.sampled_from([0.5, 1, 1.5, 2, 3]),
    st.integers(1, 9),
    st.integers(0, 1000),
)
def test_stencil_dbscan_equals_scikit_learn_with_nearest_borders(shape, spacing, eps, least, seed):
    weights = np.random.default_rng(seed).choice(np.float32([0, 0, 1, 2]), shape)
    weights[0, 0, 0] = 1
    points, present = pixel_rows(weights, spacing), weights > 0
    found = cluster_lattice(nd.DBSCAN(eps, least, "nearest"), weights, spacing)[present]
    peer = PeerDBSCAN(eps, min_samples=least).fit(points, sample_weight=weights[present])
    core = peer.core_sample_indices_
    assert np.array_equal(found == 0, peer.labels_ < 0)
    assert np.array_equal(found[core], peer.labels_[core] + 1)
    for row in np.flatnonzero(found):
        apart = cdist(points[[row]], points[core])[0]
        assert found[row] in found[core][apart <= apart.min() + 1e-9]


@pytest.mark.parametrize(("shape", "spacing"), [((1, 44, 44), (1, 1, 1)), ((5, 20, 20), (2, 1, 1))])
def test_basins_equal_the_exact_iteration_but_along_divides(shape, spacing):
    flat = shape[0] == 1
    truth = nuclei(
        shape[flat:], 6, 11 if flat else 8, spacing[flat:], closest=0.85 if flat else 1.05
    )[1].reshape(shape)
    weights = ndimage.distance_transform_edt(truth > 0, spacing).astype(np.float32)
    exact = climbed(pixel_rows(weights, spacing), weights[weights > 0], 2.0)
    found = cluster_lattice(mean_shift(2.0), weights, spacing)[weights > 0]
    modes = np.count_nonzero(np.bincount(exact) > 2)  # a seed or two may rest on a saddle
    assert found.max() == modes > 2
    assert adjusted_rand_score(exact, found) > 0.95


def test_light_and_thin_peaks_are_noise():
    weights = np.zeros((1, 12, 30), np.float32)
    weights[0, 2:9, 2:9], weights[0, 4:6, 22:24] = 1, 1
    for strict in ({"min_cluster_size": 5}, {"min_density": 5}):
        found = cluster_lattice(mean_shift(2.0, **strict), weights, (1, 1, 1))
        assert (found[0, 5, 5], found[0, 5, 22]) == (1, 0)
    assert cluster_lattice(mean_shift(2.0), weights, (1, 1, 1)).max() == 2


def test_joint_mean_shift_equals_the_exact_iteration():
    quarter = (np.arange(14)[:, None] // 7 * 2 + np.arange(14) // 7)[None]
    colours = 15.0 * quarter[..., None] + np.random.default_rng(0).normal(0, 1, (1, 14, 14, 2))
    weights = np.ones((1, 14, 14), np.float32)
    exact = climbed(pixel_rows(weights, (1, 1, 1), colours), weights.ravel(), 3.0)
    found = joint_mean_shift(mean_shift(3.0), weights, colours, (1, 1, 1))
    assert adjusted_rand_score(exact, found.ravel()) == 1
    assert found.max() == 4
