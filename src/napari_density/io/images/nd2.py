"""Nikon ND2 files. Each stage position is a scene; NIS-Elements stitches a mosaic as it saves."""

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
    typical_step,
)
from napari_density.model.errors import InputError

_TIMED_FRAMES = 16  # the time step is the median over this many


def scenes(path: Path) -> list[Scene]:
    with ND2File(path) as file:
        loops = (loop for loop in file.experiment if loop.type == "XYPosLoop")
        names = [point.name for loop in loops for point in loop.parameters.points]
        return numbered(
            [
                (names[index["P"]] if index.keys() == {"P"} else None) or index_name(index)
                for index in _positions(file)
            ]
        )


def read(path: Path, series: int) -> StoredImage:
    with ND2File(path) as file:
        positions = _positions(file)
        if series >= len(positions):
            raise InputError(f"{path} holds {len(positions)} images, counted from 0.")
        frames = _frame_numbers(file, positions[series])
        if not frames.size:
            raise InputError(f"{path} ends before this position was recorded in full.")
        axes, shape = long_axes({**file.sizes, "T": len(frames)})
        data = LazyArray(path, shape, file.dtype, partial(_read_box, path, frames, axes))
        channels = file.metadata.channels or []
        if not channels:
            return StoredImage(data, axes)
        volume = channels[0].volume
        calibration = zip("XYZ", volume.axesCalibration, volume.axesCalibrated, strict=True)
        timed = [] if file.is_legacy else frames[:_TIMED_FRAMES, 0].tolist()
        described: list[Any] = [file.frame_metadata(number) for number in timed]
        moments = (frame.channels[0].time for frame in described)
        return StoredImage(
            data,
            axes,
            {axis: (size, "µm") for axis, size, known in calibration if known and size > 0},
            tuple(each.channel.name for each in channels),
            time_step=typical_step(moment.relativeTimeMs / 1000 for moment in moments),
        )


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
