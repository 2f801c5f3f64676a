"""Outlining examples in the dock."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from synthetic_images import discs, nuclei

import napari_density as nd
from napari_density.layers import examples as editing
from napari_density.layers.examples import Examples
from napari_density.widgets.segment_image import SegmentImage

IMAGE, TRUTH = nuclei()
BOX = np.array([[20, 20], [20, 150], [130, 150], [130, 20]])


@pytest.fixture
def panel(opened, model, user):
    model.add_image(IMAGE, name="well")
    panel = opened(SegmentImage)
    user.press(panel)
    user.tab(panel, "Teach")
    user.click(panel.teaching.add_box)
    model.layers["well boxes"].add_rectangles(BOX)
    return panel


def test_a_lesson_segments_anew_and_leaves_the_examples_alone(panel, model, user):
    examples = Examples.of(model, model.layers["well"])
    first = panel.session.outcome.result.labels
    assert np.array_equal(examples.labels.data > 0, (first > 0) & examples.mask())
    editing.delete(examples.labels, tuple(np.argwhere(examples.labels.data)[:1].T))
    corrected = examples.labels.data.copy()
    panel.options.set_values({"ring": 3, "gate": "large: area > 100"})

    assert "Taught on" in user.press(panel, panel.teaching.teach)
    assert panel.session.outcome.result.settings.resolved["find"] == "taught"
    assert {"ring_ratio", "large"} <= set(panel.session.outcome.result.table)
    assert "Taught on" in panel.teaching.verdict.value
    examples.boxes.add_rectangles(BOX + np.array([20, 0]))
    assert np.array_equal(examples.labels.data[:131], corrected[:131])
    assert examples.labels.data[131:].any()


def test_teaching_adds_to_the_examples_of_a_loaded_lesson_but_once(panel, user):
    def examples():
        user.press(panel, panel.teaching.teach)
        lesson = panel.session.outcome.result.settings.resolved["lesson"]
        return json.loads(lesson)["examples"]

    own, earlier = examples(), nd.teach(*nuclei(seed=1))
    panel.setup.load(earlier, "earlier.json")
    assert examples() == examples() == own + json.loads(earlier.resolved["lesson"])["examples"]


def test_a_lesson_follows_a_typed_pixel_size_and_outlasts_an_image_without(panel, model, user):
    user.press(panel, panel.teaching.teach)
    in_pixels = panel.session.outcome.result.settings.resolved
    user.tab(panel, "Set up")
    user.type(panel.picker.pixel_size.across, 0.5)
    user.press(panel)
    panel.picker.layers.value = model.add_image(IMAGE[:, :-8], name="next")
    assert "cannot be used on data in pixels" in user.press(panel)
    user.type(panel.picker.pixel_size.across, 0.5)
    user.press(panel)
    used = panel.session.outcome.result.settings.resolved
    assert (
        panel.session.outcome.layer.name == "next" and panel.session.outcome.result.n_clusters > 0
    )
    assert (used["lesson"], used["diameter"]) == (in_pixels["lesson"], in_pixels["diameter"] / 2)


def test_examples_are_saved_and_taken_up_again(panel, model, user, tmp_path):
    before = Examples.of(model, model.layers["well"])
    user.picks(tmp_path / "examples.tif")
    user.press(panel, panel.teaching.save)
    for layer in before:
        model.layers.remove(layer)
    user.click(panel.teaching.load)
    after = Examples.of(model, model.layers["well"])
    assert np.array_equal(after.labels.data, before.labels.data)
    assert np.array_equal(after.mask(), before.mask())


def test_saved_examples_teach_within_their_boxes_alone(panel, model, user, tmp_path):
    examples = Examples.of(model, model.layers["well"])
    user.picks(tmp_path / "examples.tif")
    user.press(panel, panel.teaching.save)
    in_boxes = nd.teach(IMAGE, examples.labels.data, examples.mask())
    assert nd.teach(IMAGE, tmp_path / "examples.tif") == in_boxes


def test_a_stroke_paints_a_new_object_unless_it_starts_on_one(panel, model, user):
    labels = Examples.of(model, model.layers["well"]).labels
    user.click(panel.teaching.tools["Paint"])
    first = labels.data.max() + 1
    for place, label in ((5, 5), first), ((5, 40), first + 1), ((6, 6), first):
        next(panel.teaching._on_drag(model, SimpleNamespace(position=place)), None)
        labels.paint(place, labels.selected_label)
        assert (labels.mode, labels.data[place]) == ("paint", label)
    user.click(panel.teaching.tools["Paint"])
    assert labels.mode == "pan_zoom"


def test_each_correction_is_one_step_of_undo(model):
    truth = discs((40, 90), [(20, 15), (20, 35), (20, 70)], 11)
    layer = model.add_labels(truth.copy())
    for tool, points, count in [
        (editing.delete, [(20, 70)], 2),
        (editing.merge, [(20, 15), (20, 35)], 2),
        (editing.split, [(2, 66), (20, 70), (38, 75)], 4),
    ]:
        tool(layer, editing.trace_stroke(np.array(points), truth.shape))
        assert len(np.unique(layer.data)) - 1 == count
        assert tool is editing.delete or np.array_equal(layer.data > 0, truth > 0)
        layer.undo()
        assert np.array_equal(layer.data, truth)


def test_a_tool_follows_the_mouse_until_it_is_put_down(panel, model, user):
    labels = Examples.of(model, model.layers["well"]).labels
    place = np.argwhere(labels.data)[40]
    label = labels.data[*place]

    def click():
        event = SimpleNamespace(position=place, type="mouse_press")
        steps = panel.teaching._on_drag(model, event)
        next(steps, None)
        event.type = "mouse_release"
        next(steps, None)

    click()
    assert label in labels.data
    user.click(panel.teaching.tools["Delete"])
    assert not labels.mouse_pan
    click()
    assert label not in labels.data
    user.click(panel.teaching.tools["Delete"])
    assert labels.mouse_pan
