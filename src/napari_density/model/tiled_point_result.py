"""What clustering a table in tiles gives back."""

from dataclasses import dataclass
from pathlib import Path

from napari_density.model.results import Result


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
