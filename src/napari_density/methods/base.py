"""What all methods share: their interface, and the way from the caller's rows to a kernel's."""

from abc import abstractmethod
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from napari_density.methods.cloud import Cloud, Rows, usable_rows
from napari_density.methods.scale import ANY_SCALE, Scale, rim_scale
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
        """Cluster the rows of an (n, d) array.

        Parameters
        ----------
        X
            The points. Rows that hold NaN or infinity are noise, and change no other row.
        sample_weight
            A weight of 2 adds to the density as two coincident points would. Rows of weight 0 are
            noise.

        Returns
        -------
        Fit
            The labels (0 is noise), the method with the parameters that were chosen, and what else
            the method knows.
        """
        rows = usable_rows(X, sample_weight)
        if not len(rows.points):
            return Fit(labels=rows.to_rows(np.zeros(0, np.int32)), method=self)
        return self._chosen_for(rows)._fit(rows)

    def fit_predict(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> np.ndarray:
        """The labels as scikit-learn gives them: clusters count from 0, and noise is -1."""
        return self.fit(X, sample_weight).labels - 1

    @abstractmethod
    def at_scale(self, scale: Scale) -> Self:
        """A copy whose unset parameters suit clusters of this scale."""

    @property
    def own_radius(self) -> float | None:
        """The value of `radius_parameter`; None if there is none, or it is unset."""
        return dict(self).get(self.radius_parameter or "")

    @property
    def own_count(self) -> float | None:
        """The value of `count_parameter`; None if there is none, or it is unset."""
        return dict(self).get(self.count_parameter or "")

    @property
    def radius_share(self) -> float:
        """`own_radius` over a neighbourhood's reach: 1 for a ball, about half for a Gaussian."""
        unset = self.replace(**{d.name: None for d in self.declarations() if d.optional})
        return unset.at_scale(ANY_SCALE).own_radius or 1.0

    @property
    def is_global(self) -> bool:
        """Whether far points can change a label, so that a tile cannot stand for the whole."""
        return True

    @property
    def is_complete(self) -> bool:
        """Whether the parameters are the same at any scale, so that the data need no measuring."""
        one, other = (self.at_scale(Scale(size, size, size)) for size in (1e-150, 1e15))
        return one == other

    def _chosen_for(self, rows: Rows) -> Self:
        """A copy with unset parameters filled in."""
        return self.at_scale(ANY_SCALE if self.is_complete else self._guess_scale(rows.cloud))

    def _guess_scale(self, cloud: Cloud) -> Scale:
        """The rule of thumb for a caller who knows nothing of the clusters."""
        return rim_scale(cloud, self.own_count)

    @abstractmethod
    def _fit(self, rows: Rows) -> Fit:
        """The algorithm, on at least one row and with the parameters chosen."""
