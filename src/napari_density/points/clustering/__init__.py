"""`cluster`: points by their positions, or the rows of any table by its columns."""

import time
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_density.methods.base import Method
from napari_density.methods.cloud import by_metric
from napari_density.methods.partition import CLASSES_BY_DEFAULT, classes_method, partition_method
from napari_density.model.errors import InputError
from napari_density.model.memory import require_memory
from napari_density.model.parameters import takes_options
from napari_density.model.point_options import FeatureOptions, PointOptions
from napari_density.model.point_result import FeatureResult, PointResult, TiledPointResult
from napari_density.model.point_table import PointsLike, PointTable
from napari_density.model.progress import ProgressCallback, reporting, stage
from napari_density.model.results import format_count
from napari_density.model.settings import Sampling, Settings
from napari_density.model.units import format_length
from napari_density.model.whole_files import FilePath, reads_arguments
from napari_density.neighbours.threads import map_threads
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
    adapt_plan,
    add_background,
    choose,
    choose_cell_scale,
    is_open,
    judge_against_chance,
    label_items,
)
from napari_density.points.clustering.tables import Tables, measure, write_notes
from napari_density.points.files.columns import name_all_columns
from napari_density.points.files.formats import read_raw
from napari_density.points.files.streaming import convert_to_numbers
from napari_density.points.members import group_members
from napari_density.points.sampling import project
from napari_density.points.significance import Chance
from napari_density.points.tiled import cluster_in_tiles
from napari_density.points.tiled.tiles import is_dask_frame
from napari_density.points.window import find_window
from napari_density.running.plan import describe_parameters, load_settings, make_plan

# Peak bytes, with some margin. A method that sees all points at once keeps a tree or graph of them.
_BYTES_A_ROW, _BYTES_A_GLOBAL_ROW, _BYTES_A_VALUE = 150, 450, 50

