"""A chat model that runs in this process."""

import hashlib
import re
import threading
from collections.abc import Iterator
from datetime import date
from typing import Any

import llguidance.hf
import torch
import transformers
from dspy import lm15
from dspy.lm15 import Request, Response
from llguidance import LLMatcher

from featopt.engines.base import Engine, chat_messages, reply_room, wants_thinking
from featopt.engines.embedded.branches import (
    Branches,
    PackedBranches,
    SingleBranch,
    can_pack,
    shared_length,
)
from featopt.engines.embedded.checkpoint import Checkpoint
from featopt.engines.embedded.generation import Generation, generate
from featopt.engines.embedded.hardware import explaining_lack_of_memory
from featopt.engines.embedded.request_queue import RequestQueue
from featopt.errors import ModelError
from featopt.runtime.concurrency import stop_if_abandoned

# One spelling of each separator: no whitespace loops, and more tokens that are forced.
_JSON_LAYOUT: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
# Packed attention grows with the square of this, so long texts run a few at a time.
_PACKED_PROMPT_TOKENS = {"cpu": 1024, "mps": 2048, "cuda": 8192}
_MAX_PER_BATCH = 4  # times the concurrency: a reader sends all questions about a text at once
_THOUGHT_END = "</think>"
# Some chat templates write the date, and a value must not depend on the day that it was read.
_PROMPT_DATE = date(2026, 1, 1)
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")


