"""From a call's arguments and saved settings to the parameters of a run, and back to a record.

A count means something only on its sampling, so counts are converted between samplings here too.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Generic, Self, TypeVar

from napari_density.methods import as_method, method_named
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.parameters import Parameters
from napari_density.model.settings import Options, Sampling, Settings
from napari_density.model.units import format_length, round_digits
from napari_density.model.whole_files import FilePath
from napari_density.neighbours.lattice import lattice_count

OptionsT = TypeVar("OptionsT", bound=Options)


@dataclass(frozen=True)
class Plan(Generic[OptionsT]):
    """The method and options that a run starts from, with lengths in the data's unit."""

    unit: str | None
    method: Method
    options: OptionsT
    requested: dict[str, Any]
    saved: Settings | None
    """The settings that values were taken from, if any."""
    inherited: frozenset[str]
    """The names whose values came from `saved`, and so were made on its sampling."""

    def find_changes(self) -> set[str]:
        """The names that an argument or an edit gave another value than the saved run used."""
        now = dict(self.options) | dict(self.method)
        asked, used = (self.saved.requested, self.saved.resolved) if self.saved else ({}, {})
        numbers = (name for name, _ in self.options if isinstance(used.get(name), float))
        edited = {name for name in numbers if asked.get(name) not in (None, used[name])}
        return edited | {n for n in now.keys() - self.inherited if now[n] != used.get(n)}

    def drop_outdated(self, changes: set[str]) -> Self:
        """Without the saved estimates that rest on these. A method's rest on one another."""
        declared = self.options.declarations(hidden=True)
        names = {name for d in declared if d.name in changes for name in d.outdates or ()}
        if "method" in names or changes & dict(self.method).keys():
            names.update(dict(self.method))
        return self.drop_estimates(self.requested if "all" in names else names)

    def drop_estimates(self, names: Collection[str]) -> Self:
        """With these values as they were asked for, not as an earlier run chose them."""
        options, method = (
            {name: self.requested[name] for name, _ in each if name in names}
            for each in (self.options, self.method)
        )
        return replace(
            self, options=self.options.replace(**options), method=self.method.replace(**method)
        )

    def record(self, method: Method, options: OptionsT, sampling: Sampling) -> Settings:
        """The settings of a run that ended up using `method` and `options`."""
        return Settings(
            task=options.task,
            method=method.name,
            unit=self.unit,
            sampling=sampling,
            reuse=self.saved.reuse if self.saved else "sizes",
            requested=self.requested,
            resolved=_values(options, method),
            examples=self.saved.examples if self.saved and "lesson" in self.inherited else None,
        )


def make_plan(
    options_type: type[OptionsT],
    unit: str | None,
    method: Method | str | None,
    given: dict[str, Any],
    settings: Settings | FilePath | None,
) -> Plan[OptionsT]:
    """Combine a call's arguments with saved settings; the arguments win, unless they are None."""
    task, method = options_type.task, as_method(method)
    options = options_type(**{name: value for name, value in given.items() if value is not None})
    if settings is None:
        method = method or method_named(options.default_method)()
        return Plan(unit, method, options, _values(options, method), None, frozenset())

    saved = load_settings(settings)
    if saved.task != task:
        raise InputError(f"These settings were made by {saved.task}, and cannot be used to {task}.")
    saved_type = method_named(saved.method)
    known = {*options_type.model_fields, *saved_type.model_fields}
    if unknown := sorted({*saved.requested, *saved.resolved} - known):
        raise InputError(
            f"The settings hold {', '.join(unknown)}, which {saved_type.title} does not take. "
            "Correct or remove it."
        )
    method = method or saved_type()

    def combined(source: Settings) -> tuple[OptionsT, Method]:
        start = source.restore(saved_type, unit) if type(method) is saved_type else method
        restored = source.restore(options_type, unit)
        return restored.replace(**_set_in(options)), start.replace(**_set_in(method))

    used_options, used_method = combined(saved)
    requested = _values(*combined(saved.reusing("requested")))
    inherited = frozenset(requested.keys() - _set_in(options).keys() - _set_in(method).keys())
    return Plan(unit, used_method, used_options, requested, saved, inherited)


def load_settings(settings: Settings | FilePath) -> Settings:
    return settings if isinstance(settings, Settings) else Settings.load(settings)


def describe_parameters(parameters: Parameters, unit: str | None) -> str:
    """The main lengths and counts, as a summary shows them. A size of 1 rules nothing out."""
    return ", ".join(
        f"{d.name} {format_length(value, unit) if d.quantity == 'length' else f'{value:.6g}'}"
        for d in parameters.declarations()
        if d.quantity in ("length", "count") and not d.advanced
        if (value := getattr(parameters, d.name)) and (d.name, value) != ("min_cluster_size", 1)
    )


def _set_in(parameters: Parameters) -> dict[str, Any]:
    return {k: v for k, v in parameters if k in parameters.model_fields_set and v is not None}


def _values(options: Parameters, method: Method) -> dict[str, Any]:
    return options.model_dump(mode="json") | method.model_dump(mode="json")


def thin_count(count: float, share: float) -> float:
    """What a neighbourhood holds with `share` of the points; its own centre is always there."""
    return 1 + (count - 1) * share if count > 1 else count


def counts_for_share(method: Method, share: float) -> dict[str, float]:
    """The counts of `method` that change where there are `share` times as many points."""
    return _change_counts(method, lambda _, count: thin_count(count, share))


def counts_for_spacing(
    method: Method, old: Sequence[float], new: Sequence[float], by_colour: bool = False
) -> dict[str, float]:
    """The counts of `method` that change from pixels of the size `old` to `new`.

    A count within the method's radius follows the exact lattice, and any other the pixel's area.
    `by_colour`, a pixel's neighbours may fall outside the radius, but never the pixel itself.
    """
    radius = method.own_radius

    def equivalent(name: str, count: float) -> float:
        if radius and name == method.count_parameter:
            before, after = lattice_count(radius, old), lattice_count(radius, new)
            if by_colour and before > 1:
                return thin_count(count, (after - 1) / (before - 1))
            return count * after / before
        return count * prod(old) / prod(new)

    return _change_counts(method, equivalent)


def _change_counts(method: Method, equivalent: Callable[[str, float], float]) -> dict[str, float]:
    changes = {}
    for declared in method.declarations():
        count = getattr(method, declared.name)
        # The least that a count can be means "no threshold", on any sampling.
        if declared.quantity == "count" and count and count > 1:
            value = max(equivalent(declared.name, count), declared.minimum or 0)
            value = round(value) if declared.type is int else round_digits(value, 4)
            if value != count:
                changes[declared.name] = value
    return changes
