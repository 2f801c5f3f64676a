"""The same data with other pixels, frames or rows, and what a method finds in them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from dask.array.chunk import coarsen

from napari_density.images.segment import segment
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.picture import SPACE, as_picture, reorder
from napari_density.model.settings import Sampling
from napari_density.neighbours.lattice import lattice_count
from napari_density.reports.agreement import object_f1, rand_index
from napari_density.reports.neighbourhoods import Neighbourhoods, share_left
from napari_density.reports.samples import ImagePart, PointSet, point_set
from napari_density.running.plan import counts_for_share, counts_for_spacing, thin_count

BINNINGS, SHARES = (1, 2, 3, 4, 0.5, 0.25), (1, 0.5, 0.25, 0.125, 2, 4)
"""Each has the present first, then the step that the report leads with."""
_FEWEST_BINNED_PIXELS = 2


class StepData(NamedTuple):
    """The data at one sampling."""

    balls: Neighbourhoods
    judge: Callable[[Method], tuple[int, float, np.ndarray | None]]
    """The clusters that a method finds here, how far they agree with the present ones, and which
    of the points it clustered, if its noise is to be counted as it is."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Step:
    varied: str
    factor: float
    name: str
    sampling: Sampling
    scene: StepData
    """For a prediction, the present one."""
    columns: dict[str, float]
    """What the table says of the sampling."""
    predicted_count: float
    counted: str
    holds: float
    """The neighbourhood that the advice speaks of, and what it holds."""
    equivalent_threshold: float
    changes: dict[str, float]
    on_lattice: bool = False
    """Whether the pixels' size limits what a neighbourhood can hold."""
    stand_in: tuple[float, Method] | None = None
    """For a prediction, the threshold and method that do now what the unchanged ones will then."""


def row_of(step: Step, method: Method, threshold: float) -> dict[str, Any]:
    """The step with the threshold left alone, and with the equivalent one."""
    scene, changed = step.scene, method.replace(**step.changes)
    equivalent = changed.own_count or max(1, round(step.equivalent_threshold))
    quartiles = np.full(3, np.nan) if step.stand_in else scene.balls.quartiles()
    if step.stand_in:
        alone = _outcome(scene, *step.stand_in)
        # The equivalent threshold is defined as the one that keeps the present result.
        adapted = _outcome(scene, threshold, method) | {"agreement": np.nan}
    else:
        alone = _outcome(scene, threshold, method)
        same = not step.changes and equivalent == threshold
        adapted = alone if same else _outcome(scene, equivalent, changed)
    return {
        "varied": step.varied,
        "factor": step.factor,
        "step": step.name,
        "predicted": step.stand_in is not None,
        **step.columns,
        "radius": scene.balls.radius,
        "predicted_count": step.predicted_count,
        **dict(zip(("count_q1", "median_count", "count_q3"), quartiles, strict=True)),
        "threshold": threshold,
        **alone,
        "equivalent_threshold": equivalent,
        **{f"equivalent_{name}": value for name, value in adapted.items()},
        "use": ", ".join(f"{name} {value:g}" for name, value in step.changes.items()),
    }


def _outcome(scene: StepData, threshold: float, method: Method) -> dict[str, float]:
    clusters: float
    try:
        clusters, agreement, clustered = scene.judge(method)
    except InputError:  # too few points are left for these parameters
        clusters, agreement, clustered = np.nan, np.nan, None
    return scene.balls.shares(threshold, clustered) | {"clusters": clusters, "agreement": agreement}


def image_steps(part: ImagePart, balls: Neighbourhoods, threshold: float) -> Iterator[Step]:
    """The camera binned, which leaves the depth alone, and pixels finer than there are."""
    present = _labels_of(part, part.method)
    objects, on_lattice = part.target.finds_objects, part.settings.resolved["position"]
    old, by_colour = part.image.long_spacing, part.target.labels_rows and on_lattice
    long = [axis for axis, n in zip(SPACE, part.image.shape_zyx, strict=True) if n > 1] or ["X"]
    full_now, median = lattice_count(balls.radius, old), balls.quartiles()[1]

    def scene(factor: int) -> StepData:
        binned = part if factor == 1 else _bin(part, factor)
        pixels = binned.pixels()

        def judge(method: Method) -> tuple[int, float, np.ndarray | None]:
            labels = _labels_of(binned, method)
            spread = labels.repeat(factor, axis=1).repeat(factor, axis=2)
            before = present[:, : spread.shape[1], : spread.shape[2]]
            agreement = (object_f1 if objects else rand_index)(before, spread)
            is_point = pixels.lattice.ravel() > 0
            own = labels.ravel()[is_point] > 0 if part.target.labels_rows else None
            return int(labels.max()), agreement, own

        around = Neighbourhoods(pixels.coordinates, pixels.weights, balls.radius)
        return StepData(balls if factor == 1 else around, judge)

    now = scene(1)
    for factor in BINNINGS:
        if factor > 1 and min(part.image.shape_zyx[1:]) < _FEWEST_BINNED_PIXELS * factor:
            continue
        new = _bin_spacing(long, old, factor)
        full = lattice_count(balls.radius, new)
        ratio = full / full_now
        back = part.method.replace(**counts_for_spacing(part.method, new, old, by_colour))
        yield Step(
            varied="pixel size",
            factor=factor,
            name=_binning_name(factor),
            sampling=Sampling(spacing=new),
            scene=scene(int(factor)) if factor > 1 else now,
            columns={"pixel_size": new[-1], "lattice_count": full},
            predicted_count=median * ratio,
            counted="a neighbourhood" if on_lattice else "a typical neighbourhood",
            holds=full if on_lattice else median * ratio,
            on_lattice=on_lattice,
            equivalent_threshold=threshold * ratio,
            changes=counts_for_spacing(part.method, old, new, by_colour),
            stand_in=(threshold / ratio, back) if factor < 1 else None,
        )


