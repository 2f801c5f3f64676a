"""From a call's arguments and saved settings to the parameters of a run, and back to a record."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

from napari_density.methods import as_method, method_named
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.parameters import Parameters
from napari_density.model.settings import Options, Sampling, Settings
from napari_density.model.units import with_unit
from napari_density.model.whole_files import FilePath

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
        """The names that the caller gave another value than the saved run used."""
        now, used = (
            dict(self.options) | dict(self.method),
            self.saved.resolved if self.saved else {},
        )
        return {name for name in now.keys() - self.inherited if now[name] != used.get(name)}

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

    saved = as_settings(settings)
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
        same_method = type(method) is saved_type
        start = source.restore(saved_type, unit) if same_method else method
        return (
            source.restore(options_type, unit).replace(**_set_in(options)),
            start.replace(**_set_in(method)),
        )

    used_options, used_method = combined(saved)
    requested = _values(*combined(saved.reusing("requested")))
    inherited = frozenset(requested.keys() - _set_in(options).keys() - _set_in(method).keys())
    return Plan(unit, used_method, used_options, requested, saved, inherited)


def as_settings(settings: Settings | FilePath) -> Settings:
    return settings if isinstance(settings, Settings) else Settings.load(settings)


def in_words(parameters: Parameters, unit: str | None) -> str:
    """The main lengths and counts, as a summary shows them. A size of 1 rules nothing out."""
    return ", ".join(
        f"{d.name} {with_unit(value, unit) if d.quantity == 'length' else f'{value:.6g}'}"
        for d in parameters.declarations()
        if d.quantity in ("length", "count") and not d.advanced
        if (value := getattr(parameters, d.name)) and (d.name, value) != ("min_cluster_size", 1)
    )


def _set_in(parameters: Parameters) -> dict[str, Any]:
    return {k: v for k, v in parameters if k in parameters.model_fields_set and v is not None}


def _values(options: Parameters, method: Method) -> dict[str, Any]:
    return options.model_dump(mode="json") | method.model_dump(mode="json")
