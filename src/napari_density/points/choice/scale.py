"""One radius and count for some fields of points, or the answer that they hold no clusters."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_density.methods.base import Method
from napari_density.methods.cloud import usable_rows
from napari_density.methods.scale import Scale, rim_scale
from napari_density.model.progress import stage
from napari_density.model.units import round_digits
from napari_density.points.choice.evidence import evidence
from napari_density.points.choice.reference import (
    SMALLEST_PILE,
    reference_at_width,
    reference_by_valleys,
    reference_clusters,
    reference_in_many_axes,
)
from napari_density.points.choice.search import best_scale, for_all_points
from napari_density.points.choice.views import MOST_SPATIAL_AXES, DensityView, Field, views
from napari_density.points.choice.width import Width, choose_width
from napari_density.points.window import StudyWindow

_SPARSE_NEIGHBOURHOOD = 2.0  # points, by chance
_CHANCE_CORES = 0.03  # in the whole field


class ChosenScale(NamedTuple):
    scale: Scale
    clustered: bool
    """If not, the scale is one at which chance would rarely make a cluster."""
    diameter: float | None = None
    """The width that the clusters share, if they do."""
    stable: tuple[float, ...] = ()
    clusters: int | None = None
    """How many there are, where a thinned field with no background shows them all."""


def choose_scale(
    fields: list[Field],
    window: StudyWindow,
    *,
    radius: float | None = None,
    count: float | None = None,
    diameter: float | None = None,
    blur: float = 0.0,
    may_blink: bool = False,
    cell_scale: float | None = None,
    method: Method | None = None,
) -> ChosenScale:
    """One scale for fields of finite points that each fill the same window.

    A `radius` or `count` that is given is kept. Closeness within `blur` is no sign of clustering.
    With `may_blink`, many small clumps are taken for molecules of the background.
    Localisations have a `cell_scale`, beyond which a shape, however sharp, is no cluster.
    A `diameter` is estimated if it is None, and 0 stands for none.
    A `method` with nothing set is tried out, so that the scale suits it in particular.
    """
    largest, background = max(fields, key=lambda field: len(field.points))
    crowd = len(largest) if background is None else round(np.median(background) * window.area)
    if not len(window.sides):
        pile = count or SMALLEST_PILE
        return ChosenScale(Scale(radius or 1.0, pile, pile, alone=True), len(largest) >= pile)
    localised = cell_scale is not None
    for place, view in enumerate(replace(v, localised=localised) for v in views(fields, window)):
        with stage("Choosing parameters", 1 - 0.5**place, 1 - 0.5 ** (place + 1)):
            sign = evidence(view, blur)
            if sign and view.points.shape[1] > MOST_SPATIAL_AXES:
                return ChosenScale(_in_many_axes(view, radius, count, method), True, diameter)
            if diameter:
                reference = reference_at_width(view, diameter, blur)
            elif sign:
                reference = reference_clusters(view, blur, may_blink)
            else:
                reference = reference_by_valleys(view, blur)
            if reference:
                width = Width()
                if diameter != 0:
                    reference, width = choose_width(reference, diameter, blur, cell_scale)
                scale = best_scale(*reference, radius, count, method, width.diameter)
                # Where clusters are rare, the reference has too few to tell them from chance.
                rare = view.is_densest or (sign == "spot" and not blur and scale.on_background)
                if rare and not count:
                    least = _beyond_chance(crowd, window, scale.radius, None).count
                    scale = scale.holding(least)
                shows_all = view.is_whole and len(fields) == 1 and not scale.on_background
                clusters = len(reference.memberships.sizes) if shows_all and view.kept < 1 else None
                return ChosenScale(scale, True, *width, clusters)
    radius = radius or (diameter or 0) / 2 or (0 if count else 2 * blur)
    return ChosenScale(_beyond_chance(crowd, window, radius, count), False, diameter)


def _in_many_axes(
    view: DensityView, radius: float | None, count: float | None, method: Method | None
) -> Scale:
    """No even background fills so many dimensions, so the knee of the k-distances mostly serves."""
    scale = rim_scale(usable_rows(view.points, None).cloud, count and view.thinned(count))
    if reference := reference_in_many_axes(view, scale):
        return best_scale(*reference, radius, count, method)
    if radius and not count:
        typical = float(np.median(view.neighbours_within(radius)))
        scale = scale._replace(count=max(SMALLEST_PILE, 1 + typical / 2))
    return for_all_points(scale._replace(radius=radius or round_digits(scale.radius)), view, count)


def _beyond_chance(
    size: int, window: StudyWindow, radius: float | None, count: float | None
) -> Scale:
    """A count that an even spread of `size` points rarely reaches within the radius."""
    from scipy.special import gammaincinv, pdtrik

    rarely = _CHANCE_CORES / size
    if not radius:
        expected = gammaincinv(max(count - 1, 1), rarely) if count else _SPARSE_NEIGHBOURHOOD
        radii = window.sides[0] * np.geomspace(1e-12, 1, 500)
        within = np.searchsorted(window.log_share_within(radii), np.log(expected / size))
        radius = round_digits(radii[max(within - 1, 0)])
    if not count:
        expected = size * float(np.exp(window.log_share_within(np.array(radius))))
        count = float(np.ceil(pdtrik(1 - rarely, expected))) + 2
    return Scale(radius, count, count)
