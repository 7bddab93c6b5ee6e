"""A chat log as one text, in which every part still says who spoke."""

import json
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from os.path import commonprefix
from typing import Any

from featopt.data.parts import IS_CALLED, SAYS, as_quote, has_parts, opening
from featopt.data.tool_steps import Step, step_of
from featopt.data.traces import has_prose, messages_of
from featopt.errors import InputError
from featopt.targets.cells import is_list, unpacked

_ROLE_KEYS = ("role", "from", "speaker", "sender", "author")
_USUAL_ROLES = {"human": "user", "gpt": "assistant", "ai": "assistant", "model": "assistant"}
_CHAT_ROLES = {"user", "assistant", "system", "developer", "tool"}
# The keys of a turn that hold its words; those of a part that hold a tool's data, or no words.
_SAID = re.compile(
    r"(?i)(tool|function|reasoning)?_?(content|calls?|results?|output)"
    r"|value|parts|text|message|utterance|refusal|reasoning|thinking|summary"
).fullmatch
_DATA = ("arguments", "args", "input", "response", "json")
_NO_WORDS = re.compile(r"(^|_)(id|type|index|signature|control)$|Id$|Signature$").search
_MEDIA = re.compile(r"(?i)image|audio|video|file|inline|document|redacted").search
_LONG_START = 800  # characters: most of an entailment model's window


def as_log(item: Any) -> Sequence[Any] | None:
    """A chat's turns: from a list of them, a single one, a trace, or a text that spells any."""
    if traced := messages_of(turns := unpacked(item)):
        return traced
    if isinstance(turns, Mapping):  # a mail, too, has a "from" and a "text"
        turns = [turns] * bool(role_of(turns) and {*turns} & {"role", "value", "speaker"})
    if is_list(turns):  # a client library's own messages
        turns = [x.model_dump() if hasattr(x, "model_dump") else x for x in turns]
    if not is_list(turns) or not any(isinstance(turn, Mapping) for turn in turns):
        return None
    return list(turns) if is_list(item) or _are_turns(turns) else None


def _are_turns(items: Sequence[Any]) -> bool:
    are_known = all((role_of(x) and len(x) > 1) or _role_of_item(x) for x in items)
    return are_known and any(map(role_of, items))


def as_usual_log(item: Any) -> Sequence[Any] | None:
    """Where other records are as likely, such as documents that have an author and a text."""
    log = as_log(item)
    roles = [role_of(turn) or _role_of_item(turn) for turn in log or ()]
    return log if all(roles) and {*map(role_of, log or ())} & _CHAT_ROLES else None


def _role_of_item(item: Any) -> str | None:
    """OpenAI's Responses list items of many types beside the messages."""
    return "assistant" if isinstance(item, Mapping) and "type" in item else None


def role_of(turn: Any) -> str | None:
    """None for anything that is not a turn."""
    if isinstance(turn, Mapping) and (any(map(_SAID, map(str, turn))) or list(turn) == ["role"]):
        for role in (turn[key] for key in _ROLE_KEYS if isinstance(turn.get(key), str)):
            role = " ".join(re.findall(r"[^\W_]+", role.lower())) or "speaker"
            return _USUAL_ROLES.get(role, role)
    if isinstance(turn, Mapping) and step_of(turn):
        return "assistant"
    return None


def transcript(log: Sequence[Any]) -> str:
    """A line for each turn, and for each call, result or error of a tool."""
    lines, calls, has_turns = [], list[Step](), any(map(role_of, log))
    for turn in log:
        if has_turns and not role_of(turn) and _role_of_item(turn):
            turn = {"role": _role_of_item(turn), "content": [turn]}
        if not (role := role_of(turn)):
            raise InputError(
                f'is a chat, so each turn needs a "role" and a "content", but one is {turn!r:.60}.'
            )
        for are_steps, parts in groupby(_parts_of(turn), lambda each: isinstance(each, Step)):
            if are_steps:
                lines += [_line_of(step, calls) for step in parts]
            elif said := _words_in(list(parts)).strip():
                lines.append(opening(role, SAYS) + as_quote(said))
    return "\n".join(lines)


def _parts_of(turn: Mapping[str, Any]) -> Iterator[Any]:
    """A turn's other fields, such as a rating, are no part of what was said."""
    if step := step_of(turn):
        yield step
        return
    for key, value in turn.items():
        if _SAID(str(key)):
            yield from (step_of(x, str(key)) or x for x in (value if is_list(value) else [value]))
        elif key not in _ROLE_KEYS and has_prose(value):
            warnings.warn(f"The field {key!r} of a chat's turns is not read.", stacklevel=1)


def _line_of(step: Step, calls: list[Step]) -> str:
    """`calls` are those that wait for their result, which may not name its tool."""
    if step.verb == IS_CALLED:
        calls.append(step)
    else:
        own = [x for x in calls if x.call_id == step.call_id and step.tool in (x.tool, "")] or calls
        step = step._replace(tool=step.tool or (own[0].tool if own else "unknown"))
        calls[:] = [x for x in calls if not (own and x is own[0])]
    said = " ".join(filter(None, map(_data_in, step.content))).strip() or "nothing"
    return opening(f"tool {step.tool}", step.verb) + as_quote(said)


def _data_in(content: Any) -> str:
    """A tool's data keeps its keys, unless it is a list of a message's parts."""
    data = unpacked(content)
    if is_list(data) and len(data) and all(isinstance(x, Mapping) and "type" in x for x in data):
        return _words_in(data) if all(x["type"] in ("text", "image") for x in data) else _json(data)
    return data if isinstance(data, str) else _json(data)


def _json(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False, default=str)


def with_both_ends(first: str, second: str) -> tuple[str, str]:
    """Two texts with a long shared start become chats, so that a reader never gets it alone."""
    shared = commonprefix([first, second])  # noqa: RUF071
    if len(shared) < _LONG_START or has_parts(first):
        return first, second
    start = max(map(shared.rfind, ("\n", ". "))) + 1 or len(shared)
    context = {"role": "context", "text": shared[:start]}
    first, second = (
        transcript([context, {"role": "reply", "text": x[start:]}]) for x in (first, second)
    )
    return first, second


def _words_in(content: Any, is_media: bool = False) -> str:
    """A part that is no text opens with its type, such as (image_url). Of media, only
    prose is read, and no address or bytes."""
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
            said.append(_json(unpacked(value)))
        elif not _NO_WORDS(str(key)):
            said.append(_words_in(value, is_media or bool(_MEDIA(f"{kind} {key}"))))
    return " ".join(filter(None, said))
