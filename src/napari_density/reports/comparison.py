"""Several methods on the same data, side by side, and k-means to beat."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.cluster import KMeans as Lloyd
from sklearn.cluster import kmeans_plusplus
from sklearn.exceptions import ConvergenceWarning

from napari_density.images.inputs import IMAGE_KEYWORDS, read_labels
from napari_density.images.overlay import choose_view, draw_outlines
from napari_density.images.segment import segment
from napari_density.io.figures import FONT_SIZE, Theme, panels, save_report
from napari_density.methods import MAIN_METHODS, as_method
from napari_density.methods.base import Method
from napari_density.methods.cloud import Rows
from napari_density.methods.peaks import require_points
from napari_density.methods.scale import Scale
from napari_density.model.errors import InputError
from napari_density.model.image_result import LabelsLike
from napari_density.model.parameters import parameter
from napari_density.model.picture import ImageLike, middle_window
from napari_density.model.point_table import PointsLike
from napari_density.model.progress import ProgressCallback, report, reporting, stage
from napari_density.model.results import Fit, Result, format_count
from napari_density.model.whole_files import FilePath, reads_arguments
from napari_density.points.clustering import cluster
from napari_density.points.clustering.job import READ_WITH, as_point_table
from napari_density.points.figures import draw_points
from napari_density.reports.agreement import object_f1, rand_index, scores
from napari_density.reports.samples import has_objects, image_part
from napari_density.tasks import CLUSTER, find_task

_MOST_COMPARED, _MOST_PIXELS = 500_000, 2048**2
_WARM_UP_ROWS, _WARM_UP_SIDE = 500, 96
_INCHES, _PANEL_PIXELS = (3.6, 3.7), (400, 900)
_PANEL_INK = 0.55  # of points, and of the tint on objects

_MOST_DISTANCES = 500_000_000  # in one step
_SEEDING_DISTANCES = 10_000_000
_DISTANCES_A_CALL = 100_000_000
_MOST_STEPS = 100

Painter = Callable[[Axes, Theme, np.ndarray], None]
"""Draws labels on the data."""


class Trial(NamedTuple):
    """The data that every method gets."""

    run: Callable[[Method, bool], Result]
    """With True, on a small piece only."""
    truth: np.ndarray | None
    counted: np.ndarray | None
    """The pixels that scores are taken over; None for all."""
    paint: Painter
    offset: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()

    def pick_scored(self, labels: np.ndarray) -> np.ndarray:
        return labels.ravel() if self.counted is None else labels[self.counted]


class KMeans(Method):
    """scikit-learn's k-means, with the interface of a method. No menu lists it."""

    name: ClassVar[str] = "kmeans"
    title: ClassVar[str] = "k-means"

    n_clusters: int | None = parameter(None, "Clusters (K)", "How many clusters to make.", ge=1)

    def at_scale(self, scale: Scale) -> Self:
        return self

    def _fit(self, rows: Rows) -> Fit:
        cloud, k = rows.cloud, self.n_clusters or 1
        require_points(cloud, k)
        if len(cloud) * k > _MOST_DISTANCES:
            raise InputError(
                f"{k:,} clusters of {len(cloud):,} points would take too long. "
                "Compare on a smaller region."
            )
        few = slice(None, None, max(1, len(cloud) // max(2 * k, _SEEDING_DISTANCES // k)))
        centres, _ = kmeans_plusplus(
            cloud.points[few], k, sample_weight=cloud.weights[few], random_state=0
        )
        steps = int(np.clip(_DISTANCES_A_CALL // (len(cloud) * k), 1, _MOST_STEPS))
        for done in range(0, _MOST_STEPS, steps):  # in pieces, so that Cancel is heard
            report(done / _MOST_STEPS)
            model = Lloyd(k, init=centres, n_init=1, max_iter=steps)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.fit(cloud.points, sample_weight=cloud.weights)
            if np.allclose(model.cluster_centers_, centres, 0, 1e-4 * cloud.points.std()):
                break
            centres = model.cluster_centers_
        return Fit(labels=cloud.labels(model.labels_), method=self)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison:
    """The answer of `compare`."""

    table: pd.DataFrame
    """A row for each method. One that refused the data has only its `error`."""
    agreement: pd.DataFrame
    """How far each two methods agree: by F1 for objects, else by ARI."""
    results: dict[str, Result]
    truth: np.ndarray | None
    offset: tuple[int, ...]
    """For an image, where the results start along each axis of its labels."""
    notes: tuple[str, ...]
    _paint: Painter = field(repr=False)

    @property
    def summary(self) -> str:
        score = next((name for name in ("F1", "ARI") if name in self.table), None)
        lead = f"Compared {', '.join(self.results)}."
        if pairs := list(combinations(self.results, 2)):
            closest = max(pairs, key=lambda pair: self.agreement.loc[pair])
            measure = f"{self.agreement.attrs['measure']} {self.agreement.loc[closest]:.2f}"
            lead = f"{' and '.join(closest)} agree best ({measure})."
        if score and self.table[score].notna().any():
            best = self.table.loc[self.table[score].idxmax()]
            name = best["method"] + ", told their number," * (best["method"] == KMeans.title)
            lead = f"{name} comes closest to the true labels ({score} {best[score]:.2f})."
        return " ".join([lead, *self.notes])

    @property
    def panels(self) -> int:
        return len(self.results) + (self.truth is not None) + 1

    def figure(self, theme: Theme | None = None, figure: Figure | None = None) -> Figure:
        """The results side by side, in a new figure or in the given one."""
        theme, count = theme or Theme(), self.panels
        columns = 3 if count in (3, 5, 6, 9) else 4
        figure, plots = panels(theme, figure, count, columns, _INCHES, aligned=False)
        labelled = [] if self.truth is None else [("True labels\n", self.truth)]
        for _, row in self.table.iterrows():
            if result := self.results.get(row["method"]):
                labelled.append((_describe_row(row, result), result.labels))
        for axes, (title, labels) in zip(plots, labelled, strict=False):
            self._paint(axes, theme, labels)
            theme.style(axes, title)
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set_visible(False)
        _draw_agreement(plots[-1], theme, self.agreement)
        return figure

    def save(self, folder: FilePath, name: str, *, overwrite: bool = False) -> list[Path]:
        """Write NAME_comparison.png, NAME_comparison.csv and NAME_agreement.csv."""
        tables = {"comparison": self.table, "agreement": self.agreement.reset_index()}
        return save_report(self, tables, folder, name, overwrite)

    def __repr__(self) -> str:
        return f"<Comparison: {self.summary}>"


@reads_arguments
def compare(
    data: Any,
    methods: Iterable[Method | str] | None = None,
    *,
    truth: Any = None,
    baseline: bool = True,
    frame: int = 0,
    progress: ProgressCallback | None = None,
    **keywords: Any,
) -> Comparison:
    """Run several methods on one image or table, and score them.

    Parameters
    ----------
    data, frame, progress, **keywords
        As for `resolution_report`.
    methods
        Methods or their names; by default the main four.
    truth
        The true labels: an image or its path, a value for each row, or the name of a column.
        Noise is 0, a negative number or an empty cell.
    baseline
        Add k-means, with the true number of clusters, or else the median of the others'.

    Returns
    -------
    Comparison
        Its `table`, `agreement`, `results` and `figure()`.

    Examples
    --------
    >>> compared = nd.compare("sample_images/rings.csv", ["dbscan", "hdbscan"], truth="truth")
    >>> compared.table["method"].tolist()
    ['DBSCAN', 'HDBSCAN', 'k-means']
    """
    titled = _title_methods(methods)
    with reporting(progress):
        with stage("Preparing", 0, 0.05):
            if find_task(data, keywords) is CLUSTER:
                trial = point_trial(data, truth, keywords)
            else:
                trial = image_trial(data, truth, frame, keywords)
        answers: dict[str, Result | InputError] = {}
        width = 0.8 / (len(titled) + baseline)
        for title, method in (titled | ({KMeans.title: KMeans()} if baseline else {})).items():
            start = 0.05 + width * len(answers)
            with stage(title, start, start + width):
                given = method if title in titled else _baseline(trial, answers)
                answers[title] = _attempt(trial, given)
        results = {title: a for title, a in answers.items() if isinstance(a, Result)}
        if not results.keys() & titled.keys():
            raise InputError(str(next(iter(answers.values()))))
        with stage("Scoring", 0.85, 1):
            table = pd.DataFrame([_row(title, answer, trial) for title, answer in answers.items()])
            agreement = _agreement(results, trial)
    notes = [f"{title}: {answer}" for title, answer in answers.items() if title not in results]
    table = table[sorted(table, key=("parameters", "error").__contains__)]
    return Comparison(
        table=table.astype({"clusters": "Int64"}),
        agreement=agreement,
        results=results,
        truth=trial.truth,
        offset=trial.offset,
        notes=(*notes, *trial.notes),
        _paint=trial.paint,
    )


def _title_methods(methods: Iterable[Method | str] | None) -> dict[str, Method]:
    """Each method by its title, with a number where it comes more than once."""
    if methods is None:
        methods = [kind() for kind in MAIN_METHODS]
    listed = [methods] if isinstance(methods, str | Method) else list(methods)
    chosen = [method for method in map(as_method, listed) if method]
    if not chosen:
        raise InputError("Give one or more methods to compare, such as [nd.DBSCAN(), 'hdbscan'].")
    totals, seen, titled = Counter(m.title for m in chosen), Counter[str](), {}
    for method in chosen:
        seen[method.title] += 1
        titled[method.title + f" {seen[method.title]}" * (totals[method.title] > 1)] = method
    return titled


def _baseline(trial: Trial, answers: dict[str, Result | InputError]) -> KMeans:
    found = [a.n_clusters for a in answers.values() if isinstance(a, Result) and a.n_clusters]
    known = 0 if trial.truth is None else trial.truth.max(initial=0)
    return KMeans(n_clusters=int(known or np.median(found or [1])))


def _attempt(trial: Trial, method: Method) -> Result | InputError:
    # A first, small run loads the method's kernels, so that the time is that of the work alone.
    with suppress(InputError), stage(method.title, 0, 0.05):
        trial.run(method.replace(n_clusters=2) if method.given_n_clusters else method, True)
    try:
        with stage(method.title, 0.05, 1):
            return trial.run(method, False)
    except InputError as error:
        return error


def _row(title: str, answer: Result | InputError, trial: Trial) -> dict[str, Any]:
    if isinstance(answer, InputError):
        empty = dict.fromkeys(("clusters", "noise_share", "seconds"), np.nan)
        return {"method": title, **empty, "parameters": "", "error": str(answer)}
    row = {
        "method": title,
        "clusters": answer.n_clusters,
        "noise_share": answer.noise_share,
        "seconds": answer.seconds,
    }
    if trial.truth is not None:
        objects = has_objects(answer.settings)
        row |= scores(trial.pick_scored(trial.truth), trial.pick_scored(answer.labels), objects)
    asked = answer.settings.resolved.get("n_clusters")
    words = filter(None, [answer.chosen, asked and f"n_clusters {asked}"])
    return row | {"parameters": ", ".join(words), "error": ""}


def _agreement(results: dict[str, Result], trial: Trial) -> pd.DataFrame:
    """By F1 for objects, since the background that all methods share would make any ARI near 1."""
    labels = {title: trial.pick_scored(result.labels) for title, result in results.items()}
    objects = all(has_objects(result.settings) for result in results.values())
    size = len(next(iter(labels.values())))
    if size > _MOST_COMPARED and not objects:
        few = np.random.default_rng(0).integers(size, size=_MOST_COMPARED)
        labels = {title: values[few] for title, values in labels.items()}
    table = pd.DataFrame(1.0, pd.Index(list(labels), name="method"), list(labels))
    for first, second in combinations(labels, 2):
        score = (object_f1 if objects else rand_index)(labels[first], labels[second])
        table.loc[first, second] = table.loc[second, first] = score
    table.attrs["measure"] = "F1" if objects else "ARI"
    return table


def _describe_row(row: pd.Series, result: Result) -> str:
    """A row of the comparison's table in two lines."""
    score = next((f", {n} {row[n]:z.2f}" for n in ("F1", "ARI") if n in row), "")
    found = format_count(int(row["clusters"]), result.noun)
    rest = "background" if has_objects(result.settings) else "noise"
    took = f"{row['seconds']:.2f} s"
    return f"{row['method']}{score}, {took}\n{found}, {row['noise_share']:.0%} {rest}"


def _draw_agreement(axes: Axes, theme: Theme, agreement: pd.DataFrame) -> None:
    theme.style(axes, f"Agreement ({agreement.attrs['measure']})")
    scores, places = agreement.to_numpy(), range(len(agreement))
    axes.imshow(scores, cmap="viridis", vmin=0, vmax=1)
    size = FONT_SIZE - (1 if len(scores) < 7 else 3)
    for (row, column), score in np.ndenumerate(scores):
        ink = "black" if score > 0.6 else "white"
        axes.text(column, row, f"{score:z.2f}", ha="center", va="center", color=ink, fontsize=size)
    axes.set_xticks(places, agreement.columns, rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(places, agreement.index)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def point_trial(
    data: ImageLike | PointsLike, truth: LabelsLike | str, keywords: dict[str, Any]
) -> Trial:
    read = {name: keywords.pop(name, None) for name in READ_WITH}
    points = as_point_table(data, **read)
    if not len(points):
        raise InputError("There are no points to compare methods on.")
    keywords = {"chance_test": False} | keywords
    if truth is not None:
        truth = _number(points.column(truth) if isinstance(truth, str) else truth)
        if truth.shape != (len(points),):
            raise InputError(
                f"truth needs a label for each of the {len(points):,} points, "
                f"but has the shape {truth.shape}."
            )

    def run(method: Method, small: bool) -> Result:
        return cluster(points.take(slice(_WARM_UP_ROWS)) if small else points, method, **keywords)

    def paint(axes: Axes, theme: Theme, labels: np.ndarray) -> None:
        draw_points(axes, theme, points, labels, "", _PANEL_INK)

    return Trial(run, truth, None, paint)


def image_trial(image: Any, truth: Any, frame: int, keywords: dict[str, Any]) -> Trial:
    part = image_part(image, None, frame, _MOST_PIXELS, **keywords)
    image, whole = part.image, part.whole
    options = {k: v for k, v in keywords.items() if k not in (*IMAGE_KEYWORDS, "mask")}
    if truth is not None:
        truth = part.cut(whole.lay(read_labels(truth), "true labels"))
        truth = _number(truth if part.mask is None else np.where(part.mask, truth, 0))
    middle = middle_window(image.shape_zyx, [_WARM_UP_SIDE] * 3)

    def run(method: Method, small: bool) -> Result:
        if small:
            return segment(image.cut(0, middle), method, settings=part.settings)
        return segment(image, method, mask=part.mask, **options)

    def paint(axes: Axes, theme: Theme, labels: np.ndarray) -> None:
        view = choose_view(image, truth)
        axes.imshow(draw_outlines(image, labels, view, _PANEL_PIXELS, _PANEL_INK))

    return Trial(run, truth, part.mask, paint, part.offset, part.notes)


def _number(truth: Any) -> np.ndarray:
    """Labels of any type as numbers from 1, with 0 for noise."""
    values = pd.Series(np.asarray(truth).ravel())
    if values.dtype.kind in "biuf":
        values = values.where(values > 0)
    numbers = pd.factorize(values.mask(values == ""), sort=values.dtype.kind in "iuf")[0] + 1
    return numbers.astype(np.int32).reshape(np.shape(truth))
