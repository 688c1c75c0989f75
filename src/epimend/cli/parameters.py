"""Every argument and option of each command.

A module in ``commands`` annotates a parameter as ``Annotated[Keywords, Group]`` to take a group of
Python's options, or with a dataclass to take its fields. The outputs that it ``OFFERS`` are added.
"""

import pkgutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, Field, is_dataclass
from importlib import import_module
from inspect import Parameter, signature
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, get_args

import typer

from epimend.cli import commands, forms
from epimend.cli.findings import Offers
from epimend.cli.options import Texts, flag, option
from epimend.cli.output import Format
from epimend.core.options import Group, default_of, in_order, option_of

COMMANDS = {
    each.name.replace("_", "-"): import_module(f"{commands.__name__}.{each.name}")
    for each in pkgutil.iter_modules(commands.__path__)
}
USUAL_LEVEL = 0.95


def parameters_of(module: ModuleType) -> dict[str, Parameter]:
    found = [*_spread(module.command)]
    if {"seed", "workers"} <= {name for name, *_ in found}:
        cluster = option("Send the work to a Dask cluster.", "ADDRESS")
        found.append(("scheduler", Annotated[str | None, cluster], None))
    return {
        name: Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
        for name, annotation, default in (*found, *_output_options(module.OFFERS))
    }


def arguments_for(function: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """What was typed, gathered again as a command's own parameters."""

    def value(own: Parameter) -> Any:
        if isinstance(own.annotation, type) and is_dataclass(own.annotation):
            return own.annotation(**arguments_for(own.annotation, given))
        if not (shared := _shared(own)):
            return given[own.name]
        return {
            each.name: forms.value_of(f"--{name}", option_of(each).form or "", given[name])
            for name, each in shared.items()
        }

    return {name: value(own) for name, own in signature(function).parameters.items()}


def is_of(parameter: Parameter, kind: Any) -> bool:
    """Whether its value is of this type, if it is given at all."""
    declared = get_args(parameter.annotation)[0]
    return declared == kind or kind in get_args(declared)


def _spread(function: Callable[..., Any]) -> Iterator[tuple[str, Any, Any]]:
    for own in signature(function).parameters.values():
        if isinstance(own.annotation, type) and is_dataclass(own.annotation):
            yield from _spread(own.annotation)
        elif shared := _shared(own):
            yield from ((name, *_as_flag(name, each)) for name, each in shared.items())
        else:
            yield own.name, own.annotation, own.default


def _shared(own: Parameter) -> dict[str, Field[Any]]:
    """The options of the groups that it is annotated with, by their names on the command line."""
    groups = [
        x for x in get_args(own.annotation)[1:] if isinstance(x, type) and issubclass(x, Group)
    ]
    declared = ((each, option_of(each)) for group in groups for each in in_order(group))
    return {
        each.name if about.flag[:1] in ("", "-") else about.flag: each
        for each, about in declared
        if about.form is not None
    }


def _as_flag(name: str, declared: Field[Any]) -> tuple[Any, Any]:
    about, default = option_of(declared), default_of(declared)
    kind, words = forms.typed_as(about.form or ""), f"{about.description} {about.typed}".strip()
    spellings = (
        about.flag.split() if about.flag.startswith("-") else [f"--{name.replace('_', '-')}"]
    )
    how = flag(spellings[0], words) if kind is bool else option(words, about.form or "", *spellings)
    if default is MISSING:
        return Annotated[kind, how], Parameter.empty
    if default is None or kind == list[str]:
        return Annotated[kind | None, how], None
    return Annotated[kind, how], kind(default)


def _output_options(offers: Offers) -> Iterator[tuple[str, Any, Any]]:
    def file(description: str, *names: str) -> Any:
        return Annotated[Path | None, option(description, "FILE", *names)]

    def by_kind(description: str, kinds: tuple[str, ...]) -> Any:
        choice = f" KIND: {kinds[0]} (the default), {', '.join(kinds[1:])}." * (len(kinds) > 1)
        return Annotated[Texts, option(description + choice, "[KIND=]FILE" if choice else "FILE")]

    if offers.data:
        yield "output", file(f"{offers.data} By default, CSV is printed.", "--output", "-o"), None
    if offers.report:
        yield "report", file("Write a self-contained HTML report."), None
    if offers.plots:
        yield "plot", by_kind("Save a plot as SVG, PNG or PDF.", offers.plots), None
    if "forest" in offers.plots:
        yield "forest", file("Short for --plot forest=FILE."), None
    if offers.tables:
        yield "table", by_kind("Save a table as CSV or Excel.", offers.tables), None
    if offers.tables and not offers.data:
        formats = typer.Option("--format", help="csv and json print only the main table.")
        yield "format", Annotated[Format, formats], Format.text
    if offers.estimates:
        where = "in --table, csv and json"
        ratios = flag("--exponentiate", f"Ratios {where}, instead of their logarithms.")
        yield "exponentiate", Annotated[bool, ratios], False
        yield "level", Annotated[float, option(f"Of the intervals {where}.", "P")], USUAL_LEVEL
    yield "save_plan", file("Write the plan with which 'epimend run' repeats this."), None
