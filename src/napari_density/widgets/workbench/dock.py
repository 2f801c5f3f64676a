"""What Segment Image and Cluster Points share: their tabs, above Run."""

from collections.abc import Callable
from typing import Any, ClassVar

from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QTabWidget, QWidget

from napari_density.layers.appearance import LayerData
from napari_density.layers.edits import edited_labels, with_labels
from napari_density.layers.image_source import ImageSource
from napari_density.layers.measuring import describe_objects
from napari_density.layers.running import result_and_layers
from napari_density.layers.view import channel_to_check, show_channel
from napari_density.model.errors import InputError
from napari_density.model.image_result import ImageResult
from napari_density.widgets.controls.callbacks import delayed
from napari_density.widgets.controls.layout import column, tip
from napari_density.widgets.panel import Panel, shows_errors
from napari_density.widgets.panel.picker import LayerPicker
from napari_density.widgets.panel.run_bar import RunBar
from napari_density.widgets.workbench.explain_tab import ExplainTab
from napari_density.widgets.workbench.files_tab import FilesTab
from napari_density.widgets.workbench.last_run import LastRun
from napari_density.widgets.workbench.live_preview import LivePreview
from napari_density.widgets.workbench.precompiling import precompile
from napari_density.widgets.workbench.setup_tab import SetupTab
from napari_density.widgets.workbench.table_tab import TableTab

_PAINTING_MILLISECONDS = 500


