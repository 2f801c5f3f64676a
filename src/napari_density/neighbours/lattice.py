"""Neighbours on a lattice of pixels, where offsets take the place of a search.

Every array has the axes Z, Y and X, with one plane for a 2-D image, so each kernel compiles once.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from napari_density.neighbours.intrinsics import blend
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.threads import run_chunks

GAUSSIAN_REACH = 3.5
"""Where a Gaussian is cut off, in standard deviations. Each axis loses 0.05% of its weight."""
ON_THE_SPHERE = 1 + 1e-9
"""A pixel exactly one radius away is inside, however its spacing was rounded."""
_MOST_ROWS = 10**5
_FIRST_ROWS = 16
_MOST_SHIFTS = 32  # pixels; within that, trying every one with vector instructions is quickest
_COLUMNS = 256  # a strip this wide stays in the cache


def ball_rows(radius: float, spacing: Sequence[float], shape: Sequence[int]) -> np.ndarray:
    """The closed ball as rows (dz, dy, half width in x), no larger than an array of `shape`."""
    radius *= ON_THE_SPHERE
    z, y = (int(min(radius / spacing[axis], shape[axis] - 1)) for axis in (0, 1))
    dz, dy = np.mgrid[-z : z + 1, -y : y + 1].reshape(2, -1)
    left = radius**2 - (dz * spacing[0]) ** 2 - (dy * spacing[1]) ** 2
    half = np.minimum(np.sqrt(np.maximum(left, 0)) / spacing[2], shape[2] - 1)
    return np.column_stack([dz, dy, half.astype(np.int64)])[left >= 0]


def lattice_count(radius: float, spacing: Sequence[float]) -> int:
    """How many pixels lie within `radius` of a pixel. `spacing` has a size for each dimension."""
    steps = [radius / size for size in spacing]
    if prod(max(1, step) for step in steps[:-1]) > _MOST_ROWS:  # the volume is as good by then
        return round((2, np.pi, 4 * np.pi / 3)[len(steps) - 1] * prod(steps))
    missing = 3 - len(spacing)
    shape = [1] * missing + [np.iinfo(np.int32).max] * len(spacing)
    return int(np.sum(2 * ball_rows(radius, [1.0] * missing + [*spacing], shape)[:, 2] + 1))


def ball_sums(weights: np.ndarray, radius: float, spacing: Sequence[float]) -> np.ndarray:
    """For each pixel, the sum of the weights within `radius` of it, its own included."""
    depth, height, width = weights.shape
    running = np.zeros((depth, height, width + 1))
    np.cumsum(weights, axis=2, dtype=float, out=running[:, :, 1:])
    sums = np.zeros(weights.shape)
    rows = ball_rows(radius, spacing, weights.shape)
    run_chunks(_sum_ball_rows, depth * height, running, rows, sums, first=_FIRST_ROWS)
    return sums


@kernel
def _sum_ball_rows(
    start: int, stop: int, running: np.ndarray, rows: np.ndarray, sums: np.ndarray
) -> None:
    """`running[z, y, x]` sums the row's first x weights, so a stretch costs one subtraction."""
    depth, height, width = sums.shape
    for line in range(start, stop):
        z, y = divmod(line, height)
        out = sums[z, y]
        for row in range(len(rows)):
            at_z, at_y, half = z + rows[row, 0], y + rows[row, 1], rows[row, 2]
            if 0 <= at_z < depth and 0 <= at_y < height:
                source = running[at_z, at_y]
                if source[width] > 0:
                    for x in range(width):
                        out[x] += source[min(x + half + 1, width)] - source[max(x - half, 0)]


def gaussian_taps(sigma: float, length: int) -> np.ndarray:
    """exp(-d²/2σ²) at d = 0, 1, 2, ... pixels, as far as it matters on an axis of `length`."""
    reach = int(min(GAUSSIAN_REACH * sigma + 0.5, length - 1))
    return np.exp(-0.5 * (np.arange(reach + 1) / max(sigma, 1e-9)) ** 2)


def gaussian_sums(weights: np.ndarray, sigma: float, spacing: Sequence[float]) -> np.ndarray:
    """For each pixel, the sum of all weights times exp(-d²/2σ²), in single precision."""
    taps = [gaussian_taps(sigma / s, n) for s, n in zip(spacing, weights.shape, strict=True)]
    return convolve(weights, taps, mirror=False)


