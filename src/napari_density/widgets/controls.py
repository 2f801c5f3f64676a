"""The small pieces that the docks are made of: magicgui's widgets, layouts, timers and dialogs."""

import weakref
from collections.abc import Callable
from functools import partial
from html import escape
from pathlib import Path
from typing import TypeAlias, TypeVar

from magicgui.widgets import CheckBox, Container, Label, PushButton, Widget
from qtpy.QtCore import QObject, Qt, QTimer
from qtpy.QtWidgets import QBoxLayout, QFileDialog, QFrame, QScrollArea, QSizePolicy, QWidget

Part: TypeAlias = Widget | QWidget
PartT = TypeVar("PartT", bound=Part)
BOLD = "font-weight: bold; padding: 6px"
_GAP = 4
_ACROSS, _DOWN = QBoxLayout.Direction.LeftToRight, QBoxLayout.Direction.TopToBottom
_LABEL_WIDTH, _UNIT_WIDTH = 96, 46


def to_qt(part: Part) -> QWidget:
    return part.native if isinstance(part, Widget) else part


class Group(Container):
    """Widgets with no margin around them. `changed` tells of a change in any of them."""

    def __init__(self, *widgets: Widget, across: bool = False) -> None:
        layout = "horizontal" if across else "vertical"
        super().__init__(widgets=widgets, labels=False, layout=layout)
        self.margins = 0, 0, 0, 0
        self.native.layout().setSpacing(_GAP)


class Row(Group):
    """A field after its title, if it has one, and before its unit."""

    def __init__(self, title: str, field: Widget, tooltip: str, *beside: Widget) -> None:
        label, self._unit = tip(plain(title), tooltip), plain()
        label.native.setFixedWidth(_LABEL_WIDTH)
        self._unit.native.setWordWrap(False)
        self._unit.native.setMinimumWidth(_UNIT_WIDTH)
        self._unit.hide()
        parts = *[label] * bool(title), tip(field, tooltip), self._unit, *beside
        super().__init__(*parts, across=True)
        self.native.layout().setStretchFactor(field.native, 1)

    def show_unit(self, unit: str) -> None:
        self._unit.value, self._unit.visible = unit, bool(unit)


class Fold(Group):
    """A section that is closed until its title is clicked."""

    def __init__(self, title: str, tooltip: str, *parts: Widget) -> None:
        self._title, self.content = title, Group(*parts)
        self.toggle = button("", tooltip, lambda: self.set_open(self.content.native.isHidden()))
        self.toggle.native.setStyleSheet("QPushButton {text-align: left; background: none}")
        self.toggle.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        super().__init__(self.toggle, self.content)
        self.set_open(False)

    def set_open(self, opened: bool) -> None:
        self.content.visible = opened
        self.toggle.text = f"{'▾' if opened else '▸'}  {self._title}"


def plain(text: str = "", style: str = "") -> Label:
    """A wrapping label that takes no text for markup."""
    label = Label()
    label.native.setTextFormat(Qt.TextFormat.PlainText)
    label.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Preferred)
    label.native.setWordWrap(True)
    label.native.setMinimumWidth(1)
    label.native.setStyleSheet(style and f"QLabel {{{style}}}")
    label.value = text
    return label


def heading(text: str = "") -> Label:
    return plain(text, "font-weight: bold; padding-top: 6px")


def tip(part: PartT, text: str) -> PartT:
    """Give it a tooltip. Qt wraps only those that are rich text."""
    to_qt(part).setToolTip(f"<p>{escape(text, quote=False)}</p>")
    return part


def button(text: str, tooltip: str, action: Callable[[], object], style: str = "") -> PushButton:
    made = tip(PushButton(text=text), tooltip)
    made.native.setStyleSheet(style and f"QPushButton {{{style}}}")
    made.native.clicked.connect(lambda _checked=False: action())  # its group need not hear of it
    return made


def switch(text: str, tooltip: str) -> CheckBox:
    made = CheckBox()
    made.text = text.replace("&", "&&")  # the constructor would drop a name's underscores
    return tip(made, tooltip)


def column(
    *parts: Part, into: QWidget | None = None, grow: Part | None = None, across: bool = False
) -> QWidget:
    """Widgets one above the other or side by side, of which `grow` takes the spare room."""
    widget = QWidget() if into is None else into
    layout = QBoxLayout(_ACROSS if across else _DOWN, widget)
    layout.setContentsMargins(*[0 if across else _GAP] * 4)
    layout.setSpacing(_GAP)
    for part in parts:
        layout.addWidget(to_qt(part), int(part is grow))
    return widget


row = partial(column, across=True)


def page(*parts: Part, into: QScrollArea | None = None, grow: Part | None = None) -> QScrollArea:
    """Widgets from the top down, which scroll if the dock is short."""
    area, content = QScrollArea() if into is None else into, column(*parts, grow=grow)
    content.layout().addStretch(int(grow is None))
    area.setWidget(content)
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    return area


def delay(owner: QObject, milliseconds: int, action: Callable[[], object]) -> QTimer:
    """A timer that acts once, some time after it was last started."""
    timer = QTimer(owner)
    timer.setSingleShot(True)
    timer.setInterval(milliseconds)
    timer.timeout.connect(action)
    return timer


def when_gone(owner: QObject, action: Callable[..., object], *arguments: object) -> None:
    """Act once, when Qt destroys `owner` or Python collects it, whichever comes first."""

    def slot(*_: object) -> None:
        once()

    # The finalizer holds the slot, or the collector would gut it before Qt has called it.
    once = weakref.finalize(owner, lambda _: action(*arguments), slot)
    owner.destroyed.connect(slot)


def ask_file(parent: QWidget, title: str, kinds: str) -> Path | None:
    chosen = QFileDialog.getOpenFileName(parent, title, "", kinds)[0]
    return Path(chosen) if chosen else None
