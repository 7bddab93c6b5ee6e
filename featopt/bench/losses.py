"""The first step at which a search lost a cause."""

from typing import Literal

import pydantic

from featopt.bench.truth import MIN_CORRELATION, RELATED

STEPS = {
    "examples": "no example set held it",
    "statement": "no statement named it",
    "reader": "the reader could not read it",
    "check": "a check rejected it",
    "selection": "the selection dropped it",
}


class Attempt(pydantic.BaseModel, frozen=True):
    """A proposed statement whose best match is the cause."""

    statement: str
    correlation: float  # of its values with people's labels
    at_best_cut: float  # what its raw scores could reach
    fate: Literal["listed", "unchosen", "rejected"]
    reason: str = ""  # for a rejection


class CauseTrace(pydantic.BaseModel, frozen=True):
    example_sets: int  # that held the cause
    attempt: Attempt | None  # the one that came closest

    def step(self, ceiling: float | None) -> str:
        """`ceiling` is the r of the true statement through the same reader. It tells a poor
        wording from a cause that no wording would have let this reader find."""
        if attempt := self.attempt:
            if attempt.correlation >= MIN_CORRELATION:
                # One that is listed spans two causes, and counted for the other.
                steps = {"rejected": "check", "unchosen": "selection", "listed": "statement"}
                return steps[attempt.fate]
            is_unreadable = ceiling is not None and ceiling < MIN_CORRELATION
            if attempt.at_best_cut >= MIN_CORRELATION or is_unreadable:
                return "reader"
        if not self.example_sets:
            return "examples"
        return "reader" if ceiling is not None and ceiling < RELATED else "statement"
