import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from made_up import blobs, discs, files_in

import napari_density as nd
from napari_density.cli import commands, main
from napari_density.methods import METHODS
from napari_density.model.image_options import ImageOptions
from napari_density.model.parameters import parameter
from napari_density.model.point_options import PointOptions
from napari_density.neighbours.threads import thread_count


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("cells.tif", discs()[0])
    blobs(noise=30).to_csv("locs.csv", index=False)


def run(line):
    return main(line.split())


def resolved(name):
    return nd.Settings.load(f"out/{name}_settings.json").resolved


def test_segment_writes_what_python_writes(capsys):
    assert run("segment cells.tif -o out --spacing 0.5 --unit um --diameter 8") == 0
    assert "16 objects" in capsys.readouterr().out
    result = nd.segment("cells.tif", spacing=0.5, unit="um", diameter=8)
    nd.save_results(result, "python", "cells", image="cells.tif")
    endings = {"labels.tif", "table.csv", "settings.json", "overlay.png"}
    assert set(files_in(Path("out"))) == {f"cells_{ending}" for ending in endings}
    assert files_in(Path("out")) == files_in(Path("python"))


def test_cluster_keeps_every_row_and_adds_its_label():
    assert run("cluster locs.csv -o out --eps 6 --min-samples 8 --no-chance-test") == 0
    points = pd.read_csv("out/locs_points.csv")
    assert np.array_equal(points.pop("label"), nd.cluster("locs.csv", nd.DBSCAN(6, 8)).labels)
    pd.testing.assert_frame_equal(points, pd.read_csv("locs.csv"))
    assert Path("out/locs_plot.png").exists() and "p_value" not in pd.read_csv("out/locs_table.csv")


def test_settings_repeat_a_run_and_flags_win_over_them():
    run("cluster locs.csv -o first --method hdbscan --min-cluster-size 20")
    run("cluster locs.csv -o again --settings first/locs_settings.json")
    assert files_in(Path("again")) == files_in(Path("first"))
    run("cluster locs.csv -o out --settings first/locs_settings.json --min-samples 3")
    assert (resolved("locs")["min_cluster_size"], resolved("locs")["min_samples"]) == (20, 3)


def test_reuse_says_what_is_taken_from_the_settings():
    run("segment cells.tif -o first")
    tifffile.imwrite("big.tif", discs(144, 16, 48)[0])
    run("segment big.tif -o out --settings first/cells_settings.json")
    kept = resolved("big")["diameter"]
    run("segment big.tif -o out --settings first/cells_settings.json --reuse requested --overwrite")
    assert resolved("big")["diameter"] == pytest.approx(2 * kept, rel=0.15)


def test_columns_can_be_picked_and_features_added(capsys):
    blobs().set_axis(["east", "north", "kind"], axis=1).to_csv("odd.csv", index=False)
    assert run("cluster odd.csv -o out") == 1
    assert "east" in capsys.readouterr().err
    flags = "--x-column east --y-column north --eps 200 --min-samples 5 --feature-scales kind=0.5"
    assert run(f"cluster odd.csv -o out {flags}") == 0
    assert len(pd.read_csv("out/odd_table.csv")) == 4


@pytest.mark.parametrize(
    "outline",
    [
        "x,y\n-30,-30\n30,-30\n30,130\n-30,130\n",
        "index,shape-type,vertex-index,axis-0,axis-1\n"
        "0,rectangle,0,-30,-30\n0,rectangle,1,-30,30\n0,rectangle,2,30,30\n0,rectangle,3,30,-30\n"
        "1,ellipse,0,70,-30\n1,ellipse,1,70,30\n1,ellipse,2,130,30\n1,ellipse,3,130,-30\n",
    ],
)
def test_a_region_is_read_from_its_corners(outline):
    Path("cell.csv").write_text(outline)
    assert run("cluster locs.csv -o out --eps 9 --min-samples 8 --region cell.csv") == 0
    centres = pd.read_csv("out/locs_table.csv")[["centre_y", "centre_x"]]
    assert np.allclose(sorted(centres.to_numpy().tolist()), [[0, 0], [100, 0]], atol=3)


@pytest.mark.parametrize(
    ("command", "options"), [("segment", ImageOptions), ("cluster", PointOptions)]
)
def test_every_parameter_has_a_flag(command, options, capsys):
    with pytest.raises(SystemExit, match="0"):
        run(f"{command} --help")
    words = capsys.readouterr().out.replace(",", " ").split()
    for kind in (options, *METHODS.values()):
        assert {f"--{each.name.replace('_', '-')}" for each in kind.declarations()} <= set(words)


