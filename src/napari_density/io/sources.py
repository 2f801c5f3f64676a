"""Finding the files of an experiment, and giving each a name of its own."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from napari_density.io.outputs import is_output, stamp
from napari_density.model.errors import InputError
from napari_density.model.whole_files import FilePath

_MOST_HASHED_BYTES = 2**27  # a larger input goes by its size and date
_STORE_MARKS = (".zarray", ".zattrs")  # of version 2


class Source(NamedTuple):
    path: Path
    shown: PurePosixPath
    """As much of the end of the path as tells it from the others."""
    name: PurePosixPath
    """What its results start with, from the output folder on."""


def find_sources(
    inputs: FilePath | Iterable[FilePath], suffixes: tuple[str, ...], output: Path
) -> list[Source]:
    """The files that are named, and those with one of the `suffixes` in or below a folder."""
    named = [inputs] if isinstance(inputs, str | PathLike) else list(inputs)
    depths: dict[Path, int] = {}
    for given in map(_absolute, named):
        if not is_folder(given):
            depths.setdefault(given, 1)
            continue
        for path in _walk(given, suffixes, output.resolve()):
            depths.setdefault(path, len(path.relative_to(given).parts))
    if not depths:
        raise InputError(
            f"Found no file to work on in {', '.join(map(str, named)) or 'an empty list'}. "
            f"A folder is searched for: {', '.join(suffixes)}."
        )
    return _named_apart(depths)


def is_store(path: Path) -> bool:
    """Whether a directory is Zarr's, and so one picture."""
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
    """Whether a directory holds files to search."""
    return path.is_dir() and not is_store(path)


def stem(path: FilePath) -> str:
    """A file's name without its type: "cells" for cells.ome.tif."""
    bare = _absolute(path).stem
    return bare[: -len(".ome")] if bare.lower().endswith(".ome") else bare


def content_digest(path: Path) -> str:
    """Changes when the input does, or the file beside it in which Picasso keeps the pixel size."""
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    digests = []
    for part in filter(Path.exists, [path, path.with_suffix(".yaml")]):
        if part.is_dir() or part.stat().st_size > _MOST_HASHED_BYTES:
            digests.append(str(stamp(part)))
        else:
            with part.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return " ".join(digests)


def _absolute(path: FilePath) -> Path:
    """Links are not followed: a linked file goes by the name that the user gave it."""
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def _walk(folder: Path, suffixes: tuple[str, ...], output: Path) -> Iterator[Path]:
    try:
        entries = sorted(folder.iterdir())
    except OSError:
        yield folder  # it fails as a bad file does, and is named
        return
    for path in entries:
        if path.name.startswith("."):
            continue
        if is_folder(path):
            loops = any(path.resolve() == above.resolve() for above in path.parents)
            if path.resolve() != output and not loops:
                yield from _walk(path, suffixes, output)
        elif path.suffix.lower() in suffixes and not is_output(path):
            yield path


def _named_apart(depths: dict[Path, int]) -> list[Source]:
    """Equal names take on the folders above them, or within one folder their file's type."""
    # Windows and macOS see no difference in letter case.
    siblings = Counter((path.parent, stem(path).casefold()) for path in depths)
    stems = {
        path: stem(path)
        if siblings[path.parent, stem(path).casefold()] == 1
        else path.name.replace(".", "_")
        for path in depths
    }
    while True:
        shown = {path: PurePosixPath(*path.parts[1:][-depth:]) for path, depth in depths.items()}
        names = {path: shown[path].parent / stems[path] for path in depths}
        rivals: dict[str, list[Path]] = {}
        for path, name in names.items():
            rivals.setdefault(str(name).casefold(), []).append(path)
        clashes = [paths for paths in rivals.values() if len(paths) > 1]
        if not clashes:
            return [Source(path, shown[path], names[path]) for path in depths]
        for paths in clashes:
            alike = len({str(path.parent).casefold() for path in paths}) == 1
            exhausted = all(depths[path] >= len(path.parts) for path in paths)
            for number, path in enumerate(paths, 1):
                if alike or exhausted:
                    stems[path] += f"_{number}"
                else:
                    depths[path] += 1
