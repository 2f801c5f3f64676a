"""What clustering points gives back."""

from dataclasses import dataclass

import pandas as pd

from napari_density.model.point_table import PointTable
from napari_density.model.results import Result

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

    @property
    def units(self) -> dict[str, str]:
        """The unit of each column of the table that has one."""
        if not (unit := self.settings.unit):
            return {}
        power = {"area": "²", "volume": "³"}
        extent = next((unit + power[name] for name in power if name in self.table), unit)
        lengths = ("centre_", "spread_", "radius_", "nearest_", "length")
        known = {name: unit for name in self.table if name.startswith(lengths)}
        known |= {"area": extent, "volume": extent, "density": f"1/{extent}"}
        return {name: known[name] for name in self.table if name in known}

    @property
    def extra_tables(self) -> dict[str, pd.DataFrame]:
        """The tables that these points have beside that of the clusters, by their names."""
        return {} if self.visits is None else {"visits": self.visits}

    @property
    def totals(self) -> dict[str, float]:
        """The figures that a table of files gives for this one."""
        if "p_value" not in self.table:
            return {}
        return {"significant": int((self.table["p_value"] <= SIGNIFICANCE).sum())}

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
        weak = round(self.expected_by_chance, 1)
        chance = f"which allows for the {weak:,} weak ones" if weak else "and none"
        tested = f"{significant:,} with p ≤ {SIGNIFICANCE}, {chance} expected by chance"
        return f"{super()._found()}; {tested}"
