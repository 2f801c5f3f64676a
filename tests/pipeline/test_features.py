"""Clustering the rows of a table by their measurements."""

import numpy as np
import pandas as pd
import pytest
import wide_sets
from sklearn.metrics import adjusted_rand_score

import napari_density as nd
from napari_density.methods import METHODS
from napari_density.points.figures import plot_features

COLUMNS = ["area", "roundness", "foci"]


def objects():
    """Three kinds of object. Only the column with the smallest numbers tells two of them apart."""
    rng, kind = np.random.default_rng(0), np.arange(450) % 3
    return pd.DataFrame(
        {
            "label": np.arange(450) + 1,
            "well": "A01",
            "area": rng.normal(np.array([2000, 2000, 4000])[kind], 150),
            "roundness": rng.normal(np.array([0.5, 0.9, 0.7])[kind], 0.025),
            "foci": np.zeros(450),
            "kind": kind,
        }
    )


def test_columns_of_unlike_size_count_alike_despite_an_outlier():
    rows = objects()
    rows.loc[0, "area"] = 1e6

    def score(**keywords):
        return adjusted_rand_score(
            rows["kind"], nd.cluster(rows, columns=COLUMNS, **keywords).labels
        )

    assert score() > 0.98
    assert score(scaling="none") < 0.7


@pytest.mark.parametrize("name", METHODS)
def test_any_method_runs_and_its_settings_repeat_it(name):
    result = nd.cluster(objects(), name, columns=COLUMNS)
    assert result.n_clusters == 3
    assert METHODS[name].title in result.summary
    again = nd.cluster(objects(), settings=result.settings)
    np.testing.assert_array_equal(again.labels, result.labels)


def test_the_class_becomes_a_column_and_a_missing_value_changes_no_other_row(tmp_path):
    rows = objects()
    expected = nd.cluster(rows, columns=COLUMNS).labels
    rows.loc[len(rows)] = [451, "B02", 1e9, np.nan, 0, 0]
    rows.to_csv(tmp_path / "combined.csv", index=False)
    result = nd.cluster(tmp_path / "combined.csv", columns=COLUMNS)
    labelled = result.labelled_points()
    assert list(labelled) == [*rows, "class"]
    assert labelled["label"].tolist() == rows["label"].tolist()
    assert labelled["class"].tolist() == [*expected, 0]
    assert result.invalid == 1
    assert "foci is the same in every row" in result.summary
    assert result.table["count"].tolist() == [150] * 3
    assert sorted(result.table["median_roundness"].round(1)) == [0.5, 0.7, 0.9]


def test_a_few_rows_are_divided_where_they_fall_into_plain_groups():
    kind = np.repeat(range(4), [17, 8, 4, 3])
    places = np.random.default_rng(0).normal(np.c_[kind % 2, kind // 2], 0.08)
    rows = pd.DataFrame(places, columns=["a", "b"])
    result = nd.cluster(rows, columns=["a", "b"])
    assert adjusted_rand_score(kind, result.labels) == 1
    assert nd.cluster(rows, settings=result.settings).method == result.method
    assert nd.cluster(rows[:17], columns=["a", "b"]).n_clusters == 1


def test_the_plot_shows_two_columns_or_the_principal_components():
    result = nd.cluster(objects(), columns=COLUMNS)
    (axes,) = plot_features(result).axes
    assert (axes.get_xlabel(), len(axes.lines)) == ("PC 1", 3)
    variances = np.linalg.eigvalsh(result.scaled.cov())[::-1]
    np.testing.assert_allclose(result.components.var(), variances[:2])
    (axes,) = plot_features(result, "area", "roundness").axes
    np.testing.assert_array_equal(axes.lines[0].get_xdata(), objects()["area"][result.labels == 1])


def test_cell_types_are_found_among_skewed_counts_and_the_summary_names_the_scale():
    counts, kind = wide_sets.markers(1500, 13, 5, seed=11)
    rows = pd.DataFrame(counts).add_prefix("CD")
    result, plain = (nd.cluster(rows, columns=list(rows), scaling=s) for s in (None, "robust"))
    assert adjusted_rand_score(kind, result.labels) > 0.95
    assert "got an arcsinh scale" in result.summary and "arcsinh" not in plain.summary
    np.testing.assert_allclose(result.table.iloc[:, 2:], rows.groupby(result.labels).median())
    assert "arcsinh" not in nd.cluster(rows - 1, columns=list(rows)).summary


def test_tumour_comes_apart_from_stroma(reference_data):
    rows = pd.read_csv(reference_data / "wide/tumour_markers.csv")
    result = nd.cluster(rows, columns=list(rows))
    is_tumour = (result.table["median_PanKRT"] > 0.5).to_numpy()[result.labels - 1]
    assert is_tumour[(rows["PanKRT"] > 1) & (rows["VIM"] < 0.2)].mean() > 0.95
    assert is_tumour[(rows["PanKRT"] < 0.2) & (rows["VIM"] > 1)].mean() < 0.05


def test_a_wide_array_is_projected_unless_a_length_was_given():
    rows, kind = wide_sets.embeddings(1200, 80, seed=3)
    rows[0, 5] = np.nan
    result = nd.cluster(rows)
    assert "80 columns were projected on 50 principal components" in result.summary
    assert result.labels[0] == 0 and adjusted_rand_score(kind[1:], result.labels[1:]) == 1
    backwards = nd.cluster(rows[::-1], settings=result.settings)
    np.testing.assert_array_equal(backwards.labels[::-1], result.labels)
    exact = nd.cluster(rows, nd.DBSCAN(0.9, 5))
    np.testing.assert_array_equal(exact.labels, nd.DBSCAN(0.9, 5).fit(rows).labels)
    assert "projected" not in exact.summary + nd.cluster(rows, components=0).summary


@pytest.mark.parametrize("size", [0, 1, 2, 30])
def test_fewer_rows_than_components_get_a_label_each(size):
    assert len(nd.cluster(np.random.default_rng(0).random((size, 60))).labels) == size


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"columns": ["volume"]}, "no column 'volume'. It has: label, well"),
        ({"columns": ["area", "well"]}, "'well' holds 'A01'"),
        ({"scaling": "none"}, "Name the columns"),
        ({"columns": COLUMNS, "z_radius": 3}, "z_radius is about positions"),
    ],
)
def test_a_mistake_is_named(keywords, cause):
    with pytest.raises(nd.InputError, match=cause):
        nd.cluster(objects(), **keywords)
