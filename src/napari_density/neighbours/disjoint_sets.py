"""Disjoint sets that several threads may unite at once.

Invariant: `parent[i] <= i`. So there are no cycles, a set's root is its smallest member whatever
the order of the unions, and any value that a thread reads, however stale, is an ancestor.
"""

import numpy as np

from napari_density.neighbours.intrinsics import compare_and_swap
from napari_density.neighbours.jit import inlined, kernel


def singletons(size: int) -> np.ndarray:
    return np.arange(size, dtype=np.int32)


@inlined
def find(parent: np.ndarray, item: int) -> int:
    """The root of the item's set. Halves the path on the way."""
    above = parent[item]
    while parent[above] != above:
        higher = parent[above]
        parent[item] = higher
        item, above = higher, parent[higher]
    return above


@inlined
def unite(parent: np.ndarray, a: int, b: int) -> bool:
    """Join two items' sets, and say whether they were apart."""
    while True:
        a, b = find(parent, a), find(parent, b)
        if a == b:
            return False
        if compare_and_swap(parent, max(a, b), max(a, b), min(a, b)):
            return True


@kernel
def flatten(parent: np.ndarray) -> np.ndarray:
    """Point every item straight at its root, in place."""
    for item in range(len(parent)):
        parent[item] = parent[parent[item]]
    return parent


@kernel
def unite_pairs(parent: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Unite each pair in turn, and say which of them joined two sets."""
    joined = np.empty(len(a), np.bool_)
    for pair in range(len(a)):
        joined[pair] = unite(parent, a[pair], b[pair])
    return joined


def components(size: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """For each item, the smallest item that the pairs connect it to."""
    parent = singletons(size)
    unite_pairs(parent, a.astype(np.int32), b.astype(np.int32))
    return flatten(parent)
