"""The Cluster Objects widget."""

from collections.abc import Callable
from typing import Any, NamedTuple

from napari.components import ViewerModel
from napari.layers import Labels, Layer, Points
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QCheckBox, QListWidget, QListWidgetItem, QTabWidget, QWidget

from napari_density.io.csv_files import write_csv
from napari_density.layers.object_features import (
    add_classes,
    colour_by_class,
    measurements_of,
    objects_of,
)
from napari_density.methods.dbscan import DBSCAN
from napari_density.model.errors import InputError
from napari_density.model.point_options import FeatureOptions
from napari_density.model.results import format_count
from napari_density.points.clustering.features import cluster_columns
from napari_density.widgets.controls.dialogs import ask_new_file, file_stem
from napari_density.widgets.controls.fields import Choice
from napari_density.widgets.controls.forms import MethodForms, field_for
from napari_density.widgets.controls.layout import FormGrid, button, column, page, plain, row, tip
from napari_density.widgets.controls.table_view import FrameView
from napari_density.widgets.panel import Panel, shows_errors
from napari_density.widgets.panel.plot import Plot, scrolled
from napari_density.widgets.panel.run_bar import RunBar

_NO_FEATURES = "Choose a layer that has measurements. Measure Labels gives them to any labels."


class FeaturePicker(QWidget):
    """A Labels or Points layer, and ticks for its columns."""

    changed = Signal()
    """Another layer was chosen, or this one's features have changed."""

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self._viewer = viewer
        self.layer: Layer | None = None
        self.layers, self.columns, self.advice = Choice(), QListWidget(), plain(_NO_FEATURES)
        rows = FormGrid()
        rows.add("Objects", self.layers, "The Labels or Points layer whose features to cluster.")
        tip(self.columns, "Tick the measurements in which the classes should differ.")
        column(rows, self.advice, self.columns, into=self)
        self.layers.changed.connect(self._on_layer)
        self._list_columns()

    @property
    def ticked(self) -> list[str]:
        items = map(self.columns.item, range(self.columns.count()))
        return [item.text() for item in items if item.checkState() == Qt.CheckState.Checked]

    def suits(self, layer: Layer) -> bool:
        return isinstance(layer, Labels | Points) and bool(measurements_of(layer))

    def list_layers(self) -> None:
        """Those without features are listed too, since they may be measured later."""
        layers = [
            each for each in reversed(self._viewer.layers) if isinstance(each, Labels | Points)
        ]
        ranked = sorted(layers, key=lambda layer: not self.suits(layer))
        self.layers.offer((layer.name, layer) for layer in ranked)

    def start_on(self, layer: Layer) -> None:
        self.layers.value = layer

    def release(self) -> None:
        self.layers.offer([])

    def _on_layer(self) -> None:
        if self.layer is not None:
            self.layer.events.features.disconnect(self._list_columns)
        self.layer = self.layers.value
        if self.layer is not None:
            self.layer.events.features.connect(self._list_columns)
        self._list_columns()

    def _list_columns(self, _event: Any = None) -> None:
        ticked, names = self.ticked, [] if self.layer is None else measurements_of(self.layer)
        self.columns.clear()
        for name in names:
            state = Qt.CheckState.Checked if name in ticked else Qt.CheckState.Unchecked
            QListWidgetItem(name, self.columns).setCheckState(state)
        self.advice.setVisible(not names)
        self.changed.emit()


class Scatter(NamedTuple):
    """A result along two of its features or principal components, as a `Plot` takes it."""

    result: Any
    x: str
    y: str
    panels: int = 1

    def figure(self, **where: Any) -> Any:
        from napari_density.points.feature_figure import feature_figure

        return feature_figure(self.result, self.x, self.y, **where)


