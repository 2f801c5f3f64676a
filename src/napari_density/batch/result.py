"""What became of each file of a folder run, and the tables that sum up the run as a whole."""

import csv
import itertools
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from napari_density.batch.page import FileEntry, flags_of
from napari_density.io import outputs
from napari_density.io.csv_files import write_csv
from napari_density.io.results import COMBINED, COMBINED_REGIONS, REPORT, SUMMARY, TABLE
from napari_density.model.errors import InputError
from napari_density.model.image_result import CORRECTED
from napari_density.model.progress import report
from napari_density.model.results import format_count
from napari_density.model.settings import package_version
from napari_density.model.whole_files import find_input, publish

_NAMES = COMBINED, COMBINED_REGIONS, REPORT, SUMMARY

Status = Literal["done", "skipped", "failed", "ignored"]
_STATUS_WORDS = {
    "done": "done",
    "skipped": "finished earlier",
    "ignored": "ignored by the pattern",
    "failed": "failed",
}
_MOST_NAMED = 5
_PARSING = arrow_csv.ParseOptions(newlines_in_values=True)


@dataclass(frozen=True)
class Outcome:
    """What became of one input: a file, a scene of one, or the files of an image's channels."""

    path: Path
    name: str
    """The input as the tables name it."""
    status: Status
    message: str
    """The result's summary, or what went wrong."""
    files: tuple[Path, ...] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    """Its scene, and the parts of its name that the pattern picks out."""
    record: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """What was kept with its results: their origin, version, and part in the folder's summary."""

    @property
    def error(self) -> str:
        """Why it has no results, if it has none."""
        return "" if self.files else self.message

    @property
    def report_entry(self) -> FileEntry:
        error = self.error if self.status == "failed" else ""
        return FileEntry(self.name, self.record.get("report"), error, self.columns)

    def file(self, ending: str) -> Path | None:
        return next((path for path in self.files if path.name.endswith(f"_{ending}")), None)


@dataclass(frozen=True, eq=False, repr=False)
class BatchResult:
    """The answer of `segment_files`, `measure_files` and `cluster_files`.

    Attributes
    ----------
    table
        The objects or clusters of all inputs, with the input's name in `file`.
    summary_table
        A row for every input, even an empty or a failed one.
    outcomes, failed
        The `name`, `status`, `message` and `files` of every input, and of those that failed.
    combined, summary_file, report
        The paths of combined.csv, summary.csv and report.html, or None, as for a single file.
    summary
        The run in a sentence or two.

    Examples
    --------
    >>> batch = nd.segment_files(["sample_images/nuclei_2d.tif", "missing.tif"], "results")
    >>> batch.summary
    '2 files: 1 done, 1 failed (missing.tif).'
    >>> batch.table["file"].unique().tolist(), batch.report.name
    (['nuclei_2d.tif'], 'report.html')
    """

    outcomes: list[Outcome]
    overviews: Mapping[str, Path]
    """Where summary.csv and the like were written, by those names. A single file has none."""

    @property
    def combined(self) -> Path | None:
        return self.overviews.get(COMBINED)

    @property
    def summary_file(self) -> Path | None:
        return self.overviews.get(SUMMARY)

    @property
    def report(self) -> Path | None:
        return self.overviews.get(REPORT)

    @property
    def failed(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.status == "failed"]

    @cached_property
    def table(self) -> pd.DataFrame:
        table = join_tables(self.outcomes, TABLE, as_text=False)
        return pd.DataFrame(columns=["file", "label"]) if table is None else table

    @cached_property
    def summary_table(self) -> pd.DataFrame:
        outcomes = self.outcomes
        names = pd.DataFrame([{"file": each.name, **each.columns} for each in outcomes])
        values = pd.DataFrame(
            [{"count": None, **each.record.get("row", {})} for each in outcomes], dtype=object
        )
        flags = flags_of([each.report_entry for each in outcomes])
        values = values.convert_dtypes().assign(
            flags=["; ".join(own) for own in flags],
            version=[each.record.get("version") for each in outcomes],
            error=[each.error for each in outcomes],
        )
        return _put_side_by_side(names, values)

    @property
    def summary(self) -> str:
        counts = Counter[str](outcome.status for outcome in self.outcomes)
        parts = ", ".join(f"{counts[s]:,} {word}" for s, word in _STATUS_WORDS.items() if counts[s])
        names = [outcome.name for outcome in self.failed]
        named = ", ".join(names[:_MOST_NAMED] + ["and more"] * (len(names) > _MOST_NAMED))
        text = f"{format_count(len(self.outcomes), 'file')}: {parts}{f' ({named})' * bool(names)}."
        versions = {outcome.record["version"] for outcome in self.outcomes if outcome.files}
        if others := sorted(versions - {package_version()}):
            text += (
                f" Some results are from napari-density {', '.join(others)}, and this is "
                f"{package_version()}. Overwrite them to have all from one version."
            )
        return text

    def __repr__(self) -> str:
        return f"<BatchResult: {self.summary}>"


