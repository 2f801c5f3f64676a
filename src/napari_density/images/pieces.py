"""The connected pieces of a labelling, and where they meet."""

import numpy as np

from napari_density.neighbours.disjoint_sets import find, flatten, singletons, unite
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.threads import run_chunks, run_in_order

_NECK_PER_SIZE = 0.11  # the share by which a neck must grow for each e-fold of the pieces' size
_WIDEST_NECK = 1.08  # times the usual one


def connected_pieces(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A label for each piece whose pixels share faces and a label, from 1 in row order; and the
    number of pixels in each, with 0 for the background."""
    labels = np.ascontiguousarray(labels, np.int32)
    runs, count = np.empty(labels.shape, np.int32), np.ones(1, np.int32)
    most = 1 + np.count_nonzero(labels[..., 1:] != labels[..., :-1]) + labels[..., 0].size
    parent, lengths = singletons(int(most)), np.zeros(most, np.int64)
    run_in_order(_unite_runs, labels[..., 0].size, labels, runs, count, parent, lengths)
    parent, lengths = flatten(parent[: count[0]]), lengths[: count[0]]
    number = (np.cumsum(parent == np.arange(count[0]), dtype=np.int32) - 1)[parent]
    return looked_up(number, runs), np.bincount(number, lengths)


@kernel
def _unite_runs(
    start: int,
    stop: int,
    labels: np.ndarray,
    runs: np.ndarray,
    count: np.ndarray,
    parent: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """Stretches of one label are numbered in order, and joined to those in the lines before."""
    _, height, width = labels.shape
    for line in range(start, stop):
        z, y = divmod(line, height)
        row, left = labels[z, y], 0
        while left < width:
            own, right, run = row[left], left + 1, 0
            while right < width and row[right] == own:
                right += 1
            if own:
                run = count[0]
                count[0], lengths[run] = run + 1, right - left
                for at_z, at_y in ((z, y - 1), (z - 1, y)):
                    joined = 0
                    for x in range(left, right if min(at_z, at_y) >= 0 else left):
                        if labels[at_z, at_y, x] == own and runs[at_z, at_y, x] != joined:
                            joined = runs[at_z, at_y, x]
                            unite(parent, run, joined)
            runs[z, y, left:right] = run
            left = right


def long_pieces(mask: np.ndarray, long: np.ndarray) -> np.ndarray:
    """Labels of the pieces with an unbroken column or row of as many pixels as `long` says."""
    ends, above = np.zeros(mask.shape, bool), np.zeros(mask.shape[2], np.int32)
    arguments = (np.ascontiguousarray(mask), int(long[0]), int(long[1]), above, ends)
    run_in_order(_mark_long_runs, mask[..., 0].size, *arguments)
    if not ends.any():
        return np.zeros(mask.shape, np.int32)
    pieces, sizes = connected_pieces(mask)
    numbers = np.arange(len(sizes))
    return looked_up(numbers * np.isin(numbers, pieces[ends]), pieces)


@kernel
def _mark_long_runs(
    start: int,
    stop: int,
    mask: np.ndarray,
    column: int,
    row: int,
    above: np.ndarray,
    ends: np.ndarray,
) -> None:
    """`above` and `left` count the pixels of the runs that end at the present one."""
    for line in range(start, stop):
        z, y = divmod(line, mask.shape[1])
        present, out, left = mask[z, y], ends[z, y], 0
        if y == 0:
            above[:] = 0
        for x in range(len(present)):
            above[x] = above[x] + 1 if present[x] else 0
            left = left + 1 if present[x] else 0
            out[x] = above[x] == column or left == row


def looked_up(table: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`table[labels]` for whole numbers, without NumPy's copy of the labels in 64 bits."""
    out = np.empty(labels.shape, np.int32)
    flat = np.ascontiguousarray(labels, np.int32).ravel()
    run_chunks(_look_up, labels.size, table.astype(np.int32), flat, out.ravel(), first=2**18)
    return out


@kernel
def _look_up(start: int, stop: int, table: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    some, target = labels[start:stop], out[start:stop]
    for pixel in range(len(some)):
        target[pixel] = table[np.uint32(some[pixel])]  # unsigned, so none counts from the end


def largest_of(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each label of a flat array, the largest of its values, or else 0."""
    largest = np.zeros(labels.max(initial=0) + 1, np.float32)
    np.maximum.at(largest, labels, values)
    return largest


def renumbered(labels: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """The labels that `keep` allows, from 1 in their present order."""
    keep = np.append(False, keep[1:])
    return looked_up(np.cumsum(keep) * keep, labels)


def spread(labels: np.ndarray, mask: np.ndarray, height: np.ndarray) -> None:
    """Let the labels flow into the rest of `mask`, in place: downhill first, as in a watershed."""
    waiting = np.flatnonzero(mask & (labels == 0))
    waiting = waiting[np.argsort(-height.ravel()[waiting], kind="stable")]
    flat, before = labels.reshape(-1), -1
    while len(waiting) not in (0, before):
        before = len(waiting)
        run_in_order(_take_from_above, before, waiting, labels, height)
        waiting = waiting[flat[waiting] == 0][::-1].copy()  # what is left lies uphill


@kernel
def _take_from_above(
    start: int, stop: int, waiting: np.ndarray, labels: np.ndarray, height: np.ndarray
) -> None:
    """Each waiting pixel takes the label of the highest labelled one that shares a face with it."""
    depth, rows, width = labels.shape
    for pixel in waiting[start:stop]:
        line, x = divmod(pixel, width)
        z, y = divmod(line, rows)
        highest = -np.inf
        for dz, dy, dx in ((0, 0, -1), (0, 0, 1), (0, -1, 0), (0, 1, 0), (-1, 0, 0), (1, 0, 0)):
            k, j, i = z + dz, y + dy, x + dx
            within = 0 <= k < depth and 0 <= j < rows and 0 <= i < width
            if within and labels[k, j, i] and height[k, j, i] > highest:
                highest, labels[z, y, x] = height[k, j, i], labels[k, j, i]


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
    labels: np.ndarray, height: np.ndarray, neck: float, usual: float
) -> np.ndarray:
    """Unite neighbours whose pass reaches `neck` times the lower one's summit.

    That keeps a long object whole. Pieces join more readily while together they have fewer pixels
    than the `usual` object, and less so beyond.
    """
    flat, heights = labels.ravel(), height.ravel()
    before, after = contacts(labels)
    passes = np.minimum(heights[before], heights[after])
    order = np.argsort(-passes, kind="stable")
    parent = singletons(labels.max() + 1)
    pairs = (flat[before[order]], flat[after[order]], passes[order])
    _unite_over_passes(flat, heights, *pairs, float(neck), float(usual), parent)
    return looked_up(flatten(parent), labels)


@kernel
def _unite_over_passes(
    labels: np.ndarray,
    heights: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    passes: np.ndarray,
    neck: float,
    usual: float,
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
        ease = min(1 + _NECK_PER_SIZE * np.log((size[one] + size[other]) / usual), _WIDEST_NECK)
        if one != other and passes[pair] >= neck * ease * min(summit[one], summit[other]):
            root, child = min(one, other), max(one, other)
            parent[child] = root
            summit[root] = max(summit[root], summit[child])
            size[root] += size[child]
