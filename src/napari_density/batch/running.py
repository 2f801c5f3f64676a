"""A folder run: what is to be done to each file, the work on one, and summing them up."""

import hashlib
import json
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from os import PathLike
from os.path import commonpath
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from napari_density.batch.entries import report_entry
from napari_density.batch.inputs import (
    find_inputs,
    group_by_pattern,
    name_apart,
    readable,
    split_scenes,
)
from napari_density.batch.page import report_page
from napari_density.batch.result import BatchResult, Outcome, Status, join_tables, write_overviews
from napari_density.images.files import is_folder, read_pixels
from napari_density.images.task import ImageTask
from napari_density.io import results as files
from napari_density.io.outputs import (
    RECEIPTS,
    CannotWrite,
    Outputs,
    content_digest,
    read_receipt,
    require_writable,
)
from napari_density.io.results import outline_endings
from napari_density.methods import as_method
from napari_density.methods.base import Method
from napari_density.model import whole_files
from napari_density.model.errors import Cancelled, InputError
from napari_density.model.progress import report, stage
from napari_density.model.results import Result
from napari_density.model.settings import Options, Settings, package_version
from napari_density.model.units import ascii_unit, round_digits
from napari_density.model.whole_files import expand_home, find_files, full_path, reading
from napari_density.points.files import is_table
from napari_density.running.dask_tasks import WorkersDied, answer_of, as_they_finish, cluster_client
from napari_density.running.plan import Plan, load_settings, make_plan
from napari_density.running.task import Input, Keywords, Task

_DIGITS = 10  # so that a diameter reads 15.3725, not 15.372499999999999
Inputs = whole_files.FilePath | Iterable[whole_files.FilePath]
OnFile = Callable[[Outcome], object]


@dataclass(frozen=True, eq=False)
class Recipe:
    task: Task[Any]
    method: Method | None
    options: type[Options]
    keywords: Keywords
    digest: str
    """The same in every run that asks for the same."""
    outlines: tuple[str, ...]
    """The endings of the files of outlines to write."""
    patterns: dict[str, str]
    """The names of the further files that go with each input, such as its labels, by keyword."""
    files: list[Path]
    """Those that are read for every input, such as the settings and a mask."""

    def find_companions(self, source: Input, required: bool = False) -> dict[str, Path]:
        found = {}
        for keyword, pattern in self.patterns.items():
            for name, text in source.columns.items():
                pattern = pattern.replace(f"{{{name}}}", text)
            found[keyword] = self.task.locate(keyword, pattern, source, required)
        return found


def make_recipe(task: Task[Any], method: Method | str | None, keywords: Keywords) -> Recipe:
    """A mistake that every file would meet is raised here, before the first."""
    keywords = {name: value for name, value in expand_home(keywords).items() if value is not None}
    files = [path.absolute() for path in find_files(keywords)]
    outlines = outline_endings(keywords.pop("outlines", ())) if task.has_scenes else ()
    if "settings" in keywords:
        keywords["settings"] = load_settings(keywords["settings"])
    method, settings = as_method(method), keywords.get("settings")
    given = task.take_options(keywords)
    kind = task.options_for(given, settings)
    if task.takes_method:
        plan = make_plan(kind, settings and settings.unit, method, given, settings)
        options, asked = plan.options, _describe(plan)
    else:
        asked = [options := kind(**given)]
    patterns = task.take_patterns(keywords, options)
    for name in {"mask", "region", "spots"} - given.keys():
        if isinstance(keywords.get(name), str | PathLike):
            keywords[name] = full_path(keywords[name])
    data = {name: value for name, value in keywords.items() if name not in given}
    described = json.dumps([*asked, data], default=_make_plain, sort_keys=True)
    digest = hashlib.sha256(described.encode()).hexdigest()
    return Recipe(task, method, kind, keywords, digest, outlines, patterns, files)


def _describe(plan: Plan[Options]) -> list[object]:
    """Without what a later version adds to the same settings, so that it resumes the same run."""
    inherited = plan.inherited & (plan.saved.requested.keys() if plan.saved else set())
    usual = {d.name for d in plan.method.declarations() if d.unset == "usual"} & inherited
    return [plan.method.replace(**dict.fromkeys(usual)), plan.options, sorted(inherited)]


