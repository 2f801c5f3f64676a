"""From the arguments of `segment` and saved settings to all that is settled before a label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from napari_density.images import inputs
from napari_density.images.sample import Sample, data_extent
from napari_density.images.targets import TARGET_OPTIONS, TARGETS, Target
from napari_density.images.targets.base import Estimate
from napari_density.methods import method_named
from napari_density.methods.base import Method
from napari_density.methods.dbscan import DBSCAN
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions
from napari_density.model.image_result import UNSURE, LabelsLike
from napari_density.model.memory import require_memory
from napari_density.model.picture import (
    ImageLike,
    Picture,
    Spacing,
    Window,
    middle_window,
    nuclear_channel,
)
from napari_density.model.progress import stage
from napari_density.model.settings import Sampling, Settings
from napari_density.model.units import conversion, format_length
from napari_density.model.whole_files import FilePath
from napari_density.running.plan import (
    Plan,
    counts_for_spacing,
    describe_parameters,
    load_settings,
    make_plan,
)

_MOST_SHIFTED = 12  # channels; in more, no two pixels share a path, and mean shift is slow
_UNSURE = 0.6  # a lower clarity is that of an empty well, or of a result that is often wrong
_JUDGED = 64, 192, 192  # the voxels from which the z step is taken
_USUAL_STEP = 2.5  # at which that is tried; it sways the answer little
_THICK = 1.3  # pixels from plane to plane; a smaller estimate may be chance
_CELLS_INSTEAD = 'The image shows whole cells and no nuclei, so it was run with find="cells".'
_Z_STEP = (
    "The stack has no voxel size. To find its objects, the planes were taken to be {} pixels "
    "apart, which makes those round. Give the spacing to measure in it too."
)
_SAME_SPACING = 1e-3  # files round their pixel sizes differently

ImagePlan = Plan[ImageOptions]
Notes = tuple[str, ...]

_LEAST_DIAMETER = 0.05  # pixels
_LEVELS = [d.name for d in ImageOptions.declarations(hidden=True) if d.quantity == "level"]

LOCAL_WORK = "find objects by mean shift or DBSCAN, or pixels by DBSCAN."
_BYTES_PER_PIXEL, _BYTES_PER_SAMPLE, _BYTES_FOR_SEARCH, _BYTES_FOR_ROWS = 60, 24, 200, 600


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
    target = TARGETS[plan.options.find]
    if target.finds_objects:  # only a user chooses a plain threshold
        plan = plan.drop_estimates({"threshold"})
    if target.labels_rows:  # these follow the number of pixels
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
    number = inputs.channel_number(channel, image)
    try:
        return inputs.channel_number(saved, image) != number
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
    counts = counts_for_spacing(plan.method, old, new, TARGETS[plan.options.find].labels_rows)
    typed = {n: count for n, count in counts.items() if n in plan.inherited and plan.requested[n]}
    plan = replace(plan, requested=plan.requested | typed).drop_estimates(dict(plan.method))
    return plan, (
        f"The settings were made on pixels of {_size(old, plan.unit)}, and are rescaled to pixels "
        f"of {_size(new, plan.unit)}.",
    )


def _size(spacing: tuple[float, ...], unit: str | None) -> str:
    *others, last = spacing
    return " × ".join([*(format_length(size, None) for size in others), format_length(last, unit)])


@dataclass(frozen=True)
class ImageJob:
    """An image, and the method and options for it. The frames of a time-lapse share all but the
    intensity levels of objects, which `options` then leaves unset."""

    image: Picture
    mask: Picture | None
    extent: Window
    """The box that holds the data. For a crop it is that of the whole image, and so reaches out."""
    plan: Plan[ImageOptions]
    method: Method
    options: ImageOptions
    notes: tuple[str, ...]

    @property
    def target(self) -> Target:
        return TARGETS[self.options.find]

    @property
    def chosen(self) -> str:
        """The main option and the method's parameters, in words."""
        diameter, unit = self.options.diameter, self.image.unit or "px"
        sized = f"diameter {format_length(diameter, unit)}" if diameter else ""
        if self.target.labels_rows:
            sized = f"colour radius {self.options.colour_radius:g}"
        return ", ".join(filter(None, [sized, describe_parameters(self.method, unit)]))

    def options_for(self, frame: int) -> ImageOptions:
        """The options with the levels of one frame."""
        if not 0 <= frame < self.image.n_frames:
            raise InputError(f"The frames run from 0 to {self.image.n_frames - 1}, not {frame}.")
        if self.image.n_frames == 1 or not self.options.diameter or self.target.labels_rows:
            return self.options
        sample = Sample(self.image, self.mask, [frame], self.extent)
        return self.target.estimate(sample.stretch(self.options.plane_step), self.options).options

    def settings(self, options: ImageOptions | None = None) -> Settings:
        sampling = Sampling(spacing=self.image.long_spacing)
        return self.plan.record(self.method, options or self.options, sampling)


