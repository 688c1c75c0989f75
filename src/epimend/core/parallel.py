"""The seeded parallel map behind everything that repeats."""

import secrets
import signal
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from epimend.core.cluster import active_client, on_cluster
from epimend.core.errors import OptionError
from epimend.core.progress import track, tracking
from epimend.core.threads import cores, in_threads, threads_for

T = TypeVar("T")
R = TypeVar("R")

# Starting workers and importing epimend in them takes over a second.
SECONDS_WORTH_WORKERS = 4.0
SECONDS_PER_BATCH = 0.5

_inside_task: ContextVar[bool] = ContextVar("inside_task", default=False)


def resolve_seed(seed: int | None) -> int:
    """The user's seed, or a fresh one to record."""
    if seed is None:
        return secrets.randbelow(2**31)
    if not isinstance(seed, Integral) or seed < 0:
        raise OptionError(f"seed={seed!r} must be a whole number, zero or more.")
    return int(seed)


def stream(seed: int, *key: int) -> np.random.Generator:
    """The random stream that ``key`` names; streams with different keys are independent."""
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=key)))


def parallel_map(
    function: Callable[[T], R],
    items: Sequence[T],
    workers: int | None = None,
    label: str = "Working",
    keep: Callable[[R], Any] = lambda result: result,
    arrays: tuple[int, int] = (0, 0),
) -> list[R]:
    """``[keep(function(item)) for item in items]``, with the same result for any ``workers``.

    By default workers start only once the job has shown itself long enough to repay them, or
    the work goes to the active Dask client. ``keep`` runs here, as each result arrives.
    A ``function`` that changes nothing shared may give the rows and columns of its ``arrays``;
    where they are long, threads take the place of workers.
    """
    if workers is not None and (not isinstance(workers, Integral) or workers < 1):
        raise OptionError(f"workers={workers!r} must be a whole number, one or more.")
    if _inside_task.get():
        return [keep(function(item)) for item in items]
    with single_threaded(), closing(_results(function, items, workers, arrays)) as results:
        return [keep(result) for result in track(results, len(items), label)]


@contextmanager
def single_threaded() -> Iterator[None]:
    """Keep BLAS on one thread, so that its sums have one order and cores are not oversold."""
    with _blas().limit(limits=1):
        yield


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be found)

    return ThreadpoolController()


def _results(
    function: Callable[[T], R], items: Sequence[T], workers: int | None, arrays: tuple[int, int]
) -> Generator[R, None, None]:
    if workers is None and (client := active_client()) is not None:
        batches = _batches(items, min(-(-len(items) // 64), 10))
        for results in on_cluster(client, _run_in_worker, function, batches):
            yield from results
        return
    if workers is None and len(items) > 1 and (threads := threads_for(*arrays)) > 1:
        yield from in_threads(lambda item: _run_batch(function, [item])[0], items, threads)
        return
    if workers is not None and workers > 1 and len(items) > 1:
        yield from _in_workers(function, items, workers, min(-(-len(items) // (2 * workers)), 20))
        return
    quickest = float("inf")
    for done, item in enumerate(items, start=1):
        started = time.perf_counter()
        yield from _run_batch(function, [item])
        quickest = min(quickest, time.perf_counter() - started)
        # The first task may have paid for compiling, so judge from the second.
        left = len(items) - done
        worthwhile = done > 1 and left > 1 and quickest * left > SECONDS_WORTH_WORKERS
        if workers is None and worthwhile and cores() > 1:
            yield from _in_workers(function, items[done:], -1, int(SECONDS_PER_BATCH / quickest))
            return


def _in_workers(
    function: Callable[[T], R], items: Sequence[T], workers: int, batch: int
) -> Iterator[R]:
    from joblib import Parallel, delayed

    batches = _batches(items, batch)
    # Ctrl-C reaches the workers too; they leave it to this process, which then ends them.
    pool = Parallel(
        n_jobs=workers,
        return_as="generator",
        batch_size=1,
        mmap_mode="c",
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )
    for results in pool(delayed(_run_in_worker)(function, part) for part in batches):
        yield from results


def _batches(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + max(size, 1)] for start in range(0, len(items), max(size, 1))]


def _run_in_worker(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with single_threaded():
        return _run_batch(function, items)


def _run_batch(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    token = _inside_task.set(True)
    try:
        with tracking(None):
            return [function(item) for item in items]
    finally:
        _inside_task.reset(token)
