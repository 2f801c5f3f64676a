import errno
import os
import signal
import subprocess
import sys
import time

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr
from scores import object_f1
from synthetic_images import nuclei, softened

import napari_density as nd
from napari_density.images import tiling

IMAGE = nuclei((300, 340), 170, 13)[0]


@pytest.fixture(scope="module")
def whole():
    return nd.segment(IMAGE)


def by_place(table):
    return table.drop(columns="label").sort_values(["centroid_y", "centroid_x"], ignore_index=True)


@pytest.mark.parametrize("method", ["meanshift", "dbscan"])
@pytest.mark.parametrize(("chunks", "tile_size"), [((37, 91), 96), ((300, 50), 160)])
def test_tiles_give_the_objects_and_table_of_the_whole(tmp_path, method, chunks, tile_size):
    whole = nd.segment(IMAGE, method)
    lazy = da.from_array(IMAGE, chunks)
    tiled = nd.segment(lazy, method, output=tmp_path / "a.zarr", tile_size=tile_size)
    assert isinstance(tiled.labels, da.Array)
    assert object_f1(whole.labels, np.asarray(tiled.labels)) == 1
    assert tiled.settings == whole.settings
    pd.testing.assert_frame_equal(by_place(tiled.table), by_place(whole.table))
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "a_table.csv"), tiled.table)
    assert np.array_equal(np.bincount(np.asarray(tiled.labels).ravel())[1:], tiled.table.area)


@pytest.mark.parametrize("method", ["meanshift", "dbscan"])
def test_tiles_of_a_stack_agree_with_the_whole(method):
    spacing = (2, 1, 1)
    image = nuclei((60, 100, 40), 90, 9, spacing)[0]
    whole, tiled = (nd.segment(image, method, spacing=spacing, tile_size=n) for n in (None, 32))
    assert whole.n_clusters > 70
    assert object_f1(whole.labels, tiled.labels) >= 0.995


def test_an_object_longer_than_many_tiles_has_one_id_and_knows_the_border():
    bar = np.zeros((64, 500))
    bar[26:38, 20:] = 1
    options = {"diameter": 12, "threshold": 0.5, "splitting": 0, "tile_size": 64}
    table = nd.segment(softened(bar), **options).table
    assert len(table) == 1 and table.touches_border[0] and table.area[0] > 5000
    assert not nd.segment(softened(bar), exclude_border=True, **options).labels.any()


