"""What a run reads, the one rule on what it may replace, and writing whole or not at all.

The files read are listed in a context variable, as progress is, so no function has to pass them on.
"""

import gc
import os
import platform
import re
import secrets
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from types import FrameType, FunctionType, ModuleType
from typing import Any, TypeVar

import psutil

from napari_density.model.errors import InputError

FilePath = str | os.PathLike[str]
CallT = TypeVar("CallT", bound=Callable[..., Any])

_CARRIERS = {"builtins", "functools", "dask", "fsspec", "xarray", "zarr", "napari_density"}
"""The packages whose objects are searched for the files behind them."""
_STORE_MARKS = "zarr.json", ".zarray", ".zattrs", ".zgroup"
_inputs: ContextVar[dict[object, Path]] = ContextVar("inputs")

STORE, OF_IMAGE, OF_POINTS = "a store of labels", "an image's table", "a table of clusters"
_OWNER = ".own"
"""The file in a draft that names the machine and the process at work on it."""
_OF_A_STORE = re.compile(
    r"\d+/(c/)?[\d./]+|(\d+/)?zarr\.json|.*\.(zarray|zattrs|zgroup|partial|DS_Store)"
)


def full_path(path: FilePath) -> Path:
    """The same place for any process. A link keeps the name that the user gave it."""
    path = Path(path).expanduser().absolute()
    return Path(os.path.normpath(path.parent.resolve() / path.name)) if ".." in path.parts else path


@contextmanager
def reading(*sources: Any) -> Iterator[None]:
    """Protect the files behind paths, lazy data and results from the enclosed work."""
    token = _inputs.set(dict(_inputs.get({})))
    try:
        protect(find_files(sources))
        yield
    finally:
        _inputs.reset(token)


def protect(paths: Iterable[Path]) -> None:
    """Add files or folders to the inputs of the enclosing `reading`."""
    _inputs.get({}).update((_identify(path), path.resolve()) for path in paths if path.exists())


def reads_arguments(call: CallT) -> CallT:
    """Protect what a public call is given, while it runs and whenever its answer is saved."""

    @wraps(call)
    def protected(*arguments: Any, **keywords: Any) -> Any:
        arguments, keywords = tuple(map(expand_home, arguments)), expand_home(keywords)
        with reading(arguments, keywords | {"output": None, "progress": None}):
            answer = call(*arguments, **keywords)
            vars(answer)["_inputs"] = tuple(_inputs.get().values())
        return answer

    return protected  # type: ignore[return-value]


def expand_home(value: Any) -> Any:
    """A value, or those in a list or mapping, with the home folder in the place of a leading ~."""
    if type(value) is dict:
        return {name: expand_home(each) for name, each in value.items()}
    if type(value) in (list, tuple) and not _is_numbers(value):
        return type(value)(map(expand_home, value))
    if not (isinstance(value, str | os.PathLike) and os.fspath(value).startswith("~")):
        return value
    expanded = os.path.expanduser(value)  # noqa: PTH111, as Path's raises for an unknown user
    return expanded if isinstance(value, str) else Path(expanded)


def find_input(path: Path) -> Path | None:
    """The input that is at this place, around it or within it, under whatever name."""
    inputs, place = _inputs.get({}), path.resolve()
    places = *filter(Path.exists, [place]), *filter(Path.is_dir, place.parents)
    around = map(inputs.get, map(_identify, places))
    within = (each for each in (inputs.values() if place.is_dir() else ()) if place in each.parents)
    return next(filter(None, [*around, *within]), None)


def _is_numbers(value: object) -> bool:
    """Whether it is a number, or a list of rows of them, which may be long."""
    while isinstance(value, list) and value:
        value = value[0][0] if isinstance(value[0], tuple) and value[0] else value[0]
    return isinstance(value, float | int)


def _identify(path: Path) -> object:
    """The same for all spellings of a file, as where letter case does not count."""
    state = path.stat()
    return (state.st_dev, state.st_ino) if state.st_ino else path.resolve()


