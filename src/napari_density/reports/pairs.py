"""Pair correlation and Ripley's function: a view of clustering that needs no clusters."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from napari_density.io.figures import Theme, save_report
from napari_density.model.errors import InputError
from napari_density.model.point_options import PointOptions
from napari_density.model.point_table import PointsLike
from napari_density.model.progress import ProgressCallback, reporting, stage
from napari_density.model.settings import Settings
from napari_density.model.units import format_length
from napari_density.model.whole_files import FilePath, reads_arguments
from napari_density.points.clustering.job import as_point_table, as_region, merge_rows, select_rows
from napari_density.points.clustering.labelling import drop_saved_blinking
from napari_density.points.clustering.tables import correlate
from napari_density.points.figures import plot_pairs
from napari_density.points.items import channel_names
from napari_density.points.window import find_window
from napari_density.running.plan import make_plan


@dataclass(frozen=True, eq=False, repr=False)
class PairReport:
    """The answer of `pair_correlation`."""

    panels: ClassVar[int] = 2
    table: pd.DataFrame
    """A row for each bin: `g` at its middle (`distance`), Ripley's `h` at its end (`h_distance`),
    and the envelope of chance for both (`g_low`, `g_high`, `h_low`, `h_high`)."""
    unit: str | None
    counted: str = ""
    """What was counted, in words."""

    @property
    def summary(self) -> str:
        above = self.table[self.table["g"] > self.table["g_high"]]
        verdict = "No distance has more pairs than chance gives."
        if len(above):
            peak = above.loc[above["g"].idxmax()]
            verdict = (
                f"There are more pairs than chance gives, most of all at "
                f"{format_length(peak['distance'], self.unit)} (g = {peak['g']:.3g})."
            )
        return f"{verdict} {self.counted}".rstrip()

    def figure(self, theme: Theme | None = None, figure: Figure | None = None) -> Figure:
        """g and H over distance, each with the envelope of chance."""
        return plot_pairs(self.table, self.unit, theme or Theme(), figure)

    def save(self, folder: FilePath, name: str, *, overwrite: bool = False) -> list[Path]:
        """Write NAME_pair_correlation.png and NAME_pair_correlation.csv."""
        return save_report(self, {"pair_correlation": self.table}, folder, name, overwrite)

    def __repr__(self) -> str:
        return f"<PairReport: {self.summary}>"


@reads_arguments
def pair_correlation(
    points: PointsLike,
    *,
    region: Any = None,
    between: tuple[Any, Any] | None = None,
    max_distance: float | None = None,
    frames: ArrayLike | None = None,
    unit: str | None = None,
    channels: ArrayLike | None = None,
    settings: Settings | FilePath | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> PairReport:
    """How many pairs of points lie at each distance, beside how many chance would put there.

    Where the frames show blinking, molecules are counted and beads are left out, as in `cluster`.

    Parameters
    ----------
    points
        2-D or 3-D points, in any form that `cluster` takes.
    region
        Where points could have lain, in any form that `cluster` takes; their convex hull by
        default. Of several cells, pairs are counted within each, at that cell's own density.
    between
        Two channels by their values. The pairs are then those of one point from each.
    max_distance
        The longest distance. By default it is a few times the spacing of the points.
    frames, unit, channels, settings, progress
        As for `cluster`.
    **options
        Those of `cluster` that select and merge rows, such as `filters` and `blinking`.

    Returns
    -------
    PairReport
        Its `table`, `summary` and `figure()`. For points placed at random, g is 1 and H is 0.

    References
    ----------
    Ripley, "Modelling spatial patterns", Journal of the Royal Statistical Society B 39 (1977).

    Examples
    --------
    >>> import numpy as np
    >>> points = np.random.default_rng(0).uniform(0, 1000, (5000, 2))
    >>> report = nd.pair_correlation(points, max_distance=100)
    >>> round(float(report.table["g"].median()), 1)
    1.0
    """
    with reporting(progress):
        with stage("Reading points", 0, 0.1):
            table = as_point_table(points, frames=frames, channels=channels, unit=unit)
        given = options | {"pair_distance": max_distance, "by_channel": between is not None}
        chosen = drop_saved_blinking(make_plan(PointOptions, table.unit, None, given, settings))
        if between is not None and table.channels is None:
            raise InputError("between needs channels, and the points have none. Give channels=...")
        pair = None if between is None else _numbers_of(between, channel_names(table))
        rows, items = select_rows(table, chosen, as_region(region, points, table.unit, chosen))
        with stage("Merging blinks", 0.1, 0.3):
            merging, items = merge_rows(rows, items, chosen, needed=False)
        with stage("Counting pairs", 0.3, 1):
            window = find_window(items.positions, rows.region)
            found = correlate(items, rows.region, window, merging, pair)
    counted = f"{len(items):,} points were counted."
    if merging.blur:
        counted = (
            f"{len(items):,} molecules were counted. Two that are closer than about "
            f"{format_length(2 * merging.blur, table.unit)} can be taken for one, "
            "which lowers g there."
        )
    return PairReport(found, table.unit, counted)


def _numbers_of(between: Any, names: list[Any]) -> tuple[int, int]:
    listed = ", ".join(map(str, names))
    if isinstance(between, str) or not hasattr(between, "__len__") or len(between) != 2:
        raise InputError(f"between takes two channels, not {between!r}. Choose from: {listed}.")
    numbers = {key: number for number, name in enumerate(names) for key in (str(name), name)}
    for name in between:
        if name not in numbers:
            raise InputError(f"There is no channel {name!r}. Choose from: {listed}.")
    return numbers[between[0]], numbers[between[1]]
