"""A layer as the input of a run, with the Shapes or Labels layer that marks where to work."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import dask.array as da
import numpy as np
from napari.layers import Labels, Layer, Shapes

from napari_density.layers.appearance import LayerData
from napari_density.layers.axes import Axes
from napari_density.layers.place import Place, transform
from napari_density.model.errors import InputError
from napari_density.model.memory import require_memory
from napari_density.model.progress import report
from napari_density.model.region import Region, ellipse_in
from napari_density.model.results import Result
from napari_density.model.settings import Settings, Task
from napari_density.points.window import in_region

_PIXELS_AT_ONCE = 2**20
_NUMBERED = "napari_density_numbered"
_OUTLINE_COLOUR = (0.91, 0.69, 0.05, 1.0)
_NUMBER_LOOK = {"color": _OUTLINE_COLOUR, "anchor": "upper_left", "size": 16}
_OUTLINE_WIDTH = 1 / 500  # of the shapes' extent
AnswerT = TypeVar("AnswerT")


@dataclass(frozen=True, eq=False)
class Marked:
    """What a region layer holds, and where it sits."""

    name: str
    place: Place
    outlines: list[np.ndarray]
    labels: Any

    @classmethod
    def of(cls, layer: Layer) -> Self:
        if isinstance(layer, Labels):
            finest = layer.data[0] if layer.multiscale else layer.data
            return cls(layer.name, Place.of(layer), [], finest)
        if not isinstance(layer, Shapes):
            raise InputError(f"A region is a Shapes or Labels layer, not {layer!r}.")
        outlines = [
            ellipse_in(corners) if kind == "ellipse" else np.array(corners, float)
            for corners, kind in zip(layer.data, layer.shape_type, strict=True)
            if len(corners) > 2
        ]
        if not outlines:
            raise InputError(
                f"{layer.name} encloses nothing. Draw a rectangle, ellipse or polygon in it, or "
                "use no region."
            )
        return cls(layer.name, Place.of(layer), outlines, None)

    def region(self, target: Place, axes: list[int], sizes: Any = 1.0) -> Region:
        """The region along the spatial `axes` of `target`, whose data steps are `sizes` long.

        Where the axes are not perpendicular, `sizes` is the matrix from data steps to lengths.

        A shape holds for every plane and frame, and what is painted in one frame holds for all.
        """
        ndim = max(self.place.ndim, target.ndim)
        own = _pad(self.place.to_world(target.units), ndim)
        matrix = np.linalg.inv(_pad(target.to_world(), ndim)) @ own
        axes = [axis + ndim - target.ndim for axis in axes]
        steps = sizes if np.ndim(sizes) == 2 else np.eye(len(axes)) * sizes
        matrix[axes] = steps @ matrix[axes]
        missing = ndim - self.place.ndim
        if self.labels is None:
            outlines = (np.pad(outline, ((0, 0), (missing, 0))) for outline in self.outlines)
            return Region.from_polygons(transform(matrix, o)[:, axes[-2:]] for o in outlines)
        axes = [axis for axis in axes if axis >= missing]
        require_memory(
            (2 * self.labels.dtype.itemsize + 2) * np.prod(self.labels.shape, dtype=float),
            f"Using {self.name} as a region",
            "Draw the region in a Shapes layer.",
        )
        painted: Any = np.asarray(self.labels)
        painted = np.moveaxis(painted, [axis - missing for axis in axes], range(len(axes)))
        painted = painted.max(axis=tuple(range(len(axes), painted.ndim)))
        return Region.from_mask(painted, matrix[np.ix_([*axes, -1], [*axes, -1])])

    def mask(self, target: Place, axes: list[int], shape: tuple[int, ...], lazy: bool) -> Any:
        """The region on the pixels of one frame of an image, with its axes in the image's order."""
        region = self.region(target, axes)
        plane = tuple(shape[axis] for axis in axes[-region.ndim :])
        chunks = da.core.normalize_chunks("auto", plane, limit=_PIXELS_AT_ONCE, dtype=bool)
        mask = da.map_blocks(_fill_block, region=region, chunks=chunks, meta=np.zeros(0, bool))
        if not lazy:
            mask = mask.compute(scheduler="synchronous")  # on this thread, so that Cancel is heard
        whole = np.broadcast_to(mask, tuple(shape[axis] for axis in axes))
        return whole.transpose(np.argsort(axes).tolist())

    def is_on(self, target: Place, shape: tuple[int, ...]) -> bool:
        """Whether these are labels on the very pixels of an image."""
        return (
            self.labels is not None
            and tuple(self.labels.shape) == shape
            and np.allclose(self.place.to_world(target.units), target.to_world(), atol=0)
        )


