"""What clustering a table in tiles gives back."""

from dataclasses import dataclass
from pathlib import Path

from napari_density.model.results import Result


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TiledPointResult(Result):
    """The answer of `cluster` with `output`. Its `labels` are a Dask array over that file."""

    output: Path
    """The file that holds every row and column of the input, and `label`."""
