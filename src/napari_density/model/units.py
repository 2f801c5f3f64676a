"""Units of length. None stands for pixels, or for data that name no unit."""

from functools import lru_cache

from napari_density.model.errors import InputError

LENGTH_NAMES = {
    "pm": "picometer",
    "Å": "angstrom",
    "nm": "nanometer",
    "µm": "micrometer",
    "mm": "millimeter",
    "cm": "centimeter",
    "m": "meter",
}
"""The lengths that are converted, by symbol. Pint and OME-Zarr both know them by these names."""
_SYMBOLS = {name: symbol for symbol, name in LENGTH_NAMES.items()} | {"micron": "µm"}
_TIMES = {"microsecond", "millisecond", "second", "minute", "hour", "day"}
_NO_UNIT = {"", "px", "pixel", "pixels", "dimensionless"}


@lru_cache(maxsize=1024)
def _readings(text: str) -> list[str]:
    """The full names that a spelling may stand for, such as "micrometer" for "um"."""
    import pint

    parsed = pint.get_application_registry().parse_unit_name(text.lower(), case_sensitive=False)
    return [prefix + name for prefix, name, _ in parsed]


@lru_cache(maxsize=64)
def _ratio(source: str, target: str) -> float:
    import pint

    # Pint's own rounding would make a micrometre 999.9999999999999 nm.
    return round_digits(pint.get_application_registry().convert(1.0, source, target), 12)


def canonical_unit(unit: object) -> str | None:
    """The symbol of a length however it is spelled. Any other unit keeps its name."""
    name = "" if unit is None else str(unit).strip()
    if name.lower() in _NO_UNIT:
        return None
    if name in LENGTH_NAMES:
        return name
    return next((_SYMBOLS[each] for each in _readings(name) if each in _SYMBOLS), name)


def is_length(unit: str | None) -> bool:
    """Whether a canonical unit is a length that can be converted."""
    return unit in LENGTH_NAMES


def seconds_in(unit: object) -> float | None:
    """The seconds in a unit of time, or None for anything else."""
    return next((_ratio(each, "second") for each in _readings(str(unit)) if each in _TIMES), None)


def conversion(source: str | None, target: str | None) -> float:
    """The factor that turns lengths in `source` into lengths in `target`."""
    source, target = canonical_unit(source), canonical_unit(target)
    if source == target:
        return 1.0
    if source in LENGTH_NAMES and target in LENGTH_NAMES:
        return _ratio(LENGTH_NAMES[source], LENGTH_NAMES[target])
    advice = "Give the data their unit (and an image its spacing)"
    if source is None:
        advice = "Take an image in its pixels (unit='px', or --unit px)"
    raise InputError(
        f"Lengths in {source or 'pixels'} cannot be used on data in {target or 'pixels'}. "
        f"{advice}, or choose the lengths anew (--reuse requested) if none was set or taught."
    )


def round_digits(value: float, digits: int = 3) -> float:
    """To the significant digits that a summary shows, so that typing them in repeats a run."""
    return float(f"{value:.{digits}g}")


def format_length(length: float, unit: str | None) -> str:
    """A length as a summary shows it."""
    return f"{round_digits(length):g} {unit or ''}".rstrip()


def ascii_unit(unit: str) -> str:
    """The spelling of a unit that survives any program's guess at an encoding."""
    return {"µm": "um", "Å": "angstrom"}.get(unit, unit)
