"""A text of several parts: a chat's turns, a tool's calls, a row's fields.

Each part opens with a mark such as "[The user says] ". It is in words, for an entailment model,
and in brackets, so that no plain text is taken for one.
"""

import re

SAYS, READS = "says", "reads"  # a speaker, and a field
IS_CALLED, RETURNS, FAILS = "is called with", "returns", "fails with"  # a tool

_OF_TURNS = "|".join((SAYS, IS_CALLED, RETURNS, FAILS))
_TURN = rf"\[The [^\]\n]+ (?:{_OF_TURNS})\] "
FIELD = re.compile(rf"(?m)^\[The ([^\]\n]+) {READS}\] ")
_OPENING = re.compile(rf"{FIELD.pattern}(?:{_TURN})?|^{_TURN}")
_TYPED = re.compile(rf"(?i)\[(\s*the\s[^\]]*\s(?:{_OF_TURNS}|{READS})\s*)\]")


def opening(subject: str, verb: str) -> str:
    return f"[The {subject} {verb}] "


def as_quote(said: str) -> str:
    """What someone types can never open a part."""
    while (quoted := _TYPED.sub(r'"\1"', said)) != said:
        said = quoted
    return said


def has_parts(text: str) -> bool:
    return bool(_OPENING.match(text))


def opening_of(text: str) -> str:
    """That of its first part. Empty for a plain text."""
    return found[0] if (found := _OPENING.match(text)) else ""


def without_openings(text: str) -> str:
    return _OPENING.sub("", text) if has_parts(text) else text


def with_opening(text: str, start: int, end: int) -> str:
    """A piece of a text, after the opening of the part that it starts in."""
    if not has_parts(text):
        return text[start:end]
    line = text.rfind("\n", 0, start) + 1
    while not (part := _OPENING.match(text, line)):
        line = text.rfind("\n", 0, line - 1) + 1
    return part[0] + text[max(start, part.end()) : end]


def cut_to(text: str, length: int) -> str:
    """Its start or, if it has parts, both ends: how a conversation ends often decides its label."""
    if len(text) <= length or not has_parts(text):
        return text[:length]
    end = with_opening(text, len(text) - length // 2, len(text))
    return f"{text[: max(length - len(end) - 1, length // 4)]}\n{end}"