class EmbeddedEngine(Engine):
    is_in_process = True

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._tokenizer = checkpoint.tokenizer
        if not self._tokenizer.chat_template:
            raise ModelError(f"{checkpoint.name} has no chat template. Name a model tuned to chat.")
        added = self._tokenizer.added_tokens_decoder.values()
        self._control_tokens = [token.content for token in added if token.special]
        self.name = self.source = checkpoint.name
        template = hashlib.sha256(str(self._tokenizer.chat_template).encode()).hexdigest()[:16]
        self.identity = {**checkpoint.identity, "chat_template": template}
        self._template = _TODAY.sub(
            lambda call: repr(_PROMPT_DATE.strftime(call[2])), self._tokenizer.get_chat_template()
        )
        self.on_cpu = checkpoint.hardware.device == "cpu"
        self.concurrency = 16 if self.on_cpu else 64
        self._config = checkpoint.config.get_text_config(decoder=True)
        self._context_window = getattr(
            self._config, "max_position_embeddings", self._tokenizer.model_max_length
        )
        self._queue: RequestQueue[Generation] = RequestQueue(_MAX_PER_BATCH * self.concurrency)
        self._lock = threading.Lock()  # the tokenizer is not safe to share between threads
        self._branches: Branches | None = None

    def complete(self, request: Request) -> Response:
        with self._lock:
            stop_if_abandoned()
            if self._branches is None:
                self._load()
            generation = self._prepare(request)
        self._queue.submit(generation, self._run)
        with self._lock:
            text = self._tokenizer.decode(
                generation.tokens[generation.answer_start :], skip_special_tokens=True
            )
            tops = [
                tuple(lm15.TopLogprob(self._tokenizer.decode([x]), chance) for x, chance in listed)
                for listed in generation.alternatives
            ]
        return Response(
            id=None,
            model=self.name,
            message=lm15.Message.assistant(text),
            finish_reason=generation.finish_reason,
            logprobs=tuple(lm15.TokenLogprob(x[0].token, x[0].logprob, top=x) for x in tops)
            or None,
            usage=lm15.Usage(
                input_tokens=len(generation.prompt), output_tokens=len(generation.tokens)
            ),
        )

    def gpu_bytes_to_load(self) -> int:
        return self._checkpoint.gpu_bytes if self._branches is None else 0

    def close(self) -> None:
        self._branches = None
        if self._checkpoint.hardware.device == "cuda":
            torch.cuda.empty_cache()

    def _load(self) -> None:
        model = self._checkpoint.load(transformers.AutoModelForCausalLM)
        declared = model.generation_config.eos_token_id
        ends = [self._tokenizer.eos_token_id, *(declared if type(declared) is list else [declared])]
        self._end_tokens = frozenset(token for token in ends if token is not None)
        self._vocabulary = llguidance.hf.from_tokenizer(
            self._tokenizer, n_vocab=max(self._config.vocab_size, len(self._tokenizer))
        )
        self._branches = PackedBranches(model) if can_pack(model.config) else SingleBranch(model)

    def _prepare(self, request: Request) -> Generation:
        config, thinking = request.config, bool(wants_thinking(request))
        if config.logprobs and config.temperature:
            raise lm15.UnsupportedFeatureError("In process, logprobs need a greedy reply.")
        text = self._tokenizer.apply_chat_template(
            [turn | {"content": self._inert(turn["content"])} for turn in chat_messages(request)],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=thinking,
            chat_template=self._template,
        )
        prompt = self._tokenizer.encode(text, add_special_tokens=False, verbose=False)
        room = reply_room(request, self._context_window)
        if len(prompt) + room > self._context_window:
            raise lm15.ContextLengthError(
                f"{len(prompt)} tokens of prompt and {room} of reply exceed the model's "
                f"maximum context length of {self._context_window}."
            )
        randomness = torch.Generator(self._checkpoint.hardware.device)
        if config.seed is None:
            randomness.seed()
        else:
            randomness.manual_seed(config.seed)
        return Generation(
            prompt=prompt,
            max_tokens=room,
            temperature=config.temperature or 0,
            top_p=config.top_p or 1,
            randomness=randomness,
            end_tokens=self._end_tokens,
            n_alternatives=config.logprobs or 0,
            grammar=self._grammar(config.response_format),
            thought_end=self._tokenizer.get_added_vocab().get(_THOUGHT_END) if thinking else None,
        )

    def _inert(self, text: str) -> str:
        """Breaks up this model's own control tokens, whatever form they have."""
        for token in self._control_tokens:
            text = text.replace(token, f"{token[0]} {token[1:]}")
        return text

    def _grammar(self, response_format: dict[str, Any] | None) -> LLMatcher | None:
        if response_format is None:
            return None
        schema = response_format.get("schema", {"type": "object"})
        grammar = LLMatcher.grammar_from_json_schema(schema, overrides=_JSON_LAYOUT)
        matcher = LLMatcher(self._vocabulary, grammar, log_level=0)
        if matcher.is_error():
            raise lm15.InvalidRequestError(f"The schema cannot be enforced: {matcher.get_error()}")
        return matcher

    def _run(self, generations: list[Generation]) -> None:
        if (branches := self._branches) is None:
            raise lm15.ConfigurationError(f"{self.name} was closed during a request.")
        budget = _PACKED_PROMPT_TOKENS[self._checkpoint.hardware.device]
        with torch.inference_mode(), explaining_lack_of_memory(self.name):
            for group in _groups(generations, budget if type(branches) is PackedBranches else 0):
                generate(branches, group)


def _groups(generations: list[Generation], budget: int) -> Iterator[list[Generation]]:
    """Split a batch so that each group's own prompt tokens about fit the budget. Prompts that
    share most of their tokens stay together."""
    shared = shared_length([generation.prompt for generation in generations])
    group: list[Generation] = []
    used = 0
    # Sorted, so that prompts that start alike are neighbours, and the order in which threads
    # arrived does not change the arithmetic.
    for generation in sorted(generations, key=lambda generation: generation.prompt):
        prompt = generation.prompt
        own = len(prompt) + 1 - (shared_length([group[-1].prompt, prompt]) if group else shared)
        is_cheaper_here = budget and 2 * own < len(prompt) - shared
        if group and used + own > budget and not is_cheaper_here:
            yield group
            group, used, own = [], 0, len(prompt) + 1 - shared
        group.append(generation)
        used += own
    yield group
