"""Jobs on long arrays share threads."""

import threading
import time

import numpy as np
import pandas as pd
import pytest

import epimend as em
from epimend.core import threads
from epimend.core.parallel import parallel_map


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 2)


def test_only_long_arrays_leave_the_main_thread():
    def where(**options):
        return set(parallel_map(lambda _: threading.get_ident(), range(4), **options))

    main = threading.get_ident()
    assert where(arrays=(300, 5)) == where(arrays=(10**5, 5), workers=1) == {main}
    assert main not in where(arrays=(10**5, 5))


def test_memory_limits_the_threads(monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 16)
    assert threads.threads_for(200_000, 10) == 16
    assert threads.threads_for(1_000_000, 20) == 2


@pytest.mark.parametrize("method", ["auto", "emb", "chained"])
def test_threads_change_no_number(monkeypatch, method):
    monkeypatch.setattr(threads, "ROWS_PER_THREAD", 10)
    simulated = em.simulate.hiv(n=1000, seed=1)
    tables = [
        em.analyze(
            simulated.data, simulated.formula, **simulated.options | {"method": method},
            m=6, seed=1, workers=workers,
        ).table()
        for workers in (1, None)
    ]  # fmt: skip
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_an_interrupt_ends_the_running_tasks():
    ran_out = []

    def task(k):
        for _ in range(3000 * k):
            threads.stop_if_abandoned()
            time.sleep(0.01)
        ran_out.append(k)

    def interrupt(_):
        raise KeyboardInterrupt

    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        parallel_map(task, np.arange(5), keep=interrupt, arrays=(10**5, 5))
    assert (ran_out, threading.active_count()) == ([0], before)
