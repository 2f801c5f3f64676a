"""napari's reader for the formats that it cannot open by itself: CZI, ND2 and LIF."""

from collections.abc import Callable
from pathlib import Path

from napari.utils.notifications import show_info

from napari_density.io.images import list_scenes
from napari_density.layers.appearance import LayerData
from napari_density.layers.importing import image_layers

MOST_SCENES = 24


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    return read_scenes if isinstance(path, str) else None


def read_scenes(path: str) -> list[LayerData]:
    """A layer for each scene. The first lies on top, and is the only one that is visible."""
    scenes = list_scenes(path)
    if len(scenes) == 1:
        return image_layers(path)
    if len(scenes) > MOST_SCENES:
        show_info(
            f"Opened the first {MOST_SCENES} of {len(scenes)} scenes. "
            "Files ▸ Run on every file works through all of them."
        )
    layers: list[LayerData] = []
    for number, scene in enumerate(scenes[:MOST_SCENES], 1):
        ((data, keywords, kind),) = image_layers(path, scene.series)
        own = {"name": f"{Path(path).stem} [{scene.name or number}]", "visible": number == 1}
        layers.insert(0, (data, keywords | own, kind))
    return layers
