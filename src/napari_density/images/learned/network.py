"""Running the shipped networks. `training/README.md` says how they were made."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from importlib.resources import files
from itertools import product
from math import ceil, prod
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from napari_density.images.block import Block
from napari_density.images.filters import despeckle
from napari_density.images.learned.grid import Grid
from napari_density.images.learned.inputs import (
    CELL_WIDTH,
    PLANE_STEP,
    SURROUND,
    WIDTH,
    Seek,
    assemble,
    is_mostly_dark,
    take_details,
)
from napari_density.images.signal import Appearance, signal_of
from napari_density.model.picture import Window
from napari_density.model.progress import report
from napari_density.neighbours.threads import map_threads, thread_count

_STRIDE = 16  # of the coarsest level
_SIGHT = 5  # strides from which an answer is swayed noticeably
_STAINED_WIDTH = 18  # working pixels; on more, the chromatin of a nucleus passes for objects
_FINEST = 0.4  # of a pixel; enlarging further costs time and shows nothing more
_CHUNK = 56  # strides along a side of one run, which bounds memory and the wait to cancel
_SMALL = 320**2  # working pixels; a run of no more is not worth dividing among threads


class Maps(NamedTuple):
    """A network's answer for each working pixel. All but `width` are log odds, and the networks for
    spots and stacks give only the first three."""

    foreground: np.ndarray
    depth: np.ndarray
    """The distance to the object's outline, over the greatest in that object."""
    width: np.ndarray
    """The logarithm of the object's width over the working width."""
    is_cell: np.ndarray
    """Whether the object is a whole cell, and no nucleus or other plain blob."""
    is_bright: np.ndarray
    """Whether such a blob is bright, as the network was shown it."""


@dataclass(frozen=True)
class WorkingImage(ABC):
    """A block on working pixels, as one network is shown it."""

    network: str
    grid: Grid
    signal: np.ndarray
    """With the axes C, Z, Y and X."""

    @abstractmethod
    def inputs(self, z: int, contrast: float, window: Window) -> np.ndarray:
        """For part of one plane."""

    def maps(self, contrast: float) -> Maps:
        if (memory := _memory.get()) is None:
            return self._run(contrast)
        before, now = memory
        arrays = (each for each in vars(self).values() if isinstance(each, np.ndarray))
        seen = self.network, contrast, self.signal.shape, *(crc32(each.data) for each in arrays)
        now[seen] = before.get(seen) or self._run(contrast)
        return now[seen]

    def _run(self, contrast: float) -> Maps:
        depth, *plane = self.signal.shape[1:]
        found = np.zeros((len(Maps._fields), depth, *plane), np.float32)

        def fill(part: tuple[int, tuple[Window, ...]]) -> None:
            z, (core, padded, inner) = part
            (maps,) = run(self, self.inputs(z, contrast, padded), ["maps"])
            found[: len(maps), z][:, *core] = maps[: len(found), *inner]

        parts = list(product(range(depth), chunks(self.grid)))
        if prod(plane) <= _SMALL:
            map_threads(fill, parts)
        else:
            for done, part in enumerate(parts):
                report(done / len(parts))
                fill(part)
        return Maps(*found)


@dataclass(frozen=True)
class View(WorkingImage):
    """For the networks that find objects and cells."""

    seek: Seek
    nuclei: np.ndarray | None
    is_inverted: bool

    def inputs(self, z: int, contrast: float, window: Window) -> np.ndarray:
        nuclei = None if self.nuclei is None else self.nuclei[:, *window]
        return assemble(self.signal[:, :, *window], z, contrast, self.seek, nuclei)


Answers = dict[tuple[Any, ...], Maps]
_memory: ContextVar[tuple[Answers, Answers] | None] = ContextVar("answers", default=None)


@contextmanager
def remembering(before: Answers) -> Iterator[Answers]:
    """Collect the networks' answers to the enclosed work, taking from `before` what it has."""
    now: Answers = {}
    token = _memory.set((before, now))
    try:
        yield now
    finally:
        _memory.reset(token)


