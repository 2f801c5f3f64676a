"""From an experiment's folders to its inputs, each with a name of its own.

A file may hold several scenes, and the channels of an image may lie in several files.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain
from os.path import normcase
from pathlib import Path, PurePosixPath
from typing import Any

from dask.utils import natural_sort_key

from napari_density.images.files import is_folder, list_scenes
from napari_density.images.files.stored import Scene
from napari_density.io.outputs import RECEIPTS, is_output, read_receipt
from napari_density.io.results import ENDINGS, SUMMARY
from napari_density.model.errors import InputError
from napari_density.model.progress import report
from napari_density.model.whole_files import FilePath, full_path, stem
from napari_density.running.task import Input, Task

_CHANNEL = "channel"
_LONGEST_NAME = 40
_FIELD = re.compile(r"\{([^{}]*)\}|(\*)")


def list_inputs(
    task: Task[Any],
    named: list[FilePath],
    output: Path,
    pattern: str | None,
    find_companions: Callable[[Input], dict[str, Path]],
) -> tuple[list[Input], Iterable[list[Input]]]:
    """A run's files, and the scenes of each. One with another's labels or regions is no input."""

    def drop_companions(inputs: list[Input]) -> list[Input]:
        others = {path.resolve() for each in inputs for path in find_companions(each).values()}
        return [each for each in inputs if others and each.path.resolve() not in others] or inputs

    found, taken = drop_companions(find_inputs(task, named, output)), set[str]()
    if pattern:
        found = drop_companions(group_by_pattern(found, pattern, by_channel=task.has_scenes))
    scenes = split_scenes(found) if task.has_scenes else ([each] for each in found)
    scenes = ([name_apart(each, taken) for each in some] for some in scenes)
    wanted = (path for each in found if not each.ignored for path in find_companions(each).values())
    if not all(map(Path.exists, wanted)):  # they may be named after scenes, which are then needed
        found = drop_companions(list(chain(*scenes)))
        return found, [[each] for each in found]
    return found, scenes


def find_inputs(task: Task[Any], named: list[FilePath], output: Path) -> list[Input]:
    """The files that are named, and those of the task's kind in or below a folder."""
    depths: dict[Path, int] = {}
    members = read_receipt(output, SUMMARY).get("members", {})
    earlier = {about["path"]: len(PurePosixPath(name).parts) for name, about in members.items()}
    for given in map(full_path, named):
        if not is_folder(given):  # its results stay in the subfolder where they are
            depths.setdefault(given, earlier.get(str(given), 1))
            continue
        for path in _walk(given, task, output.resolve()):
            depths.setdefault(path, len(path.parts) - len(given.parts))
    if not depths:
        raise InputError(
            f"Found no file to work on in {', '.join(map(str, named)) or 'an empty list'}. "
            f"A folder is searched for: {', '.join(task.suffixes)}."
        )
    return _name_by_path(depths)


def name_apart(each: Input, taken: set[str]) -> Input:
    """The input with a number after a name that an earlier one has `taken`."""
    name, number = each.name, 1
    if not each.ignored:
        while str(name).casefold() in taken:
            name = each.name.with_name(f"{each.name.name}_{(number := number + 1)}")
        taken.add(str(name).casefold())
    return each._replace(name=name)


def readable(text: str) -> str:
    r"""Text with any byte of a file's name that is not UTF-8 written as its code, such as \xb5."""
    return re.sub("[\udc80-\udcff]", lambda code: f"\\x{ord(code[0]) & 0xFF:x}", text)


def _walk(folder: Path, task: Task[Any], output: Path) -> Iterator[Path]:
    try:
        entries = sorted(folder.iterdir(), key=lambda path: normcase(path.name))
    except OSError:
        yield folder  # it fails as a bad file does, and is named
        return
    has_receipts = (folder / RECEIPTS).exists()
    for path in entries:
        if path.name.startswith("."):
            continue
        if is_folder(path):
            loops = any(path.resolve() == above.resolve() for above in path.parents)
            if path.resolve() != output and not loops:
                yield from _walk(path, task, output)
        elif path.name.endswith(task.suffixes) or task.accepts(path):  # which may open it
            may_be_ours = has_receipts or path.name.endswith(ENDINGS)
            if not (may_be_ours and is_output(path)):
                yield path


