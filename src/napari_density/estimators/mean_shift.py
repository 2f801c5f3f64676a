"""Flat mean shift with scikit-learn's interface."""

from typing import Any, Self

import numpy as np
from scipy.spatial import KDTree
from sklearn import cluster
from sklearn.utils.validation import check_array, validate_data

from napari_density.methods.cloud import usable_rows
from napari_density.methods.mean_shift.modes import STOP_TOLERANCE, merge_ends
from napari_density.model.errors import InputError
from napari_density.neighbours.density import Density, kernel_density, slope_at
from napari_density.neighbours.sharing import first_in_cell

_ROUNDING = 1e-9  # bandwidths; seeds that see the same rows land this close, and go on as one


class MeanShift(cluster.MeanShift):
    """`sklearn.cluster.MeanShift` on our kernels, with the same centres and labels.

    As there, the kernel is a flat ball, a row belongs to its nearest centre, and the centres come
    by falling density. `napari_density.MeanShift` labels a row by where it climbs to instead.

    Parameters
    ----------
    bandwidth, seeds, bin_seeding, min_bin_freq, cluster_all, max_iter
        As in scikit-learn.
    n_jobs
        Used only to estimate an unset bandwidth. `set_threads` sets the number of threads.

    Attributes
    ----------
    cluster_centers_, labels_, n_iter_
        As in scikit-learn.

    Examples
    --------
    >>> from napari_density.estimators import MeanShift
    >>> MeanShift(bandwidth=3).fit([[0], [1], [2], [10], [11]]).cluster_centers_.tolist()
    [[1.0], [10.5]]
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        self._validate_params()
        X = validate_data(self, X, dtype=[np.float64, np.float32])
        bandwidth = self.bandwidth or cluster.estimate_bandwidth(X, n_jobs=self.n_jobs)
        cloud = usable_rows(X, None).cloud
        density = kernel_density(cloud.tree, cloud.weights, bandwidth, flat=True)
        seeds = np.array(self._seeds(X, cloud.points, bandwidth), np.float64, order="C")
        ends, counts, self.n_iter_ = _climb(density, seeds, float(bandwidth), self.max_iter)
        if not len(ends):
            raise InputError(
                f"No point was within bandwidth={bandwidth:f} of any seed. Give other seeds, or a "
                "larger bandwidth."
            )
        # Of two equally dense ends scikit-learn prefers the larger coordinates, and we the smaller.
        kept = merge_ends(-ends, counts, bandwidth)[1]
        densest_first = np.lexsort((*ends[kept].T[::-1], counts[kept]))[::-1]
        self.cluster_centers_ = ends[kept[densest_first]].astype(X.dtype)
        distances, nearest = KDTree(self.cluster_centers_).query(X)
        self.labels_ = np.where(self.cluster_all | (distances <= bandwidth), nearest, -1)
        return self

    def _seeds(self, X: np.ndarray, distinct: np.ndarray, bandwidth: float) -> np.ndarray:
        if self.seeds is None:
            binned = self.bin_seeding
            return cluster.get_bin_seeds(X, bandwidth, self.min_bin_freq) if binned else distinct
        seeds = check_array(self.seeds, input_name="seeds")
        if seeds.shape[1] != X.shape[1]:
            raise InputError(f"The seeds have {seeds.shape[1]} features, and X has {X.shape[1]}.")
        return seeds


def _climb(
    density: Density, seeds: np.ndarray, bandwidth: float, max_iter: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Where the seeds that see any row come to rest, how many they see, and the most steps."""
    ends, counts, step = [np.empty((0, seeds.shape[1]))], [np.empty(0)], -1
    while len(seeds):
        step += 1
        slope = slope_at(density, seeds)
        seeds = seeds + slope.shift
        still = np.linalg.norm(slope.shift, axis=1) <= STOP_TOLERANCE * bandwidth
        still |= step == max_iter
        ends.append(seeds[still & (slope.value > 0)])
        counts.append(slope.value[still & (slope.value > 0)])
        seeds = seeds[~still]
        if len(seeds):
            seeds = seeds[first_in_cell(seeds, _ROUNDING * bandwidth) == np.arange(len(seeds))]
    return np.concatenate(ends), np.concatenate(counts), step
