"""Callbacks that run after a pause, or when an object is destroyed."""

import weakref
from collections.abc import Callable

from qtpy.QtCore import QObject, QTimer


def delayed(owner: QObject, milliseconds: int, action: Callable[[], object]) -> QTimer:
    """A timer that acts once, some time after it was last started."""
    timer = QTimer(owner)
    timer.setSingleShot(True)
    timer.setInterval(milliseconds)
    timer.timeout.connect(action)
    return timer


def when_gone(owner: QObject, action: Callable[..., object], *arguments: object) -> None:
    """Act once, when Qt destroys `owner` or Python collects it, whichever comes first."""

    def slot(*_: object) -> None:
        once()

    # The finalizer holds the slot, or the collector would gut it before Qt has called it.
    once = weakref.finalize(owner, lambda _: action(*arguments), slot)
    owner.destroyed.connect(slot)
