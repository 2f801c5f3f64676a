"""Points in tiles give what they give in memory."""

import os
import signal
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from point_recordings import binding
from point_sets import point_sets
from workloads import localisations

import napari_density as nd
from napari_density.points import tiled
from napari_density.points.files import streaming

METHOD = nd.DBSCAN(25, 10)


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiled, "TILE_ROWS", 700)
    monkeypatch.setattr(streaming, "_BATCH_ROWS", 1500)


def field(dims=2):
    """Clusters, a filament across every tile, a bead, and a row with no position, shuffled."""
    rng = np.random.default_rng(0)
    points = localisations(5000, dims)
    filament = np.linspace(points.min(axis=0), points.max(axis=0), 2000)
    bead = rng.normal(np.median(points, axis=0), 3, (1500, dims))
    points = rng.permutation(np.vstack([points, filament, bead, np.full((1, dims), np.nan)]))
    return pd.DataFrame(points, columns=[*"zyx"][-dims:]).assign(id=2**60 + np.arange(len(points)))


@pytest.mark.parametrize("dims", [2, 3])
def test_rows_labels_and_table_equal_those_in_memory(dims, tmp_path):
    rows, output = field(dims), tmp_path / "out.parquet"
    result = nd.cluster(dd.from_pandas(rows, npartitions=7), METHOD, output=output)
    expected = nd.cluster(rows, METHOD, chance_test=False)
    pd.testing.assert_frame_equal(pd.read_parquet(output), rows.assign(label=expected.labels))
    np.testing.assert_array_equal(result.labels, expected.labels)
    for table in (result.table, pd.read_csv(tmp_path / "out_table.csv")):
        pd.testing.assert_frame_equal(table, expected.table[table.columns], check_dtype=False)
    assert (result.invalid, result.noise_share) == (1, pytest.approx(expected.noise_share))
    assert len(list(tmp_path.iterdir())) == 3
    assert nd.Settings.load(tmp_path / "out_settings.json") == result.settings


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(points=point_sets(dims=(2, 3)))
@pytest.mark.parametrize("border", ["first", "nearest"])
def test_points_on_the_seams_get_the_labels_of_the_whole(points, border, tmp_path, monkeypatch):
    monkeypatch.setattr(tiled, "TILE_ROWS", 5)
    rows, method = pd.DataFrame(points, columns=[*"zyx"][-len(points.T) :]), nd.DBSCAN(1, 4, border)
    result = nd.cluster(rows, method, output=tmp_path / "out.parquet", overwrite=True)
    np.testing.assert_array_equal(result.labels, method.fit(points).labels)


def test_a_text_files_columns_come_out_as_they_went_in(tmp_path):
    rows = field().dropna().round(2).rename(columns={"x": "x [nm]", "y": "y [nm]"})
    rows = rows.assign(well="007", label="a;b", photons=["1"] * (len(rows) - 1) + ["1.10"])
    rows.to_csv(source := tmp_path / "in.csv", index=False, sep=";")
    labels = METHOD.fit(rows.iloc[:, :2]).labels
    expected = rows.rename(columns={"label": "input_label"}).assign(label=labels)
    result = nd.cluster(source, METHOD, output=tmp_path / "text.csv")
    assert result.settings.unit == "nm"
    np.testing.assert_array_equal(result.labels.compute(), labels)
    assert (tmp_path / "text.csv").read_text() == expected.to_csv(index=False, lineterminator="\n")
    nd.cluster(source, METHOD, output=tmp_path / "typed.parquet")
    typed = pd.read_parquet(tmp_path / "typed.parquet")
    assert typed.to_dict("list") == expected.astype({"photons": float, "id": str}).to_dict("list")


def test_unset_parameters_are_chosen_on_patches(tmp_path, monkeypatch):
    monkeypatch.setattr("napari_density.points.tiled._PATCH_ROWS", 4000)
    rows = pd.DataFrame(localisations(14_000), columns=["y", "x"])
    rows.to_parquet(source := tmp_path / "in.parquet")
    result = nd.cluster(source, output=tmp_path / "out.parquet")
    np.testing.assert_array_equal(result.labels, result.method.fit(rows).labels)
    assert result.n_clusters == pytest.approx(nd.cluster(rows, diameter=0).n_clusters, rel=0.1)
    unparted = nd.cluster(source, output=tmp_path / "unparted.parquet", diameter=0)
    np.testing.assert_array_equal(unparted.labels, result.labels)
    with pytest.raises(nd.InputError, match="diameter=100"):
        nd.cluster(source, output=tmp_path / "parted.parquet", diameter=100)


@pytest.mark.parametrize("size", [0, 3000])
def test_random_points_and_no_points_give_no_clusters(size, tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).random((size, 2)), columns=["y", "x"])
    assert nd.cluster(rows, output=tmp_path / "out.parquet").n_clusters == 0
    assert pd.read_parquet(tmp_path / "out.parquet")["label"].tolist() == [0] * size


