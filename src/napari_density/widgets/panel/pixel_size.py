"""The picker's fields for the pixel size of an Image layer."""

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QLabel, QWidget

from napari_density.model.errors import InputError
from napari_density.widgets.controls.fields import Number
from napari_density.widgets.controls.layout import row, tip


class PixelSize(QWidget):
    """The width of a pixel and, for a stack, its z step. Those in force are shown in grey."""

    entered = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.across, self.depth = Number("The pixel size"), Number("The z step")
        self._depth_label, self._unit_label = QLabel("z"), QLabel()
        self._known: dict[str, float] = {}
        self._axes, self.unit = "YX", "µm"
        tip(self.across, "The width of a pixel. It sets the layer's scale.")
        tip(self.depth, "The distance between planes. It sets the layer's scale.")
        for field in (self.across, self.depth):
            field.setButtonSymbols(field.ButtonSymbols.NoButtons)
            field.setStyleSheet("QAbstractSpinBox {min-width: 40px; padding: 1px 2px}")
            field.editingFinished.connect(self.entered)
        row(self.across, self._depth_label, self.depth, self._unit_label, into=self)
        for place, stretch in enumerate((1, 0, 1, 0)):
            self.layout().setStretch(place, stretch)

    def show_sizes(self, known: dict[str, float], unit: str | None, is_stack: bool) -> None:
        """Show the sizes that are `known` along Z, Y and X."""
        self._known, self._axes, self.unit = known, "ZYX" if is_stack else "YX", unit or "µm"
        for field, axis in (self.across, "X"), (self.depth, "Z"):
            field.show_chosen(None, f"{known[axis]:.4g}" if axis in known else "not given")
        self._unit_label.setText(self.unit)
        for part in (self._depth_label, self.depth):
            part.setVisible(is_stack)

    def clear(self) -> None:
        self.across.value = self.depth.value = None

    def typed_sizes(self) -> dict[str, float] | None:
        """The size along each axis, or None if nothing new was typed."""
        typed = {"Z": self.depth.value, "Y": self.across.value, "X": self.across.value}
        typed = {axis: typed[axis] for axis in self._axes if typed[axis] is not None}
        if not typed:
            return None
        if not all(0 < size < float("inf") for size in typed.values()):
            raise InputError("The pixel size must be greater than 0.")
        sizes = self._known | typed
        if not set(self._axes) <= sizes.keys():
            raise InputError("Type both the pixel size and the z step.")
        return {axis: sizes[axis] for axis in self._axes}
