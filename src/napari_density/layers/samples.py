"""The entries of napari's sample menu."""

from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

SAMPLES = {
    "nuclei_2d": "nuclei_2d.tif",
    "nuclei_3d": "nuclei_3d.tif",
    "colour": "colour.png",
    "markers": "markers.tif",
    "bacteria": "bacteria.tif",
    "localisations": "localisations.csv",
    "tracks": "tracks.csv",
    "rings": "rings.csv",
}


def sample_path(key: str) -> Path:
    """The file of one of our own samples."""
    return Path(str(files("napari_density") / "sample_images" / SAMPLES[key]))


def sample_layers(key: str) -> list[Any]:
    """One of our own samples as LayerDataTuples."""
    from napari_density.layers.reader import import_points, open_picture

    path = sample_path(key)
    return import_points(path) if path.suffix == ".csv" else open_picture(path)


def _load_bundled(name: str) -> list[Any]:
    """An image that scikit-image installs with itself, so that nothing is downloaded."""
    from skimage import data

    return [(getattr(data, name)(), {"name": name}, "image")]


nuclei_2d = partial(sample_layers, "nuclei_2d")
nuclei_3d = partial(sample_layers, "nuclei_3d")
colour = partial(sample_layers, "colour")
markers = partial(sample_layers, "markers")
bacteria = partial(sample_layers, "bacteria")
localisations = partial(sample_layers, "localisations")
tracks = partial(sample_layers, "tracks")
rings = partial(sample_layers, "rings")
immunohistochemistry = partial(_load_bundled, "immunohistochemistry")
cell = partial(_load_bundled, "cell")
coins = partial(_load_bundled, "coins")
hubble_deep_field = partial(_load_bundled, "hubble_deep_field")
coffee = partial(_load_bundled, "coffee")
