"""The points that a report is made on: as the method sees them, and of a bounded number."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from napari_density.methods.base import Method
from napari_density.model.point_table import PointTable
from napari_density.model.settings import Settings
from napari_density.points.clustering.run import prepare
from napari_density.points.sampling import draw_lots, nearest_rows


@dataclass(frozen=True, kw_only=True, eq=False)
class PointSet:
    """Points as the method sees them; of frames or channels that are kept apart, the largest."""

    table: PointTable
    vectors: np.ndarray
    vector_of: np.ndarray
    """For each row of the table its vector, or -1."""
    method: Method
    settings: Settings
    notes: tuple[str, ...]

    def resampled(self, rows: np.ndarray) -> "PointSet":
        """Some rows alone, prepared as these were: blinks are merged anew."""
        return point_set(self.table.take(rows), self.method, settings=self.settings.reusing("all"))

    def patch(self, size: int) -> Self:
        """About `size` vectors that lie together, and so are as dense as before."""
        if len(self.vectors) <= size or self.method.given_n_clusters:
            return self
        kept = nearest_rows(self.vectors, size, self.vectors[draw_lots(self.vectors).argmin()])
        place = np.full(len(self.vectors) + 1, -1)
        place[kept] = np.arange(len(kept))
        note = f"Measured on a patch of {len(kept):,} of the {len(self.vectors):,} points."
        return replace(
            self,
            vectors=self.vectors[kept],
            vector_of=place[self.vector_of],
            notes=(*self.notes, note),
        )


def point_set(points: Any, method: Method | str | None, **keywords: Any) -> PointSet:
    """`keywords` are those of `cluster`."""
    tested = keywords.pop("chance_test", None) is not False
    job = prepare(points, method, chance_test=False, **keywords)
    own = max((np.arange(len(job.items))[group] for group in job.groups), key=len)
    place = np.full(len(job.items) + 1, -1)
    place[own] = np.arange(len(own))
    notes = job.notes
    if len(job.groups) > 1:
        notes += ("Measured on the largest of the frames or channels that are clustered apart.",)
    if job.nothing_to_find:
        notes += ("A run with nothing set finds no clusters here, so these values are a guess.",)
    if job.options.blinking == "merge":
        notes += ("Blinks are merged, so counts are of molecules.",)
    return PointSet(
        table=job.rows.points,
        vectors=job.vectors()[own],
        vector_of=place[job.item_of],
        method=job.method,
        settings=job.settings.with_values({"chance_test": tested}),
        notes=notes,
    )
