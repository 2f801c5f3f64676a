"""What the module of each image format hands back."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from napari_density.model.errors import Cancelled, InputError
from napari_density.model.picture import Array
from napari_density.model.progress import report

LAZY_BYTES = 2**27
"""A larger image stays on disk, and is read piece by piece."""
UNNAMED = "?"
"""An axis of which the file says nothing."""
FOREIGN = "!"
"""An axis that is not time, space or channels, such as stage position or angle."""
SIDE_IMAGE = re.compile(r"(label|macro|overview|preview|thumbnail)( image)?", re.IGNORECASE)
"""What scanners call their photographs of a slide, which are no scenes."""

Lengths = Mapping[str, tuple[float, str | None]]
"""A length, with its canonical unit, along those of Z, Y and X for which the file gives one."""
Planes = AbstractContextManager[Callable[[dict[str, int], slice, slice], np.ndarray]]
"""An open file, as a function from an index along T, C and Z, rows and columns to those pixels."""
_NONE: Lengths = {}
_Part = TypeVar("_Part")


class StoredImage(NamedTuple):
    """An image as its file describes it. What the file does not say is left empty."""

    data: Any
    axes: str
    sizes: Lengths = _NONE
    channel_names: tuple[str, ...] = ()
    origin: Lengths = _NONE
    time_step: float | None = None
    """In seconds."""


class Scene(NamedTuple):
    """One of the images in a file, such as a stage position or a well."""

    series: int | None = None
    """What `read_image` takes to read it."""
    name: str = ""
    files: tuple[Path, ...] = ()
    """All the files that hold or describe it, where there are several."""


@dataclass(frozen=True)
class LazyArray:
    """An image on disk that reads what is sliced. It holds no open file, so it can be pickled."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[tuple[slice, ...]], np.ndarray]
    """Takes a slice with a positive step for every axis."""
    coarser: tuple["LazyArray", ...] = ()
    """The other levels of its pyramid."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def __getitem__(self, index: Any) -> np.ndarray:
        parts = list(index) if isinstance(index, tuple) else [index]
        gap = parts.index(...) if ... in parts else len(parts)
        parts[gap : gap + 1] = [slice(None)] * (self.ndim - len(parts) + (... in parts))
        picked = [range(length)[part] for length, part in zip(self.shape, parts, strict=True)]
        spans = [each if isinstance(each, range) else range(each, each + 1) for each in picked]
        shape = [len(each) for each in picked if isinstance(each, range)]
        if 0 in shape:
            return np.empty(shape, self.dtype)
        with naming_errors(self.path):
            box = self.read(tuple(slice(min(s), max(s) + 1, abs(s.step)) for s in spans))
        return box[tuple(slice(None, None, np.sign(s.step)) for s in spans)].reshape(shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)


@contextmanager
def naming_errors(path: Path, expected: type[Exception] = InputError) -> Iterator[None]:
    """Each decoder has errors of its own for a damaged file. They become one that names it."""
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    try:
        yield
    except (InputError, Cancelled, MemoryError, expected):
        raise
    except Exception as error:
        raise InputError(
            f"Cannot read {path} as an image ({error}). "
            "Check that it is complete, or save it again as TIFF or PNG."
        ) from error


def pick_series(parts: Sequence[_Part], series: int, path: Path) -> _Part:
    if not 0 <= series < len(parts):
        raise InputError(f"{path} holds {len(parts)} images, counted from 0, so none is {series}.")
    return parts[series]


def in_micrometres(metres: Mapping[str, float | None]) -> Lengths:
    return {axis: (size * 1e6, "µm") for axis, size in metres.items() if size and size > 0}


def is_large(data: Array) -> bool:
    return prod(data.shape) * data.dtype.itemsize > LAZY_BYTES


def stack_planes(
    path: Path,
    lengths: Mapping[str, int],
    dtype: np.dtype,
    opener: Callable[[], Planes],
    **known: Any,
) -> StoredImage:
    """An image with the axes TCZYXS, less those of length 1 outside the plane, left on disk."""
    axes = "".join(axis for axis in "TCZYXS" if axis in "YX" or lengths.get(axis, 1) > 1)
    shape = tuple(lengths[axis] for axis in axes)
    data = LazyArray(path, shape, dtype, partial(_read_planes, opener, axes))
    return StoredImage(data, axes, **known)


def _read_planes(opener: Callable[[], Planes], axes: str, box: tuple[slice, ...]) -> np.ndarray:
    first = axes.index("Y")
    spans = [range(cut.start, cut.stop, cut.step) for cut in box[:first]]
    rows, columns, *samples = box[first:]
    window = slice(rows.start, rows.stop), slice(columns.start, columns.stop)
    planes = []
    with opener() as read_plane:
        for place in product(*spans):
            report()
            whole = read_plane(dict(zip(axes, place, strict=False)), *window)
            planes.append(whole[:: rows.step, :: columns.step, *samples].copy())
    return np.stack(planes).reshape(*map(len, spans), *planes[0].shape)


def combinations(lengths: Mapping[str, int]) -> list[dict[str, int]]:
    """Every index along some axes, the last axis changing fastest."""
    return [dict(zip(lengths, place, strict=True)) for place in np.ndindex(*lengths.values())]


def index_name(index: Mapping[str, int]) -> str:
    """For example "V2 I1", counted from 1 as the instruments' programs do."""
    return " ".join(f"{axis}{number + 1}" for axis, number in index.items())


def typical_step(moments: Iterable[float]) -> float | None:
    """The median step between successive times or places."""
    steps = np.abs(np.diff(np.array(list(moments), float)))
    return float(f"{np.median(steps):.7g}") or None if len(steps) else None
