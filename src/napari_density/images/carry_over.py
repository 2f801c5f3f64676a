"""What is left of saved settings on another image, or beside other arguments."""

from dataclasses import replace
from typing import Any

import numpy as np

from napari_density.images.inputs import channel_number
from napari_density.images.targets import TARGETS
from napari_density.methods import method_named
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions
from napari_density.model.picture import Picture
from napari_density.model.settings import Sampling, Settings
from napari_density.model.units import conversion, format_length
from napari_density.model.whole_files import FilePath
from napari_density.running.plan import Plan, counts_for_spacing, load_settings, make_plan

_MOST_SHIFTED = 12  # channels; in more, no two pixels share a path, and mean shift is slow
_SAME_SPACING = 1e-3  # files round their pixel sizes differently

ImagePlan = Plan[ImageOptions]
Notes = tuple[str, ...]


def plan_image(
    image: Picture,
    method: Method | str | None,
    given: dict[str, Any],
    settings: Settings | FilePath | None,
) -> tuple[ImagePlan, Notes]:
    """A call's arguments with what holds of saved settings, and what the user should know of it."""
    saved = None if settings is None else _restore_unit(load_settings(settings), image)
    if given.get("position") is False and image.n_channels > _MOST_SHIFTED and saved is None:
        method = method or "dbscan"
    plan = make_plan(ImageOptions, image.unit, method, given, saved)
    if saved is None:
        return plan, ()
    if TARGETS[plan.options.find].finds_objects:  # only a user chooses a plain threshold
        plan = plan.drop_estimates({"threshold"})
    if plan.options.find == "pixels":  # these follow the number of pixels
        counts = {d.name for d in plan.method.declarations() if d.quantity == "count"}
        plan = plan.drop_estimates({"n_clusters"} if plan.options.position else counts)
    if "threshold" not in plan.inherited:
        plan = replace(plan, requested=plan.requested | {"threshold_is_share": False})
        plan = plan.drop_estimates({"threshold_is_share"})
    changes = plan.find_changes()
    for name in changes & {"channel", "nuclei"}:
        if not _is_other_channel(getattr(plan.options, name), saved.requested.get(name), image):
            changes.remove(name)
    plan = plan.drop_outdated(changes)
    is_alone = image.n_channels == 1 and plan.options.spots not in image.channel_names
    if is_alone and "channel" in plan.inherited:  # such as a channel split off
        plan = replace(plan, options=plan.options.replace(channel=None))
    plan, notes = _rescale(plan, saved, image)
    return plan, (*saved.version_notes(), *notes)


def calibrate_settings(saved: Settings, unit: str, factor: float) -> Settings:
    """Settings that name no unit, given that each of their lengths is `factor` times `unit`."""
    declared = *ImageOptions.declarations(), *method_named(saved.method).declarations()
    lengths = {each.name for each in declared if each.quantity == "length"}

    def scaled(values: dict[str, Any]) -> dict[str, Any]:
        return values | {name: values[name] * factor for name in lengths if values.get(name)}

    spacing = saved.sampling.spacing and tuple(size * factor for size in saved.sampling.spacing)
    update = {"requested": scaled(saved.requested), "resolved": scaled(saved.resolved)}
    return saved.model_copy(update=update | {"unit": unit, "sampling": Sampling(spacing=spacing)})


def _restore_unit(saved: Settings, image: Picture) -> Settings:
    """napari drops a layer's unit as it splits channels. The very same pixel size gives it back."""
    sizes = saved.sampling.spacing or ()
    lost = not saved.unit and set(sizes) != {1} and _same_pixels(sizes, image.long_spacing)
    return calibrate_settings(saved, image.unit, 1) if image.unit and lost else saved


def _same_pixels(old: tuple[float, ...], new: tuple[float, ...]) -> bool:
    return len(old) == len(new) and np.allclose(old, new, _SAME_SPACING, 0)


def _is_other_channel(channel: int | str, saved: int | str | None, image: Picture) -> bool:
    """A saved name that the image lacks, such as a layer's, is taken to stand for `channel`."""
    number = channel_number(channel, image)
    try:
        return channel_number(saved, image) != number
    except InputError:
        return False


def _rescale(plan: ImagePlan, saved: Settings, image: Picture) -> tuple[ImagePlan, Notes]:
    """On other pixels, lengths keep their physical size and counts of pixels follow."""
    keeps_lengths = any(
        declared.name in plan.inherited and getattr(parameters, declared.name)
        for parameters in (plan.options, plan.method)
        for declared in parameters.declarations()
        if declared.quantity == "length"
    )
    if not saved.sampling.spacing or not keeps_lengths:
        return plan, ()
    old = tuple(size * conversion(saved.unit, plan.unit) for size in saved.sampling.spacing)
    new = image.long_spacing
    if _same_pixels(old, new):
        return plan, ()
    counts = counts_for_spacing(plan.method, old, new, plan.options.find == "pixels")
    typed = {n: count for n, count in counts.items() if n in plan.inherited and plan.requested[n]}
    plan = replace(plan, requested=plan.requested | typed).drop_estimates(dict(plan.method))
    return plan, (
        f"The settings were made on pixels of {_size(old, plan.unit)}, and are rescaled to pixels "
        f"of {_size(new, plan.unit)}.",
    )


def _size(spacing: tuple[float, ...], unit: str | None) -> str:
    *others, last = spacing
    return " × ".join([*(format_length(size, None) for size in others), format_length(last, unit)])
