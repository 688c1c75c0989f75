"""Everything a user can say about how to impute."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Annotated, Any

from epimend.core.errors import OptionError
from epimend.core.options import Option, Parallel, Seeded
from epimend.data.options import Detection, Kinds, Range, Study
from epimend.imputation.errors import Error
from epimend.models.options import Modelling, Sampling

MOST_IMPUTATIONS = 10_000
MOST_CYCLES = 100_000


@dataclass(frozen=True)
class Structure:
    """The columns that say how the rows were sampled."""

    study: str | None = None
    weights: str | None = None
    cluster: str | None = None
    survey_strata: str | None = None

    @classmethod
    def of(cls, study: str | None, sampling: Sampling) -> "Structure":
        assert sampling.weights is None or isinstance(sampling.weights, str)
        return cls(study, sampling.weights, sampling.cluster, sampling.survey_strata)


class Options(Kinds, Detection):
    errors: Annotated[
        Mapping[str, float | str | Error],
        Option(
            "Measurement error, by the expression on whose scale it is additive.",
            "EXPRESSION=ERROR",
            "error",
            in_python="An SD, the name of a column of SDs, or an epimend.Error.",
            typed="As log(x)=0.3, x=SD_COLUMN, x=reliability:0.7, x=replicates:x2,x3, "
            "x=gold:true_x, or x=sensitivity:0.9,specificity:95/100.",
        ),
    ] = field(default_factory=dict)
    auxiliary: Annotated[
        Sequence[str],
        Option("Further columns, or expressions such as log(x), that help to impute.", "COLUMN..."),
    ] = ()
    method: Annotated[
        str, Option("How to impute.", choices=("auto", "emb", "chained", "compatible"))
    ] = "auto"
    across: Annotated[
        str,
        Option(
            "How studies inform each other.",
            choices=("auto", "within", "stratified", "mixed", "mlmi", "two-stage"),
        ),
    ] = "auto"
    cycles: Annotated[
        int | None, Option("A fixed length for the chains, which otherwise run until mixed.", "N")
    ] = None
    columns: Annotated[Sequence[str], Option("Columns to impute.", "COLUMN...", "column")] = ()
    ignore: Annotated[Sequence[str], Option("Columns to pass through untouched.", "COLUMN...")] = ()
    scales: Annotated[
        Mapping[str, str],
        Option(
            "By column, to impute on: identity, log, log10, sqrt or logit.", "COLUMN=SCALE", "scale"
        ),
    ] = field(default_factory=dict)
    bounds: Annotated[
        Mapping[str, Range],
        Option(
            "Possible values, by column.",
            "COLUMN=LOW:HIGH",
            in_python="As (low, high), with None for an open end.",
            typed="As x=0:100 or x=0:",
        ),
    ] = field(default_factory=dict)
    priors: Annotated[
        Mapping[tuple[Hashable, str], tuple[float, float]],
        Option(
            "Normal priors on single cells, in the column's own units.",
            "COLUMN=ROW:MEAN:SD",
            "prior",
            in_python="As {(row label, column): (mean, sd)}.",
            typed="Rows count from 1.",
        ),
    ] = field(default_factory=dict)
    models: Annotated[
        Mapping[str, str | Callable[..., Any]],
        Option(
            "By column: flexible (the default for numbers), linear (plain and normal), pmm, "
            "logistic, multinomial, ordinal or count.",
            "COLUMN=MODEL",
            "model",
            in_python="Or a function (y, X, X_new, rng) that returns a draw for each row of X_new.",
        ),
    ] = field(default_factory=dict)
    predictors: Annotated[
        Mapping[str, Sequence[str]],
        Option("By column: the columns that predict it. The outcome always does.", "COLUMN=A,B"),
    ] = field(default_factory=dict)
    ridge: Annotated[
        float, Option("For emb: a prior of no correlation that is worth this many rows.", "X")
    ] = 0.0
    survival_time: Annotated[
        str,
        Option("For emb and chained: how survival time predicts.", choices=("hazard", "log")),
    ] = "hazard"
    time: Annotated[
        str | None,
        Option(
            "With cluster: the column that orders each person's rows, or terms of it such as "
            '"day + I(day^2)". For Surv(start, stop, event) it defaults to start.',
            "TERMS",
        ),
    ] = None
    last_contact: Annotated[
        str | None,
        Option(
            "When those lost to follow-up were last seen; empty for the others. Missing outcomes "
            "are then imputed from those who were lost and traced.",
            "COLUMN",
        ),
    ] = None
    shifts: Annotated[
        Mapping[str, float],
        Option(
            "By expression: an amount added to its imputed gaps (log odds for categories), to "
            "suppose that they are missing not at random. 'y | arm == 1' shifts only those rows.",
            "EXPRESSION=AMOUNT",
            "shift",
        ),
    ] = field(default_factory=dict)
    applies: Annotated[
        Mapping[str, str | bool],
        Option(
            "By column: the condition under which it exists, such as 'smoker == 1'. Elsewhere it "
            "stays empty and adds nothing to a term. True says that it exists for everyone.",
            "COLUMN=CONDITION",
        ),
    ] = field(default_factory=dict)
    derived: Annotated[
        Mapping[str, str],
        Option(
            "By column: the expression that gives it, such as 'weight / (height / 100)^2'. It is "
            "then worked out from those columns, and never imputed on its own.",
            "COLUMN=EXPRESSION",
        ),
    ] = field(default_factory=dict)
    mlmi_draw: Annotated[
        str, Option("How MLMI draws its parameters.", choices=("corrected", "published"))
    ] = "corrected"

    def __post_init__(self) -> None:
        super().__post_init__()
        for key, shift in self.shifts.items():
            if not (isinstance(shift, Real) and -math.inf < shift < math.inf):
                raise OptionError(f"The shift of {key!r} must be a number, not {shift!r}.")
        if self.cycles is not None:
            require_count("cycles", self.cycles, MOST_CYCLES)
        if not (isinstance(self.ridge, Real) and 0 <= self.ridge < math.inf):
            raise OptionError(f"ridge={self.ridge!r} must be a number of rows, zero or more.")

    @property
    def ordinal(self) -> set[str]:
        """The columns that the user declared to be so."""
        return {x for x, word in (*self.kinds.items(), *self.models.items()) if word == "ordinal"}


def imputations_option(meaning: str = "How many imputations.", form: str = "N") -> Option:
    return Option(meaning, form, "--m -m")


class ImputeCall(Study, Options, Modelling, Seeded, Parallel):
    data: Annotated[Any, Option("A pandas, Polars or Arrow table.", None)] = field(kw_only=False)
    formula: Annotated[str | None, Option("That of the analysis which is to follow.", None)] = (
        field(default=None, kw_only=False)
    )
    m: Annotated[int, imputations_option()] = 20


def require_count(option: str, value: Any, most: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or not 1 <= int(value) <= most:
        raise OptionError(f"{option}={value!r} must be a whole number from 1 to {most:,}.")
