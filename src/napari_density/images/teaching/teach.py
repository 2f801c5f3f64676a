"""The public call that learns from outlined examples."""

from dataclasses import replace
from functools import reduce
from math import prod
from os import PathLike
from typing import Any
from zlib import crc32

import numpy as np

from napari_density.images.block import Block, axis_order
from napari_density.images.files.labels import boxes_mask, read_boxes
from napari_density.images.inputs import channel_number, lay_mask, load_image, read_labels
from napari_density.images.pieces import find_pieces
from napari_density.images.sample import Sample, data_extent
from napari_density.images.targets.taught import check_fit
from napari_density.images.teaching.examples import Example, pack, unpack
from napari_density.images.teaching.learning import Part, learn
from napari_density.images.teaching.lesson import read_lesson
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions
from napari_density.model.image_result import LabelsLike
from napari_density.model.memory import require_memory
from napari_density.model.picture import Picture, Spacing, middle_window, pad_window, window_shape
from napari_density.model.progress import ProgressCallback, reporting
from napari_density.model.results import format_count
from napari_density.model.settings import Sampling, Settings
from napari_density.model.units import conversion
from napari_density.model.whole_files import FilePath, reads_arguments
from napari_density.running.plan import load_settings, make_plan

_SURROUNDINGS = 256  # pixels that are read around a mask
_KEPT = 2  # diameters around the examples that the settings keep
_BYTES_PER_PIXEL = 60


