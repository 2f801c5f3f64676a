"""What the report keeps of one file. It is plain data, so a later run can report a skipped file."""

from base64 import b64encode
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from napari_density.images.measuring.quality import blur_width, saturated_share
from napari_density.io import results as files
from napari_density.model.image_result import ImageResult
from napari_density.model.picture import Picture
from napari_density.model.results import Result
from napari_density.plots.overlay import outlined, telling_view

Entry = dict[str, Any]

_THUMBNAIL_SIDE = 320
_TINT = 0.2  # so that objects which were missed stand out where outlines are too fine to see
_JUDGED_SIDE = 1024  # pixels, in the middle of the plane


class FileEntry(NamedTuple):
    """One input of the report. It has an `entry`, or else the `error` with which it failed."""

    name: str
    entry: Entry | None
    error: str
    columns: Mapping[str, str]
    """The parts of its name that the pattern picks out."""


def report_entry(result: Result, image: Picture | None, drafts: Path) -> Entry:
    """A file's count, settings, thumbnail and the figures by which it is flagged."""
    entry = {
        "noun": result.noun if isinstance(result, ImageResult) else "cluster",
        "count": result.n_clusters,
        "totals": result.totals,
        "notes": list(result.notes),
        "settings": result.settings.model_dump(mode="json"),
    }
    if isinstance(result, ImageResult) and image is not None:
        return entry | _of_image(result, image)
    if (drafts / files.PLOT).exists():
        with Image.open(drafts / files.PLOT) as plot:
            entry["thumbnail"] = _thumbnail(plot)
    return entry


def _of_image(result: ImageResult, image: Picture) -> Entry:
    view, table = telling_view(image, result.labels), result.table
    channels = image.read(view.frame, view.window)[:, 0]
    objects = Picture(result.labels, result.axes).read(view.frame, view.window)[0, 0] != 0
    channel = result.settings.resolved.get("channel")
    used = channels if channel is None else channels[[channel]]
    sides = _THUMBNAIL_SIDE, _THUMBNAIL_SIDE
    thumbnail = outlined(image, result.labels, view, sides, _TINT, result.spots, channel)
    middle = (
        slice(max(0, (n - _JUDGED_SIDE) // 2), (n + _JUDGED_SIDE) // 2) for n in objects.shape
    )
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
