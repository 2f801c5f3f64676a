"""A folder run: what is to be done to each file, the work on one, and summing them up."""

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from os import PathLike, fsencode
from os.path import commonpath
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from napari_density.batch.inputs import list_inputs, readable
from napari_density.batch.page import report_entry, report_page
from napari_density.batch.result import BatchResult, Outcome, Status, join_tables, write_overviews
from napari_density.images.files import is_folder
from napari_density.images.measure import mark_corrected
from napari_density.images.task import DISCARD, ImageTask
from napari_density.io import results as files
from napari_density.io.outputs import (
    RECEIPTS,
    CannotWrite,
    Outputs,
    content_digest,
    read_receipt,
    require_writable,
)
from napari_density.methods import as_method, method_named
from napari_density.methods.base import Method
from napari_density.model import whole_files
from napari_density.model.errors import Cancelled, InputError
from napari_density.model.progress import report, stage
from napari_density.model.results import Result
from napari_density.model.settings import Options, Settings, package_version
from napari_density.model.units import ascii_unit, round_digits
from napari_density.model.whole_files import FilePath, expand_home, find_files, full_path, reading
from napari_density.points.files import is_table
from napari_density.running.dask_tasks import WorkersDied, answer_of, as_they_finish, cluster_client
from napari_density.running.plan import Plan, load_settings, make_plan
from napari_density.running.task import Input, Keywords, Task
from napari_density.tasks import TASKS

_DIGITS = 10  # so that a diameter reads 15.3725, not 15.372499999999999
Inputs = FilePath | Iterable[FilePath]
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

    def as_json(self) -> object:
        """All that `from_json` needs; None if an argument was an array."""
        method = self.method and [self.method.name, self.method.model_dump(exclude_unset=True)]
        with suppress(PydanticSerializationError):
            keywords = self.keywords | self.patterns
            return to_jsonable_python([self.task.name, method, keywords, self.outlines])
        return None

    @staticmethod
    def from_json(task: str, method: list | None, keywords: Keywords, outlines: list) -> "Recipe":
        saved = keywords.get("settings")
        keywords = keywords | {"settings": saved and Settings.model_validate(saved)}
        chosen = method_named(method[0])(**method[1]) if method else None
        return replace(make_recipe(TASKS[task], chosen, keywords), outlines=tuple(outlines))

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
    read = [path.absolute() for path in find_files(keywords)]
    outlines = files.outline_endings(keywords.pop("outlines", ())) if task.has_scenes else ()
    if "settings" in keywords:
        keywords["settings"] = load_settings(keywords["settings"]).without_examples()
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
    return Recipe(task, method, kind, keywords, digest, outlines, patterns, read)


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
    discards: bool = False
    """Whether it has corrected labels that are to be replaced."""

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
        with reading(job.at_risk, job.recipe.find_companions(job.input)):
            return _run(job, may_tile)
    except (Cancelled, CannotWrite):
        raise
    except Exception as error:  # whatever is wrong with one file, the others are still wanted
        return job.failure(error)


def _run(job: FileJob, may_tile: bool) -> Outcome | None:
    origin, outputs, task, source = _origin(job), job.outputs, job.recipe.task, job.input
    earlier = outputs.receipt
    digest = outputs.correction if isinstance(task, ImageTask) and not job.discards else None
    is_measured = digest == earlier.get("correction") and not job.discards
    if is_measured and (skipped := _skip_finished(job, origin)):
        return skipped
    if digest and (earlier["origin"] or origin).split()[1:] != origin.split()[1:]:
        raise InputError(f"Its labels were corrected, but it has changed since. {DISCARD}")
    if not (is_measured or job.overwrite) and outputs.is_edited(files.TABLE):
        raise InputError("Its table was edited, and cannot follow the labels. Move the table away.")
    if not digest or earlier["origin"] != origin:
        _require_room(job, origin)
    keywords = job.recipe.keywords | job.recipe.find_companions(source)
    data = task.read(source, keywords)
    if task.is_large(data, source) and not may_tile:
        return None
    record = {"correction": digest, "by_hand": digest and earlier.get("by_hand")}
    outlines = {*job.recipe.outlines, *{*outputs.endings_from(origin)} & {*files.OUTLINES.values()}}
    with outputs.drafted(origin, job.overwrite, record) as drafts:
        with stage(source.title, 0, 0.85):
            if digest and isinstance(task, ImageTask):
                result: Result = mark_corrected(task.measure_again(data, keywords, outputs))
            else:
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
    kinds = [recipe.options, *map(method_named, filter(None, [result.settings.method]))]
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
    output: FilePath,
    pattern: str | None,
    overwrite: bool,
    on_file: OnFile | None,
    discard_corrections: bool = False,
) -> BatchResult:
    named = [inputs] if isinstance(inputs, str | PathLike) else list(inputs)
    folder = full_path(output)
    with stage("Listing the files", 0, 0.02):
        found, scenes = list_inputs(recipe.task, named, folder, pattern, recipe.find_companions)
    read = [
        path for each in found for path in (*each.all_files, *recipe.find_companions(each).values())
    ]
    with reading(recipe.files):
        whole_files.protect(read)
        # The output may lie within an input.
        whole_files.refuse_loss(folder / RECEIPTS / files.SUMMARY, overwrite)
        # Only a few steps know of all inputs, or each file would take longer the more there are.
        knowing = copy_context()
    require_writable(folder)
    plan = partial(make_job, recipe, folder, overwrite, discard_corrections)
    done, width = dict[FileJob, Outcome](), 0.96 / len(found)
    if cluster_client() is not None:  # its workers take all at once
        scenes, width = [list(chain(*scenes))], 0.96
    for number, some in enumerate(scenes):
        with stage("Working on files", 0.02 + number * width, 0.02 + (number + 1) * width):
            done |= _run_jobs([knowing.run(plan, each) for each in some], on_file)
    for place in {folder, *(job.outputs.folder for job in done)}:
        whole_files.discard_abandoned(place / RECEIPTS)
    with stage("Combining tables", 0.98, 1), reading(recipe.files):
        whole_files.protect(read)
        return BatchResult(list(done.values()), sum_up(done, named, folder, overwrite))


