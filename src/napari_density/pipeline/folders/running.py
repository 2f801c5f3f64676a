"""A folder run from start to end: find the inputs, work on each, and sum them up."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from os import PathLike
from os.path import commonpath
from pathlib import Path
from typing import Any

import pandas as pd

from napari_density.io import results as files
from napari_density.io.combined import joined, write_overviews
from napari_density.io.images import IMAGE_SUFFIXES, is_image
from napari_density.io.outputs import RECEIPTS, Outputs, require_writable
from napari_density.io.plates import grouped, with_scenes
from napari_density.io.sources import Input, find_inputs, named_apart, readable
from napari_density.io.stores import is_folder
from napari_density.io.tables import TABLE_SUFFIXES, is_table
from napari_density.model.progress import report, stage
from napari_density.model.whole_files import FilePath, discard_abandoned
from napari_density.pipeline.dask_tasks import (
    WorkersDied,
    answer_of,
    as_they_finish,
    cluster_client,
)
from napari_density.pipeline.folders.batch import BatchResult, Outcome
from napari_density.pipeline.folders.file_job import FileJob, run_file
from napari_density.pipeline.folders.recipe import Recipe
from napari_density.pipeline.folders.report import report_page

Inputs = FilePath | Iterable[FilePath]
OnFile = Callable[[Outcome], object]


def run_folder(
    recipe: Recipe,
    inputs: Inputs,
    output: FilePath,
    pattern: str | None,
    overwrite: bool,
    on_file: OnFile | None,
) -> BatchResult:
    named = [inputs] if isinstance(inputs, str | PathLike) else list(inputs)
    folder = Path(output).expanduser().absolute()
    with stage("Listing the files", 0, 0.02):
        found = _inputs(recipe, named, folder, pattern)
    require_writable(folder)
    read = [path for each in found for path in (*each.all_files, recipe.companion(each))]
    kept = {path.resolve() for path in (*read, *recipe.keywords.values()) if isinstance(path, Path)}
    jobs = []
    for each in found:
        outputs = Outputs(folder / each.name.parent, each.name.name)
        at_risk = (path for path in map(outputs.path, files.ENDINGS) if path.resolve() in kept)
        jobs.append(FileJob(recipe, each, outputs, overwrite, next(at_risk, None)))

    arrived: dict[FileJob, Outcome] = {}
    with stage("Working on files", 0.02, 0.98), closing(_outcomes(jobs)) as arriving:
        for job, outcome in arriving:
            arrived[job] = outcome
            if on_file:
                on_file(outcome)
    batch = BatchResult([arrived[job] for job in jobs], {})
    for place in {folder, *(job.outputs.folder for job in jobs)}:
        discard_abandoned(place / RECEIPTS)
    if len(named) == len(jobs) == 1 and not is_folder(Path(named[0]).expanduser()):
        return batch
    with stage("Combining tables", 0.98, 1):
        origins = [f"{each.name} {each.record['origin']}" for each in batch.outcomes if each.files]
        overwrite &= bool(origins)  # a run in which all failed has replaced nothing
        above = {each.path.parent for each in found}
        title = Path(commonpath(above)).name if len({p.anchor for p in above}) == 1 else ""
        written = write_overviews(_overviews(batch, title), folder, origins, overwrite, kept)
    return BatchResult(batch.outcomes, written)


def _inputs(
    recipe: Recipe, named: list[FilePath], output: Path, pattern: str | None
) -> list[Input]:
    of_tables = recipe.task == "cluster"
    accepts, suffixes = (is_table, TABLE_SUFFIXES) if of_tables else (is_image, IMAGE_SUFFIXES)
    found = find_inputs(named, accepts, suffixes, output)
    found = _without_companions(recipe, found)
    found = found if of_tables else with_scenes(found)
    found = grouped(found, pattern, by_channel=not of_tables) if pattern else found
    return _without_companions(recipe, named_apart(found))


def _without_companions(recipe: Recipe, inputs: list[Input]) -> list[Input]:
    """A file that holds another input's labels or regions is no input."""
    companions = {path.resolve() for each in inputs if (path := recipe.companion(each))}
    return [each for each in inputs if each.path.resolve() not in companions] or inputs


def _overviews(batch: BatchResult, title: str) -> dict[str, pd.DataFrame | str]:
    contents: dict[str, pd.DataFrame | str] = {files.SUMMARY: batch.summary_table}
    for name, ending in (files.COMBINED, files.TABLE), (files.COMBINED_REGIONS, files.REGIONS):
        if parts := batch.parts(ending):
            contents[name] = joined(parts)
    entries = [each.report_entry for each in batch.outcomes if each.status != "ignored"]
    return contents | {files.REPORT: report_page(readable(title), entries)}


def _outcomes(jobs: list[FileJob]) -> Generator[tuple[FileJob, Any], None, None]:
    """Each job's outcome as it arrives. Tiled files run from here, and send out their tiles."""
    left = jobs
    if (client := cluster_client()) is not None:
        left = yield from _on_workers(client, jobs)
    for done, job in enumerate(left, len(jobs) - len(left)):
        with stage(job.input.title, done / len(jobs), (done + 1) / len(jobs)):
            outcome = run_file(job)
        yield job, outcome


def _on_workers(
    client: Any, jobs: list[FileJob]
) -> Generator[tuple[FileJob, Outcome], None, list[FileJob]]:
    """Returns the jobs that are too large for one worker."""
    futures = client.map(run_file, jobs, may_tile=False, pure=False)
    job_of, too_large, done = dict(zip(futures, jobs, strict=True)), [], 0
    with closing(as_they_finish(client, futures)) as finishing:
        for future in finishing:
            try:
                outcome = answer_of(future)
            except WorkersDied as error:
                outcome = job_of[future].failure(error)
            if outcome is None:
                too_large.append(job_of[future])
            else:
                report((done := done + 1) / len(jobs))
                yield job_of[future], outcome
    return too_large
