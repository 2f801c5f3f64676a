"""The things to find in an image, one to a module."""

from napari_density.images.targets.base import Target
from napari_density.images.targets.cells import Cells
from napari_density.images.targets.objects import Objects
from napari_density.images.targets.pixels import Pixels
from napari_density.images.targets.regions import Regions
from napari_density.images.targets.spots import Spots
from napari_density.images.targets.taught import Taught

__all__ = ["TARGETS", "TARGET_OPTIONS", "Target"]

TARGETS: dict[str, Target] = {
    "objects": Objects(),
    "cells": Cells(),
    "spots": Spots(),
    "pixels": Pixels(),
    "regions": Regions(),
    "taught": Taught(),
}
"""By the value of `find`."""

TARGET_OPTIONS = frozenset().union(*(target.own_options for target in TARGETS.values()))
"""The options that only some targets heed."""
