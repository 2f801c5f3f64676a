"""The connected pieces of a labelling, and where they meet."""

import numpy as np
from skimage.measure import label

from napari_density.neighbours.disjoint_sets import find, flatten, singletons
from napari_density.neighbours.jit import kernel

_NECK_PER_SIZE = 0.08
_WIDEST_NECK = 1.15


def connected_pieces(labels: np.ndarray) -> np.ndarray:
    """A label for each piece whose pixels share faces and a label, from 1 in row order."""
    pieces = label(labels[0] if len(labels) == 1 else labels, connectivity=1)
    return pieces.astype(np.int32, copy=False).reshape(labels.shape)


def renumbered(labels: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """The labels that occur and that `keep` allows, from 1 in their present order."""
    keep = keep & (np.bincount(labels.ravel(), minlength=len(keep)) > 0)
    keep[0] = False
    return (np.cumsum(keep, dtype=np.int32) * keep)[labels]


def contacts(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices of each two pixels that share a face but not a label, neither being 0."""
    flat, present = labels.ravel(), labels.ravel() > 0
    before, after = [np.zeros(0, np.intp)], [np.zeros(0, np.intp)]
    stride = 1
    for length in labels.shape[::-1]:
        if length > 1:
            differs = (flat[:-stride] != flat[stride:]) & present[:-stride] & present[stride:]
            at = np.flatnonzero(differs)
            at = at[at // stride % length < length - 1]
            before.append(at)
            after.append(at + stride)
        stride *= length
    return np.concatenate(before), np.concatenate(after)


def joined_at_wide_necks(
    labels: np.ndarray, height: np.ndarray, neck: float, fragment: float
) -> np.ndarray:
    """Unite neighbours whose pass reaches `neck` times the lower one's summit.

    That keeps a long object whole. A piece of fewer than `fragment` pixels joins more readily.
    """
    flat, heights = labels.ravel(), height.ravel()
    before, after = contacts(labels)
    passes = np.minimum(heights[before], heights[after])
    order = np.argsort(-passes, kind="stable")
    parent = singletons(labels.max() + 1)
    pairs = (flat[before[order]], flat[after[order]], passes[order])
    _unite_over_passes(
        flat, heights, *pairs, float(neck), float(fragment), _NECK_PER_SIZE, _WIDEST_NECK, parent
    )
    return flatten(parent)[labels]


@kernel
def _unite_over_passes(
    labels: np.ndarray,
    heights: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    passes: np.ndarray,
    neck: float,
    fragment: float,
    slope: float,
    cap: float,
    parent: np.ndarray,
) -> None:
    """Passes come highest first. A root holds the summit and the size of its whole set."""
    summit, size = np.zeros(len(parent)), np.zeros(len(parent))
    for pixel in range(len(labels)):
        own = labels[pixel]
        if own:
            summit[own] = max(summit[own], heights[pixel])
            size[own] += 1
    for pair in range(len(a)):
        one = find(parent, a[pair])
        other = find(parent, b[pair])
        ease = min(1 + slope * np.log((size[one] + size[other]) / fragment), cap)
        if one != other and passes[pair] >= neck * ease * min(summit[one], summit[other]):
            root, child = min(one, other), max(one, other)
            parent[child] = root
            summit[root] = max(summit[root], summit[child])
            size[root] += size[child]
