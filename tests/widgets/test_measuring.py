"""Measure Labels, the Gate tab, and the table of an image's objects."""

import json

import numpy as np
import pandas as pd
import pytest
import tifffile
from label_images import discs
from napari.layers._source import layer_source
from qtpy.QtCore import Qt

import napari_density as nd
from napari_density.layers.samples import sample_path
from napari_density.widgets.segment_image import MeasureLabels, SegmentImage

LABELS = discs()
IMAGE = np.array([5, 10, 20, 100], np.uint16)[LABELS]


@pytest.fixture
def measuring(opened, model):
    model.add_image(IMAGE, name="image", scale=(0.5, 0.5), units="um")
    model.add_labels(LABELS.copy(), name="masks", scale=(0.5, 0.5), units="um")
    return opened(MeasureLabels)


def colours(layer, ids=(1, 2, 3)):
    return [tuple(colour) for colour in layer.colormap.map(np.array(ids, layer.dtype))]


def gate_on(user, panel, column):
    user.tab(panel, "Gate")
    panel.gate.column.value = column
    user.until(lambda: not panel.gate.settling.isActive())


def test_the_dock_measures_as_python_does(measuring, model, user):
    points = model.add_points([[10_000, 10_500], [22_500, 35_000]], units="nm")
    user.type(measuring.options.fields["ring"], 1.5)
    measuring.options.fields["spots"].value = points
    assert user.press(measuring).startswith("3 objects")
    expected = nd.measure(
        LABELS, IMAGE, spacing=0.5, unit="um", ring=1.5, spots=[[20, 21], [45, 70]]
    )
    pd.testing.assert_frame_equal(measuring.session.outcome.result.table, expected.table)
    assert model.layers["masks"].features["spot_count"].tolist()[1:] == [1, 0, 1]


def test_the_parts_of_a_mask_get_a_layer_of_their_own(measuring, model, user):
    model.layers["masks"].data = mask = np.uint8(255) * (LABELS > 0)
    for _ in range(2):
        assert user.press(measuring).startswith("3 objects")
    assert len(model.layers) == 3 and np.array_equal(model.layers[-1].data, LABELS)
    assert np.array_equal(model.layers["masks"].data, mask)


def test_saving_never_replaces_the_file_of_the_labels(opened, model, user, tmp_path):
    tifffile.imwrite(path := tmp_path / "image_labels.tif", LABELS)
    model.add_image(IMAGE, name="image")
    with layer_source(path=str(path)):
        model.add_labels(LABELS.copy())
    panel, before = opened(MeasureLabels), path.read_bytes()
    user.click(panel.overwrite)
    user.picks(tmp_path)
    assert "would change the input" in user.press(panel, panel.save)
    assert path.read_bytes() == before


def test_the_users_labels_and_features_are_never_changed(measuring, model, user):
    masks = model.layers["masks"]
    masks.features, before = {"index": [1, 2, 3], "kind": list("abc")}, colours(masks)
    user.press(measuring)
    user.tab(measuring, "Table")
    measuring.table.measure.value = "mean_intensity"
    user.type(measuring.table.least, 15)
    user.until(lambda: not measuring.table.typing.isActive())
    assert colours(masks) == [(0, 0, 0, 0), *before[1:]]
    assert np.array_equal(masks.data, LABELS) and list(masks.features) == ["index", "kind"]
    gate_on(user, measuring, "mean_intensity")
    measuring.close()
    assert colours(masks) == before


def test_labels_that_lie_elsewhere_are_refused(measuring, model, user):
    model.layers["masks"].translate = (3, 0)
    assert "does not lie on the pixels of image" in user.press(measuring)


def test_what_is_written_is_what_was_painted_since(measuring, model, user, tmp_path):
    user.press(measuring)
    model.layers["masks"].fill((45, 70), 0)
    user.picks(tmp_path)
    user.press(measuring, measuring.save)
    assert pd.read_csv(tmp_path / "image_table.csv")["label"].tolist() == [1, 2]
    assert tifffile.imread(tmp_path / "image_labels.tif").max() == 2
    model.layers["masks"].fill((20, 20), 0)
    user.tab(measuring, "Table")
    user.picks(tmp_path / "a.geojson")
    user.press(measuring, measuring.table.outlines)
    assert len(json.loads((tmp_path / "a.geojson").read_text())["features"]) == 1


