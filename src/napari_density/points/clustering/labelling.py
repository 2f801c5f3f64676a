"""Running the method, and carrying its labels from the items back to the rows."""

from typing import NamedTuple

import numpy as np

from napari_density.neighbours.threads import run_both
from napari_density.points.clustering.job import PointJob
from napari_density.points.diameters import part_clusters
from napari_density.points.items import label_groups
from napari_density.points.members import Centred
from napari_density.points.persistence import lasting_ids


class Labelling(NamedTuple):
    clusters: Centred
    """The clusters of items as the method found them, which may be frame by frame."""
    ids: np.ndarray
    """The label of noise and then of each of those. A cluster that persists keeps its label."""
    item_labels: np.ndarray
    row_labels: np.ndarray


def label_items(job: PointJob) -> tuple[PointJob, Labelling]:
    """The labels, and the job with any parameter that the method chose only as it ran."""
    found = np.zeros(len(job.items), np.int32)
    if not job.nothing_to_find:
        found, used = label_groups(job.method, job.vectors(), job.groups)
        job = job.completed(used)
        if job.diameter and found.any():
            merged, space = job.merging.merged, job.vectors()[:, : len(job.rows.points.axes)]
            # A stray row counts for less than a molecule, and a bright molecule not for a cluster.
            weights = np.sqrt(merged.histories["rows"].to_numpy()) if merged else None
            found = part_clusters(space, found, job.diameter, weights)
    ids, item_labels = np.arange(found.max(initial=0) + 1, dtype=np.int32), found
    if job.options.time == "frame":
        ids = lasting_ids(job.items, job.vectors(), found, job.radius)
        item_labels = ids.take(found)
    clusters, row_labels = run_both(
        lambda: Centred.of(job.items.positions, found),
        lambda: np.r_[item_labels, np.int32(0)].take(job.item_of),
    )
    return job, Labelling(clusters, ids, item_labels, row_labels)
