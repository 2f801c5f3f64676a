"""What all methods share: their interface, and the way from the caller's rows to a kernel's."""

from abc import abstractmethod
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from napari_density.methods.scale import Scale
from napari_density.model.parameters import Parameters
from napari_density.model.results import Fit


class Method(Parameters):
    """A clustering method with its parameters. None means "choose it from the data"."""

    name: ClassVar[str]
    """The name in settings and on the command line."""
    title: ClassVar[str]
    radius_parameter: ClassVar[str | None] = None
    """The parameter that sets a neighbourhood's radius, if one does."""
    count_parameter: ClassVar[str | None] = None
    """The parameter that counts a neighbourhood's points, if one does."""

    def fit(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> Fit:
        """Cluster the rows of an (n, d) array. A weight of 2 acts as two coincident points."""
        raise NotImplementedError

    def fit_predict(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> np.ndarray:
        """The labels as scikit-learn gives them: clusters count from 0, and noise is -1."""
        return self.fit(X, sample_weight).labels - 1

    @abstractmethod
    def at_scale(self, scale: Scale) -> Self:
        """A copy whose unset parameters suit clusters of this scale."""

    @property
    def is_global(self) -> bool:
        """Whether far points can change a label, so that a tile cannot stand for the whole."""
        return True
