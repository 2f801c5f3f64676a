"""The outlines of cells, from napari shapes, ImageJ ROIs or a label image."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_density.images.files import is_image, read_image
from napari_density.images.files.stored import naming_errors
from napari_density.model.errors import InputError
from napari_density.model.region import Region, ellipse_in
from napari_density.model.units import conversion, is_length
from napari_density.model.whole_files import FilePath
from napari_density.points.files import read_points
from napari_density.points.files.columns import parse_heading

_CURVE_STEPS = np.linspace(0, 1, 33)[1:]


def region_path(table: FilePath, pattern: str, required: bool = True) -> Path:
    """Where `pattern` says that the regions of a table are."""
    path = Path(table).parent / pattern.replace("{name}", Path(table).stem)
    if required and not path.exists():
        raise InputError(
            f"The regions of {Path(table).name} should be in {path}, which does not exist. "
            "Save them under that name, or change region_file."
        )
    return path


def read_region(path: FilePath, unit: str | None = None, pixel_size: float | None = None) -> Region:
    """The regions in a file, placed among points in `unit`.

    Shapes are in the points' own coordinates, unless their columns name another unit. ROIs and
    label images are in pixels of `pixel_size`, counted from the corner of the first pixel.
    """
    path = Path(path)
    if is_image(path):
        return _label_image(path, unit, pixel_size)
    if path.suffix == ".npz":
        with naming_errors(path), np.load(path) as saved:
            return Region.from_mask(saved["mask"], saved["affine"])
    names: tuple[str, ...] = ()
    if path.suffix.lower() in (".roi", ".zip"):
        outlines, names = _imagej_outlines(path)
        outlines = [each * (pixel_size or _unstated_pixel_size(path, unit)) for each in outlines]
    else:
        outlines = _table_outlines(path, unit)
    try:
        return replace(Region.from_polygons(outlines), names=names)
    except InputError as error:
        raise InputError(f"Cannot read a region from {path}. {error}") from None


def write_region(region: Region, start: Path) -> Path:
    """Write polygons as `start.csv`, or a painted region with its place as `start.npz`."""
    if region.mask is not None:
        np.savez_compressed(start, mask=region.mask, affine=np.asarray(region.affine))
        return start.with_suffix(".npz")
    corners = ((n, y, x) for n, outline in enumerate(region.polygons) for y, x in outline.tolist())
    rows = "".join(f"{n},polygon,{y!r},{x!r}\n" for n, y, x in corners)
    start.with_suffix(".csv").write_text("index,shape-type,y,x\n" + rows)
    return start.with_suffix(".csv")


def _unstated_pixel_size(path: Path, unit: str | None) -> float:
    if unit is not None:
        raise InputError(
            f"{path} is in pixels, and the points are in {unit}. Give the size of its pixels in "
            f"{unit} (region_pixel_size)."
        )
    return 1.0


def _label_image(path: Path, unit: str | None, pixel_size: float | None) -> Region:
    image = read_image(path)
    lengths = dict(zip(image.axes, image.data.shape, strict=True))
    if any(length > 1 for axis, length in lengths.items() if axis not in "ZYX"):
        raise InputError(
            f"{path} has the axes {image.axes}, so it is no label image. Save one channel of one "
            "frame, with a whole number for each cell."
        )
    labels = np.asarray(image.data).squeeze()
    if pixel_size is None and is_length(unit) and is_length(image.unit):
        sizes = np.array(image.long_spacing) * conversion(image.unit, unit)
    else:
        sizes = np.full(labels.ndim, pixel_size or _unstated_pixel_size(path, unit))
    affine = np.diag([*sizes, 1.0])
    # Localisation programs count from the first pixel's corner, and napari from its centre.
    affine[:-1, -1] = sizes / 2 if unit or pixel_size else 0
    return Region.from_mask(labels, affine)


def _imagej_outlines(path: Path) -> tuple[list[np.ndarray], tuple[str, ...]]:
    """The outlines and names of the ROIs that enclose an area."""
    from roifile import ROI_SUBTYPE, ROI_TYPE, roiread

    try:
        found = roiread(path)
    except Exception as error:  # the zip archive and the ROIs in it each have errors of their own
        raise InputError(
            f"Cannot read {path} as ImageJ ROIs ({error}). Save them again from the ROI Manager."
        ) from error
    areas = ROI_TYPE.POLYGON, ROI_TYPE.RECT, ROI_TYPE.OVAL, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED
    rois = [roi for roi in (found if isinstance(found, list) else [found]) if roi.roitype in areas]
    rois = [roi for roi in rois if roi.subtype not in (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE)]
    return [_trace_roi(roi)[:, ::-1] for roi in rois], tuple(roi.name for roi in rois)


def _trace_roi(roi: Any) -> np.ndarray:
    """The (n, 2) x and y of an ROI's outline, as ImageJ draws it."""
    from roifile import ROI_OPTIONS, ROI_TYPE
    from scipy.interpolate import CubicSpline

    if roi.composite:
        # Each loop is joined to the first by a seam that encloses nothing.
        loops = _trace_path(roi.multi_coordinates.tolist())
        return np.vstack([[*loop, loop[0], loops[0][0]] for loop in loops])
    if roi.roitype in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        whole = roi.left, roi.top, roi.right - roi.left, roi.bottom - roi.top
        box = (roi.xd, roi.yd, roi.widthd, roi.heightd) if roi.subpixelrect else whole
        corner, size = np.reshape(box, (2, 2))
        # Both are four quarters of an ellipse, which a rectangle draws apart.
        arc = size if roi.roitype == ROI_TYPE.OVAL else np.minimum(roi.rounded_rect_arc_size, size)
        around = ellipse_in([(-1, -1), (1, -1), (1, 1), (-1, 1)])
        outline = corner + (size + arc * around + (size - arc) * np.copysign(1, around)) / 2
        return outline[(outline != np.roll(outline, 1, axis=0)).any(axis=1)]
    knots = np.asarray(roi.coordinates(), float)
    if not roi.options & ROI_OPTIONS.SPLINE_FIT:
        return knots
    knots = np.vstack([knots, knots[0]])
    places = np.r_[0, np.cumsum(np.sqrt(np.hypot(*np.diff(knots, axis=0).T)).clip(1e-3))]
    between = places[:-1, None] + np.diff(places)[:, None] * _CURVE_STEPS
    return CubicSpline(places, knots, bc_type="periodic")(between.ravel())


