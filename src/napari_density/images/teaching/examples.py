"""Outlined examples, and the answers that they give."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator
from io import BytesIO
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np
from scipy import ndimage

from napari_density.images.block import Block
from napari_density.images.filters import depth_in
from napari_density.images.pieces import contacts, find_pieces, largest_of
from napari_density.images.sample import divide_evenly
from napari_density.model.errors import InputError
from napari_density.model.picture import Window, pad_window, window_shape


class Example(NamedTuple):
    """A part of an image whose labels are complete within `known`."""

    block: Block
    labels: np.ndarray
    known: np.ndarray
    place: tuple[int, ...] = ()
    """A checksum of the frame that it lies in, and its first pixel there."""

    def cut(self, window: Window) -> "Example":
        labels = find_pieces(self.labels[window])[0]
        corner = (at + cut.start for at, cut in zip(self.place[1:], window, strict=False))
        return Example(
            self.block.cut(window), labels, self.known[window], (*self.place[:1], *corner)
        )

    def less(self, newer: "Example") -> "Example":
        """Without what has since been outlined anew."""
        if newer.place[0] != self.place[0]:
            return self
        shift = np.subtract(self.place[1:], newer.place[1:])
        known = self.known & ~ndimage.affine_transform(
            newer.known, np.eye(3), shift, self.known.shape, order=0
        )
        return self._replace(labels=self.labels * known, known=known)

    def trim(self, reach: float) -> "Example":
        """The box around all that is known, with so much of its surroundings."""
        margins = np.ceil(reach / np.array(self.block.spacing)).astype(int)
        (box,) = ndimage.find_objects(self.known.view(np.uint8))
        return self.cut(pad_window(box, margins, self.known.shape))

    def is_whole(self, labels: np.ndarray) -> np.ndarray:
        """For each of these labels, whether it lies within `known` and clear of its edge."""
        whole = np.bincount(labels.ravel()) > 0
        in_plane = ndimage.generate_binary_structure(2, 1)[None]
        near_unknown = ndimage.binary_dilation(~self.known, in_plane if self._is_planes else None)
        whole[labels[near_unknown]] = False
        whole[0] = False
        return whole

    @property
    def _is_planes(self) -> bool:
        """Whether single planes of a stack were outlined."""
        return not (self.known[1:] & self.known[:-1]).any()

    def distances(self) -> np.ndarray:
        """From each pixel to its object's outline. The edge of `known` is no outline."""
        padded = np.where(self.known, self.labels + 1, 0)
        outline = np.zeros(self.labels.shape, bool)
        outline.ravel()[np.concatenate(contacts(padded))] = True
        longest = np.multiply(self.block.shape, self.block.spacing).max()
        distances = np.minimum(depth_in(~outline, self.block.spacing), longest)
        return ((distances + min(self.block.spacing) / 2) * (self.labels > 0)).astype(np.float32)

    def depth(self) -> tuple[np.ndarray, np.ndarray]:
        """The depth that the labels give, and where they give it: not near a cut in an object."""
        distances, whole = self.distances(), self.is_whole(self.labels)
        deepest = largest_of(self.labels.ravel(), distances.ravel())
        if whole.any():
            deepest = np.where(whole, deepest, np.maximum(deepest, np.median(deepest[whole])))
        spacing = (1e6, *self.block.spacing[1:]) if self._is_planes else self.block.spacing
        is_sure = (whole[self.labels] | (distances < depth_in(self.known, spacing))) & self.known
        return distances / np.maximum(deepest, 1e-9)[self.labels], is_sure

    def widths(self) -> np.ndarray:
        """The equivalent diameters, of whole objects if there are any."""
        chosen, sizes = self.is_whole(self.labels), np.bincount(self.labels.ravel())
        chosen = chosen if chosen.any() else (sizes > 0) & (np.arange(len(sizes)) > 0)
        if self._is_planes:
            return np.sqrt(4 / np.pi * sizes[chosen] * np.prod(self.block.spacing[1:]))
        return np.cbrt(6 / np.pi * sizes[chosen] * np.prod(self.block.spacing))

    def tally(self, found: np.ndarray) -> np.ndarray:
        """Twice the matches, and the objects on both sides. Their ratio is the F1 score.

        A match has an IoU above a half. What the edge cuts does not count.
        """
        is_inner, found = self.is_whole(found), found * self.known
        stride = len(is_inner)
        pairs, shared = np.unique(self.labels.astype(np.int64) * stride + found, return_counts=True)
        own, other = np.divmod(pairs, stride)
        union = np.bincount(own, shared)[own] + np.bincount(other, shared)[other] - shared
        matched = (own > 0) & (other > 0) & (2 * shared > union)
        missed, false = self.is_whole(self.labels), is_inner
        hits = 2 * missed[own[matched]].sum()
        missed[own[matched]] = false[other[matched]] = False
        return np.array([hits, hits + missed.sum() + false.sum()])


def pack(examples: list[Example], pixel: float) -> str:
    """As text for the settings: NumPy's own archive, with lengths in units of `pixel`."""
    arrays, archive = [], BytesIO()
    for block, labels, known, place in examples:
        arrays += [block.values, labels, known, np.divide(block.spacing, pixel), np.array(place)]
    np.savez_compressed(archive, *arrays)
    return b64encode(archive.getvalue()).decode()


def unpack(text: str, pixel: float, is_rgb: bool) -> list[Example]:
    try:
        arrays = iter(np.load(BytesIO(b64decode(text))).values())
        return [
            Example(Block(values, tuple(sizes * pixel), None, is_rgb), labels, known, tuple(place))
            for values, labels, known, sizes, place in zip(*[arrays] * 5, strict=True)
        ]
    except (ValueError, EOFError, BadZipFile, zlib.error) as error:
        raise InputError("These settings' examples are damaged. Teach without them.") from error


def find_boxes(known: np.ndarray, sides: np.ndarray) -> Iterator[Window]:
    """The boxes around the pieces of `known`, cut to `sides`."""
    for piece in ndimage.find_objects(find_pieces(known)[0]):
        yield from divide_evenly(piece, np.ceil(window_shape(piece) / sides).astype(int).tolist())
