"""What every thing to find declares."""

from abc import ABC, abstractmethod
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from napari_density.images.block import Block
from napari_density.images.density import PixelDensity, method_for, outlined, weighted
from napari_density.images.learned.network import reach
from napari_density.images.pixels import WeightedPixels
from napari_density.images.sample import Sample
from napari_density.methods.base import Method
from napari_density.model.image_options import ImageOptions

DensityT = TypeVar("DensityT")

SMALLEST = 0.08
"""The usual `min_diameter`, in diameters."""


class Estimate(NamedTuple):
    options: ImageOptions
    notes: tuple[str, ...] = ()
    is_unclear: bool = False
    """Whether the levels rest on things that hardly look like objects, as in an empty well."""


class Target(ABC, Generic[DensityT]):
    """A kind of thing to find: how pixels become weights, and how clusters become objects."""

    noun: ClassVar[str]
    own_options: ClassVar[frozenset[str]]
    """Those that it heeds, beyond the ones that every target does."""
    nuclear_option: ClassVar[str | None] = None
    """The option that takes a channel named for a nuclear stain, if no channel is chosen."""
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
    def density(self, block: Block, options: ImageOptions) -> DensityT:
        """What the pixels of a block weigh, in a form of the target's own."""

    @abstractmethod
    def points(
        self, density: DensityT, block: Block, options: ImageOptions, method: Method
    ) -> WeightedPixels:
        """The density as the points that the method clusters."""

    @abstractmethod
    def objects(
        self,
        clusters: np.ndarray,
        density: DensityT,
        block: Block,
        options: ImageOptions,
        method: Method,
    ) -> np.ndarray:
        """The block's labels, from the clusters of the points. Their numbers may have gaps."""


class DensityTarget(Target[PixelDensity]):
    """Things on a background, each with one peak of density."""

    def suited(self, method: Method, options: ImageOptions, spacing: tuple[float, ...]) -> Method:
        return method_for(method, options.width, options.splitting, spacing)

    def points(
        self, density: PixelDensity, block: Block, options: ImageOptions, method: Method
    ) -> WeightedPixels:
        return weighted(density.within(block), options.width, block.spacing, method)

    def objects(
        self,
        clusters: np.ndarray,
        density: PixelDensity,
        block: Block,
        options: ImageOptions,
        method: Method,
    ) -> np.ndarray:
        return outlined(clusters, density.within(block), block, options, method)

    def label(self, block: Block, options: ImageOptions, method: Method) -> np.ndarray:
        """The labels of a block that is at hand, such as an example to learn from."""
        density = self.density(block, options)
        clusters = self.points(density, block, options, method).clusters()
        return self.objects(clusters, density, block, options, method)
