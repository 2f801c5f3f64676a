"""Mean shift (Fukunaga and Hostetler, 1975; Comaniciu and Meer, 2002)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np

from napari_density.methods.base import Method, chosen
from napari_density.methods.cloud import Cloud, Rows
from napari_density.methods.mean_shift.modes import PATH_TOLERANCE, find_modes
from napari_density.methods.mean_shift.on_lattice import PeakRules, mean_shift_basins
from napari_density.methods.scale import Scale, smooth_scale
from napari_density.methods.smoothing import (
    BANDWIDTH,
    KERNEL,
    MIN_CLUSTER_SIZE,
    MIN_DENSITY,
    drop_small,
)
from napari_density.model.parameters import parameter
from napari_density.model.results import Fit
from napari_density.neighbours.balls import at_least


@dataclass(frozen=True, kw_only=True, eq=False)
class MeanShiftFit(Fit):
    modes: np.ndarray
    """(clusters, d): row i is the density's peak in the cluster with label i + 1."""
    mode_density: np.ndarray
    """The sum of the kernel's terms at each mode."""


class MeanShift(Method):
    """Every point climbs the density, and those that reach one peak are a cluster.

    Examples
    --------
    >>> import napari_density as nd
    >>> nd.MeanShift(bandwidth=2).fit([0, 1, 2, 10, 11, 12]).labels.tolist()
    [1, 1, 1, 2, 2, 2]
    """

    name: ClassVar[str] = "meanshift"
    title: ClassVar[str] = "Mean shift"
    citation: ClassVar[str] = (
        "Fukunaga and Hostetler (1975). The estimation of the gradient of a density function, "
        "with applications in pattern recognition. Comaniciu and Meer (2002). Mean shift: a "
        "robust approach toward feature space analysis."
    )
    radius_parameter: ClassVar[str] = "bandwidth"
    pixel_breadth: ClassVar[float] = 85  # a cluster is no wider than the basin of one peak
    is_global: ClassVar[bool] = False

    bandwidth: float | None = BANDWIDTH
    kernel: Literal["gaussian", "flat"] = KERNEL
    min_cluster_size: int | None = MIN_CLUSTER_SIZE
    min_density: float | None = MIN_DENSITY
    merge_tolerance: float | None = parameter(
        None,
        "Merge peaks within",
        "End points this many bandwidths from a denser one join it. "
        "Unset, 0.5 for the Gaussian and 1 for the flat kernel.",
        unit="widths",
        advanced=True,
        gt=0,
    )
    path_tolerance: float | None = parameter(
        None,
        "Share paths within",
        "Seeds that meet in a cell this many bandwidths wide (flat kernel: half as wide) climb "
        "on as one. "
        "With 0 every point follows its own exact path, which is slower. Unset, it is 0.25, but 1 "
        "for pixels by colour.",
        unset="usual",
        unit="widths",
        advanced=True,
        ge=0,
        le=1,
    )
    noise_density: float | None = parameter(
        None,
        "Noise below",
        "A point at which the kernel's terms sum to less is noise, whatever peak it climbs to. "
        "Unset, it is 0, but half the least peak for pixels by colour.",
        quantity="count",
        unset="usual",
        advanced=True,
        ge=0,
    )

    def at_scale(self, scale: Scale) -> Self:
        gaussian = self.kernel == "gaussian"
        # In a plane, a Gaussian of half a disc's radius sums to half of what the disc holds.
        share = 0.5 if gaussian else 1.0
        return self.filled(
            bandwidth=scale.radius * share,
            min_cluster_size=max(1, math.floor(scale.smallest)),
            min_density=0.0 if self.bandwidth else scale.count * share,
            merge_tolerance=share,
            path_tolerance=PATH_TOLERANCE,
        )

    def at_object_scale(self, scale: Scale) -> Self:
        return self.filled(min_density=0.0, min_cluster_size=1).at_scale(scale)

    def at_pixel_scale(self, scale: Scale) -> Self:
        """So wide a kernel takes in thousands of pixels, whose paths hardly differ."""
        method = self.filled(min_density=round(scale.smallest), merge_tolerance=1, path_tolerance=1)
        return method.filled(noise_density=chosen(method.min_density) / 2).at_scale(scale)

    def without_density_floor(self) -> Self:
        return self.filled(min_density=0.0)

    @property
    def has_lattice_path(self) -> bool:
        return self.kernel == "gaussian" and self.path_tolerance != 0 and not self.noise_density

    def label_lattice(
        self, weights: np.ndarray, spacing: Sequence[float], colours: np.ndarray | None
    ) -> np.ndarray:
        if not self.has_lattice_path or colours is not None:
            return super().label_lattice(weights, spacing, colours)
        return mean_shift_basins(self.peak_rules, weights, spacing)

    @property
    def peak_rules(self) -> PeakRules:
        return PeakRules(
            chosen(self.bandwidth),
            chosen(self.merge_tolerance),
            self.min_density or 0.0,
            self.min_cluster_size or 1,
        )

    def _guess_scale(self, cloud: Cloud) -> Scale:
        return smooth_scale(cloud, self.bandwidth)

    def _fit(self, rows: Rows) -> MeanShiftFit:
        bandwidth = chosen(self.bandwidth)
        merge_tolerance = chosen(self.merge_tolerance)
        min_cluster_size = chosen(self.min_cluster_size)
        cloud, flat = rows.cloud, self.kernel == "flat"
        starts = np.empty(len(cloud)) if self.noise_density else None
        mode_of, modes, density = find_modes(
            cloud, bandwidth, flat, merge_tolerance, chosen(self.path_tolerance), starts
        )
        groups = np.where(density[mode_of] >= at_least(self.min_density or 0), mode_of, -1)
        if starts is not None:
            groups[starts < at_least(chosen(self.noise_density))] = -1
        labels, kept = cloud.number(drop_small(groups, cloud.weights, min_cluster_size))
        return MeanShiftFit(
            labels=cloud.to_rows(labels, 0),
            method=self,
            modes=modes[kept],
            mode_density=density[kept],
        )