_DECILES_APART = 2.563  # standard deviations, in a normal distribution
_MOST_NAMES_SHOWN = 40
_SKEWED, _COFACTOR = 1.0, 0.2  # a column's skewness, and the share of its typical value
_LINEAR_STEPS = 5  # of a count, so that 0 and 1 do not become classes
_COMPONENTS = 50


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
    >>> points = [[0, 0], [0, 1], [1, 0], [9, 9], [9, 8], [8, 9], [4, 20]]
    >>> nd.cluster(points, nd.DBSCAN(eps=1.5, min_samples=3)).labels.tolist()
    [1, 1, 1, 2, 2, 2, 0]
    """
    began = time.perf_counter()
    arguments: dict[str, Any] = options | {"frames": frames, "tracks": tracks, "channels": channels}
    arguments |= {"unit": unit, "region": region, "settings": settings, "rescale": rescale}
    if asks_for_columns(options, settings) or is_wide(points, arguments | {"output": output}):
        return cluster_columns(points, method, output=output, progress=progress, **arguments)
    if output is not None or is_dask_frame(points):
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
        **vars(chosen),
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


def is_wide(points: PointsLike, arguments: dict[str, Any]) -> bool:
    """Whether these are far too many coordinates for positions, and nothing says that they are."""
    others = (value for name, value in arguments.items() if name != "settings")
    is_bare = all(value is None or value is False for value in others)
    return is_bare and _is_array(points) and getattr(points, "shape", [0])[-1] > _COMPONENTS


def _is_array(table: object) -> bool:
    if isinstance(table, pd.DataFrame):
        return table.columns.inferred_type == "integer"
    return getattr(table, "ndim", 0) == 2


def asks_for_columns(options: dict[str, Any], settings: Settings | FilePath | None) -> bool:
    """Whether a call of `cluster` is about measurements, by its options or its saved settings."""
    if any(options.get(name) is not None for name in FeatureOptions.model_fields):
        return True
    return settings is not None and "columns" in load_settings(settings).requested


def cluster_columns(
    table: Any,
    method: Method | str | None = None,
    *,
    settings: Settings | FilePath | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> FeatureResult:
    """What `cluster` does when it is given `columns`. `options` are those of `FeatureOptions`."""
    began = time.perf_counter()
    for name, value in options.items():
        if name not in FeatureOptions.model_fields and value is not None and value is not False:
            raise InputError(f"{name} is about positions, and does not go with columns. Unset it.")
    options = {name: options.get(name) for name in FeatureOptions.model_fields}
    is_whole = _is_array(table) and not options["columns"]
    if (is_whole or options["metric"]) and settings is None:  # the columns then have one unit
        options["scaling"] = options["scaling"] or "none"
    if method is None and settings is None:
        has_axes = options["metric"] in (None, "euclidean", "cosine")
        method = CLASSES_BY_DEFAULT if has_axes else "hdbscan"
    plan = make_plan(FeatureOptions, None, method, options, settings)
    lengths = (d.name for d in plan.method.declarations() if d.quantity == "length")
    is_exact = plan.options.metric or any(getattr(plan.method, name) for name in lengths)
    used = plan.options.filled(components=0 if is_exact else _COMPONENTS)
    is_matrix = is_whole and used.metric == "precomputed"
    with reporting(progress):
        with stage("Reading the table", 0, 0.2):
            rows, verbatim = _read_rows(np.empty((table.shape[0], 0)) if is_matrix else table)
            values = _read_numbers(rows, None if is_whole else used.columns)
            is_usable = values.notna().all(axis=1).to_numpy()
            scaled, notes = _scale_columns(values, is_usable, used.scaling)
            seen = scaled.to_numpy()
            if used.components and used.components < seen.shape[1]:
                onto = format_count(used.components, "principal component")
                notes.append(f"The {seen.shape[1]:,} columns were projected on {onto}.")
                seen = project(seen, used.components)
        with stage("Clustering", 0.2, 1):
            points, metric = by_metric(table if is_matrix else seen, used.metric or "euclidean")
            method = classes_method(points) if plan.method == CLASSES_BY_DEFAULT else plan.method
            fit = method.fit(points, metric=metric)
    if fit.method.name != plan.method.name:
        plan = make_plan(FeatureOptions, None, method, options, settings)
    return FeatureResult(
        labels=fit.labels,
        table=_tabulate_medians(values, fit.labels),
        settings=plan.record(fit.method, used, Sampling(rows=len(rows))),
        method=fit.method,
        noise_share=float(np.mean(fit.labels == 0)) if len(rows) else 0.0,
        invalid=int(np.count_nonzero(np.isnan(points.sum(axis=1)))),
        chosen=", ".join(filter(None, [fit.method.title, describe_parameters(fit.method, None)])),
        notes=tuple(notes),
        seconds=time.perf_counter() - began,
        rows=rows,
        verbatim=verbatim,
        values=values,
        scaled=scaled,
        components=pd.DataFrame(project(seen, 2), columns=["PC 1", "PC 2"]),
    )


def _read_rows(table: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table, and a text file's own spelling of its numbers."""
    if isinstance(table, PointTable):
        return table.to_frame(), table.verbatim
    if isinstance(table, pd.DataFrame | np.ndarray):
        return name_all_columns(pd.DataFrame(table, copy=False)), pd.DataFrame()
    if isinstance(table, str | PathLike):
        raw = read_raw(Path(table))
        return raw.rows, raw.verbatim
    raise InputError("columns needs a table: a DataFrame, a 2-D array, or the path of a file.")


