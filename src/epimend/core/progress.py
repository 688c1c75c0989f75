"""Lets long loops announce their progress without knowing who is watching."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
Tracker = Callable[[Iterable[Any], int, str], Iterable[Any]]

_tracker: ContextVar[Tracker | None] = ContextVar("tracker", default=None)


@contextmanager
def tracking(tracker: Tracker | None) -> Iterator[None]:
    """Send the progress of the loops run inside this block to ``tracker``."""
    token = _tracker.set(tracker)
    try:
        yield
    finally:
        _tracker.reset(token)


def track(items: Iterable[T], total: int, label: str) -> Iterable[T]:
    tracker = _tracker.get()
    return items if tracker is None else tracker(items, total, label)
