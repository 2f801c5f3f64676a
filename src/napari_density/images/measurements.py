"""Which objects are cut by the edge of the image or of the mask."""

import numpy as np


def labels_on_border(
    labels: np.ndarray, inside: np.ndarray | None, ends: list[tuple[bool, bool]] | None = None
) -> np.ndarray:
    """The labels at an end of a long axis, or beside a pixel outside the mask.

    `ends` says for each axis whether its first and last plane are the image's own.
    """
    found = [np.zeros(0, labels.dtype)]
    for axis, (first, last) in enumerate(ends or [(n > 1, n > 1) for n in labels.shape]):
        planes = np.moveaxis(labels, axis, 0)
        found += [planes[index].ravel() for index, own in ((0, first), (-1, last)) if own]
        if inside is not None:
            outside = np.moveaxis(~inside, axis, 0)
            found += [planes[1:][outside[:-1]], planes[:-1][outside[1:]]]
    touching = np.unique(np.concatenate(found))
    return touching[touching > 0]
