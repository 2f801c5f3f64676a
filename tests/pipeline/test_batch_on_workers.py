"""Folders on a real cluster of separate processes, and commands that are killed."""

import subprocess
import sys

import psutil
import pytest
import tifffile
from made_up import discs, files_in

import napari_density as nd
from napari_density.cli import main

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def plate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plate")
    for seed in range(10):
        tifffile.imwrite(folder / f"{seed}.tif", discs(seed=seed)[0])
    return folder


@pytest.fixture(scope="module")
def expected(plate, tmp_path_factory):
    folder = tmp_path_factory.mktemp("expected")
    nd.segment_files(plate, folder)
    return files_in(folder)


@pytest.fixture(scope="module")
def cluster():
    keywords = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **keywords) as started:
        yield started


def test_the_command_spreads_files_over_a_scheduler(cluster, plate, expected, tmp_path, capsys):
    (tmp_path / "bad.tif").write_text("no image")
    arguments = [plate, tmp_path / "bad.tif", "-o", tmp_path / "out"]
    assert main(["segment", *map(str, arguments), "--scheduler", cluster.scheduler_address]) == 1
    assert "bad.tif: Cannot read" in capsys.readouterr().err
    written = files_in(tmp_path / "out")
    differing = {name for name in written | expected if written.get(name) != expected.get(name)}
    assert differing == {"summary.csv", "report.html"}  # these name the bad file
    assert cluster.scheduler.n_tasks >= 11


def test_a_store_is_tiled_over_the_workers(cluster, tmp_path):
    zarr = pytest.importorskip("zarr")
    zarr.create_array(tmp_path / "slide.zarr", data=discs(192)[0], chunks=(64, 64))
    before = cluster.scheduler.n_tasks
    with distributed.Client(cluster):
        batch = nd.segment_files(tmp_path / "slide.zarr", tmp_path / "out", tile_size=96)
    assert len(batch.table) == 64
    assert cluster.scheduler.n_tasks > before + 4


def test_killing_a_worker_changes_no_result(cluster, plate, expected, tmp_path):
    victims = [psutil.Process(cluster.workers[0].pid)]

    def kill_once(outcome):
        while victims:
            victims.pop().kill()

    with distributed.Client(cluster):
        batch = nd.segment_files(plate, tmp_path, on_file=kill_once)
    assert not victims and not batch.failed
    assert files_in(tmp_path) == expected


def test_a_killed_command_leaves_nothing_false_and_the_next_completes_it(plate, expected, tmp_path):
    arguments = ["segment", str(plate), "-o", str(tmp_path)]
    command = [sys.executable, "-m", "napari_density", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"0.tif")
        process.kill()
    left = files_in(tmp_path)
    assert "combined.csv" not in left and left.items() <= expected.items()
    assert main(arguments) == 0
    assert files_in(tmp_path) == expected
    assert not list(tmp_path.rglob("*partial*"))
