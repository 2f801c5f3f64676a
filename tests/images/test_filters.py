import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.sparse.csgraph import dijkstra
from skimage.measure import label

from napari_density.images.filters import (
    blur,
    box_maximum,
    depth_in,
    despeckle,
    enlarge,
    thin,
)
from napari_density.images.pieces import (
    claim_cheapest,
    contacts,
    find_pieces,
    join_over_saddles,
    spread,
)
from napari_density.images.signal import pixel_noise

shapes = st.tuples(st.integers(1, 5), st.integers(3, 20), st.sampled_from([3, 17, 300]))
seeds = st.integers(0, 1000)


def random(shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def test_blur_equals_scipys_with_a_mirrored_edge():
    values = random((9, 30, 40))
    expected = ndimage.gaussian_filter(values, (1, 2, 4), truncate=3.5)
    assert np.allclose(blur(values, 2, (2, 1, 0.5)), expected, atol=1e-6)


@given(shapes, st.integers(0, 12), seeds)
def test_box_maximum_equals_scipys(shape, half, seed):
    values = random(shape, seed)
    expected = ndimage.maximum_filter(values, [2 * half + 1, 4 * half + 1, 4 * half + 1])
    assert np.array_equal(box_maximum(values, 2 * half, (2, 1, 1)), expected)


def test_depth_equals_scipys_distance_transform():
    mask = random((6, 40, 300)) > 0.01
    assert np.allclose(depth_in(mask, (2, 1, 1)), ndimage.distance_transform_edt(mask, (2, 1, 1)))


@given(shapes, seeds)
def test_despeckling_clips_to_the_second_rank_of_the_neighbours(shape, seed):
    values, ring = random(shape, seed), np.array([[[1, 1, 1], [1, 0, 1], [1, 1, 1]]])
    low, high = (ndimage.rank_filter(values, r, footprint=ring, mode="mirror") for r in (1, -2))
    assert np.array_equal(despeckle(values), np.clip(values, low, high))


def test_noise_is_measured_past_a_ramp():
    noise = np.random.default_rng(0).normal(0, 3, (1, 300, 300))
    assert abs(pixel_noise([np.float32(noise + np.arange(300))], [None]) - 3) < 0.1


@given(shapes, seeds)
def test_contacts_are_the_faces_between_two_labels(shape, seed):
    labels = (random(shape, seed) * 3).astype(np.int32)
    index, flat = np.arange(labels.size).reshape(shape), labels.ravel()
    faces = [
        pair
        for planes in (np.moveaxis(index, axis, 0) for axis in range(3))
        for pair in zip(planes[:-1].ravel(), planes[1:].ravel(), strict=True)
    ]
    expected = {(a, b) for a, b in faces if flat[a] * flat[b] == 2}
    assert set(zip(*contacts(labels), strict=True)) == expected


@given(shapes, seeds)
def test_connected_pieces_equal_scikit_images(shape, seed):
    labels = (random(shape, seed) ** 2 * 3).astype(np.int32)
    pieces, sizes = find_pieces(labels)
    assert np.array_equal(pieces, label(labels, connectivity=1))
    assert np.array_equal(sizes[1:], np.bincount(pieces.ravel())[1:])


def test_labels_spread_to_the_valley_and_up_seedless_hills_but_not_across_gaps():
    height = np.array([[[9, 7, 5, 2, 4, 8, 3, 4, 6, 5, 0, 7]]], np.float32)
    labels = np.array([[[1, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0]]], np.int32)
    spread(labels, height > 0, height)
    assert labels.ravel().tolist() == [1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 0, 0]


@given(st.tuples(st.integers(1, 3), st.integers(1, 9), st.integers(1, 9)), seeds)
def test_each_pixel_goes_to_the_seed_with_the_cheapest_path(shape, seed):
    rng, spacing = np.random.default_rng(seed), (2.5, 1.0, 0.8)
    costs = np.where(rng.random(shape) < 0.25, np.inf, rng.lognormal(0, 2, shape))
    starts = np.unique(rng.integers(costs.size, size=3))
    given = np.zeros(shape, np.int32)
    given.flat[starts] = starts + 1
    places = np.argwhere(costs)
    moves = abs(places[:, None] - places)
    is_step = (moves[..., 0] + moves[..., 1:].max(axis=-1) == 1) & np.isfinite(costs.ravel())
    graph = np.linalg.norm(moves * spacing, axis=-1) * np.where(is_step, costs.ravel(), 0)
    paths = np.vstack([np.full(costs.size, np.inf), dijkstra(graph, indices=starts)])
    claimed = np.searchsorted(starts, claim_cheapest(given, costs, spacing).ravel())
    assert not claimed[np.isinf(paths.min(axis=0))].any()
    np.testing.assert_allclose(np.choose(claimed, paths), paths.min(axis=0))


def test_pieces_join_over_a_high_pass_and_not_over_a_low_one():
    labels = np.array([[[1, 1, 2, 2, 2, 3, 3]]], np.int32)
    height = np.array([[[10, 9.8, 9.8, 10, 4, 4, 10]]], np.float32)
    assert join_over_saddles(labels, height, 2)[0][labels].tolist() == [[[1, 1, 1, 1, 1, 3, 3]]]


def test_enlarged_labels_follow_the_edge_between_the_kept_pixels():
    truth = np.where(np.arange(20) < 11, 1, 2).astype(np.int32) * np.ones((1, 7, 1), np.int32)
    colours = truth[None].astype(np.float32)
    assert np.array_equal(enlarge(thin(truth, (1, 4, 4)), colours, (1, 4, 4)), truth)
