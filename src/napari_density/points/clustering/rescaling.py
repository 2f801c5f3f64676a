"""Carrying counts over to points that were sampled more or less densely."""

from dataclasses import replace
from typing import Any

from napari_density.methods import method_named
from napari_density.model.errors import InputError
from napari_density.model.point_options import PointOptions
from napari_density.model.point_table import PointTable
from napari_density.model.settings import Settings
from napari_density.running.plan import Plan, counts_for_share

_WORTH_A_NOTE = 1.25  # times as many rows, or as few


def rescaled_point_settings(settings: Settings, rows: int) -> Settings:
    """Settings whose counts mean on `rows` rows of the same field what they meant when made."""
    if not settings.sampling.rows:
        raise InputError("These settings do not say how many rows they were made on.")
    method = settings.reusing("all").restore(method_named(settings.method), settings.unit)
    counts = counts_for_share(method, rows / settings.sampling.rows)
    return settings.model_copy(
        update={
            "requested": _where_set(settings.requested, counts),
            "resolved": _where_set(settings.resolved, counts),
            "sampling": settings.sampling.model_copy(update={"rows": rows}),
        }
    )


def _where_set(values: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`values` with the changes, except where they are left to the data."""
    return values | {name: new for name, new in changes.items() if values.get(name) is not None}


def with_own_blinking(plan: Plan[PointOptions]) -> PointOptions:
    """The options, without what an earlier run measured of its own recording's blinks.

    Another recording has another precision, and merging it at the wrong one fakes clusters.
    """
    if not plan.saved or plan.saved.reuse == "all" or plan.options.blinking != "merge":
        return plan.options
    names = "blinking", "blink_distance", "dark_time"
    return plan.options.replace(**{name: None for name in names if plan.requested[name] is None})


def adapted_plan(
    plan: Plan[PointOptions], points: PointTable, rescale: bool
) -> tuple[Plan[PointOptions], tuple[str, ...]]:
    """The plan as it applies to these points, and the notes on settings that it reuses."""
    counts, notes = carried_over(plan, len(points), rescale)
    adapted = replace(
        plan,
        requested=_where_set(plan.requested, counts),
        method=plan.method.replace(**counts),
        options=with_own_blinking(plan).filled(frame_interval=points.frame_interval),
    )
    return adapted, (*notes, *(plan.saved.version_notes() if plan.saved else ()))


def carried_over(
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
