"""What is to be done to each file of a folder, and the work on one, here or on a Dask worker."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from napari_density.batch.entries import report_entry
from napari_density.batch.inputs import readable
from napari_density.batch.result import Outcome, Status
from napari_density.images.files import read_pixels
from napari_density.images.task import ImageTask
from napari_density.io import results as files
from napari_density.io.outputs import CannotWrite, Outputs, content_digest
from napari_density.io.results import outline_endings
from napari_density.methods import as_method
from napari_density.methods.base import Method
from napari_density.model.errors import Cancelled, InputError
from napari_density.model.progress import stage
from napari_density.model.results import Result
from napari_density.model.settings import Options, Settings, package_version
from napari_density.model.units import ascii_unit, round_digits
from napari_density.model.whole_files import expand_home, find_files, full_path, reading
from napari_density.running.plan import Plan, load_settings, make_plan
from napari_density.running.task import Input, Keywords, Task

_DIGITS = 10  # so that a diameter reads 15.3725, not 15.372499999999999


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
