"""The layers on which a user outlines examples for teaching."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer, Shapes
from scipy import ndimage
from skimage.draw import line_nd

from napari_density.images.files import read_pixels
from napari_density.images.files.labels import box_window, boxes_mask, read_boxes
from napari_density.layers.appearance import make_labels
from napari_density.layers.image_source import ImageSource
from napari_density.model.errors import InputError
from napari_density.model.memory import require_memory
from napari_density.model.whole_files import FilePath

_BOX_COLOUR = "#ffb000"
_SUFFIXES = " examples", " boxes"

Stroke = tuple[np.ndarray, ...]
"""The indices of the pixels that the mouse passed over."""


class Examples(NamedTuple):
    """An image's examples. The labels count within the boxes alone, and no run writes to them."""

    labels: Labels
    boxes: Shapes

    @classmethod
    def of(cls, viewer: ViewerModel, image: Layer | ImageSource) -> Self | None:
        labels, boxes = (image.name + suffix for suffix in _SUFFIXES)
        if labels in viewer.layers and boxes in viewer.layers:
            found = viewer.layers[labels], viewer.layers[boxes]
            if isinstance(found[0], Labels) and isinstance(found[1], Shapes):
                return cls(*found)
        return None

    @classmethod
    def add(cls, viewer: ViewerModel, source: ImageSource) -> Self:
        """The two layers, of which one that is there already is kept."""
        shape = source.image.label_shape
        require_memory(5 * int(np.prod(shape)), "Outlining examples on this image", "Crop it.")
        data, place = source.placed(np.zeros(shape, np.int32))
        labels, boxes = (source.name + suffix for suffix in _SUFFIXES)
        if labels not in viewer.layers:
            keywords = make_labels(data, labels, place)[1] | {"metadata": {}, "opacity": 0.4}
            viewer.add_layer(Labels(data, **keywords))
        if boxes not in viewer.layers:
            look = {"edge_color": _BOX_COLOUR, "face_color": "transparent", "edge_width": 2}
            viewer.add_layer(Shapes(ndim=data.ndim, name=boxes, **look, **place.keywords()))
        if (found := cls.of(viewer, source)) is None:
            raise InputError(f"Another layer is called {labels} or {boxes}. Rename it.")
        return found

    def mask(self) -> np.ndarray:
        return boxes_mask(self.boxes.data, self.labels.data.shape)

    def start_last_box_from(self, result: Any) -> None:
        """Copy a result's objects into the newest box, wherever that changes no example."""
        *earlier, newest = self.boxes.data
        window = box_window(newest)
        found, present = np.asarray(result[window]), self.labels.data[window]
        kept = boxes_mask(earlier, self.labels.data.shape)[window] | (present > 0)
        is_new = (found > 0) & ~np.isin(found, found[present > 0]) & ~kept
        where = tuple(
            index + cut.start for index, cut in zip(np.nonzero(is_new), window, strict=True)
        )
        ids = np.unique(found[is_new], return_inverse=True)[1] + _pick_label(self.labels)
        self.labels.data_setitem(where, ids.astype(present.dtype))

    def arrays(self, source: ImageSource) -> tuple[np.ndarray, np.ndarray]:
        """Copies of the labels and the mask, with the axes of the image's labels."""
        labels, mask = np.array(self.labels.data), self.mask()
        if labels.ndim > len(source.image.label_axes):  # napari needed the channel axis
            axis = source.axes.letters.index("C")
            return labels.take(0, axis), mask.max(axis)
        return labels, mask

    def load(self, path: FilePath) -> None:
        """Add saved examples, or any label image of the right shape, outside the present boxes."""
        saved, data = np.asarray(read_pixels(path)), self.labels.data
        if saved.shape != data.shape or saved.dtype.kind not in "iu":
            raise InputError(
                f"{path} holds {saved.dtype} of shape {saved.shape}, not labels of shape "
                f"{data.shape}. Choose the image that these examples were outlined on."
            )
        is_new = (saved > 0) & (data == 0) & ~self.mask()
        ids = saved[is_new] + (_pick_label(self.labels) - 1)
        self.labels.data_setitem(np.nonzero(is_new), ids.astype(data.dtype))
        if boxes := read_boxes(path):
            self.boxes.add_rectangles(boxes)


def trace_stroke(points: list[np.ndarray], shape: tuple[int, ...]) -> Stroke:
    """From the places that the mouse reported, in the layer's coordinates."""
    places = np.rint(points).clip(0, np.subtract(shape, 1))
    lines = [
        line_nd(a, b, endpoint=True) for a, b in zip(places, [*places[1:], places[-1]], strict=True)
    ]
    return tuple(
        np.concatenate([*axis, [int(first)]])
        for axis, first in zip(zip(*lines, strict=True), places[0], strict=True)
    )


def delete(layer: Labels, stroke: Stroke) -> None:
    """Remove every object that the stroke touches."""
    layer.data_setitem(np.nonzero(np.isin(layer.data, _find_ids(layer, stroke))), 0)


def merge(layer: Labels, stroke: Stroke) -> None:
    """Make one object of all that the stroke touches."""
    if len(touched := _find_ids(layer, stroke)) > 1:
        layer.data_setitem(np.nonzero(np.isin(layer.data, touched[1:])), touched[0])


def split(layer: Labels, stroke: Stroke) -> None:
    """Cut each object that the stroke crosses, through all the planes that it lies in."""
    data, label = layer.data, _pick_label(layer)
    cut = np.zeros(data.shape[-2:], bool)
    cut[stroke[-2:]] = True
    changed = data.copy()
    for own in _find_ids(layer, stroke):
        (box,) = ndimage.find_objects((data == own).view(np.uint8))
        inside = data[box] == own
        pieces, count = ndimage.label(inside & ~cut[box[-2:]])
        if count > 1:
            nearest = ndimage.distance_transform_edt(
                pieces == 0, return_distances=False, return_indices=True
            )
            label_of_piece = np.r_[own, own, label + np.arange(count - 1)]
            changed[box][inside] = label_of_piece[pieces[*nearest]][inside]
            label += count - 1
    where = np.nonzero(changed != data)
    layer.data_setitem(where, changed[where])


def start_stroke(layer: Labels, point: np.ndarray) -> None:
    """Give the brush the label of the object under it, or on the background a new one."""
    under = _find_ids(layer, trace_stroke([point], layer.data.shape))
    layer.selected_label = int(under[0]) if len(under) else _pick_label(layer)


TOOLS: dict[str, Callable[[Labels, Stroke], None]] = {
    "Delete": delete,
    "Merge": merge,
    "Split": split,
}


def _find_ids(layer: Labels, stroke: Stroke) -> np.ndarray:
    return np.setdiff1d(layer.data[stroke], [0])


def _pick_label(layer: Labels) -> int:
    return int(layer.data.max()) + 1
