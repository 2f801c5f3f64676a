"""The public calls that cluster points."""

import time
from typing import Any

import numpy as np

from napari_density.analysis.significance import against_chance
from napari_density.methods.base import Method
from napari_density.model.parameters import takes_options
from napari_density.model.point_options import PointOptions
from napari_density.model.point_result import PointResult
from napari_density.model.progress import ProgressCallback, reporting, stage
from napari_density.model.settings import Settings
from napari_density.model.units import with_unit
from napari_density.model.whole_files import FilePath
from napari_density.pipeline.clustering.job import PointJob, prepare
from napari_density.pipeline.plan import in_words
from napari_density.points.items import label_groups
from napari_density.points.measurements import cluster_table, count_distinct
from napari_density.points.members import members_of
from napari_density.points.persistence import persistent_ids
from napari_density.points.tracks import visit_table


@takes_options(PointOptions)
def cluster(
    points: Any,
    method: Method | str | None = None,
    *,
    frames: Any = None,
    unit: str | None = None,
    tracks: Any = None,
    channels: Any = None,
    region: Any = None,
    settings: Settings | FilePath | None = None,
    rescale: bool = False,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> PointResult:
    """Find the clusters among points, measure them, and test them against chance.

    Parameters
    ----------
    points
        An (n, d) array in (z,) y, x order, a `PointTable`, a DataFrame or the path of a table.
    method
        A method such as `DBSCAN(eps=25)`, or its name; DBSCAN by default. Unset parameters are
        chosen from the points. With none set, the answer may be that there are no clusters.
    frames, tracks, channels
        One value for each point, or the name of a column. A table's own are used by default.
    unit
        The unit of the coordinates. Points that have another are converted.
    region
        A `Region`, a polygon of (y, x) corners or a list of polygons. Points outside are noise.
    settings
        The settings of an earlier run, or their file. Other arguments take precedence.
    rescale
        Adapt the counts in `settings` to this number of rows.
    progress
        Called with the share done and the present step. Return False to cancel.

    Returns
    -------
    PointResult
        A label for each row (0 is noise), a table of the clusters, and the settings as used.
    """
    began = time.perf_counter()
    data = {"frames": frames, "unit": unit, "tracks": tracks, "channels": channels}
    with reporting(progress):
        with stage("Preparing", 0, 0.25):
            job = prepare(
                points, method, region=region, settings=settings, rescale=rescale, **data, **options
            )
        with stage("Clustering", 0.25, 0.7):
            found = np.zeros(len(job.items), np.int32)
            if not job.nothing_to_find:
                found, used = label_groups(job.method, job.vectors(), job.groups)
                job = job.completed(used)
            ids = _lasting_ids(job, found)
            labels = np.r_[ids[found], np.int32(0)][job.item_of]
        with stage("Measuring clusters", 0.7, 0.8):
            table = cluster_table(job.points, labels, job.window, job.radius)
            table = table.assign(**_item_columns(job, labels))
            visits = visit_table(job.points, labels, job.options.frame_interval)
        with stage("Testing against chance", 0.8, 1):
            expected, p_values = _chance(job, found, ids)
    return PointResult(
        labels=labels,
        table=table.assign(p_value=p_values) if job.options.chance_test else table,
        settings=job.settings,
        method=job.method,
        noise_share=float(np.mean(labels == 0)) if len(labels) else 0.0,
        invalid=job.invalid,
        chosen="" if job.nothing_to_find else in_words(job.method, job.points.unit),
        notes=(*job.notes, *_notes(job, region is not None, len(table))),
        seconds=time.perf_counter() - began,
        points=job.points,
        radius=None if job.nothing_to_find else job.radius,
        visits=visits,
        expected_by_chance=expected,
    )


def choose_point_settings(
    points: Any,
    method: Method | str | None = None,
    *,
    progress: ProgressCallback | None = None,
    **keywords: Any,
) -> Settings:
    """The settings that `cluster` would end up with for the same arguments, without clustering."""
    with reporting(progress):
        return prepare(points, method, **keywords).settings


def _lasting_ids(job: PointJob, found: np.ndarray) -> np.ndarray:
    """The final id of each label. It differs only for a cluster that persists over frames."""
    items = job.items
    if job.options.time != "frame" or not found.any():
        return np.arange(found.max(initial=0) + 1, dtype=np.int32)
    assert items.frames is not None
    steps = np.unique(items.frames, return_inverse=True)[1]
    if items.channels is not None:
        steps += items.channels * (steps.max() + 2)
    return persistent_ids(job.vectors(), found, steps, job.radius)


def _item_columns(job: PointJob, labels: np.ndarray) -> dict[str, np.ndarray]:
    columns = {}
    if job.options.blinking == "merge":
        members = members_of(labels)
        columns["molecules"] = count_distinct(members, job.item_of[members.rows])
    if job.options.by_channel and job.points.channels is not None:
        members = members_of(labels)
        columns["channel"] = job.points.channels[members.rows[members.starts[:-1]]]
    return columns


def _chance(job: PointJob, found: np.ndarray, ids: np.ndarray) -> tuple[float | None, np.ndarray]:
    """The clusters expected by chance, and each one's p-value: over frames, the least."""
    p_values = np.ones(ids.max() + 1)
    if not job.options.chance_test or job.nothing_to_find:
        return None, p_values[1:]
    scales = job.lateral, job.options.z_radius
    chance = against_chance(job.items, job.groups, found, job.window, job.method, *scales)
    np.minimum.at(p_values, ids[1:], chance.p_values)
    return chance.expected, p_values[1:]


def _notes(job: PointJob, has_region: bool, n_clusters: int) -> list[str]:
    points, options, notes = job.points, job.options, []
    if not len(job.items):
        return ["No point lies in the region."] if has_region and len(points) else []
    if options.blinking == "merge" and options.blink_distance:
        notes.append(
            f"Blinks were merged into {len(job.items):,} molecules, which the parameters count "
            f"(distance up to {with_unit(options.blink_distance, points.unit)}, dark for up to "
            f"{options.dark_time} frames)."
        )
    if options.blinking == "keep" and points.tracks is None and job.items.bodies is not None:
        notes.append(
            "The frames show blinking, and every row was counted. Merge blinks to count molecules."
        )
    if job.nothing_to_find:
        notes.append(f"{_why_none(job)} Set a parameter to cluster them all the same.")
    if n_clusters and options.chance_test and not has_region:
        notes.append(
            "Chance was judged in the points' convex hull; draw a region around where they can "
            "be, such as the cell, or its outline counts as clustering."
        )
    if n_clusters and options.chance_test and len(points.axes) == 3:
        notes.append(
            "Points on a curved membrane count as clustered in depth; leave z out for those."
        )
    if n_clusters and points.tracks is not None and options.frame_interval:
        notes.append(f"Dwell times take a frame as {options.frame_interval:.4g} s.")
    if n_clusters and points.frames is None and points.tracks is None:
        notes.append("There are no frames, so blinking could not be allowed for.")
    return notes


def _why_none(job: PointJob) -> str:
    if job.items.stays is None:
        return "The points are no more clustered than chance would leave them."
    if job.items.stays.any():
        return "Single tracks stay in places, which pooled frames show, but no frame holds a crowd."
    return "The tracks neither stay nor gather anywhere more than free diffusion explains."
