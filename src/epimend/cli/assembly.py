"""Puts the same checks, progress bar, printing and saving around every command."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any

import typer

from epimend.cli.output import Format, printed, save, tell
from epimend.cli.parameters import COMMANDS, USUAL_LEVEL, arguments_for, is_of, parameters_of
from epimend.cli.plan import plan_text, read_plan
from epimend.cli.targets import OUTPUTS, expanded, require_safe, targets_of
from epimend.core.cluster import connected
from epimend.core.errors import OptionError
from epimend.core.progress import tracking
from epimend.data.quoting import unquoted


def assembled(name: str) -> Callable[..., None]:
    module = COMMANDS[name]
    parameters = parameters_of(module)

    def command(context: typer.Context, **given: Any) -> None:
        _run(name, parameters, given, context.obj)

    first = Parameter("context", Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context)
    every = [first, *parameters.values()]
    command.__signature__ = Signature(every)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in every}
    command.__doc__ = module.command.__doc__
    return command


def run_plan(path: Path, arguments: Sequence[str] = ()) -> None:
    """``arguments`` are further options of the plan's command, and replace the plan's own."""
    path = expanded(path)
    name, defaults = read_plan(path)
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(name)(assembled(name))
    command = typer.main.get_command(app)
    try:
        context = command.make_context(
            f"epimend {name}", list(arguments), default_map=defaults, obj=path
        )
    except typer.BadParameter as error:
        raise OptionError(f"In the plan {str(path)!r}: {error.format_message()}") from None
    with context:
        command.invoke(context)


def _run(
    name: str, parameters: dict[str, Parameter], given: dict[str, Any], plan_file: Path | None
) -> None:
    from epimend.report.terminal import progress_bar

    module = COMMANDS[name]
    files = [x for x, each in parameters.items() if is_of(each, Path) and x not in OUTPUTS]
    inputs = [expanded(path) for path in (*map(given.get, files), plan_file) if path is not None]
    targets = targets_of(given, module.OFFERS)
    require_safe([target.path for target in targets], inputs)
    _require_use_for_level(given)
    if given.get("scheduler") is not None and given["workers"] is not None:
        raise OptionError("--workers keeps the work on this machine. Drop it or --scheduler.")
    paths = {x: given[x] and expanded(given[x]) for x in files}
    arguments = arguments_for(module.command, unquoted(given) | paths)
    with connected(given.get("scheduler")), tracking(progress_bar):
        findings = module.command(**arguments)
        text, messages = printed(findings, given)
        plan = partial(plan_text, name, given | {"seed": findings.seed})
        messages += save(findings, targets, given, inputs, plan)
    typer.echo(text.encode(), nl=False)  # a redirected stream may have no τ, nor the data's letters
    for message in filter(None, messages):
        tell(message)


def _require_use_for_level(given: Mapping[str, Any]) -> None:
    level = given.get("level", USUAL_LEVEL)
    if not 0 < level < 1:
        raise OptionError(f"--level {level:g} must lie between 0 and 1, such as 0.9.")
    if level != USUAL_LEVEL and given["format"] is Format.text and not given["table"]:
        raise OptionError("Printed intervals are 95% ones; --level needs --table or --format csv.")
