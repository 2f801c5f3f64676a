import os
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import ExitStack

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import napari_density as nd
from napari_density.model.progress import report, reporting
from napari_density.neighbours.threads import (
    THREADS_VARIABLE,
    map_threads,
    one_blas_thread,
    run_chunks,
    thread_count,
)


def python(code, folder=None, **environment):
    command = [sys.executable, "-B", "-c", textwrap.dedent(code)]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("threads", [1, 4])
def test_chunks_cover_the_range_once(threads, monkeypatch):
    monkeypatch.setenv(THREADS_VARIABLE, str(threads))
    visits = np.zeros(100_003, int)
    run_chunks(lambda start, stop: np.add.at(visits, slice(start, stop), 1), len(visits))
    assert (visits == 1).all()


def test_cancelling_stops_the_chunks(monkeypatch):
    monkeypatch.setenv(THREADS_VARIABLE, "1")
    done = []
    with pytest.raises(nd.Cancelled), reporting(lambda *_: not done):
        run_chunks(lambda start, stop: done.append(stop), 10**6)
    assert done == [256]


def test_an_error_in_any_thread_reaches_the_caller():
    def fail_at_the_end(start, stop):
        if stop == 10**5:
            raise MemoryError

    with pytest.raises(MemoryError):
        run_chunks(fail_at_the_end, 10**5)


def test_nested_work_finishes_on_no_more_threads_than_were_chosen(monkeypatch):
    monkeypatch.setenv(THREADS_VARIABLE, "3")

    def inner(_):
        time.sleep(0.002)
        return threading.get_ident()

    used = map_threads(lambda _: map_threads(inner, range(5)), range(8))
    assert np.shape(used) == (8, 5)
    assert 1 < len(np.unique(used)) <= 3


def test_cancelling_reaches_the_work_on_other_threads(monkeypatch):
    monkeypatch.setenv(THREADS_VARIABLE, "2")
    caller, started, reports = threading.get_ident(), threading.Event(), []

    def work(_):
        if threading.get_ident() == caller:
            started.wait(30)
            return
        started.set()
        while len(reports) < 3000:
            reports.append(report())
            time.sleep(0.01)

    with pytest.raises(nd.Cancelled), reporting(lambda *_: not started.is_set()):
        map_threads(work, range(2))
    assert len(reports) < 3000


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_works_on_threads_of_its_own():
    code = """
        import multiprocessing, threading, time
        from napari_density.neighbours.threads import map_threads

        def threads_used():
            return len(set(map_threads(lambda _: time.sleep(0.05) or threading.get_ident(), "ab")))

        print(threads_used())
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply(threads_used))
    """
    assert python(code, **{THREADS_VARIABLE: "2"}).split() == ["2", "2"]


def test_the_thread_count_can_be_set_and_unset(monkeypatch):
    monkeypatch.setenv(THREADS_VARIABLE, "3")
    nd.set_threads(5)
    assert thread_count() == 5
    nd.set_threads(None)
    assert thread_count() == 3
    with pytest.raises(nd.InputError, match="1 or more"):
        nd.set_threads(0)


def test_blas_gets_its_threads_back_when_overlapping_callers_have_all_left():
    def blas_threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        first, second = ExitStack(), ExitStack()
        first.enter_context(one_blas_thread())
        second.enter_context(one_blas_thread())
        first.close()
        assert blas_threads() == {1}
        second.close()
        assert blas_threads() == {2}


def test_importing_loads_nothing_heavy():
    heavy = "{'napari', 'qtpy', 'numba', 'pandas'}"
    assert python(f"import sys, napari_density; print({heavy} & set(sys.modules))") == "set()"