def view_of(block: Block, appearance: Appearance, diameter: float, seek: Seek) -> View:
    """For cells, the block's last channel is the mask of any nuclei.

    With no polarity, a grey image is turned so that its longer tail is bright, and so an image and
    its inverse are seen alike.
    """
    pixel = _working_pixel(diameter, block.spacing, seek, appearance.stain == "any")
    grid = Grid(block, pixel, PLANE_STEP * pixel, _STRIDE)
    planes = [grid.working(despeckle(each)) for each in signal_of(block, appearance)]
    details = take_details(np.stack(planes))
    is_open = appearance.is_dark is None and len(planes) == 1
    is_inverted = is_open and is_mostly_dark(details)
    nuclei = grid.working(block.values[-1]) if seek == "cells" else None
    network = "stack" if seek == "bright" and len(planes) == 1 and block.shape[0] > 1 else seek
    return View(network, grid, -details if is_inverted else details, seek, nuclei, is_inverted)


def _working_pixel(diameter: float, spacing: Sequence[float], seek: Seek, stained: bool) -> float:
    widths = {
        "anything": WIDTH,
        "bright": _STAINED_WIDTH if stained else WIDTH,
        "cells": CELL_WIDTH,
    }
    return max(diameter / widths[seek], _FINEST * min(spacing[1:]))


def reach(diameter: float, spacing: tuple[float, ...], is_stained: bool) -> float:
    """From how far a pixel can sway a network's answer noticeably."""
    coarsest: Seek = "bright" if is_stained else "anything"
    pixel = _working_pixel(diameter, spacing, coarsest, is_stained)
    return (2 * SURROUND + _SIGHT * _STRIDE) * pixel


def chunks(grid: Grid, strides: int = _CHUNK) -> Iterator[tuple[Window, ...]]:
    """Parts of a plane, so many strides wide: each by itself, with a margin, and within that."""
    cuts: list[list[tuple[slice, slice, slice]]] = []
    side, sight = strides * grid.stride, _SIGHT * grid.stride
    for length in grid.shape[1:]:
        count = 1 if length <= side + 2 * sight else ceil(length / side)
        step = ceil(length / count / grid.stride) * grid.stride
        cuts.append([])
        for start in range(0, length, step):
            stop, low = min(start + step, length), max(start - sight, 0)
            core, padded = slice(start, stop), slice(low, stop + sight)
            cuts[-1].append((core, padded, slice(start - low, stop - low)))
    return (tuple(zip(*pair, strict=True)) for pair in product(*cuts))


def run(view: WorkingImage, inputs: np.ndarray, outputs: list[str]) -> list[np.ndarray]:
    """The named outputs for one (C, Y, X) plane. One smaller than any in training is padded."""
    lengths, stride = inputs.shape[1:], view.grid.stride
    pads = [stride * max(0, ceil(3 - n / (2 * stride))) for n in lengths]
    padded = np.pad(inputs, [(0, 0), *((n, n) for n in pads)], "edge") if any(pads) else inputs
    feed = {"image": np.ascontiguousarray(padded[None], np.float32)}
    found, threads = [], thread_count() if prod(lengths) > _SMALL else 1
    for answer in _session(view.network, threads).run(outputs, feed):
        step = padded.shape[-1] // answer.shape[-1]
        cuts = (slice(p // step, (p + n) // step) for p, n in zip(pads, lengths, strict=True))
        found.append(answer[0, :, *cuts])
    return found


@cache
def _session(network: str, threads: int) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.enable_mem_pattern = False  # it keeps a second copy of the layers, and is no faster
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(_weights(network), options, ["CPUExecutionProvider"])


@cache
def fingerprint() -> str:
    """Of the weights whose inner layers a lesson reads, and with which alone it makes sense."""
    return sha256(b"".join(map(_weights, ("bright", "stack", "cells")))).hexdigest()[:12]


def _weights(network: str) -> bytes:
    return files(__package__).joinpath(f"{network}.onnx").read_bytes()
