"""Run, Cancel, the progress bar and the line that sums up."""

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import Qt, QTimer, Signal
from qtpy.QtGui import QFont, QTextCharFormat
from qtpy.QtWidgets import QFrame, QProgressBar, QSizePolicy, QTextEdit, QWidget

from napari_density.model.whole_files import reading
from napari_density.widgets.controls.callbacks import when_gone
from napari_density.widgets.controls.layout import button, column, row, tip
from napari_density.widgets.panel.jobs import Job, in_plain_words, in_widget_words

_POLL_MILLISECONDS = 15
_FEWEST_LINES, _PADDING = 3, 8
_HEIGHT_SHARE = 5  # the summary takes at most a fifth of a widget, and then scrolls
_ERROR_STYLE = "border-left: 3px solid #e5533d; padding-left: 3px"


class Watcher(QTimer):
    """Looks in on one job at a time from the GUI thread, and hands over its answer."""

    progressed = Signal(float, str)
    failed = Signal(str)
    ended = Signal()

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self._jobs: list[tuple[Job, Callable[[Any], object]]] = []
        self.setInterval(_POLL_MILLISECONDS)
        self.timeout.connect(self._look)
        when_gone(self, _cancel, self._jobs)

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    def watch(self, work: Callable[[], Any], then: Callable[[Any], object]) -> None:
        self.drop()
        self._jobs.append((Job(work), then))
        self.start()

    def drop(self) -> None:
        """Cancel the job and forget it, without waiting for it."""
        self.stop()
        _cancel(self._jobs)

    def _look(self) -> None:
        job, then = self._jobs[0]
        if not job.done:
            self.progressed.emit(job.share, job.message)
            return
        self.drop()
        try:
            if job.error is None:
                then(job.answer)
            else:
                self.failed.emit(job.error)
        except Exception as error:
            self.failed.emit(in_plain_words(error))
        self.ended.emit()


def _cancel(jobs: list[tuple[Job, Any]]) -> None:
    while jobs:
        jobs.pop()[0].cancel()


class Status(QTextEdit):
    """Plain text that can be copied, as tall as it needs up to some lines."""

    def __init__(self) -> None:
        super().__init__()
        self.is_error = False
        self._lines = _FEWEST_LINES
        self.setReadOnly(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.document().setDocumentMargin(1)
        self.document().documentLayout().documentSizeChanged.connect(self._fit)
        self._style()

    def text(self) -> str:
        return str(self.toPlainText())

    def say(self, text: str, *, error: bool = False) -> None:
        if error != self.is_error:
            self.is_error = error
            self._style()
        if text != self.text():
            self.setCurrentCharFormat(QTextCharFormat())
            self.setPlainText(text)

    def _style(self) -> None:
        edge = _ERROR_STYLE if self.is_error else ""
        self.setStyleSheet(f"QTextEdit {{background: transparent; padding: 0; {edge}}}")

    def _fit(self, *_: Any) -> None:
        """It grows and does not shrink again, or Run would move about under the mouse."""
        line = self.fontMetrics().lineSpacing()
        if self.isVisible():
            self._lines = max(self._lines, round(self.document().size().height() / line))
        room = self.parentWidget().parentWidget() if self.isVisible() else None
        most = (
            max(_FEWEST_LINES, room.height() // (_HEIGHT_SHARE * line)) if room else _FEWEST_LINES
        )
        self.setFixedHeight(min(self._lines, most) * line + _PADDING)

    def shrink(self) -> None:
        self._lines = _FEWEST_LINES
        self._fit()

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._fit()


class RunBar(QWidget):
    """The foot of a widget. Whatever takes time there goes through `start`."""

    busy_changed = Signal(bool)

    def __init__(self, text: str, tooltip: str, action: Callable[[], object]) -> None:
        super().__init__()
        self.run = button(text, tooltip, action)
        self.run.setStyleSheet("QPushButton {font-weight: bold; padding: 6px}")
        self.cancel = button("Cancel", "Stop the work. Nothing is changed.", self.stop)
        self.cancel.setStyleSheet("QPushButton {padding: 6px 12px}")
        self.progress, self.status = QProgressBar(), Status()
        self.progress.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        tip(self.progress, "How much of the work is done.")
        self._watcher = Watcher(self)
        self._watcher.progressed.connect(self._show_progress)
        self._watcher.failed.connect(self.fail)
        self._watcher.ended.connect(self._show_state)
        self.switches = row()
        buttons = row(self.run, self.progress, self.cancel, stretch=1)
        column(self.switches, buttons, self.status, into=self)
        self._show_state()

    @property
    def busy(self) -> bool:
        return self._watcher.busy

    def start(self, work: Callable[[], Any], then: Callable[[Any], object]) -> None:
        """Do `work` off the GUI thread, and give its answer to `then`. Work in hand goes on."""
        if not self.busy:
            panel: Any = self.parentWidget()
            self._watcher.watch(reading(panel.list_inputs())(work), then)
            self._show_progress(0.0, "Starting…")
            self._show_state()

    def stop(self, reason: str = "Cancelled.") -> None:
        if self.busy:
            self._watcher.drop()
            self.say(reason)
            self._show_state()

    def say(self, text: str) -> None:
        self.status.say(text)

    def sum_up(self, summary: str) -> None:
        """Say a result's summary, with what was found in bold."""
        self.say(in_widget_words(summary))
        cursor, bold = self.status.textCursor(), QTextCharFormat()
        bold.setFontWeight(QFont.Weight.Bold)
        cursor.setPosition(0)
        cursor.setPosition(len(summary.partition(";")[0]), cursor.MoveMode.KeepAnchor)
        cursor.mergeCharFormat(bold)

    def fail(self, text: str) -> None:
        self.status.say(in_widget_words(text), error=True)

    def _show_progress(self, share: float, message: str) -> None:
        self.progress.setValue(int(100 * share))
        self.say(message)

    def _show_state(self) -> None:
        busy = self.busy
        # Hiding a button would hand the focus, and so the next key, to some field.
        if self.run.hasFocus() or self.cancel.hasFocus():
            self.status.setFocus()
        self.run.setVisible(not busy)
        self.progress.setVisible(busy)
        self.cancel.setVisible(busy)
        self.busy_changed.emit(busy)
