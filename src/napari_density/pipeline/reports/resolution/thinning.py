"""The steps of a resolution report on points: fewer or more rows, and fewer or more frames."""

from collections.abc import Iterator

import numpy as np

from napari_density.analysis.agreement import rand_index
from napari_density.analysis.neighbourhoods import Neighbourhoods, share_left
from napari_density.methods.base import Method
from napari_density.methods.equivalence import counts_for_share, thinned
from napari_density.model.settings import Sampling
from napari_density.pipeline.reports.point_set import PointSet
from napari_density.pipeline.reports.resolution.steps import Step, StepData

SHARES = 1, 0.5, 0.25, 0.125, 2, 4
"""The present first, then the step that the report leads with."""


def point_steps(
    points: PointSet, labels: np.ndarray, balls: Neighbourhoods, threshold: float
) -> Iterator[Step]:
    """A shorter or longer recording, where there are frames; then rows kept at random.

    Frames lead: a shorter recording loses whole molecules, and random thinning mostly loses blinks.
    """
    rows = np.flatnonzero(points.vector_of >= 0)
    frames = points.table.frames
    if frames is not None and points.settings.resolved["time"] != "frame":
        timed = rows[np.isfinite(frames[rows])]
        seen, rank = np.unique(frames[timed], return_inverse=True)
        if len(seen) > 1:
            lots = (rank + 0.5) / len(seen)
            yield from _thinnings(points, labels, balls, threshold, "frames", timed, lots)

    lots = np.empty(len(rows))
    in_order = np.lexsort(points.table.coordinates[rows].T)  # so that row order plays no part
    lots[in_order] = (np.random.default_rng(0).permutation(len(rows)) + 0.5) / len(rows)
    yield from _thinnings(points, labels, balls, threshold, "rows", rows, lots)


def _thinnings(
    points: PointSet,
    labels: np.ndarray,
    balls: Neighbourhoods,
    threshold: float,
    varied: str,
    rows: np.ndarray,
    lots: np.ndarray,
) -> Iterator[Step]:
    """At each share, those of `rows` are kept whose lot is below it."""
    at_random = varied == "rows" and points.settings.resolved["blinking"] != "merge"
    method, whole, median = points.method, points.settings.sampling, balls.quartiles()[1]

    def scene(kept: np.ndarray, seen: np.ndarray, own: Neighbourhoods) -> StepData:
        def judge(other: Method) -> tuple[int, float, None]:
            fit = other.fit(own.points)
            before = labels[points.vector_of[kept]]
            return fit.n_clusters, rand_index(before, fit.labels[seen]), None

        return StepData(own, judge)

    now, half = scene(rows, points.vector_of[rows], balls), 0.5
    # Most points may be stray ones, whose neighbourhoods say nothing of the threshold.
    core = balls.counts >= threshold
    telling = core[points.vector_of] | ~core.any()
    usual = float(np.median(balls.counts[points.vector_of[telling & (points.vector_of >= 0)]]))
    for share in SHARES:
        kept, here = rows[lots < share], now
        if not len(kept):
            continue
        # Past the present, the line from half the data to all of it is carried on.
        left = 1 + (share - 1) * 2 * (1 - half) if share > 1 else share
        holds = thinned(usual, left)
        if share < 1:
            fewer = points.resampled(kept)
            here = scene(kept, fewer.vector_of, Neighbourhoods(fewer.vectors, None, balls.radius))
            counts = balls.counts[points.vector_of[kept]], here.balls.counts[fewer.vector_of]
            left = left if at_random else min(1, share_left(*counts, threshold) or left)
            holds = float(np.median(counts[1][telling[kept]])) if telling[kept].any() else holds
            half = left if share == 0.5 else half
        kept_share = len(kept) / len(rows) if share <= 1 else share
        frames = whole.frames and max(1, round(whole.frames * (share if varied == "frames" else 1)))
        sampling = Sampling(rows=round((whole.rows or 0) * kept_share), frames=frames)
        back = method.replace(**counts_for_share(method, 1 / left))
        yield Step(
            varied=varied,
            factor=share,
            name=_share_name(share, varied),
            sampling=sampling,
            scene=here,
            predicted=share > 1,
            columns={"rows": sampling.rows or 0} | ({"frames": frames} if frames else {}),
            predicted_count=thinned(median, share),
            counted=f"a typical {'core ' * bool(core.any())}neighbourhood",
            holds=holds,
            equivalent_threshold=thinned(threshold, left),
            changes=counts_for_share(method, left),
            stand_in=(thinned(threshold, 1 / left), back) if share > 1 else None,
        )


def _share_name(share: float, varied: str) -> str:
    if share == 1:
        return f"all the {varied}"
    return f"{share * 100:g}% of the {varied}" if share < 1 else f"{share:g}× the {varied}"
