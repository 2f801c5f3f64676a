"""Figures without Qt: their colours, the frame that all share, and their files."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_density.io.csv_files import write_csv
from napari_density.model.errors import InputError
from napari_density.model.whole_files import FilePath, reading, written_together, written_whole

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Mid-tones, which stand out on white and on napari's dark grey, and for the colour-blind.
BLUE, ORANGE, GREEN, GREY = "#2f8fd6", "#e8820c", "#1aa781", "#8c9096"
ROLE_COLOURS = {"noise": GREY, "border": ORANGE, "core": BLUE}
CLUSTER_COLOURS = (
    *("#2f8fd6", "#f28e1c", "#27b05c", "#e5484d", "#a272e6", "#d9b800", "#ec6fc0"),
    *("#17becf", "#8fc31f", "#c9793f", "#6574f0", "#ff8a75", "#00c49a"),
)
FONT_SIZE = 8.5

_PANEL_INCHES = 4.0, 2.9
_NARROWEST_PANEL_INCHES = 3.0
_DOTS_AN_INCH = 130

_FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class Theme:
    """The colours of a figure's background and of its text, in any form that matplotlib takes.

    Examples
    --------
    >>> dark = nd.Theme(background="black", text="white")
    >>> nd.explain("sample_images/rings.csv", nd.HDBSCAN(30)).figure(dark).get_facecolor()
    (0.0, 0.0, 0.0, 1.0)
    """

    background: Any = "white"
    text: Any = "#202226"

    def style(self, axes: Axes, title: str = "", x: str = "", y: str = "") -> None:
        """Colour and label a plot. rcParams are left alone, as other threads share them."""
        axes.set_facecolor(self.background)
        axes.tick_params(which="both", colors=self.text, labelsize=FONT_SIZE - 0.5)
        axes.spines[:].set_color(self.text)
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_title(title, loc="left", weight="bold", **self.font())
        axes.set_xlabel(x, **self.font())
        axes.set_ylabel(y, **self.font())

    def font(self, **changes: Any) -> dict[str, Any]:
        """Keywords for any text. A user's "$" is no formula."""
        return {"color": self.text, "fontsize": FONT_SIZE, "parse_math": False, **changes}

    def legend(self, axes: Axes, **keywords: Any) -> None:
        made = axes.legend(frameon=False, labelcolor=self.text, fontsize=FONT_SIZE - 1, **keywords)
        for text in made.get_texts():
            text.set_parse_math(False)

    def say(self, axes: Axes, message: str) -> None:
        """Fill a plot that has nothing to show."""
        axes.set(xticks=[], yticks=[])
        axes.text(0.5, 0.5, message, transform=axes.transAxes, ha="center", **self.font())


def panels(
    theme: Theme,
    figure: Figure | None,
    count: int,
    columns: int,
    inches: tuple[float, float] = _PANEL_INCHES,
    aligned: bool = True,
) -> tuple[Figure, list[Axes]]:
    """`count` empty plots in a new figure, or in as many columns as fit the given one."""
    from matplotlib.figure import Figure

    columns = min(columns, count)
    if figure is None:
        size = columns * inches[0], -(-count // columns) * inches[1]
        figure = Figure(size, _DOTS_AN_INCH)
    else:
        figure.clear()
        columns = int(np.clip(figure.get_figwidth() // _NARROWEST_PANEL_INCHES, 1, columns))
    figure.set_layout_engine("constrained")
    figure.set_facecolor(theme.background)
    rows = -(-count // columns)
    grid = figure.add_gridspec(rows, columns)
    if aligned:
        return figure, [figure.add_subplot(grid[place]) for place in range(count)]
    # In a subfigure each, one plot's long labels take no room from the others.
    parts = [figure.add_subfigure(grid[p], facecolor=theme.background) for p in range(count)]
    return figure, [part.add_subplot() for part in parts]


def colour_class(label: int) -> str:
    """That of a cluster in a plot, and grey for noise."""
    return CLUSTER_COLOURS[(label - 1) % len(CLUSTER_COLOURS)] if label > 0 else GREY


def add_unit(name: str, unit: str | None) -> str:
    """An axis title with its unit."""
    return f"{name} ({unit})" if unit else name


def set_plain_log_ticks(axis: Any) -> None:
    """Write 20 and 50 on a logarithmic axis, not powers of ten."""
    from matplotlib.ticker import LogLocator, NullFormatter

    low, high = sorted(axis.get_view_interval())
    decades = np.log10(high / low)
    steps = (1, 1.5, 2, 3, 5, 7) if decades < 1.2 else (1, 2, 5) if decades < 2.8 else (1,)
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter("{x:,.10g}")
    axis.set_minor_formatter(NullFormatter())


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
