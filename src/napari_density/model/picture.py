"""An image with the meaning of its axes and channels."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import nan, prod
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from napari_density.model.errors import InputError
from napari_density.model.units import canonical_unit, conversion, format_length, is_length
from napari_density.model.whole_files import FilePath

Window = tuple[slice, ...]
"""A box of pixels, as slices along Z, Y and X."""
Spacing = float | Sequence[float] | None

WHOLE: Window = (slice(None),) * 3
SPACE = "ZYX"
MOST_LIKELY_CHANNELS = 3
"""So few planes are as likely channels as depth."""
_COLOURS = ("red", "green", "blue", "fourth")

ALL_CHANNELS = "all"
"""As a `channel`: all of them together, whatever their names."""
_NUCLEAR = re.compile(
    r"dapi|ho?echst|h33[0-9]{3}|draq|nucblue|nuclei|nucleus|nuclear|h2b|syto|to-?pro|(?<![a-z])dna",
    re.IGNORECASE,
)


class Array(Protocol):
    """NumPy's, Dask's or Zarr's, or one of ours that is read from its file piece by piece."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype: ...
    def __getitem__(self, index: Any, /) -> Any: ...
    def __array__(self) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Picture:
    """An image as `read_image` gives it and `segment` takes it.

    Attributes
    ----------
    data
        A NumPy array, or a lazy one.
    axes
        A letter for each axis: T (time), Z, Y, X, C (channels) or S (the samples of RGB or RGBA).
    spacing
        The pixel size along each of Z, Y and X that `axes` holds, in its order.
    unit
        The unit of `spacing`; None for pixels.
    channel_names
        A name for each channel.
    origin
        Where the first pixel lies along the axes of `spacing`, in `unit`, if the file says.
    time_step
        The seconds from one frame to the next, if the file says.

    Examples
    --------
    >>> pixels = nd.read_image("sample_images/nuclei_2d.tif").data
    >>> nd.segment(nd.Picture(pixels, "YX", spacing=(0.5, 0.5), unit="µm")).units["area"]
    'µm²'
    """

    data: Any
    axes: str
    spacing: tuple[float, ...] | None = None
    unit: str | None = None
    channel_names: tuple[str, ...] = ()
    origin: tuple[float, ...] | None = None
    time_step: float | None = None

    def _length(self, axis: str) -> int:
        return int(self.data.shape[self.axes.index(axis)]) if axis in self.axes else 1

    @property
    def n_frames(self) -> int:
        return self._length("T")

    @property
    def n_channels(self) -> int:
        return self._length("C") * self._length("S")

    @property
    def is_rgb(self) -> bool:
        return self._length("S") == self.n_channels == 3

    @property
    def is_lazy(self) -> bool:
        return not isinstance(self.data, np.ndarray) or isinstance(self.data, np.memmap)

    @property
    def label_axes(self) -> str:
        return self.axes.replace("C", "").replace("S", "")

    @property
    def stored_axes(self) -> str:
        """The labels' axes in the order that OME-Zarr demands."""
        return "".join(axis for axis in "T" + SPACE if axis in self.axes)

    @property
    def label_shape(self) -> tuple[int, ...]:
        return tuple(map(self._length, self.label_axes))

    @property
    def shape_zyx(self) -> tuple[int, ...]:
        return tuple(map(self._length, SPACE))

    def by_axis(self, values: Iterable[float] | None) -> dict[str, float]:
        """A spacing or an origin under the letters of its axes."""
        return dict(zip(_spatial(self.axes), values or (), strict=False))

    @property
    def spacing_zyx(self) -> tuple[float, ...]:
        """The pixel size along Z, Y and X; that of X stands in for a missing axis."""
        known = self.by_axis(self.spacing)
        return tuple(known.get(axis, known.get("X", 1.0)) for axis in SPACE)

    @property
    def long_spacing(self) -> tuple[float, ...]:
        """The pixel size along each axis of space that is longer than 1."""
        pairs = zip(self.spacing_zyx, self.shape_zyx, strict=True)
        return tuple(size for size, length in pairs if length > 1) or self.spacing_zyx[-1:]

    def lay(self, array: Any, what: str, *, is_mask: bool = False) -> "Picture":
        """Labels or a mask on this image's axes, less its channels. Axes of length 1 don't count.

        An array of one frame holds for all frames and a mask of one plane for all planes.
        """
        wanted, long = self.label_shape, [length for length in array.shape if length != 1]
        for shared in ("", "T", "TZ")[: 2 + is_mask]:
            shape = [1 if a in shared else n for a, n in zip(self.label_axes, wanted, strict=True)]
            if long != [length for length in shape if length != 1]:
                continue
            if tuple(array.shape) != wanted:
                if not isinstance(array, np.ndarray):
                    import dask.array as da

                    array = da.asarray(array)
                array = np.broadcast_to(array.reshape(shape), wanted)
            return Picture(array, self.label_axes)
        has, parts = ("has", "frame or plane") if is_mask else ("have", "frame")
        raise InputError(
            f"The {what} {has} shape {tuple(array.shape)}, and the image, with the axes "
            f"{self.axes}, needs {wanted}, or that of one {parts}. Give what was made on this "
            "image, or name its axes, such as axes='CYX' for channels."
        )

    def index(self, frame: int, window: Window) -> tuple[slice, ...]:
        """The slices of `data` that hold one window of one frame."""
        cuts = dict(zip(SPACE, window, strict=True)) | {"T": slice(frame, frame + 1)}
        return tuple(cuts.get(axis, slice(None)) for axis in self.axes)

    def cut(self, frame: int, window: Window = WHOLE) -> "Picture":
        """One window of one frame, as lazy as this image."""
        return replace(self, data=self.data[self.index(frame, window)])

    def read(self, frame: int = 0, window: Window = WHOLE) -> np.ndarray:
        """One window of one frame in memory, with the axes C, Z, Y and X."""
        block = reorder(np.asarray(self.cut(frame, window).data), self.axes, "CS" + SPACE)
        block = block.reshape(-1, *block.shape[2:])
        return block.astype(block.dtype.newbyteorder("="), copy=False)


