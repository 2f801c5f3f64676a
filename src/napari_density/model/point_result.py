"""What clustering points gives back."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from napari_density.model.point_table import PointTable
from napari_density.model.results import Fit, Result
from napari_density.model.settings import Settings

SIGNIFICANCE = 0.05


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PointResult(Result):
    """The answer of `cluster`, with one label for each row of the input."""

    points: PointTable
    radius: float | None
    """The radius of a neighbourhood, in the points' unit. None if there was nothing to find."""
    visits: pd.DataFrame | None
    """For tracks, one row for each stay of a track in a cluster."""
    expected_by_chance: float | None
    """How many clusters the same parameters find among randomly placed points."""

    def labelled_points(self) -> pd.DataFrame:
        """Every row and column of the input, and `label`. An earlier one becomes `input_label`."""
        rows = self.points.to_frame()
        aside = "label"
        while aside in rows:
            aside = f"input_{aside}"
        return rows.rename(columns={"label": aside}).assign(label=self.labels)

    def _found(self) -> str:
        if self.expected_by_chance is None or not self.n_clusters:
            return super()._found()
        significant = int((self.table["p_value"] <= SIGNIFICANCE).sum())
        return (
            f"{super()._found()}; {significant:,} with p ≤ {SIGNIFICANCE} "
            f"({self.expected_by_chance:,.1f} clusters, however weak, are expected by chance)"
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class PointFit:
    """Points as a method saw them, and its answer."""

    vectors: np.ndarray
    """Position in the data's unit, then time and features. Merged blinks are one row."""
    weights: np.ndarray | None
    """The sample weights of the vectors; None where each counts once."""
    frames: np.ndarray | None
    """The first frame of each vector."""
    row_of: np.ndarray
    """For each row of the input its index in `vectors`, or -1."""
    fit: Fit
    settings: Settings
