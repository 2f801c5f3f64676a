"""The user's columns come out as they went in, and a broken row is never guessed at."""

import pandas as pd
import pytest

import napari_density as nd
from napari_density.io.csv_files import write_csv


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "in.csv").write_text(text, encoding="utf-8")
        return tmp_path / "in.csv"

    return write


def saved_rows(path):
    nd.save_results(nd.cluster(path, nd.DBSCAN(9, 1)), path.parent, "out")
    return [
        line.rpartition(",")[0]
        for line in (path.parent / "out_points.csv").read_text().split("\n")[:-1]
    ]


def test_every_cell_is_saved_as_it_was_written(table):
    rows = [
        "x,y,id,long,well,dose,flag,gap,signed,tiny",
        "1.50,2,123456789012345679,123456789012345678901234,1E5,1.10,TRUE,NA,+5,1.0E-07",
        "3.00,4e0,,2,2E7,1.1,false,7,-,0.12345678901234567890",
    ]
    path = table("\n".join(rows))
    assert saved_rows(path) == rows
    features = nd.read_points(path).features
    assert (features["id"][0], features["well"][0]) == (123456789012345679, "1E5")
    assert features["dose"].tolist() == [1.1, 1.1] and features["flag"].tolist() == [True, False]


def test_decimal_commas_become_points_and_keep_their_digits(table):
    path = table("x;y;dose;version\n1,50;2;1.200,10;1.10\n3;4;NA;1.2\n")
    assert saved_rows(path)[1:] == ["1.50,2,1200.10,1.10", "3,4,NA,1.2"]


@pytest.mark.parametrize("ids", [("1.1", "1.10"), ("123456789012345678", "123456789012345679")])
def test_ids_that_floats_would_join_stay_apart(table, ids):
    points = nd.read_points(table(f"x,y,track\n1,2,{ids[0]}\n3,4,{ids[1]}\n5,6,\n"))
    assert pd.Series(points.tracks).nunique() == 2


def test_parquet_keeps_long_ids_beside_empty_cells(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.table({"x": [1, 3], "y": [2, 4], "id": [2**60 + 1, None]}), tmp_path / "a.pq")
    assert saved_rows(tmp_path / "a.pq")[1:] == [f"1,2,{2**60 + 1}", "3,4,"]


def test_exponents_are_written_as_thunderstorm_reads_them(tmp_path):
    write_csv(pd.DataFrame({"value": [1.2e-7, 3e21]}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().split() == ["value", "1.2E-7", "3E21"]


@pytest.mark.parametrize(
    "text",
    [
        "x,y,n\n1,2,3\n4,5\n6,7,8\n",
        "x,y,n\n1,2,3\n4,5\n",
        "x\ty\tn\n1\t2\t\n4\t5\n6\t7\t8\n",
        "x y n\n 1  2 3\n 4    5\n 6  7 8\n",
        "x,y,n,note\n1,2,3,a\n4,5,b\n6,7,8,c\n",
        "x,y,n,note\n1,2,3,\n4,5,\n6,7,8,c\n",
        "x,y,n,note\n1,2,3\n4,5\n6,7,8\n",
        "x,y,n\n1,2,3,\n4,5,\n6,7,8,\n",
    ],
)
def test_a_row_that_lacks_a_field_is_refused_by_its_number(table, text):
    with pytest.raises(nd.InputError, match=r"Data row 2 has \d of \d cells"):
        nd.read_points(table(text))


@pytest.mark.parametrize(
    "text",
    [
        "x,y,note\n1,2\n3,4,dim\n",
        "x,y,note\n1,2\n3,4\n",
        "x,y\n1,2,\n3,4,\n",
        "x,y,\n1,2,\n3,4,\n",
        'x, y, note\n1, 2, "a, b"\n# paused\n3, 4, "c\nd"\n',
    ],
)
def test_rows_that_only_differ_in_empty_cells_are_read(table, text):
    assert nd.read_points(table(text)).coordinates.tolist() == [[2, 1], [4, 3]]


def test_an_open_quote_does_not_swallow_the_rows_after_it(table):
    with pytest.raises(nd.InputError, match="never closed"):
        nd.read_points(table("x,y,note\n" + "1,2,a\n" * 20 + '3,4,"b\n5,6,c\n'))


@pytest.mark.parametrize("name", ["Z-slice", "Z index"])
def test_qupaths_planes_are_depth_and_need_their_distance(table, name):
    path = table(f"Centroid X µm\tCentroid Y µm\t{name}\n1.5\t2\t0\n1.5\t2\t3\n")
    with pytest.raises(nd.InputError, match=r"z counts planes.*z_step"):
        nd.read_points(path)
    assert nd.read_points(path, z_step=0.5).coordinates[:, 0].tolist() == [0, 1.5]
    assert nd.read_points(path, z="").axes == ("y", "x")


def test_a_rapidstorm_file_of_tracks_gives_their_localisations(table):
    fields = "".join(
        f'<field identifier="{name}-0" unit="{unit}"/>'
        for name, unit in [("Position-0", "nanometer"), ("Position-1", "nm"), ("ImageNumber-0", "")]
    )
    header = f"# <localizations>{fields}<localizations>{fields}</localizations></localizations>\n"
    points = nd.read_points(table(header + "2 3 0 2 1 2 0 3 4 1\n5 6 7 1 5 6 7\n"))
    assert points.coordinates.tolist() == [[2, 1], [4, 3], [6, 5]] and points.unit == "nm"
    assert (points.tracks.tolist(), points.frames.tolist()) == ([1, 1, 2], [0, 1, 7])
    with pytest.raises(nd.InputError, match="Track 1 does not hold"):
        nd.read_points(table(header + "2 3 0 2 1 2 0 3 4\n"))
