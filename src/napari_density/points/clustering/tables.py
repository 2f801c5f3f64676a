"""The tables of a result, and the lines of its summary that follow the verdict."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from napari_density.model.errors import InputError
from napari_density.model.point_result import SIGNIFICANCE, Dwell
from napari_density.model.progress import stage
from napari_density.model.region import Region
from napari_density.model.results import format_count
from napari_density.model.units import format_length, round_digits
from napari_density.points.clustering.job import Merging, PointJob
from napari_density.points.clustering.labelling import Labelling
from napari_density.points.items import Items, TrackedItems, channel_names
from napari_density.points.measurements import (
    Clusters,
    associated_by_chance,
    partner_columns,
    tabulate_clusters,
)
from napari_density.points.members import Centred, group_members
from napari_density.points.pair_correlation import Pattern, tabulate_pairs
from napari_density.points.significance import Chance
from napari_density.points.tracks import SHORTEST_VISIT, fit_dwell_times, tabulate_visits
from napari_density.points.window import Domain, StudyWindow, find_window

_SPACINGS, _OF_THE_FIELD = 8, 0.25
_MOST_CHANNELS = 4

_PROBES = 50_000
_EMPTY = 50  # points that a gap would hold at the density beside it
_MOST_COUNTED = 25_000  # values of a column, each of which becomes a column of the regions


def correlate(
    items: Items,
    region: Region | None,
    window: StudyWindow,
    merging: Merging,
    channels: tuple[int, int] | None = None,
) -> pd.DataFrame:
    """Among all items, or between those of two channels, which may be the same."""
    positions, reach = items.positions, merging.options.pair_distance
    if positions.shape[1] == 3 and len(positions) and not np.ptp(positions[:, 0]):
        positions, window = positions[:, 1:], find_window(positions[:, 1:], region)
    if positions.shape[1] not in (2, 3):
        raise InputError(f"Pair correlation needs 2-D or 3-D points, not {positions.shape[1]}-D.")
    if len(window.sides) < positions.shape[1] or len(positions) < 2:
        raise InputError(
            "The points are too few for a pair correlation, or lie on a line or a tilted plane. "
            "Check the region and the filters, or leave z out."
        )
    areas = np.zeros(len(positions), np.int64) if items.regions is None else items.regions
    patterns = [Pattern(positions, areas)]
    if channels is not None:
        rows = (items.channels == channel for channel in dict.fromkeys(channels))
        patterns = [Pattern(positions[own], areas[own]) for own in rows]
    if not all(len(pattern.positions) for pattern in patterns):
        raise InputError("One of the channels has no point left. Check the region and the filters.")
    domain = Domain.of(positions, region, window)
    if reach is None:
        spacing = (window.area / len(positions)) ** 0.5
        side = (window.area / np.count_nonzero(np.bincount(areas))) ** 0.5
        reach = round_digits(min(_SPACINGS * spacing, _OF_THE_FIELD * side), 1)
    if len(patterns) > 1:  # molecules of two colours are never merged
        return tabulate_pairs(patterns[0], patterns[1], domain, reach)
    return tabulate_pairs(patterns[0], None, domain, reach, 2 * merging.blur)


def correlate_all(
    items: Items, region: Region | None, window: StudyWindow, merging: Merging, names: list[Any]
) -> pd.DataFrame:
    """Where channels are kept apart, each channel and each two of them, one below the other."""
    if items.channels is None or not len(items):
        return correlate(items, region, window, merging)
    present = np.unique(items.channels).tolist()
    if len(present) > _MOST_CHANNELS:
        raise InputError(
            f"{len(present)} channels are too many to correlate each with each. Use "
            "pair_correlation(between=...) for the two that you want."
        )
    pairs, tables = [*zip(present, present, strict=True), *combinations(present, 2)], []
    for place, (a, b) in enumerate(pairs):
        with stage("Pair correlation", place / len(pairs), (place + 1) / len(pairs)):
            table = correlate(items, region, window, merging, (a, b))
        tables.append(table.assign(channel=names[a], other_channel=names[b]))
    return pd.concat(tables, ignore_index=True)


class Tables(NamedTuple):
    table: pd.DataFrame
    regions: pd.DataFrame | None
    visits: pd.DataFrame | None
    dwell: Dwell | None
    pair_correlation: pd.DataFrame | None
    molecules: pd.DataFrame | None
    corrected: np.ndarray | None


def measure(job: PointJob, labelling: Labelling, chance: Chance | None) -> Tables:
    """Every table that these points and options call for."""
    points, options, region = job.rows.points, job.options, job.rows.region
    molecules = corrected = None
    if merged := job.merging.merged:
        molecules = pd.DataFrame(merged.positions, columns=points.axes).join(merged.histories)
        molecules.insert(0, "molecule", molecules.index + 1)
        molecules["label"] = labelling.item_labels
        if merged.shifts is not None:
            corrected = points.coordinates.copy()
            corrected[job.rows.kept] -= merged.shifts
    with stage("Measuring clusters", 0, 0.5):
        table = _tabulate_clusters(
            job, labelling, points.coordinates if corrected is None else corrected
        )
        if options.chance_test:
            table["p_value"] = chance.p_values if chance else np.empty(0)
        by_region = region is not None or "associated" in table or options.count_by is not None
        regions = _tabulate_regions(job, table, labelling.item_labels) if by_region else None
    visits = dwell = pairs = None
    if not job.merging.traces:
        visits = tabulate_visits(
            points, labelling.row_labels, job.rows.trusted, job.radius, options.frame_interval
        )
    if visits is not None:
        dwell = fit_dwell_times(visits, options.frame_interval, job.method.own_count or 0)
    if options.pair_correlation:
        with stage("Pair correlation", 0.5, 1):
            names = channel_names(points)
            pairs = correlate_all(job.items, region, job.window, job.merging, names)
    return Tables(table, regions, visits, dwell, pairs, molecules, corrected)


def _tabulate_clusters(
    job: PointJob, labelling: Labelling, coordinates: np.ndarray
) -> pd.DataFrame:
    points, items, region = job.rows.points, job.items, job.rows.region
    clusters, item_labels = labelling.clusters, labelling.item_labels
    if items.positions is not points.coordinates or job.options.time == "frame":
        clusters = Centred.of(coordinates, labelling.row_labels)  # sizes are the rows'
    of_rows = clusters.members
    members = of_rows if items.positions is points.coordinates else group_members(item_labels)
    channels = None if items.channels is None else members.commonest(items.channels)
    table = tabulate_clusters(points, clusters, job.window, job.radius, channels)
    if job.merging.merged:
        table["molecules"] = members.counts
    if region is not None and items.regions is not None:
        table["region"] = region.ids[members.commonest(items.regions)]
    if channels is not None and points.channels is not None:
        table["channel"] = points.channels[of_rows.rows[of_rows.starts[:-1]]]
        if len(channel_names(points)) > 1 and job.options.time == "pool":
            partners = partner_columns(Clusters.of(table), items.positions, item_labels, job.radius)
            table = table.assign(**partners)
    return table


def _tabulate_regions(
    job: PointJob, clusters: pd.DataFrame, item_labels: np.ndarray
) -> pd.DataFrame:
    """A row for each area of the region. With no region, the points' convex hull is region 1."""
    rows, items, region = job.rows, job.items, job.rows.region
    ids = pd.Index([1] if region is None else region.ids, name="region")
    sizes = np.array([job.window.area]) if region is None else rows.region_sizes
    of_row = np.ones(len(rows.kept), int) if rows.region_ids is None else rows.region_ids
    of_item = np.zeros(len(items), int) if items.regions is None else items.regions
    counted = job.item_of >= 0
    by_cluster = clusters.get("region", np.ones(len(clusters), int))

    def tally(areas: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(areas, weights, len(ids)).astype(np.int64)

    own, measure = ids.get_indexer(by_cluster), "volume" if region and region.ndim > 2 else "area"
    table = pd.DataFrame({"name": region.names} if region and region.names else {}, ids)
    table[measure] = sizes
    table["points"] = tally(ids.get_indexer(of_row[counted]))
    table["molecules"] = tally(of_item)
    table["clusters"] = tally(own)
    if "p_value" in clusters:
        table["significant_clusters"] = tally(own, clusters["p_value"].to_numpy() <= SIGNIFICANCE)
    table[f"clusters_per_{measure}"] = table["clusters"] / table[measure]
    table["clustered_share"] = tally(of_item, item_labels > 0) / table["molecules"]
    grouped = clusters.groupby(by_cluster)
    table["median_cluster_size"] = grouped["molecules" if job.merging.merged else "count"].median()
    table["median_cluster_radius"] = grouped["radius_of_gyration"].median()
    if "associated" in clusters:
        table = table.join(_association(job, clusters, own, ids))
    if (name := job.options.count_by) is not None:
        table = table.join(_count_by(rows.points.column(name), of_row, counted, ids))
    return table.reset_index()


def _association(
    job: PointJob, clusters: pd.DataFrame, areas: np.ndarray, ids: pd.Index
) -> pd.DataFrame:
    """The share of each region's clusters that is associated, in all and in each channel."""
    chances = np.empty(0)
    if len(clusters):
        positions = job.items.positions
        probes, probe_areas = Domain.of(positions, job.rows.region, job.window).probes(_PROBES)
        if job.rows.region is None and job.items.background is not None and len(probes):
            probes = _on_background(job, probes)
        chances = associated_by_chance(Clusters.of(clusters), areas, probes, probe_areas)
    shares = pd.DataFrame({"associated_share": clusters["associated"].astype(float)})
    shares["associated_by_chance"] = chances
    parts = [shares.groupby(ids[areas]).mean().reindex(ids)]
    for name in channel_names(job.rows.points):
        own = (clusters["channel"] == name).to_numpy()
        grouped = shares[own].groupby(ids[areas[own]])
        part = grouped.mean().reindex(ids)
        part.insert(0, "clusters", grouped.size().reindex(ids, fill_value=0))
        parts.append(part.add_suffix(f"_{name}"))
    return pd.concat(parts, axis=1)


def _on_background(job: PointJob, probes: np.ndarray) -> np.ndarray:
    """Probes drawn by the background: the hull may hold glass, or gaps between picks."""
    background = job.items.background
    distances, nearest = KDTree(job.items.positions[:, -2:]).query(probes[:, -2:])
    density = np.zeros(len(probes)) if background is None else background[nearest]
    weights = density * (np.pi * distances**2 * density < _EMPTY) + 1e-300
    return np.random.default_rng(0).choice(probes, len(probes), p=weights / weights.sum())


def _count_by(
    column: pd.Series, of_row: np.ndarray, counted: np.ndarray, ids: pd.Index
) -> pd.DataFrame:
    """The points in each region for each value of a column, such as transcripts by gene."""
    codes, values = pd.factorize(column, sort=True)
    if len(values) > _MOST_COUNTED:
        raise InputError(
            f"Column {column.name!r} has {len(values):,} different values, and count_by takes "
            f"up to {_MOST_COUNTED:,}. Choose a column of categories, such as the gene."
        )
    counted = counted & (codes >= 0)
    cells = ids.get_indexer(of_row[counted]) * len(values) + codes[counted]
    counts = np.bincount(cells, minlength=len(ids) * len(values)).reshape(len(ids), len(values))
    return pd.DataFrame(counts, ids, [f"points_{value}" for value in values])


def write_notes(job: PointJob, tables: Tables) -> tuple[str, ...]:
    """Why nothing was found, what was counted, and what could not be allowed for."""
    rows, options, found = job.rows, job.options, len(tables.table)
    points, notes = rows.points, []
    # Bare coordinates in a plane are often localisations too, and in a volume rarely.
    bare = points.unit is None and len(points.axes) == 2
    microscopic = bare or points.unit in ("nm", "µm") or points.precision is not None
    microscopic |= job.merging.molecules is not None
    if not len(job.items) and (rows.filtered or rows.region) and len(points):
        demands = {"lies in the region": rows.region, "passes the filters": rows.filtered}
        notes.append(f"No point {' and '.join(filter(demands.get, demands))}.")
    elif len(job.items) and job.nothing_to_find:
        notes.append(f"{_say_why_none(job)} Set a parameter to cluster them all the same.")
    if found:
        notes += _note_dwelling(tables, options.frame_interval)
    notes += _note_molecules(job)
    if rows.filtered:
        notes.append(f"The filters left {format_count(rows.filtered, 'row')} as noise.")
    if len(job.items) and (outside := np.count_nonzero(rows.trusted & ~rows.kept)):
        notes.append(f"The region left {format_count(int(outside), 'row')} outside it as noise.")
    if len(names := channel_names(points)) > 1 and not options.by_channel:
        notes.append(f"The {len(names)} channels were pooled. Keep them apart to compare them.")
    if found and options.chance_test:
        if rows.region is None and job.items.background is None:
            notes.append("Chance was judged in the points' convex hull; a region can narrow that.")
        if len(points.axes) == 3 and microscopic:
            notes.append("A curved membrane counts as clustered in depth; leave z out for one.")
    if found and microscopic and points.tracks is None and job.merging.molecules is None:
        if points.frames is None:
            notes.append("There are no frames, so blinking could not be allowed for.")
        elif job.settings.requested["blinking"] is None and options.time == "pool":
            notes.append("The frames show no blinking, so each row counts as a molecule.")
    return (*notes, *job.notes)


def _note_dwelling(tables: Tables, frame_interval: float | None) -> list[str]:
    if dwell := tables.dwell:
        visits = f"{format_count(dwell.visits, 'visit')} of {SHORTEST_VISIT} frames or more"
        cut = f", {dwell.censored:,} of them cut short" if dwell.censored else ""
        seconds = f" A frame is {frame_interval:.4g} s." if frame_interval else ""
        notes = [f"The dwell time is {dwell}, from {visits}{cut}.{seconds}"]
        two = " and ".join(
            f"{time:.3g} {dwell.unit} ({share:.0%})" for time, share in dwell.components
        )
        return notes + [f"One exponential does not fit, and two give {two}."] * bool(two)
    if tables.visits is None:
        return []
    note = "No track is seen to leave a cluster, so no dwell time can be fitted."
    if len(tables.visits):
        mean = tables.visits["dwell_frames"].mean() * (frame_interval or 1)
        unit = "s" if frame_interval else "frames"
        note += f" The visits last {mean:.3g} {unit} on average, which bleaching shortens."
    return [note]


def _note_molecules(job: PointJob) -> list[str]:
    molecules, unit = job.merging.molecules, job.rows.points.unit
    if molecules is None:
        return []
    notes = ["The frames show blinking, and each row was counted. Merge blinks to count molecules."]
    if job.merging.merged:
        what = "Traces" if job.merging.traces else "Blinks"
        notes = [
            f"{what} were merged into {len(job.items):,} molecules, which the parameters count."
        ]
        if molecules.beads:
            rows, beads = np.count_nonzero(molecules.of_row < 0), molecules.beads
            notes.append(f"The {rows:,} rows of {format_count(beads, 'fiducial bead')} are noise.")
    if molecules.drift:
        drift = format_length(round_digits(molecules.drift, 2), unit)
        effect = "was taken out" if job.merging.merged else "smears the clusters"
        notes.append(f"Drift of {drift} {effect}.")
    return notes


def _say_why_none(job: PointJob) -> str:
    if not isinstance(job.items, TrackedItems):
        radius = format_length(job.radius, job.rows.points.unit)
        least = format_count(round(job.least_count), "molecule" if job.merging.merged else "point")
        return (
            "The points are no more clustered than chance would leave them. The smallest cluster "
            f"that would show alone has {least} within {radius}."
        )
    if job.items.stays.any():
        return "Single tracks stay in places, which pooled frames show, but no frame has a cluster."
    return "The tracks neither stay nor gather anywhere more than free diffusion explains."
