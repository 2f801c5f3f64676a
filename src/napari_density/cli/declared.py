"""Flags that follow from declared parameters, and the parameters that follow from those flags."""

from argparse import Action, ArgumentTypeError, BooleanOptionalAction
from contextlib import suppress
from typing import Any, get_args, get_origin

from napari_density.methods import METHODS
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.parameters import Declaration, Parameters


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def add_options(group: Any, options: type[Parameters]) -> None:
    for declared in options.declarations():
        _add(group, declared, declared.choices, "")


def add_method_parameters(group: Any) -> None:
    """One flag for each name, however many methods share it."""
    for takers in _takers().values():
        choices = dict.fromkeys(choice for d in takers.values() for choice in d.choices)
        first = next(iter(takers.values()))
        _add(group, first, tuple(choices), f" [{', '.join(takers)}]")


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


def _add(group: Any, declared: Declaration, choices: tuple[Any, ...], remark: str) -> None:
    how: dict[str, Any]
    if declared.type is bool:
        how = {"action": BooleanOptionalAction}
    elif choices:
        how = {"choices": choices, "type": declared.type}
    elif _holds_ranges(declared):
        how = {"action": _AddPairs, "type": _range, "nargs": "+", "metavar": "NAME=LOW:HIGH"}
    elif get_origin(declared.type) is dict:
        how = {"action": _AddPairs, "type": _pair, "nargs": "+", "metavar": "NAME=NUMBER"}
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


def _holds_ranges(declared: Declaration) -> bool:
    return get_origin(declared.type) is dict and get_origin(get_args(declared.type)[1]) is tuple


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
