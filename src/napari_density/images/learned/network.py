"""Running the shipped networks. `training/README.md` says how they were made."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from hashlib import sha256
from importlib.resources import files
from itertools import product
from math import ceil, prod
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from napari_density.images.block import Block
from napari_density.images.filters import IN_PLANE, box_maximum, despeckle
from napari_density.images.learned.inputs import (
    BACKGROUND_REACH,
    CELL_ENLARGEMENT,
    PLANE_OFFSETS,
    STRIDE,
    Grid,
    compress,
    flatten_beside_padding,
    is_flat,
    remove_background,
    working_pixel,
)
from napari_density.images.signal import Appearance, signal_of
from napari_density.model.picture import Window
from napari_density.model.progress import report
from napari_density.neighbours.threads import map_threads, thread_count

_SIGHT = 40  # working pixels from which a network's answer can be swayed; a multiple of its stride
_LEAST_SIDE = 48
_CHUNK = 704  # working pixels along a side of one run, which bounds memory and the wait to cancel
_SMALL = 256**2  # working pixels; a run of no more is not worth dividing among threads


class Maps(NamedTuple):
    """A network's answer for each working pixel. All but `width` are log odds."""

    foreground: np.ndarray
    depth: np.ndarray
    """The distance to the object's outline, over the greatest in that object."""
    width: np.ndarray
    """The logarithm of the object's width over the working width."""


class WorkingImage(NamedTuple):
    """A block on working pixels, less its lighting, for the network that suits it."""

    network: str
    grid: Grid
    signal: np.ndarray
    """With the axes C, Z, Y and X."""
    hints: np.ndarray
    """Further inputs that need no scaling: where the image is flat, and for cells the nuclei."""

    def inputs(self, z: int, contrast: float, window: Window) -> np.ndarray:
        """For part of one plane."""
        planes = self.signal[:, z][:, *window]
        if self.network in ("stack", "spots"):
            around = z + np.arange(len(PLANE_OFFSETS)) - len(PLANE_OFFSETS) // 2
            planes = self.signal[0][:, *window][around.clip(0, self.signal.shape[1] - 1)]
            if self.network == "spots":  # a copy of the last plane would pass for more evidence
                planes[(around < 0) | (around >= self.signal.shape[1])] = 0
        return np.concatenate([compress(planes, contrast), self.hints[:, z][:, *window]])

    def maps(self, contrast: float) -> Maps:
        if (memory := _memory.get()) is None:
            return self._run(contrast)
        before, now = memory
        checksums = crc32(self.signal.data), crc32(self.hints.data)
        seen = self.network, contrast, self.signal.shape, checksums
        now[seen] = before.get(seen) or self._run(contrast)
        return now[seen]

    def _run(self, contrast: float) -> Maps:
        depth, *plane = self.signal.shape[1:]
        found = np.empty((len(Maps._fields), depth, *plane), np.float32)

        def fill(part: tuple[int, tuple[Window, ...]]) -> None:
            z, (core, padded, inner) = part
            (maps,) = run(self.network, self.inputs(z, contrast, padded), ["maps"])
            found[:, z][:, *core] = maps[: len(found), *inner]

        parts = list(product(range(depth), chunks(tuple(plane))))
        if prod(plane) <= _SMALL:
            map_threads(fill, parts)
        else:
            for done, part in enumerate(parts):
                report(done / len(parts))
                fill(part)
        return Maps(*found)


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


def view_of(
    block: Block,
    appearance: Appearance,
    diameter: float,
    nuclei: np.ndarray | None = None,
    grid: Grid | None = None,
) -> WorkingImage:
    """With `nuclei`, a mask that may be empty, the view is for the network that finds cells."""
    width = diameter if nuclei is None else diameter / CELL_ENLARGEMENT
    grid = grid or Grid(block, working_pixel(width, block.spacing))
    channels = signal_of(block, appearance)
    flat = _flatness(channels, grid)
    planes = [grid.working(despeckle(each)) for each in channels]
    signal = [flatten_beside_padding(p, remove_background(p, whole=True), flat) for p in planes]
    hints = [flat, *([] if nuclei is None else [grid.working(nuclei)])]
    network = "stain" if len(channels) > 1 else "stack" if block.shape[0] > 1 else "fluorescence"
    network = network if nuclei is None else "cells"
    return WorkingImage(network, grid, np.stack(signal), np.stack(hints))


def _flatness(channels: np.ndarray, grid: Grid) -> np.ndarray:
    """It marks padding only beside noise. In a drawing, everything is flat."""
    if not (is_even := np.logical_and.reduce(is_flat(channels))).any():
        return np.zeros(grid.shape, np.float32)
    flat = grid.working(is_even)
    is_noisy = box_maximum(flat, 2, IN_PLANE) < 0.9
    return flat * box_maximum(is_noisy, BACKGROUND_REACH, IN_PLANE)


def reach(diameter: float, spacing: tuple[float, ...]) -> float:
    """From how far a pixel can sway a network's answer."""
    return (2 * BACKGROUND_REACH + _SIGHT + 2) * working_pixel(diameter, spacing)


def chunks(shape: tuple[int, ...], side: int = _CHUNK) -> Iterator[tuple[Window, ...]]:
    """Parts of a plane: each by itself, with a margin, and within that margin."""
    cuts: list[list[tuple[slice, slice, slice]]] = []
    for length in shape:
        count = 1 if length <= side + 2 * _SIGHT else ceil(length / side)
        step = ceil(length / count / STRIDE) * STRIDE
        cuts.append([])
        for start in range(0, length, step):
            stop, low = min(start + step, length), max(start - _SIGHT, 0)
            core, padded = slice(start, stop), slice(low, stop + _SIGHT)
            cuts[-1].append((core, padded, slice(start - low, stop - low)))
    return (tuple(zip(*pair, strict=True)) for pair in product(*cuts))


def run(network: str, inputs: np.ndarray, outputs: list[str]) -> list[np.ndarray]:
    """The named outputs for one (C, Y, X) plane. One smaller than any in training is padded."""
    lengths = inputs.shape[1:]
    pads = [STRIDE * max(0, ceil((_LEAST_SIDE - n) / (2 * STRIDE))) for n in lengths]
    padded = np.pad(inputs, [(0, 0), *((pad, pad) for pad in pads)], "edge")
    feed = {"image": np.ascontiguousarray(padded[None], np.float32)}
    found, threads = [], thread_count() if prod(lengths) > _SMALL else 1
    for answer in _session(network, threads).run(outputs, feed):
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
    weights = b"".join(map(_weights, ("fluorescence", "stain", "stack", "cells")))
    return sha256(weights).hexdigest()[:12]


def _weights(network: str) -> bytes:
    return files(__package__).joinpath(f"{network}.onnx").read_bytes()
