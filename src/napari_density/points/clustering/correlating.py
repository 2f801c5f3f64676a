"""The pair correlation of the items of a run: of all, of each channel, or between two."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from napari_density.model.errors import InputError
from napari_density.model.progress import stage
from napari_density.model.region import Region
from napari_density.model.units import round_digits
from napari_density.points.clustering.merging import Merging
from napari_density.points.items import Items
from napari_density.points.pair_correlation import Pattern, pair_table
from napari_density.points.probes import Domain
from napari_density.points.window import StudyWindow

_SPACINGS, _OF_THE_FIELD = 8, 0.25
_MOST_CHANNELS = 4


def correlate(
    items: Items,
    region: Region | None,
    window: StudyWindow,
    merging: Merging,
    channels: tuple[int, int] | None = None,
) -> pd.DataFrame:
    """Among all items, or between those of two channels, which may be the same."""
    positions, reach = items.positions, merging.options.pair_distance
    if positions.shape[1] == 3 and len(positions) and not np.ptp(positions[:, 0]):
        positions, window = positions[:, 1:], _flat(window, positions[0, 0])
    if positions.shape[1] not in (2, 3):
        raise InputError(f"Pair correlation needs 2-D or 3-D points, not {positions.shape[1]}-D.")
    if len(window.sides) < positions.shape[1] or len(positions) < 2:
        raise InputError(
            "The points are too few for a pair correlation, or lie on a line or a tilted plane. "
            "Check the region and the filters, or leave z out."
        )
    areas = np.zeros(len(positions), np.int64) if items.regions is None else items.regions
    patterns = [Pattern(positions, areas)]
    if channels is not None:
        rows = (items.channels == channel for channel in dict.fromkeys(channels))
        patterns = [Pattern(positions[own], areas[own]) for own in rows]
    if not all(len(pattern.positions) for pattern in patterns):
        raise InputError("One of the channels has no point left. Check the region and the filters.")
    domain = Domain.of(positions, region, window)
    if reach is None:
        spacing = (window.area / len(positions)) ** 0.5
        side = (window.area / np.count_nonzero(np.bincount(areas))) ** 0.5
        reach = round_digits(min(_SPACINGS * spacing, _OF_THE_FIELD * side), 1)
    if len(patterns) > 1:  # molecules of two colours are never merged
        return pair_table(patterns[0], patterns[1], domain, reach)
    return pair_table(patterns[0], None, domain, reach, 2 * merging.blur)


def correlate_all(
    items: Items, region: Region | None, window: StudyWindow, merging: Merging, names: list[Any]
) -> pd.DataFrame:
    """Where channels are kept apart, each channel and each two of them, one below the other."""
    if items.channels is None or not len(items):
        return correlate(items, region, window, merging)
    present = np.unique(items.channels).tolist()
    if len(present) > _MOST_CHANNELS:
        raise InputError(
            f"{len(present)} channels are too many to correlate each with each. Use "
            "pair_correlation(between=...) for the two that you want."
        )
    pairs, tables = [*zip(present, present, strict=True), *combinations(present, 2)], []
    for place, (a, b) in enumerate(pairs):
        with stage("Pair correlation", place / len(pairs), (place + 1) / len(pairs)):
            table = correlate(items, region, window, merging, (a, b))
        tables.append(table.assign(channel=names[a], other_channel=names[b]))
    return pd.concat(tables, ignore_index=True)


def _flat(window: StudyWindow, depth: float) -> StudyWindow:
    def contains(places: np.ndarray) -> np.ndarray:
        return window.contains(np.insert(places, 0, depth, axis=1))

    return StudyWindow(window.sides, contains, window.is_drawn)
