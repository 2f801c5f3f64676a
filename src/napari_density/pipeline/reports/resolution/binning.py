"""The steps of an image's resolution report: the same scene on coarser and finer pixels."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from napari_density.analysis.agreement import object_f1, rand_index
from napari_density.analysis.neighbourhoods import Neighbourhoods
from napari_density.methods.base import Method
from napari_density.methods.equivalence import counts_for_spacing
from napari_density.model.picture import SPACE, as_picture, reorder
from napari_density.model.settings import Sampling
from napari_density.neighbours.lattice import lattice_count
from napari_density.pipeline.reports.image_part import ImagePart
from napari_density.pipeline.reports.resolution.steps import Step, StepData
from napari_density.pipeline.segmentation import segment

BINNINGS = 1, 2, 3, 4, 0.5, 0.25
"""The present first, then the step that the report leads with."""
_FEWEST_BINNED_PIXELS = 2


def image_steps(part: ImagePart, balls: Neighbourhoods, threshold: float) -> Iterator[Step]:
    """The camera binned, which leaves the depth alone, and pixels finer than there are."""
    present = _labels_of(part, part.method)
    objects, on_lattice = part.target.finds_objects, part.settings.resolved["position"]
    old = part.image.long_spacing
    lateral = [a != "Z" for a, n in zip(SPACE, part.image.shape_zyx, strict=True) if n > 1]
    full_now, median = lattice_count(balls.radius, old), balls.quartiles()[1]

    def scene(factor: int) -> StepData:
        binned = part if factor == 1 else _binned(part, factor)
        pixels = binned.pixels()

        def judge(method: Method) -> tuple[int, float, np.ndarray | None]:
            labels = _labels_of(binned, method)
            spread = labels.repeat(factor, axis=1).repeat(factor, axis=2)
            before = present[:, : spread.shape[1], : spread.shape[2]]
            agreement = (object_f1 if objects else rand_index)(before, spread)
            own = (
                labels.ravel()[pixels.lattice.ravel() > 0] > 0 if part.target.labels_rows else None
            )
            return int(labels.max()), agreement, own

        around = Neighbourhoods(pixels.coordinates, pixels.weights, balls.radius)
        return StepData(balls if factor == 1 else around, judge)

    now = scene(1)
    for factor in BINNINGS:
        if factor > 1 and min(part.image.shape_zyx[1:]) < _FEWEST_BINNED_PIXELS * factor:
            continue
        new = tuple(
            s * factor if across else s for s, across in zip(old, lateral or [True], strict=True)
        )
        full = lattice_count(balls.radius, new)
        ratio = full / full_now
        back = part.method.replace(**counts_for_spacing(part.method, new, old))
        yield Step(
            varied="pixel size",
            factor=factor,
            name=_binning_name(factor),
            sampling=Sampling(spacing=new),
            scene=scene(int(factor)) if factor > 1 else now,
            predicted=factor < 1,
            columns={"pixel_size": new[-1], "lattice_count": full},
            predicted_count=median * ratio,
            counted="a neighbourhood" if on_lattice else "a typical neighbourhood",
            holds=full if on_lattice else median * ratio,
            on_lattice=on_lattice,
            equivalent_threshold=threshold * ratio,
            changes=counts_for_spacing(part.method, old, new),
            stand_in=(threshold / ratio, back) if factor < 1 else None,
        )


def _binning_name(factor: float) -> str:
    if factor == 1:
        return "the present pixels"
    return f"{factor:g}× binning" if factor > 1 else f"{1 / factor:g}× finer pixels"


def _labels_of(part: ImagePart, method: Method) -> np.ndarray:
    result = segment(part.image, method, mask=part.mask, settings=part.settings)
    return reorder(result.labels, result.axes, SPACE)


def _binned(part: ImagePart, factor: int) -> ImagePart:
    image = part.image

    def means(values: np.ndarray, axes: str) -> np.ndarray:
        for axis in map(axes.index, "YX"):
            values = np.moveaxis(values, axis, 0)
            bins = values[: len(values) // factor * factor].reshape(-1, factor, *values.shape[1:])
            values = np.moveaxis(bins.mean(axis=1, dtype=float), 0, axis)
        return values

    data = means(image.data, image.axes)
    if image.data.dtype.kind in "ui":
        data = data.round().astype(image.data.dtype)
    spatial = [axis for axis in image.axes if axis in SPACE]
    spacing = [
        s * (1 if a == "Z" else factor) for a, s in zip(spatial, image.spacing or (), strict=True)
    ]
    binned = as_picture(replace(image, data=data), spacing=spacing)
    mask = None if part.mask is None else means(part.mask, image.label_axes) >= 0.5
    # The settings claim this sampling, so that `segment` rescales nothing behind our back.
    settings = part.settings.model_copy(update={"sampling": Sampling(spacing=binned.long_spacing)})
    return replace(part, image=binned, mask=mask, settings=settings)
