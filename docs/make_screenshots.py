"""Take the manual's screenshots and figures: xvfb-run -a python docs/make_screenshots.py"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import napari
import tifffile
from napari.qt import get_qapp
from PIL import Image
from qtpy.QtCore import Qt
from skimage import data

from napari_density.cli import main
from napari_density.layers.examples import Examples
from napari_density.layers.samples import sample_path
from napari_density.points.files import inspect_table
from napari_density.widgets.cluster_points import ImportDialog
from napari_density.widgets.demo import open_demo

FOLDER = Path(__file__).parent / "images"
WINDOW, DOCK = (1240, 690), 360


def settle(panel=None):
    """Let the widget finish, and the window draw."""
    end = time.monotonic() + 0.7
    while time.monotonic() < end or (panel and panel.bar.busy):
        get_qapp().processEvents()
        time.sleep(0.01)


def save(widget, name, skip=0):
    settle()
    path = FOLDER / f"{name}.png"
    widget.grab().save(str(path))
    with Image.open(path) as shot:
        shot = shot.convert("RGB").crop((skip, 0, *shot.size))
    shot.quantize(256, Image.Quantize.MAXCOVERAGE, 3, dither=Image.Dither.NONE).save(
        path, optimize=True
    )


def opened(sample):
    viewer = open_demo(sample, block=False)
    (panel,) = viewer.window.dock_widgets.values()
    viewer.window.resize(*WINDOW)
    settle()
    panel.window().resizeDocks([panel.parent()], [DOCK], Qt.Orientation.Horizontal)
    settle()
    viewer.reset_view()
    return viewer, panel


def run(panel):
    panel.run()
    settle(panel)


def save_canvas_and_dock(viewer, panel, name):
    settle()
    left = panel.window().centralWidget().x()
    save(panel.window(), name, skip=left)
    viewer.close()


def nuclei():
    viewer, panel = opened("nuclei_2d")
    run(panel)
    save(panel.window(), "segment")
    panel.tabs.setCurrentWidget(panel.files)
    panel.files.inputs.line_edit.value = "plate"
    panel.files.output.line_edit.value = "results"
    save(panel.parent(), "files")
    panel.tabs.setCurrentWidget(panel.table)
    panel.table.measure.value, panel.table.most.value = "touches_border", 0
    save_canvas_and_dock(viewer, panel, "table")


def pixels():
    viewer, panel = opened("colour")
    viewer.layers.clear()
    viewer.add_image(data.immunohistochemistry(), name="colon")
    panel.options.set_values({"find": "pixels"})
    run(panel)
    viewer.reset_view()
    save_canvas_and_dock(viewer, panel, "pixels")


def teaching():
    viewer, panel = opened("bacteria")
    run(panel)
    left = panel.window().centralWidget().x()
    save(panel.window(), "teach-before", skip=left)
    panel.tabs.setCurrentWidget(panel.teaching)
    panel.teaching.add_box.native.click()
    examples = Examples.of(viewer, panel.picker.layer)
    examples.boxes.add_rectangles([[110, 100], [110, 220], [230, 220], [230, 100]])
    truth = tifffile.imread(sample_path("bacteria").with_name("bacteria_labels.tif"))
    examples.labels.data = (truth * examples.mask()).astype("int32")
    examples.boxes.mode = "pan_zoom"
    panel.teaching.teach.native.click()
    settle(panel)
    save_canvas_and_dock(viewer, panel, "teach-after")


def localisations():
    viewer, panel = opened("localisations")
    dialog, path = ImportDialog(panel), sample_path("localisations")
    dialog.ask(path, inspect_table(path))
    save(dialog, "import")
    dialog.reject()
    run(panel)
    save_canvas_and_dock(viewer, panel, "localisations")


def tracks():
    viewer, panel = opened("tracks")
    panel.options.set_values({"frame_interval": 0.05})
    run(panel)
    panel.hide_noise.value = True
    panel.tabs.setCurrentWidget(panel.table)
    panel.table.which.value = "Visits of tracks"
    save_canvas_and_dock(viewer, panel, "tracks")


def figures():
    """What the commands on the manual's pages write."""
    commands = {
        "comparing": "compare rings --methods dbscan hdbscan dwgdpc --truth truth",
        "resolution": "resolution nuclei_2d --method dbscan --eps 1.6 --min-samples 30",
        "choosing-parameters": "explain localisations",
    }
    for name, line in commands.items():
        command, sample, *flags = line.split()
        with tempfile.TemporaryDirectory() as scratch:
            assert main([command, str(sample_path(sample)), "-o", scratch, "-q", *flags]) == 0
            (figure,) = Path(scratch).glob("*.png")
            shutil.copyfile(figure, FOLDER / f"{name}.png")


if __name__ == "__main__":
    napari.settings.get_settings(path=None)  # the defaults, and the user's own file left alone
    for scene in (nuclei, pixels, teaching, localisations, tracks, figures):
        if scene.__name__ in sys.argv[1:] or not sys.argv[1:]:
            scene()
