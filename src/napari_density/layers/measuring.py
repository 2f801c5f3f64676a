"""Measuring a Labels layer on an Image layer, and the layers that show what was measured."""

from typing import Any
from weakref import ref

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer, Points

from napari_density.images.inputs import channel_number
from napari_density.layers.appearance import MADE_HERE, LayerData, label_features, labels_layer
from napari_density.layers.colouring import colouring_of
from napari_density.layers.image_source import ImageSource
from napari_density.layers.output_layers import OutputLayers, output_layers
from napari_density.layers.place import Place, transformed
from napari_density.layers.regions import Marked
from napari_density.model.errors import InputError
from napari_density.model.image_result import ImageResult
from napari_density.model.picture import SPACE

_OUR_FEATURES = "napari_density_features"
_SPOT_PIXELS = 6


def labels_on(source: ImageSource, layer: Layer) -> Any:
    """A copy of a Labels layer's data, with the axes of the source's labels.

    A layer that was opened without a scale or position is taken to lie on the image's pixels.
    """
    marked = Marked.of(layer)
    labels = source.labels_of(marked)
    if labels is None and np.array_equal(marked.place.to_world(), np.eye(layer.ndim + 1)):
        labels = marked.labels
    if labels is None:
        raise InputError(
            f"{layer.name} does not lie on the pixels of {source.name}. Give both layers the same "
            "shape, scale and position."
        )
    return labels.copy() if isinstance(labels, np.ndarray) else labels


def spots_among(source: ImageSource, layer: Layer) -> Any:
    """A Points or Labels layer as the `spots` of `measure`."""
    if not isinstance(layer, Points):
        return labels_on(source, layer)
    _, place = source.placed(np.broadcast_to(0, source.image.label_shape))
    if layer.ndim < place.ndim:
        raise InputError(f"{layer.name} has fewer axes than {source.name}, so it cannot lie on it.")
    world = transformed(Place.of(layer).to_world(place.units), layer.data)[:, -place.ndim :]
    pixels = transformed(np.linalg.inv(place.to_world()), world)
    return pixels[:, [role != "C" for role in source.axes.letters[-place.ndim :]]]


def describe_objects(layer: Labels, result: ImageResult) -> None:
    """Make the table the layer's features, unless it has features of the user's own."""
    ours = MADE_HERE in layer.metadata or _OUR_FEATURES in layer.metadata
    if ours or layer.features.empty:
        layer.features = label_features(result.table)
        layer.metadata[_OUR_FEATURES] = True
    if MADE_HERE in layer.metadata and result.method:
        layer.metadata.update(table=result.table, settings=result.settings, summary=result.summary)


def show_parts(viewer: ViewerModel, owner: Layer, source: ImageSource, result: ImageResult) -> None:
    """Show the counted spots and the cells' nuclei, in place of earlier ones not edited."""
    selected = viewer.layers.selection.active
    for what, made in (("nuclei", _nuclei(source, result)), ("spots", _spots(source, result))):
        output = output_layers(owner, what)
        is_outdated = bool(made) or getattr(result, what) is None
        if is_outdated and not output.edited:
            output.remove(viewer)
        if made:
            output.show(viewer, made, outlines=True)
    if selected is not None and selected in viewer.layers:
        viewer.layers.selection.active = selected


def _nuclei(source: ImageSource, result: ImageResult) -> list[LayerData]:
    if result.nuclei is None or result.method is None:  # those given to measure have a layer
        return []
    own = result.nuclei.copy() if isinstance(result.nuclei, np.ndarray) else result.nuclei
    data, place = source.placed(own)
    return [labels_layer(data, f"{source.name} nuclei", place)]


def _spots(source: ImageSource, result: ImageResult) -> list[LayerData]:
    if result.spots is None or result.settings.resolved.get("spots") is None:
        return []
    spots = result.spots[result.spots["label"] > 0]
    _, place = source.placed(np.broadcast_to(0, source.image.label_shape))
    sizes = dict(zip(SPACE, source.image.spacing_zyx, strict=True))
    roles = source.axes.letters[-place.ndim :]
    names = ["frame" if role == "T" else f"centroid_{role.lower()}" for role in roles]
    channel = channel_number(result.settings.resolved["spots"], source.image)
    places = spots.assign(centroid_c=channel).reindex(columns=names, fill_value=0).to_numpy(float)
    keywords = {
        "name": f"{source.name} counted spots",
        "features": spots.reset_index(drop=True),
        "size": _SPOT_PIXELS,
        "face_color": "transparent",
        "border_color": "yellow",
        "border_width": 0.12,
        "metadata": {MADE_HERE: "result"},
        **place.keywords(),
    }
    return [(places / [sizes.get(role, 1) for role in roles], keywords, "points")]


class BorrowedLabels(OutputLayers):
    """The user's Labels layer, in the place of a result's own. Its pixels stay as they are."""

    def __init__(self, layer: Labels, ids: np.ndarray) -> None:
        super().__init__()
        self._layers, self._ids = [ref(layer)], ids

    def hide_clusters(self, viewer: ViewerModel, hidden: np.ndarray) -> None:
        for layer in self.layers(viewer):
            colouring_of(layer).hide(layer, hidden.astype(np.int64), self._ids)