def _read_numbers(rows: pd.DataFrame, columns: tuple[str, ...] | None) -> pd.DataFrame:
    """The columns, or all, as floats, with NaN for whatever is missing or infinite."""
    listing = ", ".join(list(rows)[:_MOST_NAMES_SHOWN])
    if columns == ():
        raise InputError(f"Name the columns to cluster by (columns=[...]), from: {listing}.")
    columns = columns or tuple(rows)
    if lacking := [name for name in columns if name not in rows]:
        raise InputError(f"The table has no column {lacking[0]!r}. It has: {listing}.")
    table = rows[list(columns)]
    read = {name: convert_to_numbers(table[name]) for name in table.select_dtypes(exclude="number")}
    numbers = table.assign(**read).to_numpy(float, copy=True, na_value=np.nan)
    numbers[np.isinf(numbers)] = np.nan
    if len(rows) and (is_empty := np.isnan(numbers).all(axis=0)).any():
        raise InputError(f"Column {columns[is_empty.argmax()]!r} holds no number. Leave it out.")
    return pd.DataFrame(numbers, columns=columns, copy=False)


def _scale_columns(
    values: pd.DataFrame, is_usable: np.ndarray, scaling: str
) -> tuple[pd.DataFrame, list[str]]:
    """Also gives notes. Only whole rows set the scale, so that the others change nothing."""
    if not is_usable.any():
        return values, []
    constant = values.columns[(values.min() == values.max()) & (len(values) > 1)]
    notes = _say(constant, "the same in every row, and played no part")
    if scaling == "none":
        return values, notes
    scale = partial(_scale_column, is_usable=is_usable, scaling=scaling)
    columns, is_skewed = zip(*map_threads(scale, values.to_numpy().T), strict=True)
    notes += _say(values.columns[list(is_skewed)], "skewed, and got an arcsinh scale")
    return pd.DataFrame(np.array(columns).T, columns=values.columns, copy=False), notes


def _scale_column(
    values: np.ndarray, is_usable: np.ndarray, scaling: str
) -> tuple[np.ndarray, bool]:
    """The scaled values, and whether they went through arcsinh."""
    whole = np.sort(values[is_usable])
    centre, spread, is_skewed = whole.mean(), whole.std(), False
    if whole[0] == whole[-1]:
        return values - whole[0], False
    if scaling == "standard":
        return (values - centre) / spread, False
    if scaling == "arcsinh":
        offsets = (whole - centre) / spread
        is_skewed = whole[0] >= 0 and (offsets * offsets) @ offsets > _SKEWED * len(whole)
        whole = np.unique(whole)  # or the zeros of a rare marker would blow up its few values
    if is_skewed:
        cofactor = max(_COFACTOR * np.median(whole), _LINEAR_STEPS * (whole[1] - whole[0]))
        values, whole = np.arcsinh(values / cofactor), np.arcsinh(whole / cofactor)
    # The quartiles would both lie in the largest class, and blow its scatter up to full size.
    low, centre, high = np.quantile(whole, [0.0 if is_skewed else 0.1, 0.5, 0.9])
    # A column in which most rows agree, such as a count of foci, has no spread in its middle.
    return (values - centre) / ((high - low) / _DECILES_APART or spread), is_skewed


def _say(names: pd.Index, what: str) -> list[str]:
    """The note that these columns are so, if there are any."""
    listed = ", ".join(names) if len(names) <= 3 else f"{len(names):,} columns"
    return [f"{listed} {'is' if len(names) == 1 else 'are'} {what}."] if len(names) else []


def _tabulate_medians(values: pd.DataFrame, labels: np.ndarray) -> pd.DataFrame:
    def find_medians(rows: np.ndarray) -> np.ndarray:
        ordered = np.sort(numbers[rows].T.copy())  # several times as fast as np.median
        return (ordered[:, (len(rows) - 1) // 2] + ordered[:, len(rows) // 2]) / 2

    members, numbers = group_members(labels), values.to_numpy()
    medians = map_threads(find_medians, np.split(members.rows, members.starts[1:])[:-1])
    sizes = pd.DataFrame({"label": np.arange(len(medians)) + 1, "count": members.counts})
    return sizes.join(pd.DataFrame(medians, columns=values.columns).add_prefix("median_"))
