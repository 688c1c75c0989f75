"""What a user can say about a model, beside its formula."""

from collections.abc import Collection
from dataclasses import field
from typing import Annotated, Any

from epimend.core.errors import OptionError
from epimend.core.options import Group, Option
from epimend.models import families

_QUASI = {
    "quasipoisson": "Use family='poisson', whose standard errors allow for overdispersion.",
    "quasibinomial": "Use family='binomial'. It takes sampling weights as it is; for overdispersed "
    "cbind() counts, name a column that numbers the rows in cluster=.",
}


class Sampling(Group):
    weights: Annotated[
        str | Collection[float] | None,
        Option(
            "The column of sampling weights (zero allowed), which gives sandwich standard errors.",
            "COLUMN",
            in_python="Or the weights themselves, as a Series or an array.",
        ),
    ] = None
    cluster: Annotated[
        str | None,
        Option(
            "The column that ties rows together, which gives sandwich standard errors.", "COLUMN"
        ),
    ] = None
    survey_strata: Annotated[
        str | None,
        Option(
            "The column of a survey's strata. cluster then names the sampling units, which may be "
            "numbered within them.",
            "COLUMN",
        ),
    ] = None
    counts: Annotated[
        str | None, Option("The column that says how many people each row stands for.", "COLUMN")
    ] = None


class Competing(Group):
    competing: Annotated[
        str | bool | None,
        Option(
            "Events after which that of Surv() cannot happen, as a condition such as "
            "'status == 1'. By default, in Surv(time, status == 2), every other code but 0.",
            "CONDITION|false",
            in_python="False takes all other rows as censored.",
        ),
    ] = None


class Modelling(Sampling, Competing):
    family: Annotated[
        str | None,
        Option(
            "By default cox for Surv(), binomial for two values, and otherwise gaussian.",
            choices=families.NAMES,
        ),
    ] = None

    def __post_init__(self) -> None:
        if isinstance(self.family, str) and self.family in _QUASI:
            raise OptionError(f"There is no family {self.family!r}. {_QUASI[self.family]}")
        super().__post_init__()


class Estimating(Modelling):
    variance: Annotated[
        str,
        Option(
            "auto takes a small-sample sandwich for weights, clusters, Poisson and Fine-Gray "
            "models; model is R's default.",
            choices=("auto", "model", "sandwich"),
        ),
    ] = "auto"
    ties: Annotated[str, Option("For tied event times.", choices=("efron", "breslow"))] = "efron"


class Penalising(Estimating):
    penalty: Annotated[
        str | None, Option("For a term that separates the outcome.", choices=("firth",))
    ] = None


class Fitting(Penalising):
    reml: Annotated[
        bool, Option("For linear mixed models: REML, or maximum likelihood.", "", "--reml/--ml")
    ] = True
    quadrature: Annotated[
        bool,
        Option(
            "For logistic and Poisson mixed models: quadrature where it matters, or always the "
            "Laplace approximation.",
            "",
            "--quadrature/--laplace",
        ),
    ] = True


class OfFormula(Group):
    data: Annotated[
        Any,
        Option(
            "A pandas, Polars or Arrow table; or Imputations, or a table that stacks them.", None
        ),
    ] = field(kw_only=False)
    formula: Annotated[str, Option('Such as "Surv(time, died) ~ log(cd4) + age".', None)] = field(
        kw_only=False
    )


class PoolCall(Group):
    fits: Annotated[
        Any,
        Option(
            "Results of fit, statsmodels or lifelines. With variances, the estimates instead: m "
            "numbers, or m rows with a column for each term.",
            None,
        ),
    ] = field(kw_only=False)
    variances: Annotated[
        Any,
        Option(
            "Squared standard errors in the shape of the estimates, or m covariance matrices.", None
        ),
    ] = field(default=None, kw_only=False)
    df: Annotated[
        float | None,
        Option(
            "Degrees of freedom of the analysis of one complete data set.",
            "X",
            in_python="By default the fits' own, and infinite for plain numbers.",
        ),
    ] = None
