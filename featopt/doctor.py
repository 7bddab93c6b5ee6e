"""Checks this machine and a model, and names the remedy for whatever would fail a job."""

import importlib.util
import platform
import re
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from importlib import metadata
from typing import Annotated, Literal, NamedTuple

import dspy
import pydantic

from featopt.engines.base import has_local_extra
from featopt.engines.connect import ModelSource, engine_of
from featopt.engines.gpu_memory import GIB, WORKING_BYTES, visible_gpus
from featopt.engines.retries import send
from featopt.engines.server import ServerEngine
from featopt.engines.vllm import VLLM
from featopt.errors import BadReplyError, FeatoptError, NoLogprobsError, ThinkingError
from featopt.features.placebos import placebos
from featopt.modules.adapter import SchemaAdapter
from featopt.modules.answers import one_token_request
from featopt.modules.prompting import DEFAULT_REASONING_CHARS, GREEDY, bounded_text
from featopt.readers.base import Reader
from featopt.readers.choose import open_reader
from featopt.readers.json_reader import SeparateJSONReader
from featopt.readers.probability import ProbabilityReader
from featopt.readers.probes import check_probabilities, check_schema
from featopt.store.cache import Cache

_PACKAGES = ("featopt", "dspy", "torch", "transformers", "llguidance", "vllm")
_OLDEST_DRIVER = 580  # for CUDA 13, which the wheels of torch and vLLM are built for
_READING_SECONDS, _FEATURES_TIMED = 5, 8
_CACHING_FLAGS = "--enable-prefix-caching --block-size 32"
_HYBRID_CACHING_FLAGS = (
    "--enable-prefix-caching --prefix-match-unit 16 --enable-mamba-shared-prefix-checkpoint"
)
_SENTENCE = "The parcel came on Tuesday, and the lamp in it had a crack along its base. "


class Finding(NamedTuple):
    verdict: Literal["ok", "warning", "FAILED"]
    words: str


class _EveryConstruct(dspy.Signature):
    """Describe a fruit in very few words."""

    fruit: str = dspy.InputField()
    codes: Annotated[list[Literal["qx7", "zv9"]], pydantic.Field(min_length=2, max_length=3)] = (
        dspy.OutputField(desc="any")
    )
    colour: Annotated[str, pydantic.Field(pattern=r"^It is [a-z]{3,200}\.$")] = dspy.OutputField(
        desc="its colour"
    )
    taste: bounded_text(DEFAULT_REASONING_CHARS) = dspy.OutputField(desc="one word")  # type: ignore[valid-type]


def examine(source: "ModelSource | None") -> Iterator[tuple[str, Finding]]:
    """Each check's subject and finding, as soon as it is made."""
    yield "Versions", _versions()
    yield from _gpus()
    yield "Cache", _attempt(_cache)
    if source is None:
        return
    try:
        # This kind of reader opens with no probe, which each check below makes for itself.
        reader = open_reader(source, SeparateJSONReader.kind, [])
        if reader.lm and isinstance(server := engine_of(reader.lm), VLLM):
            server.start()
    except FeatoptError as error:
        yield "Model", Finding("FAILED", str(error))
        return
    with closing(reader):
        yield "Model", Finding("ok", reader.record.model)
        if lm := reader.lm:
            yield "Schemas", _attempt(lambda: _schemas(lm))
            yield from (answers := _first_token(lm)).items()
            if all(each.verdict == "ok" for each in answers.values()):
                yield "Prefix caching", _attempt(lambda: _prefix_caching(lm))
                reader = ProbabilityReader(lm)
            elif any(each.verdict == "FAILED" for each in answers.values()):
                return
        yield "Speed", _attempt(lambda: _speed(reader))


def _attempt(check: Callable[[], Finding]) -> Finding:
    try:
        return check()
    except FeatoptError as error:
        return Finding("FAILED", str(error))


def _versions() -> Finding:
    found = [f"Python {platform.python_version()}"]
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found.append(f"{package} {metadata.version(package)}")
    if has_local_extra():
        return Finding("ok", ", ".join(found))
    remedy = 'For the judge and for models in this process, pip install ".[local]".'
    return Finding("warning", f"{', '.join(found)}. {remedy}")


def _gpus() -> Iterator[tuple[str, Finding]]:
    if not (gpus := visible_gpus()):
        verdict: Literal["ok", "warning"] = "warning" if importlib.util.find_spec("vllm") else "ok"
        words = "nvidia-smi lists none. If there is one, check CUDA_VISIBLE_DEVICES and the driver."
        yield "GPU", Finding(verdict, words)
        return
    if int((driver := gpus[0].driver).partition(".")[0]) >= _OLDEST_DRIVER:
        yield "Driver", Finding("ok", driver)
    elif _torch_has_cuda():  # a build for an older CUDA, or NVIDIA's compatibility package
        yield "Driver", Finding("ok", f"{driver}, which the installed torch can use")
    else:
        remedy = f"Upgrade it to {_OLDEST_DRIVER} or later, or install NVIDIA's cuda-compat."
        yield "Driver", Finding("FAILED", f"{driver} is too old for CUDA 13. {remedy}")
    for gpu in gpus:
        words = f"{gpu.name}: {gpu.free / GIB:.1f} of {gpu.total / GIB:.1f} GiB free."
        if gpu.free > 2 * WORKING_BYTES:
            yield "Memory", Finding("ok", words)
        else:
            remedy = "For the helper models, start vLLM with a lower --gpu-memory-utilization."
            yield "Memory", Finding("warning", f"{words} {remedy}")


