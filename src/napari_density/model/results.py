"""What a method and a run give back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_density.model.settings import Settings

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False)
class Fit:
    """A method's answer. Each method adds what else it knows, with rows in the caller's order.

    Examples
    --------
    >>> fit = nd.DBSCAN(eps=1, min_samples=3).fit([0, 1, 2, 9])
    >>> fit.n_clusters, fit.labels.tolist(), fit.core.tolist()
    (1, [1, 1, 1, 0], [False, True, False, False])
    """

    labels: np.ndarray
    """One id for each row: 0 is noise, and clusters count from 1."""
    method: Any
    """The method, with every parameter as it was used."""

    @property
    def n_clusters(self) -> int:
        """The highest label."""
        return int(self.labels.max(initial=0))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """The answer of `segment` or `cluster`."""

    labels: Any
    """0 is noise, and clusters count from 1. A NumPy array, or a lazy one for a tiled image."""
    table: pd.DataFrame
    """One row for each cluster, keyed by its `label` column."""
    settings: Settings
    """Every parameter, as it was requested and as it was resolved."""
    method: Any
    """The method, with its parameters as they were used."""
    noise_share: float
    """The share of the rows or pixels with label 0."""
    invalid: int
    """How many rows or pixels were NaN or infinite, and so became noise."""
    chosen: str
    """The main parameters as used, in words: "eps 25 nm, min_samples 10"."""
    notes: tuple[str, ...]
    """Whole sentences on what the user should know, such as that settings were rescaled."""
    seconds: float
    """How long the run took."""
    _inputs: tuple[Any, ...] = ()  # the files that it was made from

    @property
    def n_clusters(self) -> int:
        """The number of rows of `table`."""
        return len(self.table)

    @property
    def noun(self) -> str:
        """What one row of the table is."""
        return "cluster"

    @property
    def length_unit(self) -> str | None:
        """As the saved tables name it."""
        return self.settings.unit

    @property
    def extra_tables(self) -> dict[str, pd.DataFrame]:
        """The tables beside `table`, by the names under which they are saved."""
        return {}

    @property
    def totals(self) -> dict[str, Any]:
        """What a folder's summary says of this result beyond its count."""
        return {}

    @property
    def verdict(self) -> str:
        """What was found, in a few words."""
        return f"{format_count(self.n_clusters, 'cluster')}, {self.noise_share:.0%} noise"

    @property
    def summary(self) -> str:
        """The run in a line or two."""
        parts = [self.verdict, self.chosen, f"{self.seconds:.1f} s"]
        if self.invalid:
            parts.insert(1, f"{self.invalid:,} NaN or infinite, left as noise")
        return " ".join(["; ".join(filter(None, parts)) + ".", *self.notes])

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.summary}>"


def format_count(number: int, noun: str) -> str:
    """For example "No clusters", "1 cluster" or "1,200 clusters"."""
    return f"{f'{number:,}' if number else 'No'} {noun}{'' if number == 1 else 's'}"
