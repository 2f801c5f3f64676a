import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_density as nd
from napari_density.io import csv_files as writing
from napari_density.io.csv_files import write_csv
from napari_density.points.files import inspect_table
from napari_density.points.files.columns import guess_roles
from napari_density.points.files.regions import read_region

CLEAN = "frame,x [µm],y [µm],track,note\n1,1320.5,-3.25,7,a b\n2,0.125,1230.25,None,=1+1\n"
YX = [[-3.25, 1320.5], [1230.25, 0.125]]


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **picks):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return nd.read_points(tmp_path / "table.csv", **picks)

    return read


@pytest.mark.parametrize(
    ("name", "rows", "x", "y", "unit", "dims"),
    [
        ("thunderstorm_3d.csv", 11195, 24840.78095, 20471.75758, "nm", 3),
        ("vlume.csv", 2848, 20669, 3512.6, None, 3),
        ("thunderstorm_resaved.csv", 19, 1320.10967, 26344.71246, "nm", 2),
        ("elyra.txt", 15, 15850.6, 23502.1, "nm", 2),
        ("nanoimager.csv", 14, 40918.949, 56104.691, "nm", 2),
        ("rapidstorm.txt", 14, 9657.4, 24533.5, "nm", 2),
        ("picasso_locs.hdf5", 2399, 3325.100, 3040.811, "nm", 2),
        ("trackmate_spots.csv", 9343, 1000.0246, 204.9351, None, 2),
        ("quot_tracks.csv", 3907, 28.96099, 18.39176, None, 2),
    ],
)
def test_files_of_instruments_are_read(reference_data, name, rows, x, y, unit, dims):
    points = nd.read_points(reference_data / "tables" / name)
    assert points.coordinates.shape == (rows, dims)
    assert points.coordinates[0, -2:] == pytest.approx([y, x], abs=1e-3)
    assert points.unit == unit
    assert points.frames is not None


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((CLEAN, encoding) for encoding in ["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        (CLEAN.replace(",", ";").replace(".", ","), "cp1252"),
        (CLEAN.replace(",", ";").replace(".", ",").replace("1320", "1.320"), "utf-8"),
        (CLEAN.replace(",", "\t").replace("\n", "\r\n"), "utf-16"),
        (CLEAN.replace("\n", "\r"), "utf-8"),
        ("sep=|\n" + CLEAN.replace(",", "|"), "utf-8"),
        (CLEAN.replace("a b", '"a b"').replace(",", "   "), "utf-8"),
        (CLEAN.replace("\n2", "\n# paused, 5, minutes, a, b, c\n2"), "utf-8"),
        (CLEAN.replace("1320.5", '"1,320.5"').replace("-3", "−3"), "utf-8"),
        ("Cell 3, 12.5.2024,,,\n\n" + CLEAN.replace("\n2", "\n,,,,\n\n2") + ",,,,\n", "utf-8"),
        ("# x, y in microns\n" + CLEAN + "Total,1320.625,1227,7,\n", "utf-8"),
        (CLEAN.replace("\n2", "\n" + CLEAN.split("\n")[0] + "\n2"), "utf-8"),
    ],
)
def test_a_resaved_file_reads_as_the_clean_one(read, text, encoding):
    points = read(text, encoding)
    assert points.coordinates.tolist() == YX
    assert (points.unit, points.frames.tolist()) == ("µm", [1, 2])
    assert points.tracks[0] == 7 and pd.isna(points.tracks[1])
    assert points.features["note"].tolist() == ["a b", "=1+1"]


@pytest.mark.parametrize("missing", ["nan", "", "#DIV/0!", "NA"])
def test_a_missing_coordinate_in_the_first_row_shifts_no_other(read, missing):
    points = read(f"x,y\n{missing},{missing or 5}\n1.5,2\n3,4\n")
    assert np.isnan(points.coordinates[0, 1])
    assert points.coordinates[1:].tolist() == [[2, 1.5], [4, 3]]


def test_a_nul_in_a_cell_loses_no_rows(read):
    assert len(read("name,x,y\na\0,1,2\nb,3,4\n")) == 2


