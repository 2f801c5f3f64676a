"""Work on a thread of its own, and the foot of a dock that starts it, cancels it and sums it up."""

import atexit
import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from html import escape
from typing import Any

from magicgui.widgets import PushButton
from qtpy.QtCore import QEvent, Qt, QTimer, Signal
from qtpy.QtWidgets import QFrame, QProgressBar, QSizePolicy, QTextEdit, QWidget

from napari_density.model.errors import Cancelled, InputError
from napari_density.model.progress import reporting
from napari_density.model.results import Result
from napari_density.widgets.controls import BOLD, Group, button, column, row, tip, when_gone

COMPILING = "Still working. A first run compiles for this computer, which takes some seconds…"
_SILENT_SECONDS = 1.5  # work reports far more often, but the compiler cannot
_CONTROLS = {
    "overwrite=": "tick Replace earlier files",
    "discard_corrections=": "tick Discard corrections",
    "spacing=": "type it under Pixel size",
    "z_step=": "type the Z step",
}

_log = logging.getLogger(__name__)
_POLL_MILLISECONDS = 15
_FEWEST_LINES, _PADDING = 3, 8
_HEIGHT_SHARE = 5  # the summary takes at most a fifth of a widget, and then scrolls
_ERROR_STYLE = "color: white; background-color: #a8321f"


class Job(threading.Thread):
    """Calls `work` on a new thread.

    The thread never calls into Qt, and `work` must hold no widget. So a job whose widget has
    cancelled it, or is gone, can harm nothing: it stops at its next report, unseen.
    """

    def __init__(self, work: Callable[[], object]) -> None:
        super().__init__(name="napari-density job", daemon=True)
        self.share, self.cancelled, self._work = 0.0, False, work
        self.answer: Any = None
        self.error: str | None = None
        self._step, self._heard = "Starting", time.monotonic()
        self.start()

    @property
    def message(self) -> str:
        return COMPILING if time.monotonic() - self._heard > _SILENT_SECONDS else f"{self._step}…"

    def _progress(self, share: float, step: str) -> bool:
        self.share, self._step, self._heard = share, step, time.monotonic()
        return not self.cancelled

    def run(self) -> None:
        try:
            with reporting(self._progress):
                self.answer = self._work()
        except Cancelled:
            self.error = "Cancelled."
        except Exception as error:
            self.error = describe_error(error)


def add_controls(message: str) -> str:
    """A message that names a keyword of Python's, followed by the dock's control for it."""
    hints = (f"Here, {control}." for keyword, control in _CONTROLS.items() if keyword in message)
    return " ".join([message, *hints])


