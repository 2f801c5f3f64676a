"""The method's parameters: chosen where a call left them open, or carried to other densities."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from napari_density.methods import method_named
from napari_density.methods.base import Method
from napari_density.methods.scale import ANY_SCALE
from napari_density.model.errors import InputError
from napari_density.model.point_options import PointOptions
from napari_density.model.point_table import PointTable
from napari_density.model.settings import Settings
from napari_density.points.choice.scale import ChosenScale, choose_for_tracks, choose_scale
from napari_density.points.choice.views import Field
from napari_density.points.clustering.job import Merging
from napari_density.points.items import Items
from napari_density.points.stays import TrackedItems
from napari_density.points.window import StudyWindow, find_window
from napari_density.running.plan import Plan, counts_for_share

_BANDWIDTH = 0.4  # diameters
_WORTH_A_NOTE = 1.25  # times as many rows, or as few


class Chosen(NamedTuple):
    method: Method
    radius: float
    xy_radius: float
    nothing_to_find: bool
    diameter: float | None = None
    stable_diameters: tuple[float, ...] = ()
    least_count: float = 0.0


def choose(
    items: Items,
    groups: list[Any],
    window: StudyWindow,
    method: Method,
    merging: Merging,
    cell_scale: float | None,
) -> Chosen:
    """The method with its unset parameters filled in, and the lengths that go with it."""
    options, per_radius = merging.options, method.radius_share
    xy_radius = method.own_radius if method.radius_parameter else options.xy_radius
    if not len(items):
        return Chosen(method, (xy_radius or 1.0) / per_radius, xy_radius or 1.0, True)
    unset = _is_unset(method)
    complete = method.is_complete and not unset
    if complete and xy_radius:
        filled = method.at_scale(ANY_SCALE)
        return Chosen(filled, xy_radius / per_radius, xy_radius, False, options.diameter)
    if options.diameter and per_radius < 1:  # a kernel under which a ring has one peak
        xy_radius = xy_radius or _BANDWIDTH * options.diameter
    count = method.own_count
    tried = method if unset else None
    choose_on = partial(
        _choose_scale, items, groups, window, merging, cell_scale, count=count, method=tried
    )
    # A width is estimated only where all else is, and for clusters in space alone.
    is_free = (
        unset
        and not method.given_n_clusters
        and items.vectors(1.0, options.z_radius) is items.positions
    )
    diameter = options.diameter if is_free else options.diameter or 0.0
    choice = choose_on(items.positions, diameter, radius=xy_radius and xy_radius / per_radius)
    radius = choice.scale.radius
    xy_radius = xy_radius or radius * per_radius
    vectors = items.vectors(xy_radius, options.z_radius)
    if vectors is not items.positions and not count:
        # Time, features and a radius in z change what a neighbourhood holds.
        choice = choose_on(vectors, 0.0, radius=radius)
    if unset and method.takes_n_clusters:  # the number holds at any density, and a small k does not
        method = method.filled(n_clusters=choice.clusters)
    filled = method.at_scale(ANY_SCALE if complete else choice.scale)
    nothing = unset and not (choice.clustered or diameter)
    diameter = diameter or choice.diameter or None
    return Chosen(filled, radius, xy_radius, nothing, diameter, choice.stable, choice.scale.count)


def _choose_scale(
    items: Items,
    groups: list[Any],
    window: StudyWindow,
    merging: Merging,
    cell_scale: float | None,
    vectors: np.ndarray,
    diameter: float | None,
    **given: Any,
) -> ChosenScale:
    if isinstance(items, TrackedItems):
        by_frame = merging.options.time == "frame"
        return choose_for_tracks(items, vectors, groups, window, by_frame=by_frame, **given)
    own = window if vectors is items.positions else find_window(vectors, None)
    background = None if items.extras.size else items.background
    fields = [Field(vectors, background).take(rows) for rows in groups]
    # Frames that show no blinking, and blinks that are merged, leave none to allow for.
    may_blink = not merging.merged and (items.frames is None or items.bodies is not None)
    cell_scale = None if background is None else cell_scale
    given |= {"blur": merging.blur, "may_blink": may_blink, "cell_scale": cell_scale}
    return choose_scale(fields, own, diameter=diameter, **given)


def _is_unset(method: Method) -> bool:
    """Whether the user left every parameter to the data that can be left to it."""
    open_ = (d for d in method.declarations() if d.default is None and d.unset != "usual")
    return all(getattr(method, d.name) is None for d in open_)


def is_open(method: Method) -> bool:
    """Whether the method's radius or count is still to be chosen."""
    names = filter(None, (method.radius_parameter, method.count_parameter))
    return _is_unset(method) or any(getattr(method, name) is None for name in names)


def rescale_point_settings(settings: Settings, rows: int) -> Settings:
    """Settings whose counts mean on `rows` rows of the same field what they meant when made."""
    if not settings.sampling.rows:
        raise InputError("These settings do not say how many rows they were made on.")
    method = settings.reusing("all").restore(method_named(settings.method), settings.unit)
    counts = counts_for_share(method, rows / settings.sampling.rows)
    return settings.model_copy(
        update={
            "requested": _change_where_set(settings.requested, counts),
            "resolved": _change_where_set(settings.resolved, counts),
            "sampling": settings.sampling.model_copy(update={"rows": rows}),
        }
    )


def _change_where_set(values: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`values` with the changes, except where they are left to the data."""
    return values | {name: new for name, new in changes.items() if values.get(name) is not None}


def drop_saved_blinking(plan: Plan[PointOptions]) -> PointOptions:
    """The options, without what an earlier run measured of its own recording's blinks.

    Another recording has another precision, and merging it at the wrong one fakes clusters.
    """
    if not plan.saved or plan.saved.reuse == "all" or plan.options.blinking != "merge":
        return plan.options
    names = "blinking", "blink_distance", "dark_time"
    return plan.options.replace(**{name: None for name in names if plan.requested[name] is None})


def adapt_plan(
    plan: Plan[PointOptions], points: PointTable, rescale: bool
) -> tuple[Plan[PointOptions], tuple[str, ...]]:
    """The plan as it applies to these points, and the notes on settings that it reuses."""
    counts, notes = carry_counts_over(plan, len(points), rescale)
    adapted = replace(
        plan,
        requested=_change_where_set(plan.requested, counts),
        method=plan.method.replace(**counts),
        options=drop_saved_blinking(plan).filled(frame_interval=points.frame_interval),
    )
    return adapted, (*notes, *(plan.saved.version_notes() if plan.saved else ()))


def carry_counts_over(
    plan: Plan[PointOptions], rows: int, rescale: bool
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The counts to change if `rescale`, and a note that says so, or else offers to."""
    saved = plan.saved
    if not saved or not saved.sampling.rows or not rows or saved.method != plan.method.name:
        return {}, ()
    used = dict(plan.method)
    equivalent = counts_for_share(plan.method, rows / saved.sampling.rows)
    counts = {name: count for name, count in equivalent.items() if name in plan.inherited}
    changes = ", ".join(f"{n} {count:g} in place of {used[n]:g}" for n, count in counts.items())
    made_on = f"The settings were made on {saved.sampling.rows:,} rows, and these are {rows:,}"
    if counts and rescale:
        return counts, (f"{made_on}, so they were rescaled: {changes}.",)
    if counts and not 1 / _WORTH_A_NOTE < rows / saved.sampling.rows < _WORTH_A_NOTE:
        return {}, (
            f"{made_on}. If that comes from sampling, not from biology or a larger field, "
            f"rescale them for {changes}.",
        )
    return {}, ()
