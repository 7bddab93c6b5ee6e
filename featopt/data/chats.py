"""A chat log as one text, in which every part still says who spoke."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from featopt.errors import InputError

# In words, for an entailment model, and in brackets, so that no plain text is taken for a chat.
_SPEAKER = re.compile(r"(?m)^\[The [^\]\n]+ says\] ")
_TYPED_SPEAKER = re.compile(r"(?i)\[(\s*the\s[^\]]*\ssays\s*)\]")
_KEYS = (("role", "content"), ("from", "value"))
_USUAL_ROLES = {"human": "user", "gpt": "assistant", "ai": "assistant", "model": "assistant"}


def is_log(item: Any) -> bool:
    return is_list(item) and any(isinstance(turn, Mapping) for turn in item)


def is_list(item: Any) -> bool:
    return isinstance(item, list | tuple) or len(getattr(item, "shape", ())) == 1


def transcript(log: Sequence[Any], where: str) -> str:
    """A turn with no text, such as a bare call of a tool, is left out."""
    turns = []
    for turn in log:
        keys = [x for x in _KEYS if isinstance(turn, Mapping) and isinstance(turn.get(x[0]), str)]
        if not keys:
            raise InputError(
                f'{where} is a chat, so each turn needs a "role" and a "content", but one is '
                f"{turn!r:.60}."
            )
        role, content = (turn.get(key) for key in keys[0])
        role = " ".join(re.findall(r"[^\W_]+", role.lower())) or "speaker"
        if said := _text_of(content, where).strip():
            turns.append(f"[The {_USUAL_ROLES.get(role, role)} says] {_as_quote(said)}")
    return "\n".join(turns)


def _as_quote(said: str) -> str:
    """What a speaker types can never open another's turn."""
    while (quoted := _TYPED_SPEAKER.sub(r'"\1"', said)) != said:
        said = quoted
    return said


def _text_of(content: Any, where: str) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if is_list(content):
        return "\n".join(_text_of(part, where) for part in content)
    if isinstance(content, Mapping) and (content.get("text") or content.get("type")):
        return _text_of(content.get("text") or f"({content['type']})", where)
    raise InputError(f"{where} has a turn whose content is {content!r:.60}. Expected a text.")


def is_chat(text: str) -> bool:
    return bool(_SPEAKER.match(text))


def speaker_of(text: str) -> str:
    """The opening of a chat's first turn. Empty for any other text."""
    return found[0] if (found := _SPEAKER.match(text)) else ""


def with_speaker(text: str, start: int, end: int) -> str:
    """A part of a text. That of a chat opens with who says it."""
    if not is_chat(text):
        return text[start:end]
    *_, turn = (x for x in _SPEAKER.finditer(text) if x.start() <= start)
    return turn[0] + text[max(start, turn.end()) : end]


def cut_to(text: str, length: int) -> str:
    """Its start or, of a chat, both ends: how a conversation ends often decides its label."""
    if len(text) <= length or not is_chat(text):
        return text[:length]
    end = with_speaker(text, len(text) - length // 2, len(text))
    return f"{text[: max(length - len(end) - 1, length // 4)]}\n{end}"
