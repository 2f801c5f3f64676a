"""The table of a result, tied to its layers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from napari.layers import Labels
from qtpy.QtCore import QModelIndex, Signal
from qtpy.QtWidgets import QWidget

from napari_density.io.tables import write_csv
from napari_density.layers.view import centre_on
from napari_density.model.errors import InputError
from napari_density.model.point_result import PointResult
from napari_density.model.results import counted
from napari_density.pipeline.export import exported_table
from napari_density.widgets.controls.callbacks import delayed
from napari_density.widgets.controls.dialogs import ask_new_file, file_stem
from napari_density.widgets.controls.fields import Choice, Number
from napari_density.widgets.controls.layout import button, column, plain, row, tip
from napari_density.widgets.controls.table_view import FrameView
from napari_density.widgets.panel import Panel, shows_errors
from napari_density.widgets.workbench.last_run import LastRun

_TYPING_MILLISECONDS = 300
_CLICK_PIXELS = 4


class TableTab(QWidget):
    """Sort, filter and export the clusters, and go from a row to its cluster and back."""

    retitled = Signal(str)

    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self._viewer, self.bar = panel.viewer, panel.bar
        self._outcome: LastRun | None = None
        self._hide_noise = False
        self._following = True
        self.which, self.measure = Choice(), Choice()
        self.least, self.most = Number("The least value"), Number("The greatest value")
        self.least.show_chosen(None, "from")
        self.most.show_chosen(None, "to")
        self.view = FrameView("Click a heading to sort, and a row to go to its cluster.")
        self.count = plain()
        self.export = button("Export…", "Write the rows in the table as CSV.", self._export)
        tip(self.which, "Which table to show.")
        tip(self.measure, "Hide the clusters that lie outside a range in this column.")
        tip(self.least, "Hide clusters below this, in the column's unit.")
        tip(self.most, "Hide clusters above this, in the column's unit.")
        for bound in (self.least, self.most):
            bound.setButtonSymbols(bound.ButtonSymbols.NoButtons)
            bound.setStyleSheet("QAbstractSpinBox {min-width: 56px; padding: 1px 2px}")
        filters = row(self.measure, self.least, self.most, stretch=0)
        foot = row(self.count, self.export, stretch=0)
        column(self.which, filters, self.view, foot, into=self, margin=4)
        self.which.changed.connect(self._show_table)
        self.typing = delayed(self, _TYPING_MILLISECONDS, self._filter)
        self.measure.changed.connect(self._filter)
        for bound in (self.least, self.most):
            bound.changed.connect(self.typing.start)
        self.view.selectionModel().currentRowChanged.connect(self._go_to)
        self.view.clicked.connect(self._go_to)
        panel.listen_to_mouse(self._on_mouse)
        self.show_outcome(None)

    def show_outcome(self, outcome: LastRun | None) -> None:
        """Show a new result, to which the filter applies as it stands if the layer is the same."""
        before, self._outcome = self._outcome, None
        if before and not (outcome and outcome.layer is before.layer):
            before.output.hide_clusters(self._viewer, np.zeros(0, int))  # nothing else could now
            self.measure.value = None
        tables, measures = [], []
        if outcome:
            result = outcome.result
            tables = ["Clusters"]
            if isinstance(result, PointResult):
                tables += ["Visits of tracks"] * (result.visits is not None) + ["All points"]
            measures = list(result.table.select_dtypes(["number", "bool"]).columns)
        self.which.offer((name, name) for name in tables)
        self.which.setVisible(len(tables) > 1)
        if measures:
            self.measure.offer([("No filter", None), *((name, name) for name in measures)])
        self._outcome = outcome
        self.setEnabled(outcome is not None)
        self._show_table()

    def hide_noise(self, hidden: bool) -> None:
        self._hide_noise = hidden
        self._filter()

    def _table(self, result: Any) -> pd.DataFrame:
        if self.which.value == "All points":
            return result.labelled_points()
        return result.table if self.which.value == "Clusters" else result.visits

    def _show_table(self) -> None:
        if self._outcome is None:
            self.view.show_frame(pd.DataFrame())
            self.retitled.emit("Table")
            self.count.setText("Press Run to fill the table.")
            return
        result: Any = self._outcome.result
        table = self._table(result)
        if self.which.value == "All points":
            self.view.show_frame(table)
        else:
            self.view.show_frame(table[sorted(table, key=_rank)], result.units)
        self._filter()

    @shows_errors
    def _filter(self, *_: Any) -> None:
        self.typing.stop()
        for bound in (self.least, self.most):
            bound.setEnabled(self.measure.value is not None)
        if self._outcome is None:
            return
        table = self._outcome.result.table
        outside = np.zeros(len(table), bool)
        if self.measure.value is not None:
            values, least, most = table[self.measure.value], self.least.value, self.most.value
            if least is not None:
                outside |= ~(values >= least).to_numpy()
            if most is not None:
                outside |= ~(values <= most).to_numpy()
        hidden = table["label"].to_numpy()[outside]
        model = self.view.shown
        model.keep(~np.isin(model.frame["label"], hidden))
        self._outcome.output.hide_clusters(self._viewer, np.r_[hidden, [0] * self._hide_noise])
        self.retitled.emit("Table (filtered)" if len(hidden) else "Table")
        total = counted(len(model.frame), "row")
        self.count.setText(f"{len(model.rows):,} of {total}" if len(hidden) else total)

    def _go_to(self, index: QModelIndex) -> None:
        if self._outcome is None or not index.isValid() or not self._following:
            return
        model, viewer = self.view.shown, self._viewer
        label = model.frame["label"].iloc[model.rows[index.row()]]
        table, source = self._outcome.result.table, self._outcome.source
        for cluster in table[table["label"] == label].to_dict("records"):
            centre_on(viewer, source, cluster)
            for layer in self._outcome.output.layers(viewer):
                if isinstance(layer, Labels):
                    layer.selected_label = int(label)

    def _on_mouse(self, _viewer: Any, event: Any) -> Iterator[None]:
        start = np.array(event.pos, float)
        yield
        while event.type == "mouse_move":
            yield
        if self._outcome and np.abs(np.array(event.pos) - start).max() <= _CLICK_PIXELS:
            self.select(self._outcome.output.label_at(self._viewer, event))

    def select(self, label: int) -> None:
        """Select a cluster's first row, and leave the view where it is."""
        model = self.view.shown
        rows = np.flatnonzero(model.frame["label"].to_numpy()[model.rows] == label)
        if label and len(rows):
            self._following = False
            self.view.selectRow(int(rows[0]))
            self._following = True

    @shows_errors
    def _export(self) -> None:
        if self._outcome is None:
            raise InputError("There is no table yet. Press Run.")
        if self.typing.isActive():
            self._filter()
        ending = {"Clusters": "table", "All points": "points"}.get(self.which.value, "visits")
        name = f"{file_stem(self._outcome.source.name)}_{ending}.csv"
        result = self._outcome.result
        table = exported_table(result) if ending == "table" else self._table(result)
        rows = table.iloc[self.view.shown.rows]
        if path := ask_new_file(self, "Export the table", name, "CSV (*.csv)"):
            self.bar.start(
                lambda: write_csv(rows, path, overwrite=True),
                lambda _: self.bar.say(f"Wrote {counted(len(rows), 'row')} to {path}."),
            )


def _rank(column: str) -> int:
    """A click on a row shows its position, so the few columns in sight go to other things."""
    leading = ("track", "label", "dwell_seconds", "dwell_frames", "count", "p_value", "frame")
    if column in leading:
        return leading.index(column)
    return len(leading) + column.startswith(("centroid_", "centre_", "spread_"))
