import os
import signal
from types import SimpleNamespace

import joblib
import pytest
from threadpoolctl import threadpool_info

from epimend.core import parallel
from epimend.core.errors import EpimendError
from epimend.core.parallel import parallel_map


@pytest.mark.parametrize(
    ("seconds", "done_here"),
    [
        ([0.001] * 100, 100),
        ([30] + [0.001] * 99, 100),  # the first compiled
        ([0.001] * 20 + [1] + [0.001] * 79, 100),  # the machine stalled once
        ([0.1] * 100, 2),
        ([30] * 4, 1),
    ],
)
def test_workers_start_only_for_long_jobs(monkeypatch, seconds, done_here):
    elapsed = []
    monkeypatch.setattr(parallel, "time", SimpleNamespace(perf_counter=lambda: sum(elapsed)))
    monkeypatch.setattr(parallel, "parent_process", lambda: None)
    monkeypatch.setattr(parallel, "cores", lambda: 2)
    monkeypatch.setattr(parallel, "_in_workers", lambda function, items, *_: [None] * len(items))
    assert len(parallel_map(elapsed.append, seconds)) == len(seconds)
    assert len(elapsed) == done_here


def test_workers_are_processes_with_one_blas_thread():
    def where(_):
        return os.getpid(), {library["num_threads"] for library in threadpool_info()}

    with joblib.parallel_config("threading"):
        found = parallel_map(where, range(4), workers=1000)
    assert all(process != os.getpid() and threads == {1} for process, threads in found)


def test_a_lost_worker_is_explained():
    with pytest.raises(EpimendError, match="workers=1"):
        parallel_map(lambda _: os.kill(os.getpid(), signal.SIGTERM), range(2), workers=2)


def test_a_job_inside_a_dask_task_runs_there():
    distributed = pytest.importorskip("distributed")
    one_thread = {"processes": False, "n_workers": 1, "threads_per_worker": 1}
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(**loopback, **one_thread) as client:
        assert client.submit(parallel_map, abs, [-1, -2]).result(timeout=60) == [1, 2]