def test_dragging_the_threshold_moves_objects_between_the_classes(measuring, model, user):
    masks, tab = model.layers["masks"], measuring.gate
    before = colours(masks)
    user.press(measuring)
    gate_on(user, measuring, "mean_intensity")
    assert measuring.session.outcome.result.table["positive"].tolist() == [False, False, True]
    first, second, third = colours(masks)
    assert first == second != third
    user.click(tab.histogram, (tab.histogram.width() * 0.05, 40))
    user.type(tab.name, "Ki-67")
    user.until(lambda: not tab.settling.isActive())
    assert (
        colours(masks) == [first, third, third]
        and "66.7% Ki-67" in measuring.bar.status.toPlainText()
    )
    user.press(measuring)
    assert measuring.session.outcome.result.totals == {"Ki-67_count": 2, "Ki-67_share": 2 / 3}
    user.click(tab.remove)
    assert colours(masks) == before and measuring.session.outcome.result.totals == {}


def test_an_id_that_recurs_has_the_class_of_the_frame_on_screen(opened, model, user):
    model.add_image(np.stack([IMAGE, 105 - IMAGE]), axis_labels=("t", "y", "x"))
    masks = model.add_labels(np.stack([LABELS] * 2))
    model.dims.set_current_step(0, 0)
    panel = opened(MeasureLabels)
    user.press(panel)
    gate_on(user, panel, "mean_intensity")
    other, _, member = colours(masks)
    model.dims.set_current_step(0, 1)
    assert member != other and colours(masks) == [member, member, other]


def test_a_gate_reaches_the_summary_of_a_folder(opened, model, user, tmp_path):
    panel = opened(SegmentImage, "nuclei_2d")
    user.press(panel)
    gate_on(user, panel, "area")
    share = panel.session.outcome.result.table["positive"].mean()
    (tmp_path / "in").mkdir()
    metadata = {"axes": "YX", "PhysicalSizeX": 0.4, "PhysicalSizeY": 0.4}
    tifffile.imwrite(tmp_path / "in" / "a.tif", model.layers[0].data, ome=True, metadata=metadata)
    user.tab(panel, "Files")
    panel.files.inputs.line_edit.value = str(tmp_path / "in")
    panel.files.output.line_edit.value = str(tmp_path / "out")
    user.press(panel, panel.files.run)
    summary = pd.read_csv(tmp_path / "out" / "summary.csv")
    assert 0 < share < 1 and summary["positive_share"][0] == pytest.approx(share)


def test_the_table_shows_a_channel_at_a_time_and_takes_names_as_text(opened, model, user):
    first, second = (model.add_image(IMAGE * n, name=name) for n, name in ((1, "a"), (2, "<b>")))
    model.add_labels(LABELS)
    panel = opened(MeasureLabels)
    panel.picker.layers.value = first
    user.tick(panel.picker.channels, [second])
    user.press(panel)
    user.tab(panel, "Table")
    panel.table.which.value = "Intensity in <b>"
    view, across = panel.table.view, Qt.Orientation.Horizontal
    assert view.model().headerData(1, across) == "mean"
    assert view.model().data(view.model().index(2, 1)) == "200.0"
    assert "&lt;b&gt;" in view.model().headerData(1, across, Qt.ItemDataRole.ToolTipRole)
    assert view.columnViewportPosition(5) + view.columnWidth(5) < view.viewport().width()
    panel.table.which.value = "All columns"
    assert panel.table.view.model().columnCount() == panel.session.outcome.result.table.shape[1]


def test_a_run_for_spots_leaves_the_nuclei_to_count_them_in(opened, model, user):
    panel = opened(SegmentImage, "markers")
    user.press(panel)
    panel.options.set_values({"find": "spots", "channel": 1})
    user.press(panel)
    user.press(panel)
    assert [layer.name for layer in model.layers] == ["markers", "markers objects", "markers spots"]
    measuring = opened(MeasureLabels)
    measuring.labels.value = model.layers["markers objects"]
    measuring.options.fields["spots"].value = model.layers["markers spots"]
    assert user.press(measuring).startswith("32 objects")
    assert measuring.session.outcome.result.totals["spot_count"] == 140


def test_rings_lie_in_the_channel_of_the_spots_and_frames_are_named(opened, model, user):
    pixels = np.stack([nd.read_image(sample_path("markers")).data] * 2)
    model.add_image(pixels, name="movie", axis_labels=tuple("tcyx"))
    panel = opened(SegmentImage)
    panel.options.set_values({"channel": 0, "spots": 1})
    assert user.press(panel).startswith("64 objects in 2 frames")
    assert panel.session.outcome.result.totals["frames"] == 2
    assert set(model.layers["movie counted spots"].data[:, 1]) == {1}
    panel.options.set_values({"find": "spots", "channel": 1})
    assert "per spot" not in user.press(panel)
