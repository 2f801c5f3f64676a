"""The table of a result, tied to its layers."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from napari.layers import Labels
from qtpy.QtCore import QModelIndex, Qt, Signal
from qtpy.QtWidgets import QWidget

from napari_density.images.outlines import save_outlines
from napari_density.io.csv_files import export_table, write_csv
from napari_density.layers.image_source import ImageSource
from napari_density.layers.view import centre_on, frame_in_view
from napari_density.model.errors import InputError
from napari_density.model.image_result import ImageResult
from napari_density.model.point_result import PointResult
from napari_density.model.results import format_count
from napari_density.widgets.controls.callbacks import delayed
from napari_density.widgets.controls.dialogs import ask_new_file, file_stem
from napari_density.widgets.controls.fields import Choice, Number
from napari_density.widgets.controls.layout import button, column, plain, row, tip
from napari_density.widgets.controls.table_view import FrameView
from napari_density.widgets.panel import Panel, shows_errors
from napari_density.widgets.workbench.column_groups import column_groups
from napari_density.widgets.workbench.last_run import LastRun

_TYPING_MILLISECONDS = 300
_CLICK_PIXELS = 4
_WINDOW_SIZE = 1100, 560
_MAIN, _POINTS = "table", "points"
_TITLES = {"visits": "Visits of tracks", _POINTS: "All points"}
_ROWS_HELP = "Click a heading to sort, and a row to go to it in the viewer."
_OUTLINE_KINDS = "ImageJ ROIs (*.zip);;GeoJSON for QuPath (*.geojson)"


class TableTab(QWidget):
    """Sort, filter and export a result's rows, and go from a row to its object and back.

    `when_current` calls an action once the result is that of the layers as they are now.
    """

    retitled = Signal(str)

    def __init__(
        self, panel: Panel, when_current: Callable[[Callable[[], None]], object] = lambda act: act()
    ) -> None:
        super().__init__()
        self._viewer, self.bar = panel.viewer, panel.bar
        self._outcome: LastRun | None = None
        self._contents: dict[str, tuple[str, dict[str, str]]] = {}
        """For each choice, the name of its table and the headings of the columns to show."""
        self._hide_noise = False
        self._following = True
        self.which, self.measure = Choice(), Choice()
        self.least, self.most = Number("The least value"), Number("The greatest value")
        self.least.show_chosen(None, "from")
        self.most.show_chosen(None, "to")
        self.view = FrameView(_ROWS_HELP)
        self.wide = FrameView(_ROWS_HELP, self.view.model())
        self.wide.setSelectionModel(self.view.selectionModel())
        self.wide.setParent(self, Qt.WindowType.Window)
        self.wide.resize(*_WINDOW_SIZE)
        self.count = plain()
        self.enlarge = button("Enlarge", "Show the table in a window of its own.", self._enlarge)
        self.export = button(
            "Export…", "Write the rows in the table as CSV.", lambda: when_current(self._export)
        )
        self.outlines = button(
            "Outlines…",
            "Write the outlines of the objects in the table, for ImageJ or QuPath.",
            lambda: when_current(self._export_outlines),
        )
        tip(self.which, "Which table, or which of its columns, to show.")
        tip(self.measure, "Hide the rows that lie outside a range in this column.")
        tip(self.least, "Hide rows below this, in the column's unit.")
        tip(self.most, "Hide rows above this, in the column's unit.")
        for bound in (self.least, self.most):
            bound.setButtonSymbols(bound.ButtonSymbols.NoButtons)
            bound.setStyleSheet("QAbstractSpinBox {min-width: 56px; padding: 1px 2px}")
        head = row(self.which, self.enlarge, stretch=0)
        filters = row(self.measure, self.least, self.most, stretch=0)
        foot = row(self.count, self.outlines, self.export, stretch=0)
        column(head, filters, self.view, foot, into=self, margin=4)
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
        self._contents = _contents_of(outcome) if outcome else {}
        self.which.offer((name, name) for name in self._contents)
        if outcome:
            measures = outcome.result.table.select_dtypes(["number", "bool"]).columns
            self.measure.offer([("No filter", None), *((name, name) for name in measures)])
        self._outcome = outcome
        self.outlines.setVisible(outcome is not None and isinstance(outcome.result, ImageResult))
        self.setEnabled(outcome is not None)
        self._show_table()

    def hide_noise(self, hidden: bool) -> None:
        self._hide_noise = hidden
        self._filter()

    @property
    def _name(self) -> str:
        return self._contents[self.which.value][0]

    def _table(self, result: Any, verbatim: bool = False) -> pd.DataFrame:
        if self._name == _POINTS:
            return result.labelled_points(verbatim=verbatim)
        return result.table if self._name == _MAIN else result.extra_tables[self._name]

    def _show_table(self) -> None:
        if self._outcome is None:
            self.view.show_frame(pd.DataFrame())
            self.wide.hide()
            self.retitled.emit("Table")
            self.count.setText("There is no result yet.")
            return
        result: Any = self._outcome.result
        table, titles = self._table(result), self._contents[self.which.value][1]
        units = {} if self._name == _POINTS else result.units
        keyed = self._name == _MAIN
        self.view.show_frame(table[list(titles)] if titles else table, units, titles, keyed=keyed)
        self.wide.lay_out(keyed)
        self.wide.setWindowTitle(f"Table: {self.which.value}")
        self._filter()

    def _enlarge(self) -> None:
        if self._outcome and self._name == _MAIN:
            self.which.value = [k for k, (name, _) in self._contents.items() if name == _MAIN][-1]
        self.wide.show()
        self.wide.raise_()

    def _kept(self, table: pd.DataFrame) -> np.ndarray:
        """The rows of the main table that pass the filter."""
        kept = np.ones(len(table), bool)
        if self.measure.value is not None:
            values, least, most = table[self.measure.value], self.least.value, self.most.value
            if least is not None:
                kept &= (values >= least).to_numpy()
            if most is not None:
                kept &= (values <= most).to_numpy()
        return kept

    @shows_errors
    def _filter(self, *_: Any) -> None:
        self.typing.stop()
        for bound in (self.least, self.most):
            bound.setEnabled(self.measure.value is not None)
        if self._outcome is None:
            return
        table, model = self._outcome.result.table, self.view.model()
        kept, labels = self._kept(table), table["label"].to_numpy()
        hidden = np.setdiff1d(labels, labels[kept])  # an id may recur from frame to frame
        if self._name == _MAIN:
            model.keep(kept)
        elif "label" in model.frame:
            model.keep(~np.isin(model.frame["label"], hidden))
        self._outcome.output.hide_clusters(self._viewer, np.r_[hidden, [0] * self._hide_noise])
        self.retitled.emit("Table" if kept.all() else "Table (filtered)")
        total = format_count(len(model.frame), "row")
        self.count.setText(total if kept.all() else f"{len(model.rows):,} of {total}")

    def _go_to(self, index: QModelIndex) -> None:
        model, viewer = self.view.model(), self._viewer
        if not (self._outcome and index.isValid() and self._following and "label" in model.frame):
            return
        result, at = self._outcome.result, model.rows[index.row()]
        label = model.frame["label"].iloc[at]
        if isinstance(result, ImageResult):
            found = self._table(result).iloc[[at]]
        else:
            found = result.table[result.table["label"] == label]
        for each in found.to_dict("records"):
            centre_on(viewer, self._outcome.source, each)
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
        """Select an object's first row, and leave the view where it is."""
        model = self.view.model()
        if not (self._outcome and label and "label" in model.frame):
            return
        own = model.frame["label"].to_numpy() == label
        for name, frame in frame_in_view(self._viewer, self._outcome.source).items():
            own &= model.frame[name].to_numpy() == frame
        if len(rows := np.flatnonzero(own[model.rows])):
            self._following = False
            self.view.selectRow(int(rows[0]))
            self._following = True

    def _to_export(self) -> tuple[Any, str]:
        """The result, and the start of a file's name."""
        if self._outcome is None:
            raise InputError("There is no table yet. Press Run.")
        if self.typing.isActive():
            self._filter()
        return self._outcome.result, file_stem(self._outcome.source.name)

    @shows_errors
    def _export(self) -> None:
        result, stem = self._to_export()
        table = self._table(result, verbatim=True)
        table = export_table(result) if self._name == _MAIN else table
        rows = table.iloc[self.view.model().rows]
        if path := ask_new_file(
            self, "Export the table", f"{stem}_{self._name}.csv", "CSV (*.csv)"
        ):
            self.bar.start(
                lambda: write_csv(rows, path, overwrite=True),
                lambda _: self.bar.say(f"Wrote {format_count(len(rows), 'row')} to {path}."),
            )

    @shows_errors
    def _export_outlines(self) -> None:
        result, stem = self._to_export()
        kept = replace(result, table=result.table[self._kept(result.table)])
        if path := ask_new_file(self, "Export the outlines", f"{stem}_rois.zip", _OUTLINE_KINDS):
            found = format_count(kept.n_clusters, "outline").lower()
            self.bar.start(
                lambda: save_outlines(kept, path, overwrite=True),
                lambda _: self.bar.say(f"Wrote {found} to {path}."),
            )


def _contents_of(outcome: LastRun) -> dict[str, tuple[str, dict[str, str]]]:
    result, source = outcome.result, outcome.source
    if isinstance(result, ImageResult) and isinstance(source, ImageSource):
        classes = [gate.name for gate in result.gates]
        groups = column_groups(list(result.table), source.image.channel_names, classes)
        contents = {group.name: (_MAIN, group.titles) for group in groups}
    else:
        contents = {"Clusters": (_MAIN, column_groups(list(result.table), (), ())[0].titles)}
    for name, table in result.extra_tables.items():
        titles = column_groups(list(table), (), ())[0].titles
        contents[_TITLES.get(name, name.capitalize())] = name, titles
    return contents | ({_TITLES[_POINTS]: (_POINTS, {})} if isinstance(result, PointResult) else {})
