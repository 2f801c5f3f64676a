"""The data of a comparison, with their true labels, ready for any method."""

from __future__ import annotations

from collections.abc import Callable
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from napari_density.io.images import read_pixels
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.picture import Picture
from napari_density.model.results import Result
from napari_density.pipeline.clustering import cluster
from napari_density.pipeline.clustering.inputs import as_point_table
from napari_density.pipeline.reports.image_part import image_part
from napari_density.pipeline.segmentation import segment
from napari_density.pipeline.segmentation.inputs import IMAGE_KEYWORDS
from napari_density.plots.comparison import Painter
from napari_density.plots.overlay import outlined, telling_view
from napari_density.plots.points import draw_points
from napari_density.plots.theme import Theme

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PIXELS = 2048**2
_WARM_UP_ROWS, _WARM_UP_SIDE = 500, 96
_PANEL_PIXELS = 400, 900
_PANEL_TINT = 0.55
_PANEL_INK = 0.55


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


def point_trial(data: Any, truth: Any, keywords: dict[str, Any]) -> Trial:
    read = {name: keywords.pop(name, None) for name in ("frames", "tracks", "channels", "unit")}
    points = as_point_table(data, **read)
    if not len(points):
        raise InputError("There are no points to compare methods on.")
    keywords = {"chance_test": False} | keywords
    if truth is not None:
        truth = _numbered(points.column(truth) if isinstance(truth, str) else truth)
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
        known = read_pixels(truth) if isinstance(truth, str | PathLike) else truth
        known = known if hasattr(known, "shape") else np.asarray(known)
        if tuple(known.shape) != whole.label_shape:
            if [n for n in known.shape if n > 1] != [n for n in whole.label_shape if n > 1]:
                raise InputError(
                    f"The true labels have the shape {tuple(known.shape)}, and the image's "
                    f"labels have {whole.label_shape}. Give labels of this image."
                )
            known = np.reshape(known, whole.label_shape)
        truth = part.cut(Picture(known, whole.label_axes))
        truth = _numbered(truth if part.mask is None else np.where(part.mask, truth, 0))
    middle = tuple(
        slice(max(0, (n - _WARM_UP_SIDE) // 2), (n + _WARM_UP_SIDE) // 2) for n in image.shape_zyx
    )

    def run(method: Method, small: bool) -> Result:
        if small:
            return segment(image.cut(0, middle), method, settings=part.settings)
        return segment(image, method, mask=part.mask, **options)

    def paint(axes: Axes, theme: Theme, labels: np.ndarray) -> None:
        view = telling_view(image, truth)
        axes.imshow(outlined(image, labels, view, _PANEL_PIXELS, _PANEL_TINT))

    return Trial(run, truth, part.mask, paint, part.offset, part.notes)


def _numbered(truth: Any) -> np.ndarray:
    """Labels of any type as numbers from 1, with 0 for noise."""
    values = pd.Series(np.asarray(truth).ravel())
    if values.dtype.kind in "biuf":
        values = values.where(values > 0)
    numbers = pd.factorize(values.mask(values == ""), sort=values.dtype.kind in "iuf")[0] + 1
    return numbers.astype(np.int32).reshape(np.shape(truth))
