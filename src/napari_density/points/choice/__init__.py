"""Choosing the scale of the clusters from the points alone.

1. `views` offers a few thousand points that show the data, from close up to far away.
2. `pattern` asks whether they are clustered at all, and at roughly what radius.
3. `sketch` and `joining` draw them as blobs on a background, which guesses each point's cluster.
   Where there is no background, `islands` guesses better.
4. `search` finds the radius and count at which the method agrees best with that guess.
"""

from typing import NamedTuple

import numpy as np

from napari_density.methods.base import Method
from napari_density.methods.cloud import usable_rows
from napari_density.methods.scale import Scale, rim_scale
from napari_density.model.progress import stage
from napari_density.points.choice.islands import islands
from napari_density.points.choice.pattern import clumping, evidence, pilot_radius
from napari_density.points.choice.search import best_scale, for_all_points, rounded
from napari_density.points.choice.sketch import Sketch, sketch_clusters
from napari_density.points.choice.views import MOST_SKETCHED_AXES, View, views
from napari_density.points.window import Window

_SMALLEST_PILE = 4
_LARGE = 4.0  # times the median cluster
_FILLING = 0.15  # of the window: a blob with a pilot radius so large fills it
_MOST_BEADS, _SMALLEST_BEAD, _BEAD_SHARE = 8, 100, 1e-3
_FEWEST_MOLECULES, _FEW_BLINKS, _CLUMPED_SHARE = 20, 25, 0.45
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
        pile = count or _SMALLEST_PILE
        return Choice(Scale(radius or 1.0, pile, pile, alone=True), len(largest) >= pile)
    choice = Choice(_beyond_chance(len(largest), window, radius, count), False)
    for place, view in enumerate(views(fields, window)):
        with stage("Choosing parameters", 1 - 0.5**place, 1 - 0.5 ** (place + 1)):
            if not (sign := evidence(view, blur)):
                continue
            if view.points.shape[1] > MOST_SKETCHED_AXES:
                return Choice(_in_many_axes(view, radius, count), True)
            if found := _sketched(view, blur, may_blink):
                view, sketch, pilot = found
                scale = best_scale(view, sketch, pilot, radius, count, method)
                # Where clusters are rare, the sketch has too few of them to tell them from chance.
                if (view.is_densest or (sign == "spot" and not blur)) and not count:
                    least = _beyond_chance(len(largest), window, scale.radius, None).count
                    scale = scale.holding(least)
                return Choice(scale, True)
    return choice


def _sketched(view: View, blur: float, may_blink: bool) -> tuple[View, Sketch, float] | None:
    """The view to search on, its sketch and its pilot radius; None if it shows no whole cluster."""
    pilot, small = pilot_radius(view, 1.0)
    if not view.is_whole and not small:
        return None
    sketch = sketch_clusters(view, pilot, 1.0)
    if view.is_whole:
        labels = islands(view, len(sketch.sizes))
        if (
            labels is None
            and len(sketch.sizes) == 1
            and pilot > _FILLING * view.windows[0].sides[0]
        ):
            labels = np.ones(len(view.points), np.int64)  # its fringe is no background
        if labels is not None:
            return view, Sketch.certain(labels), pilot
    if (
        may_blink
        and _could_be_molecules(sketch.sizes, len(view.points))
        and (clump := clumping(view)) > 1
    ):
        wider = pilot_radius(view, clump)[0]
        if len((again := sketch_clusters(view, wider, clump)).sizes):
            sketch, pilot = again, wider
    if not len(sketch.sizes):
        return None
    sketch = _without_chance(view, sketch, blur)
    # A few beads hold most of the close pairs, and hide the scale of everything else.
    tiny = len(sketch.sizes) * pilot ** view.points.shape[1] < _BEAD_SHARE * view.volume
    if tiny and len(sketch.sizes) <= _MOST_BEADS and sketch.sizes.max() >= _SMALLEST_BEAD:
        rest = view.only(np.bincount(sketch.rows, sketch.shares * (sketch.clusters == 0)) > 0.5)
        if rest.sizes.min() > _SMALLEST_PILE and evidence(rest, max(blur, pilot)):
            return _sketched(rest, blur, may_blink) or (view, sketch, pilot)
    return view, sketch, pilot


def _without_chance(view: View, sketch: Sketch, blur: float) -> Sketch:
    """A few large clusters can be all that is not random, and the many small ones then chance."""
    sizes = sketch.sizes
    usual = _LARGE * np.median(sizes)
    for least in sorted({usual, max(usual, sizes.max() / 2)}, reverse=True):
        large = np.r_[False, sizes > least][sketch.clusters]
        rest = view.only(np.bincount(sketch.rows, sketch.shares * large) < 0.5)
        if large.any() and rest.sizes.min() > _SMALLEST_PILE and not evidence(rest, blur):
            kept = np.unique(sketch.clusters * large, return_inverse=True)[1]
            return sketch._replace(clusters=kept)
    return sketch


def _could_be_molecules(sizes: np.ndarray, points: int) -> bool:
    """Blinking molecules are many and leave few points alone. Most blink little, some a lot."""
    if len(sizes) < _FEWEST_MOLECULES or sizes.sum() < _CLUMPED_SHARE * points:
        return False
    small, large = np.quantile(sizes, (0.2, 0.9))
    return bool(small < _FEW_BLINKS and large > 2 * small)


def _in_many_axes(view: View, radius: float | None, count: float | None) -> Scale:
    """No even background fills so many dimensions, so only stray points need keeping out."""
    scale = rim_scale(usable_rows(view.points, None).cloud, count and view.thinned(count))
    if radius and not count:
        typical = float(np.median(view.neighbours_within(radius)))
        scale = scale._replace(count=max(_SMALLEST_PILE, 1 + typical / 2))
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
