"""What became of each file of a folder run, and of the run as a whole."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from napari_density.batch.combined import TablePart, joined, side_by_side
from napari_density.batch.entries import FileEntry, report_flags
from napari_density.io.results import COMBINED, REPORT, SUMMARY, TABLE
from napari_density.model.results import counted
from napari_density.model.settings import package_version

Status = Literal["done", "skipped", "failed", "ignored"]
_STATUS_WORDS = {
    "done": "done",
    "skipped": "finished earlier",
    "ignored": "ignored by the pattern",
    "failed": "failed",
}
_MOST_NAMED = 5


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
        The paths of combined.csv, summary.csv and report.html. A single file has none.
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
    """One for each input, in order."""
    overviews: Mapping[str, Path]
    """Where summary.csv and the like were written, by those names. A single file has none."""

    @property
    def combined(self) -> Path | None:
        """The combined table's file. There is none for a single file, or if all failed."""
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
        """The objects or clusters of all inputs, with the input's name in `file`."""
        parts = self.parts(TABLE)
        return joined(parts, as_text=False) if parts else pd.DataFrame(columns=["file", "label"])

    def parts(self, ending: str) -> list[TablePart]:
        """One kind of table, from each input that has it."""
        return [
            TablePart(path, {"file": each.name, **each.columns})
            for each in self.outcomes
            if (path := each.file(ending))
        ]

    @cached_property
    def summary_table(self) -> pd.DataFrame:
        """A row for every input, even an empty or a failed one, as in summary.csv."""
        outcomes = self.outcomes
        names = pd.DataFrame([{"file": each.name, **each.columns} for each in outcomes])
        values = pd.DataFrame(
            [{"count": None, **each.record.get("row", {})} for each in outcomes], dtype=object
        )
        values = values.convert_dtypes().assign(
            flags=report_flags([each.report_entry for each in outcomes]),
            version=[each.record.get("version") for each in outcomes],
            error=[each.error for each in outcomes],
        )
        return side_by_side(names, values)

    @property
    def summary(self) -> str:
        """The run in a sentence or two."""
        counts = Counter[str](outcome.status for outcome in self.outcomes)
        parts = ", ".join(f"{counts[s]:,} {word}" for s, word in _STATUS_WORDS.items() if counts[s])
        names = [outcome.name for outcome in self.failed]
        named = ", ".join(names[:_MOST_NAMED] + ["and more"] * (len(names) > _MOST_NAMED))
        text = f"{counted(len(self.outcomes), 'file')}: {parts}{f' ({named})' * bool(names)}."
        versions = {outcome.record["version"] for outcome in self.outcomes if outcome.files}
        if others := sorted(versions - {package_version()}):
            text += (
                f" Some results are from napari-density {', '.join(others)}, and this is "
                f"{package_version()}. Overwrite them to have all from one version."
            )
        return text

    def __repr__(self) -> str:
        return f"<BatchResult: {self.summary}>"
