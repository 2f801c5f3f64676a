"""What the report keeps of each file, and which files deserve a second look.

An entry is plain data, so a later run can report a file that it skips.
"""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from napari_density.images.overlay import choose_view, draw_outlines
from napari_density.io import results as files
from napari_density.model.image_result import ImageResult
from napari_density.model.picture import Picture, middle_window
from napari_density.model.results import Result
from napari_density.model.units import round_digits

Entry = dict[str, Any]

_THUMBNAIL_SIDE = 320
_TINT = 0.2  # so that objects which were missed stand out where outlines are too fine to see
_JUDGED_SIDE = 1024  # pixels, in the middle of the plane

KINDS = "failed", "empty", "out of focus", "saturated", "unlike the rest"
SATURATED_SHARE = 0.01
_FEWEST_TO_COMPARE = 3
_DEVIATIONS = 3.5
_MAD_TO_DEVIATION = 1.4826
_SHARPEST = 0.7  # pixels: below this, differences in blur are those of the pixel grid
# How many times the median, or what fraction of it, a figure must be before it matters.
_FACTORS = {"blur": 1.4, "count": 2.0, "diameter": 1.3, "brightness": 2.0}
_WORDS = {"count": "Its count", "diameter": "Its median diameter", "brightness": "Its brightness"}

_FINE, _COARSE = 1.0, 4.0  # pixels
_STRONG_PERCENTILE = 99.5
_PILE = 4  # times as many pixels at the greatest value as at the next


class FileEntry(NamedTuple):
    """One input of the report. It has an `entry`, or else the `error` with which it failed."""

    name: str
    entry: Entry | None
    error: str
    columns: Mapping[str, str]
    """The parts of its name that the pattern picks out."""


def report_entry(result: Result, image: object, drafts: Path) -> Entry:
    """A file's count, settings, thumbnail and the figures by which it is flagged."""
    entry = {
        "noun": result.noun,
        "count": result.n_clusters,
        "totals": result.totals,
        "notes": list(result.notes),
        "settings": result.settings.model_dump(mode="json"),
    }
    if isinstance(result, ImageResult) and isinstance(image, Picture):
        return entry | _describe_image(result, image)
    if (drafts / files.PLOT).exists():
        with Image.open(drafts / files.PLOT) as plot:
            entry["thumbnail"] = _thumbnail(plot)
    return entry


def _describe_image(result: ImageResult, image: Picture) -> Entry:
    view, table = choose_view(image, result.labels), result.table
    channels = image.read(0, view.window)[:, 0]
    objects = Picture(result.labels, result.axes).read(0, view.window)[0, 0] != 0
    channel = result.settings.resolved.get("channel")
    used = channels if channel is None else channels[[channel]]
    sides = _THUMBNAIL_SIDE, _THUMBNAIL_SIDE
    thumbnail = draw_outlines(image, result.labels, view, sides, _TINT, result.spots, channel)
    middle = middle_window(objects.shape, [_JUDGED_SIDE] * 2)
    means = table.filter(regex="^mean_intensity")
    means = means if channel is None else means.iloc[:, [channel]]
    return {
        "thumbnail": _thumbnail(Image.fromarray(thumbnail)),
        "view": view.caption,
        "channels": list(image.channel_names),
        "blur": blur_width(used[:, *middle].mean(axis=0, dtype=float)),
        "saturated": saturated_share(channels, objects),
        "diameter": _finite(table["equivalent_diameter"].median()),
        "brightness": _finite(means.mean(axis=1).median()),
    }


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _thumbnail(image: Image.Image) -> str:
    small, file = image.convert("RGB"), BytesIO()
    small.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    small.save(file, "JPEG", quality=70, subsampling=0, optimize=True)  # thin outlines keep colour
    return b64encode(file.getvalue()).decode("ascii")


