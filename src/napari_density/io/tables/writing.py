"""Writing a table that a spreadsheet opens as it was meant."""

import pandas as pd

from napari_density.model.progress import report
from napari_density.model.whole_files import FilePath, written_whole

_CELLS_AT_ONCE = 200_000
_FORMULA = r"^(?:\s*[=+\-@]|[\t\r])"


def write_csv(table: pd.DataFrame, path: FilePath, *, overwrite: bool = False) -> None:
    """Write a table as UTF-8 CSV, whole or not at all.

    Text that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    names = _inert(pd.Series(table.columns, dtype=object)).tolist()
    text = [i for i, dtype in enumerate(table.dtypes) if dtype.kind not in "biufmM"]
    step = max(1, _CELLS_AT_ONCE // max(1, len(names)))
    # Without a byte-order mark Excel misreads "µm"; with one, plain readers trip over it.
    plain = all(map(_is_ascii, [pd.Series(names), *(table.iloc[:, index] for index in text)]))
    with (
        written_whole(path, overwrite=overwrite) as draft,
        draft.open("w", encoding="utf-8" if plain else "utf-8-sig", newline="") as file,
    ):
        for start in range(0, max(len(table), 1), step):
            report(start / max(len(table), 1))
            part = table.iloc[start : start + step].copy()
            for index in text:
                part.isetitem(index, _inert(part.iloc[:, index]))
            part.to_csv(file, index=False, header=start == 0 and names)


def _is_ascii(cells: pd.Series) -> bool:
    return all(str(cell).isascii() for cell in cells.to_numpy(dtype=object))


def _inert(cells: pd.Series) -> pd.Series:
    text = cells.astype("string")
    risky = text.str.contains(_FORMULA, na=False)
    risky[risky] = pd.to_numeric(text[risky], errors="coerce").isna()  # -1.5 is no formula
    return text.mask(risky, "'" + text)
