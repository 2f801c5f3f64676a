"""rapidSTORM's files, whose first line names the columns in XML."""

from xml.etree import ElementTree

from napari_density.io.tables.columns import known_unit
from napari_density.io.tables.delimited import read_rows
from napari_density.io.tables.raw import RawTable
from napari_density.model.errors import InputError

_NAMES = {
    "Position-0": "x",
    "Position-1": "y",
    "Position-2": "z",
    "ImageNumber-0": "frame",
    "Fluorophore-0": "channel",
}


def read_rapidstorm(text: str, most_rows: int | None) -> RawTable:
    """The localisations, each with the number of its track if the file is one of tracks."""
    header, _, body = text.partition("\n")
    try:
        described = ElementTree.fromstring(header.lstrip("# "))
    except ElementTree.ParseError as error:
        raise InputError(f"Its rapidSTORM header is damaged ({error}).") from None
    names = _names(described)
    if (members := described.find("localizations")) is not None:
        own = _names(members)
        names, body = [*own, "track"], _one_a_line(body, len(names), len(own))
    return read_rows(body, names, " ", most_rows)


def _names(described: ElementTree.Element) -> list[str]:
    names: list[str] = []
    for field in described.iterfind("field"):
        identifier = field.get("identifier", "").removesuffix("-0")
        name = _NAMES.get(identifier, identifier.removesuffix("-0"))
        unit = known_unit(field.get("unit", ""))
        name = f"{name} [{unit}]" if unit else name
        names.append(name if name not in names else f"{name} (column {len(names) + 1})")
    if not names:
        raise InputError("Its rapidSTORM header names no fields.")
    return names


def _one_a_line(tracks: str, leading: int, width: int) -> str:
    """A track's line holds its own fields, a count, and then that many localisations."""
    lines = []
    for number, line in enumerate(filter(str.strip, tracks.split("\n")), 1):
        count, *cells = line.split()[leading:] or [""]
        if not count.isdecimal() or len(cells) != int(count) * width:
            raise InputError(
                f"Track {number} does not hold as many localisations as it says. "
                "Check that the file is complete."
            )
        starts = range(0, len(cells), width)
        lines += [" ".join([*cells[start : start + width], str(number)]) for start in starts]
    return "\n".join(lines)
