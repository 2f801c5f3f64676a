"""A table beyond memory, from top to bottom: read, choose, sort, cluster, join, label, write."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from napari_density.io.csv_files import write_csv
from napari_density.methods.base import Method, chosen
from napari_density.methods.dbscan import DBSCAN
from napari_density.model.errors import InputError
from napari_density.model.memory import require_memory
from napari_density.model.point_options import PointOptions
from napari_density.model.point_result import TiledPointResult
from napari_density.model.point_table import PointTable
from napari_density.model.progress import ProgressCallback, report, reporting, stage
from napari_density.model.settings import Sampling, Settings
from napari_density.model.units import ascii_unit
from napari_density.model.whole_files import OF_POINTS, FilePath, protect, written_together
from napari_density.neighbours.arrays import invert, lexicographic_order
from napari_density.neighbours.disjoint_sets import components
from napari_density.points.files import streaming
from napari_density.points.files.columns import RawTable
from napari_density.points.files.reading import frames_in
from napari_density.points.tiled.tiles import (
    TASKS_AT_ONCE,
    Box,
    PointTile,
    Seams,
    TableParts,
    add_up_parts,
    copy_positions,
    measure_parts,
    open_table,
    plan_tiling,
    require_shared,
    sort_into_tiles,
    sorted_path,
)
from napari_density.running.dask_tasks import cluster_client, compute
from napari_density.running.plan import Plan, describe_parameters, load_settings, make_plan

TILE_ROWS = 1_500_000
_BYTES_A_ROW = 250
_HARMLESS_OPTIONS = {"frame_interval", "xy_radius", "blinking", "chance_test"}

_PATCHES, _PATCH_ROWS = 5, 100_000


def cluster_in_tiles(
    table: Any,
    method: Method | str | None,
    in_memory: Callable[..., object],
    *,
    output: FilePath | None,
    overwrite: bool = False,
    frames: ArrayLike | None = None,
    unit: str | None = None,
    settings: Settings | FilePath | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> TiledPointResult:
    """What `cluster` does when it is given `output`. It passes itself as `in_memory`."""
    began = time.perf_counter()
    paths = _check_outputs(output)
    if not isinstance(frames, str | None):
        raise _needs_all_rows("An array of frames", "Give the name of their column.")
    plan_in = partial(_plan, method, options, settings)
    plan_in(load_settings(settings).unit if settings else None)  # refuses before any row is read
    protect([Path(table)] if isinstance(table, str | PathLike) else [])  # it may be a folder
    kinds = dict(zip(paths, ("", OF_POINTS, ""), strict=True))
    with reporting(progress), written_together(kinds, overwrite) as drafts:
        rows_draft, table_draft, settings_draft = drafts
        (scratch := rows_draft.with_name("scratch")).mkdir()
        with stage("Reading points", 0, 0.1):
            stream = open_table(table, scratch)
        with stage("Reading points", 0.1, 0.2):
            tracks = options.get("tracks")
            pieces = copy_positions(stream, scratch, unit, frame=frames, track=tracks)
            sample, share = pieces.sample()
        plan = plan_in(pieces.unit)
        with stage("Choosing parameters", 0.2, 0.25):
            asked: Any = plan.method
            blinking = plan.options.blinking
            used = choose_on_patches(pieces, sample, share, asked, blinking, in_memory)
            dbscan = used or asked
        with stage("Sorting points into tiles", 0.25, 0.35):
            tiles = _sort_into_tiles(pieces, sample, share, chosen(used.eps)) if used else []
        with stage("Clustering tiles", 0.35, 0.55):
            ids = _assign_ids(_run_on_dask([partial(tile.find_seams, dbscan) for tile in tiles]))
        with stage("Labelling tiles", 0.55, 0.8):
            calls = [partial(t.label, dbscan, *i) for t, i in zip(tiles, ids, strict=True)]
            labelled = _run_on_dask(calls)
        with stage("Writing rows", 0.8, 0.95):
            _write_rows(stream, pieces, tiles, [starts for starts, _ in labelled], rows_draft)
        with stage("Measuring clusters", 0.95, 1):
            none = measure_parts(sample[:0], np.empty(0, np.int32), np.empty(0))
            clusters = add_up_parts([none, *(part for _, part in labelled)], pieces.axes)
            unit_column = {"length_unit": ascii_unit(pieces.unit)} if pieces.unit else {}
            write_csv(clusters.assign(**unit_column), table_draft)
        rows = int(pieces.sizes.sum())
        record = plan.record(dbscan, plan.options.replace(blinking="keep"), Sampling(rows=rows))
        record.save(settings_draft)
    return TiledPointResult(
        labels=streaming.read_stored_labels(paths[0]),
        table=clusters,
        settings=record,
        method=dbscan,
        noise_share=1 - int(clusters["count"].sum()) / rows if rows else 0.0,
        invalid=pieces.invalid,
        chosen=f"{used.title}, {describe_parameters(used, pieces.unit)}" if used else "",
        notes=_write_notes(pieces, bool(used), plan.method.is_complete),
        seconds=time.perf_counter() - began,
        output=paths[0],
    )


def _check_outputs(output: FilePath | None) -> list[Path]:
    """The files of the rows, the clusters and the settings."""
    if output is None:
        raise InputError(
            "A Dask DataFrame is clustered into a file. Give output='rows.parquet', or compute() "
            "the table first if it fits in memory."
        )
    path = Path(output).absolute()
    if path.suffix.lower() not in (*streaming.PARQUET_SUFFIXES, ".csv"):
        raise InputError(f"output must end in .parquet or .csv, and {path.name} does not.")
    return [path, *(path.with_name(f"{path.stem}_{e}") for e in ("table.csv", "settings.json"))]


def _plan(
    method: Method | str | None, options: dict[str, Any], settings: Any, unit: str | None
) -> Plan[PointOptions]:
    """The plan, unless it asks for something that tiles cannot give."""
    for name, value in options.items():
        if name in ("tracks", "channels", "region", "rescale") and not _is_unset(value):
            raise _needs_all_rows(name)
    given = {n: v for n, v in options.items() if n in PointOptions.model_fields or not _is_unset(v)}
    plan = make_plan(PointOptions, unit, method, given, settings)
    if not isinstance(plan.method, DBSCAN):
        raise _needs_all_rows(plan.method.title, "Use DBSCAN, or leave out output.")
    if plan.options.blinking == "merge":
        raise _needs_all_rows("blinking='merge'", "Merge the blinks first, or use blinking='keep'.")
    if options.get("chance_test"):
        raise _needs_all_rows("chance_test")
    for declared in plan.options.declarations():
        asked = plan.requested[declared.name]
        usual = 0 if declared.name == "diameter" else declared.default  # tiles part nothing
        if declared.name not in _HARMLESS_OPTIONS and asked not in (usual, None):
            raise _needs_all_rows(f"{declared.name}={asked!r}")
    untested = plan.options.replace(chance_test=False, diameter=None)
    return replace(plan, options=untested)


def _is_unset(value: object) -> bool:
    return value is None or value is False or (isinstance(value, str) and not value)


def _needs_all_rows(what: str, way_out: str = "Unset it, or leave out output.") -> InputError:
    return InputError(f"{what} needs all rows at once, so it cannot work in tiles. {way_out}")


def _run_on_dask(calls: Sequence[Callable[[], Any]]) -> list[Any]:
    return compute([(call,) for call in calls], TASKS_AT_ONCE, cluster_client()) if calls else []


def _sort_into_tiles(
    pieces: TableParts, sample: np.ndarray, share: float, eps: float
) -> list[PointTile]:
    margin = 2 * eps * (1 + 1e-9) + 8 * np.spacing(pieces.farthest)  # beyond all rounding
    tiling, numbers = plan_tiling(sample, TILE_ROWS * share, margin), range(len(pieces.sizes))
    starts = _run_on_dask([partial(sort_into_tiles, pieces, n, tiling, margin) for n in numbers])
    require_shared([sorted_path(pieces.folder, number) for number in numbers])
    fullest = np.diff(starts).sum(axis=0).max()
    if cluster_client() is None:
        require_memory(
            fullest * _BYTES_A_ROW,
            f"The fullest tile, of {fullest:,} points within a few radii of one another,",
            "Use a smaller eps.",
        )
    ends = np.transpose(starts).copy()  # a row for each tile, and one more
    return [
        PointTile(number, box, margin, pieces, ends[number], ends[number + 1])
        for number, box in enumerate(tiling.tiles())
    ]


def _assign_ids(seams: list[Seams]) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each tile the id of each of its clusters, and those ids that occur more than once.

    Clusters that share a core point are one. Ids follow the smallest core point, as in memory.
    """
    firsts = np.cumsum([0, *(len(each.smallest) for each in seams)])
    if not firsts[-1]:
        return [(np.empty(0, np.int32),) * 2 for _ in seams]
    rows = np.concatenate([each.rows for each in seams])
    parts = np.concatenate([s.clusters + first for s, first in zip(seams, firsts, strict=False)])
    by_row = np.argsort(rows)
    same = np.flatnonzero(np.diff(rows[by_row]) == 0)
    whole = components(firsts[-1], parts[by_row[same]], parts[by_row[same + 1]])
    order = lexicographic_order(np.concatenate([each.smallest for each in seams]))[0]
    ids = (pd.factorize(whole[order])[0][invert(order)] + 1).astype(np.int32)
    repeated = np.bincount(ids) > 1
    return [(own, own[repeated[own]]) for own in np.split(ids, firsts[1:-1])]


