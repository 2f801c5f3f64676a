"""What all methods share: their interface, and the way from the caller's rows to a kernel's."""

import inspect
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from napari_density.methods.cloud import Cloud, Rows, by_metric, pixel_rows, usable_rows
from napari_density.methods.scale import ANY_SCALE, BANDWIDTH, Scale, rim_scale, smooth_scale
from napari_density.model.errors import InputError
from napari_density.model.parameters import Parameters
from napari_density.model.results import Fit
from napari_density.neighbours.blocks import Metric, cosine

ValueT = TypeVar("ValueT")

ChartName = Literal[
    "k-distances",
    "stability",
    "clusters by radius",
    "condensed tree",
    "cluster sizes",
    "decision graph",
    "scores",
    "link lengths",
    "reachability",
    "dendrogram",
]


def chosen(value: ValueT | None) -> ValueT:
    """A parameter that has been given, or filled in by `at_scale`."""
    if value is None:
        raise TypeError("A parameter is still unset. Call at_scale before the algorithm runs.")
    return value


class Method(Parameters):
    """A clustering method with its parameters. None means "choose it from the data".

    A subclass declares its parameters, `name`, `title`, `at_scale` and `_fit`. It may also declare
    its charts, a fast path on a pixel lattice, and that it can work in tiles. The docks, the flags,
    the settings, tiling and the plots follow from these declarations.

    Examples
    --------
    >>> method = nd.DBSCAN(eps=1.5)
    >>> isinstance(method, nd.Method), method.replace(min_samples=2).fit([0, 1, 9]).labels.tolist()
    (True, [1, 1, 0])
    """

    name: ClassVar[str]
    """The name in settings and on the command line."""
    title: ClassVar[str]
    citation: ClassVar[str] = ""
    """Where the method was published, for its help and for reports."""
    radius_parameter: ClassVar[str | None] = None
    """The parameter that sets a neighbourhood's radius, if one does."""
    count_parameter: ClassVar[str | None] = None
    """The parameter that counts a neighbourhood's points, if one does."""
    is_global: ClassVar[bool] = True
    """Whether far points can change a label, so that a tile cannot stand for the whole."""
    takes_metric: ClassVar[bool] = False
    """Whether it measures by `Rows.metric`. Else it takes the cosine as the chord."""
    on_pixels: ClassVar[dict[str, Any]] = {}
    """The values that parameters always take on the pixels of an image."""
    pixel_breadth: ClassVar[float] = 1
    """How many times as many pixels as DBSCAN's its neighbourhood takes, by position and colour."""

    @classmethod
    def __pydantic_init_subclass__(cls, **keywords: Any) -> None:
        """Complete the class's help from what it declares."""
        summary, marker, examples = inspect.cleandoc(cls.__doc__ or "").partition("\n\nExamples\n")
        entries = "\n".join(f"{d.name}\n    {d.help}" for d in cls.declarations())
        references = f"\n\nReferences\n----------\n{cls.citation}" if cls.citation else ""
        parameters = f"\n\nParameters\n----------\n{entries}"
        cls.__doc__ = summary + parameters + references + marker + examples

    def fit(
        self, X: Any, sample_weight: ArrayLike | None = None, *, metric: str | Metric | None = None
    ) -> Fit:
        """Cluster the rows of an (n, d) array.

        Parameters
        ----------
        X
            The points. Rows that hold NaN or infinity are noise, and change no other row.
        sample_weight
            A weight of 2 adds to the density as two coincident points would. Rows of weight 0 are
            noise.
        metric
            A name, as for `cluster`; or a function from two arrays of points to their distances.

        Returns
        -------
        Fit
            The labels (0 is noise), the method with the parameters that were chosen, and what else
            the method knows.

        Examples
        --------
        >>> nd.DBSCAN(eps=0.5, min_samples=3).fit([0, 0.4, 0.8, 3]).labels.tolist()
        [1, 1, 1, 0]
        """
        X, metric = by_metric(X, metric) if isinstance(metric, str) else (X, metric)
        if metric not in (None, cosine) and not self.takes_metric:
            raise InputError(
                f"{self.title} takes only Euclidean and cosine distances. Use DBSCAN or HDBSCAN."
            )
        rows = usable_rows(X, sample_weight, metric if self.takes_metric else None)
        if not len(rows.points):
            return Fit(labels=rows.to_rows(np.zeros(0, np.int32)), method=self)
        return self._chosen_for(rows)._fit(rows)

    def fit_predict(
        self, X: ArrayLike, y: None = None, *, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """The labels as scikit-learn gives them: clusters count from 0, and noise is -1.

        Parameters
        ----------
        X, sample_weight
            As for `fit`.
        y
            Only None. Anything else could be meant as classes or as weights, so it is refused.

        Examples
        --------
        >>> nd.DBSCAN(eps=0.5, min_samples=3).fit_predict([0, 0.4, 0.8, 3]).tolist()
        [0, 0, 0, -1]
        """
        if y is not None:
            raise InputError(
                "fit_predict takes no y. Pass weights as sample_weight=..., or use "
                "napari_density.estimators, which ignore y as scikit-learn does."
            )
        return self.fit(X, sample_weight).labels - 1

    @abstractmethod
    def at_scale(self, scale: Scale) -> Self:
        """A copy whose unset parameters suit clusters of this scale."""

    def at_object_scale(self, scale: Scale) -> Self:
        """As `at_scale`, for an image's objects, whose size and faintness are judged afterwards."""
        return self.at_scale(scale)

    def at_pixel_scale(self, scale: Scale) -> Self:
        """As `at_scale`, for all of an image's pixels as rows of position and colour."""
        return self.at_scale(scale)

    def without_density_floor(self) -> Self:
        """A copy that drops no cluster for its low peak, unless the user asked for that."""
        return self

    def label_lattice(
        self, weights: np.ndarray, spacing: Sequence[float], colours: np.ndarray | None
    ) -> np.ndarray:
        """The labels of a (Z, Y, X) array of weights, not all 0. A fast path overrides this.

        With `colours`, they must be those of `fit`. With no `spacing`, position does not count.
        """
        labels, present = np.zeros(weights.shape, np.int32), weights > 0
        labels[present] = self.fit(pixel_rows(weights, spacing, colours), weights[present]).labels
        return labels

    @property
    def has_lattice_path(self) -> bool:
        """Whether `label_lattice` needs no neighbour search, and so costs alike at any radius."""
        return False

    @property
    def charts(self) -> tuple[ChartName, ...]:
        """The plots from which to choose the parameters."""
        if self.radius_parameter and self.count_parameter:
            return "k-distances", "stability"
        return ("clusters by radius",) if self.radius_parameter else ()

    @property
    def takes_n_clusters(self) -> bool:
        """Whether the method can be told how many clusters to make."""
        return "n_clusters" in type(self).model_fields

    @property
    def given_n_clusters(self) -> int | None:
        """How many clusters it was told to make; None if it was not."""
        return dict(self).get("n_clusters")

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


class KernelMethod(Method):
    """A method that smooths the points by a kernel."""

    radius_parameter: ClassVar[str] = "bandwidth"

    bandwidth: float | None = BANDWIDTH

    def _guess_scale(self, cloud: Cloud) -> Scale:
        return smooth_scale(cloud, self.bandwidth)
