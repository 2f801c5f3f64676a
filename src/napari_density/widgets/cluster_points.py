"""The Cluster Points widget."""

from pathlib import Path
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image, Layer, Points, Shapes, Tracks
from qtpy.QtWidgets import QCheckBox

from napari_density.layers.appearance import LayerData
from napari_density.layers.importing import IMPORTED, point_layers
from napari_density.layers.output_layers import output_layers
from napari_density.layers.point_source import PointSource
from napari_density.layers.regions import show_as_numbered_outlines
from napari_density.model.point_result import PointResult
from napari_density.points.files import TABLE_SUFFIXES, inspect_table
from napari_density.widgets.controls.dialogs import ask_file
from napari_density.widgets.controls.layout import button, page, tip
from napari_density.widgets.import_dialog import ImportDialog
from napari_density.widgets.workbench import Workbench
from napari_density.widgets.workbench.last_run import LastRun
from napari_density.widgets.workbench.point_setup import PointSetup
from napari_density.widgets.workbench.point_tabs import CellsTab, CurvesTab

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
        self.filters = self.setup.options.fields["filters"]
        self._filter_tab = page(self.filters)
        self.tabs.insertTab(1, self._filter_tab, "Filter")
        self.tabs.setTabToolTip(1, "Keep only the rows within ranges, such as of precision.")
        self.filters.show()
        self.cells, self.curves = CellsTab(), CurvesTab(self)
        self.add_tab(self.cells, "Cells", "The figures for each region.")
        self.add_tab(self.curves, "Curves", "Dwell times and pair correlation.")
        self.tabs.setStyleSheet("QTabBar::tab {padding: 3px 4px}")  # so that all seven fit
        self.setup.changed.connect(self._offer_filters)
        self.outcome_changed.connect(self._offer_tabs)
        self._offer_filters()
        self._offer_tabs(None)

    def _offer_filters(self) -> None:
        held = self.filters.count
        place = self.tabs.indexOf(self._filter_tab)
        self.tabs.setTabVisible(place, bool(held or self.filters.names.values))
        self.tabs.setTabText(place, "Filter •" if held else "Filter")

    def _offer_tabs(self, outcome: LastRun | None) -> None:
        result = outcome.result if outcome and isinstance(outcome.result, PointResult) else None
        for tab in (self.cells, self.curves):
            self.tabs.setTabVisible(self.tabs.indexOf(tab), tab.show_result(result))

    def _show(self, outcome: LastRun, layers: list[LayerData]) -> None:
        self._show_rendering(outcome)
        super()._show(outcome, layers)
        if isinstance(outcome.layer, Points):
            outcome.layer.visible = False  # or hidden noise would show through from it
        if isinstance(shapes := self.picker.region.value, Shapes):
            show_as_numbered_outlines(shapes)

    def _show_rendering(self, outcome: LastRun) -> None:
        """The rendered image goes right above the points that it shows, so under any result."""
        made = outcome.source.rendering if isinstance(outcome.source, PointSource) else None
        if made is None or outcome.layer not in self.viewer.layers:
            return
        output, layers = output_layers(outcome.layer, "rendering"), self.viewer.layers
        is_new = not output.layers(self.viewer)
        output.show(self.viewer, [made])
        if is_new:
            layers.move(len(layers) - 1, layers.index(outcome.layer) + 1)
            self.viewer.canvas.overlays.scale_bar.visible = True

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
        self.picker.region.value = None  # it was drawn on another recording
        self.viewer.dims.ndisplay = min(layer.ndim, 3)  # a plane of a 3-D cloud is all but empty
        if layer.ndim == 3 and not any(isinstance(each, Image) for each in self.viewer.layers):
            # A region is drawn in the 2-D view, which must then show all depths at once.
            dims = self.viewer.dims
            depth = dims.range[-3].stop - dims.range[-3].start
            dims.thickness = (*dims.thickness[:-3], 2 * depth, *dims.thickness[-2:])
        self.viewer.reset_view()
        self.bar.say(" ".join([f"Imported {len(table):,} points. Press Run.", *table.notes]))
