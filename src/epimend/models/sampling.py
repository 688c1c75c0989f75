"""How a model's rows were sampled, and so which variance its estimates get."""

from collections.abc import Collection

from epimend.core.errors import DataError, OptionError
from epimend.data.counts import refuse_counts_as_weights
from epimend.data.formula import Formula
from epimend.data.sampling_units import require_strata_declared
from epimend.data.table import Table
from epimend.models.families.response import Response
from epimend.models.options import Estimating, Sampling
from epimend.stats.units import Units


def require_as_declared(table: Table, sampling: Sampling, variables: Collection[str]) -> None:
    """Refuse weights that look like counts, and clusters that look numbered within strata."""
    if not isinstance(sampling.weights, str) or sampling.survey_strata:
        return
    if sampling.cluster:
        require_strata_declared(table, sampling.cluster)
    elif not sampling.counts:
        table.weights(sampling.weights)
        refuse_counts_as_weights(table, sampling.weights, variables)


def takes_sandwich(options: Estimating, formula: Formula, response: Response) -> bool:
    grouped = bool(options.cluster or options.survey_strata)
    if formula.bars and (options.variance == "sandwich" or options.survey_strata):
        raise OptionError(
            "Random effects cannot be combined with variance='sandwich' or survey_strata=. Remove "
            "the bar and name its column in cluster=, which estimates the population's average."
        )
    if options.variance == "auto":
        return grouped or bool(options.weights) or (response.is_working and not formula.bars)
    if options.variance == "model" and grouped:
        raise OptionError(
            "variance='model' takes the rows for independent, so it would ignore cluster= and "
            "survey_strata=. Leave variance= out."
        )
    if options.variance == "model" and options.weights and not response.is_linear:
        raise OptionError(
            "variance='model' is wrong for sampling weights. Leave it out; or, if a row stands for "
            "several people, name that column in counts= (--counts) rather than weights=."
        )
    return options.variance == "sandwich"


def require_spare_units(units: Units, sampling: Sampling) -> None:
    if units.df > 0:
        return
    if units.strata is None:
        raise DataError(f"{sampling.cluster!r} has one cluster; remove cluster=.")
    raise DataError(
        f"No stratum of {sampling.survey_strata!r} has two sampling units among the rows analysed. "
        "Check that survey_strata= and cluster= are not swapped, or merge similar strata."
    )
