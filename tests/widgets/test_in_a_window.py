import gc
import threading
import weakref

import numpy as np
import psutil
import pytest

pytest.importorskip("qtpy.QtWidgets", exc_type=ImportError)

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QAbstractSpinBox,
    QCheckBox,
    QComboBox,
    QPushButton,
    QScrollArea,
    QStyle,
    QStyleOptionComboBox,
    QWidget,
)

import napari_density as nd
from napari_density.layers.samples import sample_path
from napari_density.widgets import run_bar as jobs
from napari_density.widgets.controls import Fold
from napari_density.widgets.demo import open_demo
from napari_density.widgets.report_pages import ComparePage
from napari_density.widgets.workbench import precompile

pytestmark = pytest.mark.viewer
TITLES = ["Segment Image", "Cluster Points", "Resolution Report", "Compare Methods"]


def docked(viewer, title, *samples):
    for sample in samples:
        viewer.open_sample("napari-density", sample)
    dock, panel = viewer.window.add_plugin_dock_widget("napari-density", title)
    dock.parent().resizeDocks([dock], [350], Qt.Orientation.Horizontal)
    return panel


def click_on_canvas(user, viewer, world):
    camera, canvas = viewer.scene.camera, viewer.window._qt_viewer.canvas.native
    y, x = (np.array(world) - camera.center[-2:]) * camera.zoom
    user.click(canvas, (canvas.width() / 2 + x, canvas.height() / 2 + y))


@pytest.mark.parametrize(("title", "task"), [(TITLES[0], "segment"), (TITLES[1], "cluster")])
def test_a_dock_runs_its_task_in_the_background_as_it_opens(window, user, title, task):
    precompile.cache_clear()
    docked(window, title)
    assert precompile.cache_info().currsize == 1
    job = precompile(task)
    user.until(lambda: not job.is_alive())
    assert (job.error, precompile.cache_info().currsize, len(window.layers)) == (None, 1, 0)
    assert job.answer > 0


def test_every_widget_fits_a_narrow_dock_in_both_themes_with_a_tooltip_on_each_control(
    window, user
):
    for title in TITLES[:2]:
        panel = docked(window, title, "nuclei_3d" if title == TITLES[0] else "tracks")
        for part in panel.findChildren(QWidget):
            if isinstance(fold := getattr(part, "_magic_widget", None), Fold):
                fold.set_open(True)
        panel.open_page(ComparePage)
        for window.theme in ("light", "dark"):
            for index in range(panel.tabs.count()):
                panel.tabs.setCurrentIndex(index)
                user.until(lambda: True)
                for area in panel.findChildren(QScrollArea):
                    assert area.widget().minimumSizeHint().width() < 320, (title, area)
            assert panel.parent().width() <= 350
            assert panel.window().height() <= 730
            assert not panel.bar.run.native.visibleRegion().isEmpty()
        for kind in (QAbstractSpinBox, QCheckBox, QComboBox, QPushButton):
            for control in panel.findChildren(kind):
                assert control.toolTip() or control.parent().toolTip(), (title, control)
        window.window.remove_dock_widget(panel)
        window.layers.clear()


@pytest.mark.parametrize(("title", "sample"), [(TITLES[0], "nuclei_2d"), (TITLES[1], "rings")])
def test_a_row_leads_to_its_cluster_and_a_cluster_to_its_row(title, sample, window, user):
    panel = docked(window, title, sample)
    source = window.layers[-1]
    source.translate, source.rotate = (40, -15), 30
    user.press(panel)
    user.tab(panel, "Table")
    view, result = panel.table.view, panel.session.outcome.result
    user.click(view.viewport(), (10, view.rowViewportPosition(1) + 5))
    centre = result.table.filter(regex="^cent").iloc[1].to_numpy() / source.scale
    np.testing.assert_allclose(window.scene.camera.center[-2:], source.data_to_world(centre))
    window.reset_view()
    if sample == "rings":
        inside = source.data[result.labels == 1][0]
    else:
        inside = np.median(np.argwhere(result.labels == 1), axis=0)
    click_on_canvas(user, window, source.data_to_world(inside))
    user.until(lambda: view.currentIndex().row() == 0)