def convolve(values: np.ndarray, taps: Sequence[np.ndarray], *, mirror: bool) -> np.ndarray:
    """A separable, symmetric convolution. Beyond the edge lie zeros, or the mirror image.

    `taps` holds for each axis the weights at 0, 1, 2, ... pixels, and is no longer than the axis.
    """
    values = np.ascontiguousarray(values, np.float32)
    depth, height, _ = values.shape
    along_z, along_y, along_x = (axis_taps.astype(np.float32) for axis_taps in taps)
    lines, out = depth * height, np.empty_like(values)
    if len(along_z) > 1:
        source, values = values, np.empty_like(values)
        run_chunks(_convolve_z, lines, source, along_z, mirror, values, first=_FIRST_ROWS)
    run_chunks(_convolve_yx, lines, values, along_y, along_x, mirror, out, first=_FIRST_ROWS)
    return out


@inlined
def _add_across(
    rows: np.ndarray, centre: int, taps: np.ndarray, mirror: bool, out: np.ndarray
) -> None:
    """Opposite rows are added first, so that a mirrored image gives the mirrored sums."""
    count = len(rows)
    for x in range(len(out)):
        out[x] = taps[0] * rows[centre, x]
    for step in range(1, len(taps)):
        low, high = centre - step, centre + step
        before = rows[low if low >= 0 else -1 - low]
        after = rows[high if high < count else 2 * count - 1 - high]
        tap_before = taps[step] if mirror or low >= 0 else np.float32(0)
        tap_after = taps[step] if mirror or high < count else np.float32(0)
        for x in range(len(out)):
            out[x] += tap_before * before[x] + tap_after * after[x]


@kernel
def _convolve_z(
    start: int, stop: int, values: np.ndarray, taps: np.ndarray, mirror: bool, out: np.ndarray
) -> None:
    for line in range(start, stop):
        z, y = divmod(line, values.shape[1])
        _add_across(values[:, y], z, taps, mirror, out[z, y])


@kernel
def _convolve_yx(
    start: int,
    stop: int,
    values: np.ndarray,
    along_y: np.ndarray,
    along_x: np.ndarray,
    mirror: bool,
    out: np.ndarray,
) -> None:
    """Each row is summed along Y into a padded line, and along X while that is in the cache."""
    width, reach = values.shape[2], len(along_x) - 1
    padded = np.empty(width + 2 * reach, np.float32)
    middle = padded[reach : reach + width]
    for line in range(start, stop):
        z, y = divmod(line, values.shape[1])
        _add_across(values[z], y, along_y, mirror, middle)
        for step in range(reach):
            padded[reach - 1 - step] = middle[step] if mirror else 0
            padded[reach + width + step] = middle[width - 1 - step] if mirror else 0
        row = out[z, y]
        for x in range(width):
            row[x] = along_x[0] * middle[x]
        for step in range(1, reach + 1):
            tap, before, after = along_x[step], padded[reach - step :], padded[reach + step :]
            for x in range(width):
                row[x] += tap * (before[x] + after[x])


