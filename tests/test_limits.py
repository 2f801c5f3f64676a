"""The limits in docs/limits.md are those of the code, and memory is what the process may take."""

import pytest

from napari_density.model import memory

GIB = 2**30


@pytest.mark.parametrize(
    ("own", "folder", "names"),
    [
        ("0::/job/step", "job", "memory.max memory.current inactive_file"),
        ("0::/", "", "memory.max memory.current inactive_file"),
        (
            "5:cpu:/\n4:memory:/docker/a",
            "memory",
            "memory.limit_in_bytes memory.usage_in_bytes total_inactive_file",
        ),
    ],
)
def test_a_control_groups_limit_bounds_the_memory(tmp_path, monkeypatch, own, folder, names):
    limit, use, cache = names.split()
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "job/step/memory.max").write_text("max")
    (tmp_path / folder).mkdir(exist_ok=True)
    contents = {limit: "9000", use: "8000", "memory.stat": f"anon 5\n{cache} 300"}
    for name, text in contents.items():
        (tmp_path / folder / name).write_text(text)
    (tmp_path / "own").write_text(own)
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    assert memory.available_memory() == 1300


@pytest.mark.parametrize("variable", ["SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"])
def test_a_slurm_job_that_has_used_its_memory_has_none_left(monkeypatch, variable):
    assert memory.available_memory() > 0
    monkeypatch.setenv(variable, "1")
    assert memory.available_memory() == 0


def test_a_dask_worker_has_no_more_than_its_limit():
    from distributed import Client

    with Client(n_workers=1, processes=False, memory_limit=None, dashboard_address=None) as client:
        assert client.submit(memory.available_memory, pure=False).result() > 0
        client.cluster.workers[0].memory_manager.memory_pause_fraction = False
        client.cluster.workers[0].memory_manager.memory_limit = 1000
        assert client.submit(memory.available_memory, pure=False).result() == 0
