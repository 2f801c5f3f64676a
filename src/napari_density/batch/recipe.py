"""What is to be done to every file of a folder, checked once."""

import hashlib
import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from napari_density.io.outputs import content_digest
from napari_density.io.results import outline_endings
from napari_density.methods import as_method
from napari_density.methods.base import Method
from napari_density.model.settings import Options, Settings
from napari_density.model.whole_files import expand_home, find_files, full_path
from napari_density.running.plan import Plan, load_settings, make_plan
from napari_density.running.task import Input, Keywords, Task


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
