"""What every thing to find declares."""

from abc import ABC, abstractmethod
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from napari_density.images.block import Block
from napari_density.images.density import PixelDensity, grow_objects, suit_method, weigh_pixels
from napari_density.images.learned.network import reach
from napari_density.images.sample import Sample
from napari_density.methods.base import Method
from napari_density.methods.lattice import WeightedPixels
from napari_density.model.image_options import ImageOptions
from napari_density.model.progress import stage

DensityT = TypeVar("DensityT")

OBJECT_OPTIONS = frozenset({"sensitivity", "splitting", "min_diameter"})
"""Those of every target that shapes the method's clusters afterwards."""
NETWORK_OPTIONS = OBJECT_OPTIONS | {"polarity", "smoothing", "contrast", "plane_step"}
SMALLEST = 0.08
"""The usual `min_diameter`, in diameters."""


class Estimate(NamedTuple):
    options: ImageOptions
    notes: tuple[str, ...] = ()
    clarity: float = 1.0
    """From 0 to 1: how sure the network was of the objects that the levels rest on."""


class Weighed(NamedTuple, Generic[DensityT]):
    """A block's density, with all that the way on to its labels goes by."""

    density: DensityT
    block: Block
    options: ImageOptions
    method: Method


class Target(ABC, Generic[DensityT]):
    """A kind of thing to find: how pixels become weights, and how clusters become objects."""

    noun: ClassVar[str]
    own_options: ClassVar[frozenset[str]]
    """Those that it heeds, beyond the ones that every target does."""
    nuclear_option: ClassVar[str | None] = None
    """The option that takes a channel named for a nuclear stain, if no channel is chosen."""
    finds_objects: ClassVar[bool] = True
    """Whether the labels are things on a background, and not a division of the image."""
    labels_rows: ClassVar[bool] = False
    """Whether the labels are the method's own, of all the pixels, so that 0 is noise."""
    may_divide: ClassVar[bool] = True
    """Whether a track of these may end in two daughters."""

    @abstractmethod
    def estimate(self, sample: Sample, options: ImageOptions) -> Estimate:
        """The options with what was unset filled in, as far as the sample shows anything."""

    @abstractmethod
    def choose(
        self, sample: Sample, options: ImageOptions, method: Method
    ) -> tuple[ImageOptions, Method]:
        """The method with its unset parameters chosen, and the options that go with those."""

    def is_ready(self, options: ImageOptions) -> bool:
        """Whether `estimate` found enough to label by."""
        return True

    def why_whole(self, options: ImageOptions, method: Method) -> str | None:
        """Why this work cannot be done tile by tile, if it cannot."""
        if not method.is_global:
            return None
        return (
            f"{method.title} cannot work tile by tile, since it chooses its clusters from all "
            "the pixels at once."
        )

    def margin(self, options: ImageOptions, method: Method, spacing: tuple[float, ...]) -> float:
        """From how far a pixel can sway a label, and so how much tiles overlap."""
        return reach(options.width, spacing, options.stain == "any") if options.diameter else 0.0

    def link_length(self, options: ImageOptions, method: Method) -> float:
        """How wide a gap there may be within one label. With 0, its pixels touch."""
        return 0.0

    @abstractmethod
    def density(self, block: Block, options: ImageOptions) -> DensityT:
        """What the pixels of a block weigh, in a form of the target's own."""

    @abstractmethod
    def points(self, weighed: Weighed[DensityT]) -> WeightedPixels:
        """The density as the points that the method clusters."""

    def cluster(self, pixels: WeightedPixels) -> np.ndarray:
        """A label for each of the points."""
        return pixels.clusters()

    def objects(self, clusters: np.ndarray, weighed: Weighed[DensityT]) -> np.ndarray:
        """The block's labels, from the clusters of the points."""
        return clusters

    def label(self, block: Block, options: ImageOptions, method: Method) -> np.ndarray:
        """The labels of a tile or an example. Their numbers may have gaps."""
        block = block.stretch(options.plane_step)
        with stage("Finding the density", 0.0, 0.6):
            weighed = Weighed(self.density(block, options), block, options, method)
        with stage("Clustering pixels", 0.6, 0.8):
            clusters = self.cluster(self.points(weighed))
        with stage(f"Outlining {self.noun}s", 0.8, 1.0):
            return self.objects(clusters, weighed)


class DensityTarget(Target[PixelDensity]):
    """Things on a background, each with one peak of density."""

    usual_peaks: ClassVar[tuple[float, ...]] = 1.25, 0.6, 1.45
    """Of the depth: in a plane, in a stack, whose faces cut objects short, and in a section."""

    def usual_peak(self, block: Block, options: ImageOptions) -> float:
        return self.usual_peaks[2 if options.stain == "any" else block.shape[0] > 1]

    def choose(
        self, sample: Sample, options: ImageOptions, method: Method
    ) -> tuple[ImageOptions, Method]:
        return options, self.suited(method, options, sample.image.long_spacing)

    def is_ready(self, options: ImageOptions) -> bool:
        return None not in (options.diameter, options.black, options.white, options.contrast)

    def suited(self, method: Method, options: ImageOptions, spacing: tuple[float, ...]) -> Method:
        """The method with its unset parameters chosen. `spacing` is of the long axes."""
        return suit_method(method, self.pick_width(options), options.splitting, spacing)

    def pick_width(self, options: ImageOptions) -> float:
        """The diameter of what the method clusters, or 0 while there is none."""
        return options.width

    def points(self, weighed: Weighed[PixelDensity]) -> WeightedPixels:
        density, block, options, method = weighed
        return weigh_pixels(density.within(block), self.pick_width(options), block.spacing, method)

    def objects(self, clusters: np.ndarray, weighed: Weighed[PixelDensity]) -> np.ndarray:
        density, block, options, method = weighed
        return grow_objects(clusters, density.within(block), block, options, method)
