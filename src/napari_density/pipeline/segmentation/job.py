"""From the arguments of `segment` to everything that is settled before the first label."""

from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from napari_density.analysis.equivalence import counts_for_spacing
from napari_density.images.estimates import estimate_objects
from napari_density.images.objects import label_objects
from napari_density.images.regions import estimate_regions, label_regions, method_for_regions
from napari_density.images.sample import Block, sample, sample_frames
from napari_density.images.weights import method_for_objects
from napari_density.io.images import read_image
from napari_density.methods import DEFAULT_METHODS
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions
from napari_density.model.picture import Picture, Spacing, as_picture
from napari_density.model.progress import stage
from napari_density.model.settings import Sampling, Settings
from napari_density.model.units import conversion, with_unit
from napari_density.model.whole_files import FilePath
from napari_density.pipeline.plan import Plan, make_plan

_LEVELS = [d.name for d in ImageOptions.declarations() if d.quantity == "level"]
# No side of an object is favoured, and its outline comes from the picture, not from a halo.
ON_PIXELS = {"border": "nearest", "halo": False}
_SAME_SPACING = 1e-3  # files round their pixel sizes differently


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
    needed = [
        "diameter",
        "black",
        "white",
        "threshold",
        *["contrast"] * (options.find == "objects"),
    ]
    return all(getattr(options, name) is not None for name in needed)


def label_block(block: Block, options: ImageOptions, method: Method) -> np.ndarray:
    """The labels of one block, whose numbers may have gaps."""
    if not shows_something(options):
        return np.zeros(block.shape, np.int32)
    return (label_objects if options.find == "objects" else label_regions)(block, options, method)


def prepare(
    image: Any,
    method: Method | str | None,
    axes: str | None,
    spacing: Spacing,
    unit: str | None,
    mask: Any,
    settings: Settings | FilePath | None,
    given: dict[str, Any],
) -> ImageJob:
    """Check the arguments, combine them with saved settings, and estimate what is left."""
    if isinstance(image, str | PathLike):
        image = read_image(image, axes=axes)
    picture = _without_alpha(as_picture(image, axes, spacing, unit))
    region = None if mask is None else _as_mask(mask, picture)
    default = DEFAULT_METHODS["segment"]()
    plan = make_plan("segment", picture.unit, method, default, ImageOptions, given, settings)
    plan, notes = _carried_over(plan, picture)

    options = plan.options.replace(channel=_channel_number(plan.options.channel, picture))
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


def _without_alpha(picture: Picture) -> Picture:
    """A fourth sample that is the same everywhere is no channel."""
    axis = picture.axes.find("S")
    if axis < 0 or picture.data.shape[axis] != 4:
        return picture
    data = picture.data
    if picture.is_lazy and not hasattr(data, "dask"):
        import dask.array as da

        data = da.from_array(data, name=False)
    before = (slice(None),) * axis
    alpha = data[*before, 3]
    if not alpha.min() == alpha.max():  # noqa: SIM201, as NaN is unequal to itself
        return picture
    return as_picture(replace(picture, data=data[*before, :3]))


def _as_mask(mask: Any, picture: Picture) -> Picture:
    """A mask may leave out time, depth or axes of length 1, and then holds for all of them."""
    if isinstance(mask, str | PathLike):
        mask = read_image(mask).data
    mask = mask if hasattr(mask, "shape") else np.asarray(mask)
    lengths = dict(zip(picture.label_axes, picture.label_shape, strict=True))
    single = "".join(axis for axis, length in lengths.items() if length == 1)
    for left_out in ("", single, "T", "T" + single, "TZ"):
        axes = "".join(axis for axis in lengths if axis not in left_out)
        if tuple(mask.shape) == tuple(lengths[axis] for axis in axes):
            return Picture(mask, axes)
    raise InputError(
        f"The mask has shape {tuple(mask.shape)}. It needs that of the labels, "
        f"{picture.label_shape}, or of one frame or plane of them."
    )


def _channel_number(channel: int | str | None, picture: Picture) -> int | None:
    if channel is None:
        return None
    names = [name.casefold() for name in picture.channel_names]
    text = str(channel).casefold()
    if isinstance(channel, str) and text in names:
        return names.index(text)
    if text.isdecimal() and int(text) < len(names):
        return int(text)
    raise InputError(
        f"There is no channel {channel!r}. With the axes {picture.axes}, the picture has: "
        f"{', '.join(picture.channel_names)}. Choose one by name or by number from 0, or name "
        "the axes differently."
    )


def _carried_over(
    plan: Plan[ImageOptions], picture: Picture
) -> tuple[Plan[ImageOptions], tuple[str, ...]]:
    """Saved values that followed from something now changed are dropped, and counts rescaled."""
    saved = plan.saved
    if saved is None:
        return plan, ()
    asked, options, method = dict(plan.requested), plan.options, plan.method

    def changed(*names: str) -> bool:
        now = dict(options) | dict(method)
        return any(n not in plan.inherited and now[n] != saved.resolved.get(n) for n in names)

    anew = changed("find", "diameter", "splitting", *dict(method))
    if changed("find", "channel", "stain", "polarity"):
        options = ImageOptions(**{name: asked[name] for name, _ in options})
        anew = True
    elif changed("diameter"):
        options = options.replace(smoothing=asked["smoothing"], min_diameter=asked["min_diameter"])

    notes: tuple[str, ...] = ()
    new, old = picture.long_spacing, saved.sampling.spacing
    lengths = [
        d.name for p in (options, method) for d in p.declarations() if d.quantity == "length"
    ]
    kept = dict(options) | dict(method)
    if old and any(name in plan.inherited and kept[name] for name in lengths):
        old = tuple(size * conversion(saved.unit, plan.unit) for size in old)
        if len(old) != len(new) or not np.allclose(old, new, _SAME_SPACING, 0):
            anew = True
            counts = counts_for_spacing(method, old, new)
            asked |= {n: count for n, count in counts.items() if n in plan.inherited and asked[n]}
            notes = (
                f"The settings were made on pixels of {_size(old, plan.unit)}, and are rescaled "
                f"to pixels of {_size(new, plan.unit)}.",
            )
    if anew:
        method = type(method)(**{name: asked[name] for name, _ in method})
    return replace(plan, options=options, method=method, requested=asked), notes


def _size(spacing: tuple[float, ...], unit: str | None) -> str:
    return " × ".join(
        [*(with_unit(size, None) for size in spacing[:-1]), with_unit(spacing[-1], unit)]
    )
