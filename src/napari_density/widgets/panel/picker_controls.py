"""The picker's controls for the roles of axes and for further layers."""

from napari.layers import Layer
from qtpy.QtCore import QSignalBlocker, Signal
from qtpy.QtWidgets import QMenu, QPushButton, QSizePolicy, QWidget

from napari_density.layers.axes import AXIS_ROLES
from napari_density.widgets.controls.fields import Choice
from napari_density.widgets.controls.layout import row


class AxisRoles(QWidget):
    """A role for each axis. Taking one that another axis has swaps the two."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.choices = [Choice((letter, letter) for letter in AXIS_ROLES) for _ in AXIS_ROLES]
        self.letters = ""
        self.chosen: str | None = None
        """The roles, if the user set them."""
        row(*self.choices, into=self)
        for choice in self.choices:
            choice.setStyleSheet("QComboBox {padding: 3px 0 3px 5px} ::drop-down {width: 16px}")
            choice.changed.connect(self._take)

    def show_roles(self, letters: str) -> None:
        self.letters = letters
        for index, choice in enumerate(self.choices):
            choice.setVisible(index < len(letters))
            with QSignalBlocker(choice):
                choice.value = letters[index : index + 1]

    def _take(self) -> None:
        pairs = zip(self.letters, (choice.value for choice in self.choices), strict=False)
        old, new = next((old, new) for old, new in pairs if old != new)
        self.chosen = self.letters.translate(str.maketrans(old + new, new + old))
        self.show_roles(self.chosen)
        self.changed.emit()


class LayerTicks(QPushButton):
    """Any number of some layers."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.offered: list[Layer] = []
        self.value: list[Layer] = []
        self.setMenu(QMenu(self))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.menu().triggered.connect(self._take)

    def offer(self, layers: list[Layer]) -> None:
        self.offered, self.value = layers, [layer for layer in layers if layer in self.value]
        self.menu().clear()
        for layer in layers:
            action = self.menu().addAction(layer.name.replace("&", "&&"))
            action.setCheckable(True)
            action.setChecked(layer in self.value)
        self._show()

    def _take(self) -> None:
        ticks = zip(self.offered, self.menu().actions(), strict=True)
        self.value = [layer for layer, action in ticks if action.isChecked()]
        self._show()
        self.changed.emit()

    def _show(self) -> None:
        self.setText(", ".join(layer.name for layer in self.value).replace("&", "&&") or "None")