def _torch_has_cuda() -> bool:
    return has_local_extra() and importlib.import_module("torch").cuda.is_available()


def _cache() -> Finding:
    Cache().close()
    return Finding("ok", "It opens.")


def _schemas(lm: dspy.BaseLM) -> Finding:
    check_schema(lm)
    try:
        with dspy.context(lm=lm, adapter=SchemaAdapter()):
            dspy.Predict(_EveryConstruct, max_tokens=200, **GREEDY)(fruit="lemon")
    except BadReplyError as error:
        remedy = "Proposals may be lost. See docs/vllm.md for the flag that holds a model to them."
        return Finding("warning", f"A list or a pattern was not kept to. {error} {remedy}")
    return Finding("ok", "Replies keep to lists, patterns and lengths.")


def _first_token(lm: dspy.BaseLM) -> dict[str, Finding]:
    given = {"Logprobs": Finding("ok", "They are given.")}
    try:
        check_probabilities(lm)
    except NoLogprobsError as error:
        return {"Logprobs": Finding("warning", f"Each value needs a reply in JSON, since {error}")}
    except ThinkingError as error:
        return given | {"Thinking": Finding("FAILED", str(error))}
    except FeatoptError as error:
        return {"Logprobs": Finding("FAILED", str(error))}
    return given | {"Thinking": Finding("ok", "It is off for reading.")}


def _prefix_caching(lm: dspy.BaseLM) -> Finding:
    engine = engine_of(lm)
    if engine and engine.is_in_process:
        return Finding("ok", "A text is computed once for all its questions.")
    server = (
        ServerEngine(f"{engine.url}#{engine.served_name}") if isinstance(engine, VLLM) else engine
    )
    metrics = server.metrics if isinstance(server, ServerEngine) else lambda: ""
    text = f"{uuid.uuid4()} {_SENTENCE * 8}"
    # A hybrid model keeps the place where two prompts part only once it has seen them do so.
    for question in ("Is it broken?", "Was it late?", "Did it come?"):
        before = _cache_hits(metrics())
        usage = send(lm, one_token_request(lm, "Answer Yes or No.", [text + question])).usage
    reused, after = usage.cache_read_tokens, _cache_hits(latest := metrics())
    if reused is None and before is not None and after is not None:
        reused = int(after - before)
    if reused is None:
        return Finding("warning", "The server does not say whether it reuses a prompt's start.")
    words = f"{reused} of {usage.input_tokens} tokens were reused for a new question on one text."
    if 2 * reused > (usage.input_tokens or 0):
        return Finding("ok", words)
    remedy = f"Each question pays for its text again. {_caching_remedy(latest)}"
    return Finding("warning", f"{words} {remedy}")


def _cache_hits(metrics: str) -> float | None:
    counts = re.findall(r"(?m)^vllm:prefix_cache_hits_total\S* (\S+)$", metrics)
    return sum(map(float, counts)) if counts else None


def _caching_remedy(metrics: str) -> str:
    """vLLM overrides a hybrid model's block size, and refuses a match unit for any other."""
    if not (found := re.search(r'[{,]mamba_block_size="(\w+)"', metrics)):
        return f"In vLLM, try {_CACHING_FLAGS}, or for a hybrid model {_HYBRID_CACHING_FLAGS}."
    return f"Try {_HYBRID_CACHING_FLAGS if found[1].isdigit() else _CACHING_FLAGS}."


def _speed(reader: Reader) -> Finding:
    """On more and more texts, until they take long enough to time."""
    features, n_texts, seconds = placebos(_FEATURES_TIMED, []), 1, 0.0
    list(reader.read([_SENTENCE], features[:1]))  # loads the weights
    while seconds < _READING_SECONDS / 2:
        n_texts *= 2
        texts = [f"Order {uuid.uuid4().hex[:6]}. {_SENTENCE * 2}" for _ in range(n_texts)]
        started = time.monotonic()
        list(reader.read(texts, features))
        seconds = time.monotonic() - started
    how = ", in batches" if any(getattr(x, "takes_batches", False) for x in reader.models) else ""
    rate = n_texts * len(features) / seconds
    return Finding("ok", f"{rate:,.{0 if rate > 10 else 1}f} reads a second of short texts{how}.")
