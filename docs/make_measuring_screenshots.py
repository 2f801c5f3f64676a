"""The screenshots of measuring: xvfb-run -a python docs/make_measuring_screenshots.py

That of the report needs Chromium.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import napari
import numpy as np
from make_screenshots import FOLDER, opened, run, save_canvas_and_dock, settle
from PIL import Image
from qtpy.QtCore import Qt
from scipy import ndimage

import napari_density as nd
from napari_density.widgets.cluster_features import ClusterFeatures

sys.path.append(str(Path(__file__).parents[1] / "sample_images"))
from make_markers import markers, save

GATE = "Ki-67 positive: mean_above_background_Ki67 > 120"


def segmented(channel_in_view, **options):
    viewer, panel = opened("markers")
    panel.options.set_values({"channel": 0, **options})
    run(panel)
    viewer.dims.set_current_step(0, channel_in_view)
    viewer.layers[0].reset_contrast_limits()
    return viewer, panel


def foci():
    viewer, panel = segmented(1, spots=1)
    panel.tabs.setCurrentWidget(panel.table)
    panel.table.view.sortByColumn(2, Qt.SortOrder.DescendingOrder)
    viewer.scene.camera.zoom *= 1.8
    save_canvas_and_dock(viewer, panel, "foci")


def gate():
    viewer, panel = segmented(3)
    panel.tabs.setCurrentWidget(panel.gate)
    panel.gate.column.value = "mean_above_background_Ki67"
    panel.gate.name.value = "Ki-67 positive"
    save_canvas_and_dock(viewer, panel, "gate")


def classes():
    viewer, first = segmented(2, ring=2)
    first.parent().hide()
    panel = ClusterFeatures(viewer)
    viewer.window.add_dock_widget(panel, name="Cluster Objects")
    for tick in panel.picker.columns:
        tick.value = tick.text in ("ring_ratio_p65", "mean_intensity_Ki67")
    panel.methods.choice.value = nd.DBSCAN
    panel.methods.form.set_values({"eps": 0.8, "min_samples": 2})
    panel.options.fields["scaling"].value = "standard"
    settle()
    run(panel)
    save_canvas_and_dock(viewer, panel, "classes")


def report():
    faults = {
        3: lambda image: ndimage.gaussian_filter(image, (0, 3, 3)),
        6: lambda image: np.random.default_rng(0).poisson(110, image.shape).astype(np.uint16),
        10: lambda image: np.minimum(image, 420),
    }
    with tempfile.TemporaryDirectory() as scratch:
        plate, results = Path(scratch, "plate 1"), Path(scratch, "plate 1 results")
        plate.mkdir()
        for well in range(1, 13):
            image = markers(np.random.default_rng(well))[0]
            name = f"{'BC'[(well - 1) // 6]}{(well - 1) % 6 + 2:02}.tif"
            save(plate / name, faults.get(well, np.asarray)(image))
        nd.segment_files(plate, results, channel="DAPI", spots="gH2AX", gate=GATE)
        flags = "--headless --no-sandbox --disable-gpu --disable-background-networking"
        path, page = FOLDER / "report.png", (results / "report.html").as_uri()
        size = "--window-size=1180,1020"
        subprocess.run(["chromium", *flags.split(), size, f"--screenshot={path}", page], check=True)
    with Image.open(path) as shot:
        shot.convert("RGB").quantize(256, dither=Image.Dither.NONE).save(path, optimize=True)


if __name__ == "__main__":
    napari.settings.get_settings(path=None)  # the defaults, and the user's own file left alone
    for scene in (foci, gate, classes, report):
        scene()
