"""An image with the outlines of its objects. Pillow draws it, as a plate has thousands."""

from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from napari_density.io.figures import CLUSTER_COLOURS
from napari_density.model.picture import SPACE, Array, Picture, middle_window, reorder

_SIDES = 768, 4096  # pixels: smaller images are enlarged, so that outlines hide little
_CONTRAST_PERCENTILES = 0.1, 99.8
_CONTRAST_SAMPLE = 20_000
_LEAST_RANGE = 20  # times the usual difference between neighbouring pixels
CHANNEL_COLOURS = np.array([[0, 1, 0], [1, 0, 1], [0, 0.6, 1], [1, 0.7, 0], [1, 0, 0]], np.float32)
_OUTLINE_COLOURS = np.array([ImageColor.getrgb(colour) for colour in CLUSTER_COLOURS], np.uint8)
_RING_PIXELS = 3  # the radius around a counted spot
_FOOTER = 30  # pixels


class OverlayView(NamedTuple):
    """The part of an image's first frame that a flat figure shows."""

    window: tuple[slice, ...]
    """One plane, along Z, Y and X."""
    caption: str


def choose_view(image: Picture, labels: Array) -> OverlayView:
    """The first frame's plane with most objects; of a huge plane, its middle."""
    depth, *sides = image.shape_zyx
    plane = depth // 2
    if depth > 1 and isinstance(labels, np.ndarray):
        filled = np.count_nonzero(reorder(labels, image.label_axes, SPACE), axis=(1, 2))
        plane = int(filled.argmax()) if np.ptp(filled) else plane
    most = _SIDES[1] if isinstance(labels, np.ndarray) else _SIDES[1] // 2
    window = (slice(plane, plane + 1), *middle_window(sides, [most] * 2))
    remarks = [
        f"frame 0 of {image.n_frames}" * (image.n_frames > 1),
        f"plane {plane} of {depth}" * (depth > 1),
        "middle of the image" * (max(sides) > most),
    ]
    return OverlayView(window, ", ".join(filter(None, remarks)))


def draw_outlines(
    image: Picture,
    labels: Array,
    view: OverlayView,
    sides: tuple[int, int] = _SIDES,
    tint: float = 0,
    spots: Any = None,
    channel: int | None = None,
) -> np.ndarray:
    """The view as 8-bit RGB with square pixels, its longer side within `sides`.

    Each label is outlined in its colour, and `tint` of that colour lies on its inside. Those of the
    table `spots` that lie in the view and in an object get a yellow ring. A `channel` is shown
    alone, in grey.
    """
    ids = Picture(labels, image.label_axes).read(0, view.window)[0, 0]
    stretch = np.array(image.spacing_zyx[1:]) / min(image.spacing_zyx[1:])
    longest = (stretch * ids.shape).max()
    zoom = min(np.ceil(sides[0] / longest), sides[1] / longest)
    rows, columns = (
        (np.arange(max(1, int(length * factor))) / factor).astype(int)
        for length, factor in zip(ids.shape, zoom * stretch, strict=True)
    )
    ids, values = ids.take(columns, 1)[rows], image.read(0, view.window)[:, 0]
    values = values if channel is None else values[[channel]]
    # Each pixel that is shown is coloured once, however far it is enlarged.
    (rows, down), (columns, across) = (np.unique(a, return_inverse=True) for a in (rows, columns))
    colours = _mix_to_rgb(values[:, rows].take(columns, 2), image.is_rgb and channel is None)
    colours = colours.take(across, 1)[down]
    width = 2 if zoom >= (0.75 if tint else 2) else 1  # a tinted view is shown small
    rim = np.zeros(ids.shape, bool)
    for own, marks in (ids, rim), (ids.T, rim.T):
        differs = own[width:] != own[:-width]
        marks[width:] |= differs
        marks[:-width] |= differs
    drawn, pixels = np.flatnonzero((ids > 0) & (rim | bool(tint))), colours.reshape(-1, 3)
    ink = _OUTLINE_COLOURS.take((ids.take(drawn).astype(int) - 1) % len(_OUTLINE_COLOURS), 0)
    share = np.where(rim.take(drawn), np.float32(1), np.float32(tint))[:, None]
    pixels[drawn] = ink * share + pixels.take(drawn, 0) * (1 - share)
    if spots is not None:
        pen = ImageDraw.Draw(sheet := Image.fromarray(colours))
        for y, x in (_spots_in(spots, image, view) + 0.5) * zoom * stretch:
            pen.circle((x, y), max(1, _RING_PIXELS * zoom), outline="yellow")
        return np.array(sheet)
    return colours


