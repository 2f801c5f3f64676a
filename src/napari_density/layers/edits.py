"""Bringing a result up to date with what the user has painted on its Labels layer."""

import numpy as np
from napari.components import ViewerModel

from napari_density.images.measure import remeasure
from napari_density.layers.image_source import ImageSource
from napari_density.layers.output_layers import OutputLayers
from napari_density.model.image_result import ImageResult


def edited_labels(
    viewer: ViewerModel, output: OutputLayers, source: ImageSource, result: ImageResult
) -> np.ndarray | None:
    """A copy of the labels on screen, if they differ from the result's.

    Objects that the table's filter hides have not been erased.
    """
    if (layer := output.labels_layer(viewer)) is None:
        return None
    labels = source.labels_in(layer.data)
    if len(output.hidden) and labels.shape == result.labels.shape:
        covered = (labels == 0) & np.isin(result.labels, output.hidden)
        labels = np.where(covered, result.labels, labels)
    return None if np.array_equal(labels, result.labels) else labels.copy()


def with_labels(source: ImageSource, result: ImageResult, labels: np.ndarray) -> ImageResult:
    image, where = source.arguments()
    return remeasure(result, labels, image, where.get("mask"))
