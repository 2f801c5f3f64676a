"""The flags that commands share, most of which follow from declared parameters."""

from argparse import (
    Action,
    ArgumentParser,
    ArgumentTypeError,
    BooleanOptionalAction,
    _ArgumentGroup,
)
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args, get_origin

from napari_density.cli.program import Flags
from napari_density.methods import METHODS, method_named
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions
from napari_density.model.parameters import Declaration, Parameters
from napari_density.model.point_options import PointOptions
from napari_density.model.point_table import ROLES
from napari_density.model.settings import Options, Reuse
from napari_density.running.task import Task


def add_common_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="The folder for results.")
    add("--settings", type=Path, metavar="FILE", help="An earlier run's. Other flags win over it.")
    add(
        "--reuse",
        choices=get_args(Reuse),
        help="What to take from the settings: their lengths and counts (sizes), their intensity "
        "levels too (all), or only what was set by hand (requested).",
    )
    add_running_flags(parser)


def add_running_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--unit", help="The unit of the spacing or coordinates and of all lengths, such as um.")
    add("--overwrite", action="store_true", help="Replace other results of the same name.")
    add("--threads", type=int, metavar="N", help="Default: as many as there are cores.")
    add("-q", "--quiet", action="store_true", help="Print nothing but errors.")


def add_image_flags(parser: ArgumentParser, options: type[Options] = ImageOptions) -> Any:
    group = parser.add_argument_group("images", "What is left unset is estimated.")
    add_axes_flags(group)
    group.add_argument("--mask", type=Path, metavar="IMAGE", help="Work only where this is not 0.")
    add_options(group, options)
    return group


def add_axes_flags(group: ArgumentParser | _ArgumentGroup) -> None:
    add = group.add_argument
    add("--axes", help="A letter for each axis, from TZYXCS, in place of the file's own.")
    add("--spacing", nargs="+", type=float, metavar="SIZE", help="The pixel size: [Z] Y X, or one.")


def add_point_flags(parser: ArgumentParser, existing: Collection[str] = ()) -> None:
    add = parser.add_argument_group(
        "columns", "Unset, each is found by its name. An empty name, '', uses none."
    ).add_argument
    for role, meaning in ROLES.items():
        add(f"--{role}-column", metavar="NAME", help=f"The column that holds {meaning}.")
    add(
        "--pixel-size",
        type=float,
        metavar="SIZE",
        help="For coordinates stored in pixels, a pixel's size in --unit, or else in nm.",
    )
    add("--z-step", type=float, metavar="SIZE", help="For a z that counts planes, their distance.")
    group = parser.add_argument_group("points")
    group.add_argument(
        "--region",
        type=Path,
        metavar="FILE",
        help="Work only inside these: napari shapes saved as CSV, ImageJ ROIs (.roi, .zip) or a "
        "label image.",
    )
    group.add_argument(
        "--rescale", action="store_true", help="Adapt the settings' counts to each file's rows."
    )
    add_options(group, PointOptions, existing)


def add_method_flags(parser: ArgumentParser, several: bool = False) -> None:
    group = parser.add_argument_group("methods", "What is left unset is chosen from the data.")
    names = ", ".join(METHODS)
    if several:
        group.add_argument(
            "--methods",
            "--method",
            nargs="+",
            action="extend",
            metavar="NAME",
            help=f"Any of {names}. Default: the first four. Each gets the parameters it takes.",
        )
    else:
        default = (
            "Default: meanshift for images, dbscan for pixels by position and for points on a "
            "background, else dwgdpc."
        )
        group.add_argument("-m", "--method", metavar="NAME", help=f"One of {names}. {default}")
    for takers in _takers().values():  # one flag for each name, however many methods share it
        choices = dict.fromkeys(choice for d in takers.values() for choice in d.choices)
        _add(group, next(iter(takers.values())), tuple(choices), f" [{', '.join(takers)}]")


def method_from(task: Task[Any], flags: Flags) -> Method | None:
    """None if no flag speaks of it."""
    before = len(flags)
    name = flags.pop("method", None) or ("settings" in flags and flags["settings"].method)
    deciding = flags.keys() & {"find", "position"} & task.keywords
    options = task.options(**{key: flags[key] for key in deciding})
    (method,) = methods_from([method_named(name or options.default_method)], flags)
    return method if len(flags) < before else None


def settle_point_flags(flags: Flags) -> None:
    for role in ROLES:
        if f"{role}_column" in flags:
            flags[role] = flags.pop(f"{role}_column")


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def add_options(group: _ArgumentGroup, kind: type[Parameters], skip: Collection[str] = ()) -> None:
    for declared in kind.declarations():
        if declared.name not in skip:
            _add(group, declared, declared.choices, "")


def methods_from(kinds: list[type[Method]], given: dict[str, Any]) -> list[Method]:
    """Each kind with those parameters that it takes; they are removed from `given`."""
    values = {name: given.pop(name) for name in _takers() if name in given}
    for name in values:
        if not any(name in kind.model_fields for kind in kinds):
            raise InputError(
                f"{flag_of(name)} is no parameter of {' or '.join(k.title for k in kinds)}. "
                f"Leave it out, or choose a --method that takes it: {', '.join(_takers()[name])}."
            )
    return [kind(**{n: v for n, v in values.items() if n in kind.model_fields}) for kind in kinds]


def _takers() -> dict[str, dict[str, Declaration]]:
    takers: dict[str, dict[str, Declaration]] = {}
    for method in METHODS.values():
        for declared in method.declarations():
            takers.setdefault(declared.name, {})[method.name] = declared
    return takers


def _add(
    group: _ArgumentGroup, declared: Declaration, choices: tuple[Any, ...], remark: str
) -> None:
    how: dict[str, Any]
    if declared.type is bool:
        how = {"action": BooleanOptionalAction}
    elif choices:
        how = {"choices": choices, "type": declared.type}
    elif get_origin(declared.type) is dict:
        holds_ranges = get_origin(get_args(declared.type)[1]) is tuple
        read, form = (_range, "NAME=LOW:HIGH") if holds_ranges else (_pair, "NAME=NUMBER")
        how = {"action": _AddPairs, "type": read, "nargs": "+", "metavar": form}
    elif get_origin(declared.type) is tuple:
        how = {"nargs": "+", "metavar": "NAME"}
    elif declared.type in (int, float):
        plain = "N" if declared.type is int else "NUMBER"
        how = {"type": declared.type, "metavar": (declared.quantity or plain).upper()}
    else:
        how = {"metavar": "NAME"}
    value = declared.default
    if isinstance(value, bool):
        value = "yes" if value else "no"
    default = "" if value in (None, (), "") else f" Default: {value}."
    text = f"{declared.help}{default}{remark}".replace("%", "%%")
    group.add_argument(flag_of(declared.name), help=text, **how)


class _AddPairs(Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        setattr(namespace, self.dest, getattr(namespace, self.dest, {}) | dict(values))


def _range(text: str) -> tuple[str, tuple[float | None, float | None]]:
    name, _, ends = text.rpartition("=")
    with suppress(ValueError):
        low, high = (float(end) if end else None for end in ends.split(":"))
        if name:
            return name, (low, high)
    raise ArgumentTypeError(
        f"write NAME=LOW:HIGH, such as frame=1000: or photons=:90, not {text!r}"
    )


def _pair(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    with suppress(ValueError):
        if name:
            return name, float(number)
    raise ArgumentTypeError(f"write NAME=NUMBER, such as intensity=500, not {text!r}")
