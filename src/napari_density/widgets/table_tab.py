"""The tab of a result's table, which is tied to its layers."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from napari.layers import Labels
from napari.utils.events import Event
from qtpy.QtCore import QModelIndex
from qtpy.QtWidgets import QWidget

from napari_density.images.outlines import save_outlines
from napari_density.io.csv_files import export_table, write_csv
from napari_density.layers.image_source import ImageSource
from napari_density.layers.measuring import plot_lineage
from napari_density.layers.session import Outcome
from napari_density.layers.view import centre_on, find_frame
from napari_density.model.image_result import ImageResult
from napari_density.model.point_result import PointResult
from napari_density.model.results import Result, format_count
from napari_density.widgets.controls import column, delay, plain, row, tip
from napari_density.widgets.fields import Choice, Number
from napari_density.widgets.panel import Panel, Plot
from napari_density.widgets.table_view import FrameView

Headings = dict[str, str]
"""The heading of each column, in the order in which they are shown."""

_TYPING_MILLISECONDS = 300
_CLICK_PIXELS = 4
_MAIN, _POINTS = "table", "points"
_TITLES = {"visits": "Visits of tracks", _POINTS: "All points"}
_ROWS_HELP = "Click a heading to sort, and a row to go to it in the viewer."
_OUTLINE_KINDS = "ImageJ ROIs (*.zip);;GeoJSON for QuPath (*.geojson)"
_LEADING = (
    *("label", "track", "dwell_seconds", "dwell_frames", "region"),
    *("molecules", "tracks", "count", "p_value", "frame"),
)
_POSITIONS = ("centroid_", "centre_", "spread_")
_OVERVIEW = ("area", "volume", "spot_count", "dab_optical_density")
_OVERVIEW_OF_CHANNELS = ("mean_intensity", "ring_ratio", "nucleus_cytoplasm_ratio")
_SHORTER = {
    "equivalent_": "",
    "_intensity": "",
    "axis_": "",
    "_length": " axis",
    "above_background": "above backgr.",
    "nucleus_cytoplasm_ratio": "nucleus / cytopl.",
    "cytoplasm": "cytopl.",
    "dab_optical": "DAB",
    "eccentricity": "eccen- tricity",
    "perimeter": "peri- meter",
}


class TableTab(QWidget):
    """Sort, filter and export a result's rows, and go from a row to its object and back."""

    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self._panel, self._viewer, self.bar = panel, panel.viewer, panel.bar
        self._outcome: Outcome | None = None
        self._contents: dict[str, tuple[str, Headings]] = {}
        """For each choice, the name of its table and the headings of the columns to show."""
        self._hide_noise, self._following = False, True
        self.which = Choice(tooltip="Which table, or which of its columns, to show.")
        self.measure = Choice(tooltip="Hide the rows that lie outside a range in this column.")
        self.least = tip(Number("The least value", "from", narrow=True), "Hide rows below this.")
        self.most = tip(Number("The greatest value", "to", narrow=True), "Hide rows above this.")
        self.view, self.count = FrameView(_ROWS_HELP), plain()
        rows, rois = (partial(self._export, way) for way in (self._write_rows, self._write_rois))
        self.export = self.bar.button("Export…", "Write the table's rows as CSV.", rows)
        self.outlines = self.bar.button("Outlines…", "Write them for ImageJ or QuPath.", rois)
        filters = row(self.measure, self.least, self.most, grow=self.measure)
        foot = row(self.count, self.outlines, self.export, grow=self.count)
        self.course = Choice(tooltip="What to plot over time.")
        self.plot = Plot(panel, "track", self.course)
        column(self.which, filters, self.view, self.plot, foot, into=self, grow=self.view)
        self.course.changed.connect(self._plot)
        self.view.selectionModel().currentRowChanged.connect(self._plot)
        self.typing = delay(self, _TYPING_MILLISECONDS, self._filter)
        self.which.changed.connect(self._show_table)
        self.measure.changed.connect(self._filter)
        for bound in (self.least, self.most):
            bound.changed.connect(lambda: self.typing.start())
        self.view.selectionModel().currentRowChanged.connect(self._go_to)
        self.view.clicked.connect(self._go_to)
        panel.listen_to_mouse(self._on_mouse)
        panel.session.outcome_changed.connect(self._show_outcome)

    def _show_outcome(self) -> None:
        """Show a new result, to which the filter applies as it stands if the layer is the same."""
        before, self._outcome, outcome = self._outcome, None, self._panel.session.outcome
        if before and not (outcome and outcome.layer is before.layer):
            before.output.hide_clusters(self._viewer)  # nothing else could now
            self.measure.select(None)
        self._contents = _list_contents(outcome) if outcome else {}
        self.which.offer((name, name) for name in self._contents)
        if outcome:
            measures = outcome.result.table.select_dtypes(["number", "bool"]).columns
            self.measure.offer([("No filter", None), *((name, name) for name in measures)])
            plotted = measures.difference([*_LEADING, "parent_track"], sort=False)
            self.course.offer((name, name) for name in sorted(plotted, key=_rank))
        self._outcome = outcome
        self.plot.show_drawing(None)
        self.outlines.visible = outcome is not None and isinstance(outcome.result, ImageResult)
        self._panel.show_tab(self, outcome is not None)
        self._show_table()

    def hide_noise(self, hidden: bool) -> None:
        self._hide_noise = hidden
        self._filter()

    @property
    def _name(self) -> str:
        return self._contents[self.which.value][0]

    def _table(self, result: Result, verbatim: bool = False) -> pd.DataFrame:
        if self._name == _POINTS and isinstance(result, PointResult):
            return result.labelled_points(verbatim=verbatim)
        return result.table if self._name == _MAIN else result.extra_tables[self._name]

    def _show_table(self) -> None:
        if self._outcome is None:
            self.view.show_frame(pd.DataFrame())
            return
        result = self._outcome.result
        table, titles = self._table(result), self._contents[self.which.value][1]
        units = {} if self._name == _POINTS else getattr(result, "units", {})
        if self._name == "regions" and "area" in table and units.get("area") == "nm²":
            table = table.eval("area = area / 1e6\nclusters_per_area = clusters_per_area * 1e6")
            units |= {"area": "µm²", "clusters_per_area": "1/µm²"}  # a cell is µm wide
        keyed = self._name in (_MAIN, "regions")
        self.view.show_frame(table[list(titles)] if titles else table, units, titles, keyed=keyed)
        self._filter()

    def _kept(self, table: pd.DataFrame) -> np.ndarray:
        """The rows of the main table that pass the filter."""
        kept, name = np.ones(len(table), bool), self.measure.value
        for bound, passes in (self.least, np.greater_equal), (self.most, np.less_equal):
            if name is not None and bound.value is not None:
                kept &= passes(table[name], bound.value).to_numpy()
        return kept

    def _filter(self, *_: object) -> None:
        self.bar.attempt(self._apply_filter)

    def _apply_filter(self) -> None:
        self.typing.stop()
        for bound in (self.least, self.most):
            bound.enabled = self.measure.value is not None
        if self._outcome is None:
            return
        table, model = self._outcome.result.table, self.view.model()
        kept, labels = self._kept(table), table["label"].to_numpy()
        hidden = np.setdiff1d(labels, labels[kept])  # an id may recur from frame to frame
        if self._name == _MAIN:
            model.keep(kept)
        elif "label" in model.frame:
            model.keep(~np.isin(model.frame["label"], hidden))
        hidden = np.r_[hidden, [0] * self._hide_noise]
        self._outcome.output.hide_clusters(self._viewer, hidden, np.unique(labels))
        tabs = self._panel.tabs
        tabs.setTabText(tabs.indexOf(self), "Table" if kept.all() else "Table •")
        total = format_count(len(model.frame), "row")
        self.count.value = total if kept.all() else f"{len(model.rows):,} of {total}"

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

    def _plot(self, *_: object) -> None:
        """The track of the present row, with its ancestors and descendants."""
        result, row = self._outcome and self._outcome.result, self.view.currentIndex().row()
        if isinstance(result, ImageResult) and result.tracks is not None and row >= 0:
            rows = self._table(result).iloc[self.view.model().rows[row]]
            if "track" in rows:
                track = int(rows["track"])
                self.plot.show_drawing(partial(plot_lineage, result, track, self.course.value))
                self.layout().activate()  # the plot takes room from the rows
                self.view.scrollTo(self.view.currentIndex())

    def _on_mouse(self, _viewer: object, event: Event) -> Iterator[None]:
        start = np.array(event.pos, float)
        yield
        while event.type == "mouse_move":
            yield
        if self._outcome and np.abs(np.array(event.pos) - start).max() <= _CLICK_PIXELS:
            label = self._outcome.output.label_at(self._viewer, event)
            is_tracked = getattr(self._outcome.result, "tracks", None) is not None
            if label and is_tracked and self._viewer.scene.camera.mouse_pan:  # no tool is in hand
                self._panel.tabs.setCurrentWidget(self)
                if self._name != _MAIN:  # only that has a row for each object
                    self.which.select(None)
            self.select(label)

    def select(self, label: int) -> None:
        """Select an object's first row, and leave the view where it is."""
        model = self.view.model()
        if not (self._outcome and label and "label" in model.frame):
            return
        own = model.frame["label"].to_numpy() == label
        for name, frame in find_frame(self._viewer, self._outcome.source).items():
            own &= model.frame[name].to_numpy() == frame
        if len(rows := np.flatnonzero(own[model.rows])):
            self._following = False
            self.view.selectRow(int(rows[0]))
            self._following = True

    def _export(self, export: Callable[[Any, str], None]) -> None:
        """Give it the result and the start of a file's name, once edits and the filter count."""

        def go_on() -> None:
            self._apply_filter()
            if last := self._outcome:
                export(last.result, last.source.name)

        self._panel.after_edits(go_on)

    def _write_rows(self, result: Any, stem: str) -> None:
        table = self._table(result, verbatim=True)
        table = export_table(result) if self._name == _MAIN else table
        rows = table.iloc[self.view.model().rows]
        write = partial(write_csv, rows, overwrite=True)
        what = format_count(len(rows), "row").lower()
        self._panel.save_file(f"{stem}_{self._name}.csv", "CSV (*.csv)", write, what)

    def _write_rois(self, result: Any, stem: str) -> None:
        kept = replace(result, table=result.table[self._kept(result.table)])
        write = partial(save_outlines, kept, overwrite=True)
        what = format_count(kept.n_clusters, "outline").lower()
        self._panel.save_file(f"{stem}_rois.zip", _OUTLINE_KINDS, write, what)