@pytest.mark.parametrize(
    ("names", "roles"),
    [
        (["Position Y [nm]", "POSITION_X", "Z Slice"], {"y": 0, "x": 1, "z": 2}),
        (["x_err", "xnm", "ynm", "Trajectory"], {"precision": 0, "x": 1, "y": 2, "track": 3}),
        (["X (pix)", "X (nm)", "Y (nm)", "T", "Frame"], {"x": 1, "y": 2, "frame": 4}),
        (["x_min", "max", "index", "PosX", "centroid_y"], {"x": 3, "y": 4}),
        (["x", "y", "x_corrected", "y_corrected"], {"x": 2, "y": 3}),
        (["x", "y", "xc", "x_s"], {"x": 0, "y": 1}),
        (["X", "centroid-0", "centroid-1"], {"y": 1, "x": 2}),
        (["x [nm]", "x [px]", "y [px]"], {"x": 1, "y": 2}),
        (["index", "axis-0", "axis-1", "axis-2", "axis-3"], {"frame": 1, "z": 2, "y": 3, "x": 4}),
    ],
)
def test_roles_are_found_by_name(names, roles):
    assert guess_roles(names) == {role: names[place] for role, place in roles.items()}


def test_unrecognised_columns_are_listed_and_can_be_picked(read, tmp_path):
    with pytest.raises(nd.InputError, match=r"Pick the coordinates.*east, north"):
        read("east,north\n1,2\n3,4\n")
    preview = inspect_table(tmp_path / "table.csv")
    assert (preview.columns, preview.guesses["x"]) == (["east", "north"], None)
    assert read("east,north\n1,2\n3,4\n", x="east", y="north").coordinates.tolist()[1] == [4, 3]
    assert len(read("1,2\n3,4\n", x="column 1", y="column 2")) == 2


def test_naparis_first_axis_can_be_picked_as_the_frame(read):
    text = "index,axis-0,axis-1,axis-2\n0,0.0,1.5,2.5\n1,1.0,3.5,4.5\n"
    assert read(text).axes == ("z", "y", "x") and "taken as z" in read(text).notes[0]
    points = read(text, frame="axis-0")
    assert (points.axes, points.frames.tolist()) == (("y", "x"), [0, 1])


def test_naparis_first_axis_is_no_depth_if_it_repeats_the_frames(read):
    points = read("index,axis-0,axis-1,axis-2,frame\n0,0.0,1.5,2.5,0\n1,1.0,3.5,4.5,1\n")
    assert (points.axes, points.frames.tolist()) == (("y", "x"), [0, 1])


def test_lengths_are_brought_to_one_unit(read):
    points = read("x [um],y [um],z [nm],uncertainty [nm]\n1,2,500,10\n3,4,250,20\n", unit="nm")
    assert points.coordinates.tolist() == [[500, 2000, 1000], [250, 4000, 3000]]
    assert points.precision.tolist() == [10, 20]


def test_times_become_frames(read):
    points = read("x,y,time [ms]\n1,2,0\n1,2,20\n1,2,40\n1,2,100\n")
    assert (points.frames.tolist(), points.frame_interval) == ([0, 1, 2, 5], 0.02)


def test_a_mean_frame_is_no_time(read):
    assert read("x,y,frame\n1,2,10.25\n1,2,10.75\n1,2,500.1\n").frames.tolist() == [10, 11, 500]


