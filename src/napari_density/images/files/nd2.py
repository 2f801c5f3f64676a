"""Nikon ND2 files. Each stage position is a scene; NIS-Elements stitches a mosaic as it saves."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from nd2 import ND2File

from napari_density.images.files import stored
from napari_density.model.errors import InputError

_TIMED_FRAMES = 16  # the time step is the median over this many
warnings.filterwarnings("ignore", "Failed to load frame times")  # they are optional


def scenes(path: Path) -> list[stored.Scene]:
    with ND2File(path) as file:
        loops = (loop for loop in file.experiment if loop.type == "XYPosLoop")
        names = {f"P{n}": p.name for loop in loops for n, p in enumerate(loop.parameters.points, 1)}
        places = [stored.index_name(index) for index in _positions(file)]
    return [stored.Scene(n, names.get(place) or place) for n, place in enumerate(places)]


def read(path: Path, series: int) -> stored.StoredImage:
    with ND2File(path) as file:
        frames = _frame_numbers(file, stored.pick_series(_positions(file), series, path))
        if not frames.size:
            raise InputError(f"{path} ends before this position was recorded in full.")
        known: dict[str, Any] = {}
        with suppress(KeyError, IndexError):  # each part of the description is optional
            channels = file.metadata.channels or []
            known["channel_names"] = tuple(each.channel.name for each in channels)
            volume = channels[0].volume
            sizes = zip("XYZ", volume.axesCalibration, volume.axesCalibrated, strict=True)
            known["sizes"] = {a: (size, "µm") for a, size, is_set in sizes if is_set and size > 0}
            timed = frames[: _TIMED_FRAMES if len(frames) > 1 and not file.is_legacy else 0, 0]
            described: list[Any] = [file.frame_metadata(int(number)) for number in timed]
            moments = (frame.channels[0].time.relativeTimeMs / 1000 for frame in described)
            known["time_step"] = stored.typical_step(moments)
        lengths, opener = {**file.sizes, "T": len(frames)}, partial(_open_planes, path, frames)
        return stored.stack_planes(path, lengths, file.dtype, opener, **known)


def _positions(file: ND2File) -> list[dict[str, int]]:
    return stored.combinations({a: count for a, count in file.sizes.items() if a not in "TCZYXS"})


def _frame_numbers(file: ND2File, position: dict[str, int]) -> np.ndarray:
    """The frame at each time and depth. An acquisition that was stopped keeps its whole stacks."""
    frames = np.full((file.sizes.get("T", 1), file.sizes.get("Z", 1)), -1)
    for number, index in enumerate(file.loop_indices[: file.attributes.sequenceCount]):
        if position.items() <= index.items():
            frames[index.get("T", 0), index.get("Z", 0)] = number
    return frames[(frames >= 0).all(axis=1)]


@contextmanager
def _open_planes(path: Path, frames: np.ndarray) -> Iterator:
    def read_plane(index: dict[str, int], rows: slice, columns: slice) -> np.ndarray:
        frame = file.read_frame(frames[index.get("T", 0), index.get("Z", 0)])
        pixels = (frame[index["C"]] if "C" in index else frame)[rows, columns]
        return pixels[..., ::-1] if "S" in file.sizes else pixels  # colours are stored as BGR

    with ND2File(path) as file:
        yield read_plane
