"""The methods as scikit-learn estimators, for pipelines, grid searches and existing scripts."""

from napari_density.estimators.dbscan import DBSCAN
from napari_density.estimators.dwgdpc import DWGDPC
from napari_density.estimators.hdbscan import HDBSCAN
from napari_density.estimators.mean_shift import MeanShift

__all__ = ["DBSCAN", "DWGDPC", "HDBSCAN", "MeanShift"]
