"""A chat log as one text, in which every part still says who spoke."""

import json
import re
import warnings
from collections.abc import Mapping, Sequence
from os.path import commonprefix
from typing import Any

from featopt.errors import InputError
from featopt.targets.cells import is_list, unpacked

# In words, for an entailment model, and in brackets, so that no plain text is taken for a chat.
_SPEAKER = re.compile(r"(?m)^\[The [^\]\n]+ says\] ")
_TYPED_SPEAKER = re.compile(r"(?i)\[(\s*the\s[^\]]*\ssays\s*)\]")
_ROLE_KEYS = ("role", "from", "speaker", "sender", "author")
_USUAL_ROLES = {"human": "user", "gpt": "assistant", "ai": "assistant", "model": "assistant"}
# The keys of a turn that hold its words; those of a part that hold a tool's data, or no words.
_SAID = re.compile(
    r"(?i)(tool|function|reasoning)?_?(content|calls?|results?|output)"
    r"|value|parts|text|message|utterance|refusal|reasoning|thinking"
).fullmatch
_DATA = ("arguments", "args", "input", "response", "json")
_NO_WORDS = re.compile(r"(^|_)(id|type|index|signature|control)$|Id$|Signature$").search
_MEDIA = re.compile(r"(?i)image|audio|video|file|inline|document|redacted").search
_LONG_START = 800  # characters: most of an entailment model's window


def as_log(item: Any) -> Sequence[Any] | None:
    """A chat's turns: from a list of them, a single one, or a text that spells either."""
    if isinstance(turns := unpacked(item), Mapping):  # a mail, too, has a "from" and a "text"
        turns = [turns] * (turns is item or "role" in turns or "value" in turns)
    if not is_list(turns) or not any(isinstance(turn, Mapping) for turn in turns):
        return None
    return list(turns) if is_list(item) or all(role_of(x) and len(x) > 1 for x in turns) else None


def role_of(turn: Any) -> str | None:
    """None for anything that is not a turn."""
    if isinstance(turn, Mapping) and (any(map(_SAID, map(str, turn))) or list(turn) == ["role"]):
        for role in (turn[key] for key in _ROLE_KEYS if isinstance(turn.get(key), str)):
            role = " ".join(re.findall(r"[^\W_]+", role.lower())) or "speaker"
            return _USUAL_ROLES.get(role, role)
    return None


def transcript(log: Sequence[Any]) -> str:
    """A turn's other fields, such as a rating, are no part of what was said."""
    turns = []
    for turn in log:
        if not (role := role_of(turn)):
            raise InputError(
                f'is a chat, so each turn needs a "role" and a "content", but one is {turn!r:.60}.'
            )
        if said := _words_in([x for key, x in turn.items() if _SAID(str(key))]).strip():
            turns.append(f"[The {role} says] {_as_quote(said)}")
        for key in (x for x in turn if not (_SAID(str(x)) or x in _ROLE_KEYS)):
            if re.search(r"[^\W\d] [^\W\d]", _words_in(turn[key])):
                warnings.warn(f"The field {key!r} of a chat's turns is not read.", stacklevel=1)
    return "\n".join(turns)


def with_both_ends(first: str, second: str) -> tuple[str, str]:
    """Two texts with a long shared start become chats, so that a reader never gets it alone."""
    shared = commonprefix([first, second])  # noqa: RUF071
    if len(shared) < _LONG_START or is_chat(first):
        return first, second
    start = max(map(shared.rfind, ("\n", ". "))) + 1 or len(shared)
    context = {"role": "context", "text": shared[:start]}
    first, second = (
        transcript([context, {"role": "reply", "text": x[start:]}]) for x in (first, second)
    )
    return first, second


def _as_quote(said: str) -> str:
    """What a speaker types can never open another's turn."""
    while (quoted := _TYPED_SPEAKER.sub(r'"\1"', said)) != said:
        said = quoted
    return said


def _words_in(content: Any, is_media: bool = False) -> str:
    """A part that is no text opens with its type, such as (image_url) or (tool_result). Of media,
    only prose is read, and no address or bytes."""
    if is_list(content):
        return "\n".join(_words_in(part, is_media) for part in content if part is not None)
    if not isinstance(content, Mapping):
        words = str(content) if isinstance(content, str | int | float) else ""
        return words * (" " in words or not is_media)
    if (kind := str(content.get("type") or "")).endswith("text"):
        return _words_in([y for x, y in content.items() if _SAID(str(x)) or x == "data"])
    said = [f"({kind})"] * bool(kind and not is_media)
    for key, value in content.items():
        if key in _DATA and value is not None:
            said.append(json.dumps(unpacked(value), ensure_ascii=False, default=str))
        elif not _NO_WORDS(str(key)):
            said.append(_words_in(value, is_media or bool(_MEDIA(f"{kind} {key}"))))
    return " ".join(filter(None, said))


def is_chat(text: str) -> bool:
    return bool(_SPEAKER.match(text))


def speaker_of(text: str) -> str:
    """The opening of a chat's first turn. Empty for any other text."""
    return found[0] if (found := _SPEAKER.match(text)) else ""


def with_speaker(text: str, start: int, end: int) -> str:
    """A part of a text. That of a chat opens with who says it."""
    if not is_chat(text):
        return text[start:end]
    line = text.rfind("\n", 0, start) + 1
    while not (turn := _SPEAKER.match(text, line)):
        line = text.rfind("\n", 0, line - 1) + 1
    return turn[0] + text[max(start, turn.end()) : end]


def cut_to(text: str, length: int) -> str:
    """Its start or, of a chat, both ends: how a conversation ends often decides its label."""
    if len(text) <= length or not is_chat(text):
        return text[:length]
    end = with_speaker(text, len(text) - length // 2, len(text))
    return f"{text[: max(length - len(end) - 1, length // 4)]}\n{end}"
