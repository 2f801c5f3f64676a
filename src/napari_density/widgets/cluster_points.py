"""The Cluster Points widget."""

from pathlib import Path
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image, Layer, Points, Tracks
from qtpy.QtWidgets import QCheckBox

from napari_density.io.tables import TABLE_SUFFIXES, inspect_table
from napari_density.layers.appearance import LayerData
from napari_density.layers.importing import IMPORTED, point_layers
from napari_density.widgets.controls.dialogs import ask_file
from napari_density.widgets.controls.layout import button, tip
from napari_density.widgets.import_dialog import ImportDialog
from napari_density.widgets.workbench import Workbench
from napari_density.widgets.workbench.last_run import LastRun
from napari_density.widgets.workbench.point_setup import PointSetup

_TABLES = f"Tables ({' '.join('*' + suffix for suffix in TABLE_SUFFIXES)});;All files (*)"


class ClusterPoints(Workbench):
    """Find the clusters in a Points or Tracks layer."""

    title = "Cluster Points"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer, (Points, Tracks), "Points", PointSetup)
        self.dialog: ImportDialog | None = None
        self.importer = button(
            "Import…", "Read a file of localisations or tracks, or any table of points.", self._ask
        )
        self.picker.first_row.layout().addWidget(self.importer)
        self.hide_noise = QCheckBox("Hide noise")
        tip(self.hide_noise, "Hide the points that belong to no cluster.")
        self.bar.switches.layout().addWidget(self.hide_noise)
        self.hide_noise.toggled.connect(self.table.hide_noise)
        self.hide_noise.toggled.connect(self.preview.hide_noise)

    def _show(self, outcome: LastRun, layers: list[LayerData]) -> None:
        super()._show(outcome, layers)
        if isinstance(outcome.layer, Points):
            outcome.layer.visible = False  # or hidden noise would show through from it

    def on_busy(self, busy: bool) -> None:
        super().on_busy(busy)
        self.importer.setEnabled(not busy)

    def _ask(self) -> None:
        if path := ask_file(self, "Import points", _TABLES):
            self.bar.start(lambda: inspect_table(path), lambda found: self._confirm(path, found))

    def _confirm(self, path: Path, preview: Any) -> None:
        self.bar.say("")
        if self.dialog is None:
            self.dialog = ImportDialog(self)
            self.dialog.confirmed.connect(self._import)
        self.dialog.ask(path, preview)

    def _import(self, path: Path, reading: dict[str, Any]) -> None:
        self.bar.start(lambda: point_layers(path, **reading), self._add)

    def _add(self, layers: list[LayerData]) -> None:
        for made in layers:
            layer = self.viewer.add_layer(Layer.create(*made))
        table = layer.metadata[IMPORTED].table
        self.viewer.dims.ndisplay = min(layer.ndim, 3)  # a plane of a 3-D cloud is all but empty
        if layer.ndim == 3 and not any(isinstance(each, Image) for each in self.viewer.layers):
            # A region is drawn in the 2-D view, which must then show all depths at once.
            dims = self.viewer.dims
            depth = dims.range[-3].stop - dims.range[-3].start
            dims.thickness = (*dims.thickness[:-3], 2 * depth, *dims.thickness[-2:])
        self.viewer.reset_view()
        self.bar.say(" ".join([f"Imported {len(table):,} points. Press Run.", *table.notes]))
