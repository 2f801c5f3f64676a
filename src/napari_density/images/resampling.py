"""Between a lattice and one that keeps every n-th of its pixels."""

from collections.abc import Sequence

import numpy as np

from napari_density.neighbours.jit import kernel
from napari_density.neighbours.threads import run_chunks


def thinned(values: np.ndarray, steps: Sequence[int]) -> np.ndarray:
    return values[:: steps[0], :: steps[1], :: steps[2]]


def enlarged(labels: np.ndarray, colours: np.ndarray, steps: Sequence[int]) -> np.ndarray:
    """The labels of a thinned lattice for all of `colours`, so that edges fall where they are."""
    if max(steps) == 1:
        return labels
    out: np.ndarray = np.empty(colours.shape[1:], np.int32)
    arguments = (np.ascontiguousarray(labels), np.ascontiguousarray(colours), np.array(steps), out)
    run_chunks(_take_most_alike, out.shape[0] * out.shape[1], *arguments, first=16)
    return out


@kernel
def _take_most_alike(
    start: int,
    stop: int,
    labels: np.ndarray,
    colours: np.ndarray,
    steps: np.ndarray,
    out: np.ndarray,
) -> None:
    """A pixel takes the label of the corner of its cell that is nearest in colour."""
    step_z, step_y, step_x = steps[0], steps[1], steps[2]
    depth, height, width = labels.shape
    for line in range(start, stop):
        z, y = divmod(line, out.shape[1])
        for x in range(out.shape[2]):
            least = np.inf
            for k in range(z // step_z, min((z + step_z - 1) // step_z + 1, depth)):
                for j in range(y // step_y, min((y + step_y - 1) // step_y + 1, height)):
                    for i in range(x // step_x, min((x + step_x - 1) // step_x + 1, width)):
                        squared = 0.0
                        for c in range(len(colours)):
                            corner = colours[c, k * step_z, j * step_y, i * step_x]
                            squared += (colours[c, z, y, x] - corner) ** 2
                        if squared < least:
                            least, out[z, y, x] = squared, labels[k, j, i]
