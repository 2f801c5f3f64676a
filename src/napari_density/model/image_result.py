"""What `segment` gives back."""

from dataclasses import dataclass
from typing import Any

from napari_density.model.results import Result, counted


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ImageResult(Result):
    """Labels in the picture's shape, less its channels, and a table of measurements."""

    axes: str
    """The axes of `labels`."""
    spacing: tuple[float, ...]
    """The pixel size along each of Z, Y and X that `axes` holds."""
    unit: str | None
    units: dict[str, str]
    """The unit of each column of the table that has one."""
    pyramid: tuple[Any, ...] = ()
    """For lazy labels, the store's levels from the finest on, each half as wide as the last."""

    def _found(self) -> str:
        if self.settings.resolved["find"] == "regions":
            return counted(self.n_clusters, "region")
        return f"{counted(self.n_clusters, 'object')}, {self.noise_share:.0%} background"