def _name_by_path(depths: dict[Path, int]) -> list[Input]:
    """Equal names take on the folders above them, or within one folder their file's type."""
    # Windows and macOS see no difference in letter case.
    stems = {path: stem(path) for path in depths}
    keys = {path: (path.parts[:-1], own.casefold()) for path, own in stems.items()}
    siblings = Counter(keys.values())
    stems |= {path: path.name.replace(".", "_") for path in depths if siblings[keys[path]] > 1}
    while True:
        above = {path: path.parts[1:][-depth:-1] for path, depth in depths.items()}
        rivals = defaultdict(list)
        for path in depths:
            rivals["/".join([*above[path], stems[path]]).casefold()].append(path)
        # What no folder tells apart gets a number later.
        clashes = (own for own in rivals.values() if len({keys[path][0] for path in own}) > 1)
        if not (deeper := [p for own in clashes for p in own if depths[p] < len(p.parts)]):
            return [
                Input(path, readable("/".join([*own, path.name])), PurePosixPath(*own, stems[path]))
                for path, own in above.items()
            ]
        depths = depths | {path: depths[path] + 1 for path in deeper}


def split_scenes(inputs: list[Input]) -> Iterator[list[Input]]:
    """The scenes of each file, which is opened in its turn. An image in several counts once."""
    speakers, described = dict[object, Path](), set[Path]()

    @cache
    def list_own(path: Path) -> list[tuple[Scene, bool]]:
        """Each scene, and whether this is the first file to speak of it."""
        scenes = [Scene()]
        with suppress(InputError):  # it fails again when it is read, and is named with the cause
            scenes = list_scenes(path) or scenes
        described.update(file for scene in scenes for file in scene.files)
        keys = ((scene, (scene.series, frozenset(scene.files or [path]))) for scene in scenes)
        return [(scene, speakers.setdefault(key, path) == path) for scene, key in keys]

    # A companion file speaks for the files that it describes, and an OME-TIFF for plain ones.
    names = {each.path: each.path.name.lower() for each in inputs if not each.ignored}
    ranks = {path: name.endswith(".ome") + (".ome" in name) for path, name in names.items()}
    for rank in range(2, min(ranks.values()), -1):
        for path in (path for path in ranks if ranks[path] == rank):
            report()
            list_own(path)
    for each in inputs:
        own, found = [(Scene(), True)] if each.ignored else list_own(each.path), []
        titles = Counter(scene.name for scene, _ in own)
        for number, (scene, speaks) in enumerate(own, 1):
            if speaks and (scene.files or each.path not in described):
                one = each._replace(series=scene.series, files=(*each.files, *scene.files))
                name = scene.name if titles[scene.name] == 1 else f"{scene.name} {number}".strip()
                found.append(_name_by_scene(one, name or str(number)) if len(own) > 1 else one)
        yield found


def _name_by_scene(each: Input, scene: str) -> Input:
    tail = re.sub(r"[^\w.-]+", "_", scene).strip("_.")[-_LONGEST_NAME:]
    return each._replace(
        title=f"{each.title} [{scene}]",
        name=each.name.with_name(f"{each.name.name}_{tail}"),
        columns={**each.columns, "scene": scene},
    )


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    """A pattern such as "{well}_s{site}_w{channel}.tif", or a regular expression with groups."""
    expression = pattern
    if "(?P<" not in pattern:
        expression, done = "", 0
        for field in _FIELD.finditer(pattern):
            name = field[1]
            again = f"(?P<{name}>" in expression
            own = "[^/]*" if field[2] else f"(?P={name})" if again else f"(?P<{name}>[^/]+?)"
            expression += re.escape(pattern[done : field.start()]) + own
            done = field.end()
        expression += re.escape(pattern[done:])
    try:
        found = re.compile(f"(?:^|/)(?:{expression})$", re.IGNORECASE)
    except re.error as error:
        raise InputError(f"The pattern {pattern!r} is not valid: {error.msg}.") from None
    if not found.groupindex or {"file", "scene"} & found.groupindex.keys():
        raise InputError(
            f"The pattern {pattern!r} needs parts in braces, other than file and scene, "
            "as in '{well}_s{site}_w{channel}.tif'."
        )
    return found


