"""The public calls that write results: of whole folders, and of one run."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from napari_density.batch.result import BatchResult
from napari_density.batch.review import save
from napari_density.batch.running import Inputs, OnFile, make_recipe, run_folder
from napari_density.io import results as files
from napari_density.methods.base import Method
from napari_density.model.picture import ImageLike
from napari_density.model.progress import ProgressCallback, reporting
from napari_density.model.results import Result
from napari_density.model.whole_files import FilePath, expand_home, reading
from napari_density.tasks import CLUSTER, MEASURE, SEGMENT, TASKS


def segment_files(
    inputs: Inputs,
    output: FilePath,
    method: Method | str | None = None,
    *,
    pattern: str | None = None,
    overwrite: bool = False,
    discard_corrections: bool = False,
    progress: ProgressCallback | None = None,
    on_file: OnFile | None = None,
    **keywords: Any,
) -> BatchResult:
    """Segment files, and write each one's labels, table, settings and overlay.

    Each scene of a file is one input. A bad file is recorded as failed, and one that was finished
    with the same input and settings is skipped. With a `dask.distributed` client, files and tiles
    go to its workers.

    Parameters
    ----------
    inputs
        A file, a folder (with those below it), or a list of either.
    output
        The folder for the results.
    method
        A method or its name.
    pattern
        How the files are named, such as ``"{well}_s{site}_w{channel}.tif"``. Files that differ
        only in ``{channel}`` are one image, and the other parts become columns of the tables.
    overwrite
        Replace results that came from another input, other settings or another version. Labels
        that were corrected stay all the same, and are measured anew.
    discard_corrections
        Replace the results of those inputs whose labels were corrected.
    progress
        Called with the share done and the present step. Return False to cancel.
    on_file
        Called with each file's `Outcome` as soon as it is known.
    **keywords
        Any of `segment`, above all `settings`, and `outlines` as for `save_results`.

    Returns
    -------
    BatchResult
        The `outcomes`, those that `failed`, the combined `table`, and the `summary_table` with a
        row for every input.

    Examples
    --------
    >>> batch = nd.segment_files("sample_images/nuclei_2d.tif", "results")
    >>> batch.summary
    '1 file: 1 done.'
    """
    with reporting(progress):
        recipe = make_recipe(SEGMENT, method, keywords)
        return run_folder(recipe, inputs, output, pattern, overwrite, on_file, discard_corrections)


def measure_files(
    inputs: Inputs,
    output: FilePath,
    labels: FilePath,
    *,
    pattern: str | None = None,
    overwrite: bool = False,
    discard_corrections: bool = False,
    progress: ProgressCallback | None = None,
    on_file: OnFile | None = None,
    **keywords: Any,
) -> BatchResult:
    """Measure images under labels that were made elsewhere, and write each one's results.

    Parameters
    ----------
    inputs, output, pattern, overwrite, discard_corrections, progress, on_file
        As for `segment_files`.
    labels
        The file of each image's labels, such as ``"masks/{name}_cp_masks.png"``. ``{name}`` is the
        image's name without its suffix, and ``{folder}`` is its folder. Any part of `pattern`
        can be used too.
    **keywords
        Any of `measure`, and `outlines` as for `save_results`. `nuclei` is named as `labels` is.

    Returns
    -------
    BatchResult
        As from `segment_files`.

    Examples
    --------
    >>> image = "sample_images/nuclei_2d.tif"
    >>> found = nd.segment_files(image, "found")
    >>> nd.measure_files(image, "rings", "found/{name}_labels.tif", ring=2).summary
    '1 file: 1 done.'
    """
    with reporting(progress):
        recipe = make_recipe(MEASURE, None, keywords | {"labels": str(labels)})
        return run_folder(recipe, inputs, output, pattern, overwrite, on_file, discard_corrections)


def cluster_files(
    inputs: Inputs,
    output: FilePath,
    method: Method | str | None = None,
    *,
    pattern: str | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    on_file: OnFile | None = None,
    **keywords: Any,
) -> BatchResult:
    """Cluster tables, and write each one's labelled rows, table, settings and plot.

    Parameters
    ----------
    inputs, output, method, pattern, overwrite, progress, on_file
        As for `segment_files`.
    **keywords
        Any of `read_points`, and `settings`, `rescale`, `region` and the options of `cluster`.

    Returns
    -------
    BatchResult
        As from `segment_files`.

    Examples
    --------
    >>> batch = nd.cluster_files("sample_images/rings.csv", "results")
    >>> batch.summary
    '1 file: 1 done.'
    """
    with reporting(progress):
        recipe = make_recipe(CLUSTER, method, keywords)
        return run_folder(recipe, inputs, output, pattern, overwrite, on_file)


def save_results(
    result: Result,
    folder: FilePath,
    name: str,
    *,
    image: ImageLike | None = None,
    outlines: str | Iterable[str] = (),
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> list[Path]:
    """Write the labels, table, settings and a figure of a result, all or none.

    Parameters
    ----------
    result
        The answer of `segment` or `cluster`.
    folder, name
        The files are `folder/name_table.csv` and so on. The folder is made if need be.
    image
        The image that was segmented, or its path. With it, an overlay is written too.
    outlines
        Also write the objects' outlines: "imagej" for ROIs, "geojson" for QuPath, or both.
    overwrite
        Replace earlier results of this name. Other labels than a folder run made there count as
        a correction, which its summary follows and later runs keep.
    progress
        Called with the share done and the present step. Return False to cancel.

    Returns
    -------
    list of Path
        The files.

    Examples
    --------
    >>> image = "sample_images/nuclei_2d.tif"
    >>> nd.save_results(nd.segment(image), "saved", "nuclei", image=image)[0].name
    'nuclei_labels.tif'
    """
    start, image = Path(folder, name).expanduser(), expand_home(image)
    task, endings = TASKS[result.settings.task], files.outline_endings(outlines)
    matching = None if image is None else task.match(image, result)
    with reading(result, image), reporting(progress):
        return save(result, matching, start, overwrite, endings)
