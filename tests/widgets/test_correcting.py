"""Correcting labels with the mouse, one file of a folder after another, and following tracks."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from made_up import discs
from scipy import ndimage
from synthetic_images import discs as place_discs

import napari_density as nd
from napari_density.batch.review import Member
from napari_density.layers.examples import Examples
from napari_density.widgets.cluster_points import ClusterPoints
from napari_density.widgets.segment_image import MeasureLabels, SegmentImage

IMAGE = discs(72)[0]  # nine discs, 24 pixels apart
THREE = place_discs((40, 120), [(20, 15), (20, 35), (20, 70)], 11)
MOVIE = np.array(
    [place_discs((60, 90), [(15, 15 + 3 * t), (42, 50)], [8, 12]) for t in range(4)]
    + [place_discs((60, 90), [(42, 40 - t), (15, 27 + 3 * t), (42, 60 + t)], 8) for t in range(4)]
)


def count(labels):
    return np.count_nonzero(np.unique(labels))


def settle(user, panel):
    user.until(lambda: not (panel.painting.isActive() or panel.bar.busy))
    return panel.bar.status.message


@pytest.mark.parametrize(
    ("tool", "path", "after"),
    [
        ("Delete", [(20, 70)], 2),
        ("Delete", [(-9, 15), (-9, 35)], 3),
        ("Merge", [(20, 15), (20, 35)], 2),
        ("Merge", [(2, 100)], 3),
        ("Split", [(-2, 66), (20, 70), (45, 75)], 4),
        ("Draw", [(10, 78), (10, 100), (30, 100), (30, 78)], 4),
        ("Draw", [(10, 100), (20, 100)], 3),
    ],
)
def test_a_tool_changes_one_frame_of_any_labels_in_one_step(opened, model, user, tool, path, after):
    model.add_image(np.array([THREE] * 2), axis_labels=("t", "y", "x"))
    layer, panel = model.add_labels(np.array([THREE] * 2, np.uint8)), opened(SegmentImage)
    user.tab(panel, "Correct")
    user.click(panel.correcting.tools.buttons[tool])
    user.drag(model, *((1, *place) for place in path))
    before, changed = layer.data.copy()
    assert np.array_equal(before, THREE) and count(changed) == after
    if tool == "Draw":
        assert np.array_equal(changed * (THREE > 0), THREE) and bool(changed[20, 90]) == (after > 3)
    elif tool != "Delete":
        assert np.array_equal(changed > 0, THREE > 0)
    user.click(panel.correcting.tools.undo)
    assert np.array_equal(layer.data[1], THREE)
    user.click(panel.correcting.tools.redo)
    assert np.array_equal(layer.data[1], changed)
    user.tab(panel, "Set up")
    assert layer.mouse_pan


@pytest.fixture
def results(tmp_path):
    """Of three wells with a file for each channel. The last is empty, and so flagged."""
    for well, image in {"A1": IMAGE, "A2": IMAGE, "A3": 0 * IMAGE}.items():
        for channel in 1, 2:
            tifffile.imwrite(tmp_path / f"{well}_w{channel}.tif", image)
    keywords = {"pattern": "{well}_w{channel}.tif", "spacing": 0.5, "unit": "um", "ring": 1}
    nd.segment_files(tmp_path, tmp_path / "out", nd.MeanShift(), channel="w1", **keywords)
    return tmp_path / "out"


def review(user, panel, folder):
    user.tab(panel, "Correct")
    user.picks(folder)
    user.press(panel, panel.correcting.open)
    return panel.correcting


def read_summary(folder):
    return pd.read_csv(folder / "summary.csv").set_index("well")


def test_a_folder_is_stepped_through_and_follows_its_corrections(opened, model, user, results):
    panel, untouched = opened(SegmentImage), (results / "A2_table.csv").stat().st_mtime_ns
    tab = review(user, panel, results)
    assert tab.files.current_choice == "1 of 3: A3_w1.tif" and tab.flags.value.startswith("Empty")
    user.click(tab.tools.buttons["Delete"])
    user.press(panel, tab.next)
    user.drag(model, (0, 6, 6))
    settle(user, panel)
    user.press(panel, tab.example)
    user.press(panel, tab.next)
    assert read_summary(results)["count"].to_dict() == {"A1": 8, "A2": 9, "A3": 0}
    assert read_summary(results)["labels_corrected"].tolist() == [True, False, False]
    table = pd.read_csv(results / "A1_table.csv")
    assert len(table) == 8 and {"ring_ratio_w2", "labels_corrected"} <= set(table)
    assert nd.read_image(results / "A1_labels.tif").spacing == (0.5, 0.5)
    assert "last file" in user.press(panel, tab.next)
    assert (results / "A2_table.csv").stat().st_mtime_ns == untouched

    assert [layer.name for layer in model.layers if layer.visible] == ["A2", "A2 objects"]
    examples = Examples.of(model, model.layers["A1"])
    assert count(examples.labels.data) == 8 and examples.mask().all()
    user.drag(model, (0, 6, 6), (0, 6, 18))
    panel.close()
    assert read_summary(results)["count"].to_dict() == {"A1": 8, "A2": 7, "A3": 0}


def test_labels_that_another_program_changed_meanwhile_stay(opened, model, user, results):
    tab = review(user, panel := opened(SegmentImage), results)
    model.layers["A3 objects"].paint((9, 9), 1)
    tifffile.imwrite(results / "A3_labels.tif", theirs := np.eye(72, dtype=np.uint16) * 3)
    settle(user, panel)
    assert "Something else has changed" in user.press(panel, tab.next)
    user.click(tab.tools.undo)
    settle(user, panel)
    user.press(panel, tab.next)
    assert "A1" in model.layers and np.array_equal(
        tifffile.imread(results / "A3_labels.tif"), theirs
    )


def test_a_run_on_an_opened_image_leaves_its_corrections_alone(opened, model, user, results):
    tab = review(user, panel := opened(SegmentImage), results)
    user.press(panel, tab.next)
    model.layers["A1 objects"].fill((12, 12), 0)
    settle(user, panel)
    user.press(panel, tab.next)
    user.press(panel, tab.previous)
    assert tab.flags.value.startswith("Corrected")
    user.press(panel)
    assert panel.session.outcome.result.n_clusters == 9 and "does not save" in tab.flags.value
    assert [layer.name for layer in model.layers if layer.visible] == ["A1", "A1 objects [1]"]
    user.press(panel, tab.next)
    assert read_summary(results)["count"]["A1"] == 8 and not tab.flags.value


def test_tables_that_cancel_left_behind_follow_on_moving_on(
    opened, model, user, results, monkeypatch
):
    def cancel(_member):
        raise nd.Cancelled

    tab = review(user, panel := opened(SegmentImage), results)
    model.layers["A3 objects"].paint((9, 9), 1)
    settle(user, panel)
    with monkeypatch.context() as patch:
        patch.setattr(Member, "follow", cancel)
        assert user.press(panel, tab.next) == "Cancelled."
    user.press(panel, tab.next)
    assert read_summary(results)["count"]["A3"] == 1


def test_labels_are_no_example_of_another_image_once_theirs_is_deleted(opened, model, user):
    other, own = model.add_image(IMAGE.T), model.add_image(IMAGE)
    user.press(panel := opened(SegmentImage))
    model.layers.remove(own)
    user.tab(panel, "Correct")
    assert "no image with its labels" in user.press(panel, panel.correcting.example)
    assert Examples.of(model, other) is None


def test_an_outline_is_drawn_whole_where_channels_follow_time(opened, model, user):
    model.add_image(np.array([[THREE * 100.0] * 2] * 2), axis_labels=tuple("tcyx"))
    user.press(panel := opened(SegmentImage))
    user.tab(panel, "Correct")
    user.click(panel.correcting.tools.buttons["Draw"])
    user.drag(model, *((1, 0, *place) for place in [(10, 90), (10, 110), (30, 110), (30, 90)]))
    assert model.layers[-1].data[1, :, 10:31, 91:111].all()


def test_a_folder_without_results_is_named(opened, user, tmp_path):
    review(user, panel := opened(SegmentImage), tmp_path)
    assert "no segmented images" in panel.bar.status.message


def colours_in(layer, table, frame):
    rows = table[table["frame"] == frame]
    return {t: tuple(layer.get_color(n)) for t, n in rows[["track", "label"]].to_numpy().tolist()}


def test_an_id_that_recurs_has_the_colour_of_its_track_in_each_frame(opened, model, user):
    model.add_image(MOVIE > 0, axis_labels=("t", "y", "x"))
    layer, panel = model.add_labels(MOVIE.copy()), opened(MeasureLabels)
    user.click(panel.options.fields["track"])
    own, seen = layer.colormap, []
    user.press(panel)
    for frame in 0, 7:
        model.dims.set_point(0, frame)
        seen.append(colours_in(layer, panel.session.outcome.result.table, frame))
    assert seen[0][1] == seen[1][1] and len({*(seen[0] | seen[1]).values()}) == 4
    panel.close()
    assert layer.colormap is own


def test_tracks_are_offered_shown_plotted_and_clustered(opened, model, user):
    panel = opened(SegmentImage, "nuclei_2d")
    assert not panel.options.fields["track"].native.isVisible()
    image = ndimage.gaussian_filter((MOVIE > 0) * 400.0, (0, 1, 1)) + 100
    model.add_image(image, name="movie", axis_labels=("t", "y", "x"))
    user.click(panel.options.fields["track"])
    assert "4 tracks, 1 division" in user.press(panel)
    table, labels = panel.session.outcome.result.table, model.layers["movie objects"]
    paths = model.layers["movie tracks"]
    assert paths.graph == {3: [2], 4: [2]}
    assert colours_in(labels, table, 0)[1] == colours_in(labels, table, 7)[1]
    np.testing.assert_allclose(paths.track_colors[0], colours_in(labels, table, 0)[1], atol=0.01)

    model.dims.set_point(0, 1)
    user.drag(model, (1, 42, 50))
    panel.table.course.value = "centroid_x"
    user.until(panel.table.plot.isVisible)
    lines = panel.table.plot.canvas.figure.axes[0].lines
    assert sorted(round(line.get_ydata()[-1]) for line in lines) == [37, 50, 63]
    panel.table.which.value = "Tracks"
    panel.table.view.selectRow(2)
    assert panel.table.plot.canvas.figure.axes[0].get_title("left").startswith("Track 3 and")
    user.drag(model, (1, 15, 18))
    assert panel.table.plot.canvas.figure.axes[0].get_title("left") == "Track 1"

    points = opened(ClusterPoints)
    assert points.picker.layer is paths
    points.setup.set_parameters(nd.DBSCAN, {"eps": 2, "min_samples": 4})
    user.press(points)
    assert 2 in points.session.outcome.result.visits["track"].tolist()


@pytest.mark.viewer
def test_a_result_is_corrected_and_followed_with_a_real_mouse(window, user):
    image = ndimage.gaussian_filter((MOVIE > 0) * 400.0, (0, 1, 1)) + 100
    window.add_image(image, name="movie", axis_labels=("t", "y", "x"))
    panel = window.window.add_plugin_dock_widget("napari-density", "Segment Image")[1]
    user.click(panel.options.fields["track"])
    user.press(panel)
    window.dims.set_point(0, 2)
    window.reset_view()
    user.tab(panel, "Correct")
    centre = window.scene.camera.center
    for tool, path, objects in [
        ("Split", [(25, 50), (42, 50), (58, 50)], 21),
        ("Merge", [(42, 45), (42, 55)], 20),
        ("Delete", [(15, 21)], 19),
        ("Draw", [(7, 13), (7, 29), (23, 29), (23, 13)], 20),
    ]:
        user.click(panel.correcting.tools.buttons[tool])
        user.drag(window, *path)
        settle(user, panel)
        assert panel.session.outcome.result.n_clusters == objects
    assert len(panel.session.outcome.result.tracks) == 4 and window.scene.camera.center == centre
    user.tab(panel, "Set up")
    user.drag(window, (15, 21))
    assert panel.table.plot.canvas.figure.axes[0].get_title("left") == "Track 1"


def run_folder_again(user, panel, results):
    user.tab(panel, "Files")
    panel.files.inputs.value, panel.files.output.value = results.parent, results
    panel.files.pattern.value, panel.overwrite.value = "{well}_w{channel}.tif", True
    panel.options.set_values({"sensitivity": 0.6})
    assert "3 files: 3 done" in user.press(panel, panel.files.run)
    user.tab(panel, "Correct")


def test_a_folder_that_is_run_again_keeps_the_open_corrections(opened, model, user, results):
    tab = review(user, panel := opened(SegmentImage), results)
    model.layers["A3 objects"].paint((9, 9), 1)
    settle(user, panel)
    run_folder_again(user, panel, results)
    assert read_summary(results)["count"]["A3"] == 1
    user.press(panel, tab.next)
    assert "A1" in model.layers


def test_corrections_count_after_the_folder_was_run_with_other_settings(
    opened, model, user, results
):
    tab = review(user, panel := opened(SegmentImage), results)
    run_folder_again(user, panel, results)
    user.press(panel, tab.next)
    model.layers["A1 objects"].fill((12, 12), 0)
    settle(user, panel)
    assert user.press(panel, tab.next) == "Saved the corrections."
    assert read_summary(results)["count"].to_dict() == {"A1": 8, "A2": 9, "A3": 0}
    assert [path.name for path in results.glob("summary*")] == ["summary.csv"]


def test_an_image_that_is_gone_is_stepped_over(opened, model, user, results):
    tab = review(user, panel := opened(SegmentImage), results)
    (results.parent / "A1_w1.tif").unlink()
    assert "A1_w1.tif" in user.press(panel, tab.next) and panel.bar.status.is_error
    user.press(panel, tab.next)
    assert "A2" in model.layers and tab.files.current_choice == "3 of 3: A2_w1.tif"


def test_an_image_is_reviewed_beside_its_namesake_in_pixels(opened, model, user, results):
    model.add_image(IMAGE, name="A3")
    review(user, panel := opened(SegmentImage), results)
    assert {str(unit) for layer in model.layers for unit in layer.units} == {"pixel"}
    model.layers["A3 [1] objects"].paint((9, 9), 1)
    settle(user, panel)
    assert panel.session.outcome.source.unit == "µm"
    user.tab(panel, "Files")
    panel.overwrite.value = True
    user.press(panel, panel.files.save_results)
    assert read_summary(results)["count"]["A3"] == 1
    assert nd.read_image(results / "A3_labels.tif").spacing == (0.5, 0.5)


def test_an_example_that_is_opened_again_is_the_same_example(opened, model, user, results):
    tab = review(user, panel := opened(SegmentImage), results)
    for button in tab.next, tab.example, tab.next, tab.previous:
        user.press(panel, button)
    model.layers["A1 objects"].fill((12, 12), 0)
    settle(user, panel)
    user.press(panel, tab.example)
    assert [layer.name for layer in model.layers] == ["A1", "A1 examples", "A1 boxes", "A1 objects"]
    assert count(model.layers["A1 examples"].data) == 8


def test_teaching_adds_no_layers_to_an_image_that_is_no_example(opened, model, user, results):
    tab = review(user, panel := opened(SegmentImage), results)
    for button in tab.next, tab.example, tab.next:
        user.press(panel, button)
    user.tab(panel, "Teach")
    assert "Taught on" in user.press(panel, panel.teaching.teach)
    assert Examples.of(model, model.layers["A2"]) is None


def test_a_tool_keeps_the_mouse_unless_napari_needs_it(opened, model, user):
    image, layer = model.add_image(THREE * 9.0), model.add_labels(THREE.copy())
    user.tab(panel := opened(SegmentImage), "Correct")
    user.click(panel.correcting.tools.buttons["Delete"])
    user.drag(model, (20, 5), (20, 80), modifiers=["Alt"])
    assert count(layer.data) == 3
    model.layers.selection.active = image
    user.drag(model, (20, 70))
    assert count(layer.data) == 2
    layer.mode = "paint"
    user.tab(panel, "Set up")
    assert not layer.mouse_pan


@pytest.mark.parametrize("is_measured", [False, True])
def test_a_tool_keeps_to_its_frame_whichever_image_is_chosen(opened, model, user, is_measured):
    image = model.add_image(ndimage.gaussian_filter((MOVIE > 0) * 400.0, (0, 1, 1)) + 100)
    panel = opened(SegmentImage)
    if is_measured:
        panel.picker.axes.value = "TYX"
        user.press(panel)
        (layer := model.layers[-1]).data = MOVIE.copy()
    else:
        layer = model.add_labels(MOVIE.copy(), axis_labels=("t", "y", "x"))
    model.add_image(image.data[0])
    model.layers.selection.active = layer
    user.tab(panel, "Correct")
    user.click(panel.correcting.tools.buttons["Delete"])
    user.drag(model, (1, 42, 50))
    assert np.flatnonzero((layer.data != MOVIE).any(axis=(1, 2))).tolist() == [1]