def _list_contents(outcome: Outcome) -> dict[str, tuple[str, Headings]]:
    result, source = outcome.result, outcome.source
    if isinstance(result, ImageResult) and isinstance(source, ImageSource):
        classes = [gate.name for gate in result.gates]
        groups = group_columns(list(result.table), source.image.channel_names, classes)
        contents = {name: (_MAIN, titles) for name, titles in groups.items()}
    else:
        contents = {"Clusters": (_MAIN, _title_all(result.table))}
    for name, table in result.extra_tables.items():
        contents[_TITLES.get(name, name.capitalize())] = name, _title_all(table)
    return contents | ({_TITLES[_POINTS]: (_POINTS, {})} if isinstance(result, PointResult) else {})


def _title_all(table: pd.DataFrame) -> Headings:
    return {name: _shorten(name) for name in sorted(table, key=_rank)}


def group_columns(
    columns: Sequence[str], channels: Sequence[str], classes: Sequence[str]
) -> dict[str, Headings]:
    """Of an image's table: an overview, the shape, each channel, and all of it."""
    parts = {name: _split_name(name, channels, classes) for name in columns}
    keys = [name for name in ("label", "frame", "track") if name in columns]

    def group(names: list[str], named_channels: bool = True) -> Headings:
        titles = {}
        for name in [*keys, *names]:
            measure, channel = parts[name]
            short = measure if name in classes else _shorten(measure)
            channel = f"ch.{channel}" if channel.isdecimal() else channel
            titles[name] = f"{short} {channel}" if named_channels and len(channels) > 1 else short
        return titles

    main = [name for name in columns if name in _OVERVIEW]
    means = [name for name in columns if parts[name][0] in _OVERVIEW_OF_CHANNELS]
    shape = [
        name for name in columns if not parts[name][1] and name not in (*classes, *_OVERVIEW[2:])
    ]
    groups = {
        "Overview": group([*classes, *main, *means]),
        "Size and shape": group(sorted(shape, key=_rank)),
    }
    for channel in channels:
        title = f"Intensity in {channel}" if len(channels) > 1 else "Intensity"
        groups[title] = group([n for n in columns if parts[n][1] == channel], named_channels=False)
    return groups | {"All columns": group(sorted(columns, key=_rank))}


def _split_name(name: str, channels: Sequence[str], classes: Sequence[str]) -> tuple[str, str]:
    if name not in classes and re.search("_intensity|_ratio|_background", name):
        if len(channels) == 1:
            return name, channels[0]
        for channel in sorted(channels, key=len, reverse=True):
            if name.endswith(f"_{channel}"):
                return name.removesuffix(f"_{channel}"), channel
    return name, ""


def _shorten(name: str) -> str:
    for long, short in _SHORTER.items():
        name = name.replace(long, short)
    return name


def _rank(column: str) -> int:
    """A click on a row shows its position, so the columns in sight go to other things."""
    if column in _LEADING:
        return _LEADING.index(column)
    return len(_LEADING) + column.startswith(_POSITIONS)
