"""The layers of a resolution report and of a comparison."""

from typing import Any

import numpy as np
from napari.utils import DirectLabelColormap
from napari.utils.colormaps import ensure_colormap
from napari.utils.colormaps.standardize_color import transform_color

from napari_density.io.figures import ROLE_COLOURS
from napari_density.layers import appearance
from napari_density.layers.appearance import MADE_HERE, LayerData, make_labels
from napari_density.layers.image_source import ImageSource
from napari_density.layers.point_source import PointSource
from napari_density.reports.neighbourhoods import ROLE_NAMES

_COUNT_COLOURS = "viridis"
_ROLES = ("none", *ROLE_NAMES.values())
_ROLE_RGBA = transform_color(["transparent", *map(ROLE_COLOURS.get, _ROLES[1:])])


def draw_resolution(source: ImageSource | PointSource, report: Any) -> list[LayerData]:
    """The neighbourhood counts, and above them core, border and noise."""
    names = f"{source.name} neighbour counts", f"{source.name} core, border, noise"
    top = float(np.nanmax(report.counts, initial=1))
    if isinstance(source, PointSource):
        shades = ensure_colormap(_COUNT_COLOURS).map(np.nan_to_num(report.counts) / top)
        features = {"count": report.counts, "role": np.array(_ROLES)[report.roles]}
        layers = map(source.points_layer, names, (shades, _ROLE_RGBA[report.roles]))
        return [(data, own | {"features": features}, kind) for data, own, kind in layers]
    counts, place = source.placed(report.counts, report.offset)
    image = {"name": names[0], "colormap": _COUNT_COLOURS, "contrast_limits": (0, top)}
    look = place.keywords() | {"rgb": False, "metadata": {MADE_HERE: "result"}}
    roles = make_labels(source.placed(report.roles.copy(), report.offset)[0], names[1], place)
    roles[1]["features"] = {"index": np.arange(len(_ROLES)), "role": list(_ROLES)}
    colours = dict(enumerate(_ROLE_RGBA)) | {None: _ROLE_RGBA[0]}
    roles[1]["opacity"] = 1.0
    roles[1]["colormap"] = DirectLabelColormap(color_dict=colours)
    return [(counts, image | look, "image"), roles]


def draw_comparison(source: ImageSource | PointSource, comparison: Any) -> dict[str, LayerData]:
    """One layer for each method, by the method's title."""
    layers = {}
    for title, result in comparison.results.items():
        name = f"{title}: {source.name}"
        if isinstance(source, ImageSource):
            labels, place = source.placed(np.array(result.labels), comparison.offset)
            layers[title] = make_labels(labels, name, place, result, opacity=1.0)
        else:
            layers[title] = source.points_layer(name, appearance.colour_clusters(result.labels))
            layers[title][1]["features"] = {"label": result.labels}
            layers[title][1]["metadata"] = appearance.make_metadata(result)
    return layers
