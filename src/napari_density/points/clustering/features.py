"""Clustering the rows of any table by its columns: read, scale, cluster, sum up."""

import time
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
from napari_density.model.settings import Sampling, Settings
from napari_density.model.whole_files import FilePath
from napari_density.points.files.columns import name_all_columns
from napari_density.points.files.formats import read_raw
from napari_density.points.files.streaming import convert_to_numbers
from napari_density.running.plan import describe_parameters, load_settings, make_plan

_DECILES_APART = 2.563  # standard deviations, in a normal distribution
_MOST_NAMES_SHOWN = 40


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
    method = CLASSES_BY_DEFAULT if method is None and settings is None else method
    plan = make_plan(FeatureOptions, None, method, options, settings)
    with reporting(progress):
        with stage("Reading the table", 0, 0.2):
            rows, verbatim = _read_rows(table)
            values = _read_numbers(rows, plan.options.columns)
            scaled = _scale_columns(values, plan.options.scaling)
        with stage("Clustering", 0.2, 1):
            points = scaled.to_numpy()
            method = classes_method(points) if plan.method == CLASSES_BY_DEFAULT else plan.method
            fit = method.fit(points)
    if fit.method.name != plan.method.name:
        plan = make_plan(FeatureOptions, None, method, options, settings)
    constant = [name for name in values if values[name].nunique() == 1 < len(values)]
    return FeatureResult(
        labels=fit.labels,
        table=_tabulate_medians(values, fit.labels),
        settings=plan.record(fit.method, plan.options, Sampling(rows=len(rows))),
        method=fit.method,
        noise_share=float(np.mean(fit.labels == 0)) if len(rows) else 0.0,
        invalid=int(values.isna().any(axis=1).sum()),
        chosen=", ".join(filter(None, [fit.method.title, describe_parameters(fit.method, None)])),
        notes=tuple(f"{name} is the same in every row, so it played no part." for name in constant),
        seconds=time.perf_counter() - began,
        rows=rows,
        verbatim=verbatim,
        values=values,
        scaled=scaled,
    )


def _read_rows(table: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table, and a text file's own spelling of its numbers."""
    if isinstance(table, PointTable):
        return table.to_frame(), table.verbatim
    if isinstance(table, pd.DataFrame):
        return name_all_columns(table), pd.DataFrame()
    if isinstance(table, str | PathLike):
        raw = read_raw(Path(table))
        return raw.rows, raw.verbatim
    raise InputError(
        "columns needs a table with named columns: a pandas DataFrame, or the path of a file."
    )


def _read_numbers(rows: pd.DataFrame, columns: tuple[str, ...]) -> pd.DataFrame:
    """The columns as floats, with NaN for whatever is missing or infinite."""
    listing = ", ".join(rows.columns[:_MOST_NAMES_SHOWN])
    if not columns:
        raise InputError(f"Name the columns to cluster by (columns=[...]), from: {listing}.")
    if lacking := [name for name in columns if name not in rows]:
        raise InputError(f"The table has no column {lacking[0]!r}. It has: {listing}.")
    values = pd.DataFrame({name: convert_to_numbers(rows[name]) for name in columns})
    values = values.where(np.isfinite(values))
    if len(rows) and (empty := [name for name in columns if values[name].isna().all()]):
        raise InputError(f"Column {empty[0]!r} holds no number. Leave it out.")
    return values


def _scale_columns(values: pd.DataFrame, scaling: str) -> pd.DataFrame:
    """Only whole rows set the scale, so that a row which cannot be used changes no other."""
    whole = values.dropna()
    if scaling == "none" or whole.empty:
        return values
    centre, spread = whole.mean(), whole.std(ddof=0)
    if scaling == "robust":
        # The quartiles would both lie in the largest class, and blow its scatter up to full size.
        deciles = (whole.quantile(0.9) - whole.quantile(0.1)) / _DECILES_APART
        # A column in which most rows agree, such as a count of foci, has no spread in its middle.
        centre, spread = whole.median(), deciles.where(deciles > 0, spread)
    return (values - centre) / spread.where(whole.nunique() > 1, 1.0)


def _tabulate_medians(values: pd.DataFrame, labels: np.ndarray) -> pd.DataFrame:
    clusters = values[labels > 0].groupby(labels[labels > 0])
    medians = clusters.median().add_prefix("median_")
    sizes = {"label": medians.index.astype(np.int64), "count": clusters.size().to_numpy()}
    return pd.concat([pd.DataFrame(sizes), medians.reset_index(drop=True)], axis=1)
