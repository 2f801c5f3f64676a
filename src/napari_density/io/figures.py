"""Figures on disk, alone or with the tables of a report."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_density.io.tables import write_csv
from napari_density.model.errors import InputError
from napari_density.model.inputs import reading
from napari_density.model.whole_files import FilePath, written_together, written_whole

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


def report_paths(folder: FilePath, name: str, tables: list[str]) -> list[Path]:
    """Where a report's figure and tables go; the figure is named as the first table."""
    endings = [f"{tables[0]}.png", *(f"{table}.csv" for table in tables)]
    return [Path(folder, f"{name}_{ending}").expanduser() for ending in endings]


def save_report(
    report: Any, tables: dict[str, pd.DataFrame], folder: FilePath, name: str, overwrite: bool
) -> list[Path]:
    """Write a report's figure and its tables, all or none."""
    paths = report_paths(folder, name, list(tables))
    with reading(report), written_together(dict.fromkeys(paths, ""), overwrite) as drafts:
        save_figure(report.figure(), drafts[0])
        for table, draft in zip(tables.values(), drafts[1:], strict=True):
            write_csv(table, draft)
    return paths
