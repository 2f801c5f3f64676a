"""Clustering the rows of any table by its columns: read, scale, project, cluster, sum up."""

import time
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_density.methods.base import Method
from napari_density.methods.partition import CLASSES_BY_DEFAULT, classes_method
from napari_density.model.errors import InputError
from napari_density.model.point_options import FeatureOptions
from napari_density.model.point_result import FeatureResult
from napari_density.model.point_table import PointTable
from napari_density.model.progress import ProgressCallback, reporting, stage
from napari_density.model.results import format_count
from napari_density.model.settings import Sampling, Settings
from napari_density.model.whole_files import FilePath
from napari_density.neighbours.threads import map_threads
from napari_density.points.files.columns import name_all_columns
from napari_density.points.files.formats import read_raw
from napari_density.points.files.streaming import convert_to_numbers
from napari_density.points.members import group_members
from napari_density.points.sampling import project
from napari_density.running.plan import describe_parameters, load_settings, make_plan

_DECILES_APART = 2.563  # standard deviations, in a normal distribution
_MOST_NAMES_SHOWN = 40
_SKEWED, _COFACTOR = 1.0, 0.2  # a column's skewness, and the share of its typical value
_LINEAR_STEPS = 5  # of a count, so that 0 and 1 do not become classes
_COMPONENTS = 50


def is_wide(points: object, arguments: dict[str, Any]) -> bool:
    """Whether these are far too many coordinates for positions, and nothing says that they are."""
    others = (value for name, value in arguments.items() if name != "settings")
    is_bare = all(value is None or value is False for value in others)
    return is_bare and _is_array(points) and np.shape(points)[-1] > _COMPONENTS


def _is_array(table: object) -> bool:
    if isinstance(table, pd.DataFrame):
        return table.columns.inferred_type == "integer"
    return isinstance(table, np.ndarray) and table.ndim == 2


def asks_for_columns(options: dict[str, Any], settings: Settings | FilePath | None) -> bool:
    """Whether a call of `cluster` is about measurements, by its options or its saved settings."""
    if any(options.get(name) is not None for name in FeatureOptions.model_fields):
        return True
    return settings is not None and "columns" in load_settings(settings).requested


