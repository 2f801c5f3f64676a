"""What Segment Image and Cluster Points share: the tabs above Run, the preview and the files."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from magicgui.types import FileDialogMode
from magicgui.widgets import FileEdit, LineEdit, Widget
from napari.layers import Layer
from qtpy.QtCore import QObject, QTimer, QUrl, Signal
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QApplication, QScrollArea, QTabWidget

import napari_density as nd
from napari_density.batch import BatchResult
from napari_density.layers.output_layers import get_outputs
from napari_density.layers.preview import Previewed, Previewer
from napari_density.layers.review import Review
from napari_density.layers.running import AnySource
from napari_density.layers.samples import sample_path
from napari_density.layers.session import plan_folder, plan_settings
from napari_density.layers.view import read_view
from napari_density.model.errors import InputError
from napari_density.model.settings import Settings, Task
from napari_density.widgets import controls
from napari_density.widgets.controls import Fold, Group, Row, button, delay, heading, page, switch
from napari_density.widgets.fields import Choice
from napari_density.widgets.forms import MethodForms
from napari_density.widgets.panel import Panel, SetupT
from napari_density.widgets.picker import SourcePicker
from napari_density.widgets.report_pages import ComparePage, Page, PlotPage, ResolutionPage
from napari_density.widgets.run_bar import COMPILING, Job, Watcher
from napari_density.widgets.table_tab import TableTab

_PAINTING_MILLISECONDS = 500
_SETTLE_MILLISECONDS = 15
_PATIENCE_MILLISECONDS = 600
_JSON = "Settings (*.json)"
_MOST_REASONS = 5
_REUSE = [
    ("Keep the sizes", "sizes"),
    ("Keep sizes and levels", "all"),
    ("Choose for each file", "requested"),
]
_REUSE_HELP = (
    "What saved or shared settings keep of the values that were chosen for this layer. "
    "Keeping the sizes measures a whole plate alike, and still adapts to its brightness."
)
_NAMES_HELP = (
    "How the files are named, such as {well}_s{site}_w{channel}.tif. Images that differ "
    "only in {channel} are joined, and the other parts become columns of the tables."
)
_SHARE_HELP = (
    "Give every file the sizes that were chosen for this layer, as saved settings do. "
    "Otherwise each file chooses what you have not typed."
)
_RUN_HELP = (
    "Use what is typed under Set up, and its Region, on each file, and write a summary and a "
    "combined table. Files that are done already are skipped."
)


class Workbench(Panel[SourcePicker, SetupT]):
    """Set up a run, look into its parameters, read its table, and save it or repeat it."""

    def __init__(self, picker: SourcePicker, setup: type[SetupT]) -> None:
        super().__init__(picker, setup)
        self.methods, self._origin = MethodForms(self.setup), controls.plain()
        self.review = Review()
        forget = button("Forget", "Stop using the loaded settings.", self.setup.forget)
        self.banner = Group(self._origin, Group(forget, across=True))
        self.keep = switch("Keep earlier", "Give each run new layers, and hide the earlier ones.")
        reset = button("Reset all", "Leave every field to the data again.", self.setup.forget)
        more = self.options.more, self.keep, reset
        self.more = Fold("More options", "What else to allow for, or to measure.", *more)
        self.explain, self.resolution = PlotPage(self), ResolutionPage(self)
        self.comparison, self.explore = ComparePage(self), QTabWidget()
        for each in self.explain, self.resolution, self.comparison:
            self.explore.addTab(each, each.title)
        self.table, self.files, self.preview = TableTab(self), FilesTab(self), LivePreview(self)
        self.bar.switches.append(self.preview.switch)
        self.painting = delay(self, _PAINTING_MILLISECONDS, self._after_painting)
        self.session.painted.connect(self.painting.start, check_nargs=False)
        controls.when_gone(self, self.session.painted.disconnect)
        self.tabs.currentChanged.connect(self._on_page)
        self.explore.currentChanged.connect(self._on_page)

    def lay_out(self, method: Widget, *extra_tabs: tuple[Widget, str, str]) -> None:
        """Add the tabs, and start to follow the viewer."""
        first = page(self.picker, self.banner, self.options, method, self.more)
        self.add_tab(first, "Set up", "The layer, what to find in it, and how.")
        self.add_tab(self.explore, "Explore", "Choose parameters by eye, or compare methods.")
        self.add_tab(self.table, "Table", "Sort, filter and export what was found.")
        for tab in extra_tabs:
            self.add_tab(*tab)
        self.add_tab(self.files, "Files", "Save results and settings, or run a whole folder.")
        self.open()
        if hasattr(self.viewer, "window"):  # a bare ViewerModel is a script's or a test's
            precompile(self.setup.options_kind.task)

    def refresh(self) -> None:
        super().refresh()
        self.banner.visible = self.setup.loaded is not None
        self._origin.value = self.setup.loaded.banner if self.setup.loaded else ""
        self.comparison.list_truths(list(self.viewer.layers)[::-1] if self.is_open else [])

    @property
    def _page(self) -> Page | None:
        return self.explore.currentWidget() if self.tabs.currentWidget() is self.explore else None

    def open_page(self, kind: type[Page]) -> None:
        self.explore.setCurrentWidget(self.explore.findChild(kind))
        self.tabs.setCurrentWidget(self.explore)

    def _on_page(self) -> None:
        self.bar.run.text = (self._page and self._page.run_text) or "Run"
        if self._page is self.explain:
            self.bar.attempt(self.explain.draw_if_outdated)

    def press_run(self) -> None:
        (self._page if self._page and self._page.run_text else self).run()

    def run(self) -> None:
        """Segment or cluster the picked layer."""
        self.review.save()
        work, then = self.session.plan_run(self.picker.read_source(), self.keep.value)

        def show(answer: object) -> None:
            self.preview.clear()
            then(answer)
            self.preview.clear()  # new layers can move the view, which would ask for another

        self.start_on_layer(work, show)

    def after_edits(self, action: Callable[[], object]) -> None:
        self.session.refuse_edited_points()
        self._follow_edits(action)

    def _follow_edits(self, action: Callable[[], object]) -> None:
        def go_on(then: Callable[[object], object], measured: object) -> None:
            then(measured)
            self.bar.say("Measured again after your edits.")
            self._follow_edits(action)  # there may be more by now

        if step := self.session.plan_remeasuring():
            self.start(step[0], partial(go_on, step[1]))
        else:
            action()

    def _after_painting(self) -> None:
        if self.bar.busy:
            self.painting.start()
        else:
            self._follow_edits(lambda: None)


@cache
def precompile(task: Task) -> Job:
    """Run the task on a sample in the background, once in a process. Its answer is dropped.

    A run that starts meanwhile waits only for the kernels that are still missing.
    """
    if task == "segment":
        return Job(lambda: nd.segment(sample_path("nuclei_2d")).n_clusters)
    return Job(lambda: nd.cluster(sample_path("localisations")).n_clusters)


class LivePreview(QObject):
    """While its switch is on, a preview stands in for the result until the next run."""

    shown = Signal()

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self.switch = switch("Live preview", "Show what Run would give for the part in view.")
        self._panel = panel
        self._previewer: Previewer | None = None
        self._on: Layer | None = None
        """The layer whose preview is in the viewer."""
        self._stale = self._hide_noise = False
        self._covering = False
        """Whether we hid that layer, through which the noise would show."""
        self._watcher = Watcher(self)
        self._watcher.failed.connect(panel.bar.fail)
        self._watcher.progressed.connect(self._on_progress)
        self._watcher.ended.connect(self._next)
        self._settling = delay(self, _SETTLE_MILLISECONDS, self._next)
        self._patience = delay(self, _PATIENCE_MILLISECONDS, self._next)
        self.switch.changed.connect(self._start_over)
        panel.picker.picked.connect(self._on_source)
        panel.bar.busy_changed.connect(self._on_busy)
        panel.closed.connect(self.clear)
        panel.setup.changed.connect(self.ask)
        camera, dims = panel.viewer.scene.camera.events, panel.viewer.dims.events
        for emitter in (camera.center, camera.zoom, dims.point, dims.order, dims.ndisplay):
            panel.listen(emitter, self._on_view)

    @property
    def pending(self) -> bool:
        return self._stale or self._watcher.busy

    def ask(self) -> None:
        if self.switch.value and self._panel.picker.layer is not None:
            self._stale = True
            if not self._settling.isActive():
                self._settling.start()

    def hide_noise(self, hidden: bool) -> None:
        self._hide_noise = hidden
        if self._on is not None or self.pending:
            self.ask()

    def clear(self) -> None:
        """Take the preview away, and show the result again."""
        self._watcher.drop()
        self._stale = False
        layer, self._on = self._on, None
        if layer is not None:
            viewer = self._panel.viewer
            self._cover(layer, False)
            get_outputs(layer, "preview").remove(viewer)
            get_outputs(layer, "result").set_visible(viewer, True)

    def _cover(self, layer: Layer, covered: bool) -> None:
        if layer.visible if covered else self._covering:
            layer.visible, self._covering = not covered, covered

    def _on_view(self, *_: object) -> None:
        if self._on is not None:
            self.ask()

    def _on_source(self) -> None:
        self._previewer = None
        self._watcher.drop()
        if self._on is not None and self._on is not self._panel.picker.layer:
            # Not now: napari may be in the middle of changing its list of layers.
            QTimer.singleShot(0, self._start_over)
        self.ask()

    def _start_over(self) -> None:
        self.clear()
        self.ask()

    def _on_busy(self, busy: bool) -> None:
        if busy:
            self._stale |= self._watcher.busy
            self._watcher.drop()
        elif self._stale:
            self._settling.start()

    def _on_progress(self, _share: float, message: str) -> None:
        if not self._patience.isActive():
            self._panel.bar.say(message if message == COMPILING else "Previewing…")

    def _next(self) -> None:
        """A quick preview may finish, so that a dragged slider shows some; a slow one gives way."""
        panel = self._panel
        if not self._stale or panel.bar.busy or (self._watcher.busy and self._patience.isActive()):
            return
        self._stale = False
        try:
            previewer = self._previewer = self._previewer or Previewer(panel.picker.read_source())
            keywords = panel.setup.request().keywords() | {"hide_noise": self._hide_noise}
        except InputError as error:
            self._watcher.drop()
            panel.bar.fail(str(error))
            return
        view = read_view(panel.viewer, previewer.source.place)
        self._watcher.watch(lambda: previewer.preview(view, **keywords), self._show)
        self._patience.start()

    def _show(self, previewed: Previewed) -> None:
        viewer, layer = self._panel.viewer, self._panel.picker.layer
        selected, stale = list(viewer.layers.selection), self._stale
        get_outputs(layer, "result").set_visible(viewer, False)
        self._cover(layer, self._hide_noise)
        get_outputs(layer, "preview").show(viewer, [previewed.layer])
        if list(viewer.layers.selection) != selected:  # the user may be drawing in that layer
            viewer.layers.selection = selected
        self._on, self._stale = layer, stale
        self._panel.setup.note_chosen(previewed.settings)
        self._panel.bar.say(previewed.summary)
        self.shown.emit()


class FilesTab(QScrollArea):
    """Everything that goes to or comes from the disk."""

    def __init__(self, panel: Workbench) -> None:
        super().__init__()
        self._panel, self._setup, self.bar = panel, panel.setup, panel.bar
        self._suggested, self._report_file = "", Path()
        button = self.bar.button
        self.save_results = button("Save results…", "Write all its files.", panel.save_results)
        self.load = button("Load…", "Use the settings of an earlier run.", self._load)
        self.save = button("Save…", "Write the settings, to use them again.", self._save)
        self.copy = button("Copy Python", "Copy the code that repeats this run.", self._copy)
        self.reuse, self.pattern = Choice(_REUSE), LineEdit()
        self.pattern.native.setPlaceholderText("any name")
        self.inputs, self.output = (FileEdit(mode=FileDialogMode("d")) for _ in range(2))
        for folder in self.inputs, self.output:
            folder.choose_btn.text, folder.line_edit.value = " … ", ""
        self.share = switch("Share this layer's sizes", _SHARE_HELP)
        self.discard = switch("Discard corrections", "Segment anew where labels were corrected.")
        self.discard.visible = panel.setup.options_kind.task == "segment"
        self.run = button("Run on every file", _RUN_HELP, self._run_folder)
        self.report = controls.button("Open report", "Show it in your browser.", self._open_report)
        self.report.enabled = False
        page(
            *(heading("This result"), self.save_results, panel.overwrite),
            *(heading("Settings"), controls.row(self.load, self.save, self.copy)),
            *(Row("On other data", self.reuse, _REUSE_HELP), heading("A whole folder")),
            Row("Read from", self.inputs, "The folder to work through, with its subfolders."),
            Row("Names", self.pattern, _NAMES_HELP),
            Row("Write to", self.output, "The folder for the results."),
            *(self.share, self.discard, self.run, self.report),
            into=self,
        )
        panel.picker.picked.connect(self._suggest_folder)

    def _suggest_folder(self) -> None:
        """Offer the folder of the layer's file, until the user has chosen one."""
        layer, edit = self._panel.picker.layer, self.inputs.line_edit
        if layer is not None and layer.source.path and edit.value in ("", self._suggested):
            edit.value = self._suggested = str(Path(layer.source.path).parent)

    def _read_source(self) -> AnySource | None:
        return None if self._panel.picker.layer is None else self._panel.picker.read_source()

    def _load(self) -> None:
        if path := controls.ask_file(self, "Load settings", _JSON):
            settings = Settings.load(path)
            self._setup.load(settings, path.name)
            self.reuse.value = settings.reuse
            self.bar.say(f"Loaded {path.name}. Press Run to use it.")

    def _save(self) -> None:
        source = self._read_source()
        settings = plan_settings(self._setup, source, self.reuse.value)
        name = f"{source.name}_settings.json" if source else "settings.json"
        what = "the settings" + " without the Region" * bool(source and source.region)
        self._panel.save_file(name, _JSON, lambda path: settings().save(path, overwrite=True), what)

    def _copy(self) -> None:
        source = self._panel.picker.read_source()
        code = self._setup.request().write_python(source, self._setup.picked)
        QApplication.clipboard().setText(code)
        self.bar.say("The Python for this run is on the clipboard.")

    def _run_folder(self) -> None:
        inputs, output = (each.line_edit.value.strip() for each in (self.inputs, self.output))
        if not (inputs and output):
            raise InputError(f"Choose the folder to {'write to' if inputs else 'read from'}.")
        self._panel.review.save()  # or the run would not know of the open image's corrections
        work = plan_folder(
            self._setup,
            self._read_source(),
            Path(inputs).expanduser(),
            Path(output).expanduser(),
            share=self.share.value,
            reuse=self.reuse.value,
            pattern=self.pattern.value.strip() or None,
            overwrite=self._panel.overwrite.value,
            **{"discard_corrections": True} if self.discard.value else {},
        )
        self.discard.value = False  # it is asked for each time
        self._panel.start(work, self._report_folder)

    def _report_folder(self, done: BatchResult) -> None:
        lines = [done.summary]
        if report := done.report:
            lines[0] += f" The tables and {report.name} are in {report.parent}."
            self._report_file = report
        self.report.enabled = report is not None
        lines += [f"{each.name}: {each.message}" for each in done.failed[:_MOST_REASONS]]
        self.bar.status.say("\n".join(lines), error=bool(done.failed))

    def _open_report(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self._report_file)))
