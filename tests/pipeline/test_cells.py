import numpy as np
import pandas as pd
import pytest
import roifile
import tifffile
from point_fields import clustered, uniform

import napari_density as nd
from napari_density.cli import main
from napari_density.points.figures import plot_result

BOX = np.array([[0, 0], [0, 2000], [2000, 2000], [2000, 0]])
CELLS = [BOX + np.array([0, 3000 * place]) for place in range(3)]
METHOD = nd.DBSCAN(30, 8)


def clumps(centres, seed, size=20):
    return np.random.default_rng(seed).normal(np.repeat(centres, size, axis=0), 10)


@pytest.fixture(scope="module")
def table():
    """Three clusters in the first cell, none in the second, no point in the third; 5 outside."""
    first = np.vstack([clumps([[300, 300], [900, 1500], [1600, 700]], 0), uniform(40, 3)])
    y, x = np.vstack([first, uniform(100, 1) + np.array([0, 3000]), uniform(5, 2) - 2500]).T
    genes = np.resize(["Actb", "Gapdh", "Gapdh", "Gapdh"], len(x))
    return pd.DataFrame({"x [nm]": x, "y [nm]": y, "gene": genes, "photons": np.arange(len(x))})


def test_each_cell_has_its_row_even_with_no_cluster_or_point(table):
    result = nd.cluster(table, METHOD, region=CELLS, count_by="gene")
    expected = {
        "region": [1, 2, 3],
        "area": [4e6] * 3,
        "points": [100, 100, 0],
        "molecules": [100, 100, 0],
        "clusters": [3, 0, 0],
        "significant_clusters": [3, 0, 0],
        "clusters_per_area": [3 / 4e6, 0, 0],
        "clustered_share": [0.6, 0, np.nan],
        "median_cluster_size": [20, np.nan, np.nan],
        "points_Actb": [25, 25, 0],
        "points_Gapdh": [75, 75, 0],
    }
    pd.testing.assert_frame_equal(result.regions[list(expected)], pd.DataFrame(expected))
    assert result.table["region"].tolist() == [1, 1, 1]
    assert result.labelled_points()["region"].tolist() == [1] * 100 + [2] * 100 + [0] * 5


def test_a_label_image_keeps_its_ids(table):
    affine = [[2000, 0, 1000], [0, 1000, 500], [0, 0, 1]]
    region = nd.Region.from_mask([[9, 9, 0, 4, 4]], affine)
    regions = nd.cluster(table, METHOD, region=region).regions
    assert regions[["region", "area", "clusters"]].to_numpy().tolist() == [[4, 4e6, 0], [9, 4e6, 3]]


