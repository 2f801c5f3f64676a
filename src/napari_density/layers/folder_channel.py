"""Which channel of a folder's files a layer stands for, once napari has split it from the rest."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from napari_density.batch.inputs import channel_in, find_inputs, stem
from napari_density.images.carry_over import calibrate_settings
from napari_density.images.files import IMAGE_SUFFIXES, is_image, list_scenes, read_image
from napari_density.layers.image_source import ImageSource
from napari_density.model.errors import InputError
from napari_density.model.gates import rename_channels
from napari_density.model.picture import Picture
from napari_density.model.progress import report
from napari_density.model.settings import Settings

_CHANNEL_OPTIONS = "channel", "nuclei", "spots"
_COMPARED = 512  # pixels along Y and X, in the middle of the image


def for_files(
    source: ImageSource,
    settings: Settings,
    inputs: Path,
    output: Path,
    opened_from: Mapping[str, str | None],
    pattern: str | None,
) -> tuple[Settings, dict[str, Any]]:
    """The settings with their channels named as the files do it, and the keywords to read them.

    `opened_from` has the file of each layer by its name. A layer that was split from its file
    keeps no record of its channel, so it is recognised by its pixels.
    """
    own = source.image
    if "C" in source.axes.letters or "S" in own.axes:
        return settings, {}
    named = [channel_in(Path(path or ""), pattern) for path in opened_from.values()]
    if all(named):
        settings = settings.with_values({"channel": 0} if own.n_channels == 1 else {})
        return _renamed(settings, own, dict(zip(own.channel_names, named, strict=True))), {}
    found = (
        None
        if source.path
        else _likeliest_file(source.name, inputs, output, opened_from[source.name])
    )
    if found is None or found[1].n_channels == 1:
        return settings, {}
    path, whole = found
    asked = settings.requested.get("channel")
    if own.n_channels == 1 and asked not in (None, source.name):  # settings made on files
        return (
            _with_files_unit(settings, own, whole)
            if asked in whole.channel_names
            else (settings, {})
        )
    numbers = _by_name_or_pixels(own, whole)
    if asked is None and own.n_channels == 1:
        settings = settings.with_values({"channel": 0})
    used = [settings.requested.get(option) for option in _CHANNEL_OPTIONS]
    needed = {own.channel_names[each] if isinstance(each, int) else each for each in used}
    is_part = asked is None and 1 < own.n_channels != whole.n_channels
    if is_part or needed - {None, *numbers, *whole.channel_names}:
        raise InputError(
            f"{path.name} has {whole.n_channels} channels, and it is not clear which of them "
            f"{source.name} stands for. Open one of the files without splitting it, choose its "
            "Channel under Set up, and run the folder again."
        )
    names = {name: whole.channel_names[number] for name, number in numbers.items()}
    return _with_files_unit(_renamed(settings, own, names, numbers), own, whole)


def _by_name_or_pixels(own: Picture, whole: Picture) -> dict[str, int]:
    """The file's number for each of the layers that is clearly one of its channels."""
    numbers = {
        n: whole.channel_names.index(n) for n in own.channel_names if n in whole.channel_names
    }
    if own.shape_zyx == whole.shape_zyx:
        stored = _middle(whole)
        for name, pixels in zip(own.channel_names, _middle(own), strict=True):
            same = [i for i, channel in enumerate(stored) if np.array_equal(channel, pixels, True)]
            if len(same) == 1:
                numbers[name] = same[0]
    return numbers


def _renamed(
    settings: Settings, own: Picture, names: dict[str, Any], numbers: dict[str, int] | None = None
) -> Settings:
    """Options take a channel's number where that is known, and gates its name."""
    values: dict[str, Any] = {}
    for option in _CHANNEL_OPTIONS:
        if (asked := settings.requested.get(option)) is not None:
            name = own.channel_names[asked] if isinstance(asked, int) else asked
            values[option] = (numbers or names).get(name, name)
    if gate := settings.requested.get("gate"):
        values["gate"] = rename_channels(gate, names)
    return settings.with_values(values)


def _with_files_unit(
    settings: Settings, own: Picture, whole: Picture
) -> tuple[Settings, dict[str, Any]]:
    """Splitting also loses the pixel size. The files' own is used, and else the layer's."""
    if not whole.unit:
        return settings, {"spacing": own.spacing, "unit": own.unit}
    if not settings.unit:
        settings = calibrate_settings(
            settings, whole.unit, whole.spacing_zyx[-1] / own.spacing_zyx[-1]
        )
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


def _middle(image: Picture) -> np.ndarray:
    """Every channel of a part of the first frame's middle plane."""
    depth, *sides = image.shape_zyx
    starts = (max(0, (side - _COMPARED) // 2) for side in sides)
    plane = slice(depth // 2, depth // 2 + 1)
    return image.read(0, (plane, *(slice(start, start + _COMPARED) for start in starts)))
