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
    run_chunks(_close, len(areas), offsets, starts, radius / _DISC, areas, first=32)
    return areas


@inlined
def _dilate(image: np.ndarray, out: np.ndarray) -> None:
    """Set in `out` all pixels within the disc's radius of one in `image`, which is used up."""
    rows, words = image.shape
    width = 0
    for rise in range(_DISC, -1, -1):
        while width < _HALF_WIDTHS[rise]:
            width += 1
            for row in range(rows):
                before = np.uint64(0)
                for word in range(words):
                    bits = image[row, word]
                    after = image[row, word + 1] if word + 1 < words else np.uint64(0)
                    sides = (bits << _ONE) | (before >> _TOP) | (bits >> _ONE) | (after << _TOP)
                    image[row, word], before = bits | sides, bits
        for row in range(rows - rise):
            for word in range(words):
                out[row, word] |= image[row + rise, word]
                out[row + rise, word] |= image[row, word]


@inlined
def _count(bits: np.uint64) -> int:
    count = 0
    while bits:
        bits &= bits - _ONE
        count += 1
    return count


@kernel
def _close(
    start: int, stop: int, offsets: np.ndarray, starts: np.ndarray, finest: float, areas: np.ndarray
) -> None:
    for cluster in range(start, stop):
        own = offsets[starts[cluster] : starts[cluster + 1]]
        low_y = high_y = own[0, -2]
        low_x = high_x = own[0, -1]
        for row in range(len(own)):
            low_y, high_y = min(low_y, own[row, -2]), max(high_y, own[row, -2])
            low_x, high_x = min(low_x, own[row, -1]), max(high_x, own[row, -1])
        pixel = max(finest, max(high_y - low_y, high_x - low_x) / _MOST_PIXELS)
        rows = int((high_y - low_y) / pixel) + 2 * _DISC + 4
        words = (int((high_x - low_x) / pixel) + 2 * _DISC + 4) // 64 + 1
        image, grown = np.zeros((rows, words), np.uint64), np.zeros((rows, words), np.uint64)
        for row in range(len(own)):
            y = int((own[row, -2] - low_y) / pixel + 0.5) + _DISC + 1
            x = int((own[row, -1] - low_x) / pixel + 0.5) + _DISC + 1
            image[y, x >> 6] |= _ONE << np.uint64(x & 63)
        _dilate(image, grown)
        for y in range(rows):
            for word in range(words):
                grown[y, word], image[y, word] = ~grown[y, word], 0
        _dilate(grown, image)
        # The outline runs through the pixels' centres: count the squares and half squares between.
        halves = 0
        for y in range(rows - 1):
            for word in range(words):
                a, c = ~image[y, word], ~image[y + 1, word]
                b, d = a >> _ONE, c >> _ONE
                if word + 1 < words:
                    b, d = b | (~image[y, word + 1] << _TOP), d | (~image[y + 1, word + 1] << _TOP)
                halves += 2 * _count(a & b & c & d) + _count((a & b & (c ^ d)) | (c & d & (a ^ b)))
        areas[cluster] = halves * pixel**2 / 2
