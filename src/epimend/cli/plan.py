"""Plans: a command and its options as TOML, which holds only values and so cannot run code."""

import os
import re
from collections.abc import Callable, Mapping
from inspect import Parameter
from pathlib import Path
from typing import Any

from epimend.cli.parameters import COMMANDS, is_of, parameters_of
from epimend.cli.targets import BY_KIND, expanded, kind_and_file
from epimend.core.errors import OptionError, suggestion
from epimend.core.files import STANDARD_INPUT
from epimend.core.version import VERSION

# These belong to one run on one machine. A scheduler is also sent the data, and can send code back.
LOCAL = ("workers", "scheduler", "checkpoint", "save_plan")


def plan_text(name: str, given: Mapping[str, Any], path: Path) -> str:
    """The plan of a command; it leaves out defaults, and names files from the plan's folder."""
    import tomli_w

    def relative(file: str) -> str:
        target = expanded(file)
        target = target.parent.resolve() / target.name
        try:
            return Path(os.path.relpath(target, path.parent.resolve())).as_posix()
        except ValueError:  # on another drive
            return target.as_posix()

    plan: dict[str, Any] = {"command": name}
    for key, parameter in parameters_of(COMMANDS[name]).items():
        if key not in LOCAL and given[key] not in (parameter.default, []):
            value = _with_files(parameter, given[key], relative)
            counts = key == "m" and re.fullmatch(r"[0-9]+", str(value))
            plan[key.replace("_", "-")] = int(value) if counts else value
    heading = f"# Written by epimend {VERSION}. Repeat it with: epimend run THIS_FILE\n"
    return heading + tomli_w.dumps(plan)


def read_plan(path: Path) -> tuple[str, dict[str, Any]]:
    """The plan's command, and its options as they would be typed."""
    plan = _read(path)
    name = plan.pop("command", None)
    if not isinstance(name, str) or name not in COMMANDS:
        raise OptionError(
            f'A plan begins with its command, as in command = "analyze". '
            f"{suggestion(name, COMMANDS)}"
        )
    parameters, defaults = parameters_of(COMMANDS[name]), {}
    for key, value in plan.items():
        parameter = _parameter(key, parameters, name)
        if parameter.name in defaults:
            raise OptionError(f"The plan gives {key!r} twice, in two spellings.")
        text = _as_typed(key, parameter, value)
        defaults[parameter.name] = _with_files(
            parameter, text, lambda file: os.path.join(path.parent, expanded(file))
        )
    return name, defaults


def _read(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise OptionError(f"Cannot read the plan {str(path)!r}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise OptionError(f"The plan {str(path)!r} is not TOML in UTF-8: {error}.") from None


def _parameter(key: str, parameters: dict[str, Parameter], command: str) -> Parameter:
    name = key.replace("-", "_")
    if name in LOCAL:
        raise OptionError(f"A plan cannot hold {key!r}. Give it as an option of 'epimend run'.")
    if name not in parameters:
        known = [each.replace("_", "-") for each in parameters if each not in LOCAL]
        raise OptionError(f"A plan for {command} has no {key!r}. {suggestion(key, known)}")
    return parameters[name]


def _as_typed(key: str, parameter: Parameter, value: Any) -> Any:
    """The value as it would be typed, so that it meets the same checks as on the command line."""

    def word(item: Any) -> str:
        if isinstance(item, list) and not any(isinstance(each, list) for each in item):
            return ",".join(map(word, item))
        plain = type(item) in (str, float) or (type(item) is int and abs(item) < 2**63)
        if not plain or "\0" in str(item):
            raise OptionError(f"In the plan, {key!r} takes text or a number.")
        return str(item)

    if is_of(parameter, bool):
        if not isinstance(value, bool):
            raise OptionError(f"In the plan, {key!r} is true or false, without quotes.")
        return value
    if not is_of(parameter, list[str]):
        return "false" if value is False and key == "competing" else word(value)
    if isinstance(value, dict):
        return [
            f"{word(name)}={'true' if each is True else word(each)}" for name, each in value.items()
        ]
    return list(map(word, value)) if isinstance(value, list) else [word(value)]


def _with_files(parameter: Parameter, value: Any, move: Callable[[str], str]) -> Any:
    if parameter.name not in BY_KIND:
        if not is_of(parameter, Path):
            return value
        return STANDARD_INPUT if str(value) == STANDARD_INPUT else move(value)
    return [f"{kind}=" * bool(kind) + move(file) for kind, file in map(kind_and_file, value)]
