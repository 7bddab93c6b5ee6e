"""How featopt's signatures become requests, and replies become values."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Annotated, Any

import dspy
import pydantic
from dspy.adapters import Prompt
from dspy.clients.requests import build_request
from dspy.lm15 import Message, Request, Response

from featopt.engines.base import chat_messages
from featopt.engines.connect import engine_of, identity_of, name_of
from featopt.engines.retries import ask, is_refusal
from featopt.errors import BadReplyError, first_problem
from featopt.runtime.budget import current_meter
from featopt.store.answers import Answer, Answers, Key
from featopt.store.cache import digest

_THINKING_TOKENS = 4096
# The marks with which the common model families open and close a turn.
_CONTROL_TOKEN = re.compile(
    r"<[|\uff5c][^<>\s]{1,40}>|<[^<>\s]{1,40}\|>|\[\|\w{1,40}\|\]|<</?SYS>>"
    r"|</?(?:s|think|bos|eos|sop|seed:\w+|(?:start|end)_of_turn)>"
    r"|\[/?(?:INST|SYSTEM_PROMPT|TOOL_CALLS|TOOL_RESULTS|gMASK)\]"
)


class SchemaAdapter(dspy.Adapter):
    """Always sends the whole schema, and takes only a complete reply that satisfies it.

    DSPy's JSONAdapter leaves the schema out for models that it does not know, drops limits on
    length, and repairs truncated JSON. Its prompts are also several times as long.
    """

    def __init__(self, *, thinking: bool = False, replies: Answers | None = None) -> None:
        super().__init__()
        self._thinking, self._replies = thinking, replies
        self.tokens = 0  # of the replies that it asked for

    def __call__(
        self,
        lm: dspy.BaseLM,
        lm_kwargs: dict[str, Any],
        signature: dspy.SignatureMeta,
        demos: list[dict[str, Any]],
        inputs: dict[str, Any],
    ) -> list[dict[str, Any]]:
        request = self.request(lm, lm_kwargs, signature, demos, inputs)
        described = describe_request(request)
        key = Key(*(digest("reply", x, described) for x in (identity_of(lm), name_of(lm))))
        if self._replies and (answer := self._replies.find([key]).get(key)):
            self._replies.charge(key, answer)
        else:
            answer = self._answer(lm, request, signature)
            self.tokens += answer.tokens
            if self._replies:
                self._replies.keep({key: answer})
        if answer.has_failed:
            current_meter().note_invalid_reply()
            raise BadReplyError(answer.content)
        return [self.parse(signature, answer.content)]

    def _answer(self, lm: dspy.BaseLM, request: Request, signature: dspy.SignatureMeta) -> Answer:
        tokens = 0

        def whole_text(response: Response) -> str:
            nonlocal tokens
            tokens += response.usage.total_tokens or 0
            if is_refusal(response):
                raise BadReplyError("The model refused to answer.")
            if response.finish_reason != "stop":
                raise BadReplyError(f"The reply did not reach its end ({response.finish_reason}).")
            self.parse(signature, text := response.text or "")
            return text

        try:
            return Answer(ask(lm, request, whole_text), tokens)
        except BadReplyError as error:
            return Answer(str(error), tokens, has_failed=True)

    def request(
        self,
        lm: dspy.BaseLM,
        lm_kwargs: dict[str, Any],
        signature: dspy.SignatureMeta,
        demos: list[dict[str, Any]],
        inputs: dict[str, Any],
    ) -> Request:
        schema = {"name": "reply", "schema": _reply_schema(signature), "strict": True}
        options = {**lm_kwargs, "response_format": {"type": "json_schema", "json_schema": schema}}
        options.setdefault("max_tokens", lm.kwargs.get("max_tokens"))
        if self._thinking:
            options["max_tokens"] += _THINKING_TOKENS
        if engine_of(lm):
            options["reasoning_effort"] = "medium" if self._thinking else "none"
        elif own_cap := lm.kwargs.get("max_tokens"):
            # The user's LM may think by its own settings, and then needs the room it was given.
            options["max_tokens"] = max(options["max_tokens"], own_cap)
        return build_request(lm, self.format(signature, demos, inputs), options)

    def format(
        self, signature: dspy.SignatureMeta, demos: list[dict[str, Any]], inputs: dict[str, Any]
    ) -> Prompt:
        keys = "\n".join(
            f"- {name}: {field.json_schema_extra['desc']}"
            for name, field in signature.output_fields.items()
        )
        system = f"{signature.instructions}\n\nReply in JSON, with these keys:\n{keys}"
        turns = []
        for demo in demos:
            answer = {name: demo[name] for name in signature.output_fields if name in demo}
            turns.append(_user_turn(signature, demo))
            written = json.dumps(answer, ensure_ascii=False, default=pydantic.BaseModel.model_dump)
            turns.append(Message.assistant(written))
        return Prompt(system=as_data(system), messages=(*turns, _user_turn(signature, inputs)))

    def parse(self, signature: dspy.SignatureMeta, completion: str) -> dict[str, Any]:
        try:
            return dict(_reply_model(signature).model_validate_json(completion))
        except pydantic.ValidationError as error:
            raise BadReplyError(f"The reply breaks its schema: {first_problem(error)}") from None


@contextmanager
def structured_replies() -> Iterator[None]:
    """Use the run's SchemaAdapter, or a plain one where a module is called on its own."""
    current = dspy.settings.adapter
    with dspy.context(adapter=current if isinstance(current, SchemaAdapter) else SchemaAdapter()):
        yield


def as_data(text: str) -> str:
    """Break up chat control tokens, so that a text cannot end its turn of the prompt."""
    return _CONTROL_TOKEN.sub(lambda token: f"{token[0][0]} {token[0][1:]}", text)


def describe_request(request: Request) -> list[Any]:
    """All of a request that can change its reply, for cache keys."""
    config = request.config
    return [
        chat_messages(request),
        config.response_format,
        [config.max_tokens, config.temperature, config.top_p, config.top_k, config.seed],
        [config.stop, config.frequency_penalty, config.presence_penalty],
        config.reasoning and config.reasoning.effort,
        config.extensions,
    ]


def _user_turn(signature: dspy.SignatureMeta, inputs: dict[str, Any]) -> Message:
    sections = [
        f"{name.replace('_', ' ').capitalize()}:\n{inputs[name]}"
        for name in signature.input_fields
        if inputs.get(name)
    ]
    return Message.user(as_data("\n\n".join(sections)))


@lru_cache(maxsize=64)
def _reply_model(signature: dspy.SignatureMeta) -> type[pydantic.BaseModel]:
    fields: dict[str, Any] = {
        name: Annotated[field.annotation, *field.metadata, pydantic.Field()]
        for name, field in signature.output_fields.items()
    }
    return pydantic.create_model("Reply", __config__={"extra": "forbid"}, **fields)


@lru_cache(maxsize=64)
def _reply_schema(signature: dspy.SignatureMeta) -> dict[str, Any]:
    return _reply_model(signature).model_json_schema()
