"""Writing a result as the command line does."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from napari_density.io import results as files
from napari_density.io.outputs import Outputs, drafted_endings
from napari_density.model.progress import ProgressCallback, reporting
from napari_density.model.results import Result
from napari_density.model.whole_files import FilePath, expand_home, reading
from napari_density.tasks import TASKS


def save_results(
    result: Result,
    folder: FilePath,
    name: str,
    *,
    image: Any = None,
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
        Replace earlier results of this name.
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
    outputs = Outputs(start.parent, start.name)
    task, endings = TASKS[result.settings.task], files.outline_endings(outlines)
    matching = None if image is None else task.match(image, result)
    with reading(result, image), reporting(progress), outputs.drafted(None, overwrite) as drafts:
        task.write(result, matching, drafts, endings)
        return [outputs.path(ending) for ending in drafted_endings(drafts)]