def test_a_new_method_needs_no_code_here(monkeypatch):
    class Novel(nd.DBSCAN):
        name = "novel"
        novelty: float = parameter(1.0, "Novelty", "100% new.")

    monkeypatch.setitem(METHODS, "novel", Novel)
    assert run("cluster locs.csv -o out --method novel --novelty 3 --eps 6") == 0
    assert resolved("locs")["novelty"] == 3


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("segment nothing.tif -o out", "There is no file"),
        ("segment cells.tif -o out --eps 3", "--eps is no parameter of Mean shift"),
        ("segment cells.tif -o out --method kmeans", "There is no method"),
        ("segment cells.tif -o out --threads 0", "1 or more"),
        ("cluster locs.csv -o out --eps -1", "eps should be greater than 0"),
        ("cluster locs.csv -o out --settings locs.csv", "not a JSON settings file"),
        ("cluster locs.csv -o cells.tif", "Cannot write to"),
        ("resolution locs.csv -o out --ring 3", "is a table, so --ring does not apply"),
        ("compare cells.tif -o out --x-column a", "is an image, so --x-column does not apply"),
    ],
)
def test_mistakes_get_a_sentence_and_status_1(line, words, capsys):
    assert run(line) == 1
    assert words in capsys.readouterr().err
    assert not files_in(Path("out"))


@pytest.mark.parametrize("line", ["segment cells.tif", "segment cells.tif -o out --reuse all", "x"])
def test_wrong_flags_exit_with_2(line):
    with pytest.raises(SystemExit, match="2"):
        run(line)


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch, capsys):
    pytest.importorskip("distributed")
    monkeypatch.setattr(commands, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert run(f"segment cells.tif -o out --scheduler 127.0.0.1:{deaf.getsockname()[1]}") == 1
    assert "Cannot reach a Dask scheduler" in capsys.readouterr().err


@pytest.mark.parametrize("terminal", [True, False])
def test_a_terminal_gets_a_progress_bar_and_a_log_does_not(terminal, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    assert run("segment cells.tif -o out") == 0
    assert ("% |" in capsys.readouterr().err) == terminal


def test_quiet_threads_and_a_pattern(capsys):
    try:
        assert run("segment c*.tif -o out -q --threads 1") == 0
        assert thread_count() == 1
    finally:
        nd.set_threads(None)
    assert capsys.readouterr() == ("", "") and Path("out/cells_labels.tif").exists()


def test_resolution_prints_its_sentence_and_never_overwrites_unasked(capsys):
    line = "resolution cells.tif -o out --method dbscan --eps 4 --min-samples 30"
    assert run(line) == 0
    assert capsys.readouterr().out.startswith("At 2× binning a neighbourhood holds 13 pixels")
    assert set(files_in(Path("out"))) == {"cells_resolution.png", "cells_resolution.csv"}
    assert (run(line), run(f"{line} --overwrite")) == (1, 0)


def test_explain_writes_the_figure():
    assert run("explain locs.csv -o out --method optics") == 0
    assert set(files_in(Path("out"))) == {"locs_parameters.png"}


def test_compare_gives_each_method_the_parameters_that_it_takes():
    flags = "--methods dbscan dpc --eps 6 --n-clusters 3 --truth truth --no-baseline"
    assert run(f"compare locs.csv -o out {flags}") == 0
    table = pd.read_csv("out/locs_comparison.csv")
    assert "eps 6" in table["parameters"][0] and table["clusters"][1] == 3 and "ARI" in table
    assert pd.read_csv("out/locs_agreement.csv", index_col=0).shape == (2, 2)


def test_the_demo_without_a_display_writes_its_results_and_says_where(monkeypatch, capsys):
    monkeypatch.setattr("napari_density.widgets.demo.why_no_window", lambda: "No display.")
    assert run("demo") == 0
    assert str(Path("napari-density-demo").absolute()) in capsys.readouterr().out
    assert Path("napari-density-demo/nuclei_2d_labels.tif").exists()


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "napari_density", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "segment" in done.stdout and "numpy" not in done.stderr


def test_a_plain_run_loads_no_peer_and_no_viewer():
    script = (
        "import sys; from napari_density.cli import main;"
        "main('segment cells.tif -o out -q'.split()); main('cluster locs.csv -o out -q'.split());"
        "print({'sklearn', 'napari', 'qtpy', 'matplotlib.pyplot'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "set()\n" and len(files_in(Path("out"))) == 8
