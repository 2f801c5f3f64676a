"""napari's reader for the formats that it cannot open by itself: CZI, ND2 and LIF."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from napari.utils.notifications import show_info, show_warning

from napari_density.io.images import list_scenes
from napari_density.layers.appearance import LayerData
from napari_density.layers.importing import image_layers
from napari_density.model.errors import InputError

MOST_SCENES = 24


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    return read_scenes if isinstance(path, str) else None


def read_scenes(path: str) -> list[LayerData]:
    """A layer for each scene. The first lies on top, and is the only one that is visible."""
    scenes = list_scenes(path)
    if len(scenes) < 2:
        return image_layers(path)
    if len(scenes) > MOST_SCENES:
        show_info(
            f"Opened the first {MOST_SCENES} of {len(scenes)} scenes. "
            "Files ▸ Run on every file works through all of them."
        )
    layers: list[LayerData] = []
    refusals = []
    for number, scene in enumerate(scenes[:MOST_SCENES], 1):
        try:
            ((data, keywords, kind),) = image_layers(path, scene.series)
            np.asarray(
                data[(-1,) * data.ndim]
            )  # napari would drop all layers for one that is cut off
        except InputError as error:
            refusals.append(str(error))
            continue
        own = {"name": f"{Path(path).stem} [{scene.name or number}]", "visible": not layers}
        layers.insert(0, (data, keywords | own, kind))
    if not layers:
        raise InputError(refusals[0])
    if refusals:
        show_warning(f"Left out {len(refusals)} of the scenes. {refusals[0]}")
    return layers