def test_closing_the_widget_or_the_viewer_in_the_middle_of_a_run_does_no_harm(window, user, gate):
    panel = docked(window, TITLES[0], "nuclei_2d")
    user.click(panel.bar.run)
    user.until(lambda: gate.reached.acquire(blocking=False))
    user.click(panel.parent().title.close_button)
    assert not panel.bar.busy
    panel = docked(window, TITLES[0])
    user.click(panel.bar.run)
    user.until(lambda: gate.reached.acquire(blocking=False))
    window.close()
    user.until(lambda: True)
    gate.opened.set()
    user.until(lambda: not any(isinstance(t, jobs.Job) for t in threading.enumerate()))
    assert not window.layers


def test_hidden_noise_leaves_the_canvas(window, user):
    rng = np.random.default_rng(0)
    window.add_points(np.r_[rng.normal(50, 1, (50, 2)), rng.uniform(0, 100, (400, 2))], size=1)
    panel = docked(window, TITLES[1])
    panel.methods.form.set_values({"eps": 1, "min_samples": 8})
    user.press(panel)

    def lit():
        return np.count_nonzero(window.screenshot(flash=False)[..., :3].max(axis=-1) > 20)

    everything = lit()
    user.click(panel.hide_noise)
    assert 0 < lit() < everything / 4
    user.press(panel)
    assert 0 < lit() < everything / 4
    user.click(panel.hide_noise)
    assert lit() == pytest.approx(everything, rel=0.1)


def test_two_hundred_runs_leave_memory_flat(window, user):
    window.add_image(nd.read_image(sample_path("nuclei_2d")).data[:64, :64])
    panel, results, memory = docked(window, TITLES[0]), [], []
    panel.options.set_values({"diameter": 26})
    panel.window().hide()  # drawing without a graphics card would take minutes
    for run in range(200):
        panel.run()
        user.wait(panel)
        results.append(weakref.ref(panel.session.outcome.result))
        if run in (49, 199):
            gc.collect()
            memory.append(psutil.Process().memory_info().rss)
    assert len(window.layers) == 2
    assert sum(result() is not None for result in results) == 1
    assert memory[1] - memory[0] < 20 * 2**20


@pytest.mark.parametrize(
    ("entry", "sample", "title", "page"),
    [
        (TITLES[2], "nuclei_2d", TITLES[0], "resolution"),
        (TITLES[3], "rings", TITLES[1], "comparison"),
    ],
)
def test_a_reports_menu_entry_opens_it_in_the_main_dock(entry, sample, title, page, window, user):
    window.open_sample("napari-density", sample)
    docks = window.window.dock_widgets
    for _ in range(2):  # the second time, the main dock is open already
        window.window.add_plugin_dock_widget("napari-density", entry)
        user.until(lambda: list(docks) == [f"{title} (napari-density)"])
        (main,) = docks.values()
        user.until(getattr(main, page).isVisible)
        user.tab(main, "Set up")


def test_the_longest_thing_to_find_fits_its_box(window, user):
    window.open_sample("napari-density", "colour")
    field = window.window.add_plugin_dock_widget("napari-density", TITLES[0])[1].options.fields[
        "find"
    ]
    field.value = "pixels"
    box, option = field.native, QStyleOptionComboBox()
    user.until(box.isVisible)
    box.initStyleOption(option)
    parts = QStyle.ComplexControl.CC_ComboBox, option, QStyle.SubControl.SC_ComboBoxEditField, box
    room = box.style().subControlRect(*parts).width()
    assert box.fontMetrics().horizontalAdvance(box.currentText()) < room


def test_the_demo_opens_a_sample_with_its_widget_ready_to_run(window, user):
    window.close()
    viewer = open_demo("rings", block=False)
    try:
        (panel,) = viewer.window.dock_widgets.values()
        assert "clusters" in user.press(panel)
    finally:
        viewer.close()


def test_real_images_and_localisations_work_from_the_widgets(window, user, reference_data):
    from imageio.v3 import imread
    from scores import object_f1

    folder = reference_data / "nuclei" / "fluorescence"
    panel, scores = docked(window, TITLES[0]), []
    for path in sorted((folder / "images").iterdir())[::35]:
        window.layers.clear()
        window.open(path, plugin="napari")
        user.press(panel)
        scores.append(object_f1(imread(folder / "truth" / path.name), window.layers[-1].data))
    assert np.mean(scores) > 0.8

    window.layers.clear()
    panel, path = docked(window, TITLES[1]), reference_data / "localisations" / "fgfr1_real.csv"
    user.picks(path)
    user.press(panel, panel.importer)
    user.press(panel, user.dialog(panel).confirm)
    user.press(panel)
    np.testing.assert_array_equal(window.layers[-1].features["label"], nd.cluster(path).labels)