def find_files(sources: Any) -> Iterator[Path]:
    """Every file or store that is named within the sources, Dask's graphs included."""
    waiting, seen = [sources], {}
    while waiting:
        if id(each := waiting.pop()) in seen or _is_numbers(each):
            continue
        seen[id(each)], package = each, type(each).__module__.partition(".")[0]
        if isinstance(each, str | os.PathLike):
            with suppress(OSError):  # it is too long for a name
                path = Path(each)
                is_store = each and path.is_dir() and any((path / m).exists() for m in _STORE_MARKS)
                if path.is_file() or is_store:
                    yield path
        elif isinstance(each, FunctionType):
            waiting += [each.__closure__, each.__defaults__, each.__code__.co_consts]
        elif package in ("numpy", "pyarrow"):  # a mapped file, or a part of a data set
            waiting += [getattr(each, name, None) for name in ("filename", "path")]
        elif package in _CARRIERS and not isinstance(each, type | ModuleType | FrameType):
            if package == "zarr" and isinstance(getattr(each, "root", None), Path):
                each.root = each.root.absolute()  # or a worker would look in its own folder
            if hasattr(type(each), "to_parquet"):
                waiting.append(each.__dask_graph__())  # it lists the files of a pattern
            waiting += gc.get_referents(each)


def refuse_loss(path: Path, overwrite: bool, kind: str = "") -> None:
    """A run never replaces what it reads or what it would not write, and the rest only if asked.

    Every write passes here. `kind` is what is to take the place, as `_kind_of` names it.
    """
    found = _kind_of(path) if overwrite and path.exists() else kind
    if found != kind and (kind == STORE or path.is_dir() or (found and kind)):
        raise InputError(
            f"{path} is {found or 'a file'}, not {kind or 'a file'}, so it is not replaced. "
            "Choose another place."
        )
    if source := find_input(path):
        raise InputError(f"Writing {path} would change the input {source}. Choose another place.")
    if path.exists() and not overwrite:
        raise InputError(
            f"{path} exists already. Choose another place, or ask to overwrite it "
            "(overwrite=True, or --overwrite)."
        )


def _kind_of(path: Path) -> str:
    """Empty for a file of no particular kind."""
    if path.is_dir():
        files = (each.relative_to(path).as_posix() for each in path.rglob("*") if each.is_file())
        about = b"".join(map(Path.read_bytes, [*path.glob("zarr.json"), *path.glob(".zattrs")]))
        is_ours = b'"image-label"' in about and all(map(_OF_A_STORE.fullmatch, files))
        return STORE if is_ours else "a folder with other files"
    if not path.name.endswith("table.csv"):
        return ""
    with path.open("rb") as file:
        names = file.readline(2**20).rstrip().split(b",")
    return OF_IMAGE if b"touches_border" in names else OF_POINTS if b"count" in names else ""


def draft_place(folder: Path, name: str) -> Path:
    """The hidden folder for the drafts of the output `name`. Windows needs paths to be short."""
    return folder / f".partial-{zlib.crc32(os.fsencode(name)):08x}"


def require_own(draft: Path) -> None:
    """Call before publishing. Writers make missing folders anew, so files may be missing."""
    if not (draft / _OWNER).exists():
        raise InputError(
            "Another run began to write the same results, and has taken over. Let it finish, "
            "or choose another place."
        )


@contextmanager
def drafting(place: Path) -> Iterator[Path]:
    """Yield a new folder in `place` for one run to build its output in, and discard the others.

    They are from a run that was killed, or from one that will now fail `require_own`.
    """
    draft = place / secrets.token_hex(2)
    try:
        draft.mkdir(parents=True)
        (draft / _OWNER).write_text(f"{platform.node()} {os.getpid()}", encoding="utf-8")
        for other in set(place.iterdir()) - {draft}:
            _discard(other)
        yield draft
    finally:
        _discard(draft)


def discard_abandoned(folder: Path) -> None:
    """Remove the drafts in `folder` that no living process works on."""
    for draft in list(folder.glob("*.partial*/*")):
        owner = ""
        with suppress(OSError):
            owner = (draft / _OWNER).read_text(encoding="utf-8")
        host, _, process = owner.rpartition(" ")
        if not owner or (host == platform.node() and not psutil.pid_exists(int(process))):
            _discard(draft)