def _make_plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        # The same settings saved by another version are the same.
        versions = {"version", "format_version"} if isinstance(value, Settings) else None
        plain = value.model_dump(mode="json", exclude_defaults=True, exclude=versions)
        return [type(value).__name__, plain]
    if isinstance(value, Path):
        return content_digest(value)
    if hasattr(value, "dask"):
        return value.name
    if hasattr(value, "shape"):
        array = np.ascontiguousarray(value)
        return [array.shape, array.dtype.str, hashlib.sha256(array.tobytes()).hexdigest()]
    return vars(value)


@dataclass(frozen=True, eq=False)
class FileJob:
    recipe: Recipe
    input: Input
    outputs: Outputs
    overwrite: bool
    at_risk: list[Path]
    """Inputs of the run that lie where these outputs could go. A worker knows of no others."""

    def outcome(self, status: Status, message: str, paths: Iterable[Path] = ()) -> Outcome:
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
    if digest == outputs.receipt.get("correction") and (skipped := _skip_finished(job, origin)):
        return skipped
    if corrected is None:
        _require_room(job, origin)
    task, source = job.recipe.task, job.input
    keywords = job.recipe.keywords | job.recipe.find_companions(source)
    data = task.read(source, keywords)
    if task.is_large(data, source) and not may_tile:
        return None
    record: dict[str, Any] = {"correction": digest}
    outlines = {*job.recipe.outlines, *endings.intersection(files.OUTLINES.values())}
    with outputs.drafted(origin, job.overwrite, record) as drafts:
        result: Result
        if corrected is not None and isinstance(task, ImageTask):
            with stage(source.title, 0, 1):
                result = task.measure_again(corrected, data, keywords, outputs)
                task.write(result, data, drafts, outlines, with_labels=False)
        else:
            with stage(source.title, 0, 0.85):
                result = task.run(data, source, job.recipe.method, keywords, drafts)
            with stage(source.title, 0.85, 1):
                task.write(result, data, drafts, outlines)
        record["row"] = _summary_row(result, job.recipe)
        record["report"] = report_entry(result, data, drafts)
    return job.outcome("done", result.summary, job.outputs.files_from(origin, untouched=False))


def _origin(job: FileJob) -> str:
    """What the results are made from: the recipe, and the content of every file that is read."""
    read = [*job.input.all_files, *job.recipe.find_companions(job.input, required=True).values()]
    parts = [job.recipe.digest, *map(content_digest, read), *job.input.channels]
    return " ".join(parts + [str(job.input.series)] * ("scene" in job.input.columns))


def _skip_finished(job: FileJob, origin: str) -> Outcome | None:
    paths = job.outputs.files_from(origin, untouched=job.overwrite)
    if not paths or not set(map(job.outputs.path, job.recipe.outlines)) <= set(paths):
        return None
    if (version := job.outputs.receipt["version"]) == package_version():
        return job.outcome("skipped", "Finished earlier, with the same settings.", paths)
    message = f"Finished earlier by napari-density {version}, and this is {package_version()}."
    return None if job.overwrite else job.outcome("skipped", message, paths)


def _require_room(job: FileJob, origin: str) -> None:
    """Refuse, before the work, to write over an input or over other results."""
    kinds = {**job.recipe.task.own_files, files.SETTINGS: ""}
    is_current = (version := job.outputs.receipt.get("version")) in (None, package_version())
    try:
        job.outputs.refuse_loss(kinds, origin if is_current else None, job.overwrite)
    except InputError as error:
        if is_current or job.overwrite:
            raise
        raise InputError(
            f"{error} It is from napari-density {version}, and this is {package_version()}."
        ) from None


def _summary_row(result: Result, recipe: Recipe) -> dict[str, Any]:
    """What was found, and the lengths and counts with which it was found."""
    kinds = [recipe.options, *([type(result.method)] if result.method else [])]
    sizes = {
        declared.name: round_digits(value, _DIGITS) if isinstance(value, float) else value
        for kind in kinds
        for declared in kind.declarations()
        if declared.quantity in ("length", "count")
        if (value := result.settings.resolved.get(declared.name)) is not None
    }
    found = {"count": result.n_clusters, "noise_share": result.noise_share}
    unit = result.length_unit
    row = found | result.totals | sizes | {"length_unit": unit and ascii_unit(unit)}
    return {name: np.asarray(value).item() for name, value in row.items()}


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
