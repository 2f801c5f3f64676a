"""One table of the clusters of many files."""

import itertools
import json
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from napari_density.io.outputs import read_receipt, receipt_path, require_writable, stamp
from napari_density.io.tables import write_csv
from napari_density.model.errors import InputError
from napari_density.model.progress import report, stage
from napari_density.model.whole_files import written_whole


class Part(NamedTuple):
    file: str
    table: Path
    origin: str


def write_combined(parts: list[Part], folder: Path, overwrite: bool) -> Path:
    """Write combined.csv, or combined_2.csv and so on if that would lose rows or edits."""
    origins = [f"{part.file} {part.origin}" for part in parts]
    names = (f"combined{f'_{n}' * (n > 1)}.csv" for n in itertools.count(1))
    path = next(p for name in names if _may_replace(p := folder / name, origins) or overwrite)
    stamps = [stamp(part.table) for part in parts]
    receipt = {"origins": origins, "tables": stamps, "stamp": path.exists() and stamp(path)}
    if read_receipt(folder, path.name) == receipt:
        return path
    require_writable(folder)
    tables = []
    for done, part in enumerate(parts):
        report(done / len(parts) / 2)
        tables.append(_as_text(part))
    with stage("Writing the combined table", 0.5, 1), written_whole(path, overwrite=True) as draft:
        write_csv(pd.concat(tables, ignore_index=True), draft)
        # The receipt comes first, and also vouches for the table that is about to be replaced.
        stamps_now = {"stamp": stamp(draft), "before": receipt["stamp"]}
        _write_receipt(path, receipt | stamps_now)
    _write_receipt(path, receipt | {"stamp": stamp(path)})
    return path


def _write_receipt(path: Path, receipt: dict[str, object]) -> None:
    with written_whole(receipt_path(path.parent, path.name), overwrite=True) as draft:
        draft.write_text(json.dumps(receipt))


def _may_replace(path: Path, origins: list[str]) -> bool:
    if not path.exists():
        return True
    receipt = read_receipt(path.parent, path.name)
    unedited = stamp(path) in (receipt.get("stamp"), receipt.get("before"))
    return unedited and {*receipt["origins"]} <= {*origins}


def _as_text(part: Part) -> pd.DataFrame:
    """Cells stay as they were written, so no number is rounded twice."""
    try:
        table = pd.read_csv(part.table, dtype=str, keep_default_na=False)
        if "label" not in table:
            raise ValueError("it has no label column")
        table.insert(0, "file", part.file)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot add {part.table} to the combined table ({error}). If it was edited, move it "
            "away and run again."
        ) from error
    return table
