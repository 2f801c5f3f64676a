"""Choosing the scale of the clusters from the points alone.

1. `views` offers a few thousand points that show the data, from close up to far away.
2. `pattern` asks whether they are clustered at all, and at roughly what radius.
3. `guess` says which cluster each point is probably in: by a `sketch` of blobs on a background,
   or where there is no background by the `islands` or `basins` of the points.
4. `search` finds the radius and count at which the method agrees best with that guess.

The rows of tracks are not independent, so `tracked` takes the place of steps 1 to 3 for them.
"""

from typing import NamedTuple

import numpy as np

from napari_density.methods.base import Method
from napari_density.methods.cloud import usable_rows
from napari_density.methods.scale import Scale, rim_scale
from napari_density.model.progress import stage
from napari_density.model.units import rounded
from napari_density.points.choice.guess import (
    SMALLEST_PILE,
    guess_beyond,
    guess_by_valleys,
    guess_clusters,
)
from napari_density.points.choice.pattern import evidence
from napari_density.points.choice.search import best_scale, for_all_points
from napari_density.points.choice.views import MOST_SKETCHED_AXES, View, views
from napari_density.points.window import Window

_SPARSE_NEIGHBOURHOOD = 2.0  # points, by chance
_CHANCE_CORES = 0.03  # in the whole field


class Choice(NamedTuple):
    scale: Scale
    clustered: bool
    """If not, the scale is one at which chance would rarely make a cluster."""


def choose_scale(
    fields: list[np.ndarray],
    window: Window,
    *,
    radius: float | None = None,
    count: float | None = None,
    blur: float = 0.0,
    may_blink: bool = False,
    method: Method | None = None,
) -> Choice:
    """One scale for fields of finite points that each fill the same window.

    A `radius` or `count` that is given is kept. Closeness within `blur` is no sign of clustering.
    With `may_blink`, many small clumps are taken for molecules of the background.
    A `method` with nothing set is tried out, so that the scale suits it in particular.
    """
    largest = max(fields, key=len)
    if not len(window.sides):
        pile = count or SMALLEST_PILE
        return Choice(Scale(radius or 1.0, pile, pile, alone=True), len(largest) >= pile)
    for place, view in enumerate(views(fields, window)):
        with stage("Choosing parameters", 1 - 0.5**place, 1 - 0.5 ** (place + 1)):
            sign = evidence(view, blur)
            if sign and view.points.shape[1] > MOST_SKETCHED_AXES:
                return Choice(_in_many_axes(view, radius, count, method), True)
            if (
                guess := guess_clusters(view, blur, may_blink)
                if sign
                else guess_by_valleys(view, blur)
            ):
                scale = best_scale(*guess, radius, count, method)
                # Where clusters are rare, the sketch has too few of them to tell them from chance.
                rare = view.is_densest or (sign == "spot" and not blur and scale.on_background)
                if rare and not count:
                    least = _beyond_chance(len(largest), window, scale.radius, None).count
                    scale = scale.holding(least)
                return Choice(scale, True)
    return Choice(_beyond_chance(len(largest), window, radius, count), False)


def _in_many_axes(
    view: View, radius: float | None, count: float | None, method: Method | None
) -> Scale:
    """No even background fills so many dimensions, so the knee of the k-distances mostly serves."""
    scale = rim_scale(usable_rows(view.points, None).cloud, count and view.thinned(count))
    if guess := guess_beyond(view, scale):
        return best_scale(*guess, radius, count, method)
    if radius and not count:
        typical = float(np.median(view.neighbours_within(radius)))
        scale = scale._replace(count=max(SMALLEST_PILE, 1 + typical / 2))
    return for_all_points(scale._replace(radius=radius or rounded(scale.radius)), view, count)


def _beyond_chance(size: int, window: Window, radius: float | None, count: float | None) -> Scale:
    """A count that an even spread of `size` points rarely reaches within the radius."""
    from scipy.special import gammaincinv, pdtrik

    rarely = _CHANCE_CORES / size
    if not radius:
        expected = gammaincinv(max(count - 1, 1), rarely) if count else _SPARSE_NEIGHBOURHOOD
        radii = window.sides[0] * np.geomspace(1e-12, 1, 500)
        within = np.searchsorted(window.log_share_within(radii), np.log(expected / size))
        radius = rounded(radii[max(within - 1, 0)])
    if not count:
        expected = size * float(np.exp(window.log_share_within(np.array(radius))))
        count = float(np.ceil(pdtrik(1 - rarely, expected))) + 2
    return Scale(radius, count, count)
