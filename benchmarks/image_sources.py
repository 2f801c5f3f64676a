"""The public images with answers, and how each source is to be segmented."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import imageio.v3 as iio
import numpy as np


class Source(NamedTuple):
    folder: str
    keywords: Mapping = MappingProxyType({})
    trained: bool = False
    """Whether the shipped networks learned from it. Only its held-out part is then scored."""


CELLS = {"find": "cells"}
WITH_NUCLEI = CELLS | {"axes": "CYX", "channel": 0, "nuclei": 1}
SOURCES = {
    "coelho": Source("pictures/nuclei/coelho"),
    "koyuncu": Source("pictures/nuclei/koyuncu"),
    "monuseg": Source("pictures/tissue/monuseg"),
    "ihc": Source("pictures/tissue/ihc"),
    "cytoplasm": Source("pictures/cells/cytoplasm", WITH_NUCLEI),
    "spread_cells": Source("pictures/cells/spread_cells", WITH_NUCLEI),
    "membranes": Source("pictures/cells/membranes", CELLS),
    "epithelium": Source("pictures/cells/epithelium", CELLS),
    "polyps": Source("pictures/nuclei/polyps"),
    "bbbc009": Source("pictures/unstained/bbbc009", CELLS),
    "bacteria": Source("pictures/unstained/bacteria", CELLS),
    "phase_contrast": Source("pictures/unstained/phase_contrast", WITH_NUCLEI),
    "quantitative_phase": Source("pictures/unstained/quantitative_phase", CELLS),
    "usiigaci": Source("pictures/unstained/usiigaci", CELLS, trained=True),
    "bbbc030": Source("pictures/unstained/bbbc030", CELLS, trained=True),
    "plant_patch": Source("pictures/volumes/plant_patch", CELLS, trained=True),
    "stardist_3d": Source("pictures/volumes/stardist_3d", trained=True),
    "bbbc039": Source("pictures/nuclei/bbbc039", trained=True),
    "fluorescence": Source("nuclei/fluorescence", trained=True),
    "kromp": Source("pictures/nuclei/kromp", trained=True),
    "stained": Source("nuclei/stained", trained=True),
    "tnbc": Source("pictures/tissue/tnbc", trained=True),
    "embryos": Source("pictures/volumes/embryos", {"spacing": (1.75, 0.8, 0.8)}, trained=True),
    "ovule": Source("nuclei/volume", {"spacing": (0.284, 0.127, 0.127)}, trained=True),
}


def data_folder():
    if not (root := os.environ.get("NAPARI_DENSITY_DATA")):
        sys.exit("Set NAPARI_DENSITY_DATA to the folder of reference data.")
    return Path(root)


def pairs(folder):
    """Each image of a folder with its answer."""
    return [
        (iio.imread(path), iio.imread(next((folder / "truth").glob(f"{path.stem}.*"))))
        for path in sorted((folder / "images").iterdir())
    ]


def unseen_pairs(name):
    """Those that training never saw: every fourth, or of a single stack the half at greater X."""
    source = SOURCES[name]
    found = pairs(data_folder() / source.folder)
    if source.trained and len(found) == 1:
        return [tuple(each[..., each.shape[-1] // 2 :] for each in found[0])]
    return found[3::4] if source.trained else found


def axes_of(image, truth):
    if image.ndim == truth.ndim:
        return "ZYX"[-image.ndim :]
    return "YXS" if image.shape[-1] == 3 else "CYX"


def typical_width(truth):
    """The median equivalent diameter within a plane, in pixels."""
    sizes = np.bincount(truth.ravel())[1:]
    depths = (
        [len(np.unique(np.nonzero(truth == n)[0])) for n in np.flatnonzero(sizes) + 1]
        if truth.ndim == 3
        else 1
    )
    return float(np.median(2 * np.sqrt(sizes[sizes > 0] / depths / np.pi)))
