"""The small pieces that the widgets are laid out from."""

from collections.abc import Callable
from html import escape

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QBoxLayout,
    QFrame,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

_GAP = 4
_LABEL_WIDTH, _UNIT_WIDTH = 112, 46


def column(*parts: QWidget, into: QWidget | None = None, margin: int = 0) -> QWidget:
    """Widgets one above the other."""
    return _box(QVBoxLayout, parts, into, margin)


def row(*parts: QWidget, into: QWidget | None = None, stretch: int | None = None) -> QWidget:
    """Widgets side by side; the one at index `stretch` takes the spare room."""
    widget = _box(QHBoxLayout, parts, into, 0)
    if stretch is not None:
        widget.layout().setStretch(stretch, 1)
    return widget


def _box(
    kind: Callable[[QWidget], QBoxLayout],
    parts: tuple[QWidget, ...],
    into: QWidget | None,
    margin: int,
) -> QWidget:
    widget = QWidget() if into is None else into
    layout = kind(widget)
    layout.setContentsMargins(*[margin] * 4)
    layout.setSpacing(_GAP)
    for part in parts:
        layout.addWidget(part)
    return widget


def page(*parts: QWidget, into: QScrollArea | None = None) -> QScrollArea:
    """Widgets from the top down, which scroll if the dock is short."""
    content = column(*parts, margin=_GAP)
    content.layout().addStretch()
    area = QScrollArea() if into is None else into
    area.setWidget(content)
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    return area


def plain(text: str = "") -> QLabel:
    """A wrapping label that takes no text for markup."""
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setText(text)
    label.setWordWrap(True)
    label.setMinimumWidth(1)
    return label


def heading(text: str) -> QLabel:
    label = plain(text)
    label.setStyleSheet("font-weight: bold; padding-top: 6px")
    return label


def tip(widget: QWidget, text: str) -> None:
    """Set a tooltip. Qt wraps only those that are rich text."""
    widget.setToolTip(f"<p>{escape(text, quote=False)}</p>")


def button(text: str, tooltip: str, action: Callable[[], object]) -> QPushButton:
    made = QPushButton(text)
    tip(made, tooltip)
    made.clicked.connect(lambda _checked=False: action())
    return made


class FormGrid(QWidget):
    """Controls, each after its name and before its unit."""

    def __init__(self) -> None:
        super().__init__()
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(_GAP)
        self._grid.setColumnStretch(1, 1)
        self._rows: dict[QWidget, tuple[QWidget, QWidget, QLabel]] = {}

    def add(self, title: str, control: QWidget, tooltip: str) -> None:
        label, unit = plain(title), plain()
        label.setFixedWidth(_LABEL_WIDTH)
        unit.setWordWrap(False)
        unit.hide()
        tip(label, tooltip)
        tip(control, tooltip)
        line, index = row(control, unit, stretch=0), self._grid.rowCount()
        if title:
            self._grid.addWidget(label, index, 0)
        self._grid.addWidget(line, index, *((1,) if title else (0, 1, 2)))
        self._rows[control] = label if title else line, line, unit

    def show_row(self, control: QWidget, visible: bool) -> None:
        for part in self._rows[control][:2]:
            part.setVisible(visible)

    def set_unit(self, control: QWidget, unit: str) -> None:
        label = self._rows[control][2]
        label.setText(unit)
        label.ensurePolished()
        label.setFixedWidth(max(_UNIT_WIDTH, label.sizeHint().width()))
        label.setVisible(bool(unit))


class Fold(QWidget):
    """A section that is closed until its title is clicked."""

    def __init__(self, title: str, tooltip: str, *parts: QWidget) -> None:
        super().__init__()
        self._title = title
        self.content = column(*parts)
        self.toggle = button("", tooltip, self._toggle)
        self.toggle.setStyleSheet("QPushButton {text-align: left; background: none}")
        self.toggle.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        column(self.toggle, self.content, into=self)
        self.set_open(False)

    def _toggle(self) -> None:
        self.set_open(self.content.isHidden())

    def set_open(self, opened: bool) -> None:
        self.content.setVisible(opened)
        self.toggle.setText(f"{'▾' if opened else '▸'}  {self._title}")
