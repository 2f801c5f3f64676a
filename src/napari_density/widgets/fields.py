"""The magicgui widget for each kind of declared parameter."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from magicgui.widgets import ComboBox
from qtpy.QtCore import QEvent, QObject, QRectF, QSize, Qt
from qtpy.QtCore import Signal as QtSignal
from qtpy.QtGui import QColor, QMouseEvent, QPainter
from qtpy.QtWidgets import QAbstractSpinBox, QSizePolicy, QWidget

from napari_density.model.errors import InputError
from napari_density.model.units import round_digits
from napari_density.widgets.controls import Group, Row, button, plain, switch, tip

Range = tuple[float | None, float | None]

_STEP = 1.1
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")  # any other comma is a decimal one
_TEXT_MARGIN = 8  # pixels
_BINS, _HEIGHT = 60, 150
_BARS = QColor("#2f8fd6"), QColor(140, 144, 150, 110)
_OUTLIER_SHARE = 0.002  # at each end, which would squeeze all other values into one bar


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


class Choice(ComboBox):
    """One of some values, None among them. It keeps its value when their names or order change."""

    null_value = object()  # or magicgui would not tell of a change to None

    def __init__(self, choices: Iterable[tuple[str, object]] = (), tooltip: str = "") -> None:
        super().__init__()
        policy = self.native.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        self.native.setSizeAdjustPolicy(policy)
        WheelGuard(self.native)
        self._offered: list[tuple[str, Any]] = []
        self.offer(choices)
        if tooltip:
            tip(self, tooltip)

    def reset_choices(self, *_: object) -> None:
        """magicgui asks for this with each new parent, and would undo `offer`."""

    def select(self, value: object) -> None:
        """Choose this value if it is offered, and else the first."""
        self.set_value(value if value in self.choices else next(iter(self.choices), None))

    def offer(self, choices: Iterable[tuple[str, object]]) -> None:
        """Replace the choices; `changed` is emitted only if the present one is not among them."""
        before, listed = self.value, list(choices)
        if listed != self._offered:
            self._offered = listed
            with self.changed.blocked():
                self.native.clear()
                for name, value in listed:  # magicgui would take two of one name for one
                    self.native.addItem(name, value)
                self.select(before)
            if self.value != before:
                self.changed.emit(self.value)


class Ticks(Group):
    """Any number of some values."""

    def __init__(self, tooltip: str) -> None:
        self._tooltip, self.offered = tooltip, list[tuple[str, Any]]()
        super().__init__()

    @property
    def value(self) -> list[Any]:
        return [value for (_, value), tick in zip(self.offered, self, strict=True) if tick.value]

    def offer(self, choices: Iterable[tuple[str, object]]) -> None:
        """Replace the choices, and keep the ticks of those that stay."""
        ticked, listed = self.value, list(choices)
        if listed != self.offered:
            self.clear()
            self.offered = listed
            for name, value in listed:
                tick = switch(name, self._tooltip)
                tick.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
                tick.value = value in ticked
                self.append(tick)


class _SpinBox(QAbstractSpinBox):
    """What magicgui lacks: a spin box that can be empty, and keeps a number exactly as typed."""

    stepped = QtSignal(int)
    hints: tuple[str, ...] = ("",)
    """What to show while it is empty: the first that fits."""

    def show_hint(self) -> None:
        edit = self.lineEdit()
        room = edit.width() - _TEXT_MARGIN if self.isVisible() else np.inf
        fitting = (h for h in self.hints if edit.fontMetrics().horizontalAdvance(h) <= room)
        edit.setPlaceholderText(next(fitting, self.hints[-1]))

    def event(self, event: QEvent) -> bool:
        handled = super().event(event)
        if event.type() in (QEvent.Type.Resize, QEvent.Type.Show):
            self.show_hint()
        return bool(handled)

    def stepEnabled(self) -> QAbstractSpinBox.StepEnabledFlag:
        return self.StepEnabledFlag.StepUpEnabled | self.StepEnabledFlag.StepDownEnabled

    def stepBy(self, steps: int) -> None:
        self.stepped.emit(steps)

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()


class Number(Group):
    """A number or None. Left empty, it shows in grey what was chosen for it."""

    def __init__(
        self, title: str, unset: str, kind: type = float, least: float = 0, *, narrow: bool = False
    ) -> None:
        self._title, self._kind, self._least, self.box = title, kind, least, _SpinBox()
        self._chosen: float | None = None
        super().__init__()
        self.native.layout().addWidget(self.box)
        self.native.setFocusProxy(self.box)
        WheelGuard(self.box)
        self.box.setAlignment(Qt.AlignmentFlag.AlignCenter)
        if narrow:
            self.box.setButtonSymbols(self.box.ButtonSymbols.NoButtons)
            self.box.setStyleSheet("QAbstractSpinBox {min-width: 48px; padding: 1px 2px}")
        self.box.stepped.connect(self._step)
        self.box.lineEdit().textChanged.connect(lambda _: self.changed.emit(self))
        self.show_chosen(None, unset)

    @property
    def value(self) -> Any:
        text = self.box.text().strip()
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
        self.box.lineEdit().setText("" if value is None else str(value).removesuffix(".0"))
        self.box.lineEdit().setCursorPosition(0)  # of a long number, show the digits that matter

    def show_chosen(self, value: float | None, origin: str) -> None:
        """Where there is no room for both, the number matters more than where it came from."""
        number, self._chosen = "" if value is None else f"{_round(value):g}", value
        self.box.hints = (f"{origin}: {number}", number) if number else (origin,)
        self.box.show_hint()

    def _step(self, steps: int) -> None:
        """A step is a tenth of the value, which suits lengths in any unit."""
        start = self._chosen
        with suppress(InputError):
            start = start if self.value is None else self.value
        if not start:
            self.value = self._kind(max(steps, self._least, 0) or 1)
        elif self._kind is int:
            self.value = int(max(start + steps * max(1, round(start * (_STEP - 1))), self._least))
        else:
            self.value = _round(start * _STEP**steps)


def _round(value: float) -> float:
    return round_digits(value) if abs(value) < 1000 else round(value)


class Scales(Group):
    """A number for any of some columns. One that is set stays until it is cleared."""

    def __init__(self, *numbers: tuple[str, Number]) -> None:
        numbers = numbers or (("Scale", Number("A feature's scale", "not used")),)
        self._held: dict[str, tuple[float | None, ...]] = {}
        self._table, self.numbers = pd.DataFrame(), [number for _, number in numbers]
        self.names, self.listed = Choice(), plain()
        self._rows = Group(*(Row(title, each, "For this column.") for title, each in numbers))
        self._rows.changed.connect(self._take)
        self.names.changed.connect(self._show)
        clear = button("Clear", "Do so for all columns.", lambda: setattr(self, "value", None))
        names = Row("Column", self.names, "A column of the points.", clear)
        super().__init__(names, self._rows, self.listed)

    @property
    def value(self) -> dict[str, Any] | None:
        _ = [number.value for number in self.numbers]  # raises if one is half typed
        return {n: each if len(each) > 1 else each[0] for n, each in self._held.items()} or None

    @value.setter
    def value(self, values: Mapping[str, object] | None) -> None:
        self._held = {n: v if isinstance(v, tuple) else (v,) for n, v in (values or {}).items()}
        self._show()
        self.changed.emit(self)

    def offer(self, table: pd.DataFrame) -> None:
        """Take the numeric columns of other points."""
        self._table = table.select_dtypes("number").rename(columns=str)
        with self.changed.blocked():
            self.names.offer((name, name) for name in self._table)
            self._show()

    def _show(self) -> None:
        held = self._held.get(self.names.value) or [None] * len(self.numbers)
        with self._rows.changed.blocked():
            for number, value in zip(self.numbers, held, strict=True):
                number.value = value
        self._sum_up()

    def _take(self) -> None:
        with suppress(InputError):  # half typed; a run says so
            self._held[self.names.value] = tuple(number.value for number in self.numbers)
            self._held = {n: v for n, v in self._held.items() if n is not None and {*v} != {None}}
            self._sum_up()

    def _sum_up(self) -> None:
        self.listed.value = ", ".join(f"{name}: {scale:g}" for name, (scale,) in self._held.items())


class Ranges(Scales):
    """A lowest and a highest value for any of some columns, typed or dragged on a histogram."""

    def __init__(self) -> None:
        self.histogram = tip(Histogram(*_BARS, True), "Drag either end of the range to keep.")
        lowest, highest = Number("The lowest value", "any"), Number("The highest value", "any")
        super().__init__(("Lowest", lowest), ("Highest", highest))
        self.native.layout().insertWidget(1, self.histogram)
        self.histogram.dragged.connect(lambda end, at: setattr(self.numbers[end], "value", at))

    def _read_column(self, name: str) -> np.ndarray:
        if name not in self._table:
            return np.full(len(self._table), np.nan)
        return self._table[name].to_numpy(float, na_value=np.nan)

    def _show(self) -> None:
        self.histogram.show_values(self._read_column(self.names.value))
        super()._show()

    def _sum_up(self) -> None:
        self.histogram.show_range(*self._held.get(self.names.value, (None, None)))
        passed, lines = np.ones(len(self._table), bool), []
        for name, (low, high) in self._held.items():
            values = self._read_column(name)
            passed &= (low is None or values >= low) & (high is None or values <= high)
            ends = ("from", low), ("up to", high)
            lines.append(" ".join([name, *(f"{w} {end:g}" for w, end in ends if end is not None)]))
        self.listed.value = "\n".join([*lines, f"{passed.sum():,} of {len(passed):,} rows pass."])


class Histogram(QWidget):
    """Bars, of which those within a range are coloured. The mouse moves the nearer end."""

    dragged = QtSignal(int, object)
    """Which end, and its new value; None beyond the bars."""

    def __init__(self, kept: QColor, dropped: QColor, draws_open_ends: bool) -> None:
        super().__init__()
        self._colours, self._draws_open_ends = (dropped, kept), draws_open_ends
        self.setFixedHeight(_HEIGHT)
        self.setCursor(Qt.CursorShape.SizeHorCursor)
        self._end = 0
        self.kept: Range = None, None
        self.show_values(np.empty(0))

    def show_values(self, values: np.ndarray) -> None:
        values = values[np.isfinite(values)]
        shares = _OUTLIER_SHARE, 1 - _OUTLIER_SHARE
        span = np.quantile(values, shares, method="inverted_cdf") if len(values) else (0, 1)
        self._counts, self._edges = np.histogram(values, _BINS, (span[0], span[1]))
        self.update()

    def show_range(self, low: float | None, high: float | None) -> None:
        self.kept = low, high
        self.update()

    def _ends(self) -> np.ndarray:
        """Where the range begins and ends, as shares of the width."""
        limits = self._edges[[0, -1]]
        ends = [limit if end is None else end for end, limit in zip(self.kept, limits, strict=True)]
        return np.interp(ends, limits, (0, 1))

    def paintEvent(self, _event: QEvent) -> None:
        painter = QPainter(self)
        width, floor = self.width(), self.height() - self.fontMetrics().height()
        low, high = self._ends()
        for place, height in enumerate(floor * self._counts / max(self._counts.max(), 1)):
            bar = QRectF(place * width / _BINS, floor - height, width / _BINS - 1, height)
            painter.fillRect(bar, self._colours[bool(low <= (place + 0.5) / _BINS <= high)])
        for end, value in zip((low, high), self.kept, strict=True):
            if value is not None or self._draws_open_ends:
                painter.fillRect(QRectF(end * (width - 2), 0, 2, floor), self.palette().text())
        sides = Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight
        for side, edge in zip(sides, self._edges[[0, -1]], strict=True):
            painter.drawText(
                self.rect(), side | Qt.AlignmentFlag.AlignBottom, f"{round_digits(edge):g}"
            )

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._end = int(event.position().x() / self.width() > self._ends().mean())
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        share = event.position().x() / self.width()
        value = round_digits(float(np.interp(share, (0, 1), self._edges[[0, -1]])), 4)
        self.dragged.emit(self._end, value if 0 < share < 1 else None)
