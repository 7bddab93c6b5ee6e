"""Questions with one-token answers, read from the model's probabilities and not from its reply."""

import math
from collections.abc import Sequence
from typing import Any

import dspy
from dspy.clients.requests import build_request
from dspy.lm15 import Config, Message, Reasoning, Request, Response

from featopt.engines.base import FirstToken
from featopt.engines.connect import engine_of
from featopt.errors import BadReplyError
from featopt.modules.adapter import as_data

_ALTERNATIVES = 20  # the most that vLLM, Ollama and OpenAI all return
_MIN_VALID_MASS = 0.2


def one_token_request(lm: dspy.BaseLM, system: str, turns: Sequence[str]) -> Request:
    """`turns` alternate between the user and the model, and end with the user."""
    messages = tuple(
        (Message.assistant if number % 2 else Message.user)(as_data(turn))
        for number, turn in enumerate(turns)
    )
    config = short_reply_config(lm, max_tokens=1, temperature=0.0, logprobs=_ALTERNATIVES)
    return Request(model=lm.model, system=as_data(system), messages=messages, config=config)


def short_reply_config(lm: dspy.BaseLM, **settings: Any) -> Config:
    """Thinking is off, or for the user's own LM as they set it, in whichever spelling."""
    if engine_of(lm):
        return Config(reasoning=Reasoning("off"), **settings)
    own = build_request(lm, ".").config
    return Config(reasoning=own.reasoning, extensions=own.extensions, **settings)


def first_token(response: Response) -> FirstToken:
    if not (response.logprobs and (listed := response.logprobs[0].top)):
        raise BadReplyError("The reply had no logprobs.")
    return FirstToken([(x.token, x.logprob) for x in listed], response.usage.total_tokens or 0)


def answer_probabilities(first: FirstToken, answers: Sequence[str]) -> list[float] | None:
    """Each answer's share of the probability on them all, summed over its spellings.

    None if the model mostly wanted to say something else.
    """
    masses = dict.fromkeys((answer.casefold() for answer in answers), 0.0)
    for token, logprob in first.alternatives:
        if (spelled := token.strip().casefold()) in masses:
            masses[spelled] += math.exp(logprob)
    if sum(masses.values()) < _MIN_VALID_MASS:
        return None
    # An answer that was not listed is at most as likely as the last one that was.
    unlisted = math.exp(min(logprob for _, logprob in first.alternatives))
    is_full = len(first.alternatives) == _ALTERNATIVES
    known = [mass or unlisted * is_full for mass in masses.values()]
    return [mass / sum(known) for mass in known]