class ClusterFeatures(Panel):
    """Sort the objects of a Labels or Points layer into classes by their measurements."""

    title = "Cluster Objects"
    picker: Any

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.result: Any = None
        self._undo_colours: Callable[[], None] | None = None
        self.picker = FeaturePicker(self.viewer)
        self.bar = RunBar("Run", "Cluster the objects by the ticked columns.", self.run)
        options, basic, finer = FormGrid(), FormGrid(), FormGrid()
        (scaling,) = (each for each in FeatureOptions.declarations() if each.name == "scaling")
        self.scaling = field_for(scaling)
        options.add(scaling.title, self.scaling, scaling.help)
        self.automatic = QCheckBox("Choose the method for me")
        self.automatic.setChecked(True)
        self.methods = MethodForms(DBSCAN, basic, finer)
        by_hand = column(self.methods.head, basic, finer)
        by_hand.hide()
        self.automatic.toggled.connect(by_hand.setHidden)

        self.across, self.up, self.plot = Choice(), Choice(), Plot(self, "classes")
        tip(self.across, "The feature or principal component along x.")
        tip(self.up, "The feature or principal component along y.")
        self.classes = FrameView("Each class's size, and its median of each column.")
        self.export = button("Export…", "Write each object's row with its class.", self._export)
        self.tabs = QTabWidget()
        self.tabs.addTab(page(self.picker, options, self.automatic, by_hand), "Set up")
        self.tabs.addTab(
            column(scrolled(self.plot, row(self.across, self.up)), self.plot.save), "Plot"
        )
        self.tabs.addTab(column(self.classes, self.export, margin=4), "Classes")
        column(self.tabs, self.bar, into=self, margin=4).layout().setStretch(0, 1)
        for axis in (self.across, self.up):
            axis.changed.connect(self._draw)
        self.picker.changed.connect(self._forget)
        self.bar.busy_changed.connect(self.on_busy)
        self._forget()
        self.open()

    @shows_errors
    def run(self) -> None:
        """Do as the Run button does."""
        if not self.picker.columns.count():
            raise InputError(_NO_FEATURES)
        if not (columns := self.picker.ticked):
            raise InputError("Tick the columns to cluster by.")
        objects, scaling, method = objects_of(self.picker.layer), self.scaling.value, None
        if not self.automatic.isChecked():
            method = self.methods.choice.value(**self.methods.form.changes())

        def show(layer: Layer, result: Any) -> None:
            if layer is not self.picker.layer or not objects_of(layer).equals(objects):
                raise InputError(f"{layer.name} has changed meanwhile. Press Run again.")
            add_classes(layer, objects, result.labels)
            self._forget()
            self._undo_colours = colour_by_class(layer, objects, result.labels)
            self._show(result)

        self.start_on_layer(
            lambda: cluster_columns(objects, method, columns=columns, scaling=scaling), show
        )

    def _show(self, result: Any) -> None:
        names = [*result.scaled, *result.components]
        best = names[:2] if len(result.scaled.columns) <= 2 else names[-2:]
        for axis, name in zip((self.across, self.up), best, strict=True):
            axis.offer((each, each) for each in names)
            axis.value = name
        self.result = result
        self.classes.show_frame(result.table.rename(columns={"label": "class"}))
        self._enable_results(True)
        self.tabs.setCurrentIndex(1)
        self._draw()
        self.bar.sum_up(result.summary)

    def _draw(self) -> None:
        self.plot.show_report(
            self.result and Scatter(self.result, self.across.value, self.up.value)
        )

    def _forget(self) -> None:
        """The classes were those of other objects, or of other measurements."""
        if self._undo_colours:
            self._undo_colours()
        self.result = self._undo_colours = None
        self._enable_results(False)
        self._draw()

    def _enable_results(self, enabled: bool) -> None:
        for index in (2, 1):
            self.tabs.setTabEnabled(index, enabled)

    @shows_errors
    def _export(self) -> None:
        rows, name = (
            self.result.labelled_points(),
            f"{file_stem(self.picker.layer.name)}_classes.csv",
        )
        if path := ask_new_file(self, "Export the objects", name, "CSV (*.csv)"):
            self.bar.start(
                lambda: write_csv(rows, path, overwrite=True),
                lambda _: self.bar.say(f"Wrote {format_count(len(rows), 'row')} to {path}."),
            )
