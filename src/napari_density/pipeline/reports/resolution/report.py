"""What a radius and a count threshold would mean on coarser or finer sampling."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from napari_density.analysis.neighbourhoods import (
    CORE,
    Neighbourhoods,
    implied_neighbourhoods,
)
from napari_density.images.pixels import WeightedPixels
from napari_density.images.targets import TARGETS
from napari_density.io.figures import save_report
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.inputs import reads_arguments
from napari_density.model.picture import SPACE, Picture, reorder
from napari_density.model.progress import ProgressCallback, reporting, stage
from napari_density.model.settings import Settings
from napari_density.model.whole_files import FilePath
from napari_density.pipeline.reports.image_part import image_part
from napari_density.pipeline.reports.kind_of_data import is_points
from napari_density.pipeline.reports.point_set import point_set
from napari_density.pipeline.reports.resolution.advice import Advice, advice_for, cautions
from napari_density.pipeline.reports.resolution.binning import image_steps
from napari_density.pipeline.reports.resolution.steps import Step, row_of
from napari_density.pipeline.reports.resolution.thinning import SHARES, point_steps
from napari_density.plots.resolution import resolution_figure
from napari_density.plots.theme import Theme

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_MOST_PIXELS, _MOST_POINTS = 1100**2, 100_000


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
        find = self.settings.resolved.get("find")
        objects = find is not None and TARGETS[find].finds_objects
        heading = self.sentence if figure is None else ""
        return resolution_figure(self.table, heading, objects, theme or Theme(), figure)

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
        What `segment` or `cluster` takes. A 2-D array of fewer than 16 columns is taken for
        points; wrap it in a `Picture` or a `PointTable` to say otherwise.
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
        if is_points(data):
            return _of_points(data, method, keywords)
        return _of_image(data, method, frame, keywords)


def _of_image(
    image: Any, method: Method | str | None, frame: int, keywords: dict[str, Any]
) -> ResolutionReport:
    with stage("Weighing pixels", 0, 0.2):
        part = image_part(image, method, frame, _MOST_PIXELS, **keywords)
        pixels = part.pixels()
        own = pixels.clusters()[pixels.lattice > 0] > 0 if part.target.labels_rows else None
        clustered = np.ones(len(pixels.weights), bool) if own is None else own
        balls, threshold = implied_neighbourhoods(
            part.method, pixels.coordinates, pixels.weights, clustered
        )
        counts = _on_image(pixels, balls.counts.astype(np.float32), part.image)
        roles = _on_image(pixels, balls.roles(threshold, own), part.image)
    steps = image_steps(part, balls, threshold)
    settings = part.settings.reusing("sizes")
    return _report(steps, part.method, settings, threshold, part.notes, counts, roles, part.offset)


def _on_image(pixels: WeightedPixels, values: np.ndarray, image: Picture) -> np.ndarray:
    """A value for each point as one for each pixel, where a point may stand for several."""
    lengths = [length for length in image.shape_zyx if length > 1] or [1]
    painted = pixels.paint(values)
    for axis, (length, size) in enumerate(
        zip(lengths, image.long_spacing, strict=True), -len(lengths)
    ):
        step = round(pixels.spacing[axis] / size) if pixels.spacing else 1
        nearest = (np.arange(length) + (step - 1) // 2) // step  # points are every step-th pixel
        painted = painted.take(nearest, axis, mode="clip")
    return reorder(painted.reshape(image.shape_zyx), SPACE, image.label_axes)


def _of_points(
    data: Any, method: Method | str | None, keywords: dict[str, Any]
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
    steps = point_steps(replace(patch, method=fit.method), labels, balls, threshold)
    return _report(steps, fit.method, points.settings, threshold, patch.notes, counts, roles, ())


def _report(
    pending: Iterator[Step],
    method: Method,
    settings: Settings,
    threshold: float,
    notes: tuple[str, ...],
    counts: np.ndarray,
    roles: np.ndarray,
    offset: tuple[int, ...],
) -> ResolutionReport:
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
        notes=(*warned, *notes),
        radius=now.scene.balls.radius,
        threshold=threshold,
        settings=settings,
        counts=counts,
        roles=roles,
        offset=offset,
    )
