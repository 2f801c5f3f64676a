"""Carrying counts over to points that were sampled more or less densely."""

from typing import Any

from napari_density.methods import method_named
from napari_density.model.errors import InputError
from napari_density.model.point_options import PointOptions
from napari_density.model.settings import Settings
from napari_density.pipeline.plan import Plan

_WORTH_A_NOTE = 1.25  # times as many rows, or as few


def rescaled_point_settings(settings: Settings, rows: int) -> Settings:
    """Settings whose counts mean on `rows` rows of the same field what they meant when made."""
    if not settings.sampling.rows:
        raise InputError("These settings do not say how many rows they were made on.")

    def rescaled(values: dict[str, Any]) -> dict[str, Any]:
        return values | _equivalent_counts(settings, values, rows)

    return settings.model_copy(
        update={
            "requested": rescaled(settings.requested),
            "resolved": rescaled(settings.resolved),
            "sampling": settings.sampling.model_copy(update={"rows": rows}),
        }
    )


def _equivalent_counts(saved: Settings, values: dict[str, Any], rows: int) -> dict[str, Any]:
    """A neighbourhood always holds its centre, so only the rest of a count follows the sampling."""
    ratio = rows / (saved.sampling.rows or rows)
    counts = {}
    for declared in method_named(saved.method).declarations():
        if declared.quantity == "count" and (count := values.get(declared.name)):
            equivalent = max(1 + (count - 1) * ratio, declared.minimum or 1)
            counts[declared.name] = round(equivalent) if count % 1 == 0 else equivalent
    return counts


def carried_over(
    plan: Plan[PointOptions], rows: int, rescale: bool
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The counts to change if `rescale`, and a note that says so, or else offers to."""
    saved = plan.saved
    if not saved or not saved.sampling.rows or not rows or saved.method != plan.method.name:
        return {}, ()
    used = {name: value for name, value in plan.method if name in plan.inherited}
    counts = {n: c for n, c in _equivalent_counts(saved, used, rows).items() if c != used[n]}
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
