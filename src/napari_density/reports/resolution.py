"""What a radius and a count threshold would mean on coarser or finer sampling."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from napari_density.io.figures import FONT_SIZE, Theme, panels, save_report
from napari_density.methods.base import Method
from napari_density.methods.lattice import WeightedPixels
from napari_density.model.errors import InputError
from napari_density.model.picture import SPACE, ImageLike, Picture, reorder
from napari_density.model.point_table import PointsLike
from napari_density.model.progress import ProgressCallback, reporting, stage
from napari_density.model.settings import Settings
from napari_density.model.units import format_length
from napari_density.model.whole_files import FilePath, reads_arguments
from napari_density.reports.neighbourhoods import CORE, Neighbourhoods, implied_neighbourhoods
from napari_density.reports.resampling import Step, image_steps, point_steps, row_of
from napari_density.reports.resolution_figure import draw_series
from napari_density.reports.samples import ImagePart, PointSet, has_objects, image_part, point_set
from napari_density.tasks import CLUSTER, find_task

_Part = ImagePart | PointSet
_MOST_PIXELS, _MOST_POINTS = 1100**2, 100_000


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

    def figure(self, theme: Theme | None = None, figure: Figure | None = None) -> Figure:
        """The table as plots, in a new figure under the leading sentence, or in the given one."""
        theme, is_new = theme or Theme(), figure is None
        figure, plots = panels(theme, figure, self.panels, self.panels // 2)
        if is_new:
            figure.suptitle(self.sentence, **theme.font(fontsize=FONT_SIZE + 1.5, wrap=True))
        for index, (_, steps) in enumerate(self.table.groupby("varied", sort=False)):
            draw_series(plots[4 * index : 4 * index + 4], theme, steps, has_objects(self.settings))
        return figure

    def save(self, folder: FilePath, name: str, *, overwrite: bool = False) -> list[Path]:
        """Write NAME_resolution.png and NAME_resolution.csv."""
        return save_report(self, {"resolution": self.table}, folder, name, overwrite)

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
    with stage("Trying other samplings", 0.2, 0.4):
        steps, rows = list(pending), []
    for step, ends in zip(steps, pairwise(np.linspace(0.4, 1, len(steps) + 1)), strict=True):
        with stage(f"Trying {step.name}", *ends):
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