@reads_arguments
def teach(
    images: Any,
    labels: Any,
    masks: Any = None,
    axes: str | None = None,
    *,
    spacing: Spacing = None,
    unit: str | None = None,
    method: Method | str | None = None,
    settings: Settings | FilePath | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> Settings:
    """Learn to find objects from a few outlined examples.

    Parameters
    ----------
    images
        An array, a `Picture` or the path of a file, or a list of them with the same channels.
    labels
        For each image, its objects: 0 for the background, and a number of its own for each object.
    masks
        For each image, where its labels are complete. Objects may cross a mask's edge. Unset, that
        is within the boxes of a file from the dock's Save examples, and otherwise everywhere but
        in the frames of a time-lapse that have no label.
    settings
        An earlier lesson, or its file, to whose examples these are added.
    axes, spacing, unit, method, progress, **options
        As for `segment`. Unless `channel` and `nuclei` are given, the examples decide them.

    Returns
    -------
    Settings
        For `segment` and `segment_files`. The same examples always give the same settings.

    Examples
    --------
    >>> import numpy as np
    >>> image, labels = "sample_images/bacteria.tif", "sample_images/bacteria_labels.tif"
    >>> complete = np.zeros(nd.read_image(image).data.shape, bool)
    >>> complete[110:230, 100:220] = True
    >>> settings = nd.teach(image, labels, complete)
    >>> nd.segment(image, settings=settings).settings.resolved["find"]
    'taught'
    """
    images, labels = _make_list(images), _make_list(labels)
    masks = [None] * len(images) if masks is None else _make_list(masks)
    if not len(images) == len(labels) == len(masks) > 0:
        raise InputError(
            f"Each image needs its labels, and its mask if any has one. There are {len(images)} "
            f"images, {len(labels)} label images and {sum(m is not None for m in masks)} masks."
        )
    with reporting(progress):
        first = load_image(images[0], axes, spacing, unit)
        others = [load_image(image, axes, spacing, unit or first.unit) for image in images[1:]]
        frames = []
        given = zip([first, *others], labels, masks, strict=True)
        for number, (image, outlines, mask) in enumerate(given, 1):
            _check_alike(image, first, number)
            examples, boxes = _lay_labels(outlines, image, number)
            frames += _frames(image, examples, boxes if mask is None else mask)
        if not any(frame.example.labels.any() for frame in frames):
            raise InputError(
                "The labels hold no object within the masks. Outline a few objects there."
            )
        if settings is not None:
            frames += _recall(load_settings(settings), first, [frame.example for frame in frames])
        plan = make_plan(ImageOptions, first.unit, method, options, None)
        channel = channel_number(plan.options.channel, first)
        nuclei = channel_number(plan.options.nuclei, first)
        taught = learn(frames, plan.options.replace(channel=channel, nuclei=nuclei))
    # All that the examples decided counts as asked for, so that no reuse of the settings drops it.
    plan = make_plan(ImageOptions, first.unit, plan.method, dict(taught), None)
    width = taught.diameter or np.median(np.hstack([each.example.widths() for each in frames]))
    kept = pack([each.example.trim(_KEPT * width) for each in frames], first.long_spacing[-1])
    recorded = plan.record(plan.method, taught, Sampling(spacing=first.long_spacing))
    return recorded.model_copy(update={"examples": kept})


def _recall(saved: Settings, like: Picture, newer: list[Example]) -> list[Part]:
    """The examples that a lesson kept. Each counts as an image of its own."""
    if not (saved.examples and saved.sampling.spacing):
        raise InputError(
            "These settings keep no examples to add to, as those beside a result and those of "
            "release 0.3.0 do not. Use the lesson's own file, or teach without these settings."
        )
    check_fit(read_lesson(saved.resolved.get("lesson")), like)
    found, pixel = [], saved.sampling.spacing[-1] * conversion(saved.unit, like.unit)
    for example in unpack(saved.examples, pixel, like.is_rgb):
        if (example := reduce(Example.less, newer, example)).known.any():
            block = example.block
            image = replace(like, data=block.values, axes="CZYX", spacing=block.spacing)
            image = replace(image, axes="SZYX") if like.is_rgb else image
            found.append(Part(example, Sample(image, None, [0], data_extent(image))))
    return found


def _make_list(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _check_alike(image: Picture, first: Picture, number: int) -> None:
    def kind(each: Picture) -> str:
        shape = "a stack" if min(each.shape_zyx) > 1 else "a single plane"
        return f"{shape} with {format_count(each.n_channels, 'channel')}"

    if kind(image) != kind(first):
        raise InputError(
            f"Image {number} is {kind(image)}, but the first is {kind(first)}. "
            "Teach on one kind of image."
        )


def _lay_labels(
    labels: LabelsLike, image: Picture, number: int
) -> tuple[Picture, np.ndarray | None]:
    """The labels on the image's axes, and the mask of any boxes that were saved with them."""
    boxes = read_boxes(labels) if isinstance(labels, str | PathLike) else []
    array, what = read_labels(labels), f"labels of image {number}"
    mask = image.lay(boxes_mask(boxes, array.shape), what).data if boxes else None
    return image.lay(array, what), mask


def _frames(image: Picture, labels: Picture, mask: Any) -> list[Part]:
    """Of each frame with something known, the box around that."""
    found, extent = [], data_extent(image)
    region = lay_mask(mask, image)
    for frame in range(image.n_frames):
        window = tuple(slice(0, length) for length in image.shape_zyx)
        if region is not None:
            known = np.broadcast_to(region.read(frame)[0] != 0, image.shape_zyx)
            if not known.any():
                continue
            spans = (np.flatnonzero(known.any(axis=tuple({0, 1, 2} - {axis}))) for axis in range(3))
            box = tuple(slice(int(span[0]), int(span[-1]) + 1) for span in spans)
            window = pad_window(box, [_SURROUNDINGS] * 3, image.shape_zyx)
        needed = prod(window_shape(window)) * _BYTES_PER_PIXEL
        require_memory(needed, "Teaching on this image", "Crop it, or give a mask.")
        outlines = labels.read(frame, window)[0]
        if outlines.min() < 0 or not np.array_equal(outlines, np.round(outlines)):
            raise InputError("Labels are whole numbers: 0 for background, 1 and up for objects.")
        if region is None and image.n_frames > 1 and not outlines.any():
            continue
        block = Block.read(image, region, frame, window)
        known = np.array(block.mark_usable())
        ids = np.searchsorted(np.union1d(outlines, [0]), outlines).reshape(block.shape)
        middle = image.read(frame, middle_window(image.shape_zyx, [64] * 3))
        place = (
            crc32(middle.tobytes()),
            *(window[axis].start for axis in axis_order(image.shape_zyx)),
        )
        example = Example(replace(block, inside=None), find_pieces(ids * known)[0], known, place)
        found.append(Part(example, Sample(image, None, [frame], extent)))
    return found
