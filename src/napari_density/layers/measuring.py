"""Measurements in the viewer: the layers that are measured, and the features that they gain."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from napari.components import ViewerModel
from napari.layers import Labels, Layer, Points
from napari.utils.colormaps.standardize_color import transform_color

from napari_density.images.inputs import channel_number
from napari_density.io.figures import Theme, add_unit, colour_class, panels
from napari_density.layers import appearance
from napari_density.layers.image_source import ImageSource
from napari_density.layers.output_layers import get_outputs, recolour
from napari_density.layers.place import Place, transform
from napari_density.layers.reader import MOST_TRACK_ROWS
from napari_density.layers.source import Marked
from napari_density.model.errors import InputError
from napari_density.model.image_result import ImageResult
from napari_density.model.picture import Array
from napari_density.model.point_result import FeatureResult

_OUR_FEATURES = "napari_density_features"
_SPOT_PIXELS = 6
_CLASS_COLUMNS = "napari_density_class_column"
"""The key in a layer's metadata that names the columns which we added."""
_IDENTITIES = {"index", "label", "frame", "spot", "track", "parent_track"}


def read_labels(source: ImageSource, layer: Layer) -> Array:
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


def read_spots(source: ImageSource, layer: Layer) -> object:
    """A Points or Labels layer as the `spots` of `measure`."""
    if not isinstance(layer, Points):
        return read_labels(source, layer)
    _, place = source.placed(np.broadcast_to(0, source.image.label_shape))
    if layer.ndim < place.ndim:
        raise InputError(f"{layer.name} has fewer axes than {source.name}, so it cannot lie on it.")
    world = transform(Place.of(layer).to_world(place.units), layer.data)[:, -place.ndim :]
    pixels = transform(np.linalg.inv(place.to_world()), world)
    return pixels[:, [role != "C" for role in source.axes.letters[-place.ndim :]]]


def describe_objects(layer: Labels, result: ImageResult) -> None:
    """Make the table the layer's features, unless it has features of the user's own."""
    ours = appearance.MADE_HERE in layer.metadata or _OUR_FEATURES in layer.metadata
    if ours or layer.features.empty:
        layer.features = appearance.make_features(result.table)
        layer.metadata[_OUR_FEATURES] = True
    if appearance.MADE_HERE in layer.metadata and result.method:
        layer.metadata.update(table=result.table, settings=result.settings, summary=result.summary)


def show_parts(viewer: ViewerModel, owner: Layer, source: ImageSource, result: ImageResult) -> None:
    """Show the nuclei, counted spots and tracks, in place of earlier ones not edited."""
    selected = viewer.layers.selection.active
    for what, make in ("nuclei", _nuclei), ("spots", _spots), ("tracks", _tracks):
        output, made = get_outputs(owner, what), make(source, result)
        is_outdated = bool(made) or getattr(result, what) is None
        if is_outdated and not output.edited:
            output.remove(viewer)
        if made:
            output.show(viewer, made, outlines=True)
    if selected is not None and selected in viewer.layers:
        viewer.layers.selection.active = selected


def _nuclei(source: ImageSource, result: ImageResult) -> list[appearance.LayerData]:
    if result.nuclei is None or result.method is None:  # those given to measure have a layer
        return []
    own = result.nuclei.copy() if isinstance(result.nuclei, np.ndarray) else result.nuclei
    data, place = source.placed(own)
    return [appearance.make_labels(data, f"{source.name} nuclei", place)]


def _spots(source: ImageSource, result: ImageResult) -> list[appearance.LayerData]:
    if result.spots is None or result.settings.resolved.get("spots") is None:
        return []
    spots = result.spots[result.spots["label"] > 0]
    channel = channel_number(result.settings.resolved["spots"], source.image)
    places, place = source.locate(spots.assign(centroid_c=channel))
    keywords = {
        "name": f"{source.name} counted spots",
        "features": spots.reset_index(drop=True),
        "size": _SPOT_PIXELS,
        "face_color": "transparent",
        "border_color": "yellow",
        "border_width": 0.12,
        "metadata": {appearance.MADE_HERE: "result"},
        **place.keywords(),
    }
    return [(places, keywords, "points")]


