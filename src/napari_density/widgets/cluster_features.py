"""The Cluster Objects widget."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from magicgui.widgets import CheckBox, LineEdit
from napari.components import ViewerModel
from napari.layers import Labels, Layer, Points
from napari.utils.events import Event

from napari_density.io.csv_files import write_csv
from napari_density.layers import measuring
from napari_density.layers.running import Picked
from napari_density.layers.setup import FeatureSetup
from napari_density.model.errors import InputError
from napari_density.model.point_result import FeatureResult
from napari_density.model.results import format_count
from napari_density.points.clustering import cluster_columns
from napari_density.points.figures import plot_features, plot_profiles
from napari_density.widgets.controls import Fold, button, column, page, row, tip
from napari_density.widgets.fields import Choice, Ticks
from napari_density.widgets.forms import MethodForms
from napari_density.widgets.import_dialog import add_importer
from napari_density.widgets.panel import Panel, Plot
from napari_density.widgets.picker import Picker
from napari_density.widgets.table_view import FrameView

_NO_FEATURES = "Import a table, or choose a layer with measurements, as Measure Labels gives them."
_TICK = "Tick the columns in which the classes should differ."
_NAME = "A name for the selected class, in the plots and in the export."
_SEARCH = "List only the columns with these words in their names, such as a channel or 'mean'."


class FeaturePicker(Picker):
    """A Labels or Points layer, and ticks for its columns."""

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(viewer, (Labels, Points), "Objects")
        self.columns, self.search = Ticks(_TICK), tip(LineEdit(), _SEARCH)
        self.search.native.setPlaceholderText("Search columns")
        self.search.changed.connect(self._filter)
        self.tick_found = button("Tick all", "Tick or untick all that are listed.", self._tick)

    def _filter(self) -> list[CheckBox]:
        """List only the columns whose names hold all words of the search, and give their ticks."""
        words, found = self.search.value.lower().split(), []
        for (name, _), tick in zip(self.columns.offered, self.columns, strict=True):
            tick.visible = matches = all(word in name.lower() for word in words)
            found += [tick] * matches
        return found

    def _tick(self) -> None:
        wanted = not all(tick.value for tick in self._filter())
        for tick in self._filter():
            tick.value = wanted

    def suits(self, layer: Layer) -> bool:
        return isinstance(layer, Labels | Points) and bool(measuring.list_measures(layer))

    def list_layers(self, layers: list[Layer]) -> None:
        """Those without features are listed too, since they may be measured later."""
        ranked = sorted(layers, key=lambda layer: not self.suits(layer))
        self.layers.offer((each.name, each) for each in ranked if isinstance(each, Labels | Points))

    def refresh(self) -> None:
        self._watch([self.layer])
        names = [] if self.layer is None else measuring.list_measures(self.layer)
        self.columns.offer((name, name) for name in names)
        self._filter()
        self.about.value = _TICK if names else _NO_FEATURES
        self.picked.emit(Picked(self.layer), None, False)

    def _on_layer_event(self, event: Event) -> None:
        if event.type == "features":
            self.refresh()


class ClusterFeatures(Panel[FeaturePicker, FeatureSetup]):
    """Sort the objects of a Labels or Points layer into classes by their measurements."""

    next_step = "Next: check Plot, and export under Classes."

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(FeaturePicker(napari_viewer), FeatureSetup)
        self.result: FeatureResult | None = None
        self._undo_colours: Callable[[], None] = lambda: None
        self.across = Choice(tooltip="The feature or principal component along x.")
        self.up = Choice(tooltip="The feature or principal component along y.")
        self.methods, self.plot = MethodForms(self.setup), Plot(self, "classes")
        self.classes = FrameView("Each class's size, and its median of each column.")
        self.heat_map, self.class_name = Plot(self, "heat map"), tip(LineEdit(), _NAME)
        self.class_name.native.setPlaceholderText("Select a class, type its name, press Enter")
        self.class_name.native.returnPressed.connect(self._name_class)
        self.export = self.bar.button("Export…", "Write each row with its class.", self._export)
        self.importer = add_importer(self)
        fold = Fold("Scaling and method", "How to cluster.", self.options, self.methods)
        search = row(self.picker.search, self.picker.tick_found, grow=self.picker.search)
        first = page(self.picker, fold, search, self.picker.columns)
        self.add_tab(first, "Set up", "The objects, and the columns to cluster them by.")
        plot = page(row(self.across, self.up), self.plot, grow=self.plot)
        self.add_tab(plot, "Plot", "The classes along any two columns.")
        classes = column(self.classes, self.class_name, self.export)
        self.add_tab(classes, "Classes", "A row for each class.")
        heat_map = page(self.heat_map, grow=self.heat_map)
        self.add_tab(heat_map, "Heat map", "Which columns are high or low in each class.")
        for axis in (self.across, self.up):
            axis.changed.connect(self._draw)
        self.picker.picked.connect(self._forget)
        self.picker.refresh()
        self.open()

    def run(self) -> None:
        layer, columns = self.picker.layer, self.picker.columns.value
        if layer is None or not columns:
            raise InputError(self.picker.about.value)
        objects, keywords = measuring.read_objects(layer), self.setup.request().keywords()

        def show(result: FeatureResult) -> None:
            if layer is not self.picker.layer or not measuring.read_objects(layer).equals(objects):
                raise InputError(f"{layer.name} has changed meanwhile. Press Run again.")
            self._forget()
            names = [*result.scaled, *result.components]
            best = names[:2] if len(result.scaled.columns) <= 2 else names[-2:]
            for axis, name in zip((self.across, self.up), best, strict=True):
                axis.offer((each, each) for each in names)
                axis.value = name
            self.setup.note_chosen(result.settings)
            self._adopt(result, 1)

        work = partial(cluster_columns, objects, columns=columns, **keywords)
        self.start_on_layer(work, show)

    def _adopt(self, result: FeatureResult, tab: int) -> None:
        """Give the layer the classes as features and colours, and turn to a tab."""
        objects = measuring.read_objects(layer := self.picker.layer)
        measuring.add_classes(layer, objects, result)
        self._forget()
        self._undo_colours = measuring.colour_by_class(layer, objects, result.labels)
        table = result.table.rename(columns={"label": "class"})
        table.insert(1, "name", table["class"].map(result.names))
        self.classes.show_frame(table)
        self.heat_map.show_drawing(partial(plot_profiles, result), 2)
        self._show(result, tab)

    def _show(self, result: FeatureResult | None, tab: int) -> None:
        self.result = result
        for index in (3, 2, 1):
            self.tabs.setTabEnabled(index, result is not None)
        self.tabs.setCurrentIndex(tab)
        self.show_summary(result)
        self._draw()

    def _name_class(self) -> None:
        if self.result and (rows := self.classes.selectionModel().selectedRows()):
            label = int(self.classes.model().rows[rows[0].row()]) + 1
            names = self.result.names | {label: self.class_name.value.strip()}
            self.class_name.value = ""
            self._adopt(replace(self.result, names={k: n for k, n in names.items() if n}), 2)

    def _draw(self) -> None:
        along = self.across.value, self.up.value
        self.plot.show_drawing(partial(plot_features, self.result, *along) if self.result else None)

    def _forget(self) -> None:
        """The classes were those of other objects, or of other measurements."""
        self._undo_colours()
        self._undo_colours = lambda: None
        self._show(None, 0)

    def _export(self) -> None:
        if self.result and (layer := self.picker.layer) is not None:
            rows = self.result.labelled_points()
            write, what = partial(write_csv, rows, overwrite=True), format_count(len(rows), "row")
            self.save_file(f"{layer.name}_classes.csv", "CSV (*.csv)", write, what)
