"""Sends the parallel map's work to a Dask cluster."""

import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

from epimend.core.errors import OptionError


def active_client() -> Any:
    """The user's Dask client, if there is one; looking never loads Dask."""
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return None
    with suppress(ValueError):
        distributed.get_worker()
        return None  # a task that waits for others can leave them no thread to run on
    with suppress(ValueError):
        return distributed.default_client()
    return None


@contextmanager
def connected(scheduler: str | None) -> Iterator[None]:
    """Within this block, repeated work goes to the cluster at that address."""
    if scheduler is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise OptionError("A scheduler needs Dask: install epimend's 'cluster' extra.") from None
    try:
        client = Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise OptionError(
            f"Cannot reach a Dask scheduler at {scheduler!r}. Start one with 'dask scheduler', "
            "and give the address that it prints."
        ) from error
    with client:
        yield


def on_cluster(
    client: Any, run: Callable[..., list[Any]], function: Any, batches: Sequence[Any]
) -> Iterator[list[Any]]:
    """``run(function, batch)`` for each batch, in order."""
    import cloudpickle

    shared = _shared(client, cloudpickle.dumps(function))
    futures = [client.submit(_run_own_copy, run, shared, batch, pure=False) for batch in batches]
    try:
        yield from (future.result() for future in futures)
    finally:
        client.cancel(futures)


@lru_cache(maxsize=2)
def _shared(client: Any, pickled: bytes) -> Any:
    """The function and its data, which reach each worker once.

    It is the result of a task, not scattered data, so it outlives the worker that held it.
    """
    return client.submit(bytes, pickled, pure=False)


def _run_own_copy(run: Callable[..., list[Any]], pickled: bytes, batch: Any) -> list[Any]:
    """A worker's threads must not share a function, which may keep working arrays."""
    return run(pickle.loads(pickled), batch)