def _discard(draft: Path) -> None:
    with suppress(OSError):
        (draft / _OWNER).unlink()  # first, so that no owner publishes what is half gone
    shutil.rmtree(draft, ignore_errors=True)
    with suppress(OSError):  # another run's draft is in it
        draft.parent.rmdir()


def publish(folder: Path, drafts: Mapping[Path, Path | None]) -> None:
    """Put each draft of a `drafting` folder in its target's place, or put everything back.

    A target with no draft is removed. Earlier files leave in reverse order and new ones arrive in
    order, so wherever this is killed, the last target is present only with all of its set.
    The earlier files wait in a folder aside, where they stay if they cannot be put back.
    """
    require_own(folder)
    for target, draft in drafts.items():
        refuse_loss(target, True, _kind_of(draft) if draft else STORE * target.is_dir())
    aside = folder.parent.with_name(folder.parent.name.replace("partial", "earlier"))
    waiting = aside / secrets.token_hex(2)
    leaving = [(target, waiting / target.name) for target in reversed(list(drafts))]
    is_one_step = len(drafts) == 1 and all(each and each.is_file() for each in drafts.values())
    moves = [move for move in leaving if os.path.lexists(move[0]) and not is_one_step]
    if moves:
        waiting.mkdir(parents=True)
    moves += [(draft, target) for target, draft in drafts.items() if draft]
    for done, (source, destination) in enumerate(moves):
        try:
            (source.replace if is_one_step else source.rename)(destination)
        except BaseException as error:
            _move_back(moves[:done], waiting)
            if isinstance(error, PermissionError):
                raise InputError(
                    f"Cannot replace {source if source in drafts else destination}: "
                    f"{error.strerror or error}. Close it in any program that has it open, and run "
                    "again. The earlier results are as they were."
                ) from error
            raise
    shutil.rmtree(aside, ignore_errors=True)


def _move_back(moves: list[tuple[Path, Path]], waiting: Path) -> None:
    for earlier, moved in reversed(moves):
        with suppress(OSError):  # the others are still wanted back
            moved.rename(earlier)
    if waiting.exists() and any(waiting.iterdir()):
        raise InputError(f"Cannot replace the earlier results. Some of them are now in {waiting}.")
    for folder in (waiting, waiting.parent):
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def written_together(kinds: Mapping[Path, str], overwrite: bool) -> Iterator[list[Path]]:
    """Yield a hidden path for each of some files in one folder, given with their kinds.

    Once the block succeeds, those that it made take their places, the first of them last.
    """
    paths = [full_path(path) for path in kinds]
    try:
        for path, kind in zip(paths, kinds.values(), strict=True):
            refuse_loss(path, overwrite, kind)
        if (paths[0].parent / _OWNER).exists():  # they are part of a draft already
            yield paths
            return
        with drafting(draft_place(paths[0].parent, paths[0].name)) as draft:
            # Libraries pick a format by the name's ending.
            drafts = {path: draft / path.name for path in paths}
            yield list(drafts.values())
            moves = {path: made for path, made in reversed(drafts.items()) if made.exists()}
            for path in () if overwrite else moves:
                refuse_loss(path, False)  # it may have appeared meanwhile
            publish(draft, moves)
    except OSError as error:
        raise InputError(
            f"Cannot write {paths[0]}: {error.strerror or error}. Choose a folder that is writable "
            "and has room, and close the file in any program that has it open."
        ) from error


@contextmanager
def written_whole(path: FilePath, *, overwrite: bool = False) -> Iterator[Path]:
    """As `written_together`, for one file."""
    with written_together({Path(path): ""}, overwrite) as (draft,):
        yield draft


def stem(path: FilePath) -> str:
    """A file's name without its type: "cells" for cells.ome.tif."""
    bare = full_path(path).stem
    return re.sub(r"(?i)(?<=.)\.(ome|companion)$", "", bare)
