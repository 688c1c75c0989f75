"""What every fact can do: say itself briefly, in a paper, and without anyone's label."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias, dataclass_transform

from epimend.core.errors import ConvergenceError, EpimendError
from epimend.facts.references import Bibliography

Cite: TypeAlias = Bibliography
Names: TypeAlias = tuple[str, ...]

KINDS: dict[str, type["Fact"]] = {}  # by the name under which they are saved


@dataclass_transform(frozen_default=True)
class Fact:
    """Each subclass is a record whose fields hold numbers, text, other facts or tuples of them."""

    is_note: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        # Generating each class's other methods too would slow every start.
        cls.__doc__ = cls.__doc__ or cls.__name__
        KINDS[cls.__name__] = dataclass(eq=False, repr=False, match_args=False)(cls)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((type(self), *vars(self).values()))

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({values})"

    def brief(self) -> str:
        """Printed under the analyst's table; empty for what only a paper needs to be told."""
        return ""

    def public(self) -> str:
        """The same for a report, whose readers must not see rows, people or their values."""
        return self.brief()

    def prose(self, cite: Cite) -> str:
        """For the Methods of a paper; empty for what has no place there."""
        return self.public()


class Note(Fact):
    """A caution or advice for the analyst."""

    is_note = True

    def prose(self, cite: Cite) -> str:
        return ""


class Fallback(Note):
    """The run departed from its usual method, which the Methods must say too."""

    def prose(self, cite: Cite) -> str:
        return self.public()


class Exclusion(Fallback):
    """Says who was analysed. A report also lists it with the participants."""


class ErrorModel(Fact):
    """What was assumed of an error. A report also gives it a section."""


class Failed(Note):
    """A part of the work that these data do not allow."""

    what: str  # such as "result for complete cases"
    message: str
    stuck: bool

    @classmethod
    def of(cls, what: str, error: EpimendError) -> "Failed":
        return cls(what, str(error), isinstance(error, ConvergenceError))

    def brief(self) -> str:
        return f"No {self.what}. {self.message}"

    def public(self) -> str:
        """Any error may quote the data, so only its kind is told."""
        kind = "It did not converge." if self.stuck else "These data do not allow it."
        return f"No {self.what}. {kind}"


def methods_in(facts: Iterable[Fact]) -> Names:
    return tuple(text for fact in facts if not fact.is_note and (text := fact.brief()))


def notes_in(facts: Iterable[Fact]) -> Names:
    return tuple(text for fact in facts if fact.is_note and (text := fact.brief()))


def printed_lines(facts: Sequence[Fact]) -> list[str]:
    return [*methods_in(facts), *(f"Note: {note}" for note in notes_in(facts))]


def paragraph(facts: Iterable[Fact], cite: Cite) -> str:
    return " ".join(filter(None, (fact.prose(cite) for fact in facts)))


def as_plain(value: Any) -> Any:
    """Facts as JSON can hold them."""
    if isinstance(value, Fact):
        return {"class": type(value).__name__} | {x: as_plain(y) for x, y in vars(value).items()}
    return list(map(as_plain, value)) if isinstance(value, tuple | list) else value


def from_plain(value: Any) -> Any:
    if isinstance(value, dict):
        return KINDS[value["class"]](**{x: from_plain(y) for x, y in value.items() if x != "class"})
    return tuple(map(from_plain, value)) if isinstance(value, list) else value
