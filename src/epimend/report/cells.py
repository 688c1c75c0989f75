"""Tables as a reader sees them: rows of text, shared by the terminal and by HTML."""

import math
import textwrap
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from epimend.facts.fact import Fact
from epimend.report.masking import masked
from epimend.report.ratios import exponentiated

HEADINGS = {
    "estimate": "Estimate",
    "se": "SE",
    "ci_low": "Lower 95%",
    "ci_high": "Upper 95%",
    "p_value": "p",
    "fmi": "Missing info",
    "mc_error": "Monte Carlo error",
    "rhat": "R-hat",
    "ess_bulk": "Bulk ESS",
    "ess_tail": "Tail ESS",
    "missing": "Missing",
    "share_missing": "Share",
    "gaps": "Gaps",
    "studies_without": "Studies without it",
    "cells": "Cells",
    "model": "Model",
    "predictors": "Predictors",
    "standardised_difference": "Difference in SDs",
    "kind": "Kind",
    "values": "Values",
    "f": "F",
    "correlation": "Correlation",
    "hidden": "Hidden",
    "coverage": "Inside 90% intervals",
}


@dataclass(frozen=True)
class Cells:
    """Plain text throughout; the first column names the rows."""

    header: list[str]
    rows: list[list[str]]
    words: frozenset[int] = frozenset({0})  # the columns to align left


@dataclass(frozen=True)
class Printout:
    """What a terminal or a notebook shows."""

    title: str
    main: Cells
    facts: Sequence[Fact]
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # by caption


def number(value: object) -> str:
    """Three significant digits, without exponents for everyday sizes."""
    if not isinstance(value, float):
        return printable(value)
    if math.isnan(value):
        return ""
    if 1000 <= abs(value) < 1e7:
        return f"{value:,.0f}"
    return f"{value:#.3g}".rstrip(".") if value else "0"


def printable(label: object) -> str:
    """A user's text without the control characters that could steer a terminal.

    In a report, it is also without any label that stands for a person.
    """
    text = " ".join(map(str, label)) if isinstance(label, tuple) else str(label)
    return "".join(" " if unicodedata.category(c) == "Cc" else c for c in masked(text))


def wrapped(label: object, width: int) -> str:
    return textwrap.fill(printable(label), width, max_lines=3, placeholder="…")


def row_name(label: object) -> str:
    if isinstance(label, tuple):
        return ", ".join(map(row_name, label))
    if isinstance(label, pd.Timestamp):
        return str(label).removesuffix(" 00:00:00")
    return f"{label:.10g}" if isinstance(label, float) else printable(label)


def estimates(table: pd.DataFrame, heading: str) -> Cells:
    """A result's main table, whose estimates stand under ``heading``."""
    if "estimate" in table:
        points, ranges = _with_intervals(table)
        columns = {heading: points, "95% interval": ranges}
    else:  # tests
        columns = {"χ²": list(map(number, table["statistic"])), "df": list(map(str, table["df"]))}
    for name, heading in (("at_risk", "At risk"), ("events", "Events")):
        if name in table:
            columns[heading] = [f"{count:,.0f}" for count in table[name]]
    if "p_value" in table:
        columns["p"] = [p_value(p) for p in table["p_value"]]
    if "fmi" in table:
        columns["Missing info"] = [_percent(x) for x in table["fmi"]]
    if "tau2" in table:
        columns["τ²"] = [number(x) for x in table["tau2"]]
    if "i2" in table:
        columns["I²"] = [_percent(x) for x in table["i2"]]
    if "pi_low" in table and table["pi_low"].notna().any():
        columns["Prediction"] = _with_intervals(table, "pi")[1]
    return _cells(table, columns)


def comparison(table: pd.DataFrame, ratio: str | None) -> Cells:
    """Analyses side by side, from a table with (analysis, statistic) columns."""
    table = exponentiated(table) if ratio else table
    columns = {}
    for analysis in table.columns.unique(0):
        pairs = zip(*_with_intervals(table[analysis]), strict=True)
        texts = [f"{point} ({interval})" if interval else point for point, interval in pairs]
        columns[analysis[:1].upper() + analysis[1:]] = texts
    return _cells(table, columns)


