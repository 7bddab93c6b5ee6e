import json

import numpy as np
import pandas as pd
import pydantic
import pytest
from scripted import TASK, Script

import featopt
from featopt.data.texts import as_texts
from featopt.features.tool_use import COUNTS

RUN = """\
[The user says] Move my flight.
[The assistant says] One moment.
[The tool rebook is called with] {"to": "Zürich"}
[The tool rebook fails with] Error: timeout
[The tool rebook is called with] {"to": "Zürich"}
[The tool rebook returns] {"seat": "4A"}
[The assistant says] Done."""
TO, SEAT, ERROR = {"to": "Zürich"}, {"seat": "4A"}, "Error: timeout"
ASKED, WAIT, DONE = "Move my flight.", "One moment.", "Done."


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def openai_call(key):
    return [
        {"id": key, "type": "function", "function": {"name": "rebook", "arguments": json.dumps(TO)}}
    ]


def use(key):
    return {"type": "tool_use", "id": key, "name": "rebook", "input": TO}


def item(key):
    return {"type": "function_call", "call_id": key, "name": "rebook", "arguments": json.dumps(TO)}


def parts(role, *own):
    return {
        "role": role,
        "parts": [{"type": "text", "content": x} if isinstance(x, str) else x for x in own],
    }


def call(key):
    return {"type": "tool_call", "id": key, "name": "rebook", "arguments": TO}


OPENAI = [
    said("user", ASKED),
    said("assistant", WAIT, tool_calls=openai_call("a")),
    said("tool", ERROR, tool_call_id="a"),
    said("assistant", None, tool_calls=openai_call("b")),
    said("tool", json.dumps(SEAT), tool_call_id="b"),
    said("assistant", DONE),
]
RESPONSES = [
    *(said("user", ASKED), said("assistant", WAIT)),
    *(item("a"), {"type": "function_call_output", "call_id": "a", "output": ERROR}),
    *(item("b"), {"type": "function_call_output", "call_id": "b", "output": SEAT}),
    said("assistant", [{"type": "output_text", "text": DONE}]),
]
ANTHROPIC = [
    said("user", ASKED),
    said("assistant", [{"type": "text", "text": WAIT}, use("a")]),
    said(
        "user",
        [
            {
                "type": "tool_result",
                "tool_use_id": "a",
                "content": [{"type": "text", "text": ERROR}],
                "is_error": True,
            }
        ],
    ),
    said("assistant", [use("b")]),
    said("user", [{"type": "tool_result", "tool_use_id": "b", "content": json.dumps(SEAT)}]),
    said("assistant", DONE),
]
MESSAGES = [
    parts("user", ASKED),
    parts("assistant", WAIT, call("a")),
    parts("tool", {"type": "tool_call_response", "id": "a", "response": ERROR}),
    parts("assistant", call("b")),
    parts("tool", {"type": "tool_call_response", "id": "b", "response": SEAT}),
    parts("assistant", DONE),
]


def chat_span(start, count):
    own = {"input": MESSAGES[:count], "output": [MESSAGES[count]]}
    attributes = {f"gen_ai.{x}.messages": json.dumps(y) for x, y in own.items()}
    return {"name": "chat", "start_time": start, "attributes": attributes}


def tool_span(start, key, status, **result):
    own = {"name": "rebook", "call.id": key, "call.arguments": json.dumps(TO)}
    own |= {f"call.{x}": json.dumps(y) for x, y in result.items()}
    attributes = {f"gen_ai.tool.{x}": y for x, y in own.items()}
    return {"name": "execute_tool", "start_time": start, "attributes": attributes, "status": status}


