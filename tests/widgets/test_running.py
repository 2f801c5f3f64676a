import gc
import itertools
import threading
import weakref

import numpy as np
import pytest

pytest.importorskip("qtpy.QtWidgets", exc_type=ImportError)

import tifffile

import napari_density as nd
from napari_density.layers import session
from napari_density.layers.samples import sample_path
from napari_density.widgets import run_bar as jobs
from napari_density.widgets.cluster_points import ClusterPoints
from napari_density.widgets.segment_image import SegmentImage

NUCLEI = tifffile.imread(sample_path("nuclei_2d"))[:128, :128]


@pytest.fixture
def segmenter(opened, model):
    model.add_image(NUCLEI, name="nuclei")
    return opened(SegmentImage)


def start_and_hold(panel, user, gate):
    user.click(panel.bar.run)
    user.until(lambda: gate.reached.acquire(blocking=False))


def test_run_shows_labels_and_sums_up_and_again_updates_them(segmenter, model, user):
    expected = nd.segment(NUCLEI)
    line = user.press(segmenter)
    assert line.startswith(f"{expected.n_clusters} objects")
    assert expected.chosen in segmenter.bar.status.toolTip()
    np.testing.assert_array_equal(model.layers["nuclei objects"].data, expected.labels)
    user.type(segmenter.options.fields["min_diameter"], 1000)
    user.press(segmenter)
    assert len(model.layers) == 2
    assert expected.labels.any() and not model.layers[-1].data.any()
    user.click(segmenter.keep)
    user.press(segmenter)
    assert len(model.layers) == 3


def test_errors_appear_in_plain_words_and_the_widget_works_on(opened, model, user, monkeypatch):
    panel = opened(SegmentImage)
    assert "Open an image" in user.press(panel)
    model.add_image(NUCLEI)
    diameter = panel.options.fields["diameter"]
    for typed, said in [("<b>wide", "must be a number or empty, not '<b>wide'"), (0, "than 0")]:
        user.type(diameter, typed)
        assert said in user.press(panel)
        assert panel.bar.status.is_error
    user.type(diameter, "")
    for error, said in [(MemoryError(), "out of memory"), (RuntimeError("odd"), "odd")]:
        with monkeypatch.context() as patch:
            patch.setattr(session, "run_and_draw", lambda *_, e=error, **__: _raise(e))
            assert said in user.press(panel)
    assert "objects" in user.press(panel)
    assert not panel.bar.status.is_error


def _raise(error):
    raise error


def test_a_job_that_cannot_fit_is_refused_with_its_estimate(opened, model, user, monkeypatch):
    monkeypatch.setattr("napari_density.model.memory.available_memory", lambda: 2**20)
    model.add_points(np.zeros((300_000, 2)))
    assert "GiB of memory" in user.press(opened(ClusterPoints))


def test_the_compiler_is_named_and_cancel_does_not_wait_for_it(segmenter, model, user, monkeypatch):
    finish, threads = threading.Event(), []
    real = session.run_and_draw

    def slow_to_compile(*arguments, **keywords):
        threads.append(threading.current_thread())
        finish.wait()
        return real(*arguments, **keywords)

    monkeypatch.setattr(session, "run_and_draw", slow_to_compile)
    try:
        user.click(segmenter.bar.run)
        user.until(lambda: segmenter.bar.status.toPlainText() == jobs.COMPILING)
        user.click(segmenter.bar.cancel)
        assert segmenter.bar.run.visible
        assert threads[0].is_alive()
    finally:
        finish.set()
    user.until(lambda: not threads[0].is_alive())
    assert (user.wait(segmenter), len(model.layers)) == ("Cancelled.", 1)


