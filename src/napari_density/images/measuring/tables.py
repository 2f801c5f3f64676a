"""All that a result holds of measurements: objects, their spots and their classes."""

from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from napari_density.images.measuring.objects import (
    add_ratios,
    brief_table,
    measurer_for,
    object_table,
    units_of,
)
from napari_density.images.measuring.spots import assign_spots
from napari_density.images.measuring.windows import LabelledImage
from napari_density.images.targets import Target
from napari_density.images.tracking import add_tracks, tabulate_tracks
from napari_density.model.gates import add_classes, parse_gates
from napari_density.model.image_options import ImageOptions, MeasureOptions
from napari_density.model.picture import Picture
from napari_density.model.progress import stage
from napari_density.model.results import format_count


class Measured(NamedTuple):
    image: Picture
    table: pd.DataFrame
    spots: pd.DataFrame | None
    tracks: pd.DataFrame | None
    noise_share: float
    notes: tuple[str, ...]

    def fields(self) -> dict[str, Any]:
        """Those of an `ImageResult` that follow from the image and the measurements."""
        image, tracks_units = self.image, {} if self.tracks is None else self.tracks.attrs["units"]
        return {
            "table": self.table,
            "units": self.table.attrs["units"] | tracks_units,
            "spots": self.spots,
            "tracks": self.tracks,
            "noise_share": self.noise_share,
            "axes": image.label_axes,
            "spacing": image.spacing or (),
            "unit": image.unit,
            "origin": image.origin,
            "time_step": image.time_step,
        }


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
) -> Measured:
    """Measure every object, count its `spots`, track it, and apply the gates.

    A cluster of pixels need not be in one piece, so it has no shape. Noise lies in the mask.
    """
    of_pixels, measurer = target.labels_rows, measurer_for(scene.image, options.ring)
    is_tracked, tracks = options.track and "T" in scene.image.axes, None
    with stage("Measuring", 0, 0.8 if is_tracked else 1):
        if of_pixels and not options.ring:
            table, too_large = brief_table(scene, measurer), 0
        else:
            table, too_large = object_table(scene, measurer)
    table = add_ratios(table, scene, measurer, options.background)
    if spots is not None:
        table, spots = assign_spots(table, spots, scene)
    if is_tracked:
        with stage("Tracking", 0.8, 1):
            add_tracks(table, options.longest_step, target.may_divide)
        tracks = tabulate_tracks(table, scene.image.unit, scene.image.time_step)
    table.attrs["units"] = units_of(table, scene.image.unit)
    table = add_classes(table, parse_gates(options.gate))
    note = (
        f"{format_count(too_large, 'object')} did not fit in memory whole, so only place, size and "
        "mean, total and greatest intensity were measured."
    )
    labelled = round(table[measurer.size_name].sum() / measurer.pixel_size)
    pixels = scene.count_inside() if of_pixels and scene.mask else prod(scene.image.label_shape)
    noise_share = max(0.0, 1 - labelled / max(pixels, 1))
    return Measured(scene.image, table, spots, tracks, noise_share, (note,) if too_large else ())
