"""The control for each kind of declared parameter.

Like magicgui's widgets, each has a `value`, a `changed` signal and a `native` Qt widget.
"""

import re
from collections.abc import Iterable
from typing import Any

from qtpy.QtCore import QEvent, QObject, QSignalBlocker, QSize, Qt, Signal
from qtpy.QtWidgets import QAbstractSpinBox, QComboBox, QLineEdit, QWidget

from napari_density.model.errors import InputError
from napari_density.model.units import round_digits
from napari_density.widgets.controls.layout import column, plain, row, tip

AUTO = "auto"
_STEP = 1.1
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")  # any other comma is a decimal one
_TEXT_MARGIN = 8  # pixels
_WORDS = {
    "dab": "DAB",
    "eom": "Excess of mass",
    "leaf": "Leaves",
    "pixels": "Pixels by position and colour",
    "pool": "Pool all frames",
    "frame": "Each frame alone",
    "window": "Link within a window",
    "keep": "Keep every row",
}


class WheelGuard(QObject):
    """Scrolling a form must not turn the controls that pass under the mouse."""

    def __init__(self, control: QWidget) -> None:
        super().__init__(control)
        control.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        control.installEventFilter(self)

    def eventFilter(self, control: QWidget, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Wheel and not control.hasFocus():
            event.ignore()
            return True
        return False


class Choice(QComboBox):
    """One of some values. It keeps its value when the values' names or order change."""

    changed = Signal()

    def __init__(self, choices: Iterable[tuple[str, Any]] = ()) -> None:
        super().__init__()
        self.values: list[Any] = []
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        WheelGuard(self)
        self.offer(choices)
        self.currentIndexChanged.connect(self.changed)

    @property
    def native(self) -> QWidget:
        return self

    @property
    def value(self) -> Any:
        return self.values[self.currentIndex()] if self.values else None

    @value.setter
    def value(self, value: Any) -> None:
        self.setCurrentIndex(self.values.index(value) if value in self.values else 0)

    def offer(self, choices: Iterable[tuple[str, Any]]) -> None:
        """Replace the choices; `changed` is emitted only if the present one is not among them."""
        before, listed = self.value, list(choices)
        with QSignalBlocker(self):
            self.clear()
            self.values = [value for _, value in listed]
            self.addItems([name for name, _ in listed])
            self.value = before
        if self.value != before:
            self.changed.emit()

    def show_chosen(self, value: Any, source: str = AUTO) -> None:
        if self.values[0] is None and self.itemText(0).startswith((AUTO, "saved")):
            self.setItemText(0, AUTO if value is None else f"{source}: {choice_title(value)}")


class Number(QAbstractSpinBox):
    """A number, kept exactly as typed. Left empty, it shows in grey what was chosen for it."""

    changed = Signal()

    def __init__(self, title: str, kind: type = float, least: float | None = 0) -> None:
        super().__init__()
        self._title, self._kind, self._least = title, kind, least
        self._chosen: float | None = None
        self._source = AUTO
        self.setAlignment(Qt.AlignmentFlag.AlignCenter)
        WheelGuard(self)
        self.show_chosen(None)
        self.lineEdit().textChanged.connect(self.changed)

    @property
    def native(self) -> QWidget:
        return self

    @property
    def value(self) -> Any:
        text = self.text().strip()
        if _THOUSANDS.fullmatch(text):
            whole, decimal = text.replace(",", ""), text.replace(",", ".")
            raise InputError(f"{self._title} could be {whole} or {decimal}. Type one of those.")
        try:
            return self._kind(text.replace(",", ".")) if text else None
        except ValueError:
            wanted = "a whole number" if self._kind is int else "a number"
            raise InputError(f"{self._title} must be {wanted} or empty, not {text!r}.") from None

    @value.setter
    def value(self, value: float | None) -> None:
        self.lineEdit().setText("" if value is None else str(value).removesuffix(".0"))
        self.lineEdit().setCursorPosition(0)  # of a long number, show the digits that matter

    def show_chosen(self, value: float | None, source: str = AUTO) -> None:
        self._chosen, self._source = value, source
        self._write_chosen()

    def _write_chosen(self) -> None:
        """Where there is no room for both, the number matters more than where it came from."""
        text, edit = self._source, self.lineEdit()
        if self._chosen is not None:
            number = f"{_rounded(self._chosen):g}"
            text += f": {number}"
            room = edit.width() - _TEXT_MARGIN
            text = (
                number
                if self.isVisible() and edit.fontMetrics().horizontalAdvance(text) > room
                else text
            )
        edit.setPlaceholderText(text)

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        self._write_chosen()

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._write_chosen()

    def stepEnabled(self) -> Any:
        return self.StepEnabledFlag.StepUpEnabled | self.StepEnabledFlag.StepDownEnabled

    def stepBy(self, steps: int) -> None:
        """A step is a tenth of the value, which suits lengths in any unit."""
        try:
            start = self.value if self.value is not None else self._chosen
        except InputError:
            start = self._chosen
        if not start:
            self.value = self._kind(max(steps, self._least or 0, 0) or 1)
        elif self._kind is int:
            jump = max(1, round(start * (_STEP - 1)))
            self.value = int(max(start + steps * jump, self._least or 0))
        else:
            self.value = _rounded(start * _STEP**steps)

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()


class Scales(QWidget):
    """A number for any of some columns."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._scales: dict[str, float] = {}
        self.names, self.scale, self._listed = Choice(), Number("A feature's scale"), plain()
        tip(self.names, "A column of the points.")
        tip(self.scale, "The difference in this column that counts as one radius.")
        self.scale.show_chosen(None, "not used")
        column(row(self.names, self.scale, stretch=0), self._listed, into=self)
        self._listed.hide()
        self.names.changed.connect(self._show)
        self.scale.changed.connect(self._take)

    @property
    def native(self) -> QWidget:
        return self

    @property
    def value(self) -> dict[str, float] | None:
        typed = {self.names.value: scale} if (scale := self.scale.value) is not None else {}
        scales = self._scales | typed
        return {name: scales[name] for name in scales if name in self.names.values} or None

    @value.setter
    def value(self, scales: dict[str, float] | None) -> None:
        self._scales = dict(scales or {})
        self._show()
        self._take()

    def _show(self) -> None:
        self.scale.value = self._scales.get(self.names.value)

    def _take(self) -> None:
        self._scales.pop(self.names.value, None)
        try:
            self._scales = self.value or {}
        except InputError:  # half typed; a run says so
            return
        self._listed.setText(", ".join(f"{n}: {scale:g}" for n, scale in self._scales.items()))
        self._listed.setVisible(bool(self._scales))
        self.changed.emit()


class OptionalText(QLineEdit):
    """Text that is None when left empty."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.textChanged.connect(self.changed)

    @property
    def native(self) -> QWidget:
        return self

    @property
    def value(self) -> str | None:
        return str(self.text()).strip() or None

    @value.setter
    def value(self, text: str | None) -> None:
        self.setText(text or "")


def choice_title(choice: Any) -> str:
    return _WORDS.get(choice, str(choice).capitalize())


def _rounded(value: float) -> float:
    return round_digits(value) if abs(value) < 1000 else round(value)
