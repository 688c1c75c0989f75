"""Facts about a table's columns: which take part in an imputation, and in what form."""

from epimend.core.errors import counted, listing
from epimend.facts.fact import Cite, Fact, Fallback, Names, Note


class ColumnRefused(Note):
    column: str
    problem: str

    def brief(self) -> str:
        return self.problem

    def public(self) -> str:
        return f"An analysis would refuse {self.column!r} as it stands."


class DatesAsText(Note):
    advice: str

    def brief(self) -> str:
        return self.advice


class EventUnclear(Note):
    columns: Names
    example: str

    def brief(self) -> str:
        return (
            f"In {listing(self.columns, 20)}, neither label plainly means yes. As an outcome, name "
            f'the event, as in {self.example} == "...".'
        )


class EmptyColumns(Note):
    columns: Names

    def brief(self) -> str:
        return f"{listing(self.columns, 20)} has no values; impute needs it ignored."


class HoldsImputations(Note):
    m: int

    def brief(self) -> str:
        return (
            f"These are {counted(self.m, 'stacked imputation')}, which analyze and fit pool. The "
            "table describes the data before imputation."
        )


class Untouched(Note):
    columns: Names

    def brief(self) -> str:
        return f"Left untouched, as IDs or free text: {listing(self.columns, 20)}."


class Constant(Note):
    column: str
    filled: bool

    def brief(self) -> str:
        filled = ", and its gaps were given that value" * self.filled
        return f"{self.column!r} is constant, so it predicts nothing{filled}."

    def prose(self, cite: Cite) -> str:
        return f"Gaps in {self.column} were given its only recorded value." * self.filled


class Relabelled(Note):
    column: str
    original: str

    def brief(self) -> str:
        return f"{self.column!r} relabels {self.original!r}; they were imputed as one."

    def prose(self, cite: Cite) -> str:
        return f"As {self.column} only relabelled {self.original}, the two were imputed as one."


class SameThroughout(Note):
    column: str
    group: str

    def brief(self) -> str:
        return f"{self.column!r} is the same throughout each {self.group}, and stays so."

    def prose(self, cite: Cite) -> str:
        return f"We took {self.column} to be the same throughout each {self.group}."


class CarriedForward(Note):
    column: str
    rows: int

    def brief(self) -> str:
        return f"In {counted(self.rows, 'row')}, {self.column!r} repeats the measurement before it."

    def prose(self, cite: Cite) -> str:
        return (
            f"In {counted(self.rows, 'row')}, {self.column} repeated the measurement before it, "
            "and shared its true value."
        )


class OnlyWhere(Fact):
    column: str
    condition: str

    def brief(self) -> str:
        return f"{self.column} was imputed only where {self.condition}."

    def prose(self, cite: Cite) -> str:
        return f"We imputed {self.column} only where {self.condition}."


class SkipFound(Note):
    column: str
    condition: str

    def brief(self) -> str:
        return (
            f"{self.column!r} is recorded only where {self.condition}, so it was imputed only "
            f"there. To impute it for everyone, say applies={{{self.column!r}: True}}."
        )


class WorkedOut(Fact):
    column: str
    expression: str

    def brief(self) -> str:
        return f"{self.column} was worked out as {self.expression}."

    def prose(self, cite: Cite) -> str:
        return f"We worked out {self.column} as {self.expression}."


class RelationBroken(Fallback):
    column: str
    expression: str
    rows: int

    def brief(self) -> str:
        rows = counted(self.rows, "row")
        return f"In {rows}, the recorded {self.column!r} is not {self.expression}; it was kept."


class Skewed(Fact):
    column: str
    scale: str

    def brief(self) -> str:
        return f"{self.column} is skewed, so it was imputed as {self.scale}."

    def prose(self, cite: Cite) -> str:
        return f"Being skewed, {self.column} was imputed as {self.scale}."


class Auxiliary(Fact):
    columns: Names

    def brief(self) -> str:
        return f"Auxiliary variables: {', '.join(self.columns)}."

    def prose(self, cite: Cite) -> str:
        return f"Imputation also used {', '.join(self.columns)}."
