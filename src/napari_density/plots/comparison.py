"""Several methods' results side by side."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from napari_density.model.results import counted
from napari_density.plots.theme import FONT_SIZE, Theme, panels

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Painter = Callable[["Axes", Theme, np.ndarray], None]
"""Draws labels on the data."""

_INCHES = 3.6, 3.7


def comparison_figure(
    paint: Painter,
    labelled: list[tuple[str, np.ndarray]],
    agreement: pd.DataFrame,
    theme: Theme,
    figure: Figure | None,
) -> Figure:
    """A plot for each title and its labels, and a last one of the methods' agreement."""
    count = len(labelled) + 1
    figure, plots = panels(
        theme, figure, count, 3 if count in (3, 5, 6, 9) else 4, _INCHES, aligned=False
    )
    for axes, (title, labels) in zip(plots, labelled, strict=False):
        paint(axes, theme, labels)
        theme.style(axes, title)
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set_visible(False)
    _draw_agreement(plots[-1], theme, agreement)
    return figure


def caption(row: pd.Series, noun: str, rest: str) -> str:
    """A row of the comparison's table in two lines."""
    score = next((f", {n} {row[n]:z.2f}" for n in ("F1", "ARI") if n in row), "")
    found = counted(int(row["clusters"]), noun)
    took = f"{row['seconds']:.2f} s"
    return f"{row['method']}{score}, {took}\n{found}, {row['noise_share']:.0%} {rest}"


def _draw_agreement(axes: Axes, theme: Theme, agreement: pd.DataFrame) -> None:
    theme.style(axes, f"Agreement ({agreement.attrs['measure']})")
    scores, places = agreement.to_numpy(), range(len(agreement))
    axes.imshow(scores, cmap="viridis", vmin=0, vmax=1)
    size = FONT_SIZE - (1 if len(scores) < 7 else 3)
    for (row, column), score in np.ndenumerate(scores):
        ink = "black" if score > 0.6 else "white"
        axes.text(column, row, f"{score:z.2f}", ha="center", va="center", color=ink, fontsize=size)
    axes.set_xticks(places, agreement.columns, rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(places, agreement.index)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
