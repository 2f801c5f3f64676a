"""The outlines of labelled objects, along the edges of their pixels."""

import numpy as np

from napari_density.neighbours.jit import kernel

Polygon = list[np.ndarray]
"""An outer ring and its holes. A ring has a row of x and y for each corner, and is not closed."""


def polygons_in(plane: np.ndarray, origin: tuple[int, int]) -> dict[int, list[Polygon]]:
    """For each label of a plane, a polygon for each of its connected parts.

    Coordinates count from a pixel's upper left corner, and the plane's own is at `origin`, given
    as x and y. No ring touches itself, as the simple features of GeoJSON demand.
    """
    from skimage.measure import label

    parts = np.pad(label(plane, connectivity=1).astype(np.int32), 1)
    corners, starts = _rings(parts)
    by_part: dict[int, Polygon] = {}
    found: dict[int, list[Polygon]] = {}
    for ring in np.split(corners - 1, starts[1:]) if len(starts) else []:
        x, y = ring[-1]  # the upper left corner of one of the part's pixels
        if (part := parts[y + 1, x + 1]) not in by_part:
            found.setdefault(int(plane[y, x]), []).append(by_part.setdefault(part, []))
        by_part[part].append(ring[:-1] + origin)
    return found


@kernel
def _rings(parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners of all rings, each followed by where it began, and the first row of each.

    A ring is walked with its part on the right hand, turning left wherever the part lies ahead on
    the left. The first ring met of each part is its outer one.
    """
    corners, starts = [(0, 0) for _ in range(0)], [0 for _ in range(0)]
    walked = np.zeros(parts.shape, np.bool_)  # the upper edge of each pixel
    for top in range(1, parts.shape[0]):
        for left in range(parts.shape[1]):
            part = parts[top, left]
            if not part or parts[top - 1, left] == part or walked[top, left]:
                continue
            starts.append(len(corners))
            x, y, dx, dy = left, top, 1, 0
            while dx != 1 or not walked[y, x]:
                if dx == 1:
                    walked[y, x] = True
                x, y = x + dx, y + dy
                if parts[y + (dy - dx - 1) // 2, x + (dx + dy - 1) // 2] == part:
                    dx, dy = dy, -dx
                elif parts[y + (dy + dx - 1) // 2, x + (dx - dy - 1) // 2] != part:
                    dx, dy = -dy, dx
                else:
                    continue
                corners.append((x, y))
            corners.append((left, top))
    rows = np.empty((len(corners), 2), np.int64)
    for row, corner in enumerate(corners):
        rows[row, 0], rows[row, 1] = corner
    return rows, np.array(starts)
