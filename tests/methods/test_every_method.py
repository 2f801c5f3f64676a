"""The suite that every method in the registry must pass."""

import numpy as np
import paper
import pytest
from hypothesis import given, settings
from point_sets import (
    blobs,
    by_first_appearance,
    in_lexicographic_order,
    point_sets,
)
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

import napari_density as nd
from napari_density.methods import METHODS
from napari_density.model.progress import reporting
from napari_density.neighbours.threads import THREADS_VARIABLE

VARIANTS = [
    nd.DBSCAN(border="nearest"),
    nd.MeanShift(kernel="flat"),
    nd.DWGDPC(merge="published"),
    nd.AGNES(linkage="hausdorff"),
]


@pytest.fixture(params=[kind() for kind in METHODS.values()] + VARIANTS, ids=repr, scope="module")
def method(request):
    return request.param


@pytest.mark.parametrize("dims", [1, 2, 3, 6, 30])
def test_finds_separate_blobs_with_nothing_set(method, dims):
    points, truth = blobs(dims=dims)
    if getattr(method, "merge", None) == "published":
        method = method.replace(n_clusters=3, n_neighbors=60)  # it needs its k tuned
    labels = method.fit(points).labels
    assert (labels > 0).mean() > 0.75
    assert adjusted_rand_score(truth[labels > 0], labels[labels > 0]) > 0.9


def test_finds_the_fifteen_clusters_of_r15_with_nothing_set(method, reference_data):
    points, truth = paper.load(reference_data, "R15")
    if method in VARIANTS and "n_clusters" in dict(method):
        method = method.replace(n_clusters=15)
    fit = method.fit(points)
    assert fit.n_clusters == 15
    assert normalized_mutual_info_score(truth, fit.labels) > 0.9


def test_the_chosen_parameters_repeat_the_result(method):
    points, _ = blobs()
    fit = method.fit(points)
    again = fit.method.fit(points)
    assert again.method == fit.method
    np.testing.assert_array_equal(again.labels, fit.labels)
    np.testing.assert_array_equal(method.fit_predict(points), fit.labels - 1)


@settings(max_examples=25)
@given(points=point_sets(fewest=1))
def test_row_order_changes_nothing_and_coincident_rows_agree(method, points):
    rng = np.random.default_rng(0)
    shuffle = rng.permutation(len(points))
    for weights in (None, rng.uniform(0.5, 2, len(points))):
        labels = method.fit(points, weights).labels
        shuffled = method.fit(points[shuffle], None if weights is None else weights[shuffle])
        np.testing.assert_array_equal(shuffled.labels, labels[shuffle])
        labelled = np.column_stack([points, labels])
        assert len(np.unique(labelled, axis=0)) == len(np.unique(points, axis=0))


def test_the_number_of_threads_changes_nothing(method, monkeypatch):
    points = np.random.default_rng(1).integers(0, 90, (2500, 2))
    answers = []
    for threads in "15":
        monkeypatch.setenv(THREADS_VARIABLE, threads)
        answers.append(method.fit(points).labels)
    np.testing.assert_array_equal(*answers)


def test_clusters_are_numbered_by_their_smallest_member(method):
    fit = method.fit(in_lexicographic_order(blobs(count=5)[0] * [1, -1]))
    labels = fit.labels[getattr(fit, "core", slice(None))]
    np.testing.assert_array_equal(labels, by_first_appearance(labels - 1))


def test_rows_that_are_not_finite_or_weigh_nothing_are_noise_and_shift_no_other(method):
    points, _ = blobs()
    spoiled = np.insert(points, [0, 50, 300], [[np.nan, 0], [1, np.inf], [2, 2]], axis=0)
    weights = np.append(np.ones(302), 0)
    expected = np.insert(method.fit(points).labels, [0, 50, 300], 0)
    np.testing.assert_array_equal(method.fit(spoiled, weights).labels, expected)


def test_the_input_is_never_changed(method):
    points, weights = blobs()[0], np.ones(300)
    method.fit(points, weights)
    np.testing.assert_array_equal(points, blobs()[0])
    assert (weights == 1).all()


def test_the_type_and_layout_of_the_numbers_change_nothing(method):
    points = np.round(blobs()[0] * 16) + 100
    frozen = points.copy()
    frozen.flags.writeable = False
    for form in (points.astype(">f4"), points.astype("u2"), np.asfortranarray(points), frozen):
        np.testing.assert_array_equal(method.fit(form).labels, method.fit(points).labels)


@pytest.mark.parametrize(("factor", "offset"), [(2.0**-40, 0), (2.0**40, 0), (1, 1e9)])
def test_the_unit_and_origin_change_nothing(method, factor, offset):
    points, _ = blobs()
    moved = method.fit(points * factor + offset).labels
    assert adjusted_rand_score(moved, method.fit(points).labels) > 0.99


def test_a_pile_of_identical_points_is_one_cluster(method):
    assert method.fit(np.full((500, 2), 7.0)).labels.tolist() == [1] * 500


def test_two_piles_are_two_clusters(method):
    points = np.repeat([[0.0, 0.0], [5.0, 5.0]], 200, axis=0)
    assert method.fit(points).labels.tolist() == [1] * 200 + [2] * 200


@pytest.mark.parametrize("size", [0, 1, 2, 3])
def test_a_handful_of_points_get_a_label_each(method, size):
    assert method.fit(np.arange(2.0 * size).reshape(size, 2)).labels.shape == (size,)


def test_progress_rises_and_each_stage_can_be_cancelled(method):
    points, shares = blobs()[0], []
    with reporting(lambda share, _: shares.append(share)):
        method.fit(points)
    assert shares == sorted(shares)
    assert len(set(shares)) > 1
    for last in (0, 0.3, 0.6, 0.9):
        with pytest.raises(nd.Cancelled), reporting(lambda share, _, last=last: share < last):
            method.fit(points)


@pytest.mark.parametrize(
    ("points", "weights", "cause"),
    [
        (np.zeros((2, 2, 2)), None, "must be an"),
        ([["a", "b"]], None, "real numbers"),
        ([[1j, 0]], None, "complex"),
        ([[1e200, 0]], None, "too large"),
        ([[0, 0]], [1, 1], "one number for each"),
        ([[0, 0]], [-1], "not negative"),
    ],
)
def test_bad_input_is_named(method, points, weights, cause):
    with pytest.raises(nd.InputError, match=cause):
        method.fit(points, weights)


def test_a_length_or_count_below_zero_is_refused(method):
    for declared in method.declarations():
        assert declared.title and declared.help
        if declared.type in (int, float):
            with pytest.raises(nd.InputError, match=f"{declared.name} should be greater"):
                method.replace(**{declared.name: -1})


@pytest.mark.parametrize("kind", [k for k in METHODS.values() if "n_clusters" in k.model_fields])
def test_gives_as_many_clusters_as_asked_or_says_why_not(kind):
    points, _ = blobs(60)
    for count in (1, 2, 7, 60):
        assert kind(n_clusters=count).fit(points).n_clusters == count
    with pytest.raises(nd.InputError, match="only 60 distinct points"):
        kind(n_clusters=61).fit(points)
