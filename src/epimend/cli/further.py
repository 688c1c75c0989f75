"""The options of ``analyze`` that ask for more than its table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from epimend.cli import values
from epimend.cli.options import Compare, PerStudy, Texts, flag, option
from epimend.cli.reading import Reading
from epimend.core.errors import OptionError, listing, require_choice
from epimend.data.quoting import unquoted

if TYPE_CHECKING:
    from epimend.analysis.analyze import Analysis
    from epimend.models.result import Result

_VARIED = {
    "error": "errors",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "shift": "shifts",
}
# Options that would otherwise pass unnoticed, with those that give them a use.
_NEEDS = {
    "ref": ("curve",),
    "given": ("curve",),
    "times": ("predict", "kaplan_meier", "cumulative_incidence"),
    "time_scale": ("proportional_hazards",),
    "vary_null": ("vary",),
    "vary_m": ("vary",),
}
_OVER_TIME = {
    "kaplan-meier": "Kaplan-Meier survival",
    "cumulative-incidence": "Cumulative incidence",
}
Request = tuple[str, str | None, Callable[["Analysis"], "Result"]]  # kind, title, work


@dataclass(frozen=True)
class Further:
    compare: Compare = False
    per_study: PerStudy = False
    term: Annotated[
        Texts, option("Limit --per-study, --forest and --vary to this term.", "TERM")
    ] = None
    test: Annotated[Texts, option('Test terms jointly, as "age; sex".', "TERMS")] = None
    contrast: Annotated[
        Texts, option('A weighted sum of coefficients, as "a=1; b=-1".', "TERM=WEIGHT")
    ] = None
    curve: Annotated[
        Texts, option("A column's effect along its range, or at these values.", "COLUMN[=X,X]")
    ] = None
    ref: Annotated[Texts, option("The value that a curve compares with.", "COLUMN=X")] = None
    given: Annotated[Texts, option("Fix a column that a curve interacts with.", "COLUMN=X")] = None
    predict: Annotated[Path | None, option("Predict for the rows of this file.", "FILE")] = None
    kaplan_meier: Annotated[
        Texts, option('Survival curves by "sex", "cut(x, [50])" or, for all, "1".', "GROUPS")
    ] = None
    cumulative_incidence: Annotated[
        Texts, option("Curves of risk beside competing events, by the same groups.", "GROUPS")
    ] = None
    times: Annotated[str | None, option("For --predict and for those curves.", "T,T")] = None
    proportional_hazards: Annotated[
        bool, flag("--proportional-hazards", "Test that hazard ratios are constant.")
    ] = False
    time_scale: Annotated[
        str | None, option("For that test: km (the default), rank, identity or log.")
    ] = None
    vary: Annotated[
        Texts,
        option(
            'A sensitivity analysis over error, shift, sensitivity or specificity, as "error:log(x)'
            '=0.1,0.2"; join several with ";" for every combination.',
            "WHAT:EXPRESSION=X,X",
        ),
    ] = None
    vary_null: Annotated[
        float | None, option("The estimate (a log, for ratios) at which it tips.", "X")
    ] = None
    vary_m: Annotated[int | None, option("Imputations at each of its points.", "N")] = None

    def requests(self, reading: Reading) -> list[Request]:
        """Read now, so that a slip in any of them does not wait for the imputations."""
        for name, others in _NEEDS.items():
            if getattr(self, name) is not None and not any(getattr(self, x) for x in others):
                needed = " or --".join(others)
                raise OptionError(f"--{name} needs --{needed}.".replace("_", "-"))
        return [*self._of_terms(), *self._curves(), *self._over_time(reading), *self._varied()]

    def _of_terms(self) -> Iterator[Request]:
        if groups := [values.parts(text) for text in self.test or ()]:
            yield "test", None, lambda analysis: analysis.tests(*groups)
        sums = [values.by_name("--contrast", values.parts(x), _finite) for x in self.contrast or ()]

        def contrasts(analysis: "Analysis") -> "Result":
            return analysis.contrast({analysis.contrast(each).terms[0]: each for each in sums})

        if sums:
            yield "contrast", "Contrasts", contrasts

    def _curves(self) -> Iterator[Request]:
        at = values.by_name("--curve", [x for x in self.curve or () if "=" in x], values.numbers)
        at |= {name: None for name in self.curve or () if "=" not in name}
        refs = values.by_name("--ref", self.ref, float)
        fixed = values.by_name("--given", self.given)
        if strays := refs.keys() - at.keys():
            raise OptionError(f"--ref names {listing(strays)}, which has no --curve.")

        def curve(analysis: "Analysis", name: str) -> "Result":
            model = analysis.plan.model
            blocks = model.design.involving([name])
            partners = {other for block in blocks for other in block.variables} - {name}
            # With several curves, each takes only the columns that it interacts with.
            given = {
                x: text if model.table[x].storage == "labels" else values.number_or_word(text)
                for x, text in fixed.items()
                if x in partners or len(at) == 1
            }
            return analysis.curve(name, at[name], refs.get(name), given, self.compare)

        for name in at:
            yield "curve", f"The curve in {name}", partial(curve, name=name)

    def _over_time(self, reading: Reading) -> Iterator[Request]:
        times = self.times and values.parsed("--times", self.times, values.numbers)
        for kind, name in _OVER_TIME.items():
            for groups in getattr(self, kind.replace("-", "_")) or ():
                title = None if groups.strip() == "1" else f"{name} by {groups}"
                yield kind, title, partial(_survival, kind=kind, groups=groups, times=times)
        if self.predict is not None:
            new = reading.read_alike(self.predict)
            yield "predict", "Predictions", lambda analysis: analysis.predict(new, times)
        if self.proportional_hazards:
            scale = self.time_scale or "km"
            yield "proportional-hazards", None, lambda fit: fit.proportional_hazards(scale)

    def _varied(self) -> Iterator[Request]:
        for text in self.vary or ():
            grids: dict[str, Any] = {}
            for key, grid in values.by_name("--vary", values.parts(text), values.numbers).items():
                what, _, target = (unquoted(part.strip()) for part in key.partition(":"))
                require_choice("--vary", what, _VARIED)
                grids.setdefault(_VARIED[what], {})[target] = grid
            grids |= {"terms": self.term, "null": self.vary_null or 0.0, "m": self.vary_m}
            yield "vary", "Sensitivity analysis", methodcaller("sensitivity", **grids)


def _finite(text: str) -> float:
    if not abs(weight := float(text)) < 1e100:
        raise ValueError
    return weight


def _survival(analysis: "Analysis", kind: str, groups: str, times: Any) -> "Result":
    from epimend.analysis.cumulative_incidence import cumulative_incidence
    from epimend.analysis.kaplan_meier import kaplan_meier
    from epimend.data.expression import Name

    model = analysis.plan.model
    own, survival = model.specification, model.formula.survival
    groups = str(Name(groups)) if groups in model.table and groups != "1" else groups
    if survival is None:
        raise OptionError(f"--{kind} needs an outcome of the form Surv(time, event).")
    return (kaplan_meier if kind == "kaplan-meier" else cumulative_incidence)(
        analysis.imputations or model.table.frame,
        f"Surv({', '.join(map(str, survival.parts))}) ~ {groups}",
        times=times, weights=own.weights, cluster=own.cluster, kinds=model.table.kinds,
        competing=own.competing,
    )  # fmt: skip