def make_job(
    recipe: Recipe, folder: Path, overwrite: bool, discard: bool, source: Input
) -> FileJob:
    outputs = Outputs(folder / source.name.parent, source.name.name)
    places = outputs.path(files.TABLE), *filter(Path.exists, map(outputs.path, files.ENDINGS))
    at_risk = filter(None, map(whole_files.find_input, places))
    discards = discard and outputs.correction is not None
    return FileJob(recipe, source, outputs, overwrite or discards, list(at_risk), discards)


def sum_up(
    done: dict[FileJob, Outcome], named: list[FilePath], folder: Path, overwrite: bool
) -> dict[str, Path]:
    """Write the overviews. Files that are redone by name take their places in the earlier ones."""
    earlier, recipe = read_receipt(folder, files.SUMMARY), next(iter(done)).recipe
    members = earlier.get("members", {})
    # An ignored file has no results, and so no name of its own.
    outcomes = {
        f"{j.input.title}/" if j.input.ignored else str(j.input.name): done[j] for j in done
    }
    listed: dict[str, Any] = {
        name: {"path": each.path, "name": each.name, "status": each.status}
        | {"message": each.error, "columns": each.columns}
        for name, each in outcomes.items()
    }
    record: dict[str, Any] = {
        "inputs": {str(job.input.name): job.input for job in done},
        "recipes": {recipe.digest: recipe.as_json()},
    }
    covered, by_name = [], not any(is_folder(full_path(each)) for each in named)
    redone = [name for name, each in outcomes.items() if each.files and name in members]
    if by_name and redone:
        added = {name: about for name, about in listed.items() if name not in members}
        listed = members | added | {name: members[name] | {"message": ""} for name in redone}
        outcomes = {name: recall(folder / name, about) for name, about in listed.items()}
        record = {key: earlier.get(key, {}) | own for key, own in record.items()}
        covered, overwrite = earlier["origins"], False
    elif by_name and len(named) == len(outcomes) == 1:
        return {}
    origins = [f"{each.name} {each.record['origin']}" for each in outcomes.values() if each.files]
    paths = (Path(about["path"]) for about in (*members.values(), *listed.values()))
    # A run in which all failed has replaced nothing, and one on tables nothing of images.
    overwrite = overwrite and bool(origins) and len({*map(is_table, paths)}) == 1
    record |= {"origins": origins, "members": listed}
    return write_overviews(_overviews(outcomes), folder, record, [*covered, *origins], overwrite)


def recall(start: Path, about: dict[str, Any]) -> Outcome:
    """A file that the overviews list, with the results that it has now."""
    outcome = replace(Outcome(**about), path=Path(about["path"]))
    if outcome.message:
        return outcome
    outputs = Outputs(start.parent, start.name)
    paths = tuple(map(outputs.path, (receipt := outputs.receipt).get("files", ())))
    if receipt.get("origin") and all(map(Path.exists, paths)):
        return replace(outcome, status="skipped", files=paths, record=receipt)
    return replace(outcome, status="failed", message="Some of its results are gone. Run it again.")


def _overviews(outcomes: dict[str, Outcome]) -> dict[str, pd.DataFrame | str]:
    batch = BatchResult(list(outcomes.values()), {})
    above = {each.path.parent for each in batch.outcomes}
    title = Path(commonpath(above)).name if len({p.anchor for p in above}) == 1 else ""
    contents: dict[str, pd.DataFrame | str] = {files.SUMMARY: batch.summary_table}
    for name, ending in (files.COMBINED, files.TABLE), (files.COMBINED_REGIONS, files.REGIONS):
        if (table := join_tables(batch.outcomes, ending, as_text=True)) is not None:
            contents[name] = table
    shown = {name: each.report_entry for name, each in outcomes.items() if each.status != "ignored"}
    entries = [entry._replace(link=quote(fsencode(name))) for name, entry in shown.items()]
    return contents | {files.REPORT: report_page(readable(title), entries)}


def _run_jobs(jobs: list[FileJob], on_file: OnFile | None) -> dict[FileJob, Outcome]:
    """On a cluster's workers, if there are any. Tiled files run from here, and send out tiles."""
    done: dict[FileJob, Outcome] = {}

    def finish(job: FileJob, outcome: Outcome | None) -> None:
        if outcome:
            done[job] = outcome
            report(len(done) / len(jobs))
            if on_file:
                on_file(outcome)

    if (client := cluster_client()) is not None:
        futures = client.map(run_file, jobs, may_tile=False, pure=False)
        job_of = dict(zip(futures, jobs, strict=True))
        with closing(as_they_finish(client, futures)) as finishing:
            for future in finishing:
                try:
                    finish(job_of[future], answer_of(future))
                except WorkersDied as error:
                    finish(job_of[future], job_of[future].failure(error))
    for job in [job for job in jobs if job not in done]:
        with stage(job.input.title, len(done) / len(jobs), (len(done) + 1) / len(jobs)):
            outcome = run_file(job)
        finish(job, outcome)
    return {job: done[job] for job in jobs}
