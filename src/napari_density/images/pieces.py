"""The connected pieces of a labelling, and where they meet each other or the border."""

import numpy as np

from napari_density.model.picture import Window
from napari_density.model.progress import report
from napari_density.neighbours.disjoint_sets import find, flatten, singletons, unite
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.threads import run_both, run_chunks, run_in_order

_STEPS = np.array([(-1, 0, 0), (1, 0, 0), *((0, y, x) for y in (-1, 0, 1) for x in (-1, 0, 1))])


def find_pieces(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A label for each piece whose pixels share faces and a label, from 1 in row order; and the
    number of pixels in each, with 0 for the background."""
    labels = np.ascontiguousarray(labels, np.int32)
    runs, count = np.empty(labels.shape, np.int32), np.ones(1, np.int32)
    most = 1 + np.count_nonzero(labels[..., 1:] != labels[..., :-1]) + labels[..., 0].size
    parent, lengths = singletons(int(most)), np.zeros(most, np.int64)
    run_in_order(_unite_runs, labels[..., 0].size, labels, runs, count, parent, lengths)
    parent, lengths = flatten(parent[: count[0]]), lengths[: count[0]]
    number = (np.cumsum(parent == np.arange(count[0]), dtype=np.int32) - 1)[parent]
    return look_up(number, runs), np.bincount(number, lengths)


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
            for x in range(np.uint64(left), np.uint64(right)):
                runs[z, y, x] = run
            left = right


def look_up(table: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`table[labels]` for whole numbers, without NumPy's copy of the labels in 64 bits."""
    out = np.empty(labels.shape, np.int32)
    flat = np.ascontiguousarray(labels, np.int32).ravel()
    table = table.astype(np.int32, copy=False)
    run_chunks(_look_up, labels.size, table, flat, out.ravel(), first=2**18)
    return out


@kernel
def _look_up(start: int, stop: int, table: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    some, target = labels[start:stop], out[start:stop]
    for pixel in range(len(some)):
        target[pixel] = table[np.uint32(some[pixel])]  # unsigned, so none counts from the end


def largest_of(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each label of a flat array, the largest of its values, or else 0."""
    largest = np.zeros(labels.max(initial=0) + 1, np.float32)
    np.maximum.at(largest, labels, values.astype(np.float32, copy=False))
    return largest


def renumber(labels: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """The labels that `keep` allows, from 1 in their present order."""
    keep = np.append(False, keep[1:])
    return look_up(np.cumsum(keep) * keep, labels)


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


def claim_cheapest(seeds: np.ndarray, costs: np.ndarray, spacing: tuple[float, ...]) -> np.ndarray:
    """Each pixel takes the label of the seed with the cheapest path to it, or else stays 0.

    A step costs its length times the pixel that it enters. Within a plane it may be diagonal.
    """
    totals, is_new = np.where(labels := seeds.copy(), 0.0, np.inf), labels > 0
    lengths = np.hypot.reduce(_STEPS * np.divide(spacing, spacing[-1]), axis=1)
    while _sweep(labels, costs, totals, is_new, lengths):
        report()
    return labels


@kernel
def _sweep(
    labels: np.ndarray, costs: np.ndarray, totals: np.ndarray, new: np.ndarray, lengths: np.ndarray
) -> bool:
    """There and back, each pixel with a new path offers it around. Says whether any was taken."""
    (depth, rows, width), is_new, is_taken = labels.shape, new.ravel(), False
    for turn in range(2 * labels.size):
        pixel = min(turn, 2 * labels.size - 1 - turn)
        if is_new[pixel]:
            is_new[pixel], (line, x) = False, divmod(pixel, width)
            z, y = divmod(line, rows)
            for step in range(len(_STEPS)):
                k, j, i = z + _STEPS[step, 0], y + _STEPS[step, 1], x + _STEPS[step, 2]
                if 0 <= k < depth and 0 <= j < rows and 0 <= i < width:
                    total = totals[z, y, x] + lengths[step] * costs[k, j, i]
                    if total < totals[k, j, i]:
                        totals[k, j, i], labels[k, j, i] = total, labels[z, y, x]
                        new[k, j, i] = is_taken = True
    return is_taken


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


def join_over_saddles(
    labels: np.ndarray, height: np.ndarray, prominence: float
) -> tuple[np.ndarray, np.ndarray]:
    """Unite neighbours unless both peaks rise `prominence` above the saddle between them.

    Returns for each label the smallest that it is united with, and the peak of them all.
    """
    flat, heights = labels.ravel(), height.ravel()
    touching, peaks = run_both(lambda: contacts(labels), lambda: largest_of(flat, heights))
    before, after = touching
    saddles = np.minimum(heights[before], heights[after])
    order = np.argsort(-saddles, kind="stable")
    parent = singletons(len(peaks))
    pairs = (flat[before[order]], flat[after[order]], saddles[order])
    _unite_over_saddles(*pairs, peaks, float(prominence), parent)
    return flatten(parent), peaks[parent]


@kernel
def _unite_over_saddles(
    a: np.ndarray,
    b: np.ndarray,
    saddles: np.ndarray,
    peak: np.ndarray,
    prominence: float,
    parent: np.ndarray,
) -> None:
    """Saddles come highest first. A root holds the peak of its whole set."""
    for pair in range(len(a)):
        one = find(parent, a[pair])
        other = find(parent, b[pair])
        if one != other and min(peak[one], peak[other]) - saddles[pair] < prominence:
            root, child = min(one, other), max(one, other)
            parent[child] = root
            peak[root] = max(peak[root], peak[child])


def labels_on_border(
    labels: np.ndarray, inside: np.ndarray | None, window: Window, shape: tuple[int, ...]
) -> np.ndarray:
    """The labels at an end of a long axis, or beside a pixel outside the mask.

    They are those of a `window` in an image of `shape`, and only the image's own ends count.
    """
    found = [np.zeros(0, labels.dtype)]
    for axis, (cut, length) in enumerate(zip(window, shape, strict=True)):
        planes = np.moveaxis(labels, axis, 0)
        ends = (0, cut.start == 0), (-1, cut.stop == length)
        found += [planes[index].ravel() for index, is_own in ends if is_own and length > 1]
        if inside is not None:
            outside = np.moveaxis(~inside, axis, 0)
            found += [planes[1:][outside[:-1]], planes[:-1][outside[1:]]]
    touching = np.unique(np.concatenate(found))
    return touching[touching > 0]
