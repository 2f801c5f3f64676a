"""What is settled before the method runs: the points, the rows that take part, their molecules."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.point_options import PointOptions
from napari_density.model.point_table import PointTable
from napari_density.model.progress import stage
from napari_density.model.region import Region
from napari_density.model.settings import Settings
from napari_density.model.whole_files import protect
from napari_density.points.files import read_points
from napari_density.points.files.regions import read_region, region_path
from napari_density.points.items import Items, add_stays, all_rows, numbers_in
from napari_density.points.molecules.grouping import Molecules, find_molecules
from napari_density.points.tracks import are_traces, refuse_two_places
from napari_density.points.window import StudyWindow, region_ids, region_sizes

_MOST_AXES = 3
READ_WITH = "frames", "tracks", "channels", "unit"  # the keywords of `as_point_table`


def as_point_table(
    points: Any,
    *,
    frames: Any = None,
    tracks: Any = None,
    channels: Any = None,
    unit: str | None = None,
) -> PointTable:
    """An array, DataFrame, path or PointTable as a PointTable.

    `frames`, `tracks` and `channels` are each an array, or the name of a column ("" for none).
    """
    given = {"frame": frames, "track": tracks, "channel": channels}
    named = {role: name for role, name in given.items() if isinstance(name, str)}
    arrays = {role: v for role, v in given.items() if v is not None and role not in named}
    if isinstance(points, pd.DataFrame) and all(isinstance(n, int) for n in points.columns):
        points = points.to_numpy()  # an array in all but type
    if isinstance(points, str | PathLike | pd.DataFrame):
        picks: dict[str, Any] = named | dict.fromkeys(arrays, "")
        table, named = read_points(points, unit=unit, **picks), {}
    else:
        table = points if isinstance(points, PointTable) else PointTable(points)
        table = table if unit is None else table.in_unit(unit)
    if not named and not arrays:
        return table
    values = arrays | {r: table.column(n).to_numpy() if n else None for r, n in named.items()}
    columns = {role: name for role, name in (table.columns | named).items() if name}
    return table.replace(
        columns={role: name for role, name in columns.items() if role not in arrays},
        **{f"{role}s": value for role, value in values.items()},
    )


def as_region(region: Any, points: Any, unit: str | None, options: PointOptions) -> Region | None:
    """A Region, a label image, a polygon, a list of polygons or a file of them as a Region.

    With none of these, it is the one that `options` names beside the file of the `points`.
    """
    if region is None and options.region_file:
        points = points.path if isinstance(points, PointTable) else points
        if not isinstance(points, str | PathLike):
            raise InputError(
                f"The regions are in {options.region_file}, beside the table's file, and these "
                "points have no file. Give their path, or give the region itself."
            )
        region = region_path(points, options.region_file)
    if isinstance(region, str | PathLike):
        protect([Path(region)])
        return read_region(region, unit, options.region_pixel_size)
    if region is None or isinstance(region, Region):
        return region
    if isinstance(region, np.ndarray):  # corners come in twos, so a wider array holds labels
        is_wide = region.ndim > 1 and region.shape[-1] > 3
        if region.dtype == bool or (region.dtype.kind in "iu" and is_wide):
            return Region.from_mask(region)
    listed = list(region) if np.iterable(region) else [region]
    one_polygon = bool(listed) and np.ndim(listed[0]) < 2
    return Region.from_polygons([listed] if one_polygon else listed)


class Selection(NamedTuple):
    points: PointTable
    kept: np.ndarray
    """Whether each row takes part."""
    trusted: np.ndarray
    """Whether it is finite and passes the filters, inside the region or not."""
    invalid: int
    filtered: int
    region: Region | None
    region_ids: np.ndarray | None
    """For each row, its area of the region or 0."""
    region_sizes: np.ndarray


def select_rows(
    points: PointTable, options: PointOptions, region: Region | None
) -> tuple[Selection, Items]:
    """Which rows take part, and those rows as items."""
    items, trusted = all_rows(points, options)
    valid = int(np.count_nonzero(trusted))
    for name, (low, high) in (options.filters or {}).items():
        values = numbers_in(points, name)
        trusted &= (low is None or values >= low) & (high is None or values <= high)
    filtered = valid - int(np.count_nonzero(trusted))
    kept, ids, sizes = trusted, None, np.empty(0)
    if region is not None:
        ids, sizes = region_ids(region, points.coordinates), region_sizes(region)
        kept = trusted & (ids > 0)
        items = replace(items, regions=np.searchsorted(region.ids, ids))
    rows = Selection(points, kept, trusted, len(points) - valid, filtered, region, ids, sizes)
    return rows, items if kept.all() else items.take(kept)


class Merging(NamedTuple):
    options: PointOptions
    """With blinking decided."""
    molecules: Molecules | None = None
    """Of the rows that take part. If rows are kept as they are, chance moves these whole."""
    traces: bool = False
    """Whether the table's tracks are the traces of single molecules, as MINFLUX gives them."""

    @property
    def merged(self) -> Molecules | None:
        return self.molecules if self.options.blinking == "merge" else None

    @property
    def blur(self) -> float:
        """The distance within which two items could be parts of one molecule."""
        return (self.merged.distance or 0.0) / 2 if self.merged else 0.0


