"""Gathers the commands, and turns a user's mistake into one message and status 2."""

import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from epimend import EpimendError, __version__
from epimend.cli import commands

app = typer.Typer(
    help="Valid estimates from imperfect data: gaps, measurement error and several studies.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in pkgutil.iter_modules(commands.__path__):
    app.command(module.name)(import_module(f"{commands.__name__}.{module.name}").command)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"epimend {__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    try:
        app(args=arguments, prog_name="epimend")
    except EpimendError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
