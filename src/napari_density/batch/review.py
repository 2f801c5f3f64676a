"""Results that change after their run: saved by hand, or corrected one file after another.

The summary's receipt says how each file was read and run. So a correction is written as any other
program would write it, and that file's part of the run is repeated.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter

from napari_density.batch.page import flags_of
from napari_density.batch.running import FileJob, Recipe, make_job, recall, run_file, sum_up
from napari_density.images.files import read_pixels
from napari_density.images.files.labels import id_type, write_label_tiff
from napari_density.images.task import ImageTask
from napari_density.io import results as files
from napari_density.io.outputs import Outputs, hash_content, list_drafts, read_receipt
from napari_density.model.errors import InputError
from napari_density.model.image_result import CORRECTED, ImageResult
from napari_density.model.picture import Picture
from napari_density.model.results import Result
from napari_density.model.whole_files import reading, written_whole
from napari_density.running.task import Input
from napari_density.tasks import TASKS

_INPUT = TypeAdapter(Input)


class Member(NamedTuple):
    """One image of a folder of results."""

    folder: Path
    recipe: Recipe
    input: Input
    flags: dict[str, str]

    @property
    def job(self) -> FileJob:
        return make_job(self.recipe, self.folder, False, False, self.input)

    def load(self) -> tuple[Picture, ImageResult]:
        """The image as its run read it, and the result of its labels."""
        outputs, task, keywords = self.job.outputs, self.recipe.task, {**self.recipe.keywords}
        assert isinstance(task, ImageTask)
        result = task.measure_again(image := task.read(self.input, keywords), keywords, outputs)
        if outputs.path(files.LABELS).exists():  # in memory, and with room for new ids
            dtype = id_type(result.table["label"].to_numpy().max(initial=0))
            result = replace(result, labels=np.asarray(result.labels, dtype))
        return image, result

    def correct(self, before: np.ndarray, labels: Picture) -> None:
        """Replace the labels, if they are as `before`."""
        found = read_pixels(path := self.job.outputs.path(files.LABELS))
        if not (np.array_equal(found, before) or np.array_equal(found, labels.data)):
            raise InputError(
                f"Something else has changed {path}. To keep that, undo your corrections. To "
                "replace it, use Save results under Files."
            )
        with reading(self.input.all_files), written_whole(path, overwrite=True) as draft:
            write_label_tiff(labels, draft)

    def follow(self) -> None:
        """Bring the image's other files and the folder's overviews up to date with its labels."""
        outcome = run_file(job := self.job)
        assert outcome
        if outcome.error:
            raise InputError(
                f"The labels are saved, and the next run will count them. {outcome.error}"
            )
        sum_up({job: outcome}, [self.input.path], self.folder, False)


def list_members(folder: Path) -> list[Member]:
    """The images that have results, those that the report flags first."""
    receipt, members = read_receipt(folder, files.SUMMARY), []
    recipes = {key: Recipe.from_json(*r) for key, r in receipt.get("recipes", {}).items() if r}
    listed = {name: recall(folder / name, own) for name, own in receipt.get("members", {}).items()}
    flagged = flags_of([each.report_entry for each in listed.values()])
    for (name, outcome), flags in zip(listed.items(), flagged, strict=True):
        recipe = recipes.get((outcome.record.get("origin") or "").partition(" ")[0])
        if recipe and isinstance(recipe.task, ImageTask):
            source = _INPUT.validate_python(receipt["inputs"][name])
            members.append(Member(folder, recipe, source, flags))
    return sorted(members, key=lambda member: not member.flags.keys() - {"corrected"})


def save(
    result: Result,
    data: object,
    start: Path,
    overwrite: bool,
    outlines: Collection[str] = (),
    add: Callable[[Result, Path], Result] = lambda result, _: result,
) -> list[Path]:
    """Write a result's files, all or none. `add` may put more among the drafts first."""
    outputs, record = Outputs(start.parent, start.name), dict[str, object]()
    with outputs.drafted(None, overwrite, record) as drafts:
        TASKS[result.settings.task].write(add(result, drafts), data, drafts, outlines)
        paths, earlier = list(map(outputs.path, list_drafts(drafts))), outputs.receipt
        if (labels := drafts / files.LABELS).exists():
            origin, made = earlier.get("origin"), earlier.get("digests", {}).get(files.LABELS)
            differs = origin and (earlier.get("by_hand") or hash_content(labels) != made)
            if differs or CORRECTED in result.table:
                record |= {"origin": origin, "by_hand": True}
    for folder in start.absolute().parents if record.get("origin") else ():
        for member in list_members(folder):
            if folder / member.input.name == start.absolute():
                member.follow()
    return paths
