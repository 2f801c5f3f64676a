"""What clustering the rows of a table by their measurements gives back."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from napari_density.model.point_table import name_aside
from napari_density.model.results import Result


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
    """Those columns as the method saw them."""

    @cached_property
    def components(self) -> pd.DataFrame:
        """The first two principal components of `scaled`; NaN in rows that lack a value."""
        usable = np.isfinite(self.scaled).all(axis=1).to_numpy()
        places = np.where(usable[:, None], np.zeros(2), np.nan)
        if usable.any():
            centred = self.scaled.to_numpy()[usable]
            centred = centred - centred.mean(axis=0)
            axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :2]
            axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), range(axes.shape[1])])
            places[usable, : axes.shape[1]] = centred @ axes
        return pd.DataFrame(places, columns=["PC 1", "PC 2"])

    def labelled_points(self, verbatim: bool = False) -> pd.DataFrame:
        """Every row and column of the input, and its cluster as `class`.

        The objects keep their own `label`. An earlier `class` becomes `input_class`. With
        `verbatim`, numbers from a text file are given as it spelled them.
        """
        rows = self.rows.assign(**self.verbatim) if verbatim else self.rows
        rows = rows.rename(columns={"class": name_aside("class", rows)})
        return rows.assign(**{"class": self.labels})
