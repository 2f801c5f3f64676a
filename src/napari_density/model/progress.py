"""Progress and cancellation.

A public call opens `reporting`, its steps divide the bar with `stage`, and loops call `report`.
The state lives in a context variable, so no function in between has to pass it on, and runs on
different threads never meet.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from napari_density.model.errors import Cancelled

ProgressCallback = Callable[[float, str], object]
"""Called with the share done (0 to 1) and the present step. Return False, or raise, to cancel."""


class _Span(NamedTuple):
    callback: ProgressCallback
    start: float
    width: float
    message: str


_span: ContextVar[_Span | None] = ContextVar("progress", default=None)


@contextmanager
def _within(span: _Span | None) -> Iterator[None]:
    token = _span.set(span)
    try:
        report(0.0)
        yield
        report(1.0)
    finally:
        _span.reset(token)


@contextmanager
def reporting(callback: ProgressCallback | None) -> Iterator[None]:
    """Send the progress of the enclosed work to `callback`, or with None to the enclosing one."""
    if callback is None:
        yield
        return
    furthest = 0.0

    def never_backwards(share: float, message: str) -> object:
        nonlocal furthest
        furthest = max(furthest, min(float(share), 1.0))
        return callback(furthest, message)

    with _within(_Span(never_backwards, 0.0, 1.0, "Starting")):
        yield


@contextmanager
def stage(message: str, start: float, stop: float) -> Iterator[None]:
    """Give the enclosed work the part from `start` to `stop` of the enclosing stage."""
    outer = _span.get()
    inner = outer and _Span(
        outer.callback, outer.start + start * outer.width, (stop - start) * outer.width, message
    )
    with _within(inner):
        yield


@contextmanager
def aside() -> Iterator[None]:
    """Mark a short step, or as a decorator a function, that can be cancelled but moves no bar."""
    outer = _span.get()
    with _within(outer and outer._replace(width=0.0)):
        yield


def report(share: float = 0.0, message: str | None = None) -> None:
    """Say how much of the present stage is done. Raises `Cancelled` if the caller asks for that."""
    span = _span.get()
    if span and span.callback(span.start + share * span.width, message or span.message) is False:
        raise Cancelled("Cancelled.")
