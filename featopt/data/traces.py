"""An agent's run that is no list of messages, as one: a ReAct trajectory, or a trace's spans."""

import json
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from featopt.data.tool_steps import step_of
from featopt.targets.cells import is_list, unpacked

_REACT = re.compile(r"(thought|tool_name|tool_args|observation)_(\d+)").fullmatch
_NESTED = ("resourceSpans", "scopeSpans", "resource_spans", "scope_spans", "spans")
_STARTS = ("startTimeUnixNano", "start_time_unix_nano", "start_time")
# Of OpenTelemetry's conventions for generative AI, and then of OpenInference.
_TOOL = ("gen_ai.tool.name", "tool.name")
_ARGUMENTS = ("gen_ai.tool.call.arguments", "input.value")
_RESULT = ("gen_ai.tool.call.result", "output.value")
_SAID = {
    "gen_ai.system_instructions": "system",
    "gen_ai.input.messages": "user",
    "input.value": "user",
    "gen_ai.output.messages": "assistant",
    "output.value": "assistant",
}
# They describe the agent and not its run, or repeat `input.value` and `output.value`.
_NOT_OF_THE_RUN = re.compile(r"description|definitions|stacktrace|^llm\.|^tool\.").search

Message = dict[str, Any]


def messages_of(item: Any) -> list[Message] | None:
    """None for anything but a trajectory or spans."""
    if isinstance(item, Mapping) and item and all(_REACT(str(key)) for key in item):
        return list(_of_trajectory(item))
    if spans := list(_spans_in(item)):
        spans.sort(key=lambda x: next((str(x[y]).zfill(30) for y in _STARTS if y in x), ""))
        return _without_repeats([list(_of_span(each)) for each in spans])
    return None


def _of_trajectory(steps: Mapping[str, Any]) -> Iterator[Message]:
    for number in sorted({int(key.rpartition("_")[2]) for key in steps}):
        thought, tool = steps.get(f"thought_{number}"), steps.get(f"tool_name_{number}")
        yield {"role": "assistant", "content": thought}
        if tool and tool != "finish":  # which is how ReAct stops, and no tool of the user's
            yield {"type": "tool_call", "name": tool, "args": steps.get(f"tool_args_{number}")}
        if (seen := steps.get(f"observation_{number}")) is not None and tool != "finish":
            yield {"role": "tool", "name": tool, "content": seen}


def _spans_in(item: Any) -> Iterator[Mapping[str, Any]]:
    if is_list(item):
        yield from (span for each in item for span in _spans_in(each))
    elif isinstance(item, Mapping):
        yield from (span for key in _NESTED for span in _spans_in(item.get(key)))
        if "name" in item and {*item} & {*_STARTS, "spanId", "span_id", "context"}:
            yield from [item] * ("attributes" in item or "status" in item)


def _of_span(span: Mapping[str, Any]) -> Iterator[Message]:
    left = _attributes(span)

    def taken(*names: str) -> Any:
        return next((x for x in [left.pop(name, None) for name in names] if x is not None), None)

    status = span.get("status") or {}
    status = status if isinstance(status, Mapping) else {"code": status}
    code, kind = str(status.get("code", status.get("status_code"))), taken("error.type")
    why = [kind, status.get("message"), status.get("description"), taken("exception.message")]
    error = ": ".join(dict.fromkeys(map(str, filter(None, why))))
    has_failed = bool(kind) or code == "2" or code.endswith("ERROR")
    if (tool := taken(*_TOOL)) or left.get("openinference.span.kind") == "TOOL":
        call = {"name": tool or span["name"], "id": taken("gen_ai.tool.call.id")}
        yield call | {"type": "tool_call", "arguments": taken(*_ARGUMENTS)}
        outcome = {"content": taken(*_RESULT), "error": has_failed and (error or "error")}
        yield call | {"type": "tool_result"} | {x: y for x, y in outcome.items() if y is not False}
    else:
        for name, role in _SAID.items():
            said = unpacked(taken(name))
            said = said.get("messages", said) if isinstance(said, Mapping) else said
            are_messages = is_list(said) and all(
                isinstance(x, Mapping) and "role" in x for x in said
            )
            yield from said if are_messages else [{"role": role, "content": said}]
        yield from [{"role": "system", "content": f"{span['name']} failed. {error}"}] * has_failed
    for name in (x for x, y in left.items() if has_prose(y) and not _NOT_OF_THE_RUN(x)):
        warnings.warn(f"The attribute {name!r} of a trace's spans is not read.", stacklevel=1)


def has_prose(content: Any) -> bool:
    return bool(re.search(r"[^\W\d] [^\W\d]", json.dumps(content, ensure_ascii=False, default=str)))


def _attributes(span: Mapping[str, Any]) -> dict[str, Any]:
    """With those of its events. OTLP lists them, and wraps each value in its type."""
    events: Any = span.get("events")
    found: dict[str, Any] = {}
    for holder in (*(events if is_list(events) else ()), span):
        own = unpacked(holder.get("attributes"))
        found |= _unwrapped({"kvlistValue": {"values": own}}) if is_list(own) else own or {}
    return found


def _unwrapped(typed: Mapping[str, Any]) -> Any:
    value: Any
    kind, value = next(((x, y) for x, y in typed.items() if y is not None), ("", None))
    if kind.startswith("kvlist"):
        return {x["key"]: _unwrapped(x["value"]) for x in value.get("values", ())}
    return list(map(_unwrapped, value.get("values", ()))) if kind.startswith("array") else value


def _without_repeats(spans: list[list[Message]]) -> list[Message]:
    """Each call of a model repeats the conversation so far, with the steps of the tools' spans.
    Those spans know of errors, so they count."""
    own = {x.call_id for messages in spans for x in map(step_of, messages) if x}
    tools = {x.tool for messages in spans for x in map(step_of, messages) if x and not x.call_id}
    found, seen = list[Message](), set[str]()
    for messages in spans:
        said = []
        for message in messages:
            if "role" not in message:
                found.append(message)
                continue
            listed = "parts" if is_list(message.get("parts")) else None
            for part in message[listed] if listed else [message]:
                said.append(key := json.dumps([message["role"], part], sort_keys=True, default=str))
                step = step_of(part)
                is_known = step and (
                    step.call_id in own - {None} or (tools and step.tool in {*tools, ""})
                )
                if key not in seen and not is_known:
                    found.append({"role": message["role"], listed: [part]} if listed else part)
        seen.update(said)
    return found