def describe_error(error: Exception) -> str:
    """An error as the line under Run shows it. One that we did not foresee is also logged."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The computer ran out of memory. Work on a region or a coarser level."
    _log.error("napari-density failed", exc_info=error)
    return f"That failed unexpectedly ({type(error).__name__}: {error}). napari's log has details."


@atexit.register
def stop_all() -> None:
    """Cancel every job and wait, since Python must not shut down around a running compiler."""
    jobs = [thread for thread in threading.enumerate() if isinstance(thread, Job)]
    for job in jobs:
        job.cancelled = True
    for job in jobs:
        job.join()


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

    def watch(self, work: Callable[[], object], then: Callable[[Any], object]) -> None:
        self.drop()
        self._jobs.append((Job(work), then))
        self.start()

    def drop(self) -> None:
        """Cancel the job and forget it, without waiting for it."""
        self.stop()
        _cancel(self._jobs)

    def _look(self) -> None:
        job, then = self._jobs[0]
        if job.is_alive():
            self.progressed.emit(job.share, job.message)
            return
        self.drop()
        try:
            if job.error is None:
                then(job.answer)
            else:
                self.failed.emit(job.error)
        except Exception as error:
            self.failed.emit(describe_error(error))
        self.ended.emit()


def _cancel(jobs: list[tuple[Job, Any]]) -> None:
    while jobs:
        jobs.pop()[0].cancelled = True


class Status(QTextEdit):
    """The latest message above the result's summary, as tall as they need up to some lines."""

    def __init__(self) -> None:
        super().__init__()
        self.message, self.is_error, self.verdict, self.advice = "", False, "", ""
        self._lines = _FEWEST_LINES
        self.setReadOnly(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setStyleSheet("QTextEdit {background: transparent; padding: 0}")
        self.document().setDocumentMargin(1)
        self.document().documentLayout().documentSizeChanged.connect(self._fit)

    def say(self, text: str, *, error: bool = False) -> None:
        if (text := add_controls(text), error) != (self.message, self.is_error):
            self.message, self.is_error = text, error
            self._write()

    def sum_up(self, result: Result | None, next_step: str) -> None:
        """The verdict, what to beware of and what to do next. The tooltip has the parameters."""
        self.verdict = self.advice = ""
        if result is not None:
            invalid = f"; {result.invalid:,} NaN or infinite, left as noise" * bool(result.invalid)
            self.verdict = f"{result.verdict}{invalid}."
            self.advice = f"{next_step}\n{add_controls(' '.join(result.notes))}".strip()
        tip(self, result.summary if result else "What the dock is doing, and what it found.")
        self._write()

    def _write(self) -> None:
        styles = _ERROR_STYLE * self.is_error, "font-weight: bold", ""
        parts = zip(styles, (self.message, self.verdict, self.advice), strict=True)
        block = '<div style="white-space: pre-wrap; {}">{}</div>'
        self.setHtml("".join(block.format(style, escape(text)) for style, text in parts if text))

    def _fit(self, *_: object) -> None:
        """It grows and does not shrink again, or Run would move about under the mouse."""
        line = self.fontMetrics().lineSpacing()
        if self.isVisible():
            self._lines = max(self._lines, round(self.document().size().height() / line))
            most = self.parentWidget().parentWidget().height() // (_HEIGHT_SHARE * line)
            self._lines = max(_FEWEST_LINES, min(self._lines, most))
        self.setFixedHeight(self._lines * line + _PADDING)

    def shrink(self) -> None:
        self._lines = _FEWEST_LINES
        self._fit()

    def showEvent(self, event: QEvent) -> None:
        super().showEvent(event)
        self._fit()


class RunBar(QWidget):
    """The foot of a widget. Whatever takes time there goes through `start`."""

    busy_changed = Signal(bool)

    def __init__(self, action: Callable[[], object]) -> None:
        super().__init__()
        self.run = button("Run", "Work on the whole layer.", partial(self.attempt, action), BOLD)
        self.cancel = button("Cancel", "Stop. Nothing is changed.", self.stop, "padding: 6px 12px")
        self.progress, self.status = tip(QProgressBar(), "How much of the work is done."), Status()
        self.progress.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self._watcher, self.switches = Watcher(self), Group(across=True)
        self._watcher.progressed.connect(self._show_progress)
        self._watcher.failed.connect(self.fail)
        self._watcher.ended.connect(self._show_state)
        buttons = row(self.run, self.progress, self.cancel, grow=self.progress)
        column(self.switches, buttons, self.status, into=self)
        self._show_state()

    @property
    def busy(self) -> bool:
        return self._watcher.busy

    def button(self, text: str, tip: str, act: Callable[[], object], style: str = "") -> PushButton:
        """One that rests while there is work, and whose errors are shown here."""
        made = button(text, tip, partial(self.attempt, act), style)
        self.busy_changed.connect(made.native.setDisabled)
        return made

    def attempt(self, action: Callable[..., object], *arguments: object) -> None:
        """Act, and show any `InputError`."""
        try:
            action(*arguments)
        except InputError as error:
            self.fail(str(error))

    def start(self, work: Callable[[], object], then: Callable[[Any], object]) -> None:
        """Do `work` off the GUI thread, and give its answer to `then`. It must not be busy."""

        def finish(answer: object) -> None:
            self.say("")
            then(answer)

        self._watcher.watch(work, finish)
        self._show_progress(0.0, "Starting…")
        self._show_state()

    def stop(self, reason: str = "Cancelled.") -> None:
        if self.busy:
            self._watcher.drop()
            self.say(reason)
            self._show_state()

    def say(self, text: str) -> None:
        self.status.say(text)

    def fail(self, text: str) -> None:
        self.status.say(text, error=True)

    def _show_progress(self, share: float, message: str) -> None:
        self.progress.setValue(int(100 * share))
        self.say(message)

    def _show_state(self) -> None:
        # Hiding a button would hand the focus, and so the next key, to some field.
        if self.run.native.hasFocus() or self.cancel.native.hasFocus():
            self.status.setFocus()
        self.run.visible, self.cancel.visible = not self.busy, self.busy
        self.progress.setVisible(self.busy)
        self.busy_changed.emit(self.busy)
