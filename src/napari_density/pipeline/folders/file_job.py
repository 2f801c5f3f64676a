"""The work on one file of a folder. It runs here or on a Dask worker."""

from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, Literal

from napari_density.io import results as files
from napari_density.io.outputs import CannotWrite, Outputs
from napari_density.io.sources import Source, content_digest
from napari_density.io.tables import read_points
from napari_density.model.errors import Cancelled, InputError
from napari_density.model.picture import Picture
from napari_density.model.progress import stage
from napari_density.model.results import Result
from napari_density.pipeline.clustering import cluster
from napari_density.pipeline.export import write_drafts
from napari_density.pipeline.folders.recipe import READING_KEYWORDS, Recipe
from napari_density.pipeline.segmentation import segment
from napari_density.pipeline.segmentation.inputs import PICTURE_KEYWORDS, picture_from

_FIRST_FILES = {
    "segment": (files.LABELS, files.LABEL_STORE, files.OVERLAY, files.TABLE, files.SETTINGS),
    "cluster": (files.POINTS, files.PLOT, files.TABLE, files.SETTINGS),
}


@dataclass(frozen=True)
class Outcome:
    """What became of one file."""

    path: Path
    name: str
    """The file as the combined table names it."""
    status: Literal["done", "skipped", "failed"]
    message: str
    """The result's summary, or what went wrong."""
    files: tuple[Path, ...] = ()


@dataclass(frozen=True, eq=False)
class FileJob:
    recipe: Recipe
    source: Source
    outputs: Outputs
    overwrite: bool
    input_in_the_way: Path | None
    """An input of the run that has the name of one of these outputs."""

    def outcome(self, status: Any, message: str, paths: Any = ()) -> Outcome:
        return Outcome(self.source.path, str(self.source.shown), status, message, tuple(paths))

    def failure(self, error: BaseException) -> Outcome:
        if isinstance(error, MemoryError):
            return self.outcome("failed", "The memory ran out. Crop it, or use a larger machine.")
        if isinstance(error, OSError):
            return self.outcome("failed", f"{error.strerror or error}: {error.filename}")
        known = isinstance(error, InputError)
        return self.outcome("failed", str(error) if known else f"{type(error).__name__}: {error}")


def run_file(job: FileJob, may_tile: bool = True) -> Outcome | None:
    """None if the file is for tiling and `may_tile` is False. Safe to run again at any point."""
    try:
        origin = f"{job.recipe.digest} {content_digest(job.source.path)}"
        if finished := job.outputs.finished(origin, untouched=job.overwrite):
            return job.outcome("skipped", "Finished earlier, with the same settings.", finished)
        if job.input_in_the_way:
            raise InputError(
                f"Its results would replace the input {job.input_in_the_way}. "
                "Choose another output folder."
            )
        if not job.overwrite:
            job.outputs.refuse_others(_FIRST_FILES[job.recipe.task], origin)
        picture = _picture(job) if job.recipe.task == "segment" else None
        if picture and _is_large(picture, job.source.path) and not may_tile:
            return None
        with job.outputs.drafted(origin, job.overwrite) as drafts:
            with stage(str(job.source.shown), 0, 0.85):
                result = _segmented(job, picture, drafts) if picture else _clustered(job)
            with stage(str(job.source.shown), 0.85, 1):
                write_drafts(result, picture, drafts)
        return job.outcome("done", result.summary, job.outputs.finished(origin, untouched=False))
    except (Cancelled, CannotWrite):
        raise
    except Exception as error:  # whatever is wrong with one file, the others are still wanted
        return job.failure(error)


def _picture(job: FileJob) -> Picture:
    return picture_from(job.source.path, *map(job.recipe.keywords.get, PICTURE_KEYWORDS))


def _is_large(picture: Picture, path: Path) -> bool:
    from napari_density.io.tiff import LAZY_BYTES

    return path.is_dir() or prod(picture.data.shape) * picture.data.dtype.itemsize > LAZY_BYTES


def _segmented(job: FileJob, picture: Picture, drafts: Path) -> Result:

    keywords = {k: v for k, v in job.recipe.keywords.items() if k not in PICTURE_KEYWORDS}
    if _is_large(picture, job.source.path) and job.recipe.tiles:
        keywords["output"] = drafts / files.LABEL_STORE
    return segment(picture, job.recipe.method, **keywords)


def _clustered(job: FileJob) -> Result:

    keywords = dict(job.recipe.keywords)
    reading = {name: keywords.pop(name) for name in READING_KEYWORDS if name in keywords}
    return cluster(read_points(job.source.path, **reading), job.recipe.method, **keywords)
