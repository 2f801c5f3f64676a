"""What the reader of each table format hands back."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from napari_density.io.tables.columns import guess_roles, parse_heading
from napari_density.model.errors import InputError


@dataclass(frozen=True, eq=False)
class RawTable:
    """A file's columns, and what is known of them apart from their names."""

    rows: pd.DataFrame
    units: dict[str, str] = field(default_factory=dict)
    """The unit of a column whose name has none, by the stem of that name."""
    pixel_nanometres: tuple[float, float] | None = None
    """The size of a camera pixel along x and y."""
    roles: dict[str, str | None] = field(default_factory=dict)
    """The column of a role, or None for none, where the names would mislead."""
    rejected: np.ndarray | None = None
    """The rows that the program marks as failed fits."""
    verbatim: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The file's own text for the columns that were read as numbers."""
    decimal: str = "."
    """The mark that the file has in its numbers."""

    def unit_of(self, name: str | None) -> str | None:
        heading = parse_heading(name)
        return heading.unit or self.units.get(heading.stem)

    def guessed_roles(self) -> dict[str, str]:
        return {role: name for role, name in (guess_roles(self.rows) | self.roles).items() if name}


def named_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """A frame whose columns all have distinct text names, a named index being one of them."""
    levels = [name for name in rows.index.names if name is not None and name not in rows]
    rows = (rows.reset_index(levels) if levels else rows).rename(columns=str)
    if len(twice := rows.columns[rows.columns.duplicated()]):
        raise InputError(f"Two columns are named {twice[0]!r}. Rename one.")
    return rows.reset_index(drop=True)