def join_tables(outcomes: Iterable[Outcome], ending: str, as_text: bool) -> pd.DataFrame | None:
    """One kind of table from each input that has it, one below the other; None if none has.

    `as_text` keeps each cell as it was written.
    """
    parts = [(each, path) for each in outcomes if (path := each.file(ending))]
    if not parts:
        return None
    tables = []
    for done, (_, path) in enumerate(parts):
        report(done / len(parts))
        try:
            text = path.read_bytes()
            header = next(csv.reader(TextIOWrapper(BytesIO(text), "utf-8-sig")), [])
            if "file" in header or not {"label", "region", "clusters"} & set(header):
                raise ValueError("its columns have changed")
            named = dict.fromkeys(filter(None, header), pa.string())  # Excel may add empty ones
            types = arrow_csv.ConvertOptions(column_types=named, include_columns=list(named))
            whole = arrow_csv.ReadOptions(use_threads=False, block_size=len(text) + 1)
            tables.append(arrow_csv.read_csv(pa.py_buffer(text), whole, _PARSING, types))
        except (OSError, ValueError, csv.Error) as error:
            raise InputError(
                f"Cannot add {path} to the combined table ({error}). If it was edited, move it "
                "away and run again."
            ) from error
    names = pd.DataFrame([{"file": each.name, **each.columns} for each, _ in parts], dtype=object)
    names = names.loc[names.index.repeat([len(table) for table in tables])]
    joined = pa.concat_tables(tables, promote_options="default").combine_chunks()
    if as_text:
        values = joined.to_pandas(types_mapper=pd.ArrowDtype)
    else:  # the types are those of all rows together
        arrow_csv.write_csv(joined, file := BytesIO())
        values = pd.read_csv(BytesIO(file.getvalue()))
    return _put_side_by_side(names.reset_index(drop=True), values)


def _put_side_by_side(names: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    """A column of `names` gets "name_" in front if `values` has a column of that name too."""
    if CORRECTED in values:  # the others were not
        values = values.assign(**{CORRECTED: values[CORRECTED].notna()})
    apart = names.rename(columns={name: f"name_{name}" for name in names if name in values})
    return pd.concat([apart, values], axis=1)


def write_overviews(
    contents: Mapping[str, pd.DataFrame | str],
    folder: Path,
    record: Mapping[str, object],
    covered: Iterable[str],
    overwrite: bool,
) -> dict[str, Path]:
    """Write combined.csv and the like together, with `record` in their receipts.

    They become combined_2.csv and so on where they would lose an input, edits, or the rows of other
    origins than those `covered`. `record["origins"]` names their own.
    """

    def is_free(name: str, path: Path) -> bool:
        if (overwrite and name in contents) or not path.exists():
            return not (find_input(path) or path.is_dir())
        receipt = outputs.read_receipt(path.parent, path.name)
        unedited = outputs.hash_content(path) in receipt.get("digests", ())
        return unedited and {*receipt["origins"]} <= {*covered} and not find_input(path)

    tails = itertools.chain(["."], (f"_{number}." for number in itertools.count(2)))
    sets = ({name: folder / name.replace(".", tail) for name in _NAMES} for tail in tails)
    paths = next(
        paths
        for paths in sets
        if all(is_free(n, path) for n, path in paths.items() if n in contents or _is_ours(path))
    )
    with outputs.drafting_in(folder, COMBINED) as draft:
        receipts: dict[Path, Path | None] = {}
        files: dict[Path, Path | None] = {path: None for path in paths.values() if _is_ours(path)}
        for name, content in contents.items():
            path, made, receipt = paths[name], draft / name, draft / f".{name}"
            if isinstance(content, str):
                made.write_text(content, encoding="utf-8", errors="backslashreplace")
            else:
                write_csv(content, made)
            digests = {"digests": [outputs.hash_content(made)]}
            receipt.write_text(json.dumps({**record, **digests}, default=str))
            receipts[outputs.receipt_path(folder, path.name)], files[path] = receipt, made
        publish(draft, receipts | files)
    return {name: paths[name] for name in contents}


def _is_ours(path: Path) -> bool:
    return outputs.receipt_path(path.parent, path.name).exists()
