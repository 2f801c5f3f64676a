"""Tables laid out as each program writes them, with made-up values."""

import json

import h5py
import numpy as np
import pytest

import napari_density as nd
from napari_density.io.csv_files import write_csv
from napari_density.points.files import inspect_table


@pytest.fixture
def read(tmp_path):
    def read(*lines, separator=",", **picks):
        text = "".join(line.replace(",", separator) + "\n" for line in lines)
        (tmp_path / "table.txt").write_text(text, encoding="utf-8")
        return nd.read_points(tmp_path / "table.txt", **picks)

    return read


def test_thunderstorm_in_pixels_needs_their_size_only_beside_z(read):
    lines = [
        '"frame","x [px]","y [px]","z [nm]","uncertainty_xy [nm]"',
        "1.0,1,2,50,9",
        "2.0,3,4,9,8",
    ]
    with pytest.raises(nd.InputError, match="pixel_size"):
        read(*lines, separator="\t")
    assert read(*lines, separator="\t", z="").unit is None
    points = read(*lines, separator="\t", pixel_size=100)
    assert points.coordinates.tolist() == [[50, 200, 100], [9, 400, 300]]
    assert (points.unit, points.precision.tolist()) == ("nm", [9, 8])


@pytest.mark.parametrize(("unit", "interval"), [("sec", 0.5), ("msec", 5e-4), ("hour", 1800)])
def test_trackmate_states_its_units_and_frame_interval_below_the_header(read, unit, interval):
    points = read(
        "LABEL,TRACK_ID,POSITION_X,POSITION_Y,POSITION_Z,POSITION_T,FRAME",
        "Label,Track ID,X,Y,Z,T,Frame",
        f",,(micron),(micron),(micron),({unit}),",
        "ID1,0,1.5,2.5,0,0.0,0",
        "ID2,0,2.5,3.5,0,2.0,4",
    )
    assert (points.unit, points.axes, points.frame_interval) == ("µm", ("y", "x"), interval)


@pytest.mark.parametrize("channel", ["Channel Name", "channel.name"])
def test_n_storm_is_corrected_in_nm_and_without_its_rejects(read, tmp_path, channel):
    points = read(
        f"{channel},X,Y,Xc,Yc,Frame,Z,Zc,Xw,Yw,Xwc,Ywc",
        "647,1,2,3,4,1,5,6,7,8,9,10",
        "Z Rejected,1,2,3,4,2,5,-500,7,8,9,10",
        "647,1,2,3,4,3,5,16,7,8,19,20",
        separator="\t",
    )
    expected = [[6, 10, 9], [np.nan] * 3, [16, 20, 19]]
    assert np.array_equal(points.coordinates, expected, equal_nan=True)
    assert points.unit == inspect_table(tmp_path / "table.txt").unit == "nm"
    assert "rejected" in points.notes[0]
    assert np.array_equal(nd.read_points(points.to_frame()).coordinates, expected, equal_nan=True)


def test_vutara_counts_frames_across_cycles_and_has_no_tracks(read):
    points = read(
        "image-ID,cycle,z-step,frame,particle-ID,probe,x,y,z,valid",
        "0,0,0,0,0,0,100,200,5,1",
        "250,1,0,0,0,0,200,300,6,1",
        "251,1,0,1,0,0,200,300,7,0",
    )
    assert (points.frames.tolist(), points.tracks, points.unit) == ([0, 250, 251], None, "nm")
    assert np.isnan(points.coordinates).all(axis=1).tolist() == [False, False, True]


@pytest.mark.parametrize(("unit", "y", "x"), [("px", 240, 100), ("nm", 2, 1)])
def test_decode_states_its_unit_and_oblong_pixels_in_a_comment(read, unit, y, x):
    stated = json.dumps({"xy_unit": unit, "px_size": [100.0, 120.0]})
    comments = ["# DECODE EmitterSet", '# {"version": "0.10"}', f"# {stated}"]
    points = read(*comments, "x,y,z,phot,frame_ix", "1,2,-50,900,0", "3,4,50,900,1")
    assert (points.coordinates[0].tolist(), points.unit) == ([-50, y, x], "nm")


def test_imaris_states_its_unit_in_a_column(read):
    points = read(
        *(" ", "Position", " ==================== "),
        "Position X,Position Y,Position Z,Unit,Category,Time,TrackID,ID,",
        "1.5,2.5,3.5,µm,Spot,1,1000000000,0,",
        "4.5,5.5,6.5,µm,Spot,2,1000000000,1,",
    )
    assert (points.coordinates[0].tolist(), points.unit) == ([3.5, 2.5, 1.5], "µm")
    assert (points.frames.tolist(), points.tracks.tolist()) == ([1, 2], [10**9] * 2)