ImageLike: TypeAlias = ArrayLike | Picture | FilePath


def window_shape(window: Window) -> tuple[int, ...]:
    return tuple(cut.stop - cut.start for cut in window)


def pad_window(window: Window, margins: Iterable[int], shape: Sequence[int]) -> Window:
    """A window with as much of a margin on each side as lies within `shape`."""
    sides = zip(window, margins, shape, strict=True)
    return tuple(slice(max(0, cut.start - m), min(n, cut.stop + m)) for cut, m, n in sides)


def middle_window(shape: Sequence[int], sides: Iterable[int]) -> Window:
    """A box with these sides in the middle of `shape`. It takes all of a shorter axis."""
    pairs = zip(shape, sides, strict=True)
    return tuple(slice(max(0, (n - side) // 2), (n + side) // 2) for n, side in pairs)


def reorder(array: Array, axes: str, wanted: str) -> Any:
    """A view with the `wanted` axes. Those that come or go have length 1."""
    kept = [axis for axis in axes if axis in wanted]
    array = array[tuple(slice(None) if axis in kept else 0 for axis in axes)]
    array = array.transpose([kept.index(axis) for axis in wanted if axis in kept])
    return array[tuple(slice(None) if axis in kept else None for axis in wanted)]


def guess_axes(shape: Sequence[int], has_depth: bool = False) -> str:
    """The axes of an array that names none: YX, YXS or ZYX, and any further ones of length 1."""
    if len(shape) < 2:
        raise InputError(f"An image needs at least 2 axes, and this one has shape {tuple(shape)}.")
    real = [index for index, length in enumerate(shape) if length != 1]
    if len(real) < 2:
        real = sorted({*real, len(shape) - 1})
        real = sorted({*real, len(shape) - 2}) if len(real) < 2 else real
    coloured = len(real) > 2 and shape[real[-1]] in (3, 4) and real[-1] == len(shape) - 1
    named = SPACE[-(len(real) - coloured) :] + "S" * coloured
    spare = [axis for axis in "ZTCS" if axis not in named][: len(shape) - len(real)]
    if len(named) + len(spare) != len(shape) or len(named) != len(real):
        raise InputError(
            f"An image of shape {tuple(shape)} could hold time, depth or channels. "
            "Name its axes, such as axes='TZYX' or axes='CZYX'."
        )
    fewest = min(shape[index] for index in real)
    if named == SPACE and fewest <= MOST_LIKELY_CHANNELS and not has_depth:
        example = "YXC" if shape[real[-1]] == fewest else "CYX"
        raise InputError(
            f"The {fewest} planes of an image of shape {tuple(shape)} could be channels, time or "
            f"depth. Name its axes, such as axes='{example}' (--axes {example}) for channels, with "
            "T for time or Z for depth."
        )
    return "".join(named[real.index(i)] if i in real else spare.pop() for i in range(len(shape)))


def as_picture(
    image: Any,
    axes: str | None = None,
    spacing: Spacing = None,
    unit: str | None = None,
    *,
    complete: bool = True,
) -> Picture:
    """A checked image with every field filled. Arguments win over what a `Picture` holds.

    A z step that is not known is refused if the image is to be `complete`, and else stays NaN.
    """
    if isinstance(image, Picture):
        data = _check_array(image.data)
        known = replace(image, axes=check_axes(image.axes, data.shape))
    else:
        data = _check_array(image)
        has_depth = np.size(np.array(spacing, object)) == len(SPACE)
        known = Picture(data, check_axes(axes or guess_axes(data.shape, has_depth), data.shape))
    axes = check_axes(axes or known.axes, data.shape)
    own_unit, given_unit = canonical_unit(known.unit), canonical_unit(unit)
    own_sizes = _check_spacing(known.spacing, known.axes, data.shape, unknown_allowed=True)
    spatial = [(old, new) for old, new in zip(known.axes, axes, strict=True) if new in SPACE]
    # Renamed axes keep their sizes. A new axis takes that of X, unless that makes up a z step.
    sizes = known.by_axis(own_sizes)
    deep = bool(own_unit) and "Z" in axes and data.shape[axes.index("Z")] > 1
    own = np.array([sizes.get(a, nan if deep and b == "Z" else sizes["X"]) for a, b in spatial])
    if spacing is not None:
        used = np.array(_check_spacing(spacing, axes, data.shape))
    elif known.spacing and is_length(own_unit) and is_length(given_unit):
        used = own * conversion(own_unit, given_unit)
    elif own_unit and unit and not given_unit:  # pixels were asked for by name
        used = np.nan_to_num(own / sizes["X"], nan=1)
    else:
        used = own if known.spacing else np.ones(len(own))
    if complete and np.isnan(used).any():
        raise InputError(
            f"The image's pixels are {format_length(sizes['X'], own_unit)} wide, but its z step is "
            "not given. Give the spacing as Z, Y and X (spacing=..., or --spacing), or name the "
            "axes if the planes are not depth."
        )
    origin = None
    if known.origin:
        starts = known.by_axis(known.origin)
        factors = np.nan_to_num(used / own, nan=used[-1] / own[-1])
        origin = tuple((factors * [starts.get(old, 0) for old, _ in spatial]).tolist())
    image = Picture(
        data,
        axes,
        tuple(used.tolist()),
        own_unit if unit is None else given_unit,
        origin=origin,
        time_step=known.time_step if "T" in axes else None,
    )
    return replace(image, channel_names=_channel_names(tuple(known.channel_names), image))


def _spatial(axes: str) -> list[str]:
    return [axis for axis in axes if axis in SPACE]


def _check_array(data: Array) -> Any:
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(float), np.nan)
    if not isinstance(getattr(data, "dtype", None), np.dtype):
        try:
            data = np.asarray(data)
        except ValueError:
            raise InputError("The image's rows differ in length. Give one array.") from None
    if data.dtype.kind not in "buif":
        raise InputError(f"An image holds integers or real numbers, not {data.dtype}.")
    if prod(data.shape) == 0:
        raise InputError(f"The image is empty: its shape is {data.shape}.")
    return data


def check_axes(axes: str, shape: tuple[int, ...]) -> str:
    """The axes in capitals, if they can be those of an image of this shape."""
    axes = "".join(axes).upper()
    if len(axes) != len(shape):
        raise InputError(f"axes={axes!r} names {len(axes)} axes, but the image has shape {shape}.")
    if len(set(axes)) < len(axes) or not {"Y", "X"} <= set(axes) <= set("TZYXCS"):
        raise InputError(
            f"axes={axes!r} must hold Y and X, and may hold T, Z, C and S, each at most once."
        )
    return axes


def _check_spacing(
    spacing: Spacing, axes: str, shape: tuple[int, ...], unknown_allowed: bool = False
) -> tuple[float, ...]:
    spatial = [index for index, axis in enumerate(axes) if axis in SPACE]
    try:
        sizes = np.array(1.0 if spacing is None else spacing, float).ravel().tolist()
    except (TypeError, ValueError):
        raise InputError(f"spacing must hold numbers, not {spacing!r}.") from None
    long = [index for index in spatial if shape[index] > 1]
    labelled = [index for index, axis in enumerate(axes) if axis not in "CS"]
    readings: list[Sequence[int]] = [spatial, long, range(len(axes)), labelled, spatial[-1:]]
    meant = next((reading for reading in readings if len(reading) == len(sizes) > 0), None)
    if meant is None:
        raise InputError(
            f"spacing needs one size for each of the axes {''.join(_spatial(axes))}, "
            f"not {spacing!r}."
        )
    found = tuple(dict(zip(meant, sizes, strict=True)).get(index, sizes[-1]) for index in spatial)
    if not all(0 < size < np.inf or (unknown_allowed and np.isnan(size)) for size in found):
        raise InputError(f"Every size in spacing must be above 0, not {spacing!r}.")
    return found


def _channel_names(names: tuple[str, ...], image: Picture) -> tuple[str, ...]:
    count = image.n_channels
    if len(names) != count:
        coloured = count in (3, 4) and image._length("S") == count
        return _COLOURS[:count] if coloured else tuple(map(str, range(count)))
    return tuple(
        str(name) if name and names.count(name) == 1 else f"{name or ''} {index}".strip()
        for index, name in enumerate(names)
    )


def nuclear_channel(names: Sequence[str]) -> int | None:
    """The first channel that is named for a nuclear stain, such as DAPI or Hoechst."""
    return next((number for number, name in enumerate(names) if _NUCLEAR.search(name)), None)
