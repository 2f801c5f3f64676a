"""The estimators, beside scikit-learn's classes of the same names."""

import numpy as np
import pytest
from hypothesis import given, settings
from point_sets import blobs, point_sets
from scipy.sparse import csr_array
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import kneighbors_graph
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import napari_density as nd
from napari_density import estimators

pytestmark = pytest.mark.filterwarnings("ignore:The default value of `copy`")

KINDS = [getattr(estimators, name) for name in estimators.__all__]
SUITED_TO_BLOBS = [
    estimators.DBSCAN(1.5),
    estimators.HDBSCAN(20),
    estimators.MeanShift(bandwidth=4),
    estimators.DWGDPC(3),
]


@pytest.mark.parametrize("kind", KINDS)
def test_passes_scikit_learns_checks(kind):
    results = check_estimator(kind(), on_fail=None, on_skip=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@settings(max_examples=40)
@given(points=point_sets())
def test_dbscan_gives_scikit_learns_labels_in_any_order_of_rows(points):
    weights = np.random.default_rng(0).integers(0, 3, len(points))
    weights[0] = 1
    for sample_weight in (None, weights):
        ours, theirs = (
            kind(1.1, min_samples=4).fit(points, sample_weight=sample_weight)
            for kind in (estimators.DBSCAN, cluster.DBSCAN)
        )
        np.testing.assert_array_equal(ours.labels_, theirs.labels_)
        np.testing.assert_array_equal(ours.core_sample_indices_, theirs.core_sample_indices_)
        np.testing.assert_array_equal(ours.predict(points), theirs.labels_)


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"bandwidth": 0.8},
        {"bandwidth": 0.8, "cluster_all": False, "max_iter": 2},
        {"bandwidth": 1.1, "bin_seeding": True, "min_bin_freq": 3},
        {"bandwidth": 2, "seeds": [[0, 0], [14, 14], [99, 99]]},
    ],
    ids=str,
)
def test_mean_shift_gives_scikit_learns_centres_and_labels(given):
    points = blobs(150)[0]
    ours, theirs = (kind(**given).fit(points) for kind in (estimators.MeanShift, cluster.MeanShift))
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-9)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.n_iter_ == theirs.n_iter_


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"cluster_selection_method": "leaf"},
        {"max_cluster_size": 60},
        {"min_cluster_size": 120, "allow_single_cluster": True},
        {"min_cluster_size": 120, "allow_single_cluster": True, "cluster_selection_epsilon": 1.0},
    ],
    ids=str,
)
def test_hdbscan_gives_scikit_learns_clusters_where_no_edges_tie(given):
    points = np.vstack([blobs()[0], [[np.nan, 0], [np.inf, 0]]])
    given = {"min_cluster_size": 8, "min_samples": 1, "copy": True} | given
    ours, theirs = (kind(**given).fit(points) for kind in (estimators.HDBSCAN, cluster.HDBSCAN))
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    np.testing.assert_array_equal(np.minimum(ours.labels_, 0), np.minimum(theirs.labels_, 0))
    np.testing.assert_allclose(ours.probabilities_, theirs.probabilities_)
    np.testing.assert_array_equal(ours.predict(points), ours.labels_)
    cuts = (model.dbscan_clustering(0.4) for model in (ours, theirs))
    assert adjusted_rand_score(*cuts) == 1


@pytest.mark.parametrize("model", SUITED_TO_BLOBS, ids=repr)
def test_new_rows_get_the_cluster_that_they_lie_in(model):
    points, truth = blobs()
    labels = model.fit(points, truth).labels_
    middles = 15.0 * np.arange(3)[:, None] + [0.1, -0.1]
    expected = [np.median(labels[truth == blob]) for blob in range(3)]
    assert sorted(expected) == [0, 1, 2]
    assert model.predict(middles).tolist() == expected


@pytest.mark.parametrize("model", SUITED_TO_BLOBS[:2], ids=repr)
def test_a_new_row_far_from_all_is_noise_and_sparse_rows_equal_dense_ones(model):
    points = blobs()[0]
    assert model.fit(points).predict([[100, -100]]).tolist() == [-1]
    np.testing.assert_array_equal(model.fit_predict(points), model.fit_predict(csr_array(points)))


