"""A user to click and type, and viewers with and without a window.

Tests on a `model` need Qt but no display. Tests on a `window` carry the `viewer` marker.
"""

import os
import sys
import threading
import time
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from napari_density.widgets.demo import why_no_window

_why_no_window = cache(why_no_window)
_PATIENCE = 300  # seconds; a first run compiles


def pytest_runtest_setup(item):
    if item.get_closest_marker("viewer") and _why_no_window():
        pytest.skip(_why_no_window())


@pytest.fixture(scope="session")
def qapp():
    if _why_no_window():
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
    from napari.qt import get_qapp

    return get_qapp()


class User:
    """Real mouse and key events, and answers to file dialogs."""

    def __init__(self, application, monkeypatch):
        from qtpy.QtCore import QEvent, QPoint, Qt
        from qtpy.QtTest import QTest
        from qtpy.QtWidgets import QFileDialog

        self.application, self._patch = application, monkeypatch.setattr
        self._test, self._dialog, self._point, self._qt = QTest, QFileDialog, QPoint, Qt
        self._deletion = QEvent.Type.DeferredDelete

    def until(self, condition):
        end = time.monotonic() + _PATIENCE
        while True:
            self.application.processEvents()
            self.application.sendPostedEvents(None, self._deletion)
            if condition():
                return
            assert time.monotonic() < end, "waited in vain"
            time.sleep(0.002)

    def wait(self, panel):
        """Until the widget is idle; gives the latest message under Run, or else the summary."""
        preview = getattr(panel, "preview", None)
        self.until(lambda: not panel.bar.busy and not (preview and preview.pending))
        return panel.bar.status.message or panel.bar.status.toPlainText()

    def reach(self, control):
        """The Qt widget of a control, once the folds around it have been opened."""
        from napari_density.widgets.controls import Fold, to_qt

        around = widget = to_qt(control)
        while not widget.isVisible() and (around := around.parentWidget()):
            fold = getattr(around, "_magic_widget", None)
            if isinstance(fold, Fold) and fold.content.native.isHidden():
                self.click(fold.toggle)
        assert widget.isVisible()
        return widget

    def click(self, widget, at=None):
        self.application.processEvents()
        widget = self.reach(widget)
        assert widget.isEnabled()
        x, y = at or (8, widget.height() // 2)
        self._test.mouseClick(
            widget, self._qt.MouseButton.LeftButton, pos=self._point(int(x), int(y))
        )

    def press(self, panel, button=None):
        self.click(panel.bar.run if button is None else button)
        return self.wait(panel)

    def type(self, field, text):
        field = self.reach(getattr(field, "box", field))
        field.selectAll()
        self._test.keyClick(field, self._qt.Key.Key_Delete)
        self._test.keyClicks(field, str(text))

    def tick(self, ticks, values):
        for (_, value), tick in zip(ticks.offered, ticks, strict=True):
            tick.value = value in values

    def tab(self, panel, title):
        tabs = panel.tabs.tabBar()
        index = [tabs.tabText(i) for i in range(tabs.count())].index(title)
        centre = tabs.tabRect(index).center()
        self.click(tabs, (centre.x(), centre.y()))

    def drag(self, viewer, *places, modifiers=()):
        """From the first of these places in the world to the last. One place is a click."""
        if not hasattr(viewer, "window"):
            return self._drag_unseen(viewer, places, modifiers)
        canvas, camera = viewer.window._qt_viewer.canvas.native, viewer.scene.camera
        middle = np.array([canvas.height(), canvas.width()]) / 2
        pixels = middle + (np.array(places) - camera.center[-2:]) * camera.zoom
        first, *others = points = [self._point(round(x), round(y)) for y, x in pixels]
        self._test.mousePress(canvas, self._qt.MouseButton.LeftButton, pos=first)
        for point in others:
            self._test.mouseMove(canvas, point, 20)
            self.application.processEvents()
        self._test.mouseRelease(canvas, self._qt.MouseButton.LeftButton, pos=points[-1], delay=20)
        return None

    def _drag_unseen(self, model, places, modifiers):
        event = SimpleNamespace(button=1, dims_displayed=list(model.dims.displayed))
        event.view_direction, event.modifiers = None, modifiers
        steps = [call(model, event) for call in model.mouse_drag_callbacks if "relay" in str(call)]
        kinds = ["press", *["move"] * (len(places) - 1), "release"]
        for kind, place in zip(kinds, [*places, places[-1]], strict=True):
            event.type, event.position, event.pos = f"mouse_{kind}", tuple(place), place[-2:]
            for each in steps:
                next(each, None)

    def dialog(self, panel):
        """The one that is open."""
        from qtpy.QtWidgets import QDialog

        return next(each for each in panel.findChildren(QDialog) if each.isVisible())

    def picks(self, path):
        self._patch(self._dialog, "getOpenFileName", lambda *_: (str(path), ""))
        self._patch(self._dialog, "getSaveFileName", lambda *_: (str(path), ""))
        self._patch(self._dialog, "getExistingDirectory", lambda *_: str(path))


@pytest.fixture
def user(qapp, monkeypatch):
    """An exception in a Qt slot or on a thread fails the test."""
    from napari_density.widgets.run_bar import stop_all

    raised = []
    monkeypatch.setattr(sys, "excepthook", lambda _, error, __: raised.append(error))
    monkeypatch.setattr(threading, "excepthook", lambda event: raised.append(event.exc_value))
    yield User(qapp, monkeypatch)
    stop_all()
    qapp.processEvents()
    if raised:
        raise raised[0]


@pytest.fixture
def model():
    from napari.components import ViewerModel

    return ViewerModel()


@pytest.fixture
def opened(model, user):
    """Opens a widget on `model`, after any samples."""
    from napari.layers import Layer

    from napari_density.layers.samples import sample_layers

    panels = []

    def open_widget(kind, *samples):
        for made in (layer for sample in samples for layer in sample_layers(sample)):
            model.add_layer(Layer.create(*made))
        panels.append(kind(model))
        panels[-1].resize(350, 640)
        panels[-1].show()
        return panels[-1]

    yield open_widget
    for panel in panels:
        panel.close()
        panel.deleteLater()
    user.until(lambda: True)


@pytest.fixture
def window(user, tmp_path, monkeypatch):
    """A real viewer that fills a laptop's screen, with settings of its own."""
    import napari
    from napari.settings import NapariSettings

    monkeypatch.setattr("napari.settings._SETTINGS", NapariSettings(config_path=None))
    viewer = napari.Viewer()
    viewer.window.resize(1366, 730)
    yield viewer
    if hasattr(viewer.window, "_qt_window"):
        viewer.close()
    user.until(lambda: True)


@pytest.fixture
def gate(monkeypatch):
    """Holds each run at its end, deaf to Cancel as a compiler is, until `opened` is set."""
    from napari_density.layers import session

    real = session.run_and_draw

    class Gate:
        reached, opened = threading.Semaphore(0), threading.Event()

    def held(*arguments, **keywords):
        try:
            return real(*arguments, **keywords)
        finally:
            Gate.reached.release()
            Gate.opened.wait()

    monkeypatch.setattr(session, "run_and_draw", held)
    yield Gate
    Gate.opened.set()
