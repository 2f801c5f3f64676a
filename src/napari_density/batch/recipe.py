"""What is to be done to every file of a folder, checked once."""

import hashlib
import json
from dataclasses import dataclass
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from napari_density.batch.inputs import Input
from napari_density.images.inputs import IMAGE_KEYWORDS
from napari_density.images.measure import labels_for
from napari_density.images.measuring.spots import take_given_spots
from napari_density.images.targets import TARGETS
from napari_density.io.outputs import content_digest
from napari_density.io.results import outline_endings
from napari_density.methods import as_method
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions, MeasureOptions
from napari_density.model.point_options import FeatureOptions, PointOptions
from napari_density.model.settings import Options, Settings, Task
from napari_density.model.whole_files import expand_home, find_files, full_path
from napari_density.points.clustering.features import asks_for_columns
from napari_density.points.files import read_points
from napari_density.points.files.regions import region_name, region_path
from napari_density.running.plan import as_settings, make_plan

READING_KEYWORDS = tuple(signature(read_points).parameters)[1:]
_OPTIONS = {"segment": ImageOptions, "measure": MeasureOptions, "cluster": PointOptions}
_NO_OPTIONS = {
    "segment": {*IMAGE_KEYWORDS, "mask", "settings", "tile_size"},
    "measure": {*IMAGE_KEYWORDS, "mask", "settings"},
    "cluster": {*READING_KEYWORDS, "frames", "tracks", "channels", "region", "settings", "rescale"},
}


@dataclass(frozen=True, eq=False)
class Recipe:
    task: Task
    method: Method | None
    options: type[Options]
    keywords: dict[str, Any]
    digest: str
    """The same in every run that asks for the same."""
    tiles: bool
    """Whether the work can be tiled. If not, a large image is done whole, memory allowing."""
    outlines: tuple[str, ...]
    """The endings of the files of outlines to write."""
    companion_pattern: str | None
    """The name of the further file that goes with each input: its labels, or its regions."""
    files: list[Path]
    """Those that are read for every input, such as the settings and a mask."""

    def companion(self, of: Input, required: bool = False) -> Path | None:
        if not (pattern := self.companion_pattern):
            return None
        for name, text in of.columns.items():
            pattern = pattern.replace(f"{{{name}}}", text)
        if self.task == "cluster":
            return (region_path if required else region_name)(of.path, pattern)
        if of.channels or "scene" in of.columns:  # the file's name would not tell them apart
            pattern = pattern.replace("{name}", of.name.name)
        try:
            return labels_for(pattern, of.path)
        except InputError:
            if required:
                raise
            return None


def make_recipe(task: Task, method: Method | str | None, keywords: dict[str, Any]) -> Recipe:
    """A mistake that every file would meet is raised here, before the first."""
    keywords = {name: value for name, value in expand_home(keywords).items() if value is not None}
    files = [path.absolute() for path in find_files(keywords)]
    outlines = () if task == "cluster" else outline_endings(keywords.pop("outlines", ()))
    companion = keywords.pop("labels") if task == "measure" else None
    if companion and not companion.startswith("{folder}"):
        companion = str(Path(companion).absolute())
    if "settings" in keywords:
        keywords["settings"] = as_settings(keywords["settings"])
    method, settings = as_method(method), keywords.get("settings")
    given = {name: value for name, value in keywords.items() if name not in _NO_OPTIONS[task]}
    take_given_spots(given)
    for name in {"mask", "region", "spots"} - given.keys():
        if isinstance(keywords.get(name), str | PathLike):
            keywords[name] = full_path(keywords[name])

    by_columns = task == "cluster" and asks_for_columns(given, settings)
    options: Any = FeatureOptions if by_columns else _OPTIONS[task]
    if task == "measure":
        asked, tiles = [options(**given)], False
    else:
        plan = make_plan(options, settings and settings.unit, method, given, settings)
        asked = [plan.method, plan.options, sorted(plan.inherited)]
        tiles = task == "segment" and not TARGETS[plan.options.find].why_whole(
            plan.options, plan.method
        )
        companion = None if "region" in keywords else dict(plan.options).get("region_file")
    data = {name: value for name, value in keywords.items() if name not in given}
    described = json.dumps([*asked, data], default=_plain, sort_keys=True)
    digest = hashlib.sha256(described.encode()).hexdigest()
    return Recipe(task, method, options, keywords, digest, tiles, outlines, companion, files)


def _plain(value: Any) -> Any:
    if isinstance(value, Settings):  # the same values saved by another version are the same
        return [
            "Settings",
            value.model_dump(
                mode="json", exclude_defaults=True, exclude={"version", "format_version"}
            ),
        ]
    if isinstance(value, BaseModel):
        return [type(value).__name__, value.model_dump(mode="json", exclude_defaults=True)]
    if isinstance(value, Path):
        return content_digest(value)
    if hasattr(value, "dask"):
        return value.name
    if hasattr(value, "shape"):
        array = np.ascontiguousarray(value)
        return [array.shape, array.dtype.str, hashlib.sha256(array.tobytes()).hexdigest()]
    return vars(value)
