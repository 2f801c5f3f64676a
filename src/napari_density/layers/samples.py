"""The entries of napari's sample menu."""

from collections.abc import Callable
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

_IMAGES = "nuclei_2d.tif", "nuclei_3d.tif", "colour.png", "markers.tif", "bacteria.tif"
_TABLES = "localisations.csv", "tracks.csv", "rings.csv"
SAMPLES = {Path(name).stem: name for name in (*_IMAGES, *_TABLES)}
_BUNDLED = "immunohistochemistry", "cell", "coins", "hubble_deep_field", "coffee"


def sample_path(key: str) -> Path:
    """The file of one of our own samples."""
    return Path(str(files("napari_density") / "sample_images" / SAMPLES[key]))


def sample_layers(key: str) -> list[Any]:
    """One of our own samples as LayerDataTuples."""
    from napari_density.layers.reader import import_points, read_scenes

    path = sample_path(key)
    return import_points(path) if path.suffix == ".csv" else read_scenes(str(path))


def _load_bundled(name: str) -> list[Any]:
    """An image that scikit-image installs with itself, so that nothing is downloaded."""
    from skimage import data

    return [(getattr(data, name)(), {"name": name}, "image")]


def __getattr__(name: str) -> Callable[[], list[Any]]:
    """napari's manifest names a function for each sample."""
    if name not in (*SAMPLES, *_BUNDLED):
        raise AttributeError(name)
    return partial(sample_layers if name in SAMPLES else _load_bundled, name)
