"""The files that sum up a whole folder, such as the table of all its clusters."""

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from napari_density.io.csv_files import write_csv
from napari_density.io.outputs import (
    content_digest,
    drafting_in,
    publish,
    read_receipt,
    receipt_path,
)
from napari_density.io.results import COMBINED, COMBINED_REGIONS, REPORT, SUMMARY
from napari_density.model.errors import InputError
from napari_density.model.progress import report
from napari_density.model.whole_files import find_input

_NAMES = COMBINED, COMBINED_REGIONS, REPORT, SUMMARY


class TablePart(NamedTuple):
    """One input's table, and the columns that say which input it is."""

    path: Path
    columns: Mapping[str, str]


def joined(parts: Sequence[TablePart], as_text: bool = True) -> pd.DataFrame:
    """The tables, one below the other. `as_text` keeps each cell as it was written."""
    reading: dict[str, Any] = {"dtype": str, "keep_default_na": False} if as_text else {}
    tables = []
    for done, part in enumerate(parts):
        report(done / len(parts))
        try:
            table = pd.read_csv(part.path, **reading)
            if "file" in table or not {"label", "region", "clusters"} & set(table):
                raise ValueError("its columns have changed")
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot add {part.path} to the combined table ({error}). If it was edited, move "
                "it away and run again."
            ) from error
        tables.append(table)
    names = pd.DataFrame([part.columns for part in parts], dtype=object)
    names = names.loc[names.index.repeat([len(table) for table in tables])]
    if not as_text:  # the columns of an empty table have no type, and would spoil the others'
        tables = [table for table in tables if len(table)] or tables
    return side_by_side(names.reset_index(drop=True), pd.concat(tables, ignore_index=True))


def side_by_side(names: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    """A column of `names` gets "name_" in front if `values` has a column of that name too."""
    apart = names.rename(columns={name: f"name_{name}" for name in names if name in values})
    return pd.concat([apart, values], axis=1)


def write_overviews(
    contents: Mapping[str, pd.DataFrame | str],
    folder: Path,
    record: Mapping[str, Any],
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
        receipt = read_receipt(path.parent, path.name)
        unedited = content_digest(path) in receipt.get("digests", ())
        return unedited and {*receipt["origins"]} <= {*covered} and not find_input(path)

    tails = itertools.chain(["."], (f"_{number}." for number in itertools.count(2)))
    sets = ({name: folder / name.replace(".", tail) for name in _NAMES} for tail in tails)
    paths = next(
        paths
        for paths in sets
        if all(is_free(n, path) for n, path in paths.items() if n in contents or _is_ours(path))
    )
    with drafting_in(folder, COMBINED) as draft:
        receipts: dict[Path, Path | None] = {}
        files: dict[Path, Path | None] = {path: None for path in paths.values() if _is_ours(path)}
        for name, content in contents.items():
            path, made, receipt = paths[name], draft.folder / name, draft.folder / f".{name}"
            if isinstance(content, str):
                made.write_text(content, encoding="utf-8", errors="backslashreplace")
            else:
                write_csv(content, made)
            receipt.write_text(json.dumps({**record, "digests": [content_digest(made)]}))
            receipts[receipt_path(folder, path.name)], files[path] = receipt, made
        publish(draft, receipts | files, COMBINED)
    return {name: paths[name] for name in contents}


def _is_ours(path: Path) -> bool:
    return receipt_path(path.parent, path.name).exists()