def show_as_numbered_outlines(shapes: Shapes) -> None:
    """Let the data show through napari's white shapes, and write each one's region number in it.

    Colours and text that the user chose are kept.
    """
    if not len(shapes.data):
        return
    if (white := (shapes.face_color == 1).all(axis=1)).any():
        width = np.ptp(np.vstack(shapes.data), axis=0).max() * _OUTLINE_WIDTH
        shapes.face_color = np.where(white[:, None], 0, shapes.face_color)
        shapes.edge_color = np.where(white[:, None], _OUTLINE_COLOUR, shapes.edge_color)
        shapes.edge_width = np.where(white, width, shapes.edge_width).tolist()
    if shapes.metadata.get(_NUMBERED) or not np.any(shapes.text.values != ""):
        encloses = np.array([len(corners) > 2 for corners in shapes.data])
        numbers = np.where(encloses, np.cumsum(encloses).astype(str), "").tolist()
        shapes.text = {"string": numbers, **_NUMBER_LOOK}
        shapes.metadata[_NUMBERED] = True


def _fill_block(region: Region, block_info: Any = None) -> np.ndarray:
    report()
    indices = np.mgrid[tuple(slice(*ends) for ends in block_info[None]["array-location"])]
    rows = np.ascontiguousarray(indices.reshape(len(indices), -1).T, float)
    return in_region(region, rows).reshape(indices.shape[1:])


def _pad(matrix: np.ndarray, ndim: int) -> np.ndarray:
    """napari lines layers up by their last axes."""
    padded = np.eye(ndim + 1)
    padded[-len(matrix) :, -len(matrix) :] = matrix
    return padded


@dataclass(frozen=True, kw_only=True, eq=False)
class Source(ABC):
    """What a layer held when a run was asked for.

    Making one is quick and happens on the GUI thread. It keeps no layer, so its methods can take
    their time on a worker, whatever becomes of the layer meanwhile.
    """

    task: ClassVar[Task]
    call: ClassVar[Callable[..., Result]]
    estimate: ClassVar[Callable[..., Settings]]
    """Takes the arguments of `call`, and gives the settings that it would end up with."""
    name: str
    place: Place
    axes: Axes
    region: Marked | None
    unit: str | None
    """The unit of every length; None for pixels."""
    pixel_length: float
    """One step along the layer's last axis, in that unit."""
    path: Path | None
    """The file that holds exactly these data, if one is known to."""
    reading: dict[str, Any]
    """The keywords with which `path` is read as it was for this layer."""

    def ask(self, question: Callable[..., AnswerT], **keywords: Any) -> AnswerT:
        """Put these data to a public call that takes the arguments of `segment` or `cluster`."""
        data, where = self.arguments()
        return question(data, **where, **keywords)

    @abstractmethod
    def arguments(self) -> tuple[Any, dict[str, Any]]:
        """The data for the public calls, and the keywords that keep them to the region."""

    @abstractmethod
    def layers(self, result: Any) -> list[LayerData]:
        """The layers that show a result, each sitting on this source."""

    @abstractmethod
    def position(self, row: Mapping[str, Any]) -> np.ndarray:
        """Where a row of a result's table lies at `place`; NaN along axes that it is all over."""

    @abstractmethod
    def units(self) -> dict[str, str]:
        """What the lengths and the counts of parameters are in, for these data."""

    @abstractmethod
    def describe(self) -> str:
        """What the layer is taken to be, in a line."""