def test_frames_channels_and_a_mask_go_through_a_store(tmp_path):
    movie = np.stack([np.dstack([frame, frame // 2]) for frame in (IMAGE, IMAGE[::-1])])
    arguments = {"axes": "TYXC", "channel": 0, "mask": np.tri(*IMAGE.shape)}
    whole = nd.segment(movie, **arguments)
    tiled = nd.segment(movie, output=tmp_path / "a.zarr", tile_size=192, **arguments)
    assert object_f1(whole.labels, np.asarray(tiled.labels)) == 1
    pd.testing.assert_frame_equal(by_place(tiled.table), by_place(whole.table))


def test_the_store_is_valid_ome_zarr_with_a_pyramid(tmp_path, monkeypatch):
    from ome_zarr_models.v05 import ImageLabel

    monkeypatch.setattr(tiling, "_COARSEST_SIDE", 100)
    result = nd.segment(IMAGE, spacing=0.5, unit="um", output=tmp_path / "a.zarr", tile_size=128)
    group = zarr.open_group(tmp_path / "a.zarr", mode="r")
    assert len(ImageLabel.from_zarr(group).ome_attributes.multiscales[0].datasets) == 3
    assert sorted(group) == ["0", "1", "2"]
    assert np.array_equal(group["2"], np.asarray(result.labels)[::4, ::4])
    stored = nd.read_image(tmp_path / "a.zarr")
    assert (stored.axes, stored.spacing, stored.unit) == ("YX", (0.5, 0.5), "µm")


def test_a_lazy_image_beyond_the_memory_is_tiled_unasked_and_never_read_whole(monkeypatch):
    large, read = np.tile(IMAGE, (5, 5)), []

    class Watched:
        shape, dtype = large.shape, large.dtype

        def __getitem__(self, index):
            read.append(large[index].size)
            return large[index]

    monkeypatch.setattr(tiling, "available_memory", lambda: 45 * 2**20)
    result = nd.segment(Watched())
    assert isinstance(result.labels, da.Array)
    assert max(read) < large.size / 3
    monkeypatch.undo()
    assert object_f1(nd.segment(large).labels, np.asarray(result.labels)) >= 0.995


def test_a_few_objects_in_a_corner_of_a_large_image_are_found():
    large = np.random.default_rng(0).normal(135, 6, (1900, 1900))
    large[-160:, :176], truth = nuclei()
    assert object_f1(truth, nd.segment(large).labels[-160:, :176]) > 0.9


@pytest.mark.parametrize(
    "work", [{"method": "hdbscan"}, {"method": nd.DWGDPC(n_clusters=9)}, {"find": "regions"}]
)
def test_work_whose_answer_is_global_is_done_whole_or_refused_with_the_reason(tmp_path, work):
    with pytest.raises(nd.InputError, match="tile by tile, since"):
        nd.segment(IMAGE, output=tmp_path / "a.zarr", tile_size=64, **work)
    assert not any(tmp_path.iterdir())
    stored = nd.segment(IMAGE[:70, :90], output=tmp_path / "a.zarr", **work).labels
    assert np.array_equal(stored.compute(), nd.segment(IMAGE[:70, :90], **work).labels)


def test_only_a_store_of_labels_is_replaced_and_only_when_asked(tmp_path):
    nd.segment(IMAGE, output=tmp_path / "a.zarr")
    with pytest.raises(nd.InputError, match="exists already"):
        nd.segment(IMAGE, output=tmp_path / "a.zarr")
    assert nd.segment(IMAGE[:99], output=tmp_path / "a.zarr", overwrite=True).labels.shape[0] == 99
    zarr.create_array(tmp_path / "input.zarr", data=IMAGE)
    with pytest.raises(nd.InputError, match="not a store of labels"):
        nd.segment(tmp_path / "input.zarr", output=tmp_path / "input.zarr", overwrite=True)


def test_a_full_disk_or_a_cancel_spoils_no_earlier_output(tmp_path, monkeypatch):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    arguments = {"output": tmp_path / "a.zarr", "overwrite": True, "tile_size": 96}
    nd.segment(IMAGE[:99], **arguments)
    before = files()
    with pytest.raises(nd.Cancelled):
        nd.segment(IMAGE, progress=lambda share, _: share < 0.5, **arguments)
    monkeypatch.setattr(zarr.Array, "__setitem__", full)
    with pytest.raises(nd.InputError, match="No space left"):
        nd.segment(IMAGE, **arguments)
    assert files() == before


def test_killing_a_worker_changes_no_result(tmp_path, whole):
    from distributed import Client, LocalCluster

    layout = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **layout) as cluster, Client(cluster) as client:
        victims = list(client.run(os.getpid).values())[:1]

        def kill_midway(share, message):
            if victims and message == "Segmenting tiles" and 0.3 < share < 0.85:
                os.kill(victims.pop(), signal.SIGKILL)

        output = tmp_path / "a.zarr"
        lazy = da.from_array(IMAGE, 100)
        result = nd.segment(lazy, output=output, tile_size=64, progress=kill_midway)
        assert any(client.run(lambda: "napari_density.images.density" in sys.modules).values())
    assert not victims
    assert np.array_equal(result.labels.compute(), nd.segment(IMAGE, tile_size=64).labels)
    assert object_f1(whole.labels, np.asarray(result.labels)) == 1


def test_work_that_the_scheduler_drops_is_named_and_leaves_nothing(tmp_path):
    from distributed import Client, Future

    layout = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": None}
    with Client(**layout) as client:

        def drop_all(share, message):
            client.cancel([Future(key, client) for key in list(client.futures)])

        with pytest.raises(nd.InputError, match="dropped the work"):
            nd.segment(IMAGE, output=tmp_path / "a.zarr", tile_size=128, progress=drop_all)
    assert not list(tmp_path.iterdir())


def test_a_killed_run_leaves_nothing_finished_and_the_next_completes(tmp_path, whole):
    tifffile.imwrite(tmp_path / "in.tif", IMAGE)
    script = "import napari_density as nd; nd.segment('in.tif', output='a.zarr', tile_size=32)"
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as process:
        while process.poll() is None and not list(tmp_path.glob(".*/*/*/pieces/c")):
            time.sleep(0.01)
        process.kill()
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["in.tif"]
    assert process.returncode == -signal.SIGKILL
    result = nd.segment(tmp_path / "in.tif", output=tmp_path / "a.zarr")
    assert np.array_equal(result.labels.compute(), whole.labels)
    assert not list(tmp_path.glob(".*"))
