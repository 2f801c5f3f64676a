"""Which of a table's many columns to show together, and under which short headings."""

from collections.abc import Sequence
from typing import NamedTuple

_LEADING = (
    *("label", "track", "dwell_seconds", "dwell_frames", "region"),
    *("molecules", "tracks", "count", "p_value", "frame"),
)
_POSITIONS = ("centroid_", "centre_", "spread_")
_MAIN = ("area", "volume", "spot_count", "dab_optical_density")
_MAIN_OF_CHANNELS = ("mean_intensity", "ring_ratio", "nucleus_cytoplasm_ratio")
_SHORTER = {
    "equivalent_": "",
    "_intensity": "",
    "axis_": "",
    "_length": " axis",
    "above_background": "above backgr.",
    "nucleus_cytoplasm_ratio": "nucleus / cytopl.",
    "cytoplasm": "cytopl.",
    "dab_optical": "DAB",
    "eccentricity": "eccen- tricity",
    "perimeter": "peri- meter",
}


class ColumnGroup(NamedTuple):
    name: str
    titles: dict[str, str]
    """The heading of each column, in the order in which they are shown."""


def column_groups(
    columns: Sequence[str], channels: Sequence[str], classes: Sequence[str]
) -> list[ColumnGroup]:
    """For an image's table, an overview, the shape and each channel; for any table, all of it."""
    parts = {name: _measure_and_channel(name, channels, classes) for name in columns}
    keys = [name for name in ("label", "frame") if name in columns]

    def group(title: str, names: list[str], named_channels: bool = True) -> ColumnGroup:
        titles = {}
        for name in [*keys, *names] if channels else names:
            measure, channel = parts[name]
            short = measure if name in classes else _shorter(measure)
            channel = f"ch.{channel}" if channel.isdecimal() else channel
            titles[name] = f"{short} {channel}" if named_channels and len(channels) > 1 else short
        return ColumnGroup(title, titles)

    everything = group("All columns", sorted(columns, key=_rank))
    if not channels:
        return [everything]
    main = [name for name in columns if name in _MAIN]
    means = [name for name in columns if parts[name][0] in _MAIN_OF_CHANNELS]
    shape = [name for name in columns if not parts[name][1] and name not in (*classes, *_MAIN[2:])]
    return [
        group("Overview", [*classes, *main, *means]),
        group("Size and shape", sorted(shape, key=_rank)),
        *(
            group(
                f"Intensity in {channel}" if len(channels) > 1 else "Intensity",
                [name for name in columns if parts[name][1] == channel],
                named_channels=False,
            )
            for channel in channels
        ),
        everything,
    ]


def _measure_and_channel(
    name: str, channels: Sequence[str], classes: Sequence[str]
) -> tuple[str, str]:
    if name not in classes and any(
        word in name for word in ("_intensity", "_ratio", "_background")
    ):
        if len(channels) == 1:
            return name, channels[0]
        for channel in sorted(channels, key=len, reverse=True):
            if name.endswith(f"_{channel}"):
                return name.removesuffix(f"_{channel}"), channel
    return name, ""


def _shorter(name: str) -> str:
    for long, short in _SHORTER.items():
        name = name.replace(long, short)
    return name


def _rank(column: str) -> int:
    """A click on a row shows its position, so the columns in sight go to other things."""
    if column in _LEADING:
        return _LEADING.index(column)
    return len(_LEADING) + column.startswith(_POSITIONS)
