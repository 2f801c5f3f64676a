"""What a radius and a count threshold would mean on coarser or finer sampling."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from napari_density.images.segment import segment
from napari_density.images.targets import TARGETS
from napari_density.io import figures
from napari_density.methods.base import Method
from napari_density.methods.lattice import WeightedPixels
from napari_density.model.errors import InputError
from napari_density.model.picture import SPACE, ImageLike, Picture, as_picture, reorder
from napari_density.model.point_table import PointsLike
from napari_density.model.progress import ProgressCallback, reporting, stage
from napari_density.model.settings import Sampling, Settings
from napari_density.model.units import format_length
from napari_density.model.whole_files import FilePath, reads_arguments
from napari_density.neighbours.lattice import lattice_count
from napari_density.points.figures import put_legend_below
from napari_density.reports.agreement import object_f1, rand_index
from napari_density.reports.neighbourhoods import (
    CORE,
    Neighbourhoods,
    implied_neighbourhoods,
    share_left,
)
from napari_density.reports.samples import ImagePart, PointSet, image_part, point_set
from napari_density.running.plan import counts_for_share, counts_for_spacing, thin_count
from napari_density.tasks import CLUSTER, find_task

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_Part = ImagePart | PointSet
_MOST_PIXELS, _MOST_POINTS = 1100**2, 100_000

_WAYS = (("", "threshold as is", figures.ORANGE), ("equivalent_", "equivalent", figures.GREEN))
_FRACTIONS = {0.5: "1/2", 0.25: "1/4", 0.125: "1/8"}
_BAR_WIDTH = 0.38

BINNINGS = 1, 2, 3, 4, 0.5, 0.25
"""The present first, then the step that the report leads with."""
_FEWEST_BINNED_PIXELS = 2

SHARES = 1, 0.5, 0.25, 0.125, 2, 4
"""The present first, then the step that the report leads with."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ResolutionReport:
    """The answer of `resolution_report`."""

    table: pd.DataFrame
    """A row for each step, from the coarsest sampling to the finest."""
    advice: Advice
    """For the step that the report leads with."""
    advices: dict[str, Advice]
    """For every step but the present, by its name."""
    notes: tuple[str, ...]
    radius: float
    threshold: float
    settings: Settings
    """Those that the report is about."""
    counts: np.ndarray
    """What each row's or pixel's neighbourhood holds now."""
    roles: np.ndarray
    """1 for noise, 2 for border and 3 for core; 0 for a row or pixel that is no point."""
    offset: tuple[int, ...]
    """For an image, where `counts` and `roles` start along each axis of its labels."""

    @property
    def sentence(self) -> str:
        return self.advice.sentence

    @property
    def summary(self) -> str:
        return " ".join([self.sentence, *self.notes])

    @property
    def panels(self) -> int:
        return 4 * self.table["varied"].nunique()

    def figure(self, theme: figures.Theme | None = None, figure: Figure | None = None) -> Figure:
        """The table as plots, in a new figure under the leading sentence, or in the given one."""
        find = self.settings.resolved.get("find")
        objects = find is not None and TARGETS[find].finds_objects
        theme, is_new = theme or figures.Theme(), figure is None
        figure, plots = figures.panels(theme, figure, self.panels, self.panels // 2)
        if is_new:
            figure.suptitle(
                self.sentence, wrap=True, **theme.font(fontsize=figures.FONT_SIZE + 1.5)
            )
        for index, (_, steps) in enumerate(self.table.groupby("varied", sort=False)):
            _draw_series(plots[4 * index : 4 * index + 4], theme, steps, objects)
        return figure

    def save(self, folder: FilePath, name: str, *, overwrite: bool = False) -> list[Path]:
        """Write NAME_resolution.png and NAME_resolution.csv."""
        return figures.save_report(self, {"resolution": self.table}, folder, name, overwrite)

    def __repr__(self) -> str:
        return f"<ResolutionReport: {self.summary}>"


@reads_arguments
def resolution_report(
    data: Any,
    method: Method | str | None = None,
    *,
    frame: int = 0,
    progress: ProgressCallback | None = None,
    **keywords: Any,
) -> ResolutionReport:
    """Measure what binning the camera, or keeping fewer rows or frames, does to a method.

    Parameters
    ----------
    data
        What `segment` or `cluster` takes. A bare 2-D array goes by the keywords and settings.
        Without any that tell, it is points if it has under 16 columns, unless they are over 3
        of unsigned integers. A `Picture` or a `PointTable` leaves no doubt.
    method
        A method or its name. Unset parameters are chosen as a run would choose them.
    frame
        Of a time-lapse, the frame to measure on.
    progress
        Called with the share done and the present step. Return False to cancel.
    **keywords
        Any of `segment` or `cluster`, such as `spacing`, `region` or `settings`.

    Returns
    -------
    ResolutionReport
        Its `sentence`, `table`, `figure()`, and in `advice` the equivalent parameters.

    Examples
    --------
    >>> report = nd.resolution_report("sample_images/rings.csv", nd.DBSCAN(eps=10, min_samples=15))
    >>> report.advice.step, report.advice.changes
    ('50% of the rows', {'min_samples': 8})
    """
    with reporting(progress):
        if find_task(data, keywords) is CLUSTER:
            return _report_on_points(data, method, keywords)
        return _report_on_image(data, method, frame, keywords)


def _report_on_image(
    image: ImageLike, method: Method | str | None, frame: int, keywords: dict[str, Any]
) -> ResolutionReport:
    with stage("Weighing pixels", 0, 0.2):
        part = image_part(image, method, frame, _MOST_PIXELS, **keywords)
        pixels = part.pixels()
        own = pixels.clusters()[pixels.lattice > 0] > 0 if part.target.labels_rows else None
        clustered = np.ones(len(pixels.weights), bool) if own is None else own
        balls, threshold = implied_neighbourhoods(
            part.method, pixels.coordinates, pixels.weights, clustered
        )
        counts = _paint_on_image(pixels, balls.counts.astype(np.float32), part.image)
        roles = _paint_on_image(pixels, balls.roles(threshold, own), part.image)
    steps = image_steps(part, balls, threshold)
    unfrozen = replace(part, settings=part.settings.reusing("sizes"))
    return _report(steps, unfrozen, threshold, counts, roles)


def _paint_on_image(pixels: WeightedPixels, values: np.ndarray, image: Picture) -> np.ndarray:
    """A value for each point as one for each pixel, where a point may stand for several."""
    lengths = [length for length in image.shape_zyx if length > 1] or [1]
    painted = pixels.paint(values)
    for axis in range(-len(lengths), 0):
        length, size = lengths[axis], image.long_spacing[axis]
        step = round(pixels.spacing[axis] / size) if pixels.spacing else 1
        nearest = (np.arange(length) + (step - 1) // 2) // step  # points are every step-th pixel
        painted = painted.take(nearest, axis, mode="clip")
    return reorder(painted.reshape(image.shape_zyx), SPACE, image.label_axes)


def _report_on_points(
    data: ImageLike | PointsLike, method: Method | str | None, keywords: dict[str, Any]
) -> ResolutionReport:
    with stage("Counting neighbours", 0, 0.2):
        points = point_set(data, method, **keywords)
        if not len(points.vectors):
            raise InputError("There are no points to report on. Check the region and the columns.")
        patch = points.patch(_MOST_POINTS)
        fit = patch.method.fit(patch.vectors)  # which may settle parameters of its own
        labels = fit.labels
        balls, threshold = implied_neighbourhoods(fit.method, patch.vectors, None, labels > 0)
        around = balls if patch is points else Neighbourhoods(points.vectors, None, balls.radius)
        counts = np.append(around.counts, np.nan)[points.vector_of]
        roles = np.append(around.roles(threshold), np.uint8(0))[points.vector_of]
    patch = replace(patch, method=fit.method)
    return _report(point_steps(patch, labels, balls, threshold), patch, threshold, counts, roles)


def _report(
    pending: Iterator[Step], part: _Part, threshold: float, counts: np.ndarray, roles: np.ndarray
) -> ResolutionReport:
    method, settings = part.method, part.settings
    steps: list[Step] = []
    rows = []
    width = 0.8 / (len(SHARES) * (2 if settings.sampling.frames else 1))
    while True:
        start = 0.2 + width * len(steps)
        with stage("Trying other samplings", start, start + width):
            if (step := next(pending, None)) is None:
                break
            steps.append(step)
            rows.append(row_of(step, method, threshold))
    now = steps[0]
    advices = {s.name: advice_for(s, now, method, settings) for s in steps if s.factor != 1}
    table = pd.DataFrame(rows)
    fineness = 1 / table["factor"] if settings.task == "segment" else table["factor"]
    order = np.lexsort([fineness, table["varied"] != "frames"])
    lead = next(step for step in steps if step.factor != 1)
    warned = cautions(now, lead, method, threshold, settings.unit, bool(np.any(roles == CORE)))
    return ResolutionReport(
        table=table.iloc[order].reset_index(drop=True),
        advice=advices[lead.name],
        advices=advices,
        notes=(*warned, *part.notes),
        radius=now.scene.balls.radius,
        threshold=threshold,
        settings=settings,
        counts=counts,
        roles=roles,
        offset=part.offset if isinstance(part, ImagePart) else (),
    )


def _draw_series(
    plots: list[Axes], theme: figures.Theme, steps: pd.DataFrame, objects: bool
) -> None:
    """The four plots of one thing that was varied."""
    counts, shares, clusters, agreement = plots
    x = f"{steps['varied'].iloc[0]}, times the present"
    theme.style(counts, "What a neighbourhood holds", x, "count")
    theme.style(shares, "Core, border and noise", x, "share of the points")
    theme.style(clusters, "Objects" if objects else "Clusters", x, "number")
    theme.style(agreement, "Agreement with the present", x, "F1" if objects else "ARI")
    _draw_counts(counts, theme, steps)
    _draw_shares(shares, theme, steps)
    for axes, column in ((clusters, "clusters"), (agreement, "agreement")):
        for prefix, label, colour in _WAYS:
            _draw_line(axes, theme, steps, prefix + column, label, colour)
        put_legend_below(axes, theme)
    clusters.set_ylim(0, 1.2 * np.nanmax([1, *steps["clusters"], *steps["equivalent_clusters"]]))
    clusters.locator_params("y", integer=True)
    agreement.set_ylim(-0.03, 1.19)
    for axes in plots:
        _mark_steps(axes, theme, steps)


def _draw_counts(axes: Axes, theme: figures.Theme, steps: pd.DataFrame) -> None:
    x = np.arange(len(steps))
    median = steps["median_count"].to_numpy()
    spread = np.abs(steps[["count_q1", "count_q3"]].to_numpy().T - median)
    if "lattice_count" in steps:
        axes.plot(x, steps["lattice_count"], ":", color=theme.text, lw=1, label="pixels in reach")
    rule = "predicted" if "lattice_count" in steps else "random thinning"
    axes.plot(x, steps["predicted_count"], "--", color=figures.BLUE, lw=1, label=rule)
    for prefix, label, colour in _WAYS:
        axes.plot(x, steps[f"{prefix}threshold"], color=colour, lw=1.2, label=label)
    look = {"color": figures.BLUE, "ms": 4, "capsize": 2, "zorder": 3}
    axes.errorbar(x, median, spread, fmt="o", label="median, quartiles", **look)  # type: ignore[arg-type]
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    axes.set_ylim(low, high * (high / low) ** 0.1)  # room for the word "predicted"
    figures.set_plain_log_ticks(axes.yaxis)
    put_legend_below(axes, theme)


def _draw_shares(axes: Axes, theme: figures.Theme, steps: pd.DataFrame) -> None:
    for side, (prefix, _, _) in zip((-1, 1), _WAYS, strict=True):
        x, bottom = np.arange(len(steps)) + side * _BAR_WIDTH * 0.54, np.zeros(len(steps))
        for role in ("core", "border", "noise"):
            share = steps[f"{prefix}{role}_share"].fillna(0).to_numpy()
            label = None if prefix else role
            axes.bar(x, share, _BAR_WIDTH, bottom, color=figures.ROLE_COLOURS[role], label=label)
            bottom = bottom + share
    axes.set(ylim=(0, 1.15), yticks=[0, 0.5, 1], yticklabels=["0", "50%", "100%"])
    put_legend_below(axes, theme, 3)
    font = theme.font(fontsize=figures.FONT_SIZE - 1.5)
    axes.text(-0.5, 1.04, "left bar: as is; right: equivalent", **font)


def _draw_line(
    axes: Axes, theme: figures.Theme, steps: pd.DataFrame, column: str, label: str, colour: str
) -> None:
    """Measured values are filled dots, and predicted ones hollow."""
    x, y, predicted = np.arange(len(steps)), steps[column].to_numpy(), steps["predicted"].to_numpy()
    size = 4 if column.startswith("equivalent") else 6  # so that both show where they coincide
    axes.plot(x[~predicted], y[~predicted], "o-", color=colour, ms=size, lw=size / 3, label=label)
    onwards = slice(np.count_nonzero(~predicted) - 1, None)
    axes.plot(x[onwards], y[onwards], "--", color=colour, lw=1)
    axes.plot(x[predicted], y[predicted], "o", color=colour, ms=size, mfc=theme.background)


def _mark_steps(axes: Axes, theme: figures.Theme, steps: pd.DataFrame) -> None:
    names = ["now" if f == 1 else _FRACTIONS.get(f, f"{f:g}×") for f in steps["factor"]]
    axes.set_xticks(range(len(steps)), names)
    axes.set_xlim(-0.6, len(steps) - 0.4)
    start = np.count_nonzero(~steps["predicted"]) - 0.5
    axes.axvspan(start, len(steps), color=figures.GREY, alpha=0.15, lw=0, zorder=0)
    font = theme.font(fontsize=figures.FONT_SIZE - 1.5, style="italic")
    axes.text(0.99, 0.985, "predicted", transform=axes.transAxes, ha="right", va="top", **font)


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
        for axis in map(axes.index, "YX"):
            values = np.moveaxis(values, axis, 0)
            bins = values[: len(values) // factor * factor].reshape(-1, factor, *values.shape[1:])
            values = np.moveaxis(bins.mean(axis=1, dtype=float), 0, axis)
        return values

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


@dataclass(frozen=True)
class Advice:
    """The parameters to use on data of another sampling."""

    step: str
    sentence: str
    changes: dict[str, float]
    method: Method
    """With the changes made."""
    settings: Settings
    """With the changes made, and with that sampling as the one they were made on."""


def advice_for(step: Step, now: Step, method: Method, settings: Settings) -> Advice:
    changed = method.replace(**step.changes)
    noun = "pixel" if step.sampling.spacing else "point"
    holds, held = round(step.holds), round(now.holds)
    verb = "would hold" if step.stand_in else "holds"
    finding = f"{_name_step(step)} {step.counted} {verb} {holds:,} {noun}{'s' * (holds != 1)}"
    finding += f", not {held:,}" if holds != held else ", as now"
    swaps = [f"{n} {v:g} in place of {getattr(method, n):.4g}" for n, v in step.changes.items()]
    action = f": use {' and '.join(swaps)}" if swaps else f". {method.title} needs no change"
    update = {
        "requested": settings.requested | step.changes,
        "resolved": settings.resolved | changed.model_dump(mode="json"),
        "sampling": step.sampling,
    }
    sentence = f"{finding}{action}."
    return Advice(step.name, sentence, step.changes, changed, settings.model_copy(update=update))


def cautions(
    now: Step, lead: Step, method: Method, threshold: float, unit: str | None, any_core: bool
) -> list[str]:
    """What is wrong with the radius or the threshold, now or at the leading step."""
    balls, said = now.scene.balls, []
    radius = format_length(balls.radius, unit or ("px" if now.sampling.spacing else None))
    own = method.own_radius, method.own_count
    count = f"{method.count_parameter if own[1] else 'The threshold'} {threshold:g}"
    if not all(own):
        lacks = " or ".join(w for w, has in zip(("radius", "count"), own, strict=True) if not has)
        said.append(
            f"The method sets no {lacks} for a neighbourhood, so core and border go by what it "
            f"implies: {threshold:g} within {radius}."
        )
    steps = (now, lead) if now.on_lattice else ()
    thin = next((s for s in steps if balls.radius < min(s.sampling.spacing or (0,))), None)
    if thin:
        size = format_length(min(thin.sampling.spacing or ()), unit or "px")
        said.append(
            f"{_name_step(thin)} the radius ({radius}) is below the pixel spacing ({size}), so a "
            "neighbourhood is a single pixel."
        )
    elif steps and balls.radius < (widest := max(now.sampling.spacing or (0,))):
        said.append(
            f"The radius ({radius}) is below the pixel spacing along one axis "
            f"({format_length(widest, unit or 'px')}), so no neighbourhood reaches across it."
        )
    short = next((s for s in steps if s.holds < threshold), None)
    if short and all(own):
        said.append(
            f"{_name_step(short)} {count} cannot be reached, as a neighbourhood holds at most "
            f"{short.holds:,}."
        )
    if short is not now and len(balls.counts) and not any_core:
        said.append(
            f"{count} cannot be reached: the fullest neighbourhood holds {balls.counts.max():.4g}."
        )
    if not len(balls.counts):
        said.append("The image shows no objects, so only the lattice could be counted.")
    return said


def _name_step(step: Step) -> str:
    return f"{'At' if step.name.endswith('binning') else 'With'} {step.name}"
