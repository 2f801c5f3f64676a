import numpy as np
import pytest
from napari.layers import Layer, Points
from point_fields import clustered
from point_recordings import binding

import napari_density as nd
from napari_density.widgets.cluster_points import ClusterPoints


def titles(panel):
    tabs = panel.tabs
    return [tabs.tabText(i) for i in range(tabs.count()) if tabs.isTabVisible(i)]


def test_tabs_appear_as_they_apply_and_a_filter_is_dragged_on_its_histogram(opened, user, model):
    panel = opened(ClusterPoints)
    assert titles(panel) == ["Set up", "Explore", "Files"]
    points, photons = clustered(0)[0], np.arange(800.0)
    model.add_points(points, features={"photons": photons}, units="nm", name="cells")
    painted = model.add_labels(
        np.array([[3, 8]] * 2), scale=(1000, 1000), translate=(500, 500), units="nm"
    )
    panel.picker.region.value = painted
    user.tab(panel, "Filter")
    histogram = panel.filters.histogram
    user.click(histogram, (histogram.width() * 0.25, 20))
    ((low, high),) = panel.filters.value.values()
    assert low == pytest.approx(200, abs=5) and high is None
    panel.options.fields["pair_correlation"].value = True
    user.press(panel)
    result = panel.session.outcome.result
    assert not result.labels[photons < low].any() and result.labels.any()
    assert result.regions["region"].tolist() == [3, 8]
    assert titles(panel) == ["Set up", "Filter •", "Explore", "Table", "Curves", "Files"]
    panel.table.which.value = "Regions"
    assert panel.table.view.model().frame["area"].tolist() == [2, 2]  # µm²

    names, rendered = [layer.name for layer in model.layers], model.layers["cells rendered"]
    assert names.index("cells rendered") < names.index("cells clusters")
    brightest = rendered.data_to_world(
        np.unravel_index(rendered.data.argmax(), rendered.data.shape)
    )
    assert np.sum(np.linalg.norm(points - brightest, axis=1) < 25) >= 5


def test_white_regions_become_outlines_with_the_numbers_of_the_table(opened, user, model):
    panel = opened(ClusterPoints)
    model.add_points(clustered(0)[0])
    box, line = np.array([[0, 0], [0, 900], [2000, 900], [2000, 0]]), [[0, 0], [50, 50]]
    shapes = model.add_shapes(
        [box, line, np.add(box, (0, 1000))], shape_type=["polygon", "line", "polygon"]
    )
    panel.picker.region.value = shapes
    user.press(panel)
    assert panel.session.outcome.result.regions["region"].tolist() == [1, 2]
    assert shapes.text.values.tolist() == ["1", "", "2"] and not shapes.face_color[:, 3].any()

    shapes.face_color, shapes.selected_data = "blue", {0}
    shapes.remove_selected()
    user.press(panel)
    assert shapes.text.values.tolist() == ["", "1"] and shapes.face_color[1].tolist() == [
        0,
        0,
        1,
        1,
    ]


@pytest.mark.filterwarnings("error:constrained_layout")
def test_the_survival_curve_is_drawn_once_its_tab_gives_it_room(opened, user, model):
    panel, table = opened(ClusterPoints), binding(20)
    model.add_points(table[["y [nm]", "x [nm]"]].to_numpy(), features=table[["frame", "track"]])
    user.press(panel)
    canvas = panel.survival.canvas
    assert not canvas.figure.axes
    user.tab(panel, "Curves")
    canvas.draw()
    title = canvas.figure.axes[0].get_title("left")
    assert str(panel.session.outcome.result.dwell) in title


def test_clusters_that_are_not_significant_are_faded():
    source = Points(clustered(0, clusters=5, members=40, loose=800)[0])
    layer = Layer.create(*nd.run(source, method=nd.DBSCAN(45, 4))[1])
    chances = layer.features["label"].map(layer.metadata["table"].set_index("label")["p_value"])
    chroma = np.ptp(layer.face_color[:, :3], axis=1)
    assert chroma[chances > 0.05].max() < 0.3 < 0.5 < chroma[chances <= 0.05].min()


@pytest.mark.parametrize("matrix", [[[4, 0], [0, 4]], [[0, 2], [-3, 0]], [[2, 1], [0, 1]]])
def test_a_layers_affine_counts_in_lengths_and_regions_follow_it(matrix, model):
    points, affine = clustered(0)[0], np.eye(3)
    affine[:2, :2] = matrix
    source = Points(points @ np.linalg.inv(matrix).T, affine=affine)
    half = np.array([[0, 0], [0, 2000], [1000, 2000], [1000, 0]])
    method, shapes = nd.DBSCAN(40, 6), model.add_shapes([half], shape_type="polygon")
    found = nd.run(source, method=method, region=shapes)[1][1]["metadata"]["table"]
    expected = nd.cluster(points, method, region=half).table
    for column in ("area", "radius_of_gyration"):
        assert sorted(found[column]) == pytest.approx(sorted(expected[column]))
