"""Which files of a folder deserve a second look."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_density.model.units import rounded
from napari_density.pipeline.folders.report.entry import FileEntry

KINDS = "failed", "empty", "out of focus", "saturated", "unlike the rest"
SATURATED_SHARE = 0.01
_FEWEST_TO_COMPARE = 3
_DEVIATIONS = 3.5
_MAD_TO_DEVIATION = 1.4826
_SHARPEST = 0.7  # pixels: below this, differences in blur are those of the pixel grid
# How many times the median, or what fraction of it, a figure must be before it matters.
_FACTORS = {"blur": 1.4, "count": 2.0, "diameter": 1.3, "brightness": 2.0}
_WORDS = {"count": "Its count", "diameter": "Its median diameter", "brightness": "Its brightness"}


class Flag(NamedTuple):
    kind: str
    reason: str


def flags_of(entries: Sequence[FileEntry]) -> list[list[Flag]]:
    """The flags of each file. Focus and likeness are judged against the files that have objects."""
    blurred = _outliers(entries, "blur")
    unlike = {name: _outliers(entries, name) for name in _WORDS}
    found = []
    for index, (_, entry, error, _) in enumerate(entries):
        if entry is None:
            found.append([Flag("failed", error)] if error else [])
            continue
        flags = [] if entry["count"] else [Flag("empty", "")]
        if blurred.get(index, 0) > 1:
            reason = f"Its edges are {blurred[index]:.2g} times as wide as in the other files."
            flags.append(Flag("out of focus", reason))
        if entry.get("saturated", 0) > SATURATED_SHARE:
            whose = f"its {entry['noun']}s'" if entry["count"] else "its"
            reason = f"{entry['saturated']:.0%} of {whose} pixels are at the detector's limit."
            flags.append(Flag("saturated", reason))
        reasons = [
            f"{_WORDS[name]} is {rounded(ratios[index], 2):g} times that of the other files."
            for name, ratios in unlike.items()
            if index in ratios
        ]
        found.append(flags + [Flag("unlike the rest", " ".join(reasons))] * bool(reasons))
    return found


def report_flags(entries: Sequence[FileEntry]) -> list[str]:
    """The flags of each file in a few words, such as "out of focus; saturated"."""
    return ["; ".join(flag.kind for flag in flags) for flags in flags_of(entries)]


def _outliers(entries: Sequence[FileEntry], name: str) -> dict[int, float]:
    """The ratio to the median, of the files whose figure is both far from it and rare."""
    values = {
        index: max(entry[name], _SHARPEST) if name == "blur" else entry[name]
        for index, (_, entry, *_) in enumerate(entries)
        if entry and entry.get(name) is not None
    }
    has_objects = {
        index for index, (_, entry, *_) in enumerate(entries) if entry and entry["count"]
    }
    usual = np.log([value for index, value in values.items() if value > 0 and index in has_objects])
    if len(usual) < _FEWEST_TO_COMPARE:
        return {}
    centre = np.median(usual)
    spread = _MAD_TO_DEVIATION * np.median(abs(usual - centre))
    if name == "count":  # which varies by chance, however alike the wells are
        spread = max(spread, np.exp(-centre / 2))
    least = max(_DEVIATIONS * spread, np.log(_FACTORS[name]))
    ratios = {index: value / np.exp(centre) for index, value in values.items() if value > 0}
    return {index: ratio for index, ratio in ratios.items() if abs(np.log(ratio)) > least}
