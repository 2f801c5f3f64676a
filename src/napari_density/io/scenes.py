"""From the image files of a folder to its images: a file may hold several, or part of one."""

import re
from pathlib import Path

from napari_density.io.images import list_scenes
from napari_density.io.images.stored import Scene
from napari_density.io.sources import Input
from napari_density.model.errors import InputError
from napari_density.model.progress import report

_LONGEST_NAME = 40


def with_scenes(inputs: list[Input]) -> list[Input]:
    """An input for each scene of each file. An image that spans several files counts once."""
    scenes = {}
    for done, each in enumerate(inputs):
        report(done / len(inputs))
        scenes[each.path] = _scenes_of(each.path)
    # A companion file speaks for the files that it describes, and else the first of a set does.
    speaker: dict[object, Path] = {}
    for path in sorted(scenes, key=lambda path: path.suffix.lower() != ".ome"):
        for scene in scenes[path]:
            speaker.setdefault(_identity(path, scene), path)
    described = {file for some in scenes.values() for scene in some for file in scene.files}
    found = []
    for each in inputs:
        own = scenes[each.path]
        names = [scene.name for scene in own]
        for number, scene in enumerate(own, 1):
            is_part = not scene.files and each.path in described
            if is_part or speaker[_identity(each.path, scene)] != each.path:
                continue
            one = each._replace(series=scene.series, files=scene.files)
            name = scene.name if names.count(scene.name) == 1 else f"{scene.name} {number}".strip()
            found.append(_named(one, name or str(number)) if len(own) > 1 else one)
    return found


def _scenes_of(path: Path) -> list[Scene]:
    try:
        return list_scenes(path) or [Scene()]
    except InputError:  # it fails again when it is read, and is then named with the cause
        return [Scene()]


def _identity(path: Path, scene: Scene) -> object:
    return scene.series, frozenset(scene.files or [path])


def _named(each: Input, scene: str) -> Input:
    tail = re.sub(r"[^\w.-]+", "_", scene).strip("_.")[-_LONGEST_NAME:]
    return each._replace(
        title=f"{each.title} [{scene}]",
        name=each.name.with_name(f"{each.name.name}_{tail}"),
        columns={"scene": scene},
    )
