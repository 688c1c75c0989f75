"""Notes that the analyst reads in full, and a report's readers without anyone's data."""

from epimend.core.errors import ConvergenceError, EpimendError


class Confidential(str):
    """A note that may name rows, people or their values. Reports get ``public`` instead."""

    public: str

    def __new__(cls, text: str, public: str = "") -> "Confidential":
        note = super().__new__(cls, text)
        note.public = public
        return note


def public(note: str) -> str:
    return note.public if isinstance(note, Confidential) else note


def failure_note(outcome: str, error: EpimendError) -> Confidential:
    """Any error may quote the data, so only its kind is made public."""
    stuck = isinstance(error, ConvergenceError)
    kind = "It did not converge." if stuck else "These data do not allow it."
    return Confidential(f"{outcome} {error}", f"{outcome} {kind}")
