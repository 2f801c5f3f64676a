import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel
from napari.layers import Image, Layer, Points

import napari_density as nd
from napari_density.images.learned import network
from napari_density.layers.output_layers import get_outputs
from napari_density.layers.preview import Previewer
from napari_density.layers.running import Picked
from napari_density.layers.samples import sample_path
from napari_density.layers.view import View, read_view

NUCLEI = tifffile.imread(sample_path("nuclei_2d"))


def same_partition(ours, theirs):
    pairs = np.unique(np.column_stack([ours.ravel(), theirs.ravel()]), axis=0)
    return len(pairs) == len(np.unique(ours)) == len(np.unique(theirs)) > 2


@pytest.mark.parametrize("method", [nd.MeanShift(), nd.DBSCAN()])
def test_the_preview_of_a_part_is_that_part_of_the_full_run(method):
    dim_corner = np.block([[NUCLEI // 3, NUCLEI], [NUCLEI, NUCLEI]])
    image = Image(dim_corner, scale=(0.5, 0.5), translate=(9, 0))
    previewer = Previewer(Picked(image).read())
    view = View(np.array([40.0, 60]), np.array([199.0, 259]))
    for options in ({}, {"splitting": 0.9, "sensitivity": 0.3}, {"diameter": 20}):
        found = previewer.preview(view, method=method, **options)
        full = nd.segment(dim_corner, method, spacing=0.5, **options).labels
        layer = Layer.create(*found.layer)
        assert same_partition(layer.data, full[40:200, 60:260])
        np.testing.assert_allclose(layer.data_to_world((0, 0)), image.data_to_world((40, 60)))
        assert found.summary.startswith("Preview")


def test_a_moving_slider_runs_no_network_but_another_view_does(monkeypatch):
    runs, run = [], network.run
    monkeypatch.setattr(network, "run", lambda *arguments: runs.append(1) or run(*arguments))
    previewer = Previewer(Picked(Image(np.tile(NUCLEI, (3, 3)))).read())
    view = View(np.zeros(2), np.full(2, 99.0))
    first = previewer.preview(view, method=nd.MeanShift())
    before = len(runs)
    moved = previewer.preview(view, method=nd.MeanShift(), sensitivity=0.9)
    assert np.count_nonzero(moved.layer[0]) > np.count_nonzero(first.layer[0])
    assert len(runs) == before
    previewer.preview(View(view.low + 50, view.high + 50), method=nd.MeanShift(), sensitivity=0.9)
    assert len(runs) > before


def test_the_preview_of_a_time_lapse_is_of_the_frame_in_view():
    viewer = ViewerModel()
    film = np.stack([NUCLEI, NUCLEI.T // 2])
    source = Picked(viewer.add_image(film, axis_labels="tyx", scale=(5, 1, 1))).read()
    viewer.dims.set_point(0, 5)
    found = Previewer(source).preview(read_view(viewer, source.place), method=nd.MeanShift())
    assert same_partition(found.layer[0], nd.segment(film, axes="TYX").labels[1])
    assert Layer.create(*found.layer).data_to_world((0, 0, 0))[0] == 5


def test_points_are_previewed_with_the_parameters_of_all_and_global_methods_are_marked():
    table = nd.read_points(sample_path("localisations"))
    previewer = Previewer(Picked(Points(table.coordinates)).read())
    view = View(np.zeros(2), np.full(2, 900.0))
    found = previewer.preview(view, method=nd.DBSCAN(min_samples=20))
    full = nd.cluster(table.coordinates, nd.DBSCAN(min_samples=20), chance_test=False)
    assert 0 < len(found.layer[0]) < len(table)
    assert found.summary.startswith("Preview")
    assert full.chosen in found.summary
    assert previewer.preview(view, method=nd.HDBSCAN(20, 10)).summary.startswith("Approximate")


@pytest.fixture
def shown_once():
    viewer = ViewerModel()
    image = viewer.add_image(NUCLEI[:150, :150])
    shown = get_outputs(image, "result")
    shown.show(viewer, nd.run(image))
    return viewer, image, shown


def test_a_second_run_updates_the_layer_and_leaves_its_name_and_opacity(shown_once):
    viewer, image, shown = shown_once
    labels = viewer.layers[-1]
    labels.name, labels.opacity, image.translate = "mine", 0.2, (3, 4)
    again = nd.run(image, exclude_border=True)
    shown.show(viewer, again)
    assert list(viewer.layers) == [image, labels]
    assert (labels.name, labels.opacity, tuple(labels.translate)) == ("mine", 0.2, (3, 4))
    np.testing.assert_array_equal(labels.data, again[0][0])
    assert len(labels.features) == labels.data.max() + 1


@pytest.mark.parametrize("how", ["painted", "kept", "locked"])
def test_a_result_is_not_written_over_once_it_is(how, shown_once):
    viewer, image, shown = shown_once
    labels = viewer.layers[-1]
    if how == "painted":
        labels.paint((5, 5), 999)
    labels.locked = how == "locked"
    before = labels.data.copy()
    shown.hide_clusters(viewer, [1], np.unique(before))
    shown.show(viewer, nd.run(image, exclude_border=True), keep=how == "kept")
    shown.show(viewer, nd.run(image))
    assert len(viewer.layers) == 3
    np.testing.assert_array_equal(labels.data, before)
    assert labels.get_color(1)[3] == 1


def test_hidden_objects_come_back_and_what_was_painted_meanwhile_stays(shown_once):
    viewer, _, shown = shown_once
    labels = viewer.layers[-1]
    expected = labels.data.copy()
    ids = np.unique(expected)[1:]
    shown.hide_clusters(viewer, [2, 3], ids)
    assert ids[labels.colormap.map(ids)[:, 3] == 0].tolist() == [2, 3]
    spot = tuple(np.argwhere(expected == 2)[0])
    labels.data[spot] = expected[spot] = 77
    shown.hide_clusters(viewer)
    assert labels.colormap.map(ids)[:, 3].all()
    np.testing.assert_array_equal(labels.data, expected)


def test_a_result_arrives_in_three_dimensions_under_a_resting_mouse():
    viewer = ViewerModel(ndisplay=3)
    cloud = viewer.add_points(np.random.default_rng(0).normal(size=(200, 3)))
    viewer.mouse_over_canvas, viewer.cursor.viewbox = True, (0, 0)
    made = nd.run(cloud, method=nd.DBSCAN(1, 5), chance_test=False)
    get_outputs(cloud, "result").show(viewer, made)
    assert [layer.ndim for layer in viewer.layers] == [3, 3, 3]
