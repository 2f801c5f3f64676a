"""Clustering points, from top to bottom: read, select, merge, choose, cluster, test, measure."""

import time
from typing import Any

import numpy as np
import pandas as pd

from napari_density.methods.base import Method
from napari_density.methods.partition import partition_method
from napari_density.model.memory import require_memory
from napari_density.model.parameters import takes_options
from napari_density.model.point_options import FeatureOptions, PointOptions
from napari_density.model.point_result import FeatureResult, PointResult, TiledPointResult
from napari_density.model.point_table import PointTable
from napari_density.model.progress import ProgressCallback, reporting, stage
from napari_density.model.settings import Sampling, Settings
from napari_density.model.units import format_length
from napari_density.model.whole_files import FilePath, reads_arguments
from napari_density.points.clustering.choosing import adapt_plan, choose, is_open
from napari_density.points.clustering.features import asks_for_columns, cluster_columns, is_wide
from napari_density.points.clustering.job import (
    READ_WITH,
    PointJob,
    as_point_table,
    as_region,
    map_rows_to_items,
    merge_rows,
    select_rows,
)
from napari_density.points.clustering.labelling import (
    add_background,
    choose_cell_scale,
    judge_against_chance,
    label_items,
)
from napari_density.points.clustering.tables import Tables, measure, write_notes
from napari_density.points.significance import Chance
from napari_density.points.tiled import cluster_in_tiles, needs_tiles
from napari_density.points.window import find_window
from napari_density.running.plan import describe_parameters, make_plan

# Peak bytes, with some margin. A method that sees all points at once keeps a tree or graph of them.
_BYTES_A_ROW, _BYTES_A_GLOBAL_ROW, _BYTES_A_VALUE = 150, 450, 50


@reads_arguments
@takes_options(FeatureOptions)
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
    output: FilePath | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> PointResult | FeatureResult | TiledPointResult:
    """Find the clusters among points, measure them, and test them against chance.

    Parameters
    ----------
    points
        An (n, d) array in (z,) y, x order, a `PointTable`, a DataFrame or the path of a table.
    method
        A method such as `DBSCAN(eps=25)`, or its name. Unset parameters are chosen from the
        points; with none set, the answer may be that there are no clusters. The default is DBSCAN,
        or DWG-DPC for plain coordinates that have no background.
    frames, tracks, channels
        One value for each point, or the name of a column. A table's own are used by default.
    unit
        The unit of the coordinates. Points that have another are converted.
    region
        The cells: a polygon of (y, x) corners, a list of polygons, a label image, a `Region`, or a
        file of napari shapes, ImageJ ROIs or labels. Points outside are noise.
    settings
        The settings of an earlier run, or their file. Other arguments take precedence.
    rescale
        Adapt the counts in `settings` to this number of rows.
    output
        A Parquet or CSV file to write the rows to, in their order and with `label`. The table,
        which may be a Dask DataFrame or larger than memory, is then clustered by DBSCAN in tiles.
    overwrite
        Replace an earlier `output`.
    progress
        Called with the share done and the present step. Return False to cancel.

    Returns
    -------
    PointResult
        A label for each row (0 is noise), a table of the clusters, one of the regions, and the
        settings as used. With `columns` it is a `FeatureResult`, and with `output` a result whose
        rows are in that file.

    Examples
    --------
    >>> import napari_density as nd
    >>> points = [[0, 0], [0, 1], [1, 0], [9, 9], [9, 8], [8, 9], [4, 20]]
    >>> nd.cluster(points, nd.DBSCAN(eps=1.5, min_samples=3)).labels.tolist()
    [1, 1, 1, 2, 2, 2, 0]
    """
    began = time.perf_counter()
    arguments: dict[str, Any] = options | {"frames": frames, "tracks": tracks, "channels": channels}
    arguments |= {"unit": unit, "region": region, "settings": settings, "rescale": rescale}
    if asks_for_columns(options, settings) or is_wide(points, arguments | {"output": output}):
        return cluster_columns(points, method, output=output, progress=progress, **arguments)
    if needs_tiles(points, output):
        arguments |= {"output": output, "overwrite": overwrite, "progress": progress}
        return cluster_in_tiles(points, method, cluster, **arguments)

    with reporting(progress):
        with stage("Preparing", 0, 0.4):
            job = prepare(points, method, **arguments)  # read, select, merge and choose
        with stage("Clustering", 0.4, 0.7):
            job, labelling = label_items(job)
        with stage("Testing against chance", 0.7, 0.85):
            chance = judge_against_chance(job, labelling)
        with stage("Measuring clusters", 0.85, 1):
            tables = measure(job, labelling, chance)
    return _make_result(job, labelling.row_labels, chance, tables, time.perf_counter() - began)


