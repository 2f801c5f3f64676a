"""Everything about a clustering that is settled before the method runs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_density.methods.base import Method
from napari_density.model.point_options import PointOptions
from napari_density.model.settings import Settings
from napari_density.points.clustering.merging import Merging
from napari_density.points.clustering.selection import Selection
from napari_density.points.items import Items
from napari_density.points.window import StudyWindow


@dataclass(frozen=True, kw_only=True, eq=False)
class PointJob:
    """The items to cluster, and the parameters to do it with."""

    rows: Selection
    merging: Merging
    items: Items
    item_of: np.ndarray
    """For each row its item, or -1."""
    groups: list[Any]
    window: StudyWindow
    method: Method
    options: PointOptions
    radius: float
    """What a neighbourhood reaches; for a Gaussian kernel that is more than its bandwidth."""
    xy_radius: float
    """The length that `z_radius`, the time window and the feature scales each match."""
    nothing_to_find: bool
    diameter: float | None
    stable_diameters: tuple[float, ...]
    least_count: float
    """If there is nothing to find, what chance rarely puts within the radius."""
    settings: Settings
    notes: tuple[str, ...]

    def vectors(self) -> np.ndarray:
        return self.items.vectors(self.xy_radius, self.options.z_radius)

    def completed(self, used: Method) -> "PointJob":
        """The job with the lengths and counts that the method chose only as it ran."""
        sizes = {d.name: getattr(used, d.name) for d in used.declarations() if d.quantity}
        resolved = self.settings.resolved | sizes
        settings = self.settings.model_copy(update={"resolved": resolved})
        return replace(self, method=self.method.filled(**sizes), settings=settings)
