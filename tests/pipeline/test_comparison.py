import numpy as np
import pytest
import scores
from made_up import blobs, discs
from sklearn import metrics

import napari_density as nd


def test_k_means_fails_on_rings_where_dbscan_does_not():
    angles = np.linspace(0, 2 * np.pi, 300)
    ring = np.column_stack([np.sin(angles), np.cos(angles)])
    truth = np.repeat([1, 2], 300)
    compared = nd.compare(np.vstack([ring, 3 * ring]), [nd.DBSCAN(0.3, 4)], truth=truth)
    table = compared.table.set_index("method")
    assert table["clusters"].tolist() == [2, 2]
    assert table.loc["DBSCAN", "ARI"] == 1 and table.loc["k-means", "ARI"] < 0.1
    assert compared.summary.startswith("DBSCAN comes closest")


def test_k_means_succeeds_on_round_clusters():
    table = nd.compare(blobs(), truth="truth").table.set_index("method")
    assert list(table.index) == ["Mean shift", "DBSCAN", "HDBSCAN", "DWG-DPC", "k-means"]
    assert table.loc["k-means", "ARI"] == 1


def test_k_means_cuts_up_even_random_points():
    points = np.random.default_rng(0).random((300, 2))
    assert nd.compare(points, "dbscan", truth=np.arange(300) % 3 + 1).table["clusters"][1] == 3


def test_scores_and_agreement_are_those_of_the_results():
    points, methods = blobs(noise=150), [nd.DBSCAN(3, 8), nd.DBSCAN(9, 8)]
    compared = nd.compare(points, methods, truth="truth", baseline=False)
    first, second = (nd.cluster(points, method, chance_test=False) for method in methods)
    row = compared.table.iloc[0]
    assert (row["method"], row["noise_share"]) == ("DBSCAN 1", first.noise_share)
    assert row["NMI"] == pytest.approx(
        metrics.normalized_mutual_info_score(points["truth"], first.labels)
    )
    assert row["AMI"] == pytest.approx(
        metrics.adjusted_mutual_info_score(points["truth"], first.labels)
    )
    assert compared.agreement.loc["DBSCAN 2", "DBSCAN 1"] == pytest.approx(
        metrics.adjusted_rand_score(first.labels, second.labels)
    )


def test_true_labels_may_be_names_with_blanks_for_noise():
    points = blobs(noise=20)
    points["kind"] = np.array([None, "a", "b", "c", "d"])[points["truth"].astype(int)]
    by_name, by_number = (nd.compare(points, "dbscan", truth=c).table for c in ("kind", "truth"))
    assert by_name["ARI"].tolist() == pytest.approx(by_number["ARI"].tolist())


def test_objects_are_scored_by_f1():
    image, truth = discs()
    truth[:24] = 0
    compared = nd.compare(image, ["meanshift", nd.DBSCAN(2, 14)], truth=truth * 1000)
    f1 = scores.object_f1(truth, nd.segment(image).labels)
    assert compared.table["F1"][0] == pytest.approx(f1) == 24 / 28
    assert compared.agreement.loc["Mean shift", "DBSCAN"] == 0
    assert len(compared.figure().axes) == compared.panels == 5


def test_true_objects_outside_the_mask_do_not_count():
    image, truth = discs()
    mask = np.indices(image.shape)[0] < 48
    assert nd.compare(image, "meanshift", truth=truth, mask=mask).table["F1"][0] == 1


def test_a_method_that_refuses_is_named_and_the_others_finish():
    compared = nd.compare(blobs(), [nd.DPC(n_clusters=10**6), nd.DBSCAN(9, 8)], truth="truth")
    assert list(compared.results) == ["DBSCAN", "k-means"]
    assert "n_clusters" in compared.table["error"][0] and "Density peaks" in compared.summary
    assert compared.figure().axes


@pytest.mark.parametrize(
    ("data", "keywords", "words"),
    [
        (blobs(), {"truth": [1, 2]}, "each of the 320 points"),
        (blobs(), {"truth": "class"}, "no column 'class'"),
        (blobs(), {"methods": []}, "one or more methods"),
        (blobs(), {"time": "frame"}, "needs frames"),
        (discs()[0], {"truth": np.ones((5, 5))}, "shape"),
    ],
)
def test_mistakes_are_named(data, keywords, words):
    with pytest.raises(nd.InputError, match=words):
        nd.compare(data, **keywords)
