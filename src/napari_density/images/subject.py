"""What a sample is a picture of, once padding and giants are left out."""

from typing import NamedTuple

import numpy as np

from napari_density.images.appearance import with_appearance
from napari_density.images.giants import Giants, count_clear_things, find_giants
from napari_density.images.padding import Frame, find_frame
from napari_density.images.sample import Block
from napari_density.images.signal import value_range, with_range
from napari_density.model.image_options import ImageOptions

_MANY = 10  # a nucleus has fewer nucleoli


class Subject(NamedTuple):
    blocks: list[Block]
    options: ImageOptions | None
    """With black and white set, and padding beyond them; None if what is left is even."""
    giant_width: float
    """Of a giant that may be an object, or else 0."""


def subject_of(blocks: list[Block], given: ImageOptions) -> Subject:
    """Only the channel has a say in what is left out, so that a run's settings repeat it."""
    plain, limits = ImageOptions(channel=given.channel), {"black": -np.inf, "white": np.inf}
    for end in limits:
        if (frame := find_frame(blocks, plain, end)) and _is_padding(frame, blocks, plain):
            blocks, limits[end] = frame.blocks, frame.level
    giant_width = 0.0
    if (giants := _giants(blocks, plain)) and _shows_blobs(giants.blocks, plain):
        blocks, giant_width = giants
    if found := value_range(blocks, plain):
        black, white = max(found[0], limits["black"]), min(found[1], limits["white"])
        given = given.filled(black=black, white=white) if black < white else given
    return Subject(blocks, with_range(blocks, given), giant_width)


def _is_padding(frame: Frame, whole: list[Block], plain: ImageOptions) -> bool:
    """In doubt, there must be objects within it, and none on it as there are around a giant."""
    if frame.proof == "shape":
        return True
    if frame.proof == "many objects":
        options = with_range(frame.blocks, plain)
        if not options or count_clear_things(frame.blocks, options) < _MANY:
            return False
    return _shows_blobs(frame.blocks, plain) and not _giants(whole, plain)


def _giants(blocks: list[Block], plain: ImageOptions) -> Giants | None:
    options = with_range(blocks, plain)
    return find_giants(blocks, options) if options else None


def _shows_blobs(blocks: list[Block], plain: ImageOptions) -> bool:
    options = with_range(blocks, plain)
    return bool(options and with_appearance(blocks, options))
