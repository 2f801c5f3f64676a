"""Correcting labels with the mouse, and the layers that hold examples for teaching.

The docstring of a tool is what the dock says of it.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer, Shapes
from napari.utils.events import Event
from scipy import ndimage
from skimage.draw import line_nd, polygon2mask

from napari_density.images.files import read_pixels
from napari_density.images.files.labels import box_window, boxes_mask, read_boxes
from napari_density.layers.appearance import make_labels
from napari_density.layers.axes import read_roles
from napari_density.layers.image_source import ImageSource
from napari_density.model.errors import InputError
from napari_density.model.memory import require_memory
from napari_density.model.whole_files import FilePath

_BOX_COLOUR = "#ffb000"
_SUFFIXES = " examples", " boxes"
_MOST_PIECES = 64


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
        where = tuple(at + cut.start for at, cut in zip(np.nonzero(is_new), window, strict=True))
        ids = np.unique(found[is_new], return_inverse=True)[1] + pick_label(self.labels)
        self.labels.data_setitem(where, ids.astype(present.dtype))

    def take_whole(self, labels: np.ndarray, time: int, frame: int) -> None:
        """Make examples of all labels, or of one frame if `time` is an axis, and box each plane."""
        *others, height, width = labels.shape
        corners = [(0, 0), (0, width - 1), (height - 1, width - 1), (height - 1, 0)]
        planes = [each for each in np.ndindex(*others) if time < 0 or each[time] == frame]
        for plane in planes:
            self.labels.data[plane] = labels[plane]
        self.labels.refresh()
        self.boxes.add_rectangles([[(*plane, *corner) for corner in corners] for plane in planes])

    def arrays(self, source: ImageSource) -> tuple[np.ndarray, np.ndarray]:
        """Copies of the labels and the mask, with the axes of the image's labels."""
        mask, axis = self.mask(), source.axes.letters.find("C")
        # Where napari needed the channel axis, a box lies in one channel and holds for all.
        return source.labels_in(self.labels.data).copy(), mask.max(axis) if axis > 0 else mask

    def load(self, path: FilePath) -> None:
        """Add saved examples, or any label image of the right shape, outside the present boxes."""
        saved, data = np.asarray(read_pixels(path)), self.labels.data
        if saved.shape != data.shape or saved.dtype.kind not in "iu":
            raise InputError(
                f"{path} holds {saved.dtype} of shape {saved.shape}, not labels of shape "
                f"{data.shape}. Choose the image that these examples were outlined on."
            )
        is_new = (saved > 0) & (data == 0) & ~self.mask()
        ids = saved[is_new] + (pick_label(self.labels) - 1)
        self.labels.data_setitem(np.nonzero(is_new), ids.astype(data.dtype))
        if boxes := read_boxes(path):
            self.boxes.add_rectangles(boxes)


class Stroke(NamedTuple):
    """A drag of the mouse, and copies of the labels under it for a tool to change."""

    frame: np.ndarray
    """The labels at this time, with the two axes on screen last."""
    plane: np.ndarray
    """The part of `frame` that is on screen."""
    line: np.ndarray
    """Whether the mouse passed over each pixel of that plane."""
    path: np.ndarray
    new_label: int

    @property
    def touched(self) -> np.ndarray:
        return np.setdiff1d(self.plane[self.line], [0])


def delete(stroke: Stroke) -> None:
    """Click an object, or drag over several."""
    stroke.frame[np.isin(stroke.frame, stroke.touched)] = 0


def merge(stroke: Stroke) -> None:
    """Drag from one object to the next."""
    stroke.frame[np.isin(stroke.frame, stroke.touched)] = stroke.touched[:1]


def split(stroke: Stroke) -> None:
    """Draw a line across an object. It cuts through all planes."""
    data, label = stroke.frame, stroke.new_label
    for own in stroke.touched:
        (box,) = ndimage.find_objects((data == own).view(np.uint8))
        inside = data[box] == own
        pieces, count = ndimage.label(inside & ~stroke.line[box[-2:]])
        if count > 1:
            nearest = ndimage.distance_transform_edt(
                pieces == 0, return_distances=False, return_indices=True
            )
            label_of_piece = np.r_[own, own, label + np.arange(count - 1)]
            data[box][inside] = label_of_piece[pieces[*nearest]][inside]
            label += count - 1


def draw(stroke: Stroke) -> None:
    """Drag around a missing object, and the outline fills itself. Other objects stay whole."""
    if (inside := polygon2mask(stroke.plane.shape, stroke.path) & ~stroke.line).any():
        stroke.plane[(inside | stroke.line) & (stroke.plane == 0)] = stroke.new_label


TOOLS = {"Delete": delete, "Merge": merge, "Split": split, "Draw": draw}


def follow_drag(
    layer: Labels, tool: Callable[[Stroke], None], event: Event, letters: str
) -> Iterator[None]:
    """Show the mouse's trace, and use the tool once it is let go, all as one step of undo.

    `letters` name the layer's last axes, as it may itself. Only the frame on screen is changed.
    """
    label, data, points = pick_label(layer), layer.data, list[np.ndarray]()
    shown = [axis - len(event.position) for axis in event.dims_displayed]
    at = np.rint(layer.world_to_data(event.position)).astype(int)
    at = at.clip(0, np.subtract(data.shape, 1))
    # Along a channel axis our labels are one array, so a change to one channel is made to all.
    roles = [*letters.rjust(data.ndim)[-data.ndim :]], read_roles(layer)
    is_fixed = np.isin(roles, ["T", "C"]).any(axis=0)
    start = at * is_fixed
    window = tuple(map(slice, start, np.where(is_fixed, at + 1, data.shape)))
    changed = data[window].copy()
    with layer.block_history():
        while not points or event.type == "mouse_move":
            points.append(np.rint(layer.world_to_data(event.position))[shown])
            trace = np.tile(at, (len((line := line_nd(*(points * 2)[-2:], endpoint=True))[0]), 1))
            trace[:, shown] = np.transpose(line)
            trace = trace[((trace >= 0) & (trace < data.shape)).all(axis=1)]
            layer.data_setitem(tuple(trace.T), label)
            yield
        frame, traced = (np.moveaxis(own, shown, (-2, -1)) for own in (changed, data[window]))
        plane = tuple(np.delete(at - start, shown))
        tool(Stroke(frame, frame[plane], traced[plane] == label, np.array(points), label))
        where = np.argwhere(changed != data[window])
        layer.data_setitem(tuple((where + start).T), changed[*where.T])


def pick_label(layer: Labels) -> int:
    """An id that no object has. The layer's type must have room for it and for some pieces."""
    if (label := int(layer.data.max()) + 1) + _MOST_PIECES > np.iinfo(layer.dtype).max:
        layer.data = layer.data.astype(np.int64)
    return label
