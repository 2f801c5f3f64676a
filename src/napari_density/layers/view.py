"""What part of a layer is in sight, and bringing a cluster there."""

from typing import Any, NamedTuple

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image

from napari_density.images.inputs import channel_number
from napari_density.layers.image_source import ImageSource, can_be_channel
from napari_density.layers.place import Place, transform
from napari_density.layers.source import Source
from napari_density.model.settings import Settings

_LEAST_PIXELS_ACROSS = 60


class View(NamedTuple):
    """The box in sight, in a layer's data coordinates. It is flat along a sliced axis."""

    low: np.ndarray
    high: np.ndarray


def read_view(viewer: ViewerModel, place: Place) -> View:
    """What the canvas shows of a layer at `place`; in a 3-D view, everything."""
    dims, camera = viewer.dims, viewer.scene.camera
    centre, half = np.array(dims.point, float), np.zeros(dims.ndim)
    displayed = list(dims.displayed)
    if len(displayed) > 2:
        ends = np.array([dims.range[axis][:2] for axis in displayed])
        centre[displayed], half[displayed] = ends.mean(axis=1), np.ptp(ends, axis=1)
    else:
        centre[displayed] = camera.center[-2:]
        half[displayed] = np.array(viewer.canvas.size) / (2 * camera.zoom)
    inverse = np.linalg.inv(place.to_world(viewer.layers.units))
    centre = transform(inverse, centre[-place.ndim :])
    half = np.abs(inverse[:-1, :-1]) @ half[-place.ndim :]
    return View(centre - half, centre + half)


def find_frame(viewer: ViewerModel, source: Source) -> dict[str, int]:
    """The keyword that has a question about a time-lapse asked of the frame on screen."""
    if not isinstance(source, ImageSource) or source.image.n_frames == 1:
        return {}
    frame = round(read_view(viewer, source.place).low[source.axes.letters.index("T")])
    return {"frame": min(max(frame, 0), source.image.n_frames - 1)}


def show_channel(
    viewer: ViewerModel, source: ImageSource, layers: list[Image], settings: Settings
) -> None:
    """Bring the channel of a run's counted spots into sight, or else that of its objects."""
    spots, own = map(settings.resolved.get, ("spots", "channel"))
    channel = channel_number(own if spots is None else spots, source.image)
    axis = source.axes.letters.find("C")
    if channel is None and source.image.n_channels > 1:
        return
    if axis >= 0:
        position = np.zeros(source.place.ndim)
        position[axis] = channel or 0
        world = transform(source.place.to_world(viewer.layers.units), position)[axis]
        axis += viewer.dims.ndim - source.place.ndim
        if viewer.dims.point[axis] != world:
            viewer.dims.set_point(axis, world)
            layers[0].reset_contrast_limits()
    elif (layer := layers[(channel or 0) if len(layers) > 1 else 0]) in viewer.layers:
        layer.visible = True
        for above in viewer.layers[viewer.layers.index(layer) + 1 :]:
            if can_be_channel(above, layer) and above.blending != "additive":
                above.visible = False


def centre_on(viewer: ViewerModel, source: Source, cluster: dict[str, Any]) -> None:
    """Bring a cluster to the middle of the canvas, and zoom in if it would be a speck."""
    position, matrix = source.position(cluster), source.place.to_world(viewer.layers.units)
    known = np.isfinite(position)
    world = np.array(viewer.dims.point, float)
    own = transform(matrix, np.where(known, position, 0))
    world[-len(own) :] = np.where(known, own, world[-len(own) :])
    viewer.dims.point = tuple(world)
    camera = viewer.scene.camera
    camera.center = tuple(world[list(viewer.dims.displayed)])
    across = cluster.get("equivalent_diameter") or 4 * cluster.get("radius_of_gyration", 0)
    across *= np.linalg.norm(matrix[:-1, -2]) / source.pixel_length
    if across > 0:
        camera.zoom = max(camera.zoom, _LEAST_PIXELS_ACROSS / across)