def _trace_path(path: list[float]) -> list[list[Any]]:
    """The loops of a Java path. Its steps are 0 move, 1 line, 2 and 3 Bézier curves, 4 close."""
    from scipy.interpolate import BPoly

    loops: list[list[Any]] = []
    numbers = iter(path)
    for step in numbers:
        points = [(next(numbers), next(numbers)) for _ in range(int(step or 1) % 4)]
        if step in (2, 3):
            points = BPoly(np.array([loops[-1][-1], *points])[:, None], [0, 1])(_CURVE_STEPS)
        if step == 0:
            loops.append([])
        loops[-1].extend(points)
    return loops


def _table_outlines(path: Path, unit: str | None) -> list[np.ndarray]:
    """The shapes that napari saved as CSV, or one polygon with a row for each corner."""
    points = read_points(path)
    points = points.in_unit(unit) if is_length(unit) else points
    places, table = points.coordinates[:, -2:], points.features
    if len(gaps := np.flatnonzero(~np.isfinite(places).all(axis=1))):
        raise InputError(
            f"The corner in data row {gaps[0] + 1} of {path} lacks x or y. Fill it in."
        )
    named = {parse_heading(name).stem: name for name in table}
    if not {"index", "shapetype"} <= named.keys():
        return [places]
    kinds = table[named["shapetype"]].astype(str).str.strip().str.lower()
    return [
        ellipse_in(places[rows]) if kinds[rows[0]] == "ellipse" else places[rows]
        for rows in table.groupby(named["index"]).indices.values()
        if kinds[rows[0]] not in ("line", "path")
    ]
