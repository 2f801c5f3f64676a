"""Whole folders: each file's results, and one table of them all."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from napari_density.io.combined import COMBINED, Part, write_combined
from napari_density.io.images import IMAGE_SUFFIXES
from napari_density.io.outputs import Outputs, read_receipt, require_writable
from napari_density.io.results import ENDINGS, TABLE
from napari_density.io.sources import find_sources, is_folder
from napari_density.io.tables import TABLE_SUFFIXES
from napari_density.methods.base import Method
from napari_density.model.errors import InputError as InputError
from napari_density.model.progress import ProgressCallback, report, reporting, stage
from napari_density.model.results import counted
from napari_density.model.whole_files import FilePath
from napari_density.pipeline.dask_tasks import (
    WorkersDied,
    answer_of,
    as_they_finish,
    cluster_client,
)
from napari_density.pipeline.folders.file_job import FileJob, Outcome, run_file
from napari_density.pipeline.folders.recipe import Recipe, make_recipe

Inputs = FilePath | Iterable[FilePath]
OnFile = Callable[[Outcome], object]

_MOST_NAMED = 5


@dataclass(frozen=True, eq=False, repr=False)
class BatchResult:
    """The answer of `segment_files` and `cluster_files`."""

    outcomes: list[Outcome]
    """One for each file, in the order of the inputs."""
    combined: Path | None
    """The combined table's file. There is none for a single file, or if all failed."""

    @property
    def failed(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.status == "failed"]

    @cached_property
    def table(self) -> pd.DataFrame:
        """The clusters of every finished file, with the file's name in `file`."""
        if self.combined:
            return pd.read_csv(self.combined, converters={"file": str})
        for outcome in self.outcomes:
            for path in outcome.files:
                if path.name.endswith(TABLE):
                    table = pd.read_csv(path)
                    return table.assign(file=outcome.name)[["file", *table]]
        return pd.DataFrame(columns=["file", "label"])

    @property
    def summary(self) -> str:
        counts = Counter[str](outcome.status for outcome in self.outcomes)
        words = {"done": "done", "skipped": "finished earlier", "failed": "failed"}
        parts = ", ".join(f"{counts[s]:,} {word}" for s, word in words.items() if counts[s])
        names = [outcome.name for outcome in self.failed]
        named = ", ".join(names[:_MOST_NAMED] + ["and more"] * (len(names) > _MOST_NAMED))
        return f"{counted(len(self.outcomes), 'file')}: {parts}{f' ({named})' * bool(names)}."

    def __repr__(self) -> str:
        return f"<BatchResult: {self.summary}>"


def segment_files(
    inputs: Inputs,
    output: FilePath,
    method: Method | str | None = None,
    *,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    on_file: OnFile | None = None,
    **keywords: Any,
) -> BatchResult:
    """Segment files, and write each one's labels, table, settings and overlay.

    A bad file is recorded and passed over. One that was finished with the same input and settings
    is skipped. With a `dask.distributed` client, files and tiles go to its workers.

    Parameters
    ----------
    inputs
        A file, a folder (with those below it), or a list of either.
    output
        The folder for the results.
    method
        A method or its name.
    overwrite
        Replace results that came from another input or other settings.
    progress
        Called with the share done and the present step. Return False to cancel.
    on_file
        Called with each file's `Outcome` as soon as it is known.
    **keywords
        Any of `segment`, above all `settings`.

    Returns
    -------
    BatchResult
        The `outcomes`, those that `failed`, and the combined `table`.
    """
    with reporting(progress):
        return _run(make_recipe("segment", method, keywords), inputs, output, overwrite, on_file)


def cluster_files(
    inputs: Inputs,
    output: FilePath,
    method: Method | str | None = None,
    *,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    on_file: OnFile | None = None,
    **keywords: Any,
) -> BatchResult:
    """Cluster tables, and write each one's labelled rows, table, settings and plot.

    Parameters
    ----------
    inputs, output, method, overwrite, progress, on_file
        As for `segment_files`.
    **keywords
        Any of `read_points`, and `settings`, `rescale`, `region` and the options of `cluster`.

    Returns
    -------
    BatchResult
        The `outcomes`, those that `failed`, and the combined `table`.
    """
    with reporting(progress):
        return _run(make_recipe("cluster", method, keywords), inputs, output, overwrite, on_file)


def _run(
    recipe: Recipe, inputs: Inputs, output: FilePath, overwrite: bool, on_file: OnFile | None
) -> BatchResult:
    named = [inputs] if isinstance(inputs, str | PathLike) else list(inputs)
    folder = Path(output).expanduser().absolute()
    suffixes = IMAGE_SUFFIXES if recipe.task == "segment" else TABLE_SUFFIXES
    sources = find_sources(named, suffixes, folder)
    require_writable(folder)
    read = [*(source.path for source in sources), recipe.keywords.get("mask")]
    kept = {path.resolve() for path in read if isinstance(path, Path)}
    jobs = []
    for source in sources:
        outputs = Outputs(folder / source.name.parent, source.name.name)
        at_risk = (path for path in map(outputs.path, ENDINGS) if path.resolve() in kept)
        jobs.append(FileJob(recipe, source, outputs, overwrite, next(at_risk, None)))

    outcomes: dict[Path, Outcome] = {}
    with stage("Working on files", 0, 0.98), closing(_outcomes(jobs)) as arriving:
        for outcome in arriving:
            outcomes[outcome.path] = outcome
            if on_file:
                on_file(outcome)
    parts = [_part(job) for job in jobs if outcomes[job.source.path].status != "failed"]
    combined = None
    if parts and (len(named) > 1 or is_folder(Path(named[0]).expanduser())):
        with stage("Combining tables", 0.98, 1):
            may_overwrite = overwrite and (folder / COMBINED).resolve() not in kept
            combined = write_combined(parts, folder, may_overwrite)
    return BatchResult([outcomes[job.source.path] for job in jobs], combined)


def _part(job: FileJob) -> Part:
    origin = read_receipt(job.outputs.folder, job.outputs.name).get("origin", "")
    return Part(str(job.source.shown), job.outputs.path(TABLE), origin)


def _outcomes(jobs: list[FileJob]) -> Generator[Any, None, None]:
    """Each job's outcome as it arrives. Tiled files run from here, and send out their tiles."""
    left = jobs
    if (client := cluster_client()) is not None:
        left = yield from _on_workers(client, jobs)
    for done, job in enumerate(left, len(jobs) - len(left)):
        with stage(str(job.source.shown), done / len(jobs), (done + 1) / len(jobs)):
            outcome = run_file(job)
        yield outcome


def _on_workers(client: Any, jobs: list[FileJob]) -> Generator[Outcome, None, list[FileJob]]:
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
                yield outcome
    return too_large
