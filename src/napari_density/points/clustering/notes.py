"""The lines of a summary that follow its verdict."""

import numpy as np

from napari_density.model.results import format_count
from napari_density.model.units import format_length, round_digits
from napari_density.points.clustering.job import PointJob
from napari_density.points.clustering.tables import Tables
from napari_density.points.items import channel_names
from napari_density.points.stays import TrackedItems
from napari_density.points.tracks import SHORTEST_VISIT


def write_notes(job: PointJob, tables: Tables) -> tuple[str, ...]:
    """Why nothing was found, what was counted, and what could not be allowed for."""
    rows, options, found = job.rows, job.options, len(tables.table)
    points, notes = rows.points, []
    # Bare coordinates in a plane are often localisations too, and in a volume rarely.
    bare = points.unit is None and len(points.axes) == 2
    microscopic = bare or points.unit in ("nm", "µm") or points.precision is not None
    microscopic |= job.merging.molecules is not None
    if not len(job.items) and (rows.filtered or rows.region) and len(points):
        demands = ["lies in the region"] * bool(rows.region) + ["passes the filters"] * bool(
            rows.filtered
        )
        notes.append(f"No point {' and '.join(demands)}.")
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
    notes = [
        "The frames show blinking, and every row was counted. Merge blinks to count molecules."
    ]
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
        return "Single tracks stay in places, which pooled frames show, but no frame holds a crowd."
    return "The tracks neither stay nor gather anywhere more than free diffusion explains."