def _write_rows(
    stream: streaming.TableStream,
    pieces: TableParts,
    tiles: list[PointTile],
    starts: list[np.ndarray],
    path: Path,
) -> None:
    sizes = iter(pieces.sizes)
    with streaming.make_writer(path, stream) as write:
        for piece, batch in enumerate(stream.batches()):
            report(piece / len(pieces.sizes))
            if len(batch) != next(sizes, None):
                raise InputError(f"{stream.name} changed while it was clustered. Run it again.")
            labels = np.zeros(len(batch), np.int32)
            for tile, own in zip(tiles, starts, strict=True):
                if own[piece] < own[piece + 1]:
                    tile.copy_labels(own[piece], own[piece + 1], labels)
            write(batch, labels)


def _write_notes(pieces: TableParts, clustered: bool, was_given: bool) -> tuple[str, ...]:
    if not clustered:
        return ("No patch is more clustered than chance. Set eps and min_samples to go on anyway.",)
    notes = [] if was_given else ["The parameters were chosen on patches."]
    notes.append("Tiles are not tested against chance, and clusters that touch are not parted.")
    pooled = [pieces.roles[role] for role in ("track", "channel") if role in pieces.roles]
    return (*notes, *(f"The rows were pooled, whatever their {name}." for name in pooled))