def flags_of(entries: Sequence[FileEntry]) -> list[dict[str, str]]:
    """Each file's reasons by their kind. Focus and likeness go by the files that have objects."""
    blurred = _outliers(entries, "blur")
    unlike = {name: _outliers(entries, name) for name in _WORDS}
    found = []
    for index, (_, entry, error, _) in enumerate(entries):
        if entry is None:
            found.append({"failed": error} if error else {})
            continue
        flags = {} if entry["count"] else {"empty": ""}
        if blurred.get(index, 0) > 1:
            reason = f"Its edges are {blurred[index]:.2g} times as wide as in the other files."
            flags["out of focus"] = reason
        if entry.get("saturated", 0) > SATURATED_SHARE:
            whose = f"its {entry['noun']}s'" if entry["count"] else "its"
            reason = f"{entry['saturated']:.0%} of {whose} pixels are at the detector's limit."
            flags["saturated"] = reason
        reasons = [
            f"{_WORDS[name]} is {round_digits(ratios[index], 2):g} times that of the other files."
            for name, ratios in unlike.items()
            if index in ratios
        ]
        found.append(flags | ({"unlike the rest": " ".join(reasons)} if reasons else {}))
    return found


def _outliers(entries: Sequence[FileEntry], name: str) -> dict[int, float]:
    """The ratio to the median, of the files whose figure is both far from it and rare."""
    values, of_objects = {}, []
    for index, (_, entry, *_) in enumerate(entries):
        if entry and (value := entry.get(name)) is not None:
            value = max(value, _SHARPEST) if name == "blur" else value
            if value > 0:
                values[index] = value
                of_objects += [value] * bool(entry["count"])
    usual = np.log(of_objects)
    if len(usual) < _FEWEST_TO_COMPARE:
        return {}
    centre = np.median(usual)
    spread = _MAD_TO_DEVIATION * np.median(abs(usual - centre))
    if name == "count":  # which varies by chance, however alike the wells are
        spread = max(spread, np.exp(-centre / 2))
    least = max(_DEVIATIONS * spread, np.log(_FACTORS[name]))
    ratios = {index: value / np.exp(centre) for index, value in values.items()}
    return {index: ratio for index, ratio in ratios.items() if abs(np.log(ratio)) > least}


def blur_width(plane: np.ndarray) -> float | None:
    """The standard deviation of the blur on a plane's strong edges, in pixels. None without any.

    Smoothing by s lowers the slope of an edge of blur b in proportion to 1 / sqrt(s² + b²), so the
    ratio of the slopes at two scales gives b, whatever the contrast and the number of edges. Only
    the part of the fine slope along the coarse one is taken, in which noise cancels.
    """
    finite = np.isfinite(plane)
    if min(plane.shape) < 2 * _COARSE or not finite.any():
        return None
    values = np.where(finite, plane, plane[finite].mean()).astype(float)
    values = ((values - values.min()) / (np.ptp(values) or 1)).astype(np.float32)
    fine, coarse = (
        np.array([ndimage.gaussian_filter(values, scale, order) for order in ((1, 0), (0, 1))])
        for scale in (_FINE, _COARSE)
    )
    squared = (coarse**2).sum(axis=0)
    strong = squared > np.percentile(squared, _STRONG_PERCENTILE) / 4
    crest = strong & (squared >= 0.95 * ndimage.maximum_filter(squared, 3))
    if not crest.any():
        return None
    ratio = max(float(np.median((fine * coarse).sum(axis=0)[crest] / squared[crest])), 1.01)
    return float(np.sqrt(max(_COARSE**2 - (ratio * _FINE) ** 2, 0) / (ratio**2 - 1)))


def saturated_share(channels: np.ndarray, objects: np.ndarray) -> float:
    """The share of the objects' pixels at the detector's limit, in the channel where it is most.

    A camera may fill any number of bits, so its limit is known by the pixels that pile up there.
    Where there are no objects, all pixels count.
    """
    shares = [0.0]
    for channel in channels:
        values = channel[np.isfinite(channel)]
        if not len(values) or (limit := values.max()) <= 0:
            continue
        lower = values[values < limit]
        at_next = np.count_nonzero(lower == lower.max()) if len(lower) else 0
        if len(values) - len(lower) > _PILE * at_next:
            shares.append(float(np.mean((channel[objects] if objects.any() else channel) == limit)))
    return max(shares)
