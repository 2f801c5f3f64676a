"""Settling what a call of `cluster` left open: how to treat blinks, and the method's parameters."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from napari_density.methods.base import Method
from napari_density.methods.scale import ANY_SCALE
from napari_density.model.errors import InputError
from napari_density.model.point_options import PointOptions
from napari_density.points.blinking import Blinking, estimate_blinking, link_blinks
from napari_density.points.choice import Choice, choose_scale
from napari_density.points.choice.tracked import choose_for_tracks
from napari_density.points.items import Items
from napari_density.points.window import Window, window_of

_MOST_BLINKING_AXES = 3
_ONE_LIFE = 8  # dark times, within which two parts of one molecule begin
_BLUR = 1.6  # blink distances, within which two parts of one molecule lie


class Chosen(NamedTuple):
    method: Method
    radius: float
    lateral: float
    nothing_to_find: bool


def choose(
    items: Items, groups: list[Any], window: Window, method: Method, options: PointOptions
) -> Chosen:
    """The method with its unset parameters filled in, and the lengths that go with it."""
    per_radius = method.radius_share
    lateral = method.own_radius if method.radius_parameter else options.xy_radius
    if not len(items):
        return Chosen(method, (lateral or 1.0) / per_radius, lateral or 1.0, True)
    unset = _is_unset(method)
    complete = method.is_complete and not unset
    if complete and lateral:
        return Chosen(method.at_scale(ANY_SCALE), lateral / per_radius, lateral, False)
    count = method.own_count
    tried = method if unset else None
    choose_on = partial(_choice, items, groups, window, options, count=count, method=tried)
    choice = choose_on(items.positions, radius=lateral and lateral / per_radius)
    radius = choice.scale.radius
    lateral = lateral or radius * per_radius
    vectors = items.vectors(lateral, options.z_radius)
    if vectors is not items.positions and not count:
        # Time, features and a radius in z change what a neighbourhood holds.
        choice = choose_on(vectors, radius=radius)
    filled = method.at_scale(ANY_SCALE if complete else choice.scale)
    return Chosen(filled, radius, lateral, unset and not choice.clustered)


def _choice(
    items: Items,
    groups: list[Any],
    window: Window,
    options: PointOptions,
    vectors: np.ndarray,
    **given: Any,
) -> Choice:
    if items.stays is not None:
        by_frame = options.time == "frame"
        return choose_for_tracks(items, vectors, groups, window, by_frame=by_frame, **given)
    fields = [vectors[rows] for rows in groups]
    own = window if vectors is items.positions else window_of(vectors, None)
    # Frames that show no blinking, and blinks that are merged, leave none to allow for.
    may_blink = items.frames is None or items.bodies is not None
    blur = _BLUR * (options.blink_distance or 0.0) * (options.blinking == "merge")
    choice = choose_scale(fields, own, blur=blur, may_blink=may_blink, **given)
    if blur and not choice.clustered and _has_tight_clusters(items, window, options):
        return choose_scale(fields, own, may_blink=may_blink, **given)
    return choice


def _has_tight_clusters(molecules: Items, window: Window, options: PointOptions) -> bool:
    """Whether close molecules are too many even if those that could be one count as one."""
    assert molecules.frames is not None and options.blink_distance
    life = _ONE_LIFE * ((options.dark_time or 0) + 1)
    generous = Blinking(_BLUR * options.blink_distance, life)
    whole = molecules.merged(link_blinks(molecules.positions, molecules.frames, generous))
    fields = [whole.positions[rows] for rows in whole.groups(by_frame=False)]
    return choose_scale(fields, window).clustered


def _is_unset(method: Method) -> bool:
    """Whether the user left every parameter to the data that can be left to it."""
    return all(getattr(method, d.name) is None for d in method.declarations() if d.default is None)


def _is_open(method: Method) -> bool:
    """Whether the method's radius or count is still to be chosen."""
    names = filter(None, (method.radius_parameter, method.count_parameter))
    return _is_unset(method) or any(getattr(method, name) is None for name in names)


def find_molecules(
    items: Items, options: PointOptions, method: Method
) -> tuple[PointOptions, np.ndarray | None]:
    """The options with blinking decided, and each item's molecule if anything needs it."""
    if items.frames is None or not len(items):
        return options, None
    could_blink = items.bodies is None and options.time != "frame"
    could_blink &= items.positions.shape[1] <= _MOST_BLINKING_AXES
    if not could_blink or not _is_open(method) or options.time != "pool":
        options = options.filled(blinking="keep")
    needed = options.chance_test or _is_open(method)
    if options.blinking == "keep" and not (could_blink and needed):
        return options, None
    distance, dark_time = options.blink_distance, options.dark_time
    if distance is None or dark_time is None:
        estimate = estimate_blinking(items.positions, items.frames)
        if estimate is None and options.blinking == "merge" and distance is None:
            raise InputError(
                "The frames show no blinking from which to judge how to merge it. Give "
                "blink_distance and dark_time, or keep every row (blinking='keep')."
            )
        if estimate is None and options.blinking != "merge":
            return options.filled(blinking="keep"), None
        distance = distance or (estimate.distance if estimate else 0.0)
        dark_time = dark_time if dark_time is not None else estimate.dark_time if estimate else 0
    molecules = np.empty(len(items), np.int64)
    found = 0
    for rows in items.groups(by_frame=False):
        own = link_blinks(items.positions[rows], items.frames[rows], Blinking(distance, dark_time))
        molecules[rows], found = own + found, found + int(own.max()) + 1
    options = options.filled(blinking="merge")
    if options.blinking == "merge":
        options = options.replace(blink_distance=distance, dark_time=dark_time)
    return options, molecules