def prepare(
    image: ImageLike,
    method: Method | str | None = None,
    *,
    axes: str | None = None,
    spacing: Spacing = None,
    unit: str | None = None,
    mask: LabelsLike | None = None,
    settings: Settings | FilePath | None = None,
    extent: Window | None = None,
    whole: bool = False,
    **given: Any,
) -> ImageJob:
    """Check the arguments, combine them with saved settings, and estimate what is left.

    `whole` says that all of the image will be labelled, so that too large a one is refused at once.
    """
    axes = axes or inputs.guess_movie_axes(image, given | {"settings": settings})
    is_described = axes or spacing is not None or isinstance(image, Picture)
    image = inputs.load_image(image, axes, spacing, unit)
    inputs.require_time(image, given)
    region = inputs.lay_mask(mask, image)
    plan, notes = plan_image(image, method, given, settings)
    if by_name := _nuclear_choice(image, plan):
        plan, _ = plan_image(image, method, given | by_name, settings)
        notes += (f"The nuclei were taken from the channel {next(iter(by_name.values()))}.",)
    target = TARGETS[plan.options.find]
    if given.get("nuclei") is not None and "nuclei" not in target.own_options:
        raise InputError('Only whole cells have a channel of nuclei. Add find="cells".')
    _check_diameters(plan.options, image)
    notes += _note_unheeded(given, plan.options, target)
    if not (is_described or image.unit) and (planes := image.shape_zyx[0]) > 1:
        notes += (f"The {planes} planes were taken for depth. Name the axes if that is wrong.",)
    is_unscaled = spacing is None and not image.unit and set(image.spacing_zyx) == {1}
    has_plane_step = is_unscaled and min(image.shape_zyx) > 1 and "plane_step" in target.own_options
    channel = inputs.channel_number(plan.options.channel, image)
    nuclei = inputs.channel_number(plan.options.nuclei, image)
    options = plan.options.replace(
        channel=channel,
        nuclei=nuclei if "nuclei" in target.own_options else None,
        plane_step=plan.options.plane_step if has_plane_step else None,
    )
    pooled = image.n_channels - (options.nuclei is not None)
    is_pooled = plan.options.channel is None and "C" in image.axes and pooled > 1
    if is_pooled and not (options.lesson or target.labels_rows):
        notes += (f"The {pooled} channels were used together; choose one to use it alone.",)

    method = plan.method.replace(**plan.method.on_pixels)
    if whole and (reason := target.why_whole(options, method)):
        require_whole_frame(image, target, method, f"{reason} Crop the image, or {LOCAL_WORK}")

    with stage("Estimating sizes and levels", 0.0, 0.25):
        everything = tuple(slice(0, length) for length in image.shape_zyx)
        own_extent = everything if target.labels_rows else data_extent(image)
        sample = Sample(image, region, range(image.n_frames), own_extent)
        found, remarks, clarity = _estimate(sample, options, has_plane_step)
        if clarity < _UNSURE and image.n_frames == 1 and plan.saved and plan.saved.reuse == "sizes":
            frozen = plan_image(image, plan.method, given, plan.saved.reusing("all"))[0].options
            if frozen.contrast and frozen.contrast != found.contrast:
                found = found.replace(**{name: getattr(frozen, name) for name in _LEVELS})
                remarks += ("No clear objects gave intensity levels, so the saved ones were used.",)
        remarks += (UNSURE,) * (0 < clarity < _UNSURE)
        # Saved settings go on finding what this run found.
        plan = replace(plan, requested=plan.requested | {"find": found.find})
        if found.diameter:
            found, method = TARGETS[found.find].choose(
                sample.stretch(found.plane_step), found, method
            )
    if image.n_frames > 1 and not target.labels_rows:
        found = found.replace(**{name: getattr(options, name) for name in _LEVELS})
    return ImageJob(image, region, extent or own_extent, plan, method, found, notes + remarks)


