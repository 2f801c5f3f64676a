"""Everything about a clustering that is settled before the method runs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from napari_density.methods.base import Method
from napari_density.model.memory import require_memory
from napari_density.model.point_options import PointOptions
from napari_density.model.point_table import PointTable
from napari_density.model.progress import stage
from napari_density.model.settings import Sampling, Settings
from napari_density.pipeline.clustering.choosing import choose, find_molecules
from napari_density.pipeline.clustering.inputs import as_point_table, as_region
from napari_density.pipeline.clustering.rescaling import carried_over, where_set
from napari_density.pipeline.plan import make_plan
from napari_density.points.items import Items, all_rows
from napari_density.points.stays import with_stays
from napari_density.points.window import Window, in_region, window_of

# Peak bytes, with some margin. A method that sees all points at once keeps a tree or graph of them.
_BYTES_A_ROW, _BYTES_A_GLOBAL_ROW, _BYTES_A_VALUE = 150, 450, 50


@dataclass(frozen=True, kw_only=True, eq=False)
class PointJob:
    """The items to cluster, and the parameters to do it with."""

    points: PointTable
    items: Items
    item_of: np.ndarray
    """For each row its item, or -1."""
    groups: list[Any]
    window: Window
    method: Method
    options: PointOptions
    radius: float
    """What a neighbourhood reaches; for a Gaussian kernel that is more than its bandwidth."""
    lateral: float
    """The length that `z_radius`, the time window and the feature scales each match."""
    nothing_to_find: bool
    settings: Settings
    invalid: int
    notes: tuple[str, ...]

    def vectors(self) -> np.ndarray:
        return self.items.vectors(self.lateral, self.options.z_radius)

    def completed(self, used: Method) -> "PointJob":
        """The job with the lengths and counts that the method chose only as it ran."""
        sizes = {d.name: getattr(used, d.name) for d in used.declarations() if d.quantity}
        resolved = self.settings.resolved | sizes
        settings = self.settings.model_copy(update={"resolved": resolved})
        return replace(self, method=self.method.filled(**sizes), settings=settings)


def prepare(
    points: Any,
    method: Method | str | None = None,
    *,
    frames: Any = None,
    unit: str | None = None,
    tracks: Any = None,
    channels: Any = None,
    region: Any = None,
    settings: Any = None,
    rescale: bool = False,
    **given: Any,
) -> PointJob:
    """Read and check the arguments of `cluster`, and choose what they leave open."""
    with stage("Reading points", 0, 0.3):
        table = as_point_table(points, frames=frames, tracks=tracks, channels=channels, unit=unit)
    plan = make_plan(PointOptions, table.unit, method, given, settings)
    counts, rescaling = carried_over(plan, len(table), rescale)
    method, options = plan.method.replace(**counts), _implied(plan.options)
    plan = replace(plan, requested=where_set(plan.requested, counts))
    options = options.filled(frame_interval=table.frame_interval)
    row_bytes = _BYTES_A_GLOBAL_ROW if method.is_global else _BYTES_A_ROW
    require_memory(
        len(table) * (row_bytes + _BYTES_A_VALUE * len(table.axes)),
        f"Clustering {len(table):,} points",
        "Cluster a part of them, or use a machine with more memory.",
    )
    region = as_region(region)
    items, usable = all_rows(table, options)
    invalid = len(table) - int(np.count_nonzero(usable))
    if region is not None:
        usable[usable] = in_region(region, table.coordinates[usable])
    item_of = np.where(usable, np.cumsum(usable) - 1, -1)
    items = items if usable.all() else items.take(usable)
    window = window_of(items.positions, region)

    with stage("Looking for blinking", 0.3, 0.5):
        options, molecules = find_molecules(items, options, method)
    if molecules is not None and options.blinking == "merge":
        items, item_of = items.merged(molecules), np.r_[molecules, -1][item_of]
    elif molecules is not None:
        items = replace(items, bodies=molecules)
    if table.tracks is not None and table.frames is not None:
        items = with_stays(items)
    groups = items.groups(options.time == "frame")
    with stage("Choosing parameters", 0.5, 1):
        chosen = choose(items, groups, window, method, options)
    if not chosen.nothing_to_find:
        method, options = chosen.method, options.replace(xy_radius=chosen.lateral)
    seen = None if table.frames is None else int(pd.Series(table.frames).nunique())
    return PointJob(
        points=table,
        items=items,
        item_of=item_of,
        groups=groups,
        window=window,
        options=options,
        settings=plan.record(method, options, Sampling(rows=len(table), frames=seen)),
        invalid=invalid,
        notes=(*table.notes, *rescaling),
        **chosen._asdict(),
    )


def _implied(options: PointOptions) -> PointOptions:
    """Whoever says how to merge blinks wants them merged."""
    described = options.blink_distance is not None or options.dark_time is not None
    return options.filled(blinking="merge") if described else options
