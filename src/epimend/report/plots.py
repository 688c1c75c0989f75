"""The plots of an analysis or of imputations, by name."""

from collections.abc import Callable

from matplotlib.figure import Figure

from epimend.analysis.analyze import Analysis
from epimend.core.errors import DataError, require_choice
from epimend.core.files import PathLike
from epimend.imputation.imputations import Imputations
from epimend.imputation.overimputation import overimpute
from epimend.report import estimates, imputation_checks, style
from epimend.report.basis import Basis
from epimend.report.missingness import missingness_plot


def plot(subject: Analysis | Imputations, kind: str, path: PathLike | None = None) -> Figure:
    basis = Basis.of(subject)

    def imputations() -> Imputations:
        if basis.imputations is None:
            raise DataError(f"Nothing needed imputing, so there is no {kind!r} plot.")
        return basis.imputations

    plots: dict[str, Callable[[], Figure]] = {
        "missingness": lambda: missingness_plot(basis.gaps, basis.studies),
        "convergence": lambda: imputation_checks.convergence_plot(imputations()),
        "imputed": lambda: imputation_checks.imputed_plot(imputations()),
        "overimputation": lambda: imputation_checks.overimputation_plot(overimpute(imputations())),
    }
    if isinstance(subject, Analysis):
        plots["coefficients"] = lambda: estimates.coefficient_plot(subject)
        plots["comparison"] = lambda: estimates.comparison_plot(subject)
    require_choice("kind", kind, plots)
    return style.saved(plots[kind](), path)
