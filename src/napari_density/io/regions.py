"""The outline of a cell, from a table of its corners."""

import numpy as np

from napari_density.io.tables import read_points
from napari_density.io.tables.columns import parse_heading
from napari_density.model.errors import InputError
from napari_density.model.region import Region, ellipse_in
from napari_density.model.whole_files import FilePath


def read_region(path: FilePath) -> Region:
    """The shapes that napari saved as CSV, or one polygon with a row for each corner."""
    points = read_points(path)
    places, table = points.coordinates[:, -2:], points.features
    if len(gaps := np.flatnonzero(~np.isfinite(places).all(axis=1))):
        raise InputError(
            f"The corner in data row {gaps[0] + 1} of {path} lacks x or y. Fill it in."
        )
    outlines = [places]
    named = {parse_heading(name).stem: name for name in table}
    if "index" in named and "shapetype" in named:
        kinds = table[named["shapetype"]].astype(str).str.strip().str.lower()
        shapes = [
            (kinds[rows[0]], places[rows])
            for rows in table.groupby(named["index"]).indices.values()
        ]
        outlines = [
            ellipse_in(corners) if kind == "ellipse" else corners
            for kind, corners in shapes
            if kind not in ("line", "path")
        ]
    try:
        return Region.from_polygons(outlines)
    except InputError as error:
        raise InputError(f"Cannot read a region from {path}. {error}") from None
