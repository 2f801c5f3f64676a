"""A napari window on a sample. Importing this module loads neither napari nor Qt."""

import os
import subprocess
import sys
from typing import Any

from napari_density.layers.samples import SAMPLES, sample_layers

_PROBE_SECONDS = 60
_NO_BINDING = 3
_PROBE = f"""
import sys
try:
    import qtpy
except ImportError:
    from importlib.util import find_spec
    sys.exit(1 if any(map(find_spec, ["PyQt6", "PySide6", "PyQt5"])) else {_NO_BINDING})
from qtpy.QtGui import QOpenGLContext
from qtpy.QtWidgets import QApplication
application = QApplication([])
sys.exit(not QOpenGLContext().create())
"""


def why_no_window() -> str | None:
    """Why napari cannot open a window here, or None if it can.

    Qt aborts the process where its libraries or the display are missing, so another one tries.
    """
    displays = ("DISPLAY", "WAYLAND_DISPLAY")
    unseen = os.environ.get("QT_QPA_PLATFORM") in ("offscreen", "minimal")
    if unseen or (sys.platform == "linux" and not any(map(os.environ.get, displays))):
        return "There is no display."
    try:
        probe = [sys.executable, "-c", _PROBE]
        status = subprocess.run(probe, capture_output=True, timeout=_PROBE_SECONDS).returncode
    except subprocess.TimeoutExpired:
        return "The display does not answer."
    if status == _NO_BINDING:
        return "No Qt binding is installed; napari-density[qt] brings one."
    return "Qt cannot use the display, or lacks its system libraries or OpenGL." if status else None


def open_demo(sample: str = "nuclei_2d", *, block: bool = True) -> Any:
    """Open a viewer on one of `SAMPLES` with its widget docked, and with `block` wait for it."""
    import napari
    from napari.qt import get_qapp

    viewer = napari.Viewer()
    for layer in sample_layers(sample):
        viewer.add_layer(napari.layers.Layer.create(*layer))
    widget = "Cluster Points" if SAMPLES[sample].endswith(".csv") else "Segment Image"
    panel = viewer.window.add_plugin_dock_widget("napari-density", widget)[1]
    panel.bar.say("Press Run.")
    get_qapp().processEvents()  # the canvas must have its size before it is filled
    viewer.reset_view()
    if block:
        napari.run()
    return viewer