def merge_rows(
    rows: Selection, items: Items, options: PointOptions, *, needed: bool
) -> tuple[Merging, Items]:
    """Molecules or tracks in place of rows. Unless `needed`, kept rows are not looked into."""
    points = rows.points
    traces = items.bodies is not None and are_traces(
        items.positions, items.frames, items.bodies, points.columns.get("track", "")
    )
    tracked = items.bodies is not None and not traces
    if options.blink_distance is not None or options.dark_time is not None:
        options = options.filled(blinking="merge")
    if tracked and items.frames is not None:
        refuse_two_places(points.take(rows.kept))
        items = add_stays(items)
    if not len(items) or (items.frames is None and not traces):
        return Merging(options), items
    could_blink = not tracked and options.time != "frame" and len(points.axes) <= _MOST_AXES
    if not could_blink or options.time != "pool":
        options = options.filled(blinking="keep")
    if options.blinking == "keep" and not (could_blink and needed):
        return Merging(options, None, traces), items

    molecules = _merge_by_channel(rows, items, options, traces)
    if molecules is None and options.blinking == "merge":
        raise InputError(
            "The frames show no blinking from which to judge how to merge it. Give "
            "blink_distance, or keep every row (blinking='keep')."
        )
    if molecules is None:
        return Merging(options.filled(blinking="keep"), None, traces), items
    if options.blinking == "keep":
        return Merging(options, molecules, traces), replace(items, bodies=molecules.of_row + 1)
    if tracked:
        raise InputError(
            "The rows belong to tracks, which move, so they have no blinks to merge. Keep every "
            "row (blinking='keep'), or use no track column (tracks='')."
        )
    options = options.replace(blinking="merge")
    if points.channels is None:  # else each has values of its own, which a rerun finds again
        options = options.filled(blink_distance=molecules.distance, dark_time=molecules.dark_time)
    return Merging(options, molecules, traces), items.merged(molecules.of_row, molecules.positions)


def map_rows_to_items(rows: Selection, merging: Merging) -> np.ndarray:
    """For each row of the table its item, or -1."""
    own = merging.merged.of_row if merging.merged else np.arange(np.count_nonzero(rows.kept))
    if len(own) == len(rows.kept):
        return own
    item_of = np.full(len(rows.kept), -1)
    item_of[rows.kept] = own
    return item_of


def _merge_by_channel(
    rows: Selection, items: Items, options: PointOptions, traces: bool
) -> Molecules | None:
    """A molecule has one colour, even where the channels are pooled."""
    points = rows.points
    precision = None if points.precision is None else points.precision[rows.kept].astype(float)
    frames = items.bodies if items.frames is None else items.frames  # traces follow one another
    if frames is None:
        return None

    def among(own: np.ndarray | slice) -> Molecules | None:
        errors = None if precision is None else precision[own]
        ids = items.bodies[own] if traces and items.bodies is not None else None
        positions = items.positions[own]
        return find_molecules(positions, frames[own], options, precision=errors, traces=ids)

    if points.channels is None:
        return among(slice(None))
    codes, names = pd.factorize(points.channels[rows.kept], sort=True, use_na_sentinel=False)
    of_row, shifts = np.empty(len(items), np.int64), np.zeros_like(items.positions)
    found, histories = [], []
    positions: list[np.ndarray] = []
    for code in range(len(names)):
        own = np.flatnonzero(codes == code)
        with stage("Merging blinks", code / len(names), (code + 1) / len(names)):
            part = among(own)
        found += [part] if part else []
        numbers = part.of_row if part else np.arange(len(own))
        of_row[own] = np.where(numbers < 0, -1, numbers + sum(map(len, positions)))
        shifts[own] = part.shifts if part and part.drift else 0
        positions.append(part.positions if part else items.positions[own])
        histories.append(part.histories if part else pd.DataFrame({"rows": np.ones(len(own), int)}))
    if not found:
        return None
    distance = max(part.distance or 0.0 for part in found) or None
    beads, drift = max(part.beads for part in found), max(part.drift for part in found)
    table, moved = pd.concat(histories, ignore_index=True), shifts if drift else None
    return Molecules(of_row, np.vstack(positions), distance, None, beads, drift, moved, table)


@dataclass(frozen=True, eq=False)
class Chosen:
    """The method with its parameters, and the lengths that go with it."""

    method: Method
    radius: float
    """What a neighbourhood reaches; for a Gaussian kernel that is more than its bandwidth."""
    xy_radius: float
    """The length that `z_radius`, the time window and the feature scales each match."""
    nothing_to_find: bool
    diameter: float | None = None
    stable_diameters: tuple[float, ...] = ()
    least_count: float = 0.0
    """If there is nothing to find, what chance rarely puts within the radius."""


@dataclass(frozen=True, kw_only=True, eq=False)
class PointJob(Chosen):
    """The items to cluster, and the parameters to do it with."""

    rows: Selection
    merging: Merging
    items: Items
    item_of: np.ndarray
    """For each row its item, or -1."""
    groups: list[np.ndarray | slice]
    window: StudyWindow
    options: PointOptions
    settings: Settings
    notes: tuple[str, ...]

    def vectors(self) -> np.ndarray:
        return self.items.vectors(self.xy_radius, self.options.z_radius)

    def completed(self, used: Method) -> "PointJob":
        """The job with the lengths and counts that the method chose only as it ran."""
        sizes = {d.name: getattr(used, d.name) for d in used.declarations() if d.quantity}
        resolved = self.settings.resolved | sizes
        settings = self.settings.model_copy(update={"resolved": resolved})
        return replace(self, method=self.method.filled(**sizes), settings=settings)