def plain(table: pd.DataFrame, headings: Mapping[str, str] | None = None) -> Cells:
    """Any table; a column without one of ``headings`` stands under its own name."""
    columns, words = {}, {0}
    for place, (name, values) in enumerate(table.items(), start=1):
        form = _FORMS.get(str(name), number) if values.dtype.kind == "f" else number
        form = "{:,}".format if values.dtype.kind in "iu" else form
        columns[printable((headings or {}).get(str(name), name))] = list(map(form, values))
        words |= {place} if name in _WORDS else set()
    return replace(_cells(table, columns), words=frozenset(words))


def studies(table: pd.DataFrame, ratio: str | None) -> Cells:
    """Each study's estimate and weight, from a table on the scale of the linear predictor."""
    points, ranges = _with_intervals(exponentiated(table) if ratio else table)
    columns = {ratio or "Estimate": points, "95% interval": ranges}
    columns["Weight"] = [f"{share:.1%}" for share in table["weight"]]
    if "n" in table:
        columns["Rows"] = [f"{count:,}" for count in table["n"]]
    if "note" in table and table["note"].any():
        columns["Note"] = list(table["note"])
        return replace(_cells(table, columns), words=frozenset({0, len(columns)}))
    return _cells(table, columns)


def performance(table: pd.DataFrame) -> Cells:
    rows, headings = [], _MEASURES
    if "shift" in table:
        headings = {"shift": "Shift in SEs"} | headings
    for (analysis, term), row in table.iterrows():
        measures = [_with_error(name, row.get(name), row.get(f"{name}_mcse")) for name in headings]
        truth = number(row.get("truth", float("nan")))
        rows.append(
            [printable(analysis), printable(term), truth, *measures, f"{row['failed']:.0f}"]
        )
    header = ["Analysis", "Term", "Truth", *headings.values(), "Failed"]
    return Cells(header, rows, frozenset({0, 1}))


def _cells(table: pd.DataFrame, columns: dict[str, list[str]]) -> Cells:
    corner = ", ".join(printable(name) for name in table.index.names if name)
    corner = corner[:1].upper() + corner[1:]
    rows = zip(map(row_name, table.index), *columns.values(), strict=True)
    return Cells([corner, *columns], [list(row) for row in rows])


def _beside(estimate: float, low: float, high: float) -> list[str]:
    """The three with equal decimals, enough to show the interval's width."""
    values, width = (estimate, low, high), high - low
    if not 1e-5 < width < 1e3 or 0 < low < width / 100:
        return list(map(number, values))
    decimals = max(1 - math.floor(math.log10(width)), 2 if width < 10 else 1)
    return [f"{value:.{decimals}f}" for value in values]


def _with_intervals(table: pd.DataFrame, kind: str = "ci") -> tuple[list[str], list[str]]:
    limits = table[["estimate", f"{kind}_low", f"{kind}_high"]].to_numpy(float).tolist()
    rows = [_beside(*row) for row in limits]
    return [row[0] for row in rows], [f"{low} to {high}" if low else "" for _, low, high in rows]


def p_value(p: float) -> str:
    return "" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def _percent(share: float) -> str:
    return "" if math.isnan(share) else f"{share:.0%}"


_FORMS: dict[str, Callable[[float], str]] = {
    "p_value": p_value,
    "share_missing": "{:.1%}".format,
    "coverage": _percent,
    "fmi": _percent,
    # Three significant digits would hide whether R-hat is under 1.01.
    "rhat": lambda value: "" if math.isnan(value) else f"{value:.3f}",
}
_MEASURES = {
    "bias": "Bias",
    "empirical_se": "Empirical SE",
    "model_se": "Model SE",
    "mse": "MSE",
    "coverage": "Coverage %",
    "width": "Width",
}
_WORDS = ("kind", "values", "gaps", "model", "predictors")


def _with_error(name: str, value: float | None, error: float) -> str:
    if value is None or value != value:
        return ""
    if name == "coverage":
        return f"{100 * value:.1f} ({100 * error:.1f})"
    if not 1e-7 < error < 1e3:
        return f"{number(value)} ({number(error)})"
    decimals = max(0, -int(f"{error:.0e}".split("e")[1]))
    return f"{value:.{decimals}f} ({error:.{decimals}f})"
