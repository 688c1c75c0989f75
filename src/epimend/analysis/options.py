"""The arguments of each analysis."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Annotated, Any

from epimend.core.files import PathLike
from epimend.core.options import Group, Option, Parallel, Seeded
from epimend.data.options import STUDY, Detection, Kinds, Study
from epimend.imputation.options import Options, imputations_option
from epimend.models.options import Competing, Estimating, Fitting, OfFormula, Penalising, Sampling

Stated = str | float | tuple[int, int] | None
Order = Annotated[
    str,
    Option(
        "Of Rubin's rules and meta-analysis. By default the rules come first only after imputation "
        "within studies, since any other correlates the studies.",
        choices=("auto", "rubin-first", "meta-first"),
    ),
]
MetaMethod = Annotated[
    str,
    Option(
        "For the variance between studies; pm is Paule-Mandel, and dl DerSimonian-Laird.",
        choices=("reml", "ml", "pm", "dl", "fixed"),
    ),
]
Interval = Annotated[
    str,
    Option(
        "Of a random-effects estimate; hk is Hartung-Knapp, never narrower than a fixed effect's.",
        choices=("hk", "normal"),
    ),
]
Accuracy = Annotated[
    Stated,
    Option(
        'A formula such as "~ molar", a fixed number, or published counts. By default, the terms '
        "of the model whose columns the validation data also have.",
        "MODEL",
        in_python="Counts are (correct, total).",
        typed="Counts are as 45/50.",
    ),
]
RATIO = Option('What the estimates are the logarithm of, such as "Odds ratio", to show ratios.')
_AUTOMATIC_M = imputations_option(
    "How many imputations. auto takes 20, and then as many more, up to 200, as it needs for "
    "standard errors to repeat within 5% under another seed.",
    "N|auto",
)


class Dropping(Group):
    complete_cases: Annotated[
        bool, Option("Leave out rows with missing values, which are otherwise an error.", "")
    ] = False


class Resuming(Group):
    checkpoint: Annotated[
        PathLike | None, Option("Save runs here as they end, and resume from it.", "FILE")
    ] = None


class Pooling(Group):
    """How a two-stage analysis combines the studies' estimates."""

    order: Order = "auto"
    meta_method: MetaMethod = "reml"
    interval: Interval = "hk"


class FitCall(OfFormula, Fitting, Kinds, Dropping, Parallel):
    study: Annotated[
        str | None,
        Option(
            "The column that names each row's study, by which rows left out are counted. It is not "
            "thereby a term.",
            "COLUMN",
        ),
    ] = None


class AnalyzeCall(OfFormula, Study, Options, Fitting, Pooling, Seeded, Parallel):
    m: Annotated[int | str, _AUTOMATIC_M] = "auto"


class RehearseCall(AnalyzeCall, Resuming):
    hide: Annotated[
        Mapping[str, float] | None,
        Option(
            "By column, the share to hide; by default, the share that is really missing. Values "
            "are hidden more often where the outcome is higher, to put complete cases to the test.",
            "COLUMN=SHARE",
        ),
    ] = None
    runs: Annotated[int, Option("How many data sets.", "N")] = 200
    m: Annotated[int | str, _AUTOMATIC_M] = 20


class TwoStageCall(OfFormula, Study, Penalising, Kinds, Dropping, Parallel):
    order: Order = Pooling.order
    method: MetaMethod = Pooling.meta_method
    interval: Interval = Pooling.interval


class MetaCall(Kinds):
    estimates: Annotated[
        Any,
        Option(
            "K numbers, with ratios on the log scale. K rows of p outcomes give a multivariate "
            "analysis, in which NaN means not reported. A pandas index labels the studies.",
            None,
        ),
    ] = field(kw_only=False)
    variances: Annotated[
        Any,
        Option(
            "In the shape of the estimates. For several outcomes, K covariance matrices instead, "
            "or K rows that hold their upper triangles row by row (v11, v12, v22); entries for "
            "unreported outcomes are ignored.",
            None,
        ),
    ] = field(default=None, kw_only=False)
    method: MetaMethod = field(default=Pooling.meta_method, kw_only=False)
    interval: Interval = field(default=Pooling.interval, kw_only=False)
    se: Annotated[Any, Option("Standard errors, instead of variances.", None)] = None
    studies: Annotated[Any, Option("Labels for the studies.", None)] = None
    data: Annotated[
        Any,
        Option(
            "A table with a row for each study; the other inputs may then name its columns.", None
        ),
    ] = None
    moderators: Annotated[
        Any,
        Option(
            'For a meta-regression: terms in the columns, such as "latitude + C(design)".',
            "TERMS",
            in_python="Or the values themselves.",
        ),
    ] = None
    correlation: Annotated[
        float | None,
        Option("The within-study correlation to assume between outcomes given without one.", "X"),
    ] = None
    between: Annotated[
        str,
        Option(
            "The outcomes' between-study covariance; diagonal fixes its correlations at zero.",
            choices=("unstructured", "diagonal"),
        ),
    ] = "unstructured"
    ratio: Annotated[str | None, RATIO] = None


