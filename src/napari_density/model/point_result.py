"""What `cluster` gives back: for points, for a table in tiles, and for rows by their columns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from napari_density.model.point_table import PointTable, name_aside
from napari_density.model.results import Result, format_count

SIGNIFICANCE = 0.05
_LENGTHS = "centre_", "spread_", "radius_", "nearest_", "length", "partner_d", "median_cluster_r"


class Dwell(NamedTuple):
    """How long tracks stay in the clusters."""

    time: float
    """The mean dwell time, from an exponential fit that allows for visits that were cut short."""
    interval: tuple[float, float]
    """Its 95% confidence interval."""
    unit: str
    """Seconds ("s") if the frame interval is known, else "frames"."""
    visits: int
    censored: int
    """How many of the visits were cut short by the end of their track."""
    survival: pd.DataFrame
    """The Kaplan-Meier curve, with its 95% band and the fit."""
    components: tuple[tuple[float, float], ...] = ()
    """Where one exponential leaves that band, the time and share of each of two."""

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.time:.3g} {self.unit} (95%: {low:.3g} to {high:.3g})"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PointResult(Result):
    """The answer of `cluster`, with one label for each row of the input.

    Examples
    --------
    >>> result = nd.cluster("sample_images/localisations.csv")
    >>> len(result.labels) == len(result.points), len(result.table) == result.n_clusters
    (True, True)
    >>> result.labelled_points().columns[-2:].tolist()
    ['molecule', 'label']
    """

    points: PointTable
    radius: float | None
    """The radius of a neighbourhood, in the points' unit. None if there was nothing to find."""
    visits: pd.DataFrame | None
    """For tracks, one row for each stay of a track in a cluster."""
    expected_by_chance: float | None
    """How many clusters the same parameters find among randomly placed points."""
    stable_diameters: tuple[float, ...] = ()
    """From narrow to wide, the values of `diameter` at which the clusters are stable. Empty if
    nothing was left to choose, or if no width stands out."""
    regions: pd.DataFrame | None = None
    """One row for each cell or other area of the region."""
    dwell: Dwell | None = None
    """For tracks, the fitted dwell time and the survival curve."""
    pair_correlation: pd.DataFrame | None = None
    """If it was asked for, the table that `pair_correlation` gives."""
    molecules: pd.DataFrame | None = None
    """Where blinks were merged, one row for each molecule."""
    molecule_ids: np.ndarray | None = None
    """Where blinks were merged, each row's molecule from 1; 0 for a bead or a row left out."""
    region_ids: np.ndarray | None = None
    """Where there is a region, the area that each row lies in, or 0."""
    beads: int | None = None
    """Where blinks were merged, the number of fiducial beads."""
    drift: float | None = None
    """Where blinks were merged, how far the sample drifted; 0 if no drift was detected."""
    corrected: np.ndarray | None = None
    """Where drift was taken out, the rows' coordinates without it."""

    @property
    def doubtful(self) -> np.ndarray:
        """For each label, 0 included, whether it is a cluster that is not significant."""
        if self.expected_by_chance is None:
            return np.zeros(self.n_clusters + 1, bool)
        return np.r_[False, self.table["p_value"] > SIGNIFICANCE]

    @property
    def units(self) -> dict[str, str]:
        """The unit of each column of the tables of clusters and regions that has one."""
        if not (unit := self.settings.unit):
            return {}
        power = {"area": "²", "volume": "³"}
        extent = next((unit + power[name] for name in power if name in self.table), unit)
        known = {"density": f"1/{extent}", "outline_area": f"{unit}²"}
        for name, sign in power.items():
            known |= {name: unit + sign, f"clusters_per_{name}": f"1/{unit}{sign}"}
        names = [*self.table, *(() if self.regions is None else self.regions)]
        known |= {name: unit for name in names if name.startswith(_LENGTHS)}
        return {name: known[name] for name in names if name in known}

    @property
    def extra_tables(self) -> dict[str, pd.DataFrame]:
        """The tables that these points have beside that of the clusters, by their names."""
        tables = {
            "molecules": self.molecules,
            "visits": self.visits,
            "regions": self.regions,
            "survival": self.dwell.survival if self.dwell else None,
            "pair_correlation": self.pair_correlation,
        }
        return {name: table for name, table in tables.items() if table is not None}

    @property
    def totals(self) -> dict[str, float]:
        """The figures that a table of files gives for this one."""
        totals: dict[str, float] = {}
        if "p_value" in self.table:
            totals["significant"] = self.n_clusters - int(self.doubtful.sum())
        if self.molecules is not None:
            totals["molecules"] = len(self.molecules)
            totals |= {"beads": self.beads or 0, "drift": self.drift or 0.0}
        if self.dwell:
            name = "dwell_seconds" if self.dwell.unit == "s" else "dwell_frames"
            low, high = self.dwell.interval
            totals |= {name: self.dwell.time, f"{name}_low": low, f"{name}_high": high}
        return totals

    def labelled_points(self, verbatim: bool = False) -> pd.DataFrame:
        """Every row and column of the input, then `molecule` and `region` if known, and `label`.

        If drift was taken out, `x_corrected` and so on come before these. A column of the input
        with one of their names gets `input_` before it. With `verbatim`, the numbers of a file are
        the text that it had for them.
        """
        rows, unit = self.points.to_frame(verbatim), self.points.unit
        names = (f"{axis}_corrected" + (f" [{unit}]" if unit else "") for axis in self.points.axes)
        added = dict(zip(names, () if self.corrected is None else self.corrected.T, strict=False))
        added |= {"molecule": self.molecule_ids, "region": self.region_ids, "label": self.labels}
        for name, values in added.items():
            if values is not None:
                rows = rows.rename(columns={name: name_aside(name, rows)}).assign(**{name: values})
        return rows

    @property
    def verdict(self) -> str:
        """What was found, and how much of it chance does not explain."""
        found = f"{format_count(self.n_clusters, 'cluster')}, {self.noise_share:.0%} noise"
        if self.expected_by_chance is None or not self.n_clusters:
            return found
        significant = self.totals["significant"]
        chance = "" if significant else f", and chance explains {self.expected_by_chance:,.1f}"
        return f"{found}; {significant:,} significant (p ≤ {SIGNIFICANCE}){chance}"

    @property
    def summary(self) -> str:
        """The run in a few short lines, the verdict first."""
        how = [f"{self.invalid:,} NaN or infinite, left as noise"] if self.invalid else []
        how.append(f"{self.seconds:.1f} s")
        if self.radius is None:  # no method ran, and the first note says why
            return "\n".join(["; ".join([self.verdict, *how]) + ".", *self.notes])
        method = ", ".join(filter(None, [self.method.title, self.chosen]))
        return "\n".join([f"{self.verdict}.", "; ".join([method, *how]) + ".", *self.notes])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TiledPointResult(Result):
    """The answer of `cluster` with `output`. Its `labels` are a Dask array over that file.

    Examples
    --------
    >>> result = nd.cluster("sample_images/rings.csv", nd.DBSCAN(10, 15), output="rows.parquet")
    >>> result.output.name, int(result.labels.max().compute()) == result.n_clusters
    ('rows.parquet', True)
    """

    output: Path
    """The file that holds every row and column of the input, and `label`."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FeatureResult(Result):
    """The answer of `cluster` with `columns`. Its table has each cluster's count and medians.

    Examples
    --------
    >>> import pandas as pd
    >>> nuclei = pd.DataFrame({"area": [20, 21, 22, 80, 82, 84], "mean": [9, 8, 9, 3, 2, 3]})
    >>> result = nd.cluster(nuclei, nd.DBSCAN(1, 2), columns=["area", "mean"])
    >>> result.labelled_points()["class"].tolist(), result.table["median_area"].tolist()
    ([1, 1, 1, 2, 2, 2], [21.0, 82.0])
    """

    rows: pd.DataFrame
    """The table that was clustered."""
    verbatim: pd.DataFrame = field(default_factory=pd.DataFrame)
    """A text file's own spelling of the columns that were read as numbers."""
    values: pd.DataFrame
    """The chosen columns, as numbers."""
    scaled: pd.DataFrame
    """Those columns as the method saw them, unless they were then projected."""
    components: pd.DataFrame
    """Their first two principal components; NaN in rows that lack a value."""
    names: dict[int, str] = field(default_factory=dict)
    """What the user calls some of the classes. It is exported as `class_name`."""

    def labelled_points(self, verbatim: bool = False) -> pd.DataFrame:
        """Every row and column of the input, and its cluster as `class`.

        The objects keep their own `label`. An earlier `class` becomes `input_class`. With
        `verbatim`, numbers from a text file are given as it spelled them.
        """
        rows = self.rows.assign(**self.verbatim) if verbatim else self.rows
        added = {"class": self.labels}
        if self.names:
            added["class_name"] = pd.Series(self.labels).map(self.names).to_numpy()
        return rows.rename(columns={name: name_aside(name, rows) for name in added}).assign(**added)
