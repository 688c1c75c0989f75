"""Which columns take part in an imputation, and why the others do not."""

import re
from dataclasses import dataclass, field

import numpy as np

from epimend.core.errors import DataError, OptionError, listing
from epimend.core.options import as_names
from epimend.data.column import Column
from epimend.data.table import Table
from epimend.facts.columns import Untouched
from epimend.facts.fact import Fact
from epimend.imputation.options import Options

MOST_UNASKED_LEVELS = 100
_ID_NAME = re.compile(r"(?i)(^|[\W_])(id|eid|pid|patid|seqno|seqn)$|(?-i:[a-z]I[dD]$)")


@dataclass
class Selection:
    names: list[str] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)


def select(
    table: Table, options: Options, named: list[str], reserved: set[str], has_formula: bool
) -> Selection:
    """``named`` columns were asked for; ``reserved`` ones have other jobs, such as weights.

    Without a formula the remaining columns join in too, unless ``columns=`` limits the work, in
    which case only complete ones help to predict.
    """
    for name in options.ignore:
        table.series(name)
    if clash := [name for name in named if name in options.ignore]:
        raise OptionError(
            f"{listing(clash)} is both ignored and needed by the imputation. Impute it, or stop "
            "using it."
        )
    wanted = [name for names in options.predictors.values() for name in as_names(names)]
    selection, passed = Selection(), []
    offered = [] if has_formula else [name for name in table.names if name not in reserved]
    for name in dict.fromkeys([*named, *wanted, *offered]):
        if name in options.ignore and name not in wanted:
            continue
        asked = name in named or name in wanted
        if options.columns and not asked and table.series(name).hasnans:
            continue
        column = table[name]
        to_impute = name in named or not (has_formula or options.columns or name in options.ignore)
        if column.gaps.any() and not to_impute:
            if asked:
                raise DataError(
                    f"The predictor {name!r} has missing values but is not being imputed. Impute "
                    "it (add it to columns=), or stop using it."
                )
        elif column.kind == "empty":
            raise DataError(
                f"{name!r} has no values at all, so there is nothing to impute it from. Remove "
                f"it, or pass it through with ignore=[{name!r}] (--ignore)."
            )
        elif column.kind == "text" and column.missing.any() and name in options.columns:
            raise DataError(f"{name!r} looks like an ID or free text, which cannot be imputed.")
        elif column.kind == "text" or (not asked and _identifies(column, options)):
            passed.append(name)
        else:
            selection.names.append(name)
    if passed:
        selection.facts.append(Untouched(tuple(passed)))
    return selection


def _identifies(column: Column, options: Options) -> bool:
    if column.name in options.kinds:
        return False
    if column.kind == "nominal":
        return len(column.support) > MOST_UNASKED_LEVELS or bool(_ID_NAME.search(column.name))
    if column.storage != "number" or column.discrete or (column.observed % 1).any():
        return False
    numbering = len(column.support) == len(column.values) == np.ptp(column.observed) + 1
    return (numbering and len(column.values) > 20) or bool(_ID_NAME.search(column.name))
