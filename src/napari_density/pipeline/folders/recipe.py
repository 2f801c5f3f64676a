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

from napari_density.io.regions import region_name, region_path
from napari_density.io.sources import content_digest
from napari_density.io.tables import read_points
from napari_density.methods import as_method
from napari_density.methods.base import Method
from napari_density.model.image_options import ImageOptions
from napari_density.model.point_options import PointOptions
from napari_density.model.settings import Options, Task
from napari_density.pipeline.plan import as_settings, make_plan
from napari_density.pipeline.segmentation.inputs import PICTURE_KEYWORDS

READING_KEYWORDS = tuple(signature(read_points).parameters)[1:]
_NO_OPTIONS = {
    "segment": {*PICTURE_KEYWORDS, "mask", "settings", "tile_size"},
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
    region_file: str | None = None

    def companion(self, path: Path, required: bool = False) -> Path | None:
        """The further file that goes with an input: that of a table's regions."""
        if self.region_file is None:
            return None
        return (region_path if required else region_name)(path, self.region_file)


def make_recipe(task: Task, method: Method | str | None, keywords: dict[str, Any]) -> Recipe:
    """A mistake that every file would meet is raised here, before the first."""
    keywords = {name: value for name, value in keywords.items() if value is not None}
    if "settings" in keywords:
        keywords["settings"] = as_settings(keywords["settings"])
    for name in ("mask", "region"):
        if isinstance(keywords.get(name), str | PathLike):
            keywords[name] = Path(keywords[name]).absolute()
    method = as_method(method)

    settings = keywords.get("settings")
    given = {name: value for name, value in keywords.items() if name not in _NO_OPTIONS[task]}
    options: Any = ImageOptions if task == "segment" else PointOptions
    unit = settings and settings.unit
    plan = make_plan(options, unit, method, given, settings)
    tiles = not plan.method.is_global and dict(plan.options).get("find") == "objects"

    data = {name: value for name, value in keywords.items() if name not in given}
    asked = [plan.method, plan.options, sorted(plan.inherited), data]
    described = json.dumps(asked, default=_plain, sort_keys=True)
    digest = hashlib.sha256(described.encode()).hexdigest()
    region_file = None if "region" in keywords else dict(plan.options).get("region_file")
    return Recipe(task, method, options, keywords, digest, tiles, region_file)


def _plain(value: Any) -> Any:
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
