"""Delta adjustment: supposing that the missing values differ from what the data predict."""

from epimend.core.arrays import FloatArray
from epimend.core.errors import DataError, OptionError
from epimend.data.scales import Scale, as_scale
from epimend.imputation.declare import as_expression
from epimend.imputation.problem import Problem
from epimend.imputation.variables import Continuous, Discrete


def declared_shifts(problem: Problem) -> dict[str, tuple[Scale, float]]:
    """By column: the scale of its shift, and the amount."""
    shifts = {}
    for key, amount in problem.options.shifts.items():
        scale = as_scale(as_expression(key, list(problem.variables)))
        variable = problem.uncertain.get(scale.name) if scale else None
        if scale is None or variable is None or variable.informed.all():
            raise OptionError(
                f"Cannot shift {key!r}. Name a column of the analysis that has missing values, "
                "alone or on a scale such as log(x)."
            )
        if isinstance(variable, Discrete) and key != variable.name:
            raise OptionError(f"Shift the log odds of {variable.name!r} by its name alone.")
        shifts[scale.name] = scale, float(amount)
    return shifts


def shifted(variable: Continuous, cells: FloatArray, scale: Scale, amount: float) -> FloatArray:
    """Cells with a reading, however noisy, are not missing, and stay as drawn."""
    gaps = ~variable.informed[variable.rows]
    cells = cells.copy()
    cells[:, gaps] = scale.backward(scale.forward(cells[:, gaps]) + amount)
    working = variable.encode(cells)
    if not ((working > variable.bounds[0] - 1e-9) & (working < variable.bounds[1] + 1e-9)).all():
        raise DataError(
            f"A shift of {amount:g} takes {scale.expression.label} outside its possible values. "
            "Shift it on a log or logit scale, or by less."
        )
    return cells