@pytest.mark.parametrize(
    ("keywords", "named"),
    [
        ({"method": "hdbscan"}, "HDBSCAN needs all rows"),
        ({"time": "frame"}, "time='frame' needs all rows"),
        ({"blinking": "merge"}, "blinking='merge' needs all rows"),
        ({"chance_test": True}, "chance_test needs all rows"),
        ({"region": [[0, 0], [0, 1], [1, 1]]}, "region needs all rows"),
        ({"output": None}, "Give output"),
        ({"output": "out.xlsx"}, "must end in"),
    ],
)
def test_what_needs_all_rows_is_refused_by_name(keywords, named, tmp_path):
    rows = dd.from_pandas(field(), npartitions=2)
    with pytest.raises(nd.InputError, match=named):
        nd.cluster(rows, **{"output": tmp_path / "out.parquet"} | keywords)
    assert not list(tmp_path.iterdir())


def test_blinks_are_not_counted_as_molecules_unasked(tmp_path):
    rng = np.random.default_rng(0)
    places = rng.uniform(0, 3000, (1000, 2)).repeat(5, axis=0) + rng.normal(0, 8, (5000, 2))
    frames = (rng.integers(10_000, size=(1000, 1)) + np.arange(5)).ravel()
    rows = pd.DataFrame(places, columns=["y", "x"]).assign(frame=frames)
    with pytest.raises(nd.InputError, match="blinking='keep'"):
        nd.cluster(rows, output=tmp_path / "out.parquet")
    kept = nd.cluster(rows, METHOD, output=tmp_path / "out.parquet", blinking="keep")
    np.testing.assert_array_equal(kept.labels, METHOD.fit(places).labels)


@pytest.mark.parametrize("z", [np.nan, [0, np.nan], [0, 1, np.nan]])
def test_a_z_with_gaps_is_read_as_in_memory(z, tmp_path):
    rows = field()
    rows.assign(z=np.resize(z, len(rows))).to_csv(source := tmp_path / "in.csv", index=False)
    result = nd.cluster(source, METHOD, output=tmp_path / "out.parquet")
    expected = nd.cluster(source, METHOD, chance_test=False)
    np.testing.assert_array_equal(result.labels, expected.labels)
    assert result.invalid == expected.invalid and result.n_clusters > 10


def test_joined_files_with_decimal_commas_come_out_as_numbers(tmp_path):
    rows = field().round(2).assign(id=7, note="1,5 mM")
    parts = (part.to_csv(sep=";", decimal=",", index=False) for part in (rows[:5000], rows[5000:]))
    (source := tmp_path / "in.csv").write_text("  \n".join(parts))
    expected = rows.assign(label=METHOD.fit(rows[["y", "x"]]).labels)
    for name, read in (("out.parquet", pd.read_parquet), ("rows.csv", pd.read_csv)):
        nd.cluster(source, METHOD, output=tmp_path / name)
        pd.testing.assert_frame_equal(read(tmp_path / name), expected, check_dtype=False)


def test_tracks_are_pooled_but_need_their_parameters(tmp_path):
    rows, output = binding(0).drop(columns="true_dwell"), tmp_path / "out.parquet"
    with pytest.raises(nd.InputError, match="parameters for tracks"):
        nd.cluster(rows, output=output)
    expected = nd.cluster(rows, METHOD, chance_test=False).labels
    np.testing.assert_array_equal(nd.cluster(rows, METHOD, output=output).labels, expected)


def test_the_table_of_clusters_never_replaces_the_input(tmp_path):
    field().to_csv(source := tmp_path / "cell_table.csv")
    with pytest.raises(nd.InputError, match=r"cell_table\.csv would change the input"):
        nd.cluster(source, METHOD, output=tmp_path / "cell.csv", overwrite=True)


def test_neither_the_input_nor_an_earlier_output_is_lost(tmp_path):
    field().to_parquet(source := tmp_path / "in.parquet")
    with pytest.raises(nd.InputError, match="would change the input"):
        nd.cluster(source, METHOD, output=source, overwrite=True)
    (output := tmp_path / "out.parquet").write_text("earlier")
    with pytest.raises(nd.InputError, match="exists already"):
        nd.cluster(source, METHOD, output=output)
    with pytest.raises(nd.Cancelled):
        nd.cluster(
            source, METHOD, output=output, overwrite=True, progress=lambda done, _: done < 0.85
        )
    assert (output.read_text(), len(list(tmp_path.iterdir()))) == ("earlier", 2)


def test_a_killed_run_leaves_nothing_under_the_final_name(tmp_path):
    field().to_parquet(source := tmp_path / "in.parquet")
    code = (
        "import os, napari_density as nd\n"
        "nd.cluster('in.parquet', nd.DBSCAN(25, 10), output='out.parquet',"
        " progress=lambda _, step: step != 'Measuring clusters' or os._exit(9))"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 9
    assert not list(tmp_path.glob("out*"))
    nd.cluster(source, METHOD, output=tmp_path / "out.parquet")
    assert not list(tmp_path.glob(".*"))


def test_a_killed_worker_changes_nothing(tmp_path):
    distributed = pytest.importorskip("distributed")
    rows, killed = field(), []

    def kill_once(_, step):
        if step == "Clustering tiles" and not killed:
            killed.extend(client.run(os.getpid).values())
            os.kill(killed[0], signal.SIGTERM)

    with distributed.Client(n_workers=1, threads_per_worker=1, dashboard_address=None) as client:
        table = dd.from_pandas(rows, npartitions=3)
        result = nd.cluster(table, METHOD, output=tmp_path / "out.parquet", progress=kill_once)
        assert list(client.run(os.getpid).values()) != killed
    np.testing.assert_array_equal(result.labels, METHOD.fit(rows[["y", "x"]]).labels)
