"""Saving results, settings that travel, and whole folders."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QApplication, QCheckBox, QLineEdit, QScrollArea, QWidget

from napari_density.batch.calls import save_results
from napari_density.layers.folder_channel import for_files
from napari_density.layers.image_source import ImageSource
from napari_density.model.errors import InputError
from napari_density.model.progress import stage
from napari_density.model.results import format_count
from napari_density.model.settings import Settings
from napari_density.widgets.controls.dialogs import ask_file, ask_folder, ask_new_file, file_stem
from napari_density.widgets.controls.fields import Choice
from napari_density.widgets.controls.layout import FormGrid, button, heading, page, row, tip
from napari_density.widgets.panel import Panel, shows_errors
from napari_density.widgets.panel.jobs import in_widget_words
from napari_density.widgets.workbench.last_run import LastRun
from napari_density.widgets.workbench.setup_tab import SetupTab

_JSON = "Settings (*.json)"
_MOST_REASONS = 5
_REUSE = [
    ("Keep the sizes", "sizes"),
    ("Keep sizes and levels", "all"),
    ("Choose for each file", "requested"),
]


class FolderField(QWidget):
    """The path of a folder, typed or browsed for."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self._title, self.edit = title, QLineEdit()
        tip(self.edit, f"{title}.")
        row(self.edit, button(" … ", "Browse.", self._browse), into=self, stretch=0)

    def _browse(self) -> None:
        if folder := ask_folder(self, self._title):
            self.edit.setText(str(folder))
            self.edit.setModified(True)

    @property
    def path(self) -> Path:
        if not (text := self.edit.text().strip()):
            raise InputError(f"Choose {self._title[0].lower()}{self._title[1:]}.")
        return Path(text).expanduser()


