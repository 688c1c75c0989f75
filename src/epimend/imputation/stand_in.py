"""The model that imputation keeps to, where the analysis model's own likelihood would mislead."""

from collections.abc import Collection
from dataclasses import replace

from epimend.data.expression import Call, Expression, Name
from epimend.data.formula import variables_of
from epimend.data.table import Table
from epimend.models.families import family_named
from epimend.models.model import Model


def model_to_impute_under(model: Model, noisy: Collection[str]) -> Model:
    """``noisy`` names the columns whose recorded values are in doubt."""
    formula, table = model.formula, model.table
    family = model.response.imputed_as(table)
    if (response := formula.response) is None:
        same = family == model.response.name
        return model if same else Model(replace(model.specification, family=family), table)
    unsettled = {*noisy, *(name for name in formula.measured if table[name].missing.any())}
    # An offset that is being imputed becomes a term, so that the outcome bears on it.
    added = [offset for offset in formula.offsets if unsettled.intersection(offset.variables)]
    offsets = tuple(offset for offset in formula.offsets if offset not in added)
    compound = len(response.variables) > 1 and unsettled.intersection(response.variables)
    cut = family_named(family).is_binary and set(noisy).intersection(response.variables)
    if compound or cut:
        parts = _parts(response, table, variables_of(*formula.factors))
        kind = table[parts[0].variables[0]].kind
        if kind in ("continuous", "count") or (compound and kind != "nominal"):
            response, added = parts[0], [*added, *parts[1:], *offsets]
            family, offsets = "binomial" if kind == "binary" else "gaussian", ()
    if (response, offsets, family) == (formula.response, formula.offsets, model.response.name):
        return model
    terms = sorted(dict.fromkeys([*formula.terms, *((x,) for x in added)]), key=len)
    changed = replace(formula, response=response, offsets=offsets, terms=tuple(terms))
    changed = replace(changed, intercept=True)
    return Model(replace(model.specification, formula=changed, family=family), table)


def _parts(response: Expression, table: Table, covariates: Collection[str]) -> list[Expression]:
    """The columns of a change, a ratio or a condition, with the best outcome among them first."""
    nodes = [node for node in response.walk() if len(node.variables) > 1]
    positive = all(
        table[name].storage == "number" and table[name].observed.min() > 0
        for name in response.variables
    )
    logged = positive and any(node.calls("*", "/", "log", "log2", "log10") for node in nodes)
    order = ("continuous", "count", "binary", "ordinal")

    def rank(name: str) -> tuple[bool, int]:
        kind = table[name].kind
        return name in covariates, order.index(kind) if kind in order else len(order)

    names = [x for x in sorted(response.variables, key=rank) if table[x].kind != "constant"]
    return [Call("log", (Name(name),)) if logged else Name(name) for name in names]
