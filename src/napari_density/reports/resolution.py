"""What a radius and a count threshold would mean on coarser or finer sampling."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from napari_density.images.targets import TARGETS
from napari_density.io import figures
from napari_density.methods.base import Method
from napari_density.methods.lattice import WeightedPixels
from napari_density.model.errors import InputError
from napari_density.model.picture import SPACE, ImageLike, Picture, reorder
from napari_density.model.point_table import PointsLike
from napari_density.model.progress import ProgressCallback, reporting, stage
from napari_density.model.settings import Settings
from napari_density.model.whole_files import FilePath, reads_arguments
from napari_density.points.figures import put_legend_below
from napari_density.reports.neighbourhoods import CORE, Neighbourhoods, implied_neighbourhoods
from napari_density.reports.resampling import (
    SHARES,
    Advice,
    Step,
    advice_for,
    cautions,
    image_steps,
    point_steps,
    row_of,
)
from napari_density.reports.samples import ImagePart, PointSet, image_part, point_set
from napari_density.tasks import CLUSTER, find_task

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_Part = ImagePart | PointSet
_MOST_PIXELS, _MOST_POINTS = 1100**2, 100_000

_WAYS = (("", "threshold as is", figures.ORANGE), ("equivalent_", "equivalent", figures.GREEN))
_FRACTIONS = {0.5: "1/2", 0.25: "1/4", 0.125: "1/8"}
_BAR_WIDTH = 0.38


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
