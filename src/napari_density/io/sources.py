"""Finding the files of an experiment, and giving each a name of its own."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from napari_density.io.outputs import is_output
from napari_density.io.stores import is_folder
from napari_density.model.errors import InputError
from napari_density.model.inputs import full_path
from napari_density.model.whole_files import FilePath


class Input(NamedTuple):
    """One table or image of a folder run."""

    path: Path
    title: str
    """As much of the end of the path as tells it from the others, and any scene."""
    name: PurePosixPath
    """What its results start with, from the output folder on."""
    series: int | None = None
    files: tuple[Path, ...] = ()
    """Further files that it is read from."""
    channels: Mapping[str, Path] = {}
    """The file of each channel, if each has its own."""
    columns: Mapping[str, str] = {}
    """What the tables say of it beside its title."""
    problem: str = ""
    """Why it cannot be read, if its name shows that already."""
    ignored: str = ""
    """Why it is left out, if it is."""

    @property
    def all_files(self) -> list[Path]:
        return sorted({self.path, *self.files})


def find_inputs(
    inputs: FilePath | Iterable[FilePath],
    accepts: Callable[[Path], bool],
    suffixes: tuple[str, ...],
    output: Path,
) -> list[Input]:
    """The files that are named, and those that it `accepts` in or below a folder."""
    named = [inputs] if isinstance(inputs, str | PathLike) else list(inputs)
    depths: dict[Path, int] = {}
    for given in map(full_path, named):
        if not is_folder(given):
            depths.setdefault(given, 1)
            continue
        for path in _walk(given, accepts, output.resolve()):
            depths.setdefault(path, len(path.relative_to(given).parts))
    if not depths:
        raise InputError(
            f"Found no file to work on in {', '.join(map(str, named)) or 'an empty list'}. "
            f"A folder is searched for: {', '.join(suffixes)}."
        )
    return _named_by_path(depths)


def named_apart(inputs: list[Input]) -> list[Input]:
    """The inputs with a number after any name that an earlier one has."""
    taken: set[str] = set()
    found = []
    for each in inputs:
        name, number = each.name, 1
        while str(name).casefold() in taken and not each.ignored:
            name = each.name.with_name(f"{each.name.name}_{(number := number + 1)}")
        if not each.ignored:
            taken.add(str(name).casefold())
        found.append(each._replace(name=name))
    return found


def readable(text: str) -> str:
    r"""Text with any byte of a file's name that is not UTF-8 written as its code, such as \xb5."""
    return re.sub("[\udc80-\udcff]", lambda code: f"\\x{ord(code[0]) & 0xFF:x}", text)


def stem(path: FilePath) -> str:
    """A file's name without its type: "cells" for cells.ome.tif."""
    bare = full_path(path).stem
    return re.sub(r"(?i)(?<=.)\.(ome|companion)$", "", bare)


def _walk(folder: Path, accepts: Callable[[Path], bool], output: Path) -> Iterator[Path]:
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
                yield from _walk(path, accepts, output)
        elif accepts(path) and not is_output(path):
            yield path


def _named_by_path(depths: dict[Path, int]) -> list[Input]:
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
        tails = {path: PurePosixPath(*path.parts[1:][-depth:]) for path, depth in depths.items()}
        names = {path: tails[path].parent / stems[path] for path in depths}
        rivals: dict[str, list[Path]] = {}
        for path, name in names.items():
            rivals.setdefault(str(name).casefold(), []).append(path)
        clashes = [paths for paths in rivals.values() if len(paths) > 1]
        if not clashes:
            return [Input(path, readable(str(tails[path])), names[path]) for path in depths]
        for paths in clashes:
            alike = len({str(path.parent).casefold() for path in paths}) == 1
            exhausted = all(depths[path] >= len(path.parts) for path in paths)
            for number, path in enumerate(paths, 1):
                if alike or exhausted:
                    stems[path] += f"_{number}"
                else:
                    depths[path] += 1
