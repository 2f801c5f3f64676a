"""What a comparison gives every method: the data, their true labels, and k-means to beat."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from napari_density.images.inputs import IMAGE_KEYWORDS, read_labels
from napari_density.images.overlay import choose_view, draw_outlines
from napari_density.images.segment import segment
from napari_density.io.figures import Theme
from napari_density.methods.base import Method
from napari_density.methods.cloud import Rows
from napari_density.methods.peaks import require_points
from napari_density.methods.scale import Scale
from napari_density.model.errors import InputError
from napari_density.model.image_result import LabelsLike
from napari_density.model.parameters import parameter
from napari_density.model.picture import ImageLike, middle_window
from napari_density.model.point_table import PointsLike
from napari_density.model.progress import report
from napari_density.model.results import Fit, Result
from napari_density.points.clustering import cluster
from napari_density.points.clustering.inputs import as_point_table
from napari_density.points.figures import draw_points
from napari_density.reports.samples import image_part

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PIXELS = 2048**2
_WARM_UP_ROWS, _WARM_UP_SIDE = 500, 96
_PANEL_PIXELS = 400, 900
_PANEL_TINT = 0.55
_PANEL_INK = 0.55

_MOST_DISTANCES = 500_000_000  # in one step
_SEEDING_DISTANCES = 10_000_000
_DISTANCES_A_CALL = 100_000_000
_MOST_STEPS = 100

Painter = Callable[["Axes", Theme, np.ndarray], None]
"""Draws labels on the data."""


class Trial(NamedTuple):
    """The data that every method gets."""

    run: Callable[[Method, bool], Result]
    """With True, on a small piece only."""
    truth: np.ndarray | None
    counted: np.ndarray | None
    """The pixels that scores are taken over; None for all."""
    paint: Painter
    offset: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()

    def pick_scored(self, labels: np.ndarray) -> np.ndarray:
        return labels.ravel() if self.counted is None else labels[self.counted]


def point_trial(
    data: ImageLike | PointsLike, truth: LabelsLike | str, keywords: dict[str, Any]
) -> Trial:
    read = {name: keywords.pop(name, None) for name in ("frames", "tracks", "channels", "unit")}
    points = as_point_table(data, **read)
    if not len(points):
        raise InputError("There are no points to compare methods on.")
    keywords = {"chance_test": False} | keywords
    if truth is not None:
        truth = _number(points.column(truth) if isinstance(truth, str) else truth)
        if truth.shape != (len(points),):
            raise InputError(
                f"truth needs a label for each of the {len(points):,} points, "
                f"but has the shape {truth.shape}."
            )

    def run(method: Method, small: bool) -> Result:
        return cluster(points.take(slice(_WARM_UP_ROWS)) if small else points, method, **keywords)

    def paint(axes: Axes, theme: Theme, labels: np.ndarray) -> None:
        draw_points(axes, theme, points, labels, "", _PANEL_INK)

    return Trial(run, truth, None, paint)


def image_trial(image: Any, truth: Any, frame: int, keywords: dict[str, Any]) -> Trial:
    part = image_part(image, None, frame, _MOST_PIXELS, **keywords)
    image, whole = part.image, part.whole
    options = {k: v for k, v in keywords.items() if k not in (*IMAGE_KEYWORDS, "mask")}
    if truth is not None:
        truth = part.cut(whole.lay(read_labels(truth), "true labels"))
        truth = _number(truth if part.mask is None else np.where(part.mask, truth, 0))
    middle = middle_window(image.shape_zyx, [_WARM_UP_SIDE] * 3)

    def run(method: Method, small: bool) -> Result:
        if small:
            return segment(image.cut(0, middle), method, settings=part.settings)
        return segment(image, method, mask=part.mask, **options)

    def paint(axes: Axes, theme: Theme, labels: np.ndarray) -> None:
        view = choose_view(image, truth)
        axes.imshow(draw_outlines(image, labels, view, _PANEL_PIXELS, _PANEL_TINT))

    return Trial(run, truth, part.mask, paint, part.offset, part.notes)


def _number(truth: Any) -> np.ndarray:
    """Labels of any type as numbers from 1, with 0 for noise."""
    values = pd.Series(np.asarray(truth).ravel())
    if values.dtype.kind in "biuf":
        values = values.where(values > 0)
    numbers = pd.factorize(values.mask(values == ""), sort=values.dtype.kind in "iuf")[0] + 1
    return numbers.astype(np.int32).reshape(np.shape(truth))


class KMeans(Method):
    """scikit-learn's k-means, with the interface of a method. No menu lists it."""

    name: ClassVar[str] = "kmeans"
    title: ClassVar[str] = "k-means"

    n_clusters: int | None = parameter(None, "Clusters (K)", "How many clusters to make.", ge=1)

    def at_scale(self, scale: Scale) -> Self:
        return self

    def _fit(self, rows: Rows) -> Fit:
        from sklearn import cluster
        from sklearn.exceptions import ConvergenceWarning

        cloud, k = rows.cloud, self.n_clusters or 1
        require_points(cloud, k)
        if len(cloud) * k > _MOST_DISTANCES:
            raise InputError(
                f"{k:,} clusters of {len(cloud):,} points would take too long. "
                "Compare on a smaller region."
            )
        few = slice(None, None, max(1, len(cloud) // max(2 * k, _SEEDING_DISTANCES // k)))
        centres, _ = cluster.kmeans_plusplus(
            cloud.points[few], k, sample_weight=cloud.weights[few], random_state=0
        )
        steps = int(np.clip(_DISTANCES_A_CALL // (len(cloud) * k), 1, _MOST_STEPS))
        for done in range(0, _MOST_STEPS, steps):  # in pieces, so that Cancel is heard
            report(done / _MOST_STEPS)
            model = cluster.KMeans(k, init=centres, n_init=1, max_iter=steps)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.fit(cloud.points, sample_weight=cloud.weights)
            if np.allclose(model.cluster_centers_, centres, 0, 1e-4 * cloud.points.std()):
                break
            centres = model.cluster_centers_
        return Fit(labels=cloud.labels(model.labels_), method=self)
