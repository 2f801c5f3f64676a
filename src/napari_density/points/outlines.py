"""The area within each cluster's outline, which follows bays and holes.

The outline is what a disc cannot enter as it rolls around the points: their morphological closing.
It is found on a small image of each cluster, with 64 pixels to a word.
"""

import numpy as np

from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.threads import run_chunks

_DISC = 8  # its radius in pixels
_MOST_PIXELS = 4000  # along a side; a longer cluster gets larger pixels, and so a larger disc
_HALF_WIDTHS = np.floor(np.sqrt((_DISC + 0.5) ** 2 - np.arange(_DISC + 1) ** 2)).astype(np.int64)
_ONE, _TOP = np.uint64(1), np.uint64(63)


def outline_areas(offsets: np.ndarray, starts: np.ndarray, radius: float) -> np.ndarray:
    """For the clusters `offsets[starts[k]:starts[k + 1]]`, as seen in their last two axes."""
    areas = np.zeros(len(starts) - 1)
    y, x = offsets[:, -2], offsets[:, -1]
    low, high = (
        np.column_stack([end.reduceat(along, starts[:-1]) for along in (y, x)])
        for end in (np.minimum, np.maximum)
    )
    pixels = np.maximum(radius / _DISC, (high - low).max(axis=1) / _MOST_PIXELS)
    shapes = ((high - low) / pixels[:, None]).astype(np.int64) + 2 * _DISC + 4
    shapes[:, 1] = shapes[:, 1] // 64 + 1  # in words

    def close(start: int, stop: int) -> None:
        image, spare, grown = np.empty((3, shapes[start:stop].prod(axis=1).max()), np.uint64)
        _close(start, stop, offsets, starts, low, pixels, shapes, image, spare, grown, areas)

    run_chunks(close, len(areas), first=32)
    return areas


@inlined
def _dilate(image: np.ndarray, spare: np.ndarray, out: np.ndarray, words: int) -> None:
    """Set in `out` all pixels within the disc's radius of one in `image`, which is used up.

    The rows of `words` words lie end to end; margins keep one row's pixels from the next one's.
    """
    size, width = len(image), 0
    for i in range(size):
        out[i] = 0
    for rise in range(_DISC, -1, -1):
        while width < _HALF_WIDTHS[rise]:
            width += 1
            before, middle, after, wider = image[:-2], image[1:-1], image[2:], spare[1:-1]
            for i in range(size - 2):
                bits = middle[i]
                carried = (before[i] >> _TOP) | (after[i] << _TOP)
                wider[i] = bits | (bits << _ONE) | (bits >> _ONE) | carried
            spare[0], spare[-1] = image[0], image[-1]
            image, spare = spare, image
        shift = rise * words
        lower, out_lower = image[shift:], out[shift:]
        for i in range(size - shift):
            out[i] |= lower[i]
        for i in range(size - shift):
            out_lower[i] |= image[i]


@inlined
def _count(bits: np.uint64) -> int:
    count = 0
    while bits:
        bits &= bits - _ONE
        count += 1
    return count


@kernel
def _close(
    start: int,
    stop: int,
    offsets: np.ndarray,
    starts: np.ndarray,
    low: np.ndarray,
    pixels: np.ndarray,
    shapes: np.ndarray,
    image: np.ndarray,
    spare: np.ndarray,
    grown: np.ndarray,
    areas: np.ndarray,
) -> None:
    """Each cluster's image has its corner `low`, its size of pixel, and its rows and words."""
    for cluster in range(start, stop):
        rows, words, pixel = shapes[cluster, 0], shapes[cluster, 1], pixels[cluster]
        size, per_pixel = rows * words, 1 / pixel
        for i in range(size):
            image[i] = 0
        for row in range(starts[cluster], starts[cluster + 1]):
            y = int((offsets[row, -2] - low[cluster, 0]) * per_pixel + 0.5) + _DISC + 1
            x = int((offsets[row, -1] - low[cluster, 1]) * per_pixel + 0.5) + _DISC + 1
            image[y * words + (x >> 6)] |= _ONE << np.uint64(x & 63)
        for _ in range(2):  # an erosion is the dilation of the complement
            _dilate(image[:size], spare[:size], grown[:size], words)
            for i in range(size):
                image[i] = ~grown[i]
        # The outline runs through the pixels' centres: count the squares and half squares between.
        halves = 0
        for i in range(_DISC * words, (rows - _DISC) * words):
            a, c = image[i], image[i + words]
            b, d = a >> _ONE | image[i + 1] << _TOP, c >> _ONE | image[i + words + 1] << _TOP
            halves += 2 * _count(a & b & c & d) + _count((a & b & (c ^ d)) | (c & d & (a ^ b)))
        areas[cluster] = halves * (pixel * pixel) / 2
