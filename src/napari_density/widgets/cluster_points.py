"""The Cluster Points widget, with its dialog for importing and its tabs Cells and Curves."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
from napari.components import ViewerModel
from napari.layers import Image, Layer, Points, Tracks
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QDialog, QScrollArea, QWidget

from napari_density.io.figures import Theme
from napari_density.layers.appearance import LayerData
from napari_density.layers.reader import IMPORTED, import_points
from napari_density.layers.setup import PointSetup
from napari_density.model.errors import InputError
from napari_density.model.point_result import Dwell, PointResult
from napari_density.model.point_table import ROLES
from napari_density.model.units import format_length
from napari_density.points.figures import plot_survival
from napari_density.points.files import TABLE_SUFFIXES, inspect_table
from napari_density.reports.pairs import PairReport
from napari_density.widgets.controls import (
    Group,
    Row,
    ask_file,
    button,
    column,
    page,
    plain,
    row,
    switch,
)
from napari_density.widgets.fields import Choice, Number
from napari_density.widgets.panel import Panel, Plot
from napari_density.widgets.picker import SourcePicker
from napari_density.widgets.table_view import FrameView
from napari_density.widgets.workbench import Workbench

_TABLES = f"Tables ({' '.join('*' + suffix for suffix in TABLE_SUFFIXES)});;All files (*)"
_PIXEL_HELP = "For coordinates in camera pixels: a pixel's size in the unit, or else in nm."
_MOST_SIDE_BY_SIDE = 6


class ClusterPoints(Workbench[PointSetup]):
    """Find the clusters in a Points or Tracks layer."""

    title = "Cluster Points"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(SourcePicker(napari_viewer, (Points, Tracks), "Points"), PointSetup)
        self.dialog: ImportDialog | None = None
        self.importer = button("Import…", "Read localisations, tracks or any points.", self._ask)
        self.picker.first_row.append(self.importer)
        self.bar.busy_changed.connect(self.importer.native.setDisabled)
        self.rescale = button("Rescale", "Adapt the counts to this many rows.", self.setup.rescale)
        self.banner[1].insert(0, self.rescale)
        self.more.content.insert(0, self.methods.more)
        self.hide_noise = switch("Hide noise", "Hide the points that belong to no cluster.")
        self.bar.switches.append(self.hide_noise)
        self.hide_noise.changed.connect(self.table.hide_noise)
        self.hide_noise.changed.connect(self.preview.hide_noise)
        self.filters = self.options.fields["filters"]
        self.options.more.remove(self.options.rows["filters"])
        self._filter_tab = page(self.options.rows["filters"])
        self.cells, self.curves = CellsTab(), CurvesTab(self)
        self.widths = Group(across=True)
        self._widths_row = Row("Stable at", self.widths, "The widths at which clusters are stable.")
        self.options.append(self._widths_row)
        self.picker.picked.connect(self._offer_columns)
        self.session.outcome_changed.connect(self._offer_tabs)
        self.lay_out(
            self.methods,
            (self.cells, "Cells", "The figures for each region."),
            (self.curves, "Curves", "Dwell times and pair correlation."),
        )
        self.tabs.insertTab(1, self._filter_tab, "Filter")
        self.tabs.setTabToolTip(1, "Keep only the rows within ranges, such as of precision.")
        self._offer_tabs()

    def refresh(self) -> None:
        super().refresh()
        self.rescale.visible = bool(self.setup.loaded and self.setup.loaded.may_rescale)
        is_picked = self.session.outcome and self.session.outcome.layer is self.setup.picked.layer
        self._widths_row.visible = bool(is_picked and len(self.widths))
        held = bool(self.setup.held.filters)
        self.show_tab(self._filter_tab, held or len(self.filters.names) > 0)
        self.tabs.setTabText(self.tabs.indexOf(self._filter_tab), "Filter" + " •" * held)

    def _offer_columns(self) -> None:
        if source := self.setup.source:
            for name in ("filters", "feature_scales"):
                self.options.fields[name].offer(source.features)
            self.refresh()

    def _offer_tabs(self) -> None:
        result = self.session.outcome and self.session.outcome.result
        result = result if isinstance(result, PointResult) else None
        for tab in (self.cells, self.curves):
            self.show_tab(tab, tab.show_result(result))
        self.widths.clear()
        for width in result.stable_diameters if result else ():
            text = format_length(width, result.settings.unit if result else None)
            self.widths.append(button(text, "Run at this Diameter.", partial(self._run_at, width)))
        self.refresh()

    def _run_at(self, diameter: float) -> None:
        if not self.bar.busy:
            self.setup.edit(self.setup.options_kind, {"diameter": diameter})
            self.run()

    def _ask(self) -> None:
        if path := ask_file(self, "Import points", _TABLES):
            self.start(lambda: inspect_table(path), lambda found: self._confirm(path, found))

    def _confirm(self, path: Path, preview: Any) -> None:
        if self.dialog is None:
            self.dialog = ImportDialog(self)
            self.dialog.confirmed.connect(self._import)
        self.dialog.ask(path, preview)

    def _import(self, path: Path, reading: dict[str, Any]) -> None:
        self.start(lambda: import_points(path, **reading), self._add)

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


class ImportDialog(QDialog):
    """The first rows of a file, and the column that each role is taken from."""

    confirmed = Signal(object, object)
    """The path, and the keywords of `read_points` for whatever the user changed."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self._path, self._guesses = Path(), dict[str, Any]()
        self.head, self.problem = FrameView("The first rows of the file."), plain()
        self.roles = {role: Choice() for role in ROLES}
        self.unit, self.pixel_size = Choice(), Number("The pixel size", "not needed")
        self.z_step, left, right = Number("The z step", "not needed"), Group(), Group()
        for role, choice in self.roles.items():
            rows, title = (left, role) if role in "xyz" else (right, role.capitalize())
            rows.append(Row(title, choice, f"The column that holds {ROLES[role]}."))
        left.append(Row("Unit", self.unit, "That of the coordinates. A file's own is converted."))
        left.append(Row("Pixel size", self.pixel_size, _PIXEL_HELP))
        right.append(Row("Z step", self.z_step, "For a z that counts planes: their distance."))
        self.confirm = button("  Import  ", "Add the points as a layer.", self._confirm)
        self.confirm.native.setDefault(True)
        cancel = button("  Cancel  ", "Import nothing.", self.reject)
        foot = row(self.problem, cancel, self.confirm, grow=self.problem)
        column(self.head, row(left, right), foot, into=self, grow=self.head)
        self.resize(620, 420)

    def ask(self, path: Path, preview: Any) -> None:
        self._path = path
        self._guesses = {role: preview.guesses[role] or "" for role in ROLES}
        self.setWindowTitle(f"Import {path.name}")
        self.head.show_frame(preview.head)
        for role, choice in self.roles.items():
            choice.offer([("None", ""), *((name, name) for name in preview.columns)])
            choice.select(self._guesses[role])
        own_unit = f"{preview.unit} (from the file)" if preview.unit else "Not given"
        self.unit.offer([(own_unit, None), *((u, u) for u in ("nm", "µm") if u != preview.unit)])
        self.unit.value = "nm" if preview.unit == "m" else None  # as MINFLUX writes them
        self.pixel_size.value = self.z_step.value = None
        found = self._guesses["x"] and self._guesses["y"]
        self.problem.value = "" if found else "No x and y were recognised. Pick them."
        self.open()

    def _confirm(self) -> None:
        picked = {role: choice.value for role, choice in self.roles.items()}
        try:
            if not picked["x"] or not picked["y"]:
                raise InputError("Pick the columns of x and y.")
            lengths = {"unit": self.unit.value, "pixel_size": self.pixel_size.value}
            lengths["z_step"] = self.z_step.value
        except InputError as error:
            self.problem.value = str(error)
            return
        reading = {role: name for role, name in picked.items() if name != self._guesses[role]}
        reading |= {name: value for name, value in lengths.items() if value is not None}
        self.accept()
        self.confirmed.emit(self._path, reading)


