"""Nikon ND2 files. Each stage position is a scene; NIS-Elements stitches a mosaic as it saves."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from nd2 import ND2File

from napari_density.io.images.stored import (
    LazyArray,
    Scene,
    StoredImage,
    combinations,
    from_planes,
    index_name,
    long_axes,
    numbered,
    pick_series,
    typical_step,
)
from napari_density.model.errors import InputError

_TIMED_FRAMES = 16  # the time step is the median over this many


def scenes(path: Path) -> list[Scene]:
    with ND2File(path) as file:
        loops = (loop for loop in file.experiment if loop.type == "XYPosLoop")
        names = dict(enumerate(point.name for loop in loops for point in loop.parameters.points))
        return numbered(
            [
                names.get(i.get("P", -1)) or index_name(i) if len(i) == 1 else index_name(i)
                for i in _positions(file)
            ]
        )


def read(path: Path, series: int) -> StoredImage:
    with ND2File(path) as file:
        frames = _frame_numbers(file, pick_series(_positions(file), series, path))
        if not frames.size:
            raise InputError(f"{path} ends before this position was recorded in full.")
        axes, shape = long_axes({**file.sizes, "T": len(frames)})
        data = LazyArray(path, shape, file.dtype, partial(_read_box, path, frames, axes))
        stored = StoredImage(data, axes)
        with suppress(KeyError, IndexError):  # each part of the description is optional
            channels = file.metadata.channels or []
            volume = channels[0].volume
            calibration = zip("XYZ", volume.axesCalibration, volume.axesCalibrated, strict=True)
            sizes = {axis: (size, "µm") for axis, size, known in calibration if known and size > 0}
            stored = StoredImage(data, axes, sizes, tuple(each.channel.name for each in channels))
            timed = frames[:_TIMED_FRAMES, 0].tolist() if "T" in axes and not file.is_legacy else []
            described: list[Any] = [file.frame_metadata(number) for number in timed]
            moments = (frame.channels[0].time.relativeTimeMs / 1000 for frame in described)
            stored = stored._replace(time_step=typical_step(moments))
        return stored


def _positions(file: ND2File) -> list[dict[str, int]]:
    return combinations({axis: count for axis, count in file.sizes.items() if axis not in "TCZYXS"})


def _frame_numbers(file: ND2File, position: dict[str, int]) -> np.ndarray:
    """The frame at each time and depth. An acquisition that was stopped keeps its whole stacks."""
    frames = np.full((file.sizes.get("T", 1), file.sizes.get("Z", 1)), -1)
    for number, index in enumerate(file.loop_indices[: file.attributes.sequenceCount]):
        if position.items() <= index.items():
            frames[index.get("T", 0), index.get("Z", 0)] = number
    return frames[(frames >= 0).all(axis=1)]


def _read_box(path: Path, frames: np.ndarray, axes: str, box: tuple[slice, ...]) -> np.ndarray:
    def plane(index: dict[str, int], rows: slice, columns: slice) -> np.ndarray:
        frame = file.read_frame(frames[index.get("T", 0), index.get("Z", 0)])
        pixels = (frame[index["C"]] if "C" in index else frame)[rows, columns]
        return pixels[..., ::-1] if "S" in axes else pixels  # colours are stored as BGR

    with ND2File(path) as file:
        return from_planes(box, axes, plane)
