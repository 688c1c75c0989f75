"""Options, each declared once for Python's signatures, the command's flags and plans.

An option is a field of a group. A public call has a group that gathers all its arguments.
"""

import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, Field, dataclass, field, fields
from functools import wraps
from typing import Annotated, Any, ClassVar, ParamSpec, TypeVar, dataclass_transform, get_args

from epimend.core.errors import OptionError, require_choice, suggestion

P = ParamSpec("P")
R = TypeVar("R")
G = TypeVar("G", bound="Group")


@dataclass(frozen=True)
class Option:
    """What stands beside an option's type, in ``Annotated``."""

    meaning: str
    # How its value is typed after its flag, which ``cli.forms`` reads. None for Python alone.
    form: str | None = "NAME"
    flag: str = ""  # where it is not the option's own name
    choices: tuple[str, ...] = ()
    in_python: str = ""  # further words for help()
    typed: str = ""  # and for --help

    @property
    def description(self) -> str:
        return self.meaning + f" One of {', '.join(self.choices)}." * bool(self.choices)


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
class Group:
    """Subclasses are records of options, given by keyword unless marked ``kw_only=False``."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    def __init_subclass__(cls) -> None:
        # Generating each group's other methods too would slow the command's start.
        cls.__doc__ = cls.__doc__ or cls.__name__
        dataclass(eq=False, repr=False, match_args=False, kw_only=True)(cls)

    def __post_init__(self) -> None:
        """None stands for the default, and one name for a list of one."""
        for each in fields(self):
            value, default = getattr(self, each.name), default_of(each)
            if value is None and default is not MISSING:
                value = default
            elif isinstance(default, dict) and not isinstance(value, Mapping):
                raise OptionError(f"{each.name}= takes a dict, such as {{'column': ...}}.")
            elif isinstance(default, tuple):
                value = as_names(value)
            elif choices := option_of(each).choices:
                require_choice(each.name, value, choices)
            setattr(self, each.name, value)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{x}={y!r}' for x, y in vars(self).items())})"

    def keywords(self, group: type["Group"]) -> dict[str, Any]:
        """The values that it has of another group's options."""
        return {x.name: getattr(self, x.name) for x in fields(group) if x.name in vars(self)}

    def part(self, group: type[G], **changes: Any) -> G:
        return group(**self.keywords(group) | changes)


def option_of(declared: Field[Any]) -> Option:
    return declared.type.__metadata__[0]  # type: ignore[union-attr]


def default_of(declared: Field[Any]) -> Any:
    return declared.default if declared.default_factory is MISSING else declared.default_factory()


def in_order(group: Any) -> list[Field[Any]]:
    """Positional arguments, then the group's own options, then its bases' as it lists them."""
    bases = [group, *(each for base in group.__bases__ for each in reversed(base.__mro__))]
    names = [name for base in bases for name in inspect.get_annotations(base)]
    positional = [each for each in fields(group) if not each.kw_only]
    keywords = [each for each in fields(group) if each.kw_only]
    return positional + sorted(keywords, key=lambda each: names.index(each.name))


def takes(group: Callable[P, G]) -> Callable[[Callable[[G], R]], Callable[P, R]]:
    """Give a function of a group that group's signature, and the Parameters of its docstring."""
    declared = in_order(group)
    names = [each.name for each in declared]

    def decorate(function: Callable[[G], R]) -> Callable[P, R]:
        @wraps(function)
        def call(*arguments: P.args, **options: P.kwargs) -> R:
            for name in options.keys() - set(names):
                raise OptionError(f"There is no option {name!r}. {suggestion(name, names)}")
            return function(group(*arguments, **options))

        group.__init__.__qualname__ = function.__name__  # for its TypeErrors
        parameters, returned = list(map(_parameter, declared)), function.__annotations__["return"]
        call.__signature__ = inspect.Signature(parameters, return_annotation=returned)  # type: ignore[attr-defined]
        call.__annotations__ = {x.name: x.annotation for x in parameters} | {"return": returned}
        start, heading, rest = inspect.cleandoc(function.__doc__ or "").partition("Returns\n")
        entries = "\n".join(map(_documented, declared))
        call.__doc__ = f"{start}Parameters\n----------\n{entries}\n\n{heading}{rest}"
        return call

    return decorate


def _parameter(declared: Field[Any]) -> inspect.Parameter:
    kinds, default = inspect.Parameter, default_of(declared)
    return inspect.Parameter(
        declared.name,
        kinds.KEYWORD_ONLY if declared.kw_only else kinds.POSITIONAL_OR_KEYWORD,
        default=kinds.empty if default is MISSING else default,
        annotation=get_args(declared.type)[0],
    )


def _documented(declared: Field[Any]) -> str:
    option = option_of(declared)
    text = textwrap.fill(f"{option.description} {option.in_python}".strip(), 92)
    return f"{declared.name}\n{textwrap.indent(text, '    ')}"


def as_names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


class Seeded(Group):
    seed: Annotated[int | None, Option("Makes the result repeatable.", "N")] = None


class Parallel(Group):
    workers: Annotated[int | None, Option("Processes; by default as the job needs.", "N")] = None