class FpamaCall(OfFormula, Estimating, Kinds, Seeded, Parallel):
    study: Annotated[str, STUDY]
    exposure: Annotated[
        str | Sequence[str] | None,
        Option("Columns or terms of the formula; by default its first term.", "TERM..."),
    ] = None
    correlation: Annotated[
        str,
        Option("How to correlate a study's estimates.", choices=("sandwich", "bootstrap")),
    ] = "sandwich"
    replicates: Annotated[int, Option("For the bootstrap.", "N")] = 200
    method: Annotated[str, Option("For the joint meta-analysis.", choices=("reml", "ml"))] = "reml"
    m: Annotated[int, imputations_option("Imputations of any sporadic gaps.")] = 20


class MisclassifiedCall(OfFormula, Kinds, Dropping, Seeded, Parallel):
    validation: Annotated[
        Any, Option("A separate study with both the recorded outcome and truth.", None)
    ] = None
    truth: Annotated[
        str | None,
        Option(
            'The column of true outcomes, or a comparison such as "histol == 2". Without a '
            "separate study it is in the main data, empty in the rows that were not validated.",
            "COLUMN",
        ),
    ] = None
    sensitivity: Accuracy = None
    specificity: Accuracy = None
    priors: Annotated[
        Mapping[str, float] | None,
        Option(
            "Prior scales to change: intercept (5), slope (2.5), accuracy_intercept (5), "
            "accuracy_slope (2.5) and sd (2.5).",
            "NAME=SD",
            "prior",
        ),
    ] = None
    chains: Annotated[int, Option("Markov chains.", "N")] = 4
    draws: Annotated[
        int | None,
        Option(
            "A fixed number per chain. By default sampling goes on until every R-hat is under 1.01 "
            "and every effective size exceeds 400.",
            "N",
        ),
    ] = None
    max_draws: Annotated[int, Option("Per chain, before giving up.", "N")] = 16_000


class CheckCall(Kinds, Detection):
    data: Annotated[Any, Option("Any table.", None)] = field(kw_only=False)
    study: Annotated[str | None, STUDY] = field(default=None, kw_only=False)


class KaplanMeierCall(OfFormula, Sampling, Competing, Kinds, Dropping):
    times: Annotated[Any, Option("Those of the table; by default a few round ones.", None)] = None


class LinkageCall(Kinds):
    data: Annotated[
        Any,
        Option(
            "One row for each person. The traced must carry the outcomes that tracing found.", None
        ),
    ] = field(kw_only=False)
    formula: Annotated[
        str, Option('Such as "traced ~ age + sex". Only the lost need values for it.', None)
    ] = field(kw_only=False)
    lost: Annotated[
        str,
        Option("Who was lost: a yes-or-no column, or a condition such as 'status == 3'.", "COLUMN"),
    ]


class TimeUpdatedCall(Kinds):
    people: Annotated[Any, Option("A row for each person.", None)] = field(kw_only=False)
    visits: Annotated[Any, Option("A row for each visit.", None)] = field(kw_only=False)
    id: Annotated[str, Option("Names the person in both tables.", "COLUMN")]
    time: Annotated[str, Option("The time of each visit.", "COLUMN")]
    stop: Annotated[str, Option("The end of each person's follow-up.", "COLUMN")]
    event: Annotated[
        str,
        Option(
            'A yes-or-no column of the people. A condition, such as "status == 2", gives a column '
            "named event.",
            "COLUMN",
        ),
    ]
    competing: Annotated[
        str | None,
        Option(
            "A condition on the people for an event that competes with it, which gives a column "
            "named competing.",
            "CONDITION",
        ),
    ] = None
    start: Annotated[
        str | None,
        Option(
            "The beginning of follow-up, if not zero. With dates it is required, and the rows "
            "count days from it.",
            "COLUMN",
        ),
    ] = None
    markers: Annotated[
        str | Sequence[str] | None,
        Option(
            "Columns of the visits; by default all that the people lack.", "COLUMN...", "marker"
        ),
    ] = None
    gap: Annotated[
        float | Mapping[str, float] | None,
        Option(
            "How long a measurement lasts before the marker counts as missing, for all or by "
            "marker. By default it lasts until the next.",
            "[MARKER=]LENGTH",
        ),
    ] = None
