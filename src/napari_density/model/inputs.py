"""The files that a run reads, which `whole_files` lets nothing replace.

They are listed in a context variable, as progress is, so that no function has to pass them on.
"""

import gc
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from types import FrameType, FunctionType, ModuleType
from typing import Any, TypeVar

FilePath = str | os.PathLike[str]
CallT = TypeVar("CallT", bound=Callable[..., Any])

_CARRIERS = {"builtins", "functools", "dask", "fsspec", "xarray", "zarr", "napari_density"}
"""The packages whose objects are searched for the files behind them."""
_STORE_MARKS = "zarr.json", ".zarray", ".zattrs", ".zgroup"
_inputs: ContextVar[dict[object, Path]] = ContextVar("inputs")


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


def _is_numbers(value: Any) -> bool:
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
                if path.is_file() or (each and any((path / m).exists() for m in _STORE_MARKS)):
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