class FilesTab(QScrollArea):
    """Everything that goes to or comes from the disk."""

    def __init__(self, panel: Panel, setup: SetupTab, when_current: Callable[..., None]) -> None:
        super().__init__()
        self._picker, self._setup, self.bar = panel.picker, setup, panel.bar
        self._task = setup.options_kind.task
        self.outcome: LastRun | None = None
        self.save_results = button(
            "Save results…",
            "Write the labels, table, settings and a figure.",
            lambda: when_current(self._save_results),
        )
        self.load = button("Load…", "Use the settings of an earlier run.", self._load)
        self.save = button("Save…", "Write the settings, to use them again.", self._save)
        self.copy = button("Copy Python", "Copy the code that repeats this run.", self._copy)
        self.reuse = Choice(_REUSE)
        self.inputs = FolderField("The folder of files to work through")
        self.output = FolderField("The folder to write the results to")
        self.pattern = QLineEdit()
        self.pattern.setPlaceholderText("any name")
        self.run = button(
            "Run on every file",
            "Use the present settings on each file, and write a summary and a combined table. "
            "Files that are done already are skipped. The region is not used.",
            self._run_folder,
        )
        self.report = button(
            "Open report", "Show all the files in your browser.", self._open_report
        )
        self.report.setEnabled(False)
        self._report_file: Path | None = None
        self.overwrite = QCheckBox("Replace earlier files")
        tip(self.overwrite, "Write over results of the same name. Otherwise they are never lost.")
        reuse, folders = FormGrid(), FormGrid()
        reuse.add(
            "On other data",
            self.reuse,
            "What saved settings and folders keep of the values that were chosen for this layer. "
            "Keeping the sizes measures a whole plate alike, and still adapts to its brightness.",
        )
        folders.add("Read from", self.inputs, "The folder to work through, with its subfolders.")
        folders.add(
            "Names",
            self.pattern,
            "How the files are named, such as {well}_s{site}_w{channel}.tif. Images that differ "
            "only in {channel} are joined, and the other parts become columns of the tables.",
        )
        folders.add("Write to", self.output, "The folder for the results.")
        page(
            *(heading("This result"), self.save_results),
            *(heading("Settings"), row(self.load, self.save, self.copy), reuse),
            *(heading("A whole folder"), folders, self.run, self.overwrite, self.report),
            into=self,
        )
        self._picker.changed.connect(self._suggest_folder)

    def _suggest_folder(self) -> None:
        """Offer the folder of the layer's file, until the user has chosen one."""
        layer, edit = self._picker.layer, self.inputs.edit
        if layer is not None and layer.source.path and not edit.isModified():
            edit.setText(str(Path(layer.source.path).parent))

    @shows_errors
    def _save_results(self) -> None:
        if self.outcome is None:
            raise InputError("There is no result to save yet. Press Run.")
        result, source = self.outcome.result, self.outcome.source
        image = source.image if isinstance(source, ImageSource) else None
        name, overwrite = file_stem(self.outcome.layer.name), self.overwrite.isChecked()
        if folder := ask_folder(self, "The folder to write the results to"):
            self.bar.start(
                lambda: save_results(result, folder, name, image=image, overwrite=overwrite),
                lambda files: self.bar.say(
                    f"Wrote {format_count(len(files), 'file')} to {folder}."
                ),
            )

    @shows_errors
    def _load(self) -> None:
        if path := ask_file(self, "Load settings", _JSON):
            settings = Settings.load(path)
            self._setup.load(settings, path.name)
            self.reuse.value = settings.reuse
            self.bar.say(f"Loaded {path.name}. Press Run to use it.")

    def _settings(self) -> Callable[[], Settings]:
        """Work that gives the form's settings, with what is left open chosen on the layer."""
        request, reuse, task = self._setup.request(), self.reuse.value, self._task
        if self._picker.layer is None and request.settings is None:
            asked = request.options | request.method.model_dump(mode="json")
            return lambda: Settings(task=task, method=request.method.name, requested=asked)
        if request.settings and not request.options and not request.method.model_fields_set:
            saved = request.settings
            if saved.method == request.method.name:
                return lambda: saved.reusing(reuse)
        source = self._picker.source()
        return lambda: source.ask(type(source).estimate, **request.keywords()).reusing(reuse)

    @shows_errors
    def _save(self) -> None:
        settings, layer = self._settings(), self._picker.layer
        name = "settings.json" if layer is None else f"{file_stem(layer.name)}_settings.json"
        if path := ask_new_file(self, "Save settings", name, _JSON):
            self.bar.start(
                lambda: settings().save(path, overwrite=True),
                lambda _: self.bar.say(f"Wrote {path}."),
            )

    @shows_errors
    def _copy(self) -> None:
        code = self._setup.request().python(self._picker.source(), self._picker.code())
        QApplication.clipboard().setText(code)
        self.bar.say("The Python for this run is on the clipboard.")

    @shows_errors
    def _run_folder(self) -> None:
        inputs, output, settings = self.inputs.path, self.output.path, self._settings()
        source, task = self._picker.known, self._task
        # Files are read as the layer's own was: with the same columns, or axes and pixel size.
        keywords: dict[str, Any] = dict(source.reading) if source and source.path else {}
        keywords["overwrite"] = self.overwrite.isChecked()
        layer = self._picker.layer
        layers = [] if layer is None else [layer, *self._picker.channels.value]
        opened_from = {each.name: each.source.path for each in layers}
        pattern = keywords["pattern"] = self.pattern.text().strip() or None

        def work() -> Any:
            from napari_density import batch as folders

            with stage("Choosing the settings", 0, 0.02):
                chosen, sizes = settings(), dict[str, Any]()
                if isinstance(source, ImageSource):
                    chosen, sizes = for_files(source, chosen, inputs, output, opened_from, pattern)
            call = folders.segment_files if task == "segment" else folders.cluster_files
            with stage("Listing the files", 0.02, 1):
                return call(inputs, output, settings=chosen, **(keywords | sizes))

        self.bar.start(work, self._report_folder)

    def _report_folder(self, done: Any) -> None:
        lines = [done.summary]
        if report := done.report:
            lines[0] += f" The tables and {report.name} are in {report.parent}."
        self._report_file = report
        self.report.setEnabled(report is not None)
        lines += [f"{each.name}: {each.message}" for each in done.failed[:_MOST_REASONS]]
        self.bar.status.say(in_widget_words("\n".join(lines)), error=bool(done.failed))

    def _open_report(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self._report_file)))