def save_regions(path):
    if path.suffix == ".zip":
        rois = [
            roifile.ImagejRoi.frompoints(cell[:, ::-1] // 100, name=f"c{i}")
            for i, cell in enumerate(CELLS)
        ]
        roifile.roiwrite(path, rois)
    elif path.suffix == ".tif":
        labels = np.tile(np.repeat([1, 1, 0, 2, 2, 0, 3, 3], 10), (20, 1)).astype(np.uint16)
        tifffile.imwrite(path, labels, imagej=True, resolution=(10, 10), metadata={"unit": "um"})
    else:
        corners = pd.DataFrame(np.vstack(CELLS), columns=["axis-0", "axis-1"])
        shapes = {
            "index": np.repeat([0, 1, 2], 4),
            "shape-type": "polygon",
            "vertex-index": [0, 1, 2, 3] * 3,
        }
        pd.DataFrame(shapes).join(corners).to_csv(path, index=False)


@pytest.mark.parametrize("suffix", [".csv", ".zip", ".tif"])
def test_a_folder_run_takes_each_files_regions_from_beside_it(table, suffix, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name in ("a", "b"):
        table.to_csv(folder / f"{name}.csv", index=False)
        save_regions(folder / f"{name}_cells{suffix}")
    flags = ["--eps", "30", "--min-samples", "8", "--region-file", "{name}_cells" + suffix]
    flags += ["--region-pixel-size", "100"] * (suffix == ".zip")
    assert not main(["cluster", str(folder), "-o", str(tmp_path / "out"), *flags])
    regions = pd.read_csv(tmp_path / "out" / "combined_regions.csv")
    assert regions["points"].tolist() == [100, 100, 0] * 2
    assert regions["area"].tolist() == pytest.approx([4e6] * 6)
    again = nd.cluster(folder / "b.csv", settings=tmp_path / "out" / "a_settings.json")
    assert again.regions["clusters"].tolist() == [3, 0, 0]


def test_regions_that_cannot_be_placed_or_found_are_refused(table, tmp_path):
    save_regions(tmp_path / "cells.zip")
    with pytest.raises(nd.InputError, match=r"in pixels.*region_pixel_size"):
        nd.cluster(table, region=tmp_path / "cells.zip")
    table.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(nd.InputError, match=r"a_cells\.zip, which does not exist"):
        nd.cluster(tmp_path / "a.csv", region_file="{name}_cells.zip")


def test_rows_that_fail_a_filter_stay_as_noise_and_settings_keep_the_filter(table, tmp_path):
    result = nd.cluster(table, METHOD, filters={"photons": (20, np.inf)})
    passed = nd.cluster(table[20:], METHOD)
    assert result.labels.tolist() == [0] * 20 + passed.labels.tolist() and passed.n_clusters == 2
    assert len(result.labelled_points()) == len(table) and "left 20 rows" in result.summary
    result.settings.save(tmp_path / "settings.json")
    assert np.array_equal(
        nd.cluster(table, settings=tmp_path / "settings.json").labels, result.labels
    )
    assert "No point passes" in nd.cluster(table, filters={"photons": (None, -1)}).summary


@pytest.mark.parametrize(
    ("filters", "cause"),
    [({"sigma": (0, 1)}, "no column"), ({"gene": (0, 1)}, "text"), ({"photons": (2, 1)}, "Swap")],
)
def test_a_filter_that_cannot_apply_is_refused(table, filters, cause):
    with pytest.raises(nd.InputError, match=cause):
        nd.cluster(table, filters=filters)


def test_association_stands_beside_the_share_that_chance_gives():
    red = (np.indices((8, 8)).reshape(2, -1).T + 0.5) * 250
    beside, apart = red[:32] + np.array([0, 15]), red[:32] + np.array([125, 3125])
    points = clumps(np.vstack([red, red + np.array([0, 3000]), beside, apart]), 0)
    channels = np.repeat(["red", "green"], [128 * 20, 64 * 20])
    result = nd.cluster(points, METHOD, channels=channels, by_channel=True, region=CELLS[:2])
    green = result.table.query("channel == 'green'").set_index("region")
    assert green["partner_distance"][1].mean() == pytest.approx(15, abs=2)
    assert green["partner_overlap"][1].min() > 0.8 and not green["partner_overlap"][2].any()
    assert result.table["nearest_cluster_distance"].min() > 200
    regions = result.regions
    assert regions[["associated_share_green", "associated_share_red"]].to_numpy().tolist() == [
        [1, 0.5],
        [0, 0],
    ]
    reach = 2 * 2**0.5 * result.table["radius_of_gyration"].mean()
    by_chance = regions["associated_by_chance_green"].tolist()
    assert by_chance == pytest.approx([64 * np.pi * reach**2 / 4e6] * 2, rel=0.1)
    assert "2 channels were pooled" in nd.cluster(points, METHOD, channels=channels).summary


def test_the_saved_plot_has_a_rendering_a_scale_bar_and_legends_clear_of_the_curves():
    points = clustered(0, clusters=5, members=40, loose=800)[0]
    result = nd.cluster(points, nd.DBSCAN(45, 4), unit="nm", pair_correlation=True)
    figures = plot_result(result)
    (axes,) = figures["plot"].axes
    assert axes.images[0].get_array().sum() == pytest.approx(len(points), rel=0.02)
    assert axes.artists[0].txt_label.get_text() == "500 nm"
    assert len(axes.lines[-1].get_xdata()) == result.doubtful.sum() > 0
    for figure in figures.values():
        figure.draw_without_rendering()
        for axes in figure.axes:
            legend = axes.get_legend().get_window_extent()
            assert legend.y0 >= 0 and not legend.overlaps(axes.get_window_extent())
