"""The public calls that cluster points. `run` has them from top to bottom."""

from napari_density.points.clustering.run import choose_point_settings, cluster

__all__ = ["choose_point_settings", "cluster"]
