"""Work on a thread of its own, which the GUI looks in on and can walk away from."""

import atexit
import logging
import threading
import time
from collections.abc import Callable
from typing import Any

from napari_density.model.errors import Cancelled, InputError
from napari_density.model.progress import reporting

COMPILING = "Still working. A first run compiles for this computer, which takes some seconds…"
_SILENT_SECONDS = 1.5  # work reports far more often, but the compiler cannot
_CONTROLS = {
    "overwrite=True, or --overwrite": "tick Replace earlier files",
    "the spacing as Z, Y and X (spacing=..., or --spacing)": "it under Pixel size",
    "z_step=..., or --z-step": "Z step",
    'Try find="cells"': "Set What to find to Cells",
}

_log = logging.getLogger(__name__)
_running: set["Job"] = set()


class Job:
    """Calls `work` on a new thread.

    The thread never calls into Qt, and `work` must hold no widget. So a job whose widget has
    cancelled it, or is gone, can harm nothing: it stops at its next report, unseen.
    """

    def __init__(self, work: Callable[[], Any]) -> None:
        self.share = 0.0
        self.answer: Any = None
        self.error: str | None = None
        self.done = False
        self._step, self._heard = "Starting", time.monotonic()
        self._cancelled = False
        self._thread = threading.Thread(
            target=self._run, args=(work,), name="napari-density job", daemon=True
        )
        _running.add(self)
        self._thread.start()

    @property
    def message(self) -> str:
        return COMPILING if time.monotonic() - self._heard > _SILENT_SECONDS else f"{self._step}…"

    def cancel(self) -> None:
        self._cancelled = True

    def _progress(self, share: float, step: str) -> bool:
        self.share, self._step, self._heard = share, step, time.monotonic()
        return not self._cancelled

    def _run(self, work: Callable[[], Any]) -> None:
        try:
            with reporting(self._progress):
                self.answer = work()
        except Cancelled:
            self.error = "Cancelled."
        except Exception as error:
            self.error = in_plain_words(error)
        finally:
            self.done = True
            _running.discard(self)


def in_widget_words(message: str) -> str:
    """A message with the dock's controls in place of keywords and flags."""
    for keywords, control in _CONTROLS.items():
        message = message.replace(keywords, control)
    return message


def in_plain_words(error: Exception) -> str:
    """An error as the line under Run shows it. One that we did not foresee is also logged."""
    if isinstance(error, InputError):
        return in_widget_words(str(error))
    if isinstance(error, MemoryError):
        return "The computer ran out of memory. Work on a region or a coarser level."
    _log.error("napari-density failed", exc_info=error)
    return f"That failed unexpectedly ({type(error).__name__}: {error}). napari's log has details."


@atexit.register
def stop_all() -> None:
    """Cancel every job and wait, since Python must not shut down around a running compiler."""
    jobs = list(_running)
    for job in jobs:
        job.cancel()
    for job in jobs:
        job._thread.join()
