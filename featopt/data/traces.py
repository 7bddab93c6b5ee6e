"""An agent's run that is no list of messages, as one: a ReAct trajectory, or a trace's spans."""

import json
import re
import warnings
from collections import Counter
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
# They describe the agent, and not its run.
_NOT_OF_THE_RUN = re.compile(
    r"description|definitions|stacktrace|^tool\.|^llm\.(tools|invocation)"
).search
_OF_A_SPAN = re.compile(r"(?i)span_?id|gen_ai\..*|openinference\..*|llm\..*").fullmatch
_FLAT = re.compile(r"llm\.(input|output)_messages\.(\d+)\.message\.(.*)").fullmatch

Message = dict[str, Any]


def messages_of(item: Any) -> list[Message] | None:
    """None for anything but a trajectory or spans."""
    if isinstance(item, Mapping) and item and all(_REACT(str(key)) for key in item):
        return list(_of_trajectory(item))
    spans = list(_spans_in(item))
    if any(map(_OF_A_SPAN, (str(x) for each in spans for x in (*each, *_attributes(each))))):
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
        attributes = unpacked(item.get("attributes") if "name" in item else None)
        is_listed = is_list(attributes) and all(
            isinstance(x, Mapping) and "key" in x for x in attributes
        )
        if is_listed or isinstance(attributes, Mapping) or {*item} & {"spanId", "span_id"}:
            yield from [item] * ("name" in item)


def _of_span(span: Mapping[str, Any]) -> Iterator[Message]:
    left = _attributes(span)

    def taken(*names: str) -> Any:
        return next((x for x in [left.pop(name, None) for name in names] if x is not None), None)

    status = span.get("status") or {
        "code": span.get("status_code"),
        "message": span.get("status_message"),
    }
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
        if flat := _unflattened(left):
            taken("input.value", "output.value")  # the same, as the provider's own JSON
            yield from flat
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


def _unflattened(attributes: dict[str, Any]) -> list[Message]:
    """Takes OpenInference's messages from the `attributes`. Tools have spans of their own."""
    messages: dict[tuple[str, int], Message] = {}
    for found in filter(None, map(_FLAT, list(attributes))):
        message = messages.setdefault(
            (found[1], int(found[2])), {"role": "assistant", "content": []}
        )
        if found[3] == "role":
            message["role"] = attributes.pop(found[0])
        elif found[3].endswith(("content", ".text")):
            message["content"].append(attributes.pop(found[0]))
        elif found[3].startswith("tool_call"):
            del attributes[found[0]]
    return [messages[key] for key in sorted(messages) if messages[key]["role"] != "tool"]


def has_prose(content: Any) -> bool:
    return bool(re.search(r"[^\W\d] [^\W\d]", json.dumps(content, ensure_ascii=False, default=str)))


def _attributes(span: Mapping[str, Any]) -> dict[str, Any]:
    """With those of its events. OTLP lists them, and wraps each value in its type."""
    events: Any = span.get("events")
    found: dict[str, Any] = {}
    for holder in (*(events if is_list(events) else ()), span):
        own = unpacked(holder.get("attributes"))
        own = _unwrapped({"kvlistValue": {"values": own}}) if is_list(own) else own
        found |= own if isinstance(own, Mapping) else {}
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
    found, seen = list[Message](), Counter[str]()
    for messages in spans:
        said = Counter[str]()
        for message in messages:
            if "role" not in message:
                found.append(message)
                continue
            listed = "parts" if is_list(message.get("parts")) else None
            for part in message[listed] if listed else [message]:
                key = json.dumps([message["role"], part], sort_keys=True, default=str)
                said[key] += 1
                step = step_of(part)
                is_known = step and (
                    step.call_id in own - {None} or (tools and step.tool in {*tools, ""})
                )
                if said[key] > seen[key] and not is_known:
                    found.append({"role": message["role"], listed: [part]} if listed else part)
        seen |= said
    return found
