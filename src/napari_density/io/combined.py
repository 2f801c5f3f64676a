"""One table of the clusters of many files."""

import itertools
import json
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from napari_density.io.outputs import read_receipt, receipt_path
from napari_density.io.sources import content_digest
from napari_density.io.tables import write_csv
from napari_density.model.errors import InputError
from napari_density.model.progress import report, stage
from napari_density.model.whole_files import written_whole

COMBINED = "combined.csv"


class Part(NamedTuple):
    file: str
    table: Path
    origin: str


def write_combined(parts: list[Part], folder: Path, overwrite: bool) -> Path:
    """Write combined.csv, or combined_2.csv and so on if that would lose rows or edits."""
    origins = [f"{part.file} {part.origin}" for part in parts]
    numbered = (COMBINED.replace(".", f"_{number}.") for number in itertools.count(2))
    paths = (folder / name for name in itertools.chain([COMBINED], numbered))
    path = next(path for path in paths if overwrite or _may_replace(path, origins))
    tables = []
    for done, part in enumerate(parts):
        report(done / len(parts) / 2)
        tables.append(_as_text(part))
    with stage("Writing the combined table", 0.5, 1), written_whole(path, overwrite=True) as draft:
        write_csv(pd.concat(tables, ignore_index=True), draft)
        # The receipt comes first, so it vouches for the table that is about to go as well.
        digests = [content_digest(table) for table in (draft, path) if table.exists()]
        with written_whole(receipt_path(folder, path.name), overwrite=True) as receipt:
            receipt.write_text(json.dumps({"origins": origins, "digests": digests}))
    return path


def _may_replace(path: Path, origins: list[str]) -> bool:
    if not path.exists():
        return True
    receipt = read_receipt(path.parent, path.name)
    unedited = content_digest(path) in receipt.get("digests", ())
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