class Workbench(Panel):
    """Set up a run, look into its parameters, read its table, and save it or repeat it."""

    title: ClassVar[str]
    outcome_changed = Signal(object)
    """The new `LastRun`, or None."""

    def __init__(
        self, viewer: ViewerModel, kinds: tuple[type[Layer], ...], noun: str, setup: type[SetupTab]
    ) -> None:
        super().__init__(viewer)
        self.outcome: LastRun | None = None
        self.picker = LayerPicker(self.viewer, kinds, noun)
        self.bar = RunBar("Run", "Work on the whole layer, and show the result.", self.run)
        self.setup = setup(self.picker)
        self.explain = ExplainTab(self, self.setup)
        self.table = TableTab(self, self.after_edits)
        self.files = FilesTab(self, self.setup, self.after_edits)
        self.preview = LivePreview(self, self.setup)
        self.keep = QCheckBox("Keep earlier")
        tip(self.keep, "Give each run new layers. A result that you painted on is always kept.")
        for switch in (self.preview, self.keep):
            self.bar.switches.layout().addWidget(switch)
        self.painting = delayed(self, _PAINTING_MILLISECONDS, self._after_painting)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.files, "Files")
        self.tabs.setTabToolTip(0, "Save results and settings, or run a whole folder.")
        self.add_tab(self.setup, "Set up", "The layer, the method and its options.")
        self.add_tab(self.explain, "Plot", "Choose the parameters by eye.")
        self.add_tab(self.table, "Table", "Sort, filter and export what was found.")
        self.tabs.setCurrentIndex(0)
        column(self.tabs, self.bar, into=self, margin=4).layout().setStretch(0, 1)
        self.tabs.currentChanged.connect(self._on_tab)
        self.explain.drawn.connect(self._sum_up_again)
        self.table.retitled.connect(self._retitle_table)
        self.setup.noticed.connect(self.bar.say)
        self.bar.busy_changed.connect(self.on_busy)
        self.setup.changed.connect(self._tell_other_docks)
        self.closed.connect(self._forget_outcome)
        self.listen(self.viewer.layers.events.removed, self._on_removed)
        self.open()
        if hasattr(self.viewer, "window"):  # a bare ViewerModel is a script's or a test's
            precompile(self.setup.options_kind.task)

    def add_tab(self, tab: QWidget, title: str, tooltip: str) -> None:
        """Add a tab in front of Files, which stays last."""
        self.tabs.setTabToolTip(self.tabs.insertTab(self.tabs.count() - 1, tab, title), tooltip)

    @shows_errors
    def run(self) -> None:
        """Do as the Run button does."""
        source, keywords = self.picker.source(), self.setup.request().keywords()
        read = [self.picker.layer, *self.picker.channels.value]

        def show(layer: Layer, answer: Any) -> None:
            self._show(LastRun(layer, source, answer[0]), answer[1])
            if isinstance(source, ImageSource):
                show_channel(
                    self.viewer, source, read, channel_to_check(source, answer[0].settings)
                )

        self.start_on_layer(lambda: result_and_layers(source, **keywords), show)

    def _show(self, outcome: LastRun, layers: list[LayerData]) -> None:
        self.preview.clear()
        keep = self.keep.isChecked() or self._edited_labels() is not None
        keep = keep or outcome.output.differ_in_kind(layers)
        outlines = isinstance(outcome.result, ImageResult) and outcome.result.noun != "cluster"
        outcome.output.show(self.viewer, layers, keep=keep, outlines=outlines)
        outcome.output.on_edit.connect(self._on_edit)
        self.preview.clear()  # new layers can move the view, which would ask for another
        self.set_outcome(outcome)
        if outcome.layer is self.picker.layer:
            self.setup.show_chosen(outcome.result.settings)
        self.bar.sum_up(outcome.result.summary)

    @shows_errors
    def after_edits(self, action: Callable[[], object]) -> None:
        """Do `action` once the table is that of the labels on screen, measured anew if need be."""
        outcome = self.outcome
        if outcome and not isinstance(outcome.source, ImageSource) and outcome.output.edited:
            raise InputError(
                "The layers of these clusters were edited, and their table cannot follow that. "
                "Edit the points that were clustered, or use a Region, and press Run again."
            )
        self._follow_edits(action)

    def _follow_edits(self, action: Callable[[], object] = lambda: None) -> None:
        labels = self._edited_labels()
        if labels is None or self.outcome is None:
            action()
            return
        outcome: Any = self.outcome
        source, result, output = outcome.source, outcome.result, outcome.output

        def show(measured: Any) -> None:
            if self.outcome and self.outcome.result is result:
                if (layer := output.labels_layer(self.viewer)) is not None:
                    describe_objects(layer, measured)
                self.set_outcome(outcome._replace(result=measured))
                self.bar.sum_up(f"{measured.summary} Measured again after your edits.")
            self._follow_edits(action)  # there may be more by now

        output.edited = True
        self.bar.start(lambda: with_labels(source, result, labels), show)

    def _edited_labels(self) -> Any:
        outcome: Any = self.outcome
        if outcome is None or not isinstance(outcome.source, ImageSource):
            return None
        return edited_labels(self.viewer, outcome.output, outcome.source, outcome.result)

    def _on_edit(self, _event: Any) -> None:
        if self.is_open:
            self.painting.start()

    def _after_painting(self) -> None:
        if self.bar.busy:
            self.painting.start()
        else:
            self._follow_edits()

    def _sum_up_again(self) -> None:
        mine = self.outcome and self.outcome.layer is self.picker.layer
        self.bar.sum_up(self.outcome.result.summary if self.outcome and mine else "")

    def set_outcome(self, outcome: LastRun | None) -> None:
        """Make this the result that the tabs show and save."""
        self.outcome = self.files.outcome = outcome
        self.table.show_outcome(outcome)
        self.outcome_changed.emit(outcome)

    def _forget_outcome(self) -> None:
        self.set_outcome(None)

    def _on_removed(self, _event: Any) -> None:
        outcome = self.outcome
        if outcome and not (
            outcome.layer in self.viewer.layers or outcome.output.layers(self.viewer)
        ):
            self._forget_outcome()

    def _tell_other_docks(self) -> None:
        for panel in self.siblings(Panel):
            panel.follow(self)

    def _retitle_table(self, title: str) -> None:
        self.tabs.setTabText(self.tabs.indexOf(self.table), title)

    def _on_tab(self) -> None:
        self.bar.status.shrink()
        if self.tabs.currentWidget() is self.explain:
            self.explain.opened()

    def on_busy(self, busy: bool) -> None:
        super().on_busy(busy)
        files = self.files
        for action in (
            files.save_results,
            files.save,
            files.run,
            self.table.export,
            self.table.outlines,
        ):
            action.setEnabled(not busy)
        self.explain.draw.setEnabled(not busy)