def test_a_grid_search_over_a_pipeline_finds_the_number_of_blobs():
    pipeline = make_pipeline(StandardScaler(), estimators.DWGDPC())
    grid = {"dwgdpc__n_clusters": [2, 3, 5]}
    search = GridSearchCV(pipeline, grid, scoring="adjusted_rand_score", cv=2).fit(*blobs())
    assert (search.best_params_, search.best_score_) == ({"dwgdpc__n_clusters": 3}, 1)


def measured(metric):
    """Rows for this metric, a radius that leaves some noise, and the matrix of distances."""
    points = blobs(400, 4)[0] / [1, 2, 3, 4] - 4
    matrix = pairwise_distances(points, metric="manhattan" if metric in PRECOMPUTED else metric)
    eps = np.quantile(matrix, 0.02) * 1.001
    graph = csr_array(matrix * (matrix < np.quantile(matrix, 0.7)))
    return {"precomputed": matrix, "sparse": graph}.get(metric, points), eps


PRECOMPUTED = ["precomputed", "sparse"]
ISLANDS = csr_array(np.kron(np.eye(2), 1 - np.eye(3)))


@pytest.mark.filterwarnings("ignore:Precomputed sparse input")
@pytest.mark.parametrize("name", ["cosine", "manhattan", "chebyshev", "correlation", *PRECOMPUTED])
def test_other_metrics_give_scikit_learns_clusters_as_estimators_and_through_cluster(name):
    (X, eps), metric = measured(name), "precomputed" if name in PRECOMPUTED else name
    ours, theirs = (kind(eps, metric=metric).fit(X) for kind in (estimators.DBSCAN, cluster.DBSCAN))
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    cores, through = ours.core_sample_indices_, nd.cluster(X, nd.DBSCAN(eps, 5), metric=metric)
    assert adjusted_rand_score(through.labels[cores], theirs.labels_[cores]) == 1
    if name not in PRECOMPUTED:
        np.testing.assert_array_equal(ours.predict(X[cores]), ours.labels_[cores])

    given = {"min_cluster_size": 10, "min_samples": 1, "metric": metric, "copy": True}
    ours, theirs = (kind(**given).fit(X) for kind in (estimators.HDBSCAN, cluster.HDBSCAN))
    through = nd.cluster(X, nd.HDBSCAN(10, 1), metric=metric)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    assert adjusted_rand_score(through.labels, theirs.labels_) == 1
    np.testing.assert_allclose(ours.probabilities_, theirs.probabilities_, rtol=1e-6)
    assert nd.cluster(X, metric=metric).n_clusters > 1


