"""A range for any of some columns, typed or dragged on a histogram."""

from typing import Any

import numpy as np
import pandas as pd
from qtpy.QtCore import QRectF, Qt, Signal
from qtpy.QtGui import QColor, QPainter
from qtpy.QtWidgets import QWidget

from napari_density.model.errors import InputError
from napari_density.model.units import round_digits
from napari_density.widgets.controls.fields import Choice, Number
from napari_density.widgets.controls.layout import FormGrid, button, column, plain, tip

Range = tuple[float | None, float | None]

_BINS = 60
_HEIGHT = 150
_OUTLIER_SHARE = 0.002  # at each end, which would squeeze all other values into one bar


class Histogram(QWidget):
    """Bars, of which those within a range are coloured. The mouse moves the nearer end."""

    kept_colour, dropped_colour = QColor("#2f8fd6"), QColor(140, 144, 150, 110)
    draws_open_ends = True
    dragged = Signal(int, object)
    """Which end, and its new value; None beyond the bars."""

    def __init__(self) -> None:
        super().__init__()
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

    def _ends(self) -> np.ndarray:
        """Where the range begins and ends, as shares of the width."""
        limits = self._edges[[0, -1]]
        ends = [limit if end is None else end for end, limit in zip(self.kept, limits, strict=True)]
        return np.interp(ends, limits, (0, 1))

    def paintEvent(self, _event: Any) -> None:
        painter = QPainter(self)
        width, floor = self.width(), self.height() - self.fontMetrics().height()
        low, high = self._ends()
        for place, height in enumerate(floor * self._counts / max(self._counts.max(), 1)):
            bar = QRectF(place * width / _BINS, floor - height, width / _BINS - 1, height)
            kept = low <= (place + 0.5) / _BINS <= high
            painter.fillRect(bar, self.kept_colour if kept else self.dropped_colour)
        for end, value in zip((low, high), self.kept, strict=True):
            if value is not None or self.draws_open_ends:
                painter.fillRect(QRectF(end * (width - 2), 0, 2, floor), self.palette().text())
        sides = Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight
        for side, edge in zip(sides, self._edges[[0, -1]], strict=True):
            painter.drawText(
                self.rect(), side | Qt.AlignmentFlag.AlignBottom, f"{round_digits(edge):g}"
            )

    def mousePressEvent(self, event: Any) -> None:
        self._end = int(event.position().x() / self.width() > self._ends().mean())
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: Any) -> None:
        share = event.position().x() / self.width()
        value = round_digits(float(np.interp(share, (0, 1), self._edges[[0, -1]])), 4)
        self.dragged.emit(self._end, value if 0 < share < 1 else None)


class Ranges(QWidget):
    """The field for filters. Like the others, it has a `value`, `changed` and `native`."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._ranges: dict[str, Range] = {}
        self._table = pd.DataFrame()
        self._filling = False
        self.names, self.histogram, self.listed = Choice(), Histogram(), plain()
        self.ends = Number("The lowest value"), Number("The highest value")
        choice, ends = FormGrid(), FormGrid()
        choice.add("Column", self.names, "A column of the points.")
        for title, end in zip(("Lowest", "Highest"), self.ends, strict=True):
            ends.add(title, end, f"The {title.lower()} value to keep.")
            end.show_chosen(None, "any")
            end.changed.connect(self._take)
        tip(self.histogram, "Drag either end of the range to keep.")
        clear = button("Clear filters", "Keep every row.", lambda: setattr(self, "value", None))
        column(choice, self.histogram, ends, self.listed, clear, into=self)
        self.names.changed.connect(self._show)
        self.histogram.dragged.connect(lambda end, value: setattr(self.ends[end], "value", value))

    @property
    def native(self) -> QWidget:
        return self

    @property
    def value(self) -> dict[str, Range] | None:
        _ = [end.value for end in self.ends]  # raises if one is half typed
        return dict(self._ranges) or None

    @value.setter
    def value(self, ranges: dict[str, Any] | None) -> None:
        self._ranges = {name: (low, high) for name, (low, high) in (ranges or {}).items()}
        self._show()
        self.changed.emit()

    @property
    def count(self) -> int:
        """How many columns have a range."""
        return len(self._ranges)

    def offer(self, table: pd.DataFrame) -> None:
        """Take the numeric columns of other points. A filter stays until it is cleared."""
        self._table = table.select_dtypes("number").rename(columns=str)
        self.names.offer((name, name) for name in self._table)
        self._show()

    def _values(self, name: str) -> np.ndarray:
        if name not in self._table:
            return np.full(len(self._table), np.nan)
        return self._table[name].to_numpy(float, na_value=np.nan)

    def _show(self) -> None:
        self._filling = True
        kept = self._ranges.get(self.names.value, (None, None))
        for end, value in zip(self.ends, kept, strict=True):
            end.value = value
        self._filling = False
        self.histogram.show_values(self._values(self.names.value))
        self._list()

    def _take(self) -> None:
        if self._filling or self.names.value is None:
            return
        try:
            self._ranges[self.names.value] = self.ends[0].value, self.ends[1].value
        except InputError:  # half typed; a run says so
            return
        self._ranges = {name: ends for name, ends in self._ranges.items() if ends != (None, None)}
        self._list()
        self.changed.emit()

    def _list(self) -> None:
        self.histogram.kept = self._ranges.get(self.names.value, (None, None))
        self.histogram.update()
        passed, lines = np.ones(len(self._table), bool), []
        for name, (low, high) in self._ranges.items():
            values = self._values(name)
            passed &= (low is None or values >= low) & (high is None or values <= high)
            ends = ("from", low), ("up to", high)
            lines.append(" ".join([name, *(f"{w} {end:g}" for w, end in ends if end is not None)]))
        self.listed.setText("\n".join([*lines, f"{passed.sum():,} of {len(passed):,} rows pass."]))