def _estimate(sample: Sample, options: ImageOptions, has_plane_step: bool) -> Estimate:
    """The target's estimate, made again if it shows that another target or z step is right."""
    target = TARGETS[options.find]
    found = target.estimate(sample.stretch(options.plane_step), options)
    if found.options.find != options.find:
        options, note = options.replace(find=found.options.find), _CELLS_INSTEAD
    elif has_plane_step and not options.plane_step and target.is_ready(found.options):
        block = sample.blocks[0].cut(middle_window(sample.blocks[0].shape, _JUDGED))
        step = _find_plane_step(target.density(block.stretch(_USUAL_STEP), found.options).depth)
        if step < _THICK:
            return found._replace(options=found.options.replace(plane_step=1.0))
        options, note = options.replace(plane_step=step), _Z_STEP.format(step)
    else:
        return found
    found = _estimate(sample, options, has_plane_step)
    return found._replace(notes=(note, *found.notes))


def _find_plane_step(depth: np.ndarray) -> float:
    """The distance between planes, in pixels, at which the objects are as deep as they are wide."""
    z, y, x = (abs(np.diff(depth, axis=axis)).mean(dtype=float) + 1e-30 for axis in range(3))
    return round(float(2 * z / (y + x)), 1)


def _check_diameters(options: ImageOptions, image: Picture) -> None:
    pixel = min(image.long_spacing)
    for name in ("diameter", "nucleus_diameter", "spot_diameter"):
        if (diameter := getattr(options, name)) and diameter < _LEAST_DIAMETER * pixel:
            unit = image.unit or "px"
            raise InputError(
                f"{name} is {format_length(diameter, unit)}, far below one pixel of "
                f"{format_length(pixel, unit)}. Give it in the image's unit, or leave it unset."
            )


def _note_unheeded(given: dict[str, Any], options: ImageOptions, target: Target) -> tuple[str, ...]:
    """A note on the arguments that belong to another target."""
    of_others, default = TARGET_OPTIONS - target.own_options, ImageOptions()
    names = [n for n in given if n in of_others and given[n] not in (None, getattr(default, n))]
    return (f'find="{options.find}" takes no {" or ".join(names)}.',) if names else ()


def _nuclear_choice(image: Picture, plan: Plan[ImageOptions]) -> dict[str, str]:
    """The option that a channel named for a nuclear stain fills, where nothing says otherwise."""
    option, number = TARGETS[plan.options.find].nuclear_option, nuclear_channel(image.channel_names)
    is_open = plan.saved is None and plan.options.channel is None and plan.options.nuclei is None
    if option and is_open and number is not None and image.n_channels > 1:
        return {option: image.channel_names[number]}
    return {}


def seen_from(window: Window, extent: Window) -> Window:
    """An extent as counted from a window's first pixel."""
    pairs = zip(window, extent, strict=True)
    return tuple(slice(cut.start - own.start, cut.stop - own.start) for own, cut in pairs)


def bytes_for(image: Picture, target: Target, method: Method, shape: Sequence[int]) -> int:
    """At the peak, for a block of this shape."""
    own = _BYTES_PER_PIXEL + _BYTES_PER_SAMPLE * image.n_channels
    if target.labels_rows and not isinstance(method, DBSCAN):  # the rows are copied twice over
        return prod(shape) * (2 * own + _BYTES_FOR_ROWS)
    searches = target.finds_objects and not method.has_lattice_path
    return prod(shape) * (own + _BYTES_FOR_SEARCH * searches)


def require_whole_frame(image: Picture, target: Target, method: Method, advice: str) -> None:
    """Refuse if a frame cannot be worked on in one piece. No pixel is read."""
    needed = bytes_for(image, target, method, image.shape_zyx)
    require_memory(needed, "Working on this image whole", advice)
