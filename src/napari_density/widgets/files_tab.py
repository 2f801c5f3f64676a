"""Saving results, settings that travel, and whole folders."""

from pathlib import Path
from typing import TYPE_CHECKING

from magicgui.types import FileDialogMode
from magicgui.widgets import FileEdit, LineEdit
from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QApplication, QScrollArea

from napari_density.layers.folders import plan_folder, plan_settings
from napari_density.layers.running import AnySource
from napari_density.model.errors import InputError
from napari_density.model.settings import Settings
from napari_density.widgets.controls import Row, ask_file, button, heading, page, row, switch
from napari_density.widgets.fields import Choice
from napari_density.widgets.panel import Panel, shows_errors

if TYPE_CHECKING:
    from napari_density.batch import BatchResult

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


class FilesTab(QScrollArea):
    """Everything that goes to or comes from the disk."""

    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self._panel, self._setup, self.bar = panel, panel.setup, panel.bar
        self._suggested, self._report_file = "", Path()
        self.save_results = button(
            "Save results…", "Write labels, table, settings, region and figure.", panel.save_results
        )
        self.load = button("Load…", "Use the settings of an earlier run.", self._load)
        self.save = button("Save…", "Write the settings, to use them again.", self._save)
        self.copy = button("Copy Python", "Copy the code that repeats this run.", self._copy)
        self.reuse, self.pattern = Choice(_REUSE), LineEdit()
        self.pattern.native.setPlaceholderText("any name")
        self.inputs, self.output = (FileEdit(mode=FileDialogMode("d")) for _ in range(2))
        for folder in self.inputs, self.output:
            folder.choose_btn.text, folder.line_edit.value = " … ", ""
        self.share = switch("Share this layer's sizes", _SHARE_HELP)
        self.run = button("Run on every file", _RUN_HELP, self._run_folder)
        self.report = button("Open report", "Show every file in your browser.", self._open_report)
        self.report.enabled = False
        page(
            *(heading("This result"), self.save_results, panel.overwrite),
            *(heading("Settings"), row(self.load, self.save, self.copy)),
            *(Row("On other data", self.reuse, _REUSE_HELP), heading("A whole folder")),
            Row("Read from", self.inputs, "The folder to work through, with its subfolders."),
            Row("Names", self.pattern, _NAMES_HELP),
            Row("Write to", self.output, "The folder for the results."),
            *(self.share, self.run, self.report),
            into=self,
        )
        panel.picker.picked.connect(self._suggest_folder)
        for action in (self.save_results, self.save, self.run):
            self.bar.busy_changed.connect(action.native.setDisabled)

    def _suggest_folder(self) -> None:
        """Offer the folder of the layer's file, until the user has chosen one."""
        layer, edit = self._panel.picker.layer, self.inputs.line_edit
        if layer is not None and layer.source.path and edit.value in ("", self._suggested):
            edit.value = self._suggested = str(Path(layer.source.path).parent)

    def _read_source(self) -> AnySource | None:
        return None if self._panel.picker.layer is None else self._panel.picker.read_source()

    @shows_errors
    def _load(self) -> None:
        if path := ask_file(self, "Load settings", _JSON):
            settings = Settings.load(path)
            self._setup.load(settings, path.name)
            self.reuse.value = settings.reuse
            self.bar.say(f"Loaded {path.name}. Press Run to use it.")

    @shows_errors
    def _save(self) -> None:
        source = self._read_source()
        settings = plan_settings(self._setup, source, self.reuse.value)
        name = f"{source.name}_settings.json" if source else "settings.json"
        what = "the settings" + " without the Region" * bool(source and source.region)
        self._panel.save_file(name, _JSON, lambda path: settings().save(path, overwrite=True), what)

    @shows_errors
    def _copy(self) -> None:
        source = self._panel.picker.read_source()
        code = self._setup.request().write_python(source, self._setup.picked)
        QApplication.clipboard().setText(code)
        self.bar.say("The Python for this run is on the clipboard.")

    @shows_errors
    def _run_folder(self) -> None:
        inputs, output = (each.line_edit.value.strip() for each in (self.inputs, self.output))
        if not (inputs and output):
            raise InputError(f"Choose the folder to {'write to' if inputs else 'read from'}.")
        work = plan_folder(
            self._setup,
            self._read_source(),
            Path(inputs).expanduser(),
            Path(output).expanduser(),
            share=self.share.value,
            reuse=self.reuse.value,
            pattern=self.pattern.value.strip() or None,
            overwrite=self._panel.overwrite.value,
        )
        self._panel.start(work, self._report_folder)

    def _report_folder(self, done: "BatchResult") -> None:
        lines = [done.summary]
        if report := done.report:
            lines[0] += f" The tables and {report.name} are in {report.parent}."
            self._report_file = report
        self.report.enabled = report is not None
        lines += [f"{each.name}: {each.message}" for each in done.failed[:_MOST_REASONS]]
        self.bar.status.say("\n".join(lines), error=bool(done.failed))

    def _open_report(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self._report_file)))