def cluster_columns(
    table: Any,
    method: Method | str | None = None,
    *,
    settings: Settings | FilePath | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> FeatureResult:
    """What `cluster` does when it is given `columns`. `options` are those of `FeatureOptions`."""
    began = time.perf_counter()
    for name, value in options.items():
        if name not in FeatureOptions.model_fields and value is not None and value is not False:
            raise InputError(
                f"{name} is about positions, so it does not go with columns. Unset it."
            )
    options = {name: options.get(name) for name in FeatureOptions.model_fields}
    if is_whole := _is_array(table) and not options["columns"]:  # its columns have one unit
        options["scaling"] = options["scaling"] or (None if settings else "none")
    method = CLASSES_BY_DEFAULT if method is None and settings is None else method
    plan = make_plan(FeatureOptions, None, method, options, settings)
    with reporting(progress):
        with stage("Reading the table", 0, 0.2):
            rows, verbatim = _read_rows(table)
            names = tuple(rows) if is_whole else plan.options.columns
            values = _read_numbers(rows, names)
            is_usable = values.notna().all(axis=1).to_numpy()
            scaled, notes = _scale_columns(values, is_usable, plan.options.scaling)
            used = plan.options.filled(components=0 if _has_length(plan.method) else _COMPONENTS)
            points = scaled.to_numpy()
            if used.components and used.components < len(names):
                points = project(points, used.components)
                onto = format_count(used.components, "principal component")
                notes.append(f"The {len(names):,} columns were projected on {onto}.")
        with stage("Clustering", 0.2, 1):
            method = classes_method(points) if plan.method == CLASSES_BY_DEFAULT else plan.method
            fit = method.fit(points)
    if fit.method.name != plan.method.name:
        plan = make_plan(FeatureOptions, None, method, options, settings)
    return FeatureResult(
        labels=fit.labels,
        table=_tabulate_medians(values, fit.labels),
        settings=plan.record(fit.method, used, Sampling(rows=len(rows))),
        method=fit.method,
        noise_share=float(np.mean(fit.labels == 0)) if len(rows) else 0.0,
        invalid=int(np.count_nonzero(~is_usable)),
        chosen=", ".join(filter(None, [fit.method.title, describe_parameters(fit.method, None)])),
        notes=tuple(notes),
        seconds=time.perf_counter() - began,
        rows=rows,
        verbatim=verbatim,
        values=values,
        scaled=scaled,
        components=pd.DataFrame(project(points, 2), columns=["PC 1", "PC 2"]),
    )


def _has_length(method: Method) -> bool:
    return any(getattr(method, d.name) for d in method.declarations() if d.quantity == "length")


def _read_rows(table: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table, and a text file's own spelling of its numbers."""
    if isinstance(table, PointTable):
        return table.to_frame(), table.verbatim
    if isinstance(table, pd.DataFrame) or _is_array(table):
        return name_all_columns(pd.DataFrame(table, copy=False)), pd.DataFrame()
    if isinstance(table, str | PathLike):
        raw = read_raw(Path(table))
        return raw.rows, raw.verbatim
    raise InputError(
        "columns needs a table: a pandas DataFrame, a 2-D array, or the path of a file."
    )


def _read_numbers(rows: pd.DataFrame, columns: tuple[str, ...]) -> pd.DataFrame:
    """The columns as floats, with NaN for whatever is missing or infinite."""
    listing = ", ".join(rows.columns[:_MOST_NAMES_SHOWN])
    if not columns:
        raise InputError(f"Name the columns to cluster by (columns=[...]), from: {listing}.")
    if lacking := [name for name in columns if name not in rows]:
        raise InputError(f"The table has no column {lacking[0]!r}. It has: {listing}.")
    table = rows[list(columns)]
    read = {name: convert_to_numbers(table[name]) for name in table.select_dtypes(exclude="number")}
    numbers = table.assign(**read).to_numpy(float, copy=True, na_value=np.nan)
    numbers[np.isinf(numbers)] = np.nan
    if len(rows) and (is_empty := np.isnan(numbers).all(axis=0)).any():
        raise InputError(f"Column {columns[is_empty.argmax()]!r} holds no number. Leave it out.")
    return pd.DataFrame(numbers, columns=columns, copy=False)


def _scale_columns(
    values: pd.DataFrame, is_usable: np.ndarray, scaling: str
) -> tuple[pd.DataFrame, list[str]]:
    """Also gives notes. Only whole rows set the scale, so that the others change nothing."""
    if not is_usable.any():
        return values, []
    constant = values.columns[(values.min() == values.max()) & (len(values) > 1)]
    notes = _say(constant, "the same in every row, and played no part")
    if scaling == "none":
        return values, notes
    scale = partial(_scale_column, is_usable=is_usable, scaling=scaling)
    columns, is_skewed = zip(*map_threads(scale, values.to_numpy().T), strict=True)
    notes += _say(values.columns[list(is_skewed)], "skewed, and got an arcsinh scale")
    return pd.DataFrame(np.array(columns).T, columns=values.columns, copy=False), notes


def _scale_column(
    values: np.ndarray, is_usable: np.ndarray, scaling: str
) -> tuple[np.ndarray, bool]:
    """The scaled values, and whether they went through arcsinh."""
    whole = np.sort(values[is_usable])
    centre, spread, is_skewed = whole.mean(), whole.std(), False
    if whole[0] == whole[-1]:
        return values - whole[0], False
    if scaling == "standard":
        return (values - centre) / spread, False
    if scaling == "arcsinh":
        offsets = (whole - centre) / spread
        is_skewed = whole[0] >= 0 and (offsets * offsets) @ offsets > _SKEWED * len(whole)
        whole = np.unique(whole)  # or the zeros of a rare marker would blow up its few values
    if is_skewed:
        cofactor = max(_COFACTOR * np.median(whole), _LINEAR_STEPS * (whole[1] - whole[0]))
        values, whole = np.arcsinh(values / cofactor), np.arcsinh(whole / cofactor)
    # The quartiles would both lie in the largest class, and blow its scatter up to full size.
    low, centre, high = np.quantile(whole, [0.0 if is_skewed else 0.1, 0.5, 0.9])
    # A column in which most rows agree, such as a count of foci, has no spread in its middle.
    return (values - centre) / ((high - low) / _DECILES_APART or spread), is_skewed


def _say(names: pd.Index, what: str) -> list[str]:
    """The note that these columns are so, if there are any."""
    listed = ", ".join(names) if len(names) <= 3 else f"{len(names):,} columns"
    return [f"{listed} {'is' if len(names) == 1 else 'are'} {what}."] if len(names) else []


def _tabulate_medians(values: pd.DataFrame, labels: np.ndarray) -> pd.DataFrame:
    def find_medians(rows: np.ndarray) -> np.ndarray:
        ordered = np.sort(numbers[rows].T.copy())  # several times as fast as np.median
        return (ordered[:, (len(rows) - 1) // 2] + ordered[:, len(rows) // 2]) / 2

    members, numbers = group_members(labels), values.to_numpy()
    medians = map_threads(find_medians, np.split(members.rows, members.starts[1:])[:-1])
    sizes = pd.DataFrame({"label": np.arange(len(medians)) + 1, "count": members.counts})
    return sizes.join(pd.DataFrame(medians, columns=values.columns).add_prefix("median_"))
