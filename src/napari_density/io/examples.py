"""Examples for teaching, as a label image that also lists the boxes in which it is complete."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tifffile

from napari_density.model.picture import Window
from napari_density.model.whole_files import FilePath, written_whole


def write_examples(labels: np.ndarray, boxes: Sequence[np.ndarray], path: FilePath) -> None:
    """Each box is its corners, in pixels along the axes of `labels`."""
    listed = {"boxes": [box.tolist() for box in boxes]}
    with written_whole(path, overwrite=True) as draft:
        tifffile.imwrite(
            draft, labels, compression="zlib", photometric="minisblack", metadata=listed
        )


def read_boxes(path: FilePath) -> list[np.ndarray]:
    """The boxes that `write_examples` listed. Any other file of labels has none."""
    if Path(path).is_dir():
        return []
    try:
        with tifffile.TiffFile(path) as file:
            return [np.array(box) for box in (file.shaped_metadata or [{}])[0].get("boxes", ())]
    except tifffile.TiffFileError:
        return []


def box_window(box: np.ndarray) -> Window:
    """The pixels of a box. It holds for the plane and the frame that it was drawn on."""
    low, high = np.rint([box.min(axis=0), box.max(axis=0) + 1]).clip(0).astype(int)
    return tuple(map(slice, low, high))


def boxes_mask(boxes: Sequence[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    inside = np.zeros(shape, bool)
    for box in boxes:
        inside[box_window(box)] = True
    return inside
