import numpy as np
import pytest

pytest.importorskip("qtpy.QtWidgets", exc_type=ImportError)

import tifffile
from matplotlib.colors import to_hex
from napari.utils.theme import get_theme

import napari_density as nd
from napari_density.layers.samples import sample_path
from napari_density.widgets.cluster_points import ClusterPoints
from napari_density.widgets.report_pages import ComparePage, ResolutionPage
from napari_density.widgets.segment_image import SegmentImage

NUCLEI = tifffile.imread(sample_path("nuclei_2d"))[:128, :128]


def test_a_click_on_the_plot_sets_the_parameter(opened, model, user, tmp_path):
    panel = opened(ClusterPoints, "rings")
    panel.methods.choice.value = nd.DBSCAN
    user.tab(panel, "Explore")
    user.wait(panel)
    plot = panel.explain.plot
    user.until(lambda: not plot._resized.isActive())  # a redraw would move the axes
    plot.canvas.draw()
    axes = plot.canvas.figure.axes[0]
    eps = np.mean(axes.get_ylim())
    x, y = axes.transData.transform((np.mean(axes.get_xlim()), eps))
    user.click(plot.canvas, (x, plot.canvas.height() - y))
    assert panel.setup.request().method.eps == pytest.approx(eps, rel=0.05)
    for theme in ("light", "dark"):
        model.theme = theme
        background = get_theme(theme).background.as_hex()
        assert to_hex(plot.canvas.figure.get_facecolor()) == to_hex(background)
    user.picks(tmp_path / "plot.svg")
    user.press(panel, plot.save)
    assert "<svg" in (tmp_path / "plot.svg").read_text()


def test_the_resolution_report_is_on_what_is_set_up_and_applies_its_advice(
    opened, model, user, tmp_path
):
    image = model.add_image(NUCLEI, name="nuclei", translate=(5, 9))
    main = opened(SegmentImage)
    panel = main.resolution
    main.methods.choice.value = nd.DBSCAN
    main.methods.form.set_values({"eps": 4, "min_samples": 30})
    main.open_page(ResolutionPage)
    user.press(main)
    assert panel.sentence.value == (
        "At 2× binning a neighbourhood holds 13 pixels, not 49: use min_samples 8 in place of 30."
    )
    assert {*panel.numbers.model().frame.columns[:3]} == {"step", "clusters", "equivalent_clusters"}
    user.click(panel.apply)
    assert main.setup.request().method == nd.DBSCAN(4, 8)
    for _ in range(2):
        user.click(panel.add_layers)
    counts, roles = model.layers[1:]
    np.testing.assert_array_equal(counts.data, panel.report.counts)
    assert set(np.unique(roles.data)) >= {0, 2, 3}
    np.testing.assert_array_equal(roles.translate, image.translate)
    assert main.picker.layers.choices == (image,)
    user.picks(tmp_path)
    user.press(main, panel.save)
    assert (tmp_path / "nuclei_resolution.csv").exists()


def test_the_resolution_report_of_points_is_that_of_python(opened, model, user):
    main = opened(ClusterPoints, "rings")
    main.methods.form.set_values({"eps": 6, "min_samples": 11})
    main.open_page(ResolutionPage)
    user.press(main)
    expected = nd.resolution_report(sample_path("rings"), nd.DBSCAN(6, 11))
    assert main.resolution.sentence.value == expected.sentence
    user.click(main.resolution.add_layers)
    np.testing.assert_array_equal(model.layers[-1].features["count"], expected.counts)


def test_methods_are_scored_against_a_column_and_shown_side_by_side(opened, model, user):
    main = opened(ClusterPoints, "rings")
    main.open_page(ComparePage)
    panel = main.comparison
    for kind in (nd.MeanShift, nd.HDBSCAN, nd.DWGDPC):
        user.click(panel.ticks[kind])
    panel.truth.value = "truth"
    user.press(main)
    assert panel.hint.value.startswith("DBSCAN comes closest")
    scores = panel.scores.model().frame.set_index("method")["ARI"]
    assert scores["DBSCAN"] > 0.9 > 0.5 > scores["k-means"]
    user.click(panel.add_layers)
    assert [layer.name for layer in model.layers][1:] == ["DBSCAN: rings", "k-means: rings"]
    assert model.canvas.grid.enabled


def test_methods_are_scored_against_a_labels_layer(opened, model, user):
    model.add_image(NUCLEI)
    main = opened(SegmentImage)
    main.open_page(ComparePage)
    panel = main.comparison
    for tick in (panel.ticks[nd.HDBSCAN], panel.ticks[nd.DWGDPC], panel.baseline):
        user.click(tick)
    truth = panel.truth.value = model.add_labels(nd.segment(NUCLEI).labels, translate=(1, 0))
    assert "not lie on the pixels" in user.press(main)
    truth.translate = 0, 0
    user.press(main)
    assert panel.hint.value.startswith("Mean shift comes closest to the true labels (F1 1.00)")
