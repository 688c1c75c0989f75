"""Gathers the commands, and turns a user's mistake into one message and status 2."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from epimend.cli.assembly import assembled, run_plan
from epimend.cli.output import tell
from epimend.cli.parameters import COMMANDS
from epimend.core.errors import EpimendError
from epimend.core.termination import unwinding_if_terminated
from epimend.core.version import VERSION


def _application(arguments: Sequence[str]) -> typer.Typer:
    """Only the command that was asked for gets its options, which take long to lay out."""
    app = typer.Typer(
        help="Valid estimates from imperfect data: gaps, measurement error and several studies.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(_common)
    for name, module in COMMANDS.items():
        app.command(name, help=module.command.__doc__)(
            assembled(name) if name in arguments else lambda: None
        )
    app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(run)
    return app


def run(
    context: typer.Context,
    plan: Annotated[Path, typer.Argument(metavar="PLAN", help="As --save-plan writes it.")],
) -> None:
    """Run a plan: a command and its options in a TOML file.

    Options of that command may follow the plan, such as --scheduler or --format.
    """
    run_plan(plan, context.args)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"epimend {VERSION}")
        raise typer.Exit


def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # the process is ours
        # The libraries' many objects hold no garbage worth searching for, at load or at exit.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
    try:
        # Typer would expand the ~ and * of formulas on Windows.
        with unwinding_if_terminated():
            app = _application(sys.argv[1:] if arguments is None else arguments)
            app(args=arguments, prog_name="epimend", windows_expand_args=False)
    except EpimendError as error:
        tell(f"Error: {error}")
        sys.exit(2)
    except OSError as error:  # such as a full disk behind standard output
        tell(f"Error: {error}.")
        sys.exit(2)
