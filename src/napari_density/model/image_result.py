"""What `segment` and `measure` give back."""

from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import pandas as pd

from napari_density.model.gates import Gate, add_classes, parse_gates
from napari_density.model.picture import ImageLike
from napari_density.model.results import Result, format_count

CORRECTED = "labels_corrected"
"""A column of True in the table of labels that were corrected."""

UNSURE = "The network is unsure of these objects. If they are wrong, try another find, or teach it."
"""A note of a result, by which a folder flags its file."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ImageResult(Result):
    """Labels in the image's shape, less its channels, and a table of measurements.

    Examples
    --------
    >>> import napari_density as nd
    >>> result = nd.segment("sample_images/markers.tif", channel="DAPI")
    >>> result.labels.shape, len(result.table), result.units["area"]
    ((400, 400), 32, 'µm²')
    """

    axes: str
    """The axes of `labels`."""
    spacing: tuple[float, ...]
    """The pixel size along each of Z, Y and X that `axes` holds."""
    unit: str | None
    units: dict[str, str]
    """The unit of each column of the tables that has one."""
    origin: tuple[float, ...] | None = None
    time_step: float | None = None
    """Both as the image states them, so that saved labels lie on it."""
    pyramid: tuple[Any, ...] = ()
    """For lazy labels, the store's levels from the finest on, each half as wide as the last."""
    spots: pd.DataFrame | None = None
    """With `spots=`, a row for each spot. Its `label` is the object that it lies in, or 0."""
    tracks: pd.DataFrame | None = None
    """With `track=True`, a row for each track: its parent, duration, speed and displacement."""
    nuclei: Any = None
    """For cells with nuclei, the labels of the nuclei."""

    @property
    def noun(self) -> str:
        """What one row of the table is: "object", "cell", "spot", "cluster" or "region"."""
        find = self.settings.resolved.get("find", "").replace("pixels", "clusters")
        return find.removesuffix("s") if find.endswith("s") else "object"

    @property
    def length_unit(self) -> str:
        return self.settings.unit or "pixel"

    @property
    def caption(self) -> str:
        """For example "36 objects (Mean shift)"."""
        found = self._count()
        if self.spots is not None:
            found += f" with {format_count(self.totals['spot_count'], 'spot')}"
        return f"{found} ({self.method.title})" if self.method else found

    @property
    def n_frames(self) -> int:
        return self.labels.shape[self.axes.index("T")] if "T" in self.axes else 1

    @property
    def gates(self) -> list[Gate]:
        """Each has a column of True and False in the table, under its name."""
        return parse_gates(self.settings.resolved.get("gate", ""))

    def gated(self, gate: str) -> Self:
        """A copy with other gates, in its table and in its settings.

        Parameters
        ----------
        gate
            Such as ``"positive: mean_intensity > 500"``. An empty text removes all gates.

        Examples
        --------
        >>> import napari_density as nd
        >>> result = nd.segment("sample_images/markers.tif", channel="DAPI")
        >>> result.gated("positive: mean_above_background_Ki67 > 120").totals["positive_count"]
        7
        """
        ungated = self.table.drop(columns=[old.name for old in self.gates])
        table = add_classes(ungated, parse_gates(gate))
        return replace(self, table=table, settings=self.settings.with_values({"gate": gate}))

    @property
    def extra_tables(self) -> dict[str, pd.DataFrame]:
        tables = {"spots": self.spots, "tracks": self.tracks}
        return {name: table for name, table in tables.items() if table is not None}

    @property
    def totals(self) -> dict[str, Any]:
        """The spots in the objects, and each class's count and share. No objects have no mean."""
        totals: dict[str, Any] = {"frames": self.n_frames} if self.n_frames > 1 else {}
        if CORRECTED in self.table:
            totals[CORRECTED] = True
        if self.tracks is not None:
            totals |= {"tracks": len(self.tracks), "divisions": int(self.tracks["divisions"].sum())}
        sums = [(gate.name, f"{gate.name}_count", f"{gate.name}_share") for gate in self.gates]
        if self.spots is not None:
            sums.insert(0, ("spot_count", "spot_count", "mean_spot_count"))
        for column, count, mean in sums:
            totals[count] = int(self.table[column].sum())
            totals[mean] = totals[count] / self.n_clusters if self.n_clusters else None
        return totals

    def _count(self) -> str:
        found = format_count(self.n_clusters, self.noun)
        return f"{found} in {self.n_frames:,} frames" if self.n_frames > 1 else found

    @property
    def verdict(self) -> str:
        parts = [self._count()]
        if self.tracks is not None:
            parts += [format_count(self.totals[f"{n}s"], n).lower() for n in ("track", "division")]
        if self.noun != "region":
            rest = "noise" if self.noun == "cluster" else "background"
            parts.append(f"{self.noise_share:.0%} {rest}")
        if self.n_clusters and self.spots is not None:
            parts.append(f"{self.table['spot_count'].mean():.3g} spots per {self.noun}")
        if self.n_clusters:
            parts += [f"{self.table[gate.name].mean():.1%} {gate.name}" for gate in self.gates]
        return ", ".join(parts)


LabelsLike: TypeAlias = ImageLike | ImageResult