def group_by_pattern(inputs: list[Input], pattern: str, by_channel: bool) -> list[Input]:
    """The inputs with the parts of their names as columns. Those that do not match are ignored.

    With `by_channel`, files that differ only in their channel become one input.
    """
    expression = _compile_pattern(pattern)
    groups: dict[object, list[tuple[str, Input]]] = defaultdict(list)
    ignored = []
    for each in inputs:
        if not (match := expression.search(each.path.as_posix())):
            ignored.append(each._replace(ignored=f"Its name does not match {pattern}."))
            continue
        parts = {name: readable(text or "") for name, text in match.groupdict().items()}
        channel = parts.pop(_CHANNEL, "") if by_channel else ""
        each = each._replace(columns=parts)
        if not channel:
            groups[each.path].append(("", each))
            continue
        prefix, name = _channel_name(match)
        start = match.start(_CHANNEL) - len(prefix) - match.string.rfind("/") - 1
        each = _drop_channel(each, start, prefix + channel)
        groups[match.string[: match.start()], *parts.items()].append((name, each))
    if not groups:
        raise InputError(
            f"No file matches the pattern {pattern!r}. The first is named {inputs[0].title}."
        )
    channels = sorted({name for own in groups.values() for name, _ in own}, key=natural_sort_key)
    return [_join_channels(group, channels) for group in groups.values()] + ignored


def channel_in(path: Path, pattern: str | None) -> str | None:
    """The name of the channel that a file is, if the pattern gives it one."""
    match = _compile_pattern(pattern).search(path.as_posix()) if pattern else None
    return _channel_name(match)[1] if match and match.groupdict().get(_CHANNEL) else None


def _channel_name(match: re.Match[str]) -> tuple[str, str]:
    """The letters in front of a numbered channel, and its name, such as "w" and "w1".

    A name of digits alone would be mistaken for the channel's number, which counts from 0.
    """
    channel = readable(match[_CHANNEL])
    if not channel.isdecimal():
        return "", channel
    prefix = re.split(r"[^A-Za-z]", match.string[: match.start(_CHANNEL)])[-1]
    return prefix, (prefix or "ch") + channel


def _drop_channel(each: Input, start: int, text: str) -> Input:
    """The input with the channel's `text` taken out of the name of its results."""
    name = each.name.name
    if start < 0 or not name.startswith(text, start):
        return each
    bare = (name[:start].rstrip("_ .-") + name[start + len(text) :]).lstrip("_ .-")
    return each._replace(name=each.name.with_name(bare or name))


def _join_channels(group: list[tuple[str, Input]], channels: list[str]) -> Input:
    members = dict(sorted(group, key=lambda member: natural_sort_key(member[0])))
    first = next(iter(members.values()))
    if "" in members:
        return first
    problem = ""
    if len(members) < len(group):
        names = ", ".join(PurePosixPath(each.title).name for _, each in group)
        problem = f"Several of {names} are the same channel. Make the pattern tell them apart."
    elif lacking := [name for name in channels if name and name not in members]:
        problem = f"It has no file for the channel {', '.join(lacking)}, as the others do."
    return first._replace(
        files=tuple(each.path for each in members.values()),
        channels={name: each.path for name, each in members.items()},
        problem=problem,
    )