def nearest_sites(
    sites: np.ndarray, spacing: Sequence[float], reach: float = np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel, the squared distance to the nearest True pixel, and that one's flat index.

    With no such pixel the distances are infinite, and those beyond `reach` may be too long. The
    method is that of Felzenszwalb and Huttenlocher, "Distance transforms of sampled functions"
    (2012).
    """
    depth, height, width = sites.shape
    squared, nearest = np.empty(sites.shape, np.float32), np.empty(sites.shape, np.int32)
    arguments = (np.ascontiguousarray(sites), np.float32(spacing[1]), squared, nearest)
    run_chunks(_sweep_columns, depth * -(-width // _COLUMNS), *arguments, first=1)
    for axis, stride in (2, 1), (0, height * width):
        length, size = sites.shape[axis], spacing[axis]
        if axis == 2 and reach <= _MOST_SHIFTS * size:
            rows = squared.reshape(-1, width), nearest.reshape(-1, width)
            costs = (np.arange(min(int(reach / size) + 2, width)) * size).astype(np.float32) ** 2
            run_chunks(_try_shifts, depth * height, costs, *rows, first=_FIRST_ROWS)
        elif length > 1:
            line = (length, stride, float(size) ** 2, squared.ravel(), nearest.ravel())
            run_chunks(_lower_envelope, sites.size // length, *line, first=_FIRST_ROWS)
    return squared, nearest


@kernel
def _sweep_columns(
    start: int, stop: int, sites: np.ndarray, size: float, squared: np.ndarray, nearest: np.ndarray
) -> None:
    """The nearest site in each pixel's own column: the last one seen going down, or going up."""
    _, height, width = sites.shape
    strips = -(-width // _COLUMNS)
    seen = np.empty(_COLUMNS, np.int32)
    for job in range(start, stop):
        z, left = job // strips, job % strips * _COLUMNS
        columns = min(_COLUMNS, width - left)
        for x in range(columns):
            seen[x] = -2 * height
        for y in range(height):
            row, above = sites[z, y, left:], nearest[z, y, left:]
            for x in range(columns):
                seen[x] = y if row[x] else seen[x]
                above[x] = seen[x]
        for x in range(columns):
            seen[x] = 3 * height
        for y in range(height - 1, -1, -1):
            row, found, out = sites[z, y, left:], nearest[z, y, left:], squared[z, y, left:]
            for x in range(columns):
                seen[x] = y if row[x] else seen[x]
                best = found[x] if y - found[x] <= seen[x] - y else seen[x]
                exists = abs(best - y) < height
                out[x] = (np.float32(best - y) * size) ** 2 if exists else np.float32(np.inf)
                found[x] = (z * height + (best if exists else y)) * width + left + x


@kernel
def _try_shifts(
    start: int, stop: int, costs: np.ndarray, squared: np.ndarray, nearest: np.ndarray
) -> None:
    """Each pixel takes the best of the columns around it, at `costs` by the number of steps."""
    width = squared.shape[1]
    given, sites = np.empty(width, np.float32), np.empty(width, np.int32)
    for line in range(start, stop):
        for x in range(width):
            given[x], sites[x], squared[line, x] = squared[line, x], nearest[line, x], np.inf
        for step in range(1 - len(costs), len(costs)):
            source, target = (step, 0) if step > 0 else (0, -step)
            offered, offered_sites = given[source : width - target], sites[source:]
            best, best_sites = squared[line, target:], nearest[line, target:]
            _keep_nearer(offered, offered_sites, costs[source + target], best, best_sites)


@kernel
def _keep_nearer(
    offered: np.ndarray, sites: np.ndarray, cost: float, best: np.ndarray, nearest: np.ndarray
) -> None:
    for x in range(len(offered)):
        value = offered[x] + cost
        best[x], nearest[x] = np.fmin(value, best[x]), blend(value < best[x], sites[x], nearest[x])


@kernel
def _lower_envelope(
    start: int,
    stop: int,
    length: int,
    stride: int,
    step_squared: float,
    squared: np.ndarray,
    nearest: np.ndarray,
) -> None:
    """Along each line, parabola k of the stack is the lowest from `begins[k]` to the next one's."""
    apex, site = np.empty(length, np.int64), np.empty(length, np.int32)
    height, begins = np.empty(length), np.empty(length)
    for line in range(start, stop):
        origin = line // stride * stride * length + line % stride
        top = -1
        for at in range(length):
            here = origin + at * stride
            inner = 0 < at < length - 1 and squared[here] == 0
            if inner and squared[here - stride] == 0 and squared[here + stride] == 0:
                continue  # a site between two others is nearest to no other pixel
            value = squared[here] / step_squared
            if value == np.inf:
                continue
            crossing = -np.inf
            while top >= 0:
                crossing = ((value - height[top]) / (at - apex[top]) + at + apex[top]) / 2
                if crossing > begins[top]:
                    break
                top -= 1
            top += 1
            apex[top], height[top], begins[top] = at, value, crossing
            site[top] = nearest[here]
        k = 0
        for at in range(length if top >= 0 else 0):
            if squared[origin + at * stride] == 0:
                continue
            while k < top and begins[k + 1] < at:
                k += 1
            squared[origin + at * stride] = (height[k] + (at - apex[k]) ** 2) * step_squared
            nearest[origin + at * stride] = site[k]
