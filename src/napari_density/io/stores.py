"""Telling a Zarr store, which is one input, from a folder of inputs."""

import json
from pathlib import Path

_STORE_MARKS = (".zarray", ".zattrs")  # of version 2


def is_store(path: Path) -> bool:
    """Whether a directory is Zarr's, and so one input."""
    if not path.is_dir():
        return False
    if path.suffix.lower() == ".zarr" or any((path / mark).exists() for mark in _STORE_MARKS):
        return True
    try:
        node = json.loads((path / "zarr.json").read_bytes())
    except (OSError, ValueError):
        return False
    # napari-ome-zarr leaves a bare group in the folder two above any store of labels that it opens.
    return "shape" in node or bool(node.get("attributes"))


def is_folder(path: Path) -> bool:
    """Whether a directory holds files to search. The parts of a Parquet table are one input."""
    return path.is_dir() and not is_store(path) and path.suffix.lower() not in (".parquet", ".pq")
