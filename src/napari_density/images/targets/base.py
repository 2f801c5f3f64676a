"""What every thing to find declares."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from napari_density.images.block import Block
from napari_density.images.density import PixelDensity, method_for, objects_of, weighted
from napari_density.images.learned.network import reach
from napari_density.images.pixels import WeightedPixels
from napari_density.images.sample import Sample
from napari_density.methods.base import Method
from napari_density.model.image_options import ImageOptions
from napari_density.model.progress import stage

SMALLEST = 0.08
"""The usual `min_diameter`, in diameters."""


class Estimate(NamedTuple):
    options: ImageOptions
    notes: tuple[str, ...] = ()


class Target(ABC):
    """A kind of thing to find in an image."""

    noun: ClassVar[str]
    own_options: ClassVar[frozenset[str]]
    """Those that it heeds, beyond the ones that every target does."""
    covers_image: ClassVar[bool] = False
    """Whether it leaves no background. Each label then depends on the whole image."""

    @abstractmethod
    def estimate(self, sample: Sample, options: ImageOptions) -> Estimate:
        """The options with what was unset filled in, as far as the sample shows anything."""

    def is_ready(self, options: ImageOptions) -> bool:
        """Whether `estimate` found enough to label by."""
        return None not in (options.diameter, options.black, options.white, options.contrast)

    def margin(self, options: ImageOptions, spacing: tuple[float, ...]) -> float:
        """From how far a pixel can sway a label, and so how much tiles overlap."""
        return reach(options.width, spacing) if options.diameter else 0.0

    @abstractmethod
    def suited(self, method: Method, options: ImageOptions, spacing: tuple[float, ...]) -> Method:
        """The method with its unset parameters chosen. `spacing` is of the long axes."""

    @abstractmethod
    def pixels(self, block: Block, options: ImageOptions, method: Method) -> WeightedPixels:
        """The points that the method clusters."""

    @abstractmethod
    def label(self, block: Block, options: ImageOptions, method: Method) -> np.ndarray:
        """The labels of one block, whose numbers may have gaps."""


class DensityTarget(Target):
    """Things on a background, each with one peak of density."""

    @abstractmethod
    def density(self, block: Block, options: ImageOptions) -> PixelDensity: ...

    def suited(self, method: Method, options: ImageOptions, spacing: tuple[float, ...]) -> Method:
        return method_for(method, options.width, options.splitting, spacing)

    def pixels(self, block: Block, options: ImageOptions, method: Method) -> WeightedPixels:
        density = self.density(block, options).within(block)
        return weighted(density, options.width, block.spacing, method)

    def label(self, block: Block, options: ImageOptions, method: Method) -> np.ndarray:
        with stage("Finding the density", 0.0, 0.6):
            density = self.density(block, options).within(block)
        with stage("Clustering pixels", 0.6, 1.0):
            return objects_of(density, block, options, method)
