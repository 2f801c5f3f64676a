"""A table that sorts and filters by index arrays, and formats only the cells in sight."""

from collections.abc import Collection, Mapping
from html import escape
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtWidgets import QHeaderView, QTableView

from napari_density.widgets.controls import tip

_ROWS_TO_SIZE_BY, _HEADING_WIDTH = 30, 7
_CELL_PADDING = 9  # pixels
_SORTED = {Qt.SortOrder.AscendingOrder: "▲", Qt.SortOrder.DescendingOrder: "▼"}
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class FrameModel(QAbstractTableModel):
    """Some rows of a DataFrame, in some order."""

    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.frame = pd.DataFrame()
        self.rows = np.zeros(0, np.intp)
        """The row of `frame` behind each row of the view."""
        self._order, self._kept = self.rows, np.zeros(0, bool)
        self._headings: list[str] = []
        self._columns: list[Any] = []
        self._sorted_by: dict[int, str] = {}

    def show(
        self, frame: pd.DataFrame, units: Mapping[str, str], titles: Mapping[str, str]
    ) -> None:
        self.beginResetModel()
        self.frame = frame
        self._columns = [frame.iloc[:, index].array for index in range(frame.shape[1])]
        self._headings = [_wrap_heading(titles.get(n, str(n)), units.get(n)) for n in frame.columns]
        self._sorted_by = {}
        self.rows = self._order = np.arange(len(frame))
        self._kept = np.ones(len(frame), bool)
        self.endResetModel()

    def keep(self, kept: np.ndarray) -> None:
        self._arrange(self._order, kept)

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        if 0 <= column < len(self._columns):
            values = pd.Series(self._columns[column])
            values = values.astype(str) if values.dtype == object else values
            rising = order == Qt.SortOrder.AscendingOrder
            ordered = values.sort_values(ascending=rising, kind="stable").index.to_numpy()
            self._sorted_by = {column: _SORTED[order]}
            self._arrange(ordered, self._kept)

    def _arrange(self, order: np.ndarray, kept: np.ndarray) -> None:
        self.beginResetModel()
        self._order, self._kept, self.rows = order, kept, order[kept[order]]
        self.headerDataChanged.emit(Qt.Orientation.Horizontal, 0, max(len(self._columns) - 1, 0))
        self.endResetModel()

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(self._columns)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        if role == Qt.ItemDataRole.DisplayRole:
            return _cell(self._columns[index.column()][self.rows[index.row()]])
        if role == Qt.ItemDataRole.TextAlignmentRole:
            return _RIGHT if self.frame.dtypes.iloc[index.column()].kind in "iufb" else None
        return None

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> object:
        if orientation == Qt.Orientation.Vertical:
            is_text = role == Qt.ItemDataRole.DisplayRole and self._columns
            return _cell(self._columns[0][self.rows[section]]) if is_text else None
        if role == Qt.ItemDataRole.DisplayRole:
            return f"{self._headings[section]}\n{self._sorted_by.get(section, '')}".rstrip()
        if role == Qt.ItemDataRole.ToolTipRole:
            return f"<p>{escape(str(self.frame.columns[section]))}</p>"
        return None

    def texts(self, column: int) -> list[str]:
        """The lines of a column's heading, and a sample of its cells with the extremes."""
        values = self.frame.iloc[:, column]
        sample = [*values.iloc[:: 1 + len(values) // _ROWS_TO_SIZE_BY]]
        if values.dtype.kind in "iuf":
            sample += [values.min(), values.max()]
        return [*self._headings[column].splitlines(), *map(_cell, sample)]


class FrameView(QTableView):
    """Whole rows are selected, and a click on a heading sorts."""

    def __init__(self, tooltip: str) -> None:
        super().__init__()
        self.setModel(FrameModel(self))
        self.setSelectionBehavior(self.SelectionBehavior.SelectRows)
        self.setSelectionMode(self.SelectionMode.SingleSelection)
        self.setHorizontalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.setWordWrap(False)
        self.setMinimumHeight(1)
        self.verticalHeader().hide()
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        header = self.horizontalHeader()
        header.setMinimumSectionSize(1)
        self.setStyleSheet("QHeaderView::section {padding: 1px 3px}")
        header.setHighlightSections(False)  # which asks, row by row, if a column is all selected
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(True)
        header.setSortIndicatorShown(False)  # it would take a third of every column's width
        self.model().modelReset.connect(self.updateGeometries)  # the arrow may add a line
        tip(header, tooltip)

    def show_frame(
        self,
        frame: pd.DataFrame,
        units: Mapping[str, str] | None = None,
        titles: Mapping[str, str] | None = None,
        *,
        keyed: bool = False,
    ) -> None:
        """`titles` stand in for long names. If `keyed`, the first column does not scroll away."""
        self.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.model().show(frame, units or {}, titles or {})
        self.ensurePolished()
        width_of = self.fontMetrics().horizontalAdvance
        for column in range(self.model().columnCount()):  # as narrow as its text allows
            widths = map(width_of, self.model().texts(column))
            self.setColumnWidth(column, _CELL_PADDING + max(widths, default=0))
        self.setColumnHidden(0, keyed)
        self.verticalHeader().setVisible(keyed)

    def show_all_rows(self, frame: pd.DataFrame, first: Collection[str], **units: str) -> None:
        """Be as tall as they are, for a page that scrolls. The columns in `first` lead."""
        self.show_frame(frame[sorted(frame, key=lambda name: name not in first)], units)
        bars = self.horizontalHeader().sizeHint() + self.horizontalScrollBar().sizeHint()
        self.setFixedHeight(self.verticalHeader().length() + bars.height() + _CELL_PADDING)


def _wrap_heading(name: str, unit: str | None) -> str:
    """On several lines, so that a narrow dock shows several columns."""
    words = name.replace("_", " ") + (f" ({unit})" if unit else "")
    return fill(words, _HEADING_WIDTH, break_long_words=False)


def _cell(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        whole = value == 0 or 999.95 <= abs(float(value)) < 1e12
        return "" if np.isnan(value) else f"{value:.0f}" if whole else f"{value:#.4g}"
    return "" if value is None or value is pd.NA else str(value)
