"""Valid estimates from imperfect epidemiological data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from epimend.core.errors import ConvergenceError, DataError, EpimendError, FormulaError
from epimend.core.version import VERSION

if TYPE_CHECKING:
    from epimend import simulate as simulate
    from epimend.analysis.analyze import analyze as analyze
    from epimend.analysis.check import check as check
    from epimend.analysis.cumulative_incidence import cumulative_incidence as cumulative_incidence
    from epimend.analysis.fitting import fit as fit
    from epimend.analysis.fpama.api import fpama as fpama
    from epimend.analysis.kaplan_meier import kaplan_meier as kaplan_meier
    from epimend.analysis.linkage import linkage_weights as linkage_weights
    from epimend.analysis.meta.api import meta as meta
    from epimend.analysis.misclassification.api import misclassified as misclassified
    from epimend.analysis.time_updated import time_updated as time_updated
    from epimend.analysis.two_stage.api import two_stage as two_stage
    from epimend.data.read import read as read
    from epimend.data.write import write as write
    from epimend.imputation.api import impute as impute
    from epimend.imputation.errors import Error as Error
    from epimend.imputation.imputations import Imputations as Imputations
    from epimend.models.pooling import pool as pool

__version__ = VERSION

# Loaded on first use, so that `import epimend` and `epimend --help` stay instant.
_HOMES = {
    "Error": "imputation.errors",
    "Imputations": "imputation.imputations",
    "analyze": "analysis.analyze",
    "check": "analysis.check",
    "cumulative_incidence": "analysis.cumulative_incidence",
    "fit": "analysis.fitting",
    "fpama": "analysis.fpama.api",
    "impute": "imputation.api",
    "kaplan_meier": "analysis.kaplan_meier",
    "linkage_weights": "analysis.linkage",
    "meta": "analysis.meta.api",
    "misclassified": "analysis.misclassification.api",
    "pool": "models.pooling",
    "read": "data.read",
    "time_updated": "analysis.time_updated",
    "two_stage": "analysis.two_stage.api",
    "write": "data.write",
}

__all__ = ["ConvergenceError", "DataError", "EpimendError", "FormulaError", "simulate"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "simulate":
        return import_module("epimend.simulate")
    if name not in _HOMES:
        raise AttributeError(f"module 'epimend' has no attribute {name!r}")
    return getattr(import_module(f"epimend.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
