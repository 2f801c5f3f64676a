"""The work on one file of a folder. It runs here or on a Dask worker."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_density.batch.entries import report_entry
from napari_density.batch.export import length_unit, write_drafts
from napari_density.batch.inputs import Input, read_channels, readable
from napari_density.batch.recipe import READING_KEYWORDS, Recipe
from napari_density.batch.result import Outcome, Status
from napari_density.images.files import read_image, read_pixels
from napari_density.images.files.labels import ascii_unit
from napari_density.images.files.stored import is_large
from napari_density.images.inputs import IMAGE_KEYWORDS, image_from
from napari_density.images.measure import measure
from napari_density.images.segment import segment
from napari_density.io import results as files
from napari_density.io.outputs import CannotWrite, Outputs, content_digest
from napari_density.model.errors import Cancelled, InputError
from napari_density.model.picture import Picture
from napari_density.model.point_options import FeatureOptions
from napari_density.model.progress import stage
from napari_density.model.results import Result
from napari_density.model.settings import Settings, package_version
from napari_density.model.units import rounded
from napari_density.model.whole_files import OF_IMAGE, OF_POINTS, STORE, reading
from napari_density.points.clustering import cluster
from napari_density.points.files import read_points
from napari_density.points.files.formats import fits_in_memory

_DIGITS = 10  # so that a diameter reads 15.3725, not 15.372499999999999
_OF_POINTS = {files.POINTS: "", files.PLOT: "", files.TABLE: OF_POINTS}
_OF_IMAGES = {files.LABELS: "", files.LABEL_STORE: STORE, files.OVERLAY: "", files.TABLE: OF_IMAGE}


@dataclass(frozen=True, eq=False)
class FileJob:
    recipe: Recipe
    input: Input
    outputs: Outputs
    overwrite: bool
    at_risk: list[Path]
    """Inputs of the run that lie where these outputs could go. A worker knows of no others."""

    def outcome(self, status: Status, message: str, paths: Any = ()) -> Outcome:
        record = self.outputs.receipt if paths else {}
        if paths and "row" not in record:  # an earlier version kept none
            record["row"] = {"count": len(pd.read_csv(self.outputs.path(files.TABLE)))}
        path, title, columns = self.input.path, self.input.title, self.input.columns
        return Outcome(path, title, status, readable(message), tuple(paths), columns, record)

    def failure(self, error: BaseException) -> Outcome:
        if isinstance(error, MemoryError):
            return self.outcome("failed", "The memory ran out. Crop it, or use a larger machine.")
        if isinstance(error, OSError):
            return self.outcome("failed", f"{error.strerror or error}: {error.filename}")
        known = isinstance(error, InputError)
        return self.outcome("failed", str(error) if known else f"{type(error).__name__}: {error}")


def run_file(job: FileJob, may_tile: bool = True) -> Outcome | None:
    """None if the file is for tiling and `may_tile` is False. Safe to run again at any point."""
    if job.input.ignored:
        return job.outcome("ignored", job.input.ignored)
    if job.input.problem:
        return job.outcome("failed", job.input.problem)
    try:
        with reading(job.at_risk):
            return _run(job, may_tile)
    except (Cancelled, CannotWrite):
        raise
    except Exception as error:  # whatever is wrong with one file, the others are still wanted
        return job.failure(error)


def _run(job: FileJob, may_tile: bool) -> Outcome | None:
    origin, outputs = _origin(job), job.outputs
    endings, corrected, digest = set(outputs.endings_from(origin)), None, None
    for ending in () if job.overwrite else endings & {files.LABELS, files.LABEL_STORE}:
        if outputs.is_edited(ending) and not outputs.is_edited(files.SETTINGS):
            with suppress(InputError):  # what is no image holds nothing to count
                corrected, digest = read_pixels(path := outputs.path(ending)), content_digest(path)
    if digest == outputs.receipt.get("correction") and (skipped := _skipped(job, origin)):
        return skipped
    if corrected is None:
        _require_room(job, origin)
    image = None if job.recipe.task == "cluster" else _read(job)
    if image and _is_large(image, job.input.path) and not may_tile:
        return None
    record: dict[str, Any] = {"correction": digest}
    outlines = {*job.recipe.outlines, *endings.intersection(files.OUTLINES.values())}
    with job.outputs.drafted(origin, job.overwrite, record) as drafts:
        with stage(job.input.title, 0, 0.85):
            if image and corrected is not None:
                result = _measure_again(job, corrected, image)
            else:
                result = _image_result(job, image, drafts) if image else _clustered(job, drafts)
        with stage(job.input.title, 0.85, 1):
            write_drafts(result, image, drafts, outlines, with_labels=corrected is None)
        record["row"] = _summary_row(result, job.recipe)
        record["report"] = report_entry(result, image, drafts)
    return job.outcome("done", result.summary, job.outputs.files_from(origin, untouched=False))


def _origin(job: FileJob) -> str:
    """What the results are made from: the recipe, and the content of every file that is read."""
    read = [*job.input.all_files, *filter(None, [job.recipe.companion(job.input, required=True)])]
    parts = [job.recipe.digest, *map(content_digest, read), *job.input.channels]
    return " ".join(parts + [str(job.input.series)] * ("scene" in job.input.columns))


def _skipped(job: FileJob, origin: str) -> Outcome | None:
    paths = job.outputs.files_from(origin, untouched=job.overwrite)
    if not paths or not set(map(job.outputs.path, job.recipe.outlines)) <= set(paths):
        return None
    if (version := job.outputs.receipt["version"]) == package_version():
        return job.outcome("skipped", "Finished earlier, with the same settings.", paths)
    message = f"Finished earlier by napari-density {version}, and this is {package_version()}."
    return None if job.overwrite else job.outcome("skipped", message, paths)


def _require_room(job: FileJob, origin: str) -> None:
    """Refuse, before the work, to write over an input or over other results."""
    kinds = (_OF_POINTS if job.recipe.task == "cluster" else _OF_IMAGES) | {files.SETTINGS: ""}
    is_current = (version := job.outputs.receipt.get("version")) in (None, package_version())
    try:
        job.outputs.refuse_loss(kinds, origin if is_current else None, job.overwrite)
    except InputError as error:
        if is_current or job.overwrite:
            raise
        raise InputError(
            f"{error} It is from napari-density {version}, and this is {package_version()}."
        ) from None


def _read(job: FileJob) -> Picture:
    axes, spacing, unit = map(job.recipe.keywords.get, IMAGE_KEYWORDS)
    if job.input.channels:
        image = read_channels(job.input.channels, axes, job.input.series)
    else:
        image = read_image(job.input.path, axes=axes, series=job.input.series)
    return image_from(image, None, spacing, unit)


def _is_large(image: Picture, path: Path) -> bool:
    return path.is_dir() or is_large(image.data)


def _image_result(job: FileJob, image: Picture, drafts: Path) -> Result:
    keywords = {k: v for k, v in job.recipe.keywords.items() if k not in IMAGE_KEYWORDS}
    if job.recipe.task == "measure":
        return measure(job.recipe.companion(job.input), image, **keywords)
    if _is_large(image, job.input.path) and job.recipe.tiles:
        keywords["output"] = drafts / files.LABEL_STORE
    result = segment(image, job.recipe.method, **keywords)
    for table in drafts.glob("*.csv"):  # those beside the store give way to the exported ones
        table.unlink()
    for nuclei in drafts.glob(f"*_{files.NUCLEI_STORE}"):
        nuclei.rename(drafts / files.NUCLEI_STORE)
    return result


def _measure_again(job: FileJob, labels: Any, image: Picture) -> Result:
    """The result of labels that were corrected in another program."""
    settings = Settings.load(job.outputs.path(files.SETTINGS))
    own = {*job.outputs.receipt["files"]} & {files.NUCLEI, files.NUCLEI_STORE}
    given = {name: job.recipe.keywords.get(name) for name in ("mask", "spots")}
    nuclei = next(map(job.outputs.path, own), None)
    result = measure(labels, image, settings=settings, nuclei=nuclei, **given)
    return replace(result, settings=settings, notes=("The labels were edited.", *result.notes))


def _clustered(job: FileJob, drafts: Path) -> Result:
    path, keywords = job.input.path, dict(job.recipe.keywords)
    if job.recipe.options is FeatureOptions:
        return cluster(path, job.recipe.method, **keywords)
    if regions := job.recipe.companion(job.input):
        keywords["region"] = regions
    if not fits_in_memory(path):
        rows = drafts / ".tiled" / files.POINTS  # its table and settings are written again
        result = cluster(path, job.recipe.method, output=rows, **keywords)
        rows.rename(drafts / files.POINTS)
        return result
    columns = {name: keywords.pop(name) for name in READING_KEYWORDS if name in keywords}
    return cluster(read_points(path, **columns), job.recipe.method, **keywords)


def _summary_row(result: Result, recipe: Recipe) -> dict[str, Any]:
    """What was found, and the lengths and counts with which it was found."""
    kinds = [recipe.options, *([type(result.method)] if result.method else [])]
    sizes = {
        declared.name: rounded(value, _DIGITS) if isinstance(value, float) else value
        for kind in kinds
        for declared in kind.declarations()
        if declared.quantity in ("length", "count")
        if (value := result.settings.resolved.get(declared.name)) is not None
    }
    found = {"count": result.n_clusters, "noise_share": result.noise_share}
    unit = length_unit(result)
    row = found | result.totals | sizes | {"length_unit": unit and ascii_unit(unit)}
    return {name: np.asarray(value).item() for name, value in row.items()}
