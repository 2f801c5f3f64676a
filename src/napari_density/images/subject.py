"""What a sample is a picture of, once padding and giants are left out."""

from typing import NamedTuple

import numpy as np

from napari_density.images.appearance import with_appearance
from napari_density.images.giants import find_giants
from napari_density.images.padding import find_frame
from napari_density.images.sample import Block
from napari_density.images.signal import value_range, with_range
from napari_density.model.image_options import ImageOptions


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
        frame = find_frame(blocks, plain, end)
        if frame and (frame.is_certain or _holds_the_objects(frame.blocks, blocks, plain)):
            blocks, limits[end] = frame.blocks, frame.level
    giant_width = 0.0
    if (giants := find_giants(blocks, plain)) and _shows_blobs(giants.blocks, plain):
        blocks, giant_width = giants
    if found := value_range(blocks, plain):
        black, white = max(found[0], limits["black"]), min(found[1], limits["white"])
        given = given.filled(black=black, white=white) if black < white else given
    return Subject(blocks, with_range(blocks, given), giant_width)


def _holds_the_objects(inner: list[Block], whole: list[Block], plain: ImageOptions) -> bool:
    """Whether there are blobs within a frame and none on it, as there would be around a giant."""
    return _shows_blobs(inner, plain) and not find_giants(whole, plain)


def _shows_blobs(blocks: list[Block], plain: ImageOptions) -> bool:
    options = with_range(blocks, plain)
    return bool(options and with_appearance(blocks, options))