def test_outlier_scores_compare_each_row_with_the_densest_that_it_joins():
    points = np.array([0, 1, 2, 5, 20, 20.5, 21, 23, np.nan])[:, None]
    scores = estimators.HDBSCAN(3, 1).fit(points).outlier_scores_
    np.testing.assert_allclose(scores, [0, 0, 0, 1 - 1 / 3, 0, 0, 0, 1 - 0.5 / 2, np.nan])


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (estimators.HDBSCAN(alpha=2.0).fit, "alpha=2"),
        (estimators.HDBSCAN(metric="precomputed").fit, "must be square"),
        (lambda X: estimators.HDBSCAN(algorithm="kd_tree").fit(csr_array(X)), "Sparse data"),
        (lambda X: estimators.HDBSCAN(metric="precomputed").fit(X * np.nan), "np.nan values"),
        (lambda _: estimators.HDBSCAN(2, metric="precomputed").fit(ISLANDS), "disconnected"),
        (lambda _: estimators.HDBSCAN(4, metric="precomputed").fit(ISLANDS), "fewer than 4"),
        (estimators.HDBSCAN(metric="cosine", algorithm="kd_tree").fit, "Unset algorithm"),
        (lambda X: estimators.HDBSCAN(metric="precomputed").fit(np.triu(X[:2] ** 2)), "symmetric"),
        (lambda X: nd.cluster(X, "dbscan", metric="nearness"), "metric 'nearness'"),
        (lambda X: nd.cluster(X, "meanshift", metric="manhattan"), "Use DBSCAN or HDBSCAN"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(call, named):
    with pytest.raises(nd.InputError, match=named):
        call(blobs()[0])


def test_a_methods_fit_predict_takes_weights_only_by_name():
    method, points = nd.DBSCAN(1, 2), [[0.0], [5.0]]
    assert method.fit_predict(points, None, sample_weight=[2, 1]).tolist() == [0, -1]
    with pytest.raises(nd.InputError, match="sample_weight"):
        method.fit_predict(points, [2, 1])


def test_mahalanobis_takes_the_covariance_as_in_scikit_learn():
    X = np.random.default_rng(0).normal(size=(200, 2))
    given = {"eps": 0.2, "metric": "mahalanobis", "metric_params": {"V": np.diag([4.0, 0.5])}}
    expected = cluster.DBSCAN(**given, algorithm="ball_tree").fit_predict(X)
    np.testing.assert_array_equal(estimators.DBSCAN(**given).fit_predict(X), expected)


def test_one_lopsided_entry_of_a_matrix_is_found():
    matrix = pairwise_distances(blobs(400)[0])
    matrix[301, 302] += 1
    with pytest.raises(nd.InputError, match="symmetric"):
        nd.cluster(matrix, "hdbscan", metric="precomputed")


@pytest.mark.filterwarnings("ignore:Precomputed sparse input")
def test_dbscan_takes_a_one_way_graph_and_negative_weights_as_scikit_learn_does():
    points = blobs()[0]
    graph, weights = kneighbors_graph(points, 4, mode="distance"), np.cos(np.arange(len(points)))
    for extra, X, weight in ({"metric": "precomputed"}, graph, None), ({}, points, weights + 0.8):
        ours, theirs = (
            kind(0.4, **extra).fit(X, sample_weight=weight)
            for kind in (estimators.DBSCAN, cluster.DBSCAN)
        )
        assert theirs.labels_.max() > 0
        np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    with pytest.raises(nd.InputError, match="rows themselves"):
        estimators.DBSCAN(metric="precomputed").fit(graph).predict(graph)


def test_scikit_learns_warnings_are_given():
    points = blobs()[0]
    with pytest.warns(SyntaxWarning, match="Parameter p"):
        estimators.DBSCAN(metric="minkowski", p=3, metric_params={"p": 1}).fit(points)
    with pytest.warns(FutureWarning, match="`copy`"):
        estimators.HDBSCAN().fit(points)


@pytest.mark.parametrize("name", ["cosine", "manhattan", *PRECOMPUTED])
def test_a_methods_fit_takes_the_name_of_a_metric(name):
    (X, eps), metric = measured(name), "precomputed" if name in PRECOMPUTED else name
    expected = nd.cluster(X, method := nd.DBSCAN(eps, 5), metric=metric).labels
    given = X if name == "sparse" else X.tolist()
    np.testing.assert_array_equal(method.fit(given, metric=metric).labels, expected)


def test_the_trees_name_for_a_metric_is_understood():
    one, other = (estimators.HDBSCAN(metric=name) for name in ("infinity", "chebyshev"))
    np.testing.assert_array_equal(one.fit_predict(blobs()[0]), other.fit_predict(blobs()[0]))


@pytest.mark.filterwarnings("error")
def test_boolean_rows_and_rows_with_no_direction_get_scikit_learns_labels_without_a_warning():
    for metric, X in ("jaccard", blobs(90, 9)[0] % 15 < 1), ("cosine", np.zeros((9, 3))):
        ours, theirs = (kind(0.3, metric=metric) for kind in (estimators.DBSCAN, cluster.DBSCAN))
        np.testing.assert_array_equal(ours.fit_predict(X), theirs.fit_predict(X))


def test_new_rows_that_are_all_unusable_are_marked():
    model = estimators.HDBSCAN().fit(blobs()[0])
    assert model.predict([[np.nan, 0], [np.inf, 0]]).tolist() == [-3, -2]


def test_the_radius_chosen_for_a_sparse_graph_is_among_its_distances():
    graph = kneighbors_graph(blobs(dims=8)[0], 3, mode="distance")
    result = nd.cluster(graph, "dbscan", metric="precomputed")
    assert result.method.eps <= graph.max()
    assert result.n_clusters >= 3


def test_a_pile_of_coincident_rows_does_not_make_outliers_of_all_around_it():
    scores = estimators.HDBSCAN(3, 1).fit(np.c_[[0, 0, 0, 1, 3, 7]]).outlier_scores_
    np.testing.assert_allclose(scores, [0, 0, 0, 0, 1 - 1 / 2, 1 - 1 / 4])
