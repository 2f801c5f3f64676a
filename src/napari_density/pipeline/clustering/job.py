"""Everything about a clustering that is settled before the method runs."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from napari_density.methods.base import Method
from napari_density.methods.scale import Scale
from napari_density.model.errors import InputError
from napari_density.model.memory import require_memory
from napari_density.model.point_options import PointOptions
from napari_density.model.point_table import PointTable
from napari_density.model.progress import stage
from napari_density.model.settings import Sampling, Settings
from napari_density.pipeline.clustering.inputs import as_point_table, as_region
from napari_density.pipeline.clustering.rescaling import carried_over, where_set
from napari_density.pipeline.plan import make_plan
from napari_density.points.blinking import Blinking, estimate_blinking, link_blinks
from napari_density.points.choice import choose_scale
from napari_density.points.items import Items, all_rows
from napari_density.points.window import Window, in_region, window_of

# Peak bytes, with some margin. A method that sees all points at once keeps a tree or graph of them.
_BYTES_A_ROW, _BYTES_A_GLOBAL_ROW, _BYTES_A_VALUE = 150, 450, 50
_UNIT_SCALE = Scale(1.0, 1.0, 1.0)
_MOST_BLINKING_AXES = 3
_ONE_LIFE = 8  # dark times, within which two parts of one molecule begin
_BLUR = 1.6  # blink distances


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
        options, molecules = _molecules(items, options, method)
    if molecules is not None and options.blinking == "merge":
        items, item_of = items.merged(molecules), np.r_[molecules, -1][item_of]
    elif molecules is not None:
        items = replace(items, bodies=molecules)
    groups = items.groups(options.time == "frame")
    with stage("Choosing parameters", 0.5, 1):
        filled, radius, lateral, clustered = _choose(items, groups, window, method, options)
    nothing_to_find = not len(items) or (_is_unset(method) and not clustered)
    if not nothing_to_find:
        method = filled
        options = options.replace(xy_radius=lateral)
    seen = None if table.frames is None else int(pd.Series(table.frames).nunique())
    return PointJob(
        points=table,
        items=items,
        item_of=item_of,
        groups=groups,
        window=window,
        method=filled,
        options=options,
        radius=radius,
        lateral=lateral,
        nothing_to_find=nothing_to_find,
        settings=plan.record(method, options, Sampling(rows=len(table), frames=seen)),
        invalid=invalid,
        notes=(*table.notes, *rescaling),
    )


def _implied(options: PointOptions) -> PointOptions:
    """Whoever says how to merge blinks wants them merged."""
    described = options.blink_distance is not None or options.dark_time is not None
    return options.filled(blinking="merge") if described else options


def _is_unset(method: Method) -> bool:
    """Whether the user left every parameter to the data that can be left to it."""
    return all(getattr(method, d.name) is None for d in method.declarations() if d.default is None)


def _is_open(method: Method) -> bool:
    """Whether the method's radius or count is still to be chosen."""
    names = filter(None, (method.radius_parameter, method.count_parameter))
    return _is_unset(method) or any(getattr(method, name) is None for name in names)


def _molecules(
    items: Items, options: PointOptions, method: Method
) -> tuple[PointOptions, np.ndarray | None]:
    """The options with blinking decided, and each item's molecule if anything needs it."""
    if items.frames is None or not len(items):
        return options, None
    could_blink = items.bodies is None and options.time != "frame"
    could_blink &= items.positions.shape[1] <= _MOST_BLINKING_AXES
    if not could_blink or not _is_open(method) or options.time != "pool":
        options = options.filled(blinking="keep")
    needed = options.chance_test or _is_open(method)
    if options.blinking == "keep" and not (could_blink and needed):
        return options, None
    distance, dark_time = options.blink_distance, options.dark_time
    if distance is None or dark_time is None:
        estimate = estimate_blinking(items.positions, items.frames)
        if estimate is None and options.blinking == "merge" and distance is None:
            raise InputError(
                "The frames show no blinking from which to judge how to merge it. Give "
                "blink_distance and dark_time, or keep every row (blinking='keep')."
            )
        if estimate is None and options.blinking != "merge":
            return options.filled(blinking="keep"), None
        distance = distance or (estimate.distance if estimate else 0.0)
        dark_time = dark_time if dark_time is not None else estimate.dark_time if estimate else 0
    molecules = np.empty(len(items), np.int64)
    found = 0
    for rows in items.groups(by_frame=False):
        own = link_blinks(items.positions[rows], items.frames[rows], Blinking(distance, dark_time))
        molecules[rows], found = own + found, found + int(own.max()) + 1
    options = options.filled(blinking="merge")
    if options.blinking == "merge":
        options = options.replace(blink_distance=distance, dark_time=dark_time)
    return options, molecules


def _choose(
    items: Items, groups: list[Any], window: Window, method: Method, options: PointOptions
) -> tuple[Method, float, float, bool]:
    """The method filled in, its radius and lateral length, and whether there are clusters."""
    per_radius = method.radius_share
    lateral = method.own_radius if method.radius_parameter else options.xy_radius
    if (lateral and method.at_scale(_UNIT_SCALE) == method) or not len(items):
        return method, (lateral or 1.0) / per_radius, lateral or 1.0, True
    count = method.own_count
    fields = [items.positions[rows] for rows in groups]
    free = method if _is_unset(method) else None
    given = lateral and lateral / per_radius
    # A molecule that merging left in two parts lies close to itself.
    blur = _BLUR * (options.blink_distance or 0.0) * (options.blinking == "merge")
    # Frames that show no blinking, and blinks that are merged, leave none to allow for.
    may_blink = items.frames is None or items.bodies is not None
    choose = partial(choose_scale, count=count, may_blink=may_blink, method=free)
    choice = choose(fields, window, radius=given, blur=blur)
    if blur and not choice.clustered and _has_tight_clusters(items, window, options):
        blur = 0.0
        choice = choose(fields, window, radius=given)
    radius = choice.scale.radius
    lateral = lateral or radius * per_radius
    vectors = items.vectors(lateral, options.z_radius)
    if vectors is not items.positions and not count:
        # Time, features and a radius in z change what a neighbourhood holds.
        fields = [vectors[rows] for rows in groups]
        choice = choose(fields, window_of(vectors, None), radius=radius, blur=blur)
    return method.at_scale(choice.scale), radius, lateral, choice.clustered


def _has_tight_clusters(molecules: Items, window: Window, options: PointOptions) -> bool:
    """Whether close molecules are too many even if those that could be one count as one."""
    assert molecules.frames is not None and options.blink_distance
    life = _ONE_LIFE * ((options.dark_time or 0) + 1)
    generous = Blinking(_BLUR * options.blink_distance, life)
    whole = molecules.merged(link_blinks(molecules.positions, molecules.frames, generous))
    return choose_scale([whole.positions[rows] for rows in whole.groups(False)], window).clustered
