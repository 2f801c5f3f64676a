"""All that a result holds of measurements: objects, their spots, tracks and classes."""

from dataclasses import replace
from math import prod
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_density.images.files import is_image
from napari_density.images.inputs import read_labels
from napari_density.images.measuring import objects
from napari_density.images.measuring.windows import LabelledImage
from napari_density.images.targets import Target
from napari_density.images.tracking import add_tracks, tabulate_tracks
from napari_density.model.errors import InputError
from napari_density.model.gates import add_classes, parse_gates
from napari_density.model.image_options import ImageOptions, MeasureOptions
from napari_density.model.image_result import ImageResult
from napari_density.model.picture import SPACE, Picture
from napari_density.model.point_table import PointsLike
from napari_density.model.progress import stage
from napari_density.model.results import format_count
from napari_density.model.settings import Sampling, Settings

GUESSED_BACKGROUND = (
    "Ratios are taken above the darkest unlabelled areas. If cells cover them, give background."
)


def check_gates(
    image: Picture, options: ImageOptions, spots: pd.DataFrame | None, target: Target
) -> None:
    """Refuse a gate that the table cannot meet before a long run, by trying it on a blank image."""
    if options.gate:
        shape = [
            min(n, 2) if a in image.label_axes else n
            for a, n in zip(image.axes, image.data.shape, strict=True)
        ]
        blank = replace(image, data=np.zeros(shape, np.uint8))
        labels = Picture(np.zeros(blank.label_shape, np.int32), blank.label_axes)
        scene = LabelledImage(blank, labels, nuclei=None if options.nuclei is None else labels)
        measure_labels(scene, options, spots, target)


def measure_labels(
    scene: LabelledImage, options: MeasureOptions, spots: pd.DataFrame | None, target: Target
) -> ImageResult:
    """Measure every object, count its `spots`, track it, and apply the gates.

    A cluster of pixels need not be in one piece, so it has no shape. Noise lies in the mask.
    The result is that of `measure`, to which `segment` adds what else it knows.
    """
    image, of_pixels = scene.image, target.labels_rows
    measurer = objects.measurer_for(image, options.ring)
    is_tracked, tracks = options.track and "T" in image.axes, None
    with stage("Measuring", 0, 0.8 if is_tracked else 1):
        if of_pixels and not options.ring:
            table, too_large = objects.brief_table(scene, measurer), 0
        else:
            table, too_large = objects.object_table(scene, measurer)
    table = objects.add_ratios(table, scene, measurer, options.background)
    if spots is not None:
        table, spots = assign_spots(table, spots, scene)
    if is_tracked:
        with stage("Tracking", 0.8, 1):
            add_tracks(table, target.may_divide)
        tracks = tabulate_tracks(table, image.unit, image.time_step)
    table.attrs["units"] = objects.units_of(table, image.unit)
    table = add_classes(table, parse_gates(options.gate))
    note = (
        f"{format_count(too_large, 'object')} did not fit in memory whole, so only place, size and "
        "mean, total and greatest intensity were measured."
    )
    is_guessed = options.background is None and table.filter(regex="^background_intensity").size > 0
    labelled = round(table[measurer.size_name].sum() / measurer.pixel_size)
    pixels = scene.count_inside() if of_pixels and scene.mask else prod(image.label_shape)
    values, sampling = options.model_dump(mode="json"), Sampling(spacing=image.long_spacing)
    settings = Settings(task="measure", method="", unit=image.unit, sampling=sampling)
    return ImageResult(
        labels=scene.labels.data,
        nuclei=scene.nuclei and scene.nuclei.data,
        table=table,
        spots=spots,
        tracks=tracks,
        units=table.attrs["units"] | ({} if tracks is None else tracks.attrs["units"]),
        noise_share=max(0.0, 1 - labelled / max(pixels, 1)),
        axes=image.label_axes,
        spacing=image.spacing or (),
        unit=image.unit,
        origin=image.origin,
        time_step=image.time_step,
        settings=settings.with_values(values),
        notes=(note,) * bool(too_large) + (GUESSED_BACKGROUND,) * is_guessed,
        method=None,
        chosen="",
        invalid=0,
        seconds=0,
    )


def _tabulate_points(image: Picture, points: PointsLike) -> pd.DataFrame:
    """A row for each point, with its place and the intensities of its pixel."""
    places = _places(image, points)
    table = pd.DataFrame({"spot": np.arange(1, len(next(iter(places.values()))) + 1), **places})
    frames, pixels, within = _pixels_of(table, image)
    values = np.full((image.n_channels, len(table)), np.nan)
    values[:, within] = LabelledImage(image, image).values_at(image, frames, pixels)
    columns = objects.measurer_for(image).of_channels
    means, totals = columns("mean_intensity"), columns("total_intensity")
    for mean, total, own in zip(means, totals, values, strict=True):
        table[mean] = table[total] = own
    return table


