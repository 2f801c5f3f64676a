"""What Resolution Report and Compare Methods share: they follow the main widget, if one is open."""

from typing import Any

from napari.components import ViewerModel
from napari.layers import Image, Layer, Points, Tracks
from qtpy.QtWidgets import QCheckBox, QTabWidget, QWidget

from napari_density.layers.request import Request
from napari_density.model.errors import InputError
from napari_density.widgets.controls.dialogs import ask_folder, file_stem
from napari_density.widgets.controls.layout import button, column, plain, row, tip
from napari_density.widgets.panel import Panel
from napari_density.widgets.panel.picker import LayerPicker
from napari_density.widgets.panel.run_bar import RunBar
from napari_density.widgets.workbench import Workbench


class ReportDock(Panel):
    """A dock that makes a report on one layer, and can save it."""

    def __init__(self, viewer: ViewerModel, tooltip: str) -> None:
        super().__init__(viewer)
        self.report: Any = None
        self._reported_on: Any = None
        """The layer and the source that `report` is about."""
        self.picker = LayerPicker(self.viewer, (Image, Points, Tracks), "Layer")
        self.bar = RunBar("Run", tooltip, self.run)
        self.tabs, self.following = QTabWidget(), plain()
        self.save = button("Save report…", "Write the figure and the tables.", self._save)
        self.overwrite = QCheckBox("Replace earlier files")
        tip(self.overwrite, "Write over a report of the same name.")
        self.saving = row(self.save, self.overwrite, stretch=0)
        self.bar.switches.hide()
        column(self.tabs, self.bar, into=self, margin=4).layout().setStretch(0, 1)
        self.bar.busy_changed.connect(self.on_busy)
        self.picker.changed.connect(self._name_leader)

    def _add_tabs(self, **tabs: QWidget) -> None:
        for title, tab in tabs.items():
            self.tabs.addTab(tab, title.replace("_", " ").capitalize())
        self._show_report(None)
        self.open()

    def run(self) -> None:
        raise NotImplementedError

    def _show_report(self, report: Any) -> None:
        self.report = report
        for index in range(1, self.tabs.count()):
            self.tabs.setTabEnabled(index, report is not None)
        if report is None or self.tabs.currentIndex() == 0:
            self.tabs.setCurrentIndex(int(report is not None))

    def open(self) -> None:
        was_open = self.is_open
        super().open()
        if not was_open:
            main = self.siblings(Workbench)
            for each in sorted(main, key=lambda each: each.picker.layer is self.picker.layer):
                self.follow(each)

    def shut(self) -> None:
        super().shut()
        self._reported_on = None
        self._show_report(None)

    def leader(self) -> Workbench | None:
        """The main widget that is set to the same layer."""
        layer = self.picker.layer
        main = (each for each in self.siblings(Workbench) if each.picker.layer is layer)
        return None if layer is None else next(main, None)

    def follow(self, other: Panel) -> None:
        if isinstance(other, Workbench) and other.picker.layer is not None:
            self.picker.choose(other.picker.choices())
        self._name_leader()

    def _leading_request(self) -> Request | None:
        return leader.setup.request() if (leader := self.leader()) else None

    def _name_leader(self) -> None:
        leader = self.leader()
        self.following.setText(f"The other options are those of {leader.title}." if leader else "")

    def _layer(self) -> Layer:
        layer = self._reported_on[0]
        if layer not in self.viewer.layers:
            raise InputError(f"{layer.name} has been deleted. Run the report on another layer.")
        return layer

    def _save(self) -> None:
        report, name = self.report, file_stem(self._reported_on[0].name)
        overwrite = self.overwrite.isChecked()
        if folder := ask_folder(self, "The folder to write the report to"):
            self.bar.start(
                lambda: report.save(folder, name, overwrite=overwrite),
                lambda files: self.bar.say(
                    f"Wrote {', '.join(file.name for file in files)} to {folder}."
                ),
            )
