"""The names of a run's files."""

from collections.abc import Iterable

from napari_density.model.errors import InputError

LABELS, LABEL_STORE, OVERLAY = "labels.tif", "labels.ome.zarr", "overlay.png"
POINTS, VISITS, PLOT = "points.csv", "visits.csv", "plot.png"
TABLE, SPOTS, TRACKS, SETTINGS = "table.csv", "spots.csv", "tracks.csv", "settings.json"
NUCLEI, NUCLEI_STORE, REGIONS = "nuclei.tif", "nuclei.ome.zarr", "regions.csv"
OUTLINES = {"imagej": "rois.zip", "geojson": "outlines.geojson"}
LEADING = (LABELS, LABEL_STORE, OVERLAY, POINTS, VISITS, PLOT)
_CURVES = "survival.csv", "survival.png", "pair_correlation.csv", "pair_correlation.png"
_EXTRA = SPOTS, TRACKS, "molecules.csv", *_CURVES
ENDINGS = (*LEADING, NUCLEI, NUCLEI_STORE, REGIONS, *_EXTRA, *OUTLINES.values(), TABLE, SETTINGS)
"""What follows NAME_ in a run's files."""

COMBINED, COMBINED_REGIONS = "combined.csv", "combined_regions.csv"
SUMMARY, REPORT = "summary.csv", "report.html"


def outline_endings(kinds: str | Iterable[str]) -> tuple[str, ...]:
    kinds = [kinds] if isinstance(kinds, str) else list(kinds)
    if unknown := set(kinds) - OUTLINES.keys():
        raise InputError(f"outlines are {' or '.join(map(repr, OUTLINES))}, not {min(unknown)!r}.")
    return tuple(ending for kind, ending in OUTLINES.items() if kind in kinds)


def sort_endings(endings: set[str]) -> list[str]:
    """The order in which files appear: the labels first, and the settings last."""
    order = [*LEADING, *sorted(endings - {*LEADING, TABLE, SETTINGS}), TABLE, SETTINGS]
    return [ending for ending in order if ending in endings]
