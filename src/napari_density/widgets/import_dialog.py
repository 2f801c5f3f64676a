"""Confirming, or picking, what the columns of a table are."""

from pathlib import Path
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QDialog, QWidget

from napari_density.model.errors import InputError
from napari_density.model.point_table import ROLES
from napari_density.widgets.controls.fields import Choice, Number
from napari_density.widgets.controls.layout import FormGrid, button, column, plain, row
from napari_density.widgets.controls.table_view import FrameView


class ImportDialog(QDialog):
    """The first rows of a file, and the column that each role is taken from."""

    confirmed = Signal(object, object)
    """The path, and the keywords of `read_points` for whatever the user changed."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self._path, self._guesses = Path(), dict[str, Any]()
        self.head, self.problem = FrameView("The first rows of the file."), plain()
        self.roles = {role: Choice() for role in ROLES}
        self.unit, self.pixel_size = Choice(), Number("The pixel size")
        self.pixel_size.show_chosen(None, "not needed")
        self.z_step = Number("The z step")
        self.z_step.show_chosen(None, "not needed")
        left, right = FormGrid(), FormGrid()
        for role, choice in self.roles.items():
            rows = left if role in "xyz" else right
            title = role if role in "xyz" else role.capitalize()
            rows.add(title, choice, f"The column that holds {ROLES[role]}.")
        left.add("Unit", self.unit, "What the coordinates are in; a file's own unit is converted.")
        left.add(
            "Pixel size",
            self.pixel_size,
            "For coordinates stored in camera pixels: a pixel's size in the unit, or else in nm.",
        )
        right.add("Z step", self.z_step, "For a z that counts planes: their distance, in the unit.")
        for rows in (left, right):
            rows.layout().setRowStretch(len(ROLES), 1)
        self.confirm = button("  Import  ", "Add the points as a layer.", self._confirm)
        self.confirm.setDefault(True)
        cancel = button("  Cancel  ", "Import nothing.", self.reject)
        foot = row(self.problem, cancel, self.confirm, stretch=0)
        column(self.head, row(left, right), foot, into=self, margin=8).layout().setStretch(0, 1)
        self.resize(620, 420)

    def ask(self, path: Path, preview: Any) -> None:
        self._path = path
        self._guesses = {role: preview.guesses[role] or "" for role in ROLES}
        self.setWindowTitle(f"Import {path.name}")
        self.head.show_frame(preview.head)
        for role, choice in self.roles.items():
            choice.offer([("None", ""), *((name, name) for name in preview.columns)])
            choice.value = self._guesses[role]
        own_unit = f"{preview.unit} (from the file)" if preview.unit else "Not given"
        self.unit.offer([(own_unit, None), *((u, u) for u in ("nm", "µm") if u != preview.unit)])
        self.unit.value = self.pixel_size.value = self.z_step.value = None
        found = self._guesses["x"] and self._guesses["y"]
        self.problem.setText("" if found else "No x and y were recognised. Pick them.")
        self.open()

    def _confirm(self) -> None:
        picked = {role: choice.value for role, choice in self.roles.items()}
        try:
            if not picked["x"] or not picked["y"]:
                raise InputError("Pick the columns of x and y.")
            lengths = {"unit": self.unit.value, "pixel_size": self.pixel_size.value}
            lengths["z_step"] = self.z_step.value
        except InputError as error:
            self.problem.setText(str(error))
            return
        reading = {role: name for role, name in picked.items() if name != self._guesses[role]}
        reading |= {name: value for name, value in lengths.items() if value is not None}
        self.accept()
        self.confirmed.emit(self._path, reading)