class CellsTab(QWidget):
    """The table of regions. A few cells stand side by side, which suits a narrow dock."""

    def __init__(self) -> None:
        super().__init__()
        self.view = FrameView("Each shape or label of the Region layer is one region.")
        column(self.view, plain("Export these figures under Table."), into=self)

    def show_result(self, result: PointResult | None) -> bool:
        """Whether there is anything to show."""
        if result is None or result.regions is None:
            return False
        regions, units = result.regions, result.units
        if units.get("area") == "nm²" and "area" in regions:  # a cell is µm wide
            per_area = regions["clusters_per_area"] * 1e6
            regions = regions.assign(area=regions["area"] / 1e6, clusters_per_area=per_area)
            units |= {"area": "µm²", "clusters_per_area": "1/µm²"}
        if len(regions) > _MOST_SIDE_BY_SIDE:
            self.view.show_frame(regions, units)
            return True
        names = regions.columns.drop("region")
        titles = [n.replace("_", " ") + (f" ({units[n]})" if n in units else "") for n in names]
        cells = {
            f"region {number}": pd.Series([regions[name].iloc[row] for name in names], dtype=object)
            for row, number in enumerate(regions["region"])
        }
        self.view.show_frame(pd.DataFrame({"": titles, **cells}))
        return True


@dataclass(frozen=True)
class _Survival:
    panels: ClassVar[int] = 2  # one plot, and room for its legend
    dwell: Dwell

    def figure(self, theme: Theme | None = None, figure: Any = None) -> Any:
        return plot_survival(self.dwell, theme or Theme(), figure)


class CurvesTab(QScrollArea):
    """The survival curve of visits, and the pair correlation."""

    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self.survival, self.pairs = Plot(panel, "survival"), Plot(panel, "pair_correlation")
        self.verdict = plain()
        above = self.survival, self.survival.save, self.verdict
        page(*above, self.pairs, self.pairs.save, into=self, grow=self.pairs)

    def show_result(self, result: PointResult | None) -> bool:
        """Whether there is anything to show."""
        survival = _Survival(result.dwell) if result and result.dwell else None
        pairs = None
        if result and result.pair_correlation is not None:
            pairs = PairReport(result.pair_correlation, result.settings.unit)
        self.verdict.value = pairs.summary if pairs else ""
        for plot, report in ((self.survival, survival), (self.pairs, pairs)):
            plot.show_report(report)
            plot.setVisible(report is not None)
            plot.save.visible = report is not None
        return bool(survival or pairs)
