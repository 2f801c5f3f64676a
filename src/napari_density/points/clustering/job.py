"""What is settled before the method runs, such as whether rows are merged into molecules."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.point_options import PointOptions
from napari_density.model.progress import stage
from napari_density.model.settings import Settings
from napari_density.points.clustering.inputs import Selection
from napari_density.points.items import Items
from napari_density.points.molecules.grouping import Molecules, find_molecules
from napari_density.points.stays import add_stays
from napari_density.points.tracks import are_traces, refuse_two_places
from napari_density.points.window import StudyWindow

_MOST_AXES = 3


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
        return find_molecules(
            items.positions[own],
            frames[own],
            options,
            precision=None if precision is None else precision[own],
            traces=items.bodies[own] if traces and items.bodies is not None else None,
        )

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


@dataclass(frozen=True, kw_only=True, eq=False)
class PointJob:
    """The items to cluster, and the parameters to do it with."""

    rows: Selection
    merging: Merging
    items: Items
    item_of: np.ndarray
    """For each row its item, or -1."""
    groups: list[np.ndarray | slice]
    window: StudyWindow
    method: Method
    options: PointOptions
    radius: float
    """What a neighbourhood reaches; for a Gaussian kernel that is more than its bandwidth."""
    xy_radius: float
    """The length that `z_radius`, the time window and the feature scales each match."""
    nothing_to_find: bool
    diameter: float | None
    stable_diameters: tuple[float, ...]
    least_count: float
    """If there is nothing to find, what chance rarely puts within the radius."""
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