def _bin_spacing(axes: list[str], spacing: tuple[float, ...], factor: float) -> tuple[float, ...]:
    return tuple(s if a == "Z" else s * factor for a, s in zip(axes, spacing, strict=True))


def _binning_name(factor: float) -> str:
    if factor == 1:
        return "the present pixels"
    return f"{factor:g}× binning" if factor > 1 else f"{1 / factor:g}× finer pixels"


def _labels_of(part: ImagePart, method: Method) -> np.ndarray:
    result = segment(part.image, method, mask=part.mask, settings=part.settings)
    return reorder(result.labels, result.axes, SPACE)


def _bin(part: ImagePart, factor: int) -> ImagePart:
    image = part.image

    def means(values: np.ndarray, axes: str) -> np.ndarray:
        bins = {axes.index(axis): factor for axis in "YX"}
        return coarsen(np.mean, values.astype(float), bins, trim_excess=True)

    data = means(image.data, image.axes)
    if image.data.dtype.kind in "ui":
        data = data.round().astype(image.data.dtype)
    spatial = [axis for axis in image.axes if axis in SPACE]
    spacing = _bin_spacing(spatial, image.spacing or (), factor)
    binned = as_picture(replace(image, data=data), spacing=spacing)
    mask = None if part.mask is None else means(part.mask, image.label_axes) >= 0.5
    # The settings claim this sampling, so that `segment` rescales nothing behind our back.
    settings = part.settings.model_copy(update={"sampling": Sampling(spacing=binned.long_spacing)})
    return replace(part, image=binned, mask=mask, settings=settings)


def _draw_lots(points: PointSet) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """What is varied, the rows that take part, and for each the share above which it is kept.

    Frames lead: a shorter recording loses whole molecules, and random thinning mostly loses blinks.
    """
    rows = np.flatnonzero(points.vector_of >= 0)
    frames = points.table.frames
    if frames is not None and points.settings.resolved["time"] != "frame":
        timed = rows[np.isfinite(frames[rows])]
        seen, rank = np.unique(frames[timed], return_inverse=True)
        if len(seen) > 1:
            yield "frames", timed, (rank + 0.5) / len(seen)

    lots = np.empty(len(rows))
    in_order = np.lexsort(points.table.coordinates[rows].T)  # so that row order plays no part
    lots[in_order] = (np.random.default_rng(0).permutation(len(rows)) + 0.5) / len(rows)
    yield "rows", rows, lots


def point_steps(
    points: PointSet, labels: np.ndarray, balls: Neighbourhoods, threshold: float
) -> Iterator[Step]:
    """A shorter or longer recording, where there are frames; then rows kept at random."""
    method, whole, median = points.method, points.settings.sampling, balls.quartiles()[1]

    def scene(kept: np.ndarray, seen: np.ndarray, own: Neighbourhoods) -> StepData:
        def judge(other: Method) -> tuple[int, float, None]:
            fit = other.fit(own.points)
            before = labels[points.vector_of[kept]]
            return fit.n_clusters, rand_index(before, fit.labels[seen]), None

        return StepData(own, judge)

    # Most points may be stray ones, whose neighbourhoods say nothing of the threshold.
    core = balls.counts >= threshold
    telling = core[points.vector_of] | ~core.any()
    usual = float(np.median(balls.counts[points.vector_of[telling & (points.vector_of >= 0)]]))
    half = 0.5
    for (varied, rows, lots), share in product(_draw_lots(points), SHARES):
        at_random = varied == "rows" and points.settings.resolved["blinking"] != "merge"
        kept, here = rows[lots < share], scene(rows, points.vector_of[rows], balls)
        if not len(kept):
            continue
        # Past the present, the line from half the data to all of it is carried on.
        left = 1 + (share - 1) * 2 * (1 - half) if share > 1 else share
        holds = thin_count(usual, left)
        if share < 1:
            frozen = points.settings.reusing("all")  # but blinks are merged anew
            fewer = point_set(points.table.take(kept), method, settings=frozen)
            here = scene(kept, fewer.vector_of, Neighbourhoods(fewer.vectors, None, balls.radius))
            counts = balls.counts[points.vector_of[kept]], here.balls.counts[fewer.vector_of]
            left = left if at_random else min(1, share_left(*counts, threshold) or left)
            holds = float(np.median(counts[1][telling[kept]])) if telling[kept].any() else holds
            half = left if share == 0.5 else half
        kept_share = len(kept) / len(rows) if share <= 1 else share
        frames = whole.frames and max(1, round(whole.frames * (share if varied == "frames" else 1)))
        sampling = Sampling(rows=round((whole.rows or 0) * kept_share), frames=frames)
        back = method.replace(**counts_for_share(method, 1 / left))
        yield Step(
            varied=varied,
            factor=share,
            name=_share_name(share, varied),
            sampling=sampling,
            scene=here,
            columns={"rows": sampling.rows or 0} | ({"frames": frames} if frames else {}),
            predicted_count=thin_count(median, share),
            counted=f"a typical {'core ' * bool(core.any())}neighbourhood",
            holds=holds,
            equivalent_threshold=thin_count(threshold, left),
            changes=counts_for_share(method, left),
            stand_in=(thin_count(threshold, 1 / left), back) if share > 1 else None,
        )


def _share_name(share: float, varied: str) -> str:
    if share == 1:
        return f"all the {varied}"
    return f"{share * 100:g}% of the {varied}" if share < 1 else f"{share:g}× the {varied}"
