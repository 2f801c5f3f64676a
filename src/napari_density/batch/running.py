"""A folder run from start to end: find the inputs, work on each, and sum them up."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import replace
from os import PathLike
from os.path import commonpath
from pathlib import Path
from typing import Any

import pandas as pd

from napari_density.batch.file_job import FileJob, Recipe, run_file
from napari_density.batch.inputs import (
    find_inputs,
    group_by_pattern,
    name_apart,
    readable,
    split_scenes,
)
from napari_density.batch.page import report_page
from napari_density.batch.result import BatchResult, Outcome, join_tables, write_overviews
from napari_density.images.files import is_folder
from napari_density.io import results as files
from napari_density.io.outputs import RECEIPTS, Outputs, read_receipt, require_writable
from napari_density.model import whole_files
from napari_density.model.progress import report, stage
from napari_density.points.files import is_table
from napari_density.running.dask_tasks import WorkersDied, answer_of, as_they_finish, cluster_client
from napari_density.running.task import Input

Inputs = whole_files.FilePath | Iterable[whole_files.FilePath]
OnFile = Callable[[Outcome], object]


def run_folder(
    recipe: Recipe,
    inputs: Inputs,
    output: whole_files.FilePath,
    pattern: str | None,
    overwrite: bool,
    on_file: OnFile | None,
) -> BatchResult:
    named = [inputs] if isinstance(inputs, str | PathLike) else list(inputs)
    folder = whole_files.full_path(output)
    with stage("Listing the files", 0, 0.02):
        found = _inputs(recipe, named, folder, pattern)
    read = recipe.files, [(each.all_files, recipe.find_companions(each)) for each in found]
    with whole_files.reading(read):
        whole_files.refuse_loss(
            folder / RECEIPTS / files.SUMMARY, overwrite
        )  # it may lie within an input
        jobs = [_make_job(recipe, each, folder, overwrite) for each in found]
    require_writable(folder)
    arrived: dict[FileJob, Outcome] = {}
    with stage("Working on files", 0.02, 0.98), closing(_outcomes(jobs)) as arriving:
        for job, outcome in arriving:
            arrived[job] = outcome
            if on_file:
                on_file(outcome)
    for place in {folder, *(job.outputs.folder for job in jobs)}:
        whole_files.discard_abandoned(place / RECEIPTS)
    # An ignored file has no results, and so no name of its own.
    own = {f"{j.input.title}/" if j.input.ignored else str(j.input.name): arrived[j] for j in jobs}
    with stage("Combining tables", 0.98, 1), whole_files.reading(read):
        return BatchResult([arrived[job] for job in jobs], _sum_up(own, named, folder, overwrite))


def _make_job(recipe: Recipe, source: Input, folder: Path, overwrite: bool) -> FileJob:
    outputs = Outputs(folder / source.name.parent, source.name.name)
    at_risk = filter(None, map(whole_files.find_input, map(outputs.path, files.ENDINGS)))
    return FileJob(recipe, source, outputs, overwrite, list(at_risk))


def _sum_up(
    outcomes: dict[str, Outcome], named: list[whole_files.FilePath], folder: Path, overwrite: bool
) -> dict[str, Path]:
    """Write the overviews. Files that are redone by name take their places in the earlier ones."""
    earlier = read_receipt(folder, files.SUMMARY)
    members = earlier.get("members", {})
    listed: dict[str, Any] = {
        name: {"path": str(each.path), "name": each.name, "status": each.status}
        | {"message": each.error, "columns": dict(each.columns)}
        for name, each in outcomes.items()
    }
    covered, by_name = [], not any(is_folder(whole_files.full_path(each)) for each in named)
    redone = [name for name, each in outcomes.items() if each.files and name in members]
    if by_name and redone:
        added = {name: about for name, about in listed.items() if name not in members}
        listed = members | added | {name: members[name] | {"message": ""} for name in redone}
        outcomes = {name: _recall(folder / name, about) for name, about in listed.items()}
        covered, overwrite = earlier["origins"], False
    elif by_name and len(named) == len(outcomes) == 1:
        return {}
    batch = BatchResult(list(outcomes.values()), {})
    origins = [f"{each.name} {each.record['origin']}" for each in batch.outcomes if each.files]
    kinds = {is_table(Path(about["path"])) for about in (*members.values(), *listed.values())}
    # A run in which all failed has replaced nothing, and one on tables nothing of images.
    overwrite &= bool(origins) and len(kinds) == 1
    record = {"origins": origins, "members": listed}
    return write_overviews(_overviews(batch), folder, record, [*covered, *origins], overwrite)


def _recall(start: Path, about: dict[str, Any]) -> Outcome:
    """A file that the overviews list, with the results that it has now."""
    outcome = replace(Outcome(**about), path=Path(about["path"]))
    outputs = Outputs(start.parent, start.name)
    if outcome.message:
        return outcome
    if paths := outputs.files_from(outputs.receipt.get("origin", ""), untouched=False):
        return replace(outcome, status="skipped", files=tuple(paths), record=outputs.receipt)
    return replace(outcome, status="failed", message="Some of its results are gone. Run it again.")


def _inputs(
    recipe: Recipe, named: list[whole_files.FilePath], output: Path, pattern: str | None
) -> list[Input]:
    task = recipe.task
    found = _drop_companions(recipe, find_inputs(named, task.accepts, task.suffixes, output))
    found = split_scenes(found) if task.has_scenes else found
    found = group_by_pattern(found, pattern, by_channel=task.has_scenes) if pattern else found
    return _drop_companions(recipe, name_apart(found))


def _drop_companions(recipe: Recipe, inputs: list[Input]) -> list[Input]:
    """A file that holds another input's labels or regions is no input."""
    companions = {
        path.resolve() for each in inputs for path in recipe.find_companions(each).values()
    }
    return [each for each in inputs if each.path.resolve() not in companions] or inputs


def _overviews(batch: BatchResult) -> dict[str, pd.DataFrame | str]:
    above = {each.path.parent for each in batch.outcomes}
    title = Path(commonpath(above)).name if len({p.anchor for p in above}) == 1 else ""
    contents: dict[str, pd.DataFrame | str] = {files.SUMMARY: batch.summary_table}
    for name, ending in (files.COMBINED, files.TABLE), (files.COMBINED_REGIONS, files.REGIONS):
        if (table := join_tables(batch.outcomes, ending, as_text=True)) is not None:
            contents[name] = table
    entries = [each.report_entry for each in batch.outcomes if each.status != "ignored"]
    return contents | {files.REPORT: report_page(readable(title), entries)}


def _outcomes(jobs: list[FileJob]) -> Generator[tuple[FileJob, Any], None, None]:
    """Each job's outcome as it arrives. Tiled files run from here, and send out their tiles."""
    left = jobs
    if (client := cluster_client()) is not None:
        left = yield from _run_on_workers(client, jobs)
    for done, job in enumerate(left, len(jobs) - len(left)):
        with stage(job.input.title, done / len(jobs), (done + 1) / len(jobs)):
            outcome = run_file(job)
        yield job, outcome


def _run_on_workers(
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
