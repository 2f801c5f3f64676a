"""Outlined examples, and the answers that they give."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_density.images.block import Block
from napari_density.images.filters import depth_in
from napari_density.images.pieces import contacts, find_pieces, largest_of
from napari_density.images.sample import divide_evenly
from napari_density.model.picture import Window, window_shape


class Example(NamedTuple):
    """A part of an image whose labels are complete within `known`."""

    block: Block
    labels: np.ndarray
    known: np.ndarray

    def cut(self, window: Window) -> "Example":
        labels = find_pieces(self.labels[window])[0]
        return Example(self.block.cut(window), labels, self.known[window])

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
        """Between the equivalent diameter and the thickness; of whole objects if there are any."""
        chosen, sizes = self.is_whole(self.labels), np.bincount(self.labels.ravel())
        chosen = chosen if chosen.any() else (sizes > 0) & (np.arange(len(sizes)) > 0)
        if self._is_planes:
            equivalent = np.sqrt(4 / np.pi * sizes * np.prod(self.block.spacing[1:]))
        else:
            equivalent = np.cbrt(6 / np.pi * sizes * np.prod(self.block.spacing))
        thickness = 2.4 * largest_of(self.labels.ravel(), self.distances().ravel())
        return np.sqrt(equivalent * thickness)[chosen]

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


def find_boxes(known: np.ndarray, sides: np.ndarray) -> Iterator[Window]:
    """The boxes around the pieces of `known`, cut to `sides`."""
    for piece in ndimage.find_objects(find_pieces(known)[0]):
        yield from divide_evenly(piece, np.ceil(window_shape(piece) / sides).astype(int).tolist())
