"""What a run has used, and what one is expected to."""

from typing import NamedTuple

import pydantic


class Cost(pydantic.BaseModel):
    """A read is one distinct (feature, text) value that the run needed, cached or not."""

    seconds: float = 0
    reads: int = 0
    search_reads: int = 0  # those of `reads` that came before the final fit and the holdout
    cached_reads: int = 0
    missing_reads: int = 0
    invalid_replies: int = 0  # that were refused, cut short or broke their schema
    tokens: int = 0  # of prompts and replies that went to a model; a cached one adds none

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(**{name: round(value + getattr(other, name), 1) for name, value in self})


class Workload(NamedTuple):
    """A method's forecast, up to and including the final model's reads."""

    reads: float
    features: float  # how many it tends to keep
    requests: float  # to the LM, besides reads
    prompt_tokens: float  # a request's
    reply_tokens: float
    shared_tokens: float = 0  # of a prompt's start, which is computed once for many requests
    easing: float = 1  # the share of a search's time is that of its steps, to this power
    shortlist: int | None = None  # how many of the features an entailment reader reads in a text
