"""Figures on disk, alone or with the tables of a report."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from napari_density.io.tables import write_csv
from napari_density.model.errors import InputError
from napari_density.model.whole_files import FilePath, refuse_existing, written_whole

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


def save_figure(figure: Figure, path: FilePath, *, overwrite: bool = False) -> None:
    """Write a figure as PNG, SVG or PDF, whole or not at all."""
    if Path(path).suffix.lower() not in _FIGURE_SUFFIXES:
        raise InputError(f"End the name {path} with one of {', '.join(_FIGURE_SUFFIXES)}.")
    with written_whole(path, overwrite=overwrite) as draft:
        figure.savefig(draft)


def report_paths(folder: FilePath, name: str, tables: list[str], overwrite: bool) -> list[Path]:
    """Where a report's figure and tables go; the figure is named as the first table."""
    endings = [f"{tables[0]}.png", *(f"{table}.csv" for table in tables)]
    paths = [Path(folder, f"{name}_{ending}") for ending in endings]
    for path in [] if overwrite else paths:
        refuse_existing(path)
    return paths


def save_report(
    figure: Figure, tables: dict[str, pd.DataFrame], folder: FilePath, name: str, overwrite: bool
) -> list[Path]:
    """Write a figure and its tables, unless any of them is in the way."""
    paths = report_paths(folder, name, list(tables), overwrite)
    save_figure(figure, paths[0], overwrite=overwrite)
    for table, path in zip(tables.values(), paths[1:], strict=True):
        write_csv(table, path, overwrite=overwrite)
    return paths
