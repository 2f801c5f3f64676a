"""OPTICS (Ankerst, Breunig, Kriegel and Sander, 1999)."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from pydantic import model_validator

from napari_density.methods.base import ChartName, Method, chosen
from napari_density.methods.cloud import Rows
from napari_density.methods.optics.ordering import order_by_reachability
from napari_density.methods.optics.steepness import cut_by_steepness
from napari_density.methods.scale import Scale
from napari_density.model.parameters import parameter
from napari_density.model.progress import stage
from napari_density.model.results import Fit

_HEADROOM = 3  # of the plot above the cut, for a largest radius that is unset


@dataclass(frozen=True, kw_only=True, eq=False)
class OPTICSFit(Fit):
    ordering: np.ndarray
    """The rows in the order of their visits. `reachability[ordering]` is the reachability plot."""
    reachability: np.ndarray
    core_distances: np.ndarray
    """Infinite beyond `max_eps`."""


class OPTICS(Method):
    """Orders the points so that clusters of every density show as valleys, then cuts them out.

    Examples
    --------
    >>> import napari_density as nd
    >>> nd.OPTICS(eps=1.5, min_samples=2).fit([0, 1, 2, 10, 11, 12]).labels.tolist()
    [1, 1, 1, 2, 2, 2]
    """

    name: ClassVar[str] = "optics"
    title: ClassVar[str] = "OPTICS"
    citation: ClassVar[str] = (
        "Ankerst, Breunig, Kriegel and Sander (1999). OPTICS: ordering points to identify the "
        "clustering structure."
    )
    radius_parameter: ClassVar[str] = "eps"
    count_parameter: ClassVar[str] = "min_samples"

    eps: float | None = parameter(
        None, "Radius (eps)", "The height at which the plot is cut.", quantity="length", gt=0
    )
    min_samples: int | None = parameter(
        None,
        "Min samples",
        "Density is judged by the radius that holds this many points, the point itself included.",
        quantity="count",
        ge=1,
    )
    max_eps: float | None = parameter(
        None,
        "Largest radius",
        "Points farther apart never reach one another. Smaller is faster.",
        quantity="length",
        gt=0,
    )
    xi: float | None = parameter(
        None,
        "Steepness (ξ)",
        "If set, clusters are the valleys whose walls rise by this share in a step, "
        "and the plot is not cut at eps.",
        advanced=True,
        gt=0,
        lt=1,
    )

    @model_validator(mode="after")
    def _cut_lies_in_plot(self) -> Self:
        if self.eps and self.max_eps and self.eps > self.max_eps:
            raise ValueError("eps must not exceed max_eps. Raise max_eps, or leave it unset.")
        return self

    def at_scale(self, scale: Scale) -> Self:
        eps = self.eps or min(scale.radius, self.max_eps or np.inf)
        return self.filled(eps=eps, min_samples=max(1, round(scale.count)), max_eps=_HEADROOM * eps)

    @property
    def charts(self) -> tuple[ChartName, ...]:
        return ("reachability",)

    def _fit(self, rows: Rows) -> OPTICSFit:
        eps = chosen(self.eps)
        min_samples = chosen(self.min_samples)
        max_eps = chosen(self.max_eps)
        with stage("Ordering points", 0.0, 0.95):
            cloud = rows.cloud
            walk, core = order_by_reachability(cloud, min_samples, max_eps)
        # A point's copies are visited after it, together. Give each of them a place in the plot.
        is_first = np.zeros(len(walk.points), bool)
        is_first[np.unique(walk.points, return_index=True)[1]] = True
        repeats = np.where(is_first, 1, cloud.copies[walk.points] - 1)
        points, reach, source, is_first = (np.repeat(c, repeats) for c in (*walk, is_first))
        if self.xi:
            found = cut_by_steepness(points, reach, source, self.xi, max(2, min_samples))
        else:
            far = reach > eps
            found = np.where(far & (core[points] > eps), -1, np.cumsum(far))
        groups = np.empty(len(cloud), np.int64)
        groups[points[is_first]] = found[is_first]

        usable = np.flatnonzero(cloud.point_of_row >= 0)
        ordering = np.empty(len(usable), np.int64)
        by_point = usable[np.argsort(cloud.point_of_row[usable], kind="stable")]
        ordering[np.argsort(points, kind="stable")] = by_point
        reachability = np.full(len(cloud.point_of_row), np.nan)
        reachability[ordering] = reach
        return OPTICSFit(
            labels=cloud.labels(groups),
            method=self,
            ordering=ordering,
            reachability=reachability,
            core_distances=cloud.to_rows(core),
        )
