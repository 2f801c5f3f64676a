"""Take the manual's screenshots and figures: xvfb-run -a python docs/make_screenshots.py"""

import shutil
import sys
import tempfile
import time
from pathlib import Path
from runpy import run_path
from unittest.mock import patch

import napari
import numpy as np
import tifffile
from napari.qt import get_qapp
from PIL import Image
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QFileDialog
from skimage import data

from napari_density.cli import main
from napari_density.layers.examples import Examples
from napari_density.layers.samples import sample_path
from napari_density.points.files import inspect_table
from napari_density.widgets.demo import open_demo
from napari_density.widgets.import_dialog import ImportDialog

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


def drag(viewer, *places):
    """Press the mouse at the first of these (y, x) in the world, and let go at the last."""
    canvas, camera = viewer.window._qt_viewer.canvas.native, viewer.scene.camera
    middle = np.array([canvas.height(), canvas.width()]) / 2
    pixels = middle + (np.array(places) - camera.center[-2:]) * camera.zoom
    points = [QPoint(round(x), round(y)) for y, x in pixels]
    QTest.mousePress(canvas, Qt.MouseButton.LeftButton, pos=points[0])
    for point in points[1:]:
        QTest.mouseMove(canvas, point, 20)
        get_qapp().processEvents()
    QTest.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=points[-1], delay=20)


def click(panel, button):
    QTest.mouseClick(button.native, Qt.MouseButton.LeftButton)
    settle(panel)


def correcting():
    viewer, panel = opened("nuclei_2d")
    image, tab = viewer.layers.pop().data, panel.correcting
    with tempfile.TemporaryDirectory() as folder:
        for number, well in enumerate(["B02", "B03", "B04", "C02", "C03", "C04"]):
            own = np.rot90(image, number)
            own = np.minimum(own, np.quantile(own, 0.97)).astype("u2") if well == "B04" else own
            tifffile.imwrite(f"{folder}/{well}.tif", own)
        main(["segment", folder, "-o", f"{folder}/results", "-q"])
        panel.tabs.setCurrentWidget(tab)
        with patch.object(QFileDialog, "getExistingDirectory", return_value=f"{folder}/results"):
            click(panel, tab.open)
        click(panel, tab.tools.buttons["Delete"])
        y, x = panel.session.outcome.result.table.iloc[12][["centroid_y", "centroid_x"]]
        drag(viewer, (y, x))
        settle(panel)
        click(panel, tab.tools.buttons["Draw"])
        turn = np.linspace(0, 2 * np.pi, 20)
        drag(viewer, *zip(y + 12 * np.sin(turn), x + 12 * np.cos(turn), strict=True))
        settle(panel)
        save_canvas_and_dock(viewer, panel, "correct")


def tracking():
    movie = run_path(str(FOLDER.parents[1] / "benchmarks" / "workloads.py"))["movie"]
    viewer, panel = opened("nuclei_2d")
    viewer.layers.clear()
    viewer.add_image(movie(0)[0], name="movie", axis_labels=("t", "y", "x"))
    QTest.mouseClick(
        panel.options.fields["track"].native, Qt.MouseButton.LeftButton, pos=QPoint(8, 8)
    )
    click(panel, panel.bar.run)
    viewer.dims.set_point(0, 30)
    viewer.reset_view()
    daughters = panel.session.outcome.result.table.query("frame == 30 and parent_track > 0")
    drag(viewer, daughters[["centroid_y", "centroid_x"]].iloc[2])
    save_canvas_and_dock(viewer, panel, "tracking")


def localisations():
    viewer, panel = opened("localisations")
    path = sample_path("localisations")
    dialog = ImportDialog(panel, path, inspect_table(path))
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
    for scene in (nuclei, pixels, teaching, correcting, tracking, localisations, tracks, figures):
        if scene.__name__ in sys.argv[1:] or not sys.argv[1:]:
            scene()
