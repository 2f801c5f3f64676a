"""What is no part of the picture: a frame, the surround of a well, a missing tile or a scale bar.

Estimation knows padding by its shape, and sets black and white so that it lies beyond them. Any
tile or crop can then tell it by those two levels.
"""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from napari_density.images.filters import blurred, box_maximum, box_minimum
from napari_density.images.pieces import connected_pieces, long_pieces, looked_up
from napari_density.images.sample import Block
from napari_density.images.signal import brightness_of, filled_from_nearest, pooled
from napari_density.model.image_options import ImageOptions

# Padding holds a straight line so many diameters long. Where it looks like them, no object does.
_LONG, _LONG_LIKE_OBJECTS = 1.0, 4.0
_LONG_SHARE = 0.15  # of a block's side, while the diameter is unknown
_LEVEL = 2.5  # padding lies this many of its own deviations beyond the range; lighting, under 2
_STANDING_OUT = 0.4  # of the range; what differs so much from its area is an object on it
_SOFT_EDGE, _SOFT_PIXELS = 0.25, 4  # diameters, and pixels while the diameter is unknown
_LEAST_FILL, _LEAST_SURROUND = 0.001, 0.04  # of the sample, without noise and with it
_VALUES = 40_000  # enough for the quantiles
_QUANTILES = np.linspace(0.005, 0.995, 199)
_EDGE_STEPS, _CLIFF = 16, 1.5  # so few quantiles span this many times all those of a surround
_LEAST_PICTURE, _FEWEST_ACROSS = 0.02, 40  # as a share of the sample, and in pixels
_OUTLINE_BLUR, _OUTLINE_SLOPE = 2.0, 0.1  # in pixels, and per pixel
_STRAIGHT = 0.75  # 1 for lines at right angles, and 0 for a circle
_ROUND = 0.01  # the outline's distance from a circle, in radii
_WELL, _FIELD = 0.6, 0.92  # the least width of each, as a share of the shorter side
_WELL_PIXELS = 100  # across; on fewer, a nucleus is as round
# Any other outline holds this share of the plane, most of it in one piece, and winds little.
_DRAWN, _MAIN_PART, _WINDING = 0.2, 0.85, 30.0  # the last in pixels over the root of its area

Proof = Literal["shape", "blobs", "many objects"]
Outline = Literal["none", "straight", "well", "field", "drawn", "other"]


class Frame(NamedTuple):
    """What may be padding in a sample."""

    blocks: list[Block]
    """With it left blank."""
    level: float
    """The brightness that parts it from the picture."""
    proof: Proof
    """What it takes to tell it from the background of one large object."""


def without_padding(block: Block, options: ImageOptions) -> Block:
    """The block with no edge where padding meets the picture.

    Padding on the background's side of the range is brought to that end of it. Padding on the
    objects' side is masked, and takes the values beside it.
    """
    assert options.diameter
    alike, unlike = ("black", "white") if options.polarity == "dark" else ("white", "black")
    brightness = brightness_of(block, options)
    if (area := _beyond(brightness, block, options, unlike, _LONG)) is not None:
        block = replace(block, values=np.where(area, getattr(options, unlike), block.values))
    if (area := _beyond(brightness, block, options, alike, _LONG_LIKE_OBJECTS)) is not None:
        is_fill = np.ptp(np.quantile(brightness[area], [0.25, 0.75], method="nearest")) == 0
        inner = _blanked(block, area, 0 if is_fill else _SOFT_EDGE * options.diameter)
        inside = ~area if block.inside is None else block.inside & ~area
        block = replace(block, values=filled_from_nearest(inner, block.values), inside=inside)
    return block


def _beyond(
    brightness: np.ndarray, block: Block, options: ImageOptions, end: str, long: float
) -> np.ndarray | None:
    """The long, level and empty areas beyond "black" or "white", if there are any."""
    assert options.diameter and options.black is not None and options.white is not None
    limit = np.float64(getattr(options, end))
    beyond = brightness > limit if end == "white" else brightness < limit
    run = np.minimum(long * options.diameter / np.array(block.spacing[1:]), block.shape[1:])
    pieces = long_pieces(beyond, run)
    # A picture that lies beyond the range all over was lit differently, and has no padding.
    if not pieces.any() or not long_pieces(~beyond, run / 2).any():
        return None
    within = (pieces > 0) & np.isfinite(brightness)
    mean, deviation = _moments(pieces, within, abs(brightness - limit))
    is_padding = mean > _LEVEL * deviation
    within &= box_maximum(~beyond, 2 * _SOFT_EDGE * options.diameter, block.spacing) == 0
    level = _moments(pieces, within, brightness)[0][pieces[within]]
    stands_out = abs(brightness[within] - level) > _STANDING_OUT * (options.white - options.black)
    is_padding[pieces[within][stands_out]] = False
    return looked_up(is_padding, pieces) > 0 if is_padding.any() else None