def test_rapidstorm_interleaves_positions_and_their_uncertainties(read):
    lengths = [f"Position-{axis}-0{kind}" for axis in range(3) for kind in ("", "-uncertainty")]
    fields = [*((name, "nanometer") for name in lengths), ("ImageNumber-0-0", "frame")]
    header = "".join(f'<field identifier="{name}" unit="{unit}" />' for name, unit in fields)
    points = read(f"# <localizations>{header}</localizations>", "1 7 2 8 3 9 0", "4 6 5 8 6 9 1")
    assert (points.coordinates.tolist(), points.unit) == ([[3, 2, 1], [6, 5, 4]], "nm")
    assert (points.precision.tolist(), points.frames.tolist()) == ([7, 6], [0, 1])


@pytest.mark.parametrize(
    ("header", "unit"),
    [
        ("X raw (pix),Y raw (pix),X (nm),Y (nm),Frame", "nm"),  # Nanoimager
        ("xpix,ypix,xnm,ynm,frame", "nm"),  # SMAP
        ("X_(px),Y_(px),X_(nm),Y_(nm),Frame_Number", "nm"),  # DoM
        ("XM,YM,X,Y,Frame", None),  # ImageJ
        ("Area,Cell: Area,Centroid X µm,Centroid Y µm,Timepoint", "µm"),  # QuPath
        ("ObjectNumber,AreaShape_Area,Location_Center_X,Location_Center_Y,ImageNumber", None),
        ("x_detect,y_detect,x,y,frame", None),  # quot
        ("X,id,x,y,frame", None),  # R, whose row index is X
        ("x,y,global_x,global_y,frame", None),  # MERSCOPE
        ("x_local_px,y_local_px,x_global_px,y_global_px,frame", None),  # CosMx
        ("CenterX_local_px,X,CenterX_global_px,CenterY_global_px,frame", None),
        ("X,qv,x_location,y_location,frame", None),  # Xenium
    ],
)
def test_the_right_pair_is_taken_among_its_lookalikes(read, header, unit):
    points = read(header, "1,2,3,4,5")
    assert (points.coordinates.tolist(), points.frames.tolist()) == ([[4, 3]], [5])
    assert points.unit == unit


@pytest.mark.parametrize(
    "header",
    ["fov,barcode_id,x,global_x,global_y,global_z", "fov,cell_ID,target,x_global_px,y_global_px,z"],
)
def test_the_z_of_transcripts_counts_planes(read, header):
    lines = header, "1,1,7,1.5,2.5,0", "1,1,7,3.5,4.5,2"
    assert "counts planes" in read(*lines).notes[0]
    assert read(*lines, z_step=1.5).coordinates.tolist() == [[0, 2.5, 1.5], [3, 4.5, 3.5]]


def test_ids_that_restart_are_not_taken_for_minflux_traces_by_their_name(read):
    places = np.random.default_rng(0).normal(0, 1, (2, 4, 20, 2)) + 50 * np.arange(8).reshape(
        2, 4, 1, 1
    )
    rows = [f"{i[1]},{i[2]},{places[i][0]},{places[i][1]}" for i in np.ndindex(2, 4, 20)]
    with pytest.raises(nd.InputError, match="two places"):
        nd.cluster(read("tid,frame,x,y", *rows))


def test_picassos_z_is_in_nm_and_the_rest_in_pixels(tmp_path):
    fields = [(name, "f4") for name in ["frame", "x", "y", "z", "lpx", "lpy"]]
    with h5py.File(tmp_path / "locs.hdf5", "w") as file:
        file["locs"] = np.array([(0, 1, 2, 50, 0.25, 0.25), (1, 3, 4, -50, 0.5, 0.5)], fields)
    with pytest.raises(nd.InputError, match="pixel_size"):
        nd.read_points(tmp_path / "locs.hdf5")
    (tmp_path / "locs.yaml").write_text("Pixelsize: 100\n---\nGenerated by: Localize\n")
    points = nd.read_points(tmp_path / "locs.hdf5")
    assert points.coordinates.tolist() == [[50, 200, 100], [-50, 400, 300]]
    assert points.precision.tolist() == [25, 50]
    write_csv(points.to_frame(), tmp_path / "export.csv")
    assert np.array_equal(nd.read_points(tmp_path / "export.csv").coordinates, points.coordinates)


@pytest.mark.parametrize(
    ("beside", "size"),
    [
        (None, 108),
        ("Pixelsize: 130\n---\nPixelsize: 65\n---\nPixelsize: null\n", 65),
        ("Pixelsize: 130\nROI: !!python/tuple\n- 0\n- 0\n", 130),
    ],
)
def test_picassos_pixel_size_is_the_last_beside_the_file_or_else_in_it(tmp_path, beside, size):
    with h5py.File(tmp_path / "locs.hdf5", "w") as file:
        file["locs"] = np.array([(1, 2)], [("x", "f4"), ("y", "f4")])
        file["metadata"] = json.dumps([{"Pixelsize": 108}, {"Generated by": "Filter"}])
    if beside:
        (tmp_path / "locs.yaml").write_text(beside)
    assert nd.read_points(tmp_path / "locs.hdf5").coordinates.tolist() == [[2 * size, size]]