def test_fitting_an_array_does_not_wait_for_pandas():
    fit = "import sys, napari_density as nd; nd.DBSCAN(2, 2).fit([[0, 0], [0, 1]])"
    assert python(f"{fit}; print('pandas' in sys.modules)") == "False"


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
def test_a_small_table_takes_little_of_a_capped_address_space():
    code = """
        import resource, psutil, pyarrow
        from napari_density.model.memory import available_memory

        cap = psutil.Process().memory_info().vms + 2**31
        resource.setrlimit(resource.RLIMIT_AS, (cap, resource.getrlimit(resource.RLIMIT_AS)[1]))
        available_memory()
        table = pyarrow.table({"label": ["a", "b"]})
        print((cap - psutil.Process().memory_info().vms) / 2**30)
    """
    assert float(python(code)) > 1.7


def test_kernels_run_beside_parallel_ones_under_the_workqueue_layer():
    code = """
        import threading, numba, numpy as np, napari_density as nd

        @numba.njit(parallel=True, nogil=True)
        def total(values):
            return (values * 2).sum()

        points = np.random.default_rng(0).random((20_000, 2))
        total(points)
        fit = nd.DBSCAN(0.01, 5).fit
        worker = threading.Thread(target=lambda: [fit(points) for _ in range(20)])
        worker.start()
        while worker.is_alive():
            total(points)
        print(numba.threading_layer())
    """
    assert python(code, NUMBA_THREADING_LAYER="workqueue") == "workqueue"


def test_kernels_work_where_no_cache_can_be_written():
    code = """
        import numpy as np
        from napari_density.neighbours.disjoint_sets import flatten
        print(flatten(np.array([0, 0, 1])), flatten.stats.cache_path)
    """
    # With only this locator and no folder for it, Numba has nowhere to write.
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    assert python(code, **nowhere) == "[0 0 0] None"


def test_compiling_a_kernel_leaves_numba_and_the_collector_as_they_were(tmp_path):
    code = """
        import gc, numba, numpy as np
        from numba.core.codegen import JITCodeLibrary
        from napari_density.neighbours.jit import kernel

        @numba.njit
        def shared(count):
            return np.arange(count).sum() + min(count, 2)

        def caller(count):
            return shared(count) + np.arange(count).sum()

        print(kernel(caller)(4), shared(4), (theirs := numba.njit(caller))(4), gc.isenabled())
        print(type(theirs.overloads[numba.int64,].library) is JITCodeLibrary)
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(code))
    assert python("import script", tmp_path).split() == ["14", "8", "14", "True", "True"]


def test_methods_run_in_any_order_on_a_cache_that_others_have_partly_filled(tmp_path):
    """Each process loads some kernels, and compiles others that call or are called by them."""
    code = """
        import numpy as np, napari_density as nd

        rng = np.random.default_rng(0)
        points = rng.normal(0, 0.2, (900, 5)) + 4 * (np.arange(900) % 3)[:, None]
        print(*(method.fit(points[:, :dims]).n_clusters for method, dims in [{}]))
    """
    on_tree, on_grid = "(nd.DBSCAN(1, 5), 5)", "(nd.DBSCAN(1, 5), 2)"
    hdbscan, shift = "(nd.HDBSCAN(100, 10), 2)", "(nd.MeanShift(0.5), 2)"
    peaks = "(nd.DWGDPC(3, 20), 2)"
    for cache, days in {
        "a": [[on_tree], [hdbscan, shift], [peaks, on_grid, shift, hdbscan, on_tree]],
        "b": [[shift], [peaks, on_tree, shift], [on_tree, hdbscan]],
    }.items():
        for day in days:
            found = python(code.format(", ".join(day)), NUMBA_CACHE_DIR=str(tmp_path / cache))
            assert found.split() == ["3"] * len(day)


def test_editing_a_callee_in_another_file_recompiles_its_caller(tmp_path):
    header = "from napari_density.neighbours.jit import kernel\n"
    (tmp_path / "caller.py").write_text(
        f"{header}from callee import value\n@kernel\ndef outer(): return value()"
    )
    for value in ("1", "22"):
        (tmp_path / "callee.py").write_text(f"{header}@kernel\ndef value(): return {value}")
        assert python("import caller; print(caller.outer())", tmp_path) == value