def assign_spots(
    table: pd.DataFrame, spots: pd.DataFrame, scene: LabelledImage
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both tables, once each spot is given to the object in which its centre lies."""
    frames, pixels, within = _pixels_of(spots, scene.image)
    owners = np.zeros(len(spots), np.int64)
    owners[within] = scene.values_at(scene.labels, frames, pixels)[0]
    spots = spots.drop(columns="label", errors="ignore")
    spots.insert(1, "label", owners)

    keys = [name for name in ("label", "frame") if name in table]
    index = pd.MultiIndex.from_frame(table[keys])
    rows = index.get_indexer(pd.MultiIndex.from_frame(spots[keys]))
    counts = np.bincount(rows + 1, minlength=len(table) + 1)[1:]
    columns: dict[str, np.ndarray] = {"spot_count": counts}
    for name in spots:
        if name.startswith(("mean_intensity", "total_intensity")):
            sums = np.bincount(rows + 1, spots[name], len(table) + 1)[1:]
            is_mean = name.startswith("mean")
            columns[f"spot_{name}"] = sums / np.where(counts, counts, np.nan) if is_mean else sums
    return table.assign(**columns), spots


def _column(axis: str) -> str:
    return "frame" if axis == "T" else f"centroid_{axis.lower()}"


def _places(image: Picture, points: PointsLike) -> dict[str, np.ndarray]:
    """An array is in pixels, as napari's points are. A table is in the unit, as ours are."""
    sizes = dict(zip(SPACE, image.spacing_zyx, strict=True)) | {"T": 1}
    lengths = zip(image.label_axes, image.label_shape, strict=True)
    long = [axis for axis, length in lengths if length > 1 or axis in "YX"]
    try:
        if isinstance(points, pd.DataFrame):
            columns = {a.lower(): _column(a) for a in long if _column(a) not in points}
            named = points.rename(columns=columns)
            places = {axis: named[_column(axis)].to_numpy(float) for axis in long}
        else:
            rows = np.asarray(points, float)
            rows = rows if rows.size else rows.reshape(0, len(long))
            axes = long if rows.shape[1] == len(long) else image.label_axes
            places = {axis: own * sizes[axis] for axis, own in zip(axes, rows.T, strict=True)}
    except (IndexError, KeyError, TypeError, ValueError):
        raise InputError(
            f"spots must be a channel, labels of shape {image.label_shape}, an array with a row "
            f"of {', '.join(long)} in pixels for each spot, or a table with the columns "
            f"{', '.join(_column(axis).removeprefix('centroid_') for axis in long)}."
        ) from None
    if "T" in image.axes:
        frames = np.nan_to_num(places.get("T", np.zeros_like(places["X"])), nan=-1)
        places["T"] = frames.round().astype(np.int64)
    return {_column(axis): places[axis] for axis in "T" + SPACE if axis in places}


def _pixels_of(spots: pd.DataFrame, image: Picture) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The frames and the pixels of the spots that lie within the image, and which those are."""
    places = spots.reindex(columns=[_column(axis) for axis in "T" + SPACE], fill_value=0)
    pixels = np.floor(places.to_numpy(float) / (1, *image.spacing_zyx) + 0.5)
    within = ((pixels >= 0) & (pixels < (image.n_frames, *image.shape_zyx))).all(axis=1)
    found = pixels[within].astype(np.int64)
    return found[:, 0], found[:, 1:], within


def take_given_spots(options: dict[str, Any]) -> Any:
    """Remove from `options` the spots that are data, and so no part of the settings."""
    spots = options.get("spots")
    is_file = isinstance(spots, str) and is_image(spots) and Path(spots).exists()
    is_channel = isinstance(spots, int | np.integer | str | None) and not is_file
    return None if is_channel else options.pop("spots")


def make_spot_table(found: pd.DataFrame) -> pd.DataFrame:
    """The table of a search for spots, cut down to the columns that given spots have."""
    kept = "^(label|frame|centroid_.|area|volume|equivalent_diameter|(mean|total|max)_intensity.*)$"
    return found.filter(regex=kept).rename(columns={"label": "spot"})


def given_spot_table(spots: object, image: Picture) -> pd.DataFrame:
    """The table of spots that were found elsewhere."""
    if isinstance(spots, str | PathLike | ImageResult):
        spots = read_labels(spots)
    if not isinstance(spots, pd.DataFrame) and getattr(spots, "shape", None) == image.label_shape:
        labelled = LabelledImage(image, Picture(spots, image.label_axes)).split_mask()
        return objects.brief_table(labelled, objects.measurer_for(image)).rename(
            columns={"label": "spot"}
        )
    return _tabulate_points(image, spots)
