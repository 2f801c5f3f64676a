"""A table has the same rows in memory and in tiles, wherever its blocks are cut."""

import dask.dataframe as dd
import h5py
import numpy as np
import pandas as pd
import pytest

import napari_density as nd
from napari_density.images.files import is_folder
from napari_density.points.files import delimited, streaming

ROWS = pd.DataFrame(np.random.default_rng(0).uniform(1, 99, (300, 2)).round(2), columns=["x", "y"])
ROWS = ROWS.assign(n=[*range(299), 0.5], note=["a"] * 299 + ["5 µM"])
TEXT = ROWS.to_csv(index=False, lineterminator="\n")
HEADER, *LINES = TEXT.splitlines(keepends=True)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_LETTERS", 700)
    monkeypatch.setattr(delimited, "_HEAD_LETTERS", 300)
    monkeypatch.setattr(streaming, "_BATCH_ROWS", 50)


def read_in_memory(path):
    return nd.read_points(path).features


def read_in_tiles(path):
    nd.cluster(path, nd.DBSCAN(5, 3), output=path.with_name("out.parquet"))
    return pd.read_parquet(path.with_name("out.parquet")).drop(columns="label")


both_ways = pytest.mark.parametrize("read", [read_in_memory, read_in_tiles])
SAVED = {
    "comments": (HEADER + "# moved, by 5\n".join(LINES) + "# the end\n").encode(),
    "totals": (TEXT + "\nTotal,5,6,\nMean,1,2,\nexported today\n").encode(),
    "aligned": TEXT.replace("5 µM", '"5 µM"').replace(",", "    ").encode(),
    "joined": "".join(["\ufeff", HEADER, *LINES[:99], "\ufeff", HEADER, *LINES[99:]]).encode(),
    "separator at the end": TEXT.replace("\n", ",\n").encode(),
    "German Excel": TEXT.replace(",", ";").replace(".", ",").encode("cp1252"),
    "Unicode text": TEXT.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
}


@both_ways
@pytest.mark.parametrize("kind", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_rows(tmp_path, read, kind):
    (tmp_path / "a.csv").write_bytes(SAVED[kind])
    assert read(tmp_path / "a.csv").to_dict("list") == ROWS.to_dict("list")


@both_ways
def test_cells_of_several_lines_and_missing_numbers_are_kept(tmp_path, read):
    rows = ROWS.assign(note="one\ntwo\nthree", n=[np.nan] * 200 + [1.5] * 100)
    rows.to_csv(tmp_path / "a.csv", index=False, na_rep="NA")
    pd.testing.assert_frame_equal(read(tmp_path / "a.csv"), rows, check_dtype=False)


@both_ways
@pytest.mark.parametrize(
    ("line", "cause"), [("1,2\n", "has 2 of 4"), ("1,2,3,4,5\n", "has 5"), ("1,b,3,4\n", ", where")]
)
def test_a_bad_row_is_named_by_its_place_in_the_file(tmp_path, read, line, cause):
    (tmp_path / "a.csv").write_text("".join([HEADER, *LINES[:200], line, *LINES[200:]]), "utf-8")
    with pytest.raises(nd.InputError, match=f"row 201 ?{cause}"):
        read(tmp_path / "a.csv")


@both_ways
def test_a_parquet_folder_is_one_table_with_the_columns_of_its_subfolders(tmp_path, read):
    rows, path = ROWS.assign(well=["B2"] * 150 + ["B10"] * 150), tmp_path / "a.parquet"
    dd.from_pandas(rows, npartitions=12).to_parquet(path, partition_on=["well"])
    assert read(path).to_dict("list") == rows.to_dict("list")
    assert not is_folder(path)


@both_ways
def test_picassos_table_is_read(tmp_path, read):
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file["locs"] = ROWS[["x", "y"]].to_records(index=False)
    assert read(tmp_path / "a.hdf5").to_dict("list") == ROWS[["x", "y"]].to_dict("list")
