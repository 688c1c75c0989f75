"""Threads, for tasks that spend their time in NumPy: they start at once and share their data."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar
from threading import Event
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

ROWS_PER_THREAD = 10_000  # with fewer, threads mostly wait for the interpreter
BYTES_FOR_THREADS = 1.5e9

_abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)


def cores() -> int:
    from joblib import cpu_count  # heeds affinity and container limits

    return cpu_count()


def threads_for(rows: int, columns: int) -> int:
    """How many threads suit tasks that each hold a few arrays of this size; 1 if none do."""
    if rows < 2 * ROWS_PER_THREAD or rows < ROWS_PER_THREAD * (available := cores()):
        return 1
    return min(available, max(2, int(BYTES_FOR_THREADS / (32 * rows * max(columns, 1)))))


def in_threads(function: Callable[[T], R], items: Sequence[T], threads: int) -> Iterator[R]:
    abandoned = Event()
    with ThreadPoolExecutor(threads, initializer=_abandoned.set, initargs=(abandoned,)) as pool:
        try:
            yield from pool.map(function, items)
        finally:
            abandoned.set()


def stop_if_abandoned() -> None:
    """A thread cannot be killed, so a long task calls this often, and ends soon after Ctrl-C."""
    if (abandoned := _abandoned.get()) is not None and abandoned.is_set():
        raise CancelledError
