"""Parameters declared once, for validation, forms, flags and saved settings alike."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Any, Literal, Self, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from napari_density.model.errors import InputError

Quantity = Literal["length", "count", "level"]
"""What a value measures, which decides how saved settings carry it to other data.

A length converts between units. A count of points or pixels depends on the sampling. A level is an
intensity, which each image estimates afresh unless the user freezes it.
"""
Outdated = tuple[str, ...]
"""Names of options, "method" for all of the method's parameters, or "all"."""


def parameter(
    default: object,
    title: str,
    help: str,
    *,
    quantity: Quantity | None = None,
    unit: str = "",
    unset: str = "auto",
    advanced: bool = False,
    hidden: bool = False,
    outdates: Outdated | None = None,
    **bounds: Any,
) -> Any:
    """Declare a field of a `Parameters` class. `bounds` are pydantic's gt, ge, lt and le.

    `unit` is for a value whose unit is not the data's, and `unset` says in a word what None means.
    A `hidden` value is kept in the settings, but nobody types it, so it has no field and no flag.
    `outdates` names the saved estimates that rest on it, and are made anew if it changes.

    Examples
    --------
    >>> class NearLinks(nd.Method):
    ...     reach: float | None = nd.parameter(
    ...         None, "Reach", "The longest link.", quantity="length", gt=0
    ...     )
    >>> [declared.title for declared in NearLinks.declarations()]
    ['Reach']
    """
    extra: dict[str, Any] = {
        "quantity": quantity,
        "unit": unit,
        "unset": unset,
        "advanced": advanced,
        "hidden": hidden,
        "outdates": outdates,
    }
    return Field(default, title=title, description=help, json_schema_extra=extra, **bounds)


@dataclass(frozen=True)
class Declaration:
    """What a form or a flag needs to know of one parameter."""

    name: str
    title: str
    help: str
    default: Any
    type: Any
    """bool, int, float or str for plain values; else the annotation without its None."""
    optional: bool
    choices: tuple[Any, ...]
    minimum: float | None
    maximum: float | None
    quantity: Quantity | None
    unit: str
    unset: str
    advanced: bool
    hidden: bool
    outdates: Outdated | None


class Parameters(BaseModel):
    """An immutable, validated set of declared parameters."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, *ordered: Any, **named: Any) -> None:
        names = list(type(self).model_fields)
        if len(ordered) > len(names):
            raise TypeError(f"{type(self).__name__} takes at most {len(names)} parameters.")
        try:
            super().__init__(**dict(zip(names, ordered, strict=False)), **named)
        except ValidationError as error:
            raise InputError(_describe_error(error, names)) from None

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some values changed."""
        return type(self)(**{**dict(self), **changes})

    def filled(self, **values: Any) -> Self:
        """A copy in which `values` stand in for those that are unset."""
        return self.replace(**{k: v for k, v in values.items() if getattr(self, k) is None})

    @classmethod
    def declarations(cls, *, hidden: bool = False) -> list[Declaration]:
        """The parameters that users set, or with `hidden` all, in their declared order."""
        declared = [_declaration(name, field) for name, field in cls.model_fields.items()]
        return [each for each in declared if hidden or not each.hidden]

    def __repr__(self) -> str:
        """The Python that makes this object, defaults left out."""
        changed = (f"{k}={v!r}" for k, v in self if v != type(self).model_fields[k].default)
        return f"{type(self).__name__}({', '.join(changed)})"

    __str__ = __repr__


def _describe_error(error: ValidationError, names: list[str]) -> str:
    first = error.errors()[0]
    if first["type"] == "extra_forbidden":
        return f"There is no parameter {first['loc'][0]!r}. Choose from: {', '.join(names)}."
    if first["type"] == "value_error":
        return str(first["ctx"]["error"])
    return f"{first['loc'][0]} {first['msg'].removeprefix('Input ')}, not {first['input']!r}."


def _declaration(name: str, field: Any) -> Declaration:
    union = get_origin(field.annotation) in (Union, UnionType)
    members = get_args(field.annotation) if union else (field.annotation,)
    kind, *others = (member for member in members if member is not NoneType)
    for other in others:
        kind |= other
    choices = get_args(kind) if get_origin(kind) is Literal else ()

    def bound(*sides: str) -> float | None:
        found = (getattr(m, side) for m in field.metadata for side in sides if hasattr(m, side))
        return next(found, None)

    return Declaration(
        name=name,
        title=field.title,
        help=field.description,
        default=field.default,
        type=type(choices[0]) if choices else kind,
        optional=NoneType in members,
        choices=choices,
        minimum=bound("gt", "ge"),
        maximum=bound("lt", "le"),
        **field.json_schema_extra,
    )


CallT = TypeVar("CallT", bound=Callable[..., Any])


def takes_options(options: type[Parameters]) -> Callable[[CallT], CallT]:
    """Show the fields of `options` in the signature and help of a function's `**options`."""

    def document(function: Any) -> Any:
        signature = inspect.signature(function)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        declared = options.declarations()
        keyword = inspect.Parameter.KEYWORD_ONLY
        added = [inspect.Parameter(d.name, keyword, default=d.default) for d in declared]
        function.__signature__ = signature.replace(parameters=own + added)
        entries = "".join(f"{d.name}\n    {d.help}\n" for d in declared)
        function.__doc__ = (
            f"{inspect.getdoc(function)}\n\nOther Parameters\n----------------\n{entries}"
        )
        return function

    return document