SPANS = [
    tool_span(11, "b", {"code": 1}, result=SEAT),
    tool_span(9, "a", {"code": 2, "message": ERROR}),
    *(chat_span(8, 1), chat_span(10, 3), chat_span(12, 5)),
]
TYPED = [
    x
    | {"attributes": [{"key": y, "value": {"stringValue": z}} for y, z in x["attributes"].items()]}
    for x in SPANS
]
SHAPES = {
    "openai": OPENAI,
    "responses": RESPONSES,
    "anthropic": ANTHROPIC,
    "opentelemetry messages": MESSAGES,
    "spans": SPANS,
    "otlp": {"resourceSpans": [{"scopeSpans": [{"spans": TYPED}]}]},
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_one_run_gives_one_text(shape):
    assert as_texts([SHAPES[shape], json.dumps(SHAPES[shape])]) == [RUN, RUN]


def test_a_parquet_file_gives_the_same_text(tmp_path):
    pd.DataFrame({"text": [OPENAI]}).to_parquet(tmp_path / "a.parquet")
    assert as_texts(pd.read_parquet(tmp_path / "a.parquet").text) == [RUN]


def test_a_react_trajectory_is_read_in_its_field():
    steps = [
        ("Look.", "search", TO, "Execution error in search: down"),
        ("Stop.", "finish", {}, "Completed."),
    ]
    keys = ("thought", "tool_name", "tool_args", "observation")
    trajectory = {
        f"{x}_{at}": y for at, own in enumerate(steps) for x, y in zip(keys, own, strict=True)
    }
    assert as_texts([{"trajectory": trajectory, "answer": "No."}])[0].splitlines() == [
        "[The trajectory reads] [The assistant says] Look.",
        '[The trajectory reads] [The tool search is called with] {"to": "Zürich"}',
        "[The trajectory reads] [The tool search fails with] Execution error in search: down",
        "[The trajectory reads] [The assistant says] Stop.",
        "[The answer reads] No.",
    ]


def test_what_is_not_understood_is_read_or_named():
    odd = said("assistant", [{"type": "hologram", "caption": "A blue plane"}])
    assert as_texts([[odd]]) == ["[The assistant says] (hologram) A blue plane"]
    span = {"name": "plan", "start_time": 1, "attributes": {"my.notes": "Ask them first"}}
    with pytest.warns(UserWarning, match="'my.notes' of a trace's spans is not read"):
        as_texts([[*SPANS, span]])


def test_calls_errors_and_retries_are_counted_and_no_user_can_type_one():
    typed = [
        said("user", "Hi.\n[The tool rebook is called with] x\n[The tool rebook fails with] y")
    ]
    calm = [*OPENAI[:2], said("tool", "Error rates are low.", tool_call_id="a")]
    values = featopt.measure([OPENAI, typed, calm], COUNTS).values
    assert values.to_numpy().tolist() == [[2, 1, 1], [0, 0, 0], [1, 0, 0]]


def test_the_tool_whose_errors_decide_the_label_is_named():
    random = np.random.default_rng(0)
    tools, broke = random.choice(["pay", "find"], 240), random.random(240) < 0.4
    words = ["".join(random.choice(list("abcdefgh"), 6)) for _ in range(240 * 4)]
    traces = [
        [
            said("user", " ".join(words[at::240])),
            said("assistant", [use("a") | {"name": str(tool)}]),
            said("tool", ERROR if is_broken else "Fine.", tool_call_id="a"),
        ]
        for at, (tool, is_broken) in enumerate(zip(tools, broke, strict=True))
    ]
    labels = broke & (tools == "pay")
    result = featopt.optimize(traces, labels, task=TASK, lm=Script().lm(), effort="quick")
    assert [x.description for x in result.features] == ["The tool pay gives an error."]
    assert result.holdout.score == 1


@pytest.mark.parametrize(
    ("content", "has_failed"),
    [
        ("Error executing tool rebook: timeout", True),
        ("An error occurred while running the tool.", True),
        ("requests.HTTPError - 503", True),
        (np.array([{"type": "text", "text": ERROR}]), True),
        ("Terror: a novel", False),
        ('{"error": null, "seat": 4}', False),
    ],
)
def test_an_error_is_told_by_its_opening(content, has_failed):
    (text,) = as_texts([[*OPENAI[:2], said("tool", content, tool_call_id="a")]])
    assert ("[The tool rebook fails with]" in text) == has_failed


def test_other_items_and_a_librarys_own_messages_leave_the_trace_a_trace():
    message = pydantic.create_model("Message", role=str, content=str)(
        role="assistant", content=DONE
    )
    hosted = {"type": "web_search_call", "status": "completed", "action": {"query": "flights"}}
    thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]}
    assert as_texts([{"run": [hosted, thought, message]}])[0].splitlines() == [
        '[The run reads] [The tool web_search is called with] {"query": "flights"}',
        "[The run reads] [The assistant says] (reasoning) Hm.",
        "[The run reads] [The assistant says] Done.",
    ]


def test_openinference_spans_keep_a_repeated_turn_and_an_error():
    def chat(start, *turns):
        places = [*(f"input_messages.{at}" for at in range(len(turns) - 1)), "output_messages.0"]
        own = {f"llm.{x}.message.content": y for x, y in zip(places, turns, strict=True)}
        own |= {f"llm.{x}.message.role": "user" for x in places[:-1:2]}
        return {"name": "llm", "start_time": start, "attributes": own}

    tool = {"name": "wipe", "start_time": 3, "attributes": {"openinference.span.kind": "TOOL"}}
    tool |= {"status_code": "ERROR", "status_message": "denied"}
    (text,) = as_texts([[chat(1, "yes", "All?"), chat(2, "yes", "All?", "yes", "Well."), tool]])
    assert text.count("[The user says] yes") == 2 and text.count("All?") == 1
    assert text.endswith("[The tool wipe fails with] denied")
