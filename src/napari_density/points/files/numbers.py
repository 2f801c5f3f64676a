"""Numbers that a spreadsheet wrote in its own manner."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from napari_density.model.errors import InputError

MISSING = [
    *("", "none", "nan", "-nan", "na", "n/a", "null", "-", "--", "<na>"),
    *("#n/a", "#div/0!", "#num!", "#value!", "#ref!", "#name?"),
]
"""What programs and spreadsheets write for a number that they don't have, in lower case."""
_EXPONENT = r"(?:[eE][+-]?\d+)?"
_GROUPING = {".": "[, '’\u00a0\u202f]", ",": "[. '’\u00a0\u202f]"}
"""What may part the thousands, beside each decimal mark."""
_FIRST_ROWS = 200
_TRUTH = "(?i:true|false)"


def _number_pattern(decimal: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{_GROUPING[decimal]}\d{{3}})+)"
    return rf"[+-]?(?:(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+){_EXPONENT}|(?i:inf|infinity))"


def _tidy_cells(cells: pd.Series) -> pd.Series:
    """The cells that hold something, as tidy text."""
    text = cells.dropna().astype("string").str.strip().str.replace("−", "-")
    return text[~text.str.lower().isin(MISSING)]


def _fits(text: pd.Series, decimal: str) -> pd.Series:
    return text.str.fullmatch(_number_pattern(decimal))


def decimal_mark(rows: pd.DataFrame, separator: str) -> str:
    """Whether a table, read as text, has decimal points or decimal commas."""
    text = _tidy_cells(pd.Series(rows.to_numpy().ravel()))
    point, comma = _fits(text, "."), _fits(text, ",")
    only_point, only_comma = (point & ~comma).sum(), (comma & ~point).sum()
    if only_point or only_comma:
        return "," if only_comma + (separator == ";") > only_point else "."
    doubtful = text[point & text.str.contains(",")]
    if len(doubtful) and separator != ";":
        raise InputError(
            f"{doubtful.iloc[0]} could have a decimal comma or a thousands separator. "
            "Save the table without thousands separators, or with decimal points."
        )
    return "," if len(doubtful) else "."


def holds_numbers(cells: pd.Series, decimal: str) -> np.ndarray:
    """Whether each cell is a number, or stands for a missing one."""
    return _fits(_tidy_cells(cells), decimal).reindex(cells.index, fill_value=True).to_numpy(bool)


def parse_cells(cells: pd.Series, decimal: str) -> pd.Series:
    """A column of text as numbers or as truth values, if all of it is. Codes stay text."""
    head = cells.dropna().head(_FIRST_ROWS)
    if head.empty:
        return pd.Series(np.nan, cells.index)
    if head.str.fullmatch(_TRUTH).all() and cells.str.fullmatch(_TRUTH, na=False).all():
        return (cells.str.lower() == "true").astype(bool)
    if not _fits(first := _tidy_cells(head), decimal).all() or _are_codes(first):
        return cells
    if decimal == "." or not cells.str.contains(".", regex=False).any():
        plain = pa.array(cells if decimal == "." else cells.str.replace(",", "."))
        for kind in [pa.int64()] * bool(head.str.fullmatch(r"-?\d+").all()) + [pa.float64()]:
            with suppress(pa.ArrowInvalid):  # the quick way, for a column with nothing odd in it
                with_gaps = {pa.int64(): pd.Int64Dtype()} if plain.null_count else {}
                return plain.cast(kind).to_pandas(types_mapper=with_gaps.get).copy()
    text = _tidy_cells(cells)
    return _parse(text, decimal).reindex(cells.index) if _fits(text, decimal).all() else cells


def _are_codes(text: pd.Series) -> bool:
    """Such as "007", the well "1E5", or an id with more digits than a number keeps."""
    wells = len(text) and text.str.fullmatch(r"\d+E\d+").all()
    return bool(wells or text.str.fullmatch(r"0\d+|\d{19,}").any())


def mend_decimals(cells: pd.Series, decimal: str) -> pd.Series:
    """Numbers with the same digits, but fit for a file that has commas between its cells."""
    if decimal == ".":
        return cells
    return cells.str.replace(_GROUPING[decimal], "", regex=True).str.replace(",", ".")


def convert_to_numbers(cells: pd.Series, rows_before: int = 0) -> np.ndarray:
    """A column that has to hold numbers, with NaN where one is missing."""
    if cells.dtype.kind in "biuf":
        return cells.to_numpy(dtype=np.float64, na_value=np.nan)
    text = _tidy_cells(cells.reset_index(drop=True))
    decimal = max(".,", key=lambda mark: _fits(text, mark).sum())
    if len(wrong := text[~_fits(text, decimal)]):
        row = rows_before + wrong.index[0] + 1
        raise InputError(
            f"Column {cells.name!r} holds {wrong.iloc[0][:40]!r} in data row {row}, "
            "where a number belongs. Correct or remove that row, or pick another column."
        )
    numbers = _parse(text, decimal).reindex(range(len(cells)))
    return numbers.to_numpy(dtype=np.float64, na_value=np.nan)


def _parse(text: pd.Series, decimal: str) -> pd.Series:
    plain = text.str.replace(_GROUPING[decimal], "", regex=True).str.replace(decimal, ".")
    whole = len(plain) and plain.str.fullmatch(r"-?\d{1,18}").all()
    return plain.astype("Int64") if whole else plain.astype(object).astype(np.float64)
