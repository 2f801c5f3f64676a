"""A Points or Tracks layer as a table of points, and clusters back onto it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from napari.layers import Layer, Points, Tracks

from napari_density.layers import appearance
from napari_density.layers.appearance import MADE_HERE, NOISE_COLOUR, LayerData, colour_clusters
from napari_density.layers.axes import find_space, read_axes
from napari_density.layers.place import Place
from napari_density.layers.reader import IMPORTED, Imported, find_placed, size_markers
from napari_density.layers.source import Marked, Source
from napari_density.model.point_result import PointResult
from napari_density.model.point_table import PointTable
from napari_density.model.progress import report
from napari_density.model.results import format_count
from napari_density.model.settings import Task
from napari_density.model.units import is_length
from napari_density.points.clustering import choose_point_settings, cluster
from napari_density.points.figures import render
from napari_density.points.files import read_points
from napari_density.points.files.columns import guess_roles

_AXIS_OF_ROLE = {"frame": "T", "channel": "C"}
_FOOTPRINT_REACH = 0.5  # radii: the discs of two neighbours then just meet
_FINEST_FOOTPRINT = 1e-6  # of the field: napari's sliders overflow where steps are far finer
_FOOTPRINT_OPACITY = 0.35
_RENDERED_SIDE = 2048
_FADED_HUE, _FADED_OPACITY = 0.3, 0.5  # what a cluster keeps if it is not significant
MOST_PIXELS = 2**24
_LONGEST_SIDE = {2: 4096, 3: 512}  # what any graphics card takes as one texture, with room to spare
_PIXELS_A_REACH = {2: 4, 3: 2}
_MOST_FRAMES = 256
_GROWTH = 1.1


@dataclass(frozen=True, kw_only=True, eq=False)
class PointSource(Source):
    """The rows of a Points or Tracks layer, with lengths in the layer's scale and unit."""

    task: ClassVar[Task] = "cluster"
    call = staticmethod(cluster)
    estimate = staticmethod(choose_point_settings)
    data: np.ndarray
    """The layer's own coordinates, a column for each of its axes."""
    tracks: np.ndarray | None
    features: pd.DataFrame
    columns: dict[str, str]
    """The feature that holds each of frame, track, channel and precision, where no axis does."""
    spatial: list[int]
    """The axes that are dimensions, in z, y, x order. A constant z is none."""
    to_lengths: np.ndarray
    """The matrix that takes a step along the spatial axes to one in lengths."""
    marker_size: Any
    imported: PointTable | None
    """The table that the layer was made from, while it still holds just that."""

    @classmethod
    def of(
        cls, layer: Points | Tracks, *, axes: str | None = None, region: Layer | None = None
    ) -> Self:
        roles, is_tracks = read_axes(layer, axes), isinstance(layer, Tracks)
        data = np.array(layer.data[:, is_tracks:], float)
        spatial = find_space(roles.letters)
        depth = pd.Series(data[:, spatial[0]])
        if len(spatial) > 2 and depth.min() == depth.max():
            spatial = spatial[1:]
        place = Place.of(layer)
        to_lengths, unit = _to_lengths(place, spatial), place.sizes(spatial)[1]
        features = layer.features.copy(deep=False)
        origin: Imported | None = layer.metadata.get(IMPORTED)
        named = origin.table.columns if origin else guess_roles(features)
        columns = {
            role: named[role]
            for role in ("frame", "track", "channel", "precision")
            if named.get(role) in features and _AXIS_OF_ROLE.get(role, "-") not in roles[0]
        }
        marker_size = size_markers(data[:, spatial]) if is_tracks else layer.size.copy()
        if origin:
            table, rows = origin.table, find_placed(origin.table)
            if table.unit != unit or not np.array_equal(
                table.coordinates[rows], data[:, spatial] @ to_lengths.T
            ):
                origin = None
            elif len(rows) < len(table):  # the rows that lie nowhere are still part of the result
                data, features, marker_size = table.coordinates, table.features, size_markers(data)
        return cls(
            name=layer.name,
            place=place,
            axes=roles,
            region=None if region is None else Marked.of(region),
            unit=unit,
            pixel_length=to_lengths[-1, -1],
            path=origin.path if origin else None,
            reading=origin.reading if origin else {},
            data=data,
            tracks=layer.data[:, 0].astype(np.int64) if is_tracks else None,
            features=features,
            columns=columns,
            spatial=spatial,
            to_lengths=to_lengths,
            marker_size=marker_size,
            imported=origin.table if origin else None,
        )

    @property
    def sizes(self) -> np.ndarray:
        """The length of one step along each spatial axis."""
        return np.linalg.norm(self.to_lengths, axis=0)

    def has(self, role: str) -> bool:
        """Whether the points have a "z", "frame", "track" or "channel"."""
        by_axes = {
            "z": len(self.spatial) > 2,
            "track": self.tracks is not None,
            **{name: letter in self.axes.letters for name, letter in _AXIS_OF_ROLE.items()},
        }
        return by_axes[role] or role in self.columns

    @cached_property
    def table(self) -> PointTable:
        if self.imported:
            old, verbatim = self.imported.features, self.imported.verbatim
            same = [n for n in verbatim if n in self.features and old[n].equals(self.features[n])]
            return self.imported.replace(
                features=self.features, verbatim=verbatim[same], path=self.path
            )
        # The reader knows what to make of times, missing tracks and units in a column's name.
        rows = self.features[list(self.columns.values())].assign(**{"_y": 0.0, "_x": 0.0})
        picks: dict[str, Any] = dict.fromkeys(("z", "frame", "track", "channel", "precision"), "")
        picks |= self.columns
        if self.unit is None or not len(rows):
            picks["precision"] = ""
        read = read_points(rows, x="_x", y="_y", unit=self.unit, **picks) if len(rows) else None
        table = read or PointTable(np.zeros((len(self.data), 2)))
        by_axes = {
            f"{role}s": self.data[:, self.axes.letters.index(letter)]
            for role, letter in _AXIS_OF_ROLE.items()
            if letter in self.axes.letters
        }
        if "frames" in by_axes:
            time = self.axes.letters.index("T")
            if (unit := self.place.units[time]).is_compatible_with("s"):
                seconds = (abs(self.place.physical.scale[time]) * unit).to("s").magnitude
                by_axes["frame_interval"] = seconds
        return table.replace(
            coordinates=self._in_lengths(),
            unit=self.unit,
            features=self.features,
            columns=self.columns,
            path=self.path,
            tracks=table.tracks if self.tracks is None else self.tracks,
            **by_axes,
        )

    def _in_lengths(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):  # a row at infinity lies nowhere either way
            return self.data[:, self.spatial] @ self.to_lengths.T

    def arguments(self) -> tuple[PointTable, dict[str, Any]]:
        if self.region is None:
            return self.table, {}
        return self.table, {"region": self.region.region(self.place, self.spatial, self.to_lengths)}

    def layers(self, result: PointResult) -> list[LayerData]:
        colours, doubtful = colour_clusters(result.labels), result.doubtful[result.labels]
        faded = _FADED_HUE * colours[doubtful] + (1 - _FADED_HUE) * np.array(NOISE_COLOUR)
        colours[doubtful], colours[doubtful, -1] = faded, _FADED_OPACITY
        _ = self.rendering  # here, on the worker's thread
        points = self.points_layer(f"{self.name} clusters", colours)
        points[1]["features"] = result.labelled_points()
        points[1]["metadata"] = appearance.make_metadata(result)
        return [self._footprints(result), points]

    @cached_property
    def rendering(self) -> LayerData | None:
        """A super-resolution image of localisations, seen along z. Other points have none."""
        if self.has("track") or not (is_length(self.unit) or "precision" in self.columns):
            return None
        lateral = self.to_lengths[-2:, -2:]
        last_two = self.spatial[-2:] == [self.place.ndim - 2, self.place.ndim - 1]
        found = render(self.table, _RENDERED_SIDE) if last_two and not lateral[0, 1] else None
        if found is None:
            return None
        place = self.place.last(2).grid(
            found.origin / lateral.diagonal(), found.pixel / lateral.diagonal()
        )
        keywords = {
            "name": f"{self.name} rendered",
            "contrast_limits": (0, found.white),
            "blending": "additive",
            "metadata": {MADE_HERE: "result"},
            **place.keywords(),
        }
        return found.image, keywords, "image"

    def points_layer(self, name: str, colours: np.ndarray, rows: Any = slice(None)) -> LayerData:
        """Our points again, in other colours. Rows that lie nowhere are kept, but not shown."""
        data = self.data[rows].copy()
        finite = np.isfinite(data).all(axis=1)
        data[~finite], colours[~finite] = data[finite][0] if finite.any() else 0, 0
        keywords = {
            "name": name,
            "face_color": colours if len(data) else "white",
            "border_color": colours if len(data) else "white",  # small markers are all border
            "border_width": 0,
            "blending": "translucent_no_depth",  # so that a clear point covers no other
            "metadata": {MADE_HERE: "result"},
            "size": self.marker_size[rows] if np.ndim(self.marker_size) else self.marker_size,
            "shown": finite,
            **self.place.keywords(),
        }
        return data, keywords, "points"

    def _footprints(self, result: PointResult) -> LayerData:
        chosen, letters = result.settings.resolved, self.axes.letters
        apart = {"T": chosen["time"] != "pool", "C": chosen["by_channel"]}
        first = min(self.spatial + [i for i, role in enumerate(letters) if apart.get(role)])
        radii = np.full(len(self.spatial), result.radius or 1.0)
        if len(radii) > 2 and chosen["z_radius"] and chosen["xy_radius"]:
            radii[0] *= chosen["z_radius"] / chosen["xy_radius"]
        placed = result.points.coordinates[find_placed(result.points)]
        if len(placed) and (field := np.ptp(placed, axis=0).max()):
            radii = np.clip(radii, field * _FINEST_FOOTPRINT, field)
        reach = np.zeros(len(letters))
        reach[self.spatial] = _FOOTPRINT_REACH * radii / self.sizes
        found = draw_footprints(self.data[:, first:], result.labels, reach[first:])
        place = self.place.last(len(letters) - first).grid(found.origin, found.step)
        name = f"{self.name} footprints"
        return appearance.make_labels(found.labels, name, place, result, _FOOTPRINT_OPACITY)

    def position(self, row: Mapping[str, Any]) -> np.ndarray:
        position = np.full(self.place.ndim, np.nan)
        centre = [row[f"centre_{axis}"] for axis in "zyx"[-len(self.spatial) :]]
        position[self.spatial] = np.linalg.lstsq(self.to_lengths, centre)[0]
        if "T" in self.axes.letters:
            position[self.axes.letters.index("T")] = np.rint(row.get("mean_frame", np.nan))
        return position

    def units(self) -> dict[str, str]:
        return {"length": self.unit or "units", "count": "points"}

    def describe(self) -> str:
        known = [f"{role}s" for role in ("frame", "track", "channel") if self.has(role)]
        space = f"{len(self.spatial)}-D" + (f" in {self.unit}" if self.unit else "")
        return ", ".join([format_count(len(self.data), "point"), space, *known])


