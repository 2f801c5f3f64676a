"""Outlining examples in the dock."""

import json

import numpy as np
import pytest
from synthetic_images import nuclei

import napari_density as nd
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
    user.click(panel.teaching.tools.buttons["Delete"])
    user.drag(model, gone := np.argwhere(examples.labels.data)[0])
    assert not examples.labels.data[*gone]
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
    # Examples that the network already finds would give a lesson with no size of its own.
    panel.setup.load(nd.teach(IMAGE, TRUTH, diameter=18), "lesson.json")
    user.press(panel)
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
