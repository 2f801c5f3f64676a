"""Settling what a call of `cluster` left open: the method's parameters."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from napari_density.methods.base import Method
from napari_density.methods.scale import ANY_SCALE
from napari_density.points.choice.scale import ChosenScale, choose_scale
from napari_density.points.choice.tracks import choose_for_tracks
from napari_density.points.choice.views import Field
from napari_density.points.clustering.merging import Merging
from napari_density.points.items import Items
from napari_density.points.stays import TrackedItems
from napari_density.points.window import StudyWindow, window_of


class Chosen(NamedTuple):
    method: Method
    radius: float
    xy_radius: float
    nothing_to_find: bool


def choose(
    items: Items,
    groups: list[Any],
    window: StudyWindow,
    method: Method,
    merging: Merging,
    localised: bool,
) -> Chosen:
    """The method with its unset parameters filled in, and the lengths that go with it."""
    options, per_radius = merging.options, method.radius_share
    xy_radius = method.own_radius if method.radius_parameter else options.xy_radius
    if not len(items):
        return Chosen(method, (xy_radius or 1.0) / per_radius, xy_radius or 1.0, True)
    unset = _is_unset(method)
    complete = method.is_complete and not unset
    if complete and xy_radius:
        return Chosen(method.at_scale(ANY_SCALE), xy_radius / per_radius, xy_radius, False)
    count = method.own_count
    tried = method if unset else None
    choose_on = partial(
        _choice, items, groups, window, merging, localised, count=count, method=tried
    )
    choice = choose_on(items.positions, radius=xy_radius and xy_radius / per_radius)
    radius = choice.scale.radius
    xy_radius = xy_radius or radius * per_radius
    vectors = items.vectors(xy_radius, options.z_radius)
    if vectors is not items.positions and not count:
        # Time, features and a radius in z change what a neighbourhood holds.
        choice = choose_on(vectors, radius=radius)
    filled = method.at_scale(ANY_SCALE if complete else choice.scale)
    return Chosen(filled, radius, xy_radius, unset and not choice.clustered)


def _choice(
    items: Items,
    groups: list[Any],
    window: StudyWindow,
    merging: Merging,
    localised: bool,
    vectors: np.ndarray,
    **given: Any,
) -> ChosenScale:
    if isinstance(items, TrackedItems):
        by_frame = merging.options.time == "frame"
        return choose_for_tracks(items, vectors, groups, window, by_frame=by_frame, **given)
    own = window if vectors is items.positions else window_of(vectors, None)
    background = None if items.extras.size else items.background
    fields = [Field(vectors, background).take(rows) for rows in groups]
    # Frames that show no blinking, and blinks that are merged, leave none to allow for.
    may_blink = not merging.merged and (items.frames is None or items.bodies is not None)
    localised = localised and background is not None
    blur = merging.blur
    return choose_scale(fields, own, blur=blur, may_blink=may_blink, localised=localised, **given)


def _is_unset(method: Method) -> bool:
    """Whether the user left every parameter to the data that can be left to it."""
    open_ = (d for d in method.declarations() if d.default is None and d.unset != "usual")
    return all(getattr(method, d.name) is None for d in open_)


def is_open(method: Method) -> bool:
    """Whether the method's radius or count is still to be chosen."""
    names = filter(None, (method.radius_parameter, method.count_parameter))
    return _is_unset(method) or any(getattr(method, name) is None for name in names)
