"""A block's density from a network that sees one plane at a time."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from napari_density.images.block import Block
from napari_density.images.density import PixelDensity
from napari_density.model.progress import stage


def from_three_sides(
    block: Block, diameter: float, find: Callable[[Block], PixelDensity]
) -> PixelDensity:
    """A stack that is thicker than its objects is cut along each axis, and the answers averaged.

    Planes alone would never show where one object ends and the next begins above it.
    """
    if block.corner[0] == 0 and (block.shape[0] - 1) * block.spacing[0] < 2 * diameter:
        return find(block)
    votes, depth = np.zeros(block.shape, np.uint8), np.zeros(block.shape, np.float32)
    for side, order in enumerate(([0, 1, 2], [1, 0, 2], [2, 1, 0])):
        spacing = tuple(block.spacing[axis] for axis in order)
        corner = tuple(block.corner[axis] for axis in order)
        values = np.swapaxes(block.values, 1, 1 + side)
        with stage("Finding the density", side / 3, (side + 1) / 3):
            found = find(replace(block, values=values, spacing=spacing, corner=corner, inside=None))
        votes += found.foreground.transpose(order)
        depth += found.depth.transpose(order)
    return PixelDensity(votes >= 2, depth / 3)