def _moments(pieces: np.ndarray, within: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each piece's mean and standard deviation."""
    own, values, count = pieces[within], values[within], int(pieces.max()) + 1
    pixels = np.maximum(np.bincount(own, minlength=count), 1)
    mean = np.bincount(own, values, count) / pixels
    return mean, np.sqrt(np.bincount(own, (values - mean[own]) ** 2, count) / pixels)


def find_frame(blocks: list[Block], options: ImageOptions, end: str) -> Frame | None:
    """Areas at the "black" or the "white" end of the values, with a simple outline."""
    sign = 1.0 if end == "black" else -1.0  # so that padding has the lowest values
    brightness = [brightness_of(block, options) for block in blocks]
    values = np.sort(sign * pooled(brightness, [b.usable() for b in blocks], _VALUES).astype(float))
    if min(blocks[0].shape[1:]) < _FEWEST_ACROSS or not len(values):
        return None
    frames = []
    for top in _tops(values):
        rest = values[values > top]
        if len(rest) < _LEAST_PICTURE * len(values) or rest[len(rest) // 2] == rest[-1]:
            continue  # a drawing or a mask
        is_fill = top == values[0]
        beyond = [some <= top if sign > 0 else some >= -top for some in brightness]
        if found := _outlined(beyond, is_fill):
            areas, outlines = found
            edge = 0 if is_fill else _SOFT_PIXELS * max(blocks[0].spacing[1:])
            inner = [_blanked(block, area, edge) for block, area in zip(blocks, areas, strict=True)]
            is_field_stop = end == "black" and "field" in outlines
            is_outer = any(a[:, [0, -1]].any() or a[:, :, [0, -1]].any() for a in areas)
            is_frame = is_fill and is_outer and outlines <= {"none", "straight"}
            is_certain = is_frame or is_field_stop
            proof: Proof = (
                "many objects" if "drawn" in outlines else "shape" if is_certain else "blobs"
            )
            frames.append(Frame(inner, sign * (top + rest[0]) / 2, proof))
    return min(frames, key=lambda frame: frame.proof == "many objects", default=None)


def _outlined(
    beyond: list[np.ndarray], is_fill: bool
) -> tuple[list[np.ndarray], set[Outline]] | None:
    """The long areas of each block and their outlines, if padding can have those."""
    areas, outlines = [], set()
    for some in beyond:
        areas.append(long_pieces(some, _LONG_SHARE * np.array(some.shape[1:])) > 0)
        outlines.add(outline := _outline(areas[-1]))
        if outline == "other" or (outline == "drawn" and not is_fill):
            return None
    is_enough = max(area.mean() for area in areas) > (0 if is_fill else _LEAST_SURROUND)
    return (areas, outlines) if is_enough else None


def _tops(values: np.ndarray) -> list[float]:
    """Where in the sorted values padding may end: a fill at the first, a surround at a cliff."""
    tops = [values[0]] if values[int(_LEAST_FILL * len(values))] == values[0] else []
    steps = values[(_QUANTILES * len(values)).astype(int)]
    feet, heads = steps[_EDGE_STEPS // 2 : -_EDGE_STEPS], steps[_EDGE_STEPS // 2 + _EDGE_STEPS :]
    spreads = feet - steps[0]
    cliffs = (heads - feet) / np.where(spreads > 0, spreads, np.inf)
    if cliffs.max() > _CLIFF:
        tops.append((feet + heads)[cliffs.argmax()] / 2)
    return tops


def _outline(area: np.ndarray) -> Outline:
    shares = np.count_nonzero(area, axis=(1, 2)) / area[0].size
    plane, pixel = area[abs(shares - 0.5).argmin(), None], (1.0, 1.0, 1.0)
    if plane.all() or not plane.any():
        return "none"
    closed = box_minimum(box_maximum(plane, 1, pixel), 1, pixel)
    dy, dx = np.gradient(blurred(closed, _OUTLINE_BLUR, pixel)[0])
    y, x = np.nonzero(dy * dy + dx * dx > _OUTLINE_SLOPE**2)
    if len(y) < _FEWEST_ACROSS:
        return "other"
    if abs(np.exp(4j * np.arctan2(dy[y, x], dx[y, x])).mean()) > _STRAIGHT:
        return "straight"
    # On a circle, y² + x² is a linear function of y and x, with slopes of twice the centre.
    slopes = np.linalg.lstsq(np.column_stack([y, x, np.ones(len(y))]), y * y + x * x, rcond=None)[0]
    radii = np.hypot(y - slopes[0] / 2, x - slopes[1] / 2)
    width = 2 * radii.mean() / min(area.shape[1:])
    is_round = radii.std() < _OUTLINE_BLUR + _ROUND * min(radii.mean(), *plane.shape[1:])
    if not is_round or width < _WELL or min(2 * radii.mean(), *plane.shape[1:]) < _WELL_PIXELS:
        sizes = connected_pieces(closed == 0)[1]
        is_one = sizes.max() > max(_DRAWN * plane.size, _MAIN_PART * sizes.sum())
        return "drawn" if is_one and len(y) < _WINDING * np.sqrt(sizes.max()) else "other"
    return "field" if width > _FIELD else "well"


def _blanked(block: Block, area: np.ndarray, edge: float) -> Block:
    """Resampling mixes padding into the next pixel of a plane, and a lens into more."""
    reach = max(edge, *block.spacing[1:])
    return block.without(box_maximum(area, reach, (np.inf, *block.spacing[1:])) > 0)
