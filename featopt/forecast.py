"""What a job will cost, told before it runs."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import dspy
from dspy.lm15 import Message, Request

from featopt.engines.connect import concurrency_of
from featopt.engines.retries import send
from featopt.features.feature import Feature
from featopt.features.rubric import rubric_levels
from featopt.modules.answers import short_reply_config
from featopt.modules.prompting import read_start_that_fits
from featopt.pipeline.config import Config
from featopt.pipeline.job import Job, prepare
from featopt.pipeline.plan import rounded
from featopt.runtime import progress
from featopt.runtime.concurrency import concurrently
from featopt.runtime.displays import duration

_TEXTS_TIMED = 8
_PROMPT_WORDS, _REPLY_TOKENS = 300, 24
_CHARS_PER_TOKEN, _TOKENS_TO_STATE, _TOKENS_TO_ASK = 4, 12, 70
_USUAL_BATCH = 6  # requests that a search has in flight
# What a cascade adds to a read, in reads by its first model. No stand-in would reach the others.
_CASCADE_TOKENS, _CASCADE_SECONDS = 2, 4


@dataclass(frozen=True)
class Estimate:
    """For a run with a cold cache. Downloading and loading models is not included."""

    method: str
    effort: str
    reads: int
    tokens: int
    seconds: float  # NaN if no model was timed

    def __repr__(self) -> str:
        start = f"Method {self.method} at effort {self.effort}: about {self.reads:,} reads"
        if math.isnan(self.seconds):
            return (
                f"{start} and {self.tokens:,} tokens. To load the models and time them, add --time."
            )
        return f"{start}, {self.tokens:,} tokens and {duration(self.seconds)}."


def forecast(texts: Any, labels: Any, config: Config, is_timed: bool = True) -> Estimate:
    job = prepare(texts, labels, config)
    with progress.display(verbose=config.verbose), closing(job.models):
        for note in job.notes:
            progress.say(note)
        return _estimate(job, *(_timed_rates(job) if is_timed else _usual_rates(job)))


def _timed_rates(job: Job) -> tuple[float, ...]:
    progress.show_activity("timing the reader")
    per_read = _time_a_read(job, max(1, round(job.workload.features)))
    progress.show_activity("timing the model")
    lm = job.models.lms["proposer"]
    return *per_read, *(_time_the_lm(lm) if job.workload.requests else (0, 0))


def _usual_rates(job: Job) -> tuple[float, ...]:
    text = fmean(map(len, job.splits.select.texts)) / _CHARS_PER_TOKEN
    question = _TOKENS_TO_ASK if job.models.reader.lm else _TOKENS_TO_STATE
    return text + question, math.nan, math.nan, math.nan


def _estimate(job: Job, *rates: float) -> Estimate:
    """`rates`: a read's tokens and seconds, and the seconds of a prompt's token and a reply's."""
    read_tokens, read_seconds, per_prompt_token, per_reply_token = rates
    work = job.workload
    reads = min(job.expected_reads, job.config.caps.reads or job.expected_reads)
    in_full = work.features * (len(job.splits.fit) + len(job.splits.holdout or ()))
    in_full = min(in_full, reads) * bool(job.models.reader.record.checked_by)
    request_seconds = (work.prompt_tokens - work.shared_tokens) * per_prompt_token
    request_seconds += work.reply_tokens * per_reply_token
    tokens = (reads + _CASCADE_TOKENS * in_full) * read_tokens
    tokens += work.requests * (work.prompt_tokens + work.reply_tokens)
    seconds = (reads + _CASCADE_SECONDS * in_full) * read_seconds + work.requests * request_seconds
    caps = [(job.config.caps.tokens, tokens), (job.config.caps.seconds, seconds)]
    share = min([1, *(cap / needed for cap, needed in caps if cap and needed > 0)])
    counts = (rounded(share * reads), rounded(share * tokens), round(share * seconds, 1))
    return Estimate(job.settings.name, job.effort, *counts)


def _time_a_read(job: Job, n_features: int) -> tuple[float, float]:
    """Tokens and seconds, with as many features at once as the run will read."""
    reader, select = job.models.reader.draft, job.splits.select
    features = [_stand_in(number, reader.record.kind) for number in range(n_features)]
    by_length = sorted(select.texts, key=len)
    step = max(1, len(by_length) // _TEXTS_TIMED)
    texts = by_length[step // 2 :: step][:_TEXTS_TIMED]
    list(reader.read(by_length[:1], features[:1]))  # loads the weights
    tokens, seconds = _timed(lambda: sum(y.tokens for x in reader.read(texts, features) for y in x))
    return tokens / len(texts) / n_features, seconds / len(texts) / n_features


def _stand_in(number: int, reader_kind: str) -> Feature:
    name, statement = f"event_{number}", f"The text says that event {number} has happened."
    if reader_kind != "ratings":
        return Feature(name=name, description=statement)
    levels = rubric_levels({1: "It never comes up.", 5: "It is hinted at.", 10: "It is stated."})
    return Feature(name=name, type="int", description=statement, values=levels)


def _time_the_lm(lm: dspy.BaseLM) -> tuple[float, float]:
    """Seconds per token of a prompt, and of a reply."""

    def ask(prompt: str, most: int) -> tuple[int, int]:
        config = short_reply_config(lm, max_tokens=most)
        request = Request(model=lm.model, messages=(Message.user(prompt),), config=config)
        usage = send(lm, request).usage
        return usage.input_tokens or len(prompt.split()), usage.output_tokens or most

    def write_stories() -> float:
        batch = min(_USUAL_BATCH, concurrency_of(lm))
        prompts = [f"Tell a long story about {number} foxes." for number in range(2, batch + 2)]
        return sum(concurrently(lambda x: ask(x, _REPLY_TOKENS)[1], prompts, batch))

    ask("Hello.", 1)  # loads the weights
    long_prompt = f"{time.time()} {'word ' * _PROMPT_WORDS}"  # no server has it cached
    prompt_tokens, reading = _timed(
        lambda: read_start_that_fits(long_prompt, lambda x: ask(x, 1))[0][0]
    )
    reply_tokens, writing = _timed(write_stories)
    return reading / prompt_tokens, writing / reply_tokens


def _timed(work: Callable[[], float]) -> tuple[float, float]:
    started = time.monotonic()
    return work(), time.monotonic() - started
