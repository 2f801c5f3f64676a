"""Units of length. None stands for pixels, or for data that name no unit."""

from napari_density.model.errors import InputError

_NANOMETRES = {"pm": 1e-3, "Å": 0.1, "nm": 1.0, "µm": 1e3, "mm": 1e6, "cm": 1e7, "m": 1e9}
_NO_UNIT = {"", "px", "pixel", "dimensionless"}
_SPELLINGS = {
    **{symbol.casefold(): symbol for symbol in _NANOMETRES},
    **{
        f"{prefix}{metre}": symbol
        for prefix, symbol in [
            ("pico", "pm"),
            ("nano", "nm"),
            ("micro", "µm"),
            ("milli", "mm"),
            ("centi", "cm"),
            ("", "m"),
        ]
        for metre in ("meter", "metre")
    },
    "um": "µm",
    "micron": "µm",
    "angstrom": "Å",
}


def canonical_unit(unit: object) -> str | None:
    """The symbol of a unit however it is spelled. A unit that we don't know keeps its name."""
    name = "" if unit is None else str(unit).strip()
    singular = name.casefold().removesuffix("s") if len(name) > 3 else name.casefold()
    return None if singular in _NO_UNIT else _SPELLINGS.get(singular, name)


def is_length(unit: str | None) -> bool:
    """Whether a canonical unit is a length that we can convert."""
    return unit in _NANOMETRES


def conversion(source: str | None, target: str | None) -> float:
    """The factor that turns lengths in `source` into lengths in `target`."""
    source, target = canonical_unit(source), canonical_unit(target)
    if source == target:
        return 1.0
    if source in _NANOMETRES and target in _NANOMETRES:
        return _NANOMETRES[source] / _NANOMETRES[target]
    advice = "Give the data their unit (and an image its spacing)"
    if source is None:
        advice = "Take an image in its pixels (unit='px', or --unit px)"
    raise InputError(
        f"Lengths in {source or 'pixels'} cannot be used on data in {target or 'pixels'}. "
        f"{advice}, or choose the lengths anew (--reuse requested)."
    )


def rounded(value: float, digits: int = 3) -> float:
    """To the significant digits that a summary shows, so that typing them in repeats a run."""
    return float(f"{value:.{digits}g}")


def with_unit(length: float, unit: str | None) -> str:
    """A length as a summary shows it."""
    return f"{rounded(length):g} {unit or ''}".rstrip()
