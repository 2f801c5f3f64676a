"""From the arguments of `segment` to everything that is settled before the first label."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_density.images.estimates import estimate_objects
from napari_density.images.objects import label_objects
from napari_density.images.regions import estimate_regions, label_regions, method_for_regions
from napari_density.images.sample import Block, sample, sample_frames
from napari_density.images.weights import method_for_objects
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions
from napari_density.model.picture import Picture, Spacing
from napari_density.model.progress import stage
from napari_density.model.settings import Sampling, Settings
from napari_density.model.whole_files import FilePath
from napari_density.pipeline.plan import Plan, as_settings, make_plan
from napari_density.pipeline.segmentation.carry_over import carried_over, in_unit_of
from napari_density.pipeline.segmentation.inputs import as_mask, channel_number, picture_from

_LEVELS = [d.name for d in ImageOptions.declarations() if d.quantity == "level"]
# No side of an object is favoured, and its outline comes from the picture, not from a halo.
ON_PIXELS = {"border": "nearest", "halo": False}


@dataclass(frozen=True)
class ImageJob:
    """A picture, and the method and options for it. The frames of a time-lapse share all but
    their intensity levels, which `options` then leaves unset."""

    picture: Picture
    mask: Picture | None
    plan: Plan[ImageOptions]
    method: Method
    options: ImageOptions
    notes: tuple[str, ...]

    def options_for(self, frame: int) -> ImageOptions:
        """The options with the levels of one frame."""
        if not 0 <= frame < self.picture.n_frames:
            raise InputError(f"The frames run from 0 to {self.picture.n_frames - 1}, not {frame}.")
        if self.picture.n_frames == 1 or not self.options.diameter:
            return self.options
        return _estimated(self.picture, self.mask, [frame], self.options)

    def settings(self, options: ImageOptions | None = None) -> Settings:
        sampling = Sampling(spacing=self.picture.long_spacing)
        return self.plan.record(self.method, options or self.options, sampling)


def shows_something(options: ImageOptions) -> bool:
    """Whether estimation found anything to set the options by."""
    needed = options.diameter, options.black, options.white, options.threshold
    return None not in needed and (options.find == "regions" or options.contrast is not None)


def label_block(block: Block, options: ImageOptions, method: Method) -> np.ndarray:
    """The labels of one block, whose numbers may have gaps."""
    if not shows_something(options):
        return np.zeros(block.shape, np.int32)
    return (label_objects if options.find == "objects" else label_regions)(block, options, method)


def prepare(
    image: Any,
    method: Method | str | None = None,
    *,
    axes: str | None = None,
    spacing: Spacing = None,
    unit: str | None = None,
    mask: Any = None,
    settings: Settings | FilePath | None = None,
    **given: Any,
) -> ImageJob:
    """Check the arguments, combine them with saved settings, and estimate what is left."""
    picture = picture_from(image, axes, spacing, unit)
    region = None if mask is None else as_mask(mask, picture)
    saved = None if settings is None else in_unit_of(as_settings(settings), picture)
    plan = make_plan(ImageOptions, picture.unit, method, given, saved)
    plan, notes = carried_over(plan, picture)
    options = plan.options.replace(channel=channel_number(plan.options.channel, picture))
    if options.channel is None and "C" in picture.axes and picture.n_channels > 1:
        notes += (
            f"All {picture.n_channels} channels were used together; choose one to use it alone.",
        )
    if options.stain not in (None, "none") and not (picture.is_rgb and options.channel is None):
        raise InputError(
            f"The stain {options.stain} is unmixed from all three colours of an RGB picture. "
            "Use such a picture with no channel chosen, or set the stain to none."
        )
    with stage("Estimating sizes and levels", 0.0, 0.25):
        found = _estimated(picture, region, sample_frames(picture), options)
    if picture.n_frames > 1:
        found = found.replace(**{name: getattr(options, name) for name in _LEVELS})

    method = plan.method.replace(**{k: v for k, v in ON_PIXELS.items() if k in dict(plan.method)})
    if found.diameter:
        suit = method_for_objects if found.find == "objects" else method_for_regions
        method = suit(method, found, picture.long_spacing)
    return ImageJob(picture, region, plan, method, found, notes)


def _estimated(
    picture: Picture, mask: Picture | None, frames: list[int], options: ImageOptions
) -> ImageOptions:
    if all(value is not None for name, value in options if name != "channel"):
        return options

    def blocks(diameter: float | None) -> list[Block]:
        return [block for frame in frames for block in sample(picture, mask, frame, diameter)]

    if options.find == "regions":
        return estimate_regions(blocks(None), options, picture)
    first = blocks(options.diameter)
    found = estimate_objects(first, options)
    if found.diameter and not options.diameter and not first[0].suits(found.diameter, picture):
        found = estimate_objects(blocks(2 * found.diameter), options)
    return found
