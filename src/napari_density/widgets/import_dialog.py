"""The button and the dialog that import a table of any layout."""

from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import PushButton
from napari.layers import Image, Layer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog

from napari_density.layers.appearance import LayerData
from napari_density.layers.reader import IMPORTED, import_points
from napari_density.model.errors import InputError
from napari_density.model.point_table import ROLES
from napari_density.points.files import TABLE_SUFFIXES, inspect_table
from napari_density.widgets import controls
from napari_density.widgets.controls import Group, Row, button, plain, row
from napari_density.widgets.fields import Choice, Number
from napari_density.widgets.panel import Panel
from napari_density.widgets.picker import SourcePicker
from napari_density.widgets.table_view import FrameView

_TABLES = f"Tables ({' '.join('*' + suffix for suffix in TABLE_SUFFIXES)});;All files (*)"
_PIXEL_HELP = "For coordinates in camera pixels: a pixel's size in the unit, or else in nm."


def add_importer(panel: Panel) -> PushButton:
    """Put a button beside the dock's layer that reads a table as a Points layer."""

    def ask() -> None:
        if path := controls.ask_file(panel, "Import a table", _TABLES):
            panel.start(partial(inspect_table, path), partial(ImportDialog, panel, path))

    panel.picker.first_row.append(importer := panel.bar.button("Import…", "Read any table.", ask))
    return importer


def _add_table(panel: Panel, layers: list[LayerData]) -> None:
    viewer, dims = panel.viewer, panel.viewer.dims
    for made in layers:
        layer = viewer.add_layer(Layer.create(*made))
    table = layer.metadata[IMPORTED].table
    if isinstance(panel.picker, SourcePicker):
        panel.picker.region.value = None  # it was drawn on another recording
    dims.ndisplay = min(layer.ndim, 3)  # a plane of a 3-D cloud is all but empty
    if layer.ndim == 3 and not any(isinstance(each, Image) for each in viewer.layers):
        # A region is drawn in the 2-D view, which must then show all depths at once.
        depth = dims.range[-3].stop - dims.range[-3].start
        dims.thickness = (*dims.thickness[:-3], 2 * depth, *dims.thickness[-2:])
    viewer.reset_view()
    panel.bar.say(" ".join([f"Imported {len(table):,} points. Press Run.", *table.notes]))


class ImportDialog(QDialog):
    """The first rows of a file, and the column that each role is taken from."""

    def __init__(self, panel: Panel, path: Path, preview: Any) -> None:
        super().__init__(panel, windowTitle=f"Import {path.name}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._path, self._guesses = path, {role: preview.guesses[role] or "" for role in ROLES}
        self.head, self.problem = FrameView("The first rows of the file."), plain()
        self.head.show_frame(preview.head)
        columns = [("None", ""), *((name, name) for name in preview.columns)]
        self.roles = {role: Choice(columns) for role in ROLES}
        own_unit = f"{preview.unit} (from the file)" if preview.unit else "Not given"
        self.unit = Choice([(own_unit, None), *((u, u) for u in ("nm", "µm") if u != preview.unit)])
        self.unit.value = "nm" if preview.unit == "m" else None  # as MINFLUX writes them
        self.pixel_size = Number("The pixel size", "not needed")
        self.z_step, left, right = Number("The z step", "not needed"), Group(), Group()
        for role, choice in self.roles.items():
            choice.select(self._guesses[role])
            rows, title = (left, role) if role in "xyz" else (right, role.capitalize())
            rows.append(Row(title, choice, f"The column that holds {ROLES[role]}."))
        left.append(Row("Unit", self.unit, "That of the coordinates. A file's own is converted."))
        left.append(Row("Pixel size", self.pixel_size, _PIXEL_HELP))
        right.append(Row("Z step", self.z_step, "For a z that counts planes: their distance."))
        self.confirm = button("  Import  ", "Add the points as a layer.", self._confirm)
        self.confirm.native.setDefault(True)
        cancel = button("  Cancel  ", "Import nothing.", self.reject)
        foot = row(self.problem, cancel, self.confirm, grow=self.problem)
        controls.column(self.head, row(left, right), foot, into=self, grow=self.head)
        self.resize(620, 420)
        if not (self._guesses["x"] and self._guesses["y"]):
            self.problem.value = "No x and y were recognised. Pick any two columns to plot."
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
        panel = self.parent()
        panel.start(partial(import_points, self._path, **reading), partial(_add_table, panel))
        self.accept()