def _spots_in(spots: Any, image: Picture, view: OverlayView) -> np.ndarray:
    """The Y and X, from the view's corner, of the counted spots in its plane and the next two."""
    columns = ["frame", *(f"centroid_{axis}" for axis in "zyx")]
    places = spots[spots["label"] > 0].reindex(columns=columns, fill_value=0).to_numpy(float)
    corner = 0, *(cut.start for cut in view.window)
    places = places / (1, *image.spacing_zyx) - corner
    seen = (places[:, 0] == 0) & (abs(places[:, 1]) <= 1) & (places[:, 2:] >= -0.5).all(axis=1)
    return places[seen, 2:]


def overlay_image(
    image: Picture, labels: Array, caption: str, spots: Any = None, channel: int | None = None
) -> Image.Image:
    """The outlined image, or one `channel` of it, above a line with `caption` and a scale bar."""
    view = choose_view(image, labels)
    pixels = draw_outlines(image, labels, view, spots=spots, channel=channel)
    height, width = pixels.shape[:2]
    sheet = Image.new("RGB", (max(width, _SIDES[0]), height + _FOOTER))
    sheet.paste(Image.fromarray(pixels))
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(_FOOTER // 2)
    middle = height + _FOOTER // 2
    pen.text((8, middle), "; ".join(filter(None, [caption, view.caption])), font=font, anchor="lm")

    across = len(range(image.shape_zyx[2])[view.window[2]]) * image.spacing_zyx[2]
    decade = 10 ** np.floor(np.log10(across / 6))
    length = max(step * decade for step in (1, 2, 5) if step * decade <= across / 6 * 1.001)
    right = sheet.width - 8
    left = right - round(length / across * width)
    pen.rectangle((left, middle - 2, right - 1, middle + 2), "white")
    unit = (image.unit or "pixels").replace("µ", "u")  # Pillow's own font has no µ
    pen.text((left - 8, middle), f"{length:g} {unit}", font=font, anchor="rm")
    return sheet


def _mix_to_rgb(channels: np.ndarray, is_rgb: bool) -> np.ndarray:
    if is_rgb and channels.dtype == np.uint8:
        return np.moveaxis(channels, 0, -1)
    if is_rgb:
        mixed = np.moveaxis(_stretch(channels), 0, -1)
    else:
        tints = np.ones((1, 3), np.float32) if len(channels) == 1 else CHANNEL_COLOURS
        layers = zip(channels, tints, strict=False)
        mixed = np.sum([_stretch(channel)[..., None] * tint for channel, tint in layers], axis=0)
    return (np.minimum(mixed, 1) * 255).astype(np.uint8)


def _stretch(values: np.ndarray) -> np.ndarray:
    """From 0 to 1, with a few outlying pixels clipped."""
    sample = values.ravel()[:: 1 + values.size // _CONTRAST_SAMPLE].astype(float)
    sample = sample[np.isfinite(sample)]
    low, high = np.percentile(sample, _CONTRAST_PERCENTILES) if len(sample) else (0, 1)
    # An empty well stays dark, where its noise would be stretched to white.
    rows = values.reshape(-1, values.shape[-1])[:: 1 + values.size // _CONTRAST_SAMPLE]
    steps = abs(np.diff(np.nan_to_num(rows.astype(float), posinf=0, neginf=0)))
    high = max(high, low + _LEAST_RANGE * np.median(steps)) if steps.size else high
    if high == low:
        high = max(sample.max(), low + 1)
    return np.nan_to_num(np.clip((values - low) / (high - low), 0, 1)).astype(np.float32)