@pytest.mark.parametrize(("kind", "sample"), [(SegmentImage, "colour"), (ClusterPoints, "tracks")])
def test_cancel_at_every_stage_stops_the_work_and_changes_nothing(
    kind, sample, opened, model, user, monkeypatch
):
    panel, real = opened(kind, sample), jobs.Job._progress
    layers, stages = list(model.layers), set()
    reached, clicked, after = threading.Semaphore(0), threading.Semaphore(0), []

    def stop_at_a_new_stage(job, share, step):
        if step not in stages and not job.cancelled:
            stages.add(step)
            reached.release()
            clicked.acquire()
        after.append(job.cancelled)
        return real(job, share, step)

    monkeypatch.setattr(jobs.Job, "_progress", stop_at_a_new_stage)
    for cancelled in itertools.count():
        user.click(panel.bar.run)
        user.until(lambda: not panel.bar.busy or reached.acquire(blocking=False))
        if not panel.bar.busy:
            break
        user.click(panel.bar.cancel)
        clicked.release()
        user.until(lambda: not any(isinstance(t, jobs.Job) for t in threading.enumerate()))
        assert (list(model.layers), panel.session.outcome, sum(after)) == (
            layers,
            None,
            cancelled + 1,
        )
    assert cancelled == len(stages) > 3
    assert panel.session.outcome.result.n_clusters


def test_two_widgets_run_at_once(opened, user, gate):
    images, points = opened(SegmentImage, "nuclei_2d"), opened(ClusterPoints, "rings")
    for panel in (images, points):
        user.click(panel.bar.run)
    assert images.bar.busy and points.bar.busy
    gate.opened.set()
    user.wait(images), user.wait(points)
    expected = nd.segment(sample_path("nuclei_2d")), nd.cluster(sample_path("rings"))
    for panel, result in zip((images, points), expected, strict=True):
        np.testing.assert_array_equal(panel.session.outcome.result.labels, result.labels)


def test_renaming_and_reordering_in_the_middle_of_a_run_do_no_harm(segmenter, model, user, gate):
    image = model.layers[0]
    start_and_hold(segmenter, user, gate)
    image.name = "renamed"
    model.add_image(np.zeros((5, 5)))
    model.layers.reverse()
    gate.opened.set()
    user.wait(segmenter)
    assert (segmenter.picker.layer, segmenter.picker.layers.current_choice) == (image, "renamed")
    np.testing.assert_array_equal(model.layers[-1].data, nd.segment(NUCLEI).labels)


def test_deleting_the_source_stops_the_run(segmenter, model, user, gate):
    start_and_hold(segmenter, user, gate)
    model.layers.clear()
    gate.opened.set()
    assert "nuclei was deleted" in user.wait(segmenter)
    user.until(lambda: not any(isinstance(t, jobs.Job) for t in threading.enumerate()))
    assert not model.layers


def test_a_deleted_result_is_made_anew_and_deleted_layers_are_let_go(segmenter, model, user):
    user.press(segmenter)
    model.layers.pop()
    user.press(segmenter)
    assert [layer.name for layer in model.layers] == ["nuclei", "nuclei objects"]
    result = weakref.ref(segmenter.session.outcome.result)
    model.layers.clear()
    gc.collect()
    assert result() is None


def test_the_preview_follows_the_controls_and_gives_way_to_the_run(segmenter, model, user):
    user.click(segmenter.preview.switch)
    assert user.wait(segmenter).startswith("Preview")
    before = model.layers["nuclei preview"].data
    segmenter.options.fields["sensitivity"].value = 0.0
    user.wait(segmenter)
    previewed = model.layers["nuclei preview"].data
    assert not np.array_equal(previewed, before)
    assert model.layers.selection.active.name == "nuclei"
    user.press(segmenter)
    assert [layer.name for layer in model.layers] == ["nuclei", "nuclei objects"]
    np.testing.assert_array_equal(model.layers[-1].data, previewed)
    segmenter.options.fields["sensitivity"].value = 0.57
    user.wait(segmenter)
    assert segmenter.setup.request().options == {"sensitivity": 0.57}
    model.scene.camera.zoom *= 4
    user.wait(segmenter)
    assert model.layers["nuclei preview"].data.size < NUCLEI.size / 4
    assert not model.layers["nuclei objects"].visible
    user.click(segmenter.preview.switch)
    assert [(layer.name, layer.visible) for layer in model.layers][1:] == [("nuclei objects", True)]
