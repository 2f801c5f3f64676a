"""From the arguments of `segment` to everything that is settled before the first label."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from napari_density.images.carry_over import plan_image
from napari_density.images.inputs import channel_number, lay_mask, load_image
from napari_density.images.sample import Sample, data_extent
from napari_density.images.targets import TARGET_OPTIONS, TARGETS, Target
from napari_density.methods.base import Method
from napari_density.methods.dbscan import DBSCAN
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions
from napari_density.model.image_result import LabelsLike
from napari_density.model.memory import require_memory
from napari_density.model.picture import ImageLike, Picture, Spacing, Window, nuclear_channel
from napari_density.model.progress import stage
from napari_density.model.settings import Sampling, Settings
from napari_density.model.units import format_length
from napari_density.model.whole_files import FilePath
from napari_density.running.plan import Plan, describe_parameters

_LEAST_DIAMETER = 0.05  # pixels
_LEVELS = [d.name for d in ImageOptions.declarations(hidden=True) if d.quantity == "level"]

LOCAL_WORK = "find objects by mean shift or DBSCAN, or pixels by DBSCAN."
_BYTES_PER_PIXEL, _BYTES_PER_SAMPLE, _BYTES_FOR_SEARCH, _BYTES_FOR_ROWS = 60, 24, 200, 600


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
        return self.target.estimate(sample, self.options).options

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
    is_described = axes or spacing is not None or isinstance(image, Picture)
    image = load_image(image, axes, spacing, unit)
    region = lay_mask(mask, image)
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
        notes += (
            f"The {planes} planes were taken for depth, one pixel apart. Name the axes if they are "
            "channels or time, or else give the spacing.",
        )
    channel = channel_number(plan.options.channel, image)
    nuclei = channel_number(plan.options.nuclei, image)
    options = plan.options.replace(
        channel=channel, nuclei=nuclei if "nuclei" in target.own_options else None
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
        found, remarks, is_unclear = target.estimate(sample, options)
        if is_unclear and image.n_frames == 1 and plan.saved and plan.saved.reuse == "sizes":
            frozen = plan_image(image, plan.method, given, plan.saved.reusing("all"))[0].options
            if frozen.contrast and frozen.contrast != found.contrast:
                found = found.replace(**{name: getattr(frozen, name) for name in _LEVELS})
                remarks = ("No clear objects gave intensity levels, so the saved ones were used.",)
        if found.diameter:
            found, method = target.choose(sample, found, method)
    if image.n_frames > 1 and not target.labels_rows:
        found = found.replace(**{name: getattr(options, name) for name in _LEVELS})
    return ImageJob(image, region, extent or own_extent, plan, method, found, notes + remarks)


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
