"""Which channel of a folder's files a layer stands for, once napari has split it from the rest."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from napari_density.io.images import IMAGE_SUFFIXES, is_image, list_scenes, read_image
from napari_density.io.sources import find_inputs, stem
from napari_density.layers.image_source import ImageSource
from napari_density.model.errors import InputError
from napari_density.model.picture import Picture
from napari_density.model.progress import report
from napari_density.model.settings import Settings
from napari_density.pipeline.segmentation.carry_over import calibrated

_COMPARED = 512  # pixels along Y and X, in the middle of the image


def with_files_channel(
    source: ImageSource, settings: Settings, inputs: Path, output: Path, opened_from: str | None
) -> tuple[Settings, dict[str, Any]]:
    """The settings with the channel numbered as the files do it, and the keywords to read them.

    A split layer keeps no record of its channel, so it is recognised by its pixels.
    """
    own = source.picture
    if source.path or "C" in source.axes.letters or "S" in own.axes:
        return settings, {}
    found = _likeliest_file(source.name, inputs, output, opened_from)
    if found is None or found[1].n_channels == 1:
        return settings, {}
    path, whole = found
    asked = settings.requested.get("channel")
    all_together = own.n_channels == whole.n_channels and asked is None
    if all_together or (isinstance(asked, str) and asked in whole.channel_names):
        return _with_files_unit(settings, own, whole)
    same = []
    if own.shape_zyx == whole.shape_zyx and (asked is not None or own.n_channels == 1):
        pixels = _middle(own)[own.channel_names.index(asked) if asked in own.channel_names else 0]
        same = [i for i, c in enumerate(_middle(whole)) if np.array_equal(c, pixels, True)]
    if len(same) != 1:
        if own.n_channels == 1 and asked not in (None, source.name):  # settings made on files
            return settings, {}
        raise InputError(
            f"{path.name} has {whole.n_channels} channels, and it is not clear which of them "
            f"{source.name} stands for. Open one of the files without splitting it, choose its "
            "Channel under Set up, and run the folder again."
        )
    return _with_files_unit(settings.with_values({"channel": same[0]}), own, whole)


def _with_files_unit(
    settings: Settings, own: Picture, whole: Picture
) -> tuple[Settings, dict[str, Any]]:
    """Splitting also loses the pixel size. The files' own is used, and else the layer's."""
    if not whole.unit:
        return settings, {"spacing": own.spacing, "unit": own.unit}
    if not settings.unit:
        settings = calibrated(settings, whole.unit, whole.spacing_zyx[-1] / own.spacing_zyx[-1])
    return settings, {}


def _likeliest_file(
    name: str, inputs: Path, output: Path, opened_from: str | None
) -> tuple[Path, Picture] | None:
    """The layer's own file, else the one that it is named after, else the first that opens."""
    paths = [each.path for each in find_inputs(inputs, is_image, IMAGE_SUFFIXES, output)]
    paths.sort(key=lambda path: -len(stem(path)) * name.startswith(stem(path)))
    for path in [Path(opened_from), *paths] if opened_from else paths:
        report()
        with suppress(InputError, IndexError):
            return path, read_image(path, series=list_scenes(path)[0].series)
    return None


def _middle(picture: Picture) -> np.ndarray:
    """Every channel of a part of the first frame's middle plane."""
    depth, *sides = picture.shape_zyx
    starts = (max(0, (side - _COMPARED) // 2) for side in sides)
    plane = slice(depth // 2, depth // 2 + 1)
    return picture.read(0, (plane, *(slice(start, start + _COMPARED) for start in starts)))
