"""Compiling the kernels while the user is still setting up the first run."""

from functools import cache

import napari_density as nd
from napari_density.layers.samples import sample_path
from napari_density.model.settings import Task
from napari_density.widgets.panel.jobs import Job


@cache
def precompile(task: Task) -> Job:
    """Run the task on a sample in the background, once in a process. Its answer is dropped.

    A run that starts meanwhile waits only for the kernels that are still missing.
    """
    if task == "segment":
        return Job(lambda: nd.segment(sample_path("nuclei_2d")).n_clusters)
    return Job(lambda: nd.cluster(sample_path("localisations")).n_clusters)
