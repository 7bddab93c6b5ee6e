"""Questions with one-token answers, read from the model's probabilities and not from its reply."""

import math
from collections.abc import Sequence

import dspy
from dspy.lm15 import Config, Message, Reasoning, Request, Response

from featopt.engines.connect import engine_of
from featopt.modules.adapter import as_data

_ALTERNATIVES = 20  # the most that vLLM, Ollama and OpenAI all return
_LEAST_VALID_MASS = 0.2


def one_token_request(lm: dspy.BaseLM, system: str, turns: Sequence[str]) -> Request:
    """`turns` alternate between the user and the model, and end with the user."""
    messages = tuple(
        (Message.assistant if number % 2 else Message.user)(as_data(turn))
        for number, turn in enumerate(turns)
    )
    config = Config(
        max_tokens=1,
        temperature=0.0,
        logprobs=_ALTERNATIVES,
        reasoning=Reasoning("off") if engine_of(lm) else None,
    )
    return Request(model=lm.model, system=as_data(system), messages=messages, config=config)


def answer_chances(response: Response, answers: Sequence[str]) -> list[float] | None:
    """Each answer's share of the probability on them all, summed over its spellings.

    None if the model mostly wanted to say something else.
    """
    if not response.logprobs or not (alternatives := response.logprobs[0].top):
        return None
    masses = dict.fromkeys((answer.casefold() for answer in answers), 0.0)
    for alternative in alternatives:
        if (spelled := alternative.token.strip().casefold()) in masses:
            masses[spelled] += math.exp(alternative.logprob)
    if sum(masses.values()) < _LEAST_VALID_MASS:
        return None
    # An answer that was not listed is at most as likely as the last one that was.
    unlisted = math.exp(min(alternative.logprob for alternative in alternatives))
    known = [mass or unlisted * (len(alternatives) == _ALTERNATIVES) for mass in masses.values()]
    return [mass / sum(known) for mass in known]
