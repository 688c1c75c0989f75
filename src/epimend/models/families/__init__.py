"""The families of models. Each is one file, which names its subclass of ``Response`` FAMILY."""

from functools import cache
from importlib import import_module
from typing import Any

# Without family=, a model takes the first that says it suits the outcome.
NAMES = (
    "clogit",
    "binomial",
    "gaussian",
    "poisson",
    "negbin",
    "ordinal",
    "cox",
    "weibull",
    "fine-gray",
)


@cache
def family_named(name: str) -> Any:
    """Loaded on demand, since the command's help lists the names and must not wait for NumPy."""
    return import_module(f"{__name__}.{name.replace('-', '_')}").FAMILY