def test_parquet_is_read(read, tmp_path):
    read(CLEAN).features.to_parquet(tmp_path / "table.parquet")
    assert nd.read_points(tmp_path / "table.parquet").coordinates.tolist() == YX


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("x,y\n1,2\nabout 3,4\n5,6\n", "'about 3' in data row 2"),
        ("x\ty\n1,234\t2,345\n", "decimal comma or a thousands separator"),
        ("x,y\n1,2\n3,4\n5,6\n7,8,9,10\n", "do not fit"),
        ("x\ty\n1\t1.5\t2.5\n2\t2.5\t3.5\n", "row names"),
        ('"x,y"\n"1,2"\n"3,4"\n', "row 1 has 1 of 2 cells"),
        ("x,y,n\n1000.5,2000.5,3\n1000.5,20", "cut off"),
        ("x [um],y [um],z [slice]\n1,2,0\n1,2,1\n", "z counts planes"),
        ("PK\x03\x04", "workbook.*Save the table as CSV"),
        ("II*\0\x08\0\0\0", "an image"),
        ("\x1f\x08\x02 1,2\n3,4\n", "binary format"),
        ('{"type": "Polygon", "coordinates": [\n[1, 2],\n[3, 4]]}', "JSON"),
        ('<?xml version="1.0"?>\n<Spot x="1" y="2"/>', "XML"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(read, text, cause):
    with pytest.raises(nd.InputError, match=rf"table\.csv.*{cause}"):
        read(text)


@pytest.mark.parametrize("ending", ["3,4,", "3,4,\n", "3,4,\nTotal,6"])
def test_an_empty_last_cell_is_not_taken_for_a_cut(read, ending):
    assert read(f"x,y,n\n1,2,5\n{ending}").coordinates.tolist() == [[2, 1], [4, 3]]


@pytest.mark.parametrize(("name", "maker"), [("a.mat", "MATLAB"), ("a.ply", "PLY")])
def test_a_format_that_is_not_read_is_named(tmp_path, name, maker):
    (tmp_path / name).write_text("property float z\nend_header\n1 2 3\n4 5 6\n")
    with pytest.raises(nd.InputError, match=f"in the {maker} format"):
        nd.read_points(tmp_path / name)


def test_a_row_may_begin_with_a_number_sign(read):
    assert read("id,x,y\n#1,1,2\n#note,a,b\n#2,3,4\n").features["id"].tolist() == ["#1", "#2"]


def test_the_shapes_of_a_region_stay_apart_when_their_file_is_retyped(tmp_path):
    corners = [(0, 0), (0, 4), (4, 4), (4, 0)]
    rows = [f"{n},Polygon ,{y + 10 * n},{x}\n" for n in range(2) for y, x in corners]
    (tmp_path / "cells.csv").write_text("Index,Shape Type,Axis 0,Axis 1\n" + "".join(rows))
    polygons = read_region(tmp_path / "cells.csv").polygons
    assert [polygon.min(axis=0).tolist() for polygon in polygons] == [[0, 0], [10, 0]]


@given(st.text(',;\t"\n\r#xy01.- µe', max_size=60))
def test_any_text_is_read_or_refused_in_plain_words(tmp_path_factory, body):
    path = tmp_path_factory.getbasetemp() / "fuzz.csv"
    path.write_text("x,y\n1,2\n" + body, encoding="utf-8")
    try:
        assert nd.read_points(path).coordinates.shape[1] == 2
    except nd.InputError as error:
        assert "fuzz.csv" in str(error)


def test_an_export_keeps_cells_as_they_were_and_formulas_as_text(read, tmp_path):
    text = "x,y,code,label,n,@who\n0.1,2.5,007,NA,3,=A1\n3.3,4.5,010,b,,-1.5\n"
    result = nd.cluster(read(text), nd.DBSCAN(9, 1))
    write_csv(result.labelled_points(), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines() == [
        "x,y,code,input_label,n,'@who,label",
        "0.1,2.5,007,NA,3,'=A1,1",
        "3.3,4.5,010,b,,-1.5,1",
    ]
    with pytest.raises(nd.InputError, match="exists already"):
        write_csv(result.table, tmp_path / "out.csv")


def test_an_export_holds_what_pandas_would_write(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "_CELLS_AT_ONCE", 30)
    table = pd.DataFrame(
        {
            "float": [0.1 + 0.2, -2.0, np.nan, -np.inf],
            "single": np.float32([0.1, 3, 1.5, np.nan]),
            "half": np.float16([0.5, 3, 1.5, 2]),
            "gaps": pd.array([2**62, None, -1, 0], "Int64"),
            "flag": [True, False, True, False],
            'a "b", c': ["a,b", 'say "µm"', "two\nlines", None],
            "mixed": [1, "one", None, 2.5],
            "kind": pd.Categorical(["a", "b", None, "a"]),
            "day": pd.to_datetime(["2024-05-12"] * 4),
        }
    ).set_axis([3, 3, 1, 0])
    for rows in (4, 0):
        write_csv(table[:rows], tmp_path / "out.csv", overwrite=True)
        expected = table[:rows].to_csv(index=False, lineterminator="\n")
        assert (tmp_path / "out.csv").read_bytes() == expected.encode(
            "utf-8-sig" if rows else "ascii"
        )


@given(st.lists(st.floats(allow_nan=False), min_size=1))
def test_an_exported_number_reads_back_exactly(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    write_csv(pd.DataFrame({"value": values}), path, overwrite=True)
    assert list(map(float, path.read_text().split()[1:])) == values
