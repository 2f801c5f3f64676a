"""Gathering, sorting and selecting in long arrays, on all cores.

Every tie in the package is broken by `lexicographic_order`.
"""

import numpy as np

from napari_density.model.progress import aside, report
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.threads import run_chunks, thread_count

LIGHT_CHUNK = 32768
"""The first chunk of work that does very little for each item."""
_DIGIT_BITS = 13
_MIXER, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


@aside()
def gather(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`values[rows]`, for rows that are known to exist."""
    values = np.ascontiguousarray(values)
    picked = np.empty((len(rows), *values.shape[1:]), values.dtype)

    def gather(start: int, stop: int) -> None:
        values.take(rows[start:stop], axis=0, out=picked[start:stop], mode="wrap")

    run_chunks(gather, len(rows), first=LIGHT_CHUNK)
    return picked


@aside()
def invert(order: np.ndarray) -> np.ndarray:
    """The place of each item in a permutation."""
    places = np.empty(len(order), np.int32)

    def scatter(start: int, stop: int) -> None:
        places[order[start:stop]] = np.arange(start, stop, dtype=np.int32)

    run_chunks(scatter, len(order), first=LIGHT_CHUNK)
    return places


@kernel
def hash_rows(points: np.ndarray) -> np.ndarray:
    """For each row of floats, 64 bits that look random and follow from its values."""
    codes = np.full(len(points), _MIXER)
    for row in range(len(points)):
        for axis in range(points.shape[1]):
            codes[row] = mix_in(codes[row], points[row, axis])
    return codes


@inlined
def mix_in(code: np.uint64, value: float) -> np.uint64:
    state = (code ^ np.float64(value).view(np.uint64)) * _MIXER
    return (state ^ (state >> _HALF)) * _MIXER


def group_means(groups: np.ndarray, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean of each group of points. The groups count from 0 without gaps."""
    totals = np.bincount(groups, weights)
    return np.column_stack([np.bincount(groups, weights * along) / totals for along in points.T])


@aside()
def sort_keys(keys: np.ndarray, row_bits: int) -> np.ndarray:
    """Int64 keys in order, given that their lowest `row_bits` are so already. They are used up.

    A radix sort, since NumPy's can take several times as long.
    """
    if len(keys) < LIGHT_CHUNK:
        return np.sort(keys)
    least = int(keys.min()) >> row_bits
    bits = ((int(keys.max()) >> row_bits) - least).bit_length()
    passes = -(-bits // _DIGIT_BITS)
    width, spare = -(-bits // max(passes, 1)), np.empty_like(keys)
    parts = min(thread_count(), len(keys) // LIGHT_CHUNK)
    for done in range(passes):
        places = np.zeros((parts, 1 << width), np.int64)
        digit = row_bits, least, done * width
        run_chunks(_deal_out, parts, keys, *digit, places, spare[:0], first=1)
        places[:] = places.T.cumsum().reshape(-1, parts).T - places
        run_chunks(_deal_out, parts, keys, *digit, places, spare, first=1)
        keys, spare = spare, keys
    return keys


@kernel
def _deal_out(
    start: int,
    stop: int,
    keys: np.ndarray,
    row_bits: int,
    least: int,
    shift: int,
    places: np.ndarray,
    out: np.ndarray,
) -> None:
    """Put each key at its part's place for its digit, if `out` has room, and advance that place."""
    parts, digits = places.shape
    for part in range(start, stop):
        place = places[part]
        for key in keys[len(keys) * part // parts : len(keys) * (part + 1) // parts]:
            digit = np.uint64((((key >> row_bits) - least) >> shift) & (digits - 1))
            if len(out):
                out[np.uint64(place[digit])] = key
            place[digit] += 1


@aside()
def lexicographic_order(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in order, and for each of them whether it differs from the one before.

    One sort of integers does nearly all of it. Only rows that still tie are looked at again.
    """
    size, dims = points.shape
    # Floats order as their bits do, once the negative ones' are flipped. The lowest bits make way
    # for the row.
    shift, keys = size.bit_length(), np.empty(size, np.int64)

    def pack(start: int, stop: int) -> None:
        bits = np.add(points[start:stop, 0], 0.0, dtype=np.float64).view(np.int64)  # no -0.0
        bits ^= (bits >> 63) & np.iinfo(np.int64).max
        keys[start:stop] = bits >> shift << shift | np.arange(start, stop)

    run_chunks(pack, size, first=LIGHT_CHUNK)
    keys = sort_keys(keys, shift)
    order = keys & ((1 << shift) - 1)
    keys >>= shift
    differs = np.ones(size, bool)
    differs[1:] = keys[1:] != keys[:-1]
    for axis in range(dims):
        report()
        tied = np.flatnonzero(~differs | np.append(~differs[1:], False))
        if not len(tied):
            break
        values = points[order[tied], axis]
        if ((values[1:] < values[:-1]) & ~differs[tied[1:]]).any():
            by_value = np.argsort(values)
            # One sort of integers that hold (run of ties, rank of the value) beats a stable sort.
            runs = np.cumsum(differs[tied])[by_value]
            within_runs = by_value[np.sort(runs << 32 | np.arange(len(tied))) & 0xFFFFFFFF]
            order[tied], values = order[tied[within_runs]], values[within_runs]
        differs[tied[1:]] |= values[1:] != values[:-1]
    return order, differs


@inlined
def quickselect(keys: np.ndarray, rows: np.ndarray, low: int, high: int, middle: int) -> None:
    """Afterwards no key before `middle` exceeds one from `middle` on. `rows` move with them."""
    state = low + high
    while high - low > 1:
        # The pivots' places are scrambled, so that no regular pattern in the data is a worst case.
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF
        a = keys[low + ((high - low) * state >> 31)]
        b, c = keys[(low + high) >> 1], keys[high - 1 - ((high - low) * state >> 32)]
        pivot = max(min(a, b), min(max(a, b), c))
        cut = _partition(keys, rows, low, high, pivot, False)
        if cut == low:  # the pivot is the smallest key: set all its copies aside
            cut = _partition(keys, rows, low, high, pivot, True)
            if cut >= middle:
                return
        if cut == middle:
            return
        low, high = (cut, high) if cut < middle else (low, cut)


@inlined
def _partition(
    keys: np.ndarray, rows: np.ndarray, low: int, high: int, pivot: float, or_equal: bool
) -> int:
    """Move the keys below the pivot to the front, without a branch that could be mispredicted."""
    cut = np.uint64(low)
    for i in range(np.uint64(low), np.uint64(high)):
        key, row = keys[i], rows[i]
        keys[i], rows[i] = keys[cut], rows[cut]
        keys[cut], rows[cut] = key, row
        cut += np.uint64(key <= pivot if or_equal else key < pivot)
    return np.int64(cut)  # type: ignore[return-value]