def _to_lengths(place: Place, spatial: list[int]) -> np.ndarray:
    """Scale, shear and affine without their rotation, so that x and y keep their meaning."""
    steps = place.to_world((place.units[spatial[-1]],) * place.ndim)[:-1, spatial]
    lengths = np.linalg.norm(steps, axis=0)
    if np.allclose(steps.T @ steps / np.outer(lengths, lengths), np.eye(len(spatial)), atol=1e-9):
        return np.diag(lengths)
    triangle: Any = np.linalg.qr(steps, mode="r")
    return triangle * np.sign(triangle.diagonal())[:, None]


class Footprints(NamedTuple):
    """Pixel i of `labels` is centred on `origin + step * i` among the points."""

    labels: np.ndarray
    origin: np.ndarray
    step: np.ndarray


def draw_footprints(points: np.ndarray, labels: np.ndarray, reach: np.ndarray) -> Footprints:
    """Give every pixel within `reach` of a clustered point the label of the nearest.

    `reach` has a length for each column of `points`; it is 0 for one that counts frames.
    """
    clustered = (labels > 0) & np.isfinite(points).all(axis=1)
    if not clustered.any():
        placed = points[np.isfinite(points).all(axis=1)]
        corner = placed[0] if len(placed) else np.zeros(len(reach))
        return Footprints(np.zeros((1,) * len(reach), np.int32), corner, np.ones(len(reach)))
    points, labels = points[clustered], labels[clustered]
    low, span = points.min(axis=0), np.ptp(points, axis=0)
    step, margin, shape = _grid(span, reach)
    origin = low - margin * step
    cells = np.rint((points - origin) / step).astype(np.int64)
    cells, first = np.unique(np.ravel_multi_index(tuple(cells.T), shape), return_index=True)
    labels = labels[first]

    offsets = np.indices(2 * margin + 1).reshape(len(shape), -1).T - margin
    distances = np.linalg.norm(offsets * step / np.where(reach > 0, reach, 1), axis=1)
    image = np.zeros(shape, np.int32)
    jumps = offsets @ (np.array(image.strides) // image.itemsize)
    # The farthest offsets are painted first, so that the nearest point has the last word.
    for index in np.argsort(-distances, kind="stable"):
        if distances[index] <= 1:
            report()
            image.reshape(-1)[cells + jumps[index]] = labels
    return Footprints(image, origin, step)


def _grid(span: np.ndarray, reach: np.ndarray) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
    """The finest pixels that keep the image within bounds, its margin in pixels, and its shape."""
    spatial = reach > 0
    ndim = max(2, int(spatial.sum()))
    finest = np.where(spatial, reach / _PIXELS_A_REACH[ndim], np.ceil((span + 1) / _MOST_FRAMES))
    coarser = max(1.0, float((span / finest).max()) / _LONGEST_SIDE[ndim])
    while True:
        step = np.where(spatial, finest * coarser, finest)
        margin = np.floor(reach / step).astype(np.int64)
        shape = np.ceil(span / step).astype(np.int64) + 2 * margin + 2
        if shape.prod() <= MOST_PIXELS and shape.max() <= _LONGEST_SIDE[ndim]:
            return step, margin, tuple(shape)
        coarser *= _GROWTH
