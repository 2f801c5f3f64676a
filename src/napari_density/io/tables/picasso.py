"""Picasso's HDF5 files."""

import json
from pathlib import Path
from typing import Any

import h5py
import pandas as pd
import yaml

from napari_density.io.tables.programs import CAMERA_UNITS
from napari_density.io.tables.raw import RawTable
from napari_density.model.errors import InputError

_SIZE_KEYS = ("Camera.Pixelsize", "Pixelsize")


def read_picasso(path: Path, most_rows: int | None) -> RawTable:
    """As in Picasso, the YAML file wins over the copy that version 0.11 on keeps inside."""
    with h5py.File(path, "r") as file:
        locs = file.get("locs")
        if not isinstance(locs, h5py.Dataset) or not locs.dtype.names:
            raise InputError("It is HDF5, but lacks Picasso's table 'locs'. Export it as CSV.")
        rows = pd.DataFrame(locs[:most_rows].astype(locs.dtype.newbyteorder("=")))
        inside = file["metadata"][()] if isinstance(file.get("metadata"), h5py.Dataset) else "[]"
    beside = path.with_suffix(".yaml")
    try:
        # The base loader passes over the tags of Python objects, which Picasso writes freely.
        size = _pixel_size(
            yaml.load_all(beside.read_bytes(), yaml.BaseLoader)
            if beside.exists()
            else json.loads(inside)
        )
    except (yaml.YAMLError, TypeError, ValueError) as error:
        place = beside.name if beside.exists() else "its metadata"
        raise InputError(f"The pixel size in {place} is unreadable: {error}") from None
    return RawTable(rows, CAMERA_UNITS, (size, size) if size else None)


def _pixel_size(steps: Any) -> float | None:
    """Each step of processing adds a document, and the last that has a size counts."""
    values = [step.get(key) for step in steps if isinstance(step, dict) for key in _SIZE_KEYS]
    sizes = pd.to_numeric(pd.Series(map(str, values)), errors="coerce")
    return next((float(size) for size in sizes[::-1] if size > 0), None)