def prepare(
    points: Any,
    method: Method | str | None = None,
    *,
    region: Any = None,
    settings: Any = None,
    rescale: bool = False,
    **given: Any,
) -> PointJob:
    """The steps of `cluster` before the method runs, which the preview and the reports share."""
    with stage("Reading points", 0, 0.3):
        table = as_point_table(points, **{name: given.pop(name, None) for name in READ_WITH})
    if method is None and settings is None and region is None and _are_plain(table, given):
        method = partition_method(table.coordinates)
    plan = make_plan(PointOptions, table.unit, method, given, settings)
    plan, notes = adapt_plan(plan, table, rescale)
    method, options = plan.method, plan.options
    _require_room(table, method)

    rows, items = select_rows(table, options, as_region(region, points, table.unit, options))

    needs_chance = options.chance_test or is_open(method)  # choosing compares with chance too
    with stage("Merging blinks", 0.3, 0.6):
        merging, items = merge_rows(rows, items, options, needed=needs_chance)
    options = merging.options

    with stage("Choosing parameters", 0.6, 1):
        groups = items.groups(by_frame=options.time == "frame")
        window = find_window(items.positions, rows.region)
        scale = choose_cell_scale(rows, merging) if needs_chance else None
        items = add_background(items, groups, window, rows.region_sizes, scale)
        chosen = choose(items, groups, window, method, merging, scale)
    if not chosen.nothing_to_find:
        method, options = chosen.method, options.filled(diameter=chosen.diameter)
        options = options.replace(xy_radius=chosen.xy_radius)

    n_frames = None if table.frames is None else int(pd.Series(table.frames).nunique())
    return PointJob(
        rows=rows,
        merging=merging,
        items=items,
        item_of=map_rows_to_items(rows, merging),
        groups=groups,
        window=window,
        options=options,
        settings=plan.record(method, options, Sampling(rows=len(table), frames=n_frames)),
        notes=(*table.notes, *notes),
        **chosen._asdict(),
    )


def _make_result(
    job: PointJob, labels: np.ndarray, chance: Chance | None, tables: Tables, seconds: float
) -> PointResult:
    points, merged = job.rows.points, job.merging.merged
    within = len(labels) if job.rows.region_ids is None else np.count_nonzero(job.rows.region_ids)
    chosen = [describe_parameters(job.method, points.unit)]
    chosen += [f"diameter {format_length(job.diameter, points.unit)}"] if job.diameter else []
    return PointResult(
        labels=labels,
        settings=job.settings,
        method=job.method,
        noise_share=1 - np.count_nonzero(labels) / within if within else float(len(labels) > 0),
        invalid=job.rows.invalid,
        chosen="" if job.nothing_to_find else ", ".join(filter(None, chosen)),
        notes=write_notes(job, tables),
        seconds=seconds,
        points=points,
        radius=None if job.nothing_to_find else job.radius,
        stable_diameters=job.stable_diameters,
        expected_by_chance=chance.expected if chance else None,
        molecule_ids=job.item_of + 1 if merged else None,
        region_ids=job.rows.region_ids,
        beads=merged.beads if merged else None,
        drift=merged.drift if merged else None,
        **tables._asdict(),
    )


def _require_room(table: PointTable, method: Method) -> None:
    row_bytes = _BYTES_A_GLOBAL_ROW if method.is_global else _BYTES_A_ROW
    require_memory(
        len(table) * (row_bytes + _BYTES_A_VALUE * len(table.axes)),
        f"Clustering {len(table):,} points",
        "Give output='rows.parquet' to cluster them in tiles, or use a machine with more memory.",
    )


def _are_plain(table: PointTable, options: dict[str, Any]) -> bool:
    """Whether these are bare coordinates, of which nothing says that they are positions."""
    known = table.frames, table.tracks, table.unit, table.precision, table.channels
    given = PointOptions(**{name: value for name, value in options.items() if value is not None})
    return (
        all(value is None for value in known) and given.replace(chance_test=True) == PointOptions()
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