def choose_on_patches(
    pieces: TableParts,
    sample: np.ndarray,
    share: float,
    method: DBSCAN,
    blinking: str | None,
    in_memory: Callable[..., Any],
) -> DBSCAN | None:
    """The method with all parameters set, or None if no patch has clusters.

    `in_memory` is `cluster`. The patch with the median radius decides, so one bead does not.
    """
    is_tracked = "track" in pieces.roles
    if is_tracked and not method.is_complete:
        raise InputError(
            "Choosing parameters for tracks needs all rows at once. Give eps and min_samples, or "
            "use no track column (tracks='')."
        )
    may_blink = "frame" in pieces.roles and blinking is None and not is_tracked
    if method.is_complete and not may_blink:
        return method
    boxes = plan_tiling(sample, _PATCH_ROWS * share, 0.0).tiles()
    if len(boxes) <= _PATCHES // 2:
        boxes = plan_tiling(sample, np.inf, 0.0).tiles()  # all the points, as in memory
    picked = np.unique(np.linspace(0, len(boxes), 2 * _PATCHES + 1)[1::2].astype(int))
    with stage("Reading patches", 0, 0.3):
        patches = _read_patches(pieces, [boxes[place] for place in picked], may_blink)
    found, blinks = [], 0
    for place, patch in enumerate(patches):
        with stage("Choosing parameters", *np.linspace(0.3, 1, len(patches) + 1)[place:][:2]):
            result = in_memory(patch, method, chance_test=False, diameter=0, blinking=blinking)
        blinks += result.settings.resolved["blinking"] == "merge"
        found += [result.method] * bool(result.n_clusters)
    if 2 * blinks >= len(patches):
        raise InputError(
            "The frames show blinking, and merging it (blinking='merge') needs all rows at once. "
            "Merge the blinks first, or count every row (blinking='keep')."
        )
    if method.is_complete:
        return method
    return sorted(found, key=lambda each: each.eps)[len(found) // 2] if found else None


def _read_patches(pieces: TableParts, boxes: list[Box], with_frames: bool) -> list[PointTable]:
    parts: list[list[np.ndarray]] = [[] for _ in boxes]
    for piece in range(len(pieces.sizes)):
        report(piece / len(pieces.sizes))
        points = pieces.positions(piece).T
        rows = np.column_stack([points, pieces.frames(piece)]) if with_frames else points
        for box, own in zip(boxes, parts, strict=True):
            own.append(rows[box.holds(points)])
    patches = []
    for rows in map(np.concatenate, parts):
        frames, name = None, pieces.roles.get("frame", "")
        if with_frames:
            frames = frames_in(RawTable(pd.DataFrame({name: rows[:, -1]})), name, insisted=False)[0]
        patches.append(PointTable(rows[:, : len(pieces.axes)], frames=frames, unit=pieces.unit))
    return patches