def _tracks(source: ImageSource, result: ImageResult) -> list[appearance.LayerData]:
    """It is not marked as ours, so that Cluster Points takes it."""
    axes = source.axes.letters.lstrip("C")  # napari's tracks have time first, and at most 4 axes
    if result.tracks is None or not (
        axes[0] == "T" and len(axes) <= 4 and 0 < result.n_clusters <= MOST_TRACK_ROWS
    ):
        return []
    ids, (places, place) = result.table["track"].to_numpy(), source.locate(result.table)
    daughters = result.tracks[result.tracks["parent_track"] > 0]
    keywords = appearance.colour_tracks(ids) | place.keywords()
    keywords["graph"] = dict(daughters[["track", "parent_track"]].to_numpy().tolist())
    keywords |= {"name": f"{source.name} tracks", "blending": "translucent", "tail_length": 15}
    return [(np.column_stack([ids, places]), keywords, "tracks")]


def read_objects(layer: Layer) -> pd.DataFrame:
    """A row for each object, under its position in the features. The background's is left out."""
    features = layer.features.reset_index(drop=True).rename(columns=str)
    features = features.drop(columns=layer.metadata.get(_CLASS_COLUMNS, []), errors="ignore")
    return features[_ids(features) != 0] if isinstance(layer, Labels) else features


def list_measures(layer: Layer) -> list[str]:
    """The columns that can be clustered by."""
    return [name for name in read_objects(layer).select_dtypes("number") if name not in _IDENTITIES]


def add_classes(layer: Layer, objects: pd.DataFrame, result: FeatureResult) -> None:
    """Add the classes and any names as features. No column of the user's is replaced."""
    name = "class"
    while {name, f"{name}_name"} & {*objects}:
        name = f"new {name}"
    classes = pd.Series(result.labels, objects.index).reindex(
        range(len(layer.features)), fill_value=0
    )
    added = {name: classes.to_numpy()}
    if result.names:
        added[f"{name}_name"] = classes.map(result.names).fillna("").to_numpy()
    earlier = layer.features.drop(columns=layer.metadata.get(_CLASS_COLUMNS, []), errors="ignore")
    layer.metadata[_CLASS_COLUMNS], layer.features = list(added), earlier.assign(**added)


def colour_by_class(layer: Layer, objects: pd.DataFrame, classes: np.ndarray) -> Callable[[], None]:
    """Show each object in its class's colour in the plot. Returns the call that undoes this."""
    colours = transform_color([*map(colour_class, range(classes.max() + 1))])[classes]
    if isinstance(layer, Labels):
        colouring = appearance.get_colouring(layer)
        colouring.paint(layer, "class", dict(zip(_ids(objects).tolist(), colours, strict=True)))
        return lambda: colouring.paint(layer, "class", None)
    face, border = layer.face_color.copy(), layer.border_color.copy()
    recolour(layer, colours)

    def undo() -> None:
        if len(layer.data) == len(face):
            layer.face_color, layer.border_color = face, border

    return undo


def _ids(features: pd.DataFrame) -> np.ndarray:
    """napari finds a label's row by the column `index`, and without one by its position."""
    return np.asarray(features.get("index", features.index))


def plot_lineage(result: ImageResult, track: int, column: str, theme: Theme, figure: Any) -> Any:
    """One column over time, of a track and of the tracks that it comes from and divides into."""
    table, step = result.table, result.time_step
    parents, kin = table.groupby("track")["parent_track"].first(), [track]
    for each in kin:  # which grows meanwhile
        kin += parents.index[parents == each].tolist()
    while parents[kin[0]]:
        kin.insert(0, parents[kin[0]])
    figure, (axes,) = panels(theme, figure, 1, 1)
    for each, colour in zip(kin, appearance.colour_clusters(np.array(kin)), strict=True):
        rows, width = table[table["track"] == each], 2.5 if each == track else 1
        axes.plot(rows["frame"] * (step or 1), rows[column], ".-", c=colour, lw=width, ms=3)
    title = f"Track {track}" + " and its lineage" * (len(kin) > 1)
    unit = result.units.get(column)
    theme.style(axes, title, "time (s)" if step else "frame", add_unit(column, unit))
    return figure
