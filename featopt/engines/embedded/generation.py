"""Token-by-token generation under a grammar."""

from dataclasses import dataclass, field

import torch
from llguidance import LLMatcher

from featopt.engines.embedded.attention import without_cudnn_attention
from featopt.engines.embedded.branches import Branches, shared_length
from featopt.runtime.budget import current_meter
from featopt.runtime.concurrency import stop_if_abandoned


@dataclass
class Generation:
    """One reply in the making."""

    prompt: list[int]
    max_tokens: int
    temperature: float
    top_p: float
    randomness: torch.Generator  # on the model's device
    end_tokens: frozenset[int]
    grammar: LLMatcher | None = None
    thought_end: int | None = None  # the grammar waits until this token has come
    n_alternatives: int = 0
    # For each token, the likeliest ones and their log-probabilities, with the chosen one first.
    alternatives: list[list[tuple[int, float]]] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)
    answer_start: int = 0
    finish_reason: str | None = None

    def take_forced(self) -> list[int]:
        """Append the tokens that the grammar leaves no choice about, such as a JSON key.

        They enter the model in one pass, and not in one pass each.
        """
        forced = []
        if self.grammar is not None and self.thought_end is None:
            forced = self.grammar.compute_ff_tokens()
            self.grammar.consume_tokens(forced)
            self.tokens += forced
            self.alternatives += [[(token, 0.0)] for token in forced if self.n_alternatives]
            if self.grammar.is_stopped():
                self.finish_reason = "error" if self.grammar.is_error() else "stop"
        if len(self.tokens) + (self.finish_reason is None) > self.max_tokens:
            del self.tokens[self.max_tokens :]
            self.finish_reason = "length"
        return forced

    def advance(self, logits: torch.Tensor) -> list[int]:
        """Choose the next token; return it with those that it forces."""
        grammar = self.grammar if self.thought_end is None else None
        if grammar is not None:
            allowed = torch.frombuffer(bytearray(grammar.compute_logit_bias()), dtype=torch.uint8)
            logits = logits.masked_fill(allowed[: len(logits)].to(logits.device) == 0, -torch.inf)
        token = self._choose(logits)
        if self.n_alternatives:
            logprobs = logits.log_softmax(-1)
            likeliest = dict.fromkeys([token, *logprobs.topk(self.n_alternatives)[1].tolist()])
            listed = zip(likeliest, logprobs[list(likeliest)].tolist(), strict=True)
            self.alternatives.append([each for each in listed if each[1] > -torch.inf])
        if token in self.end_tokens:
            self.finish_reason = "error" if grammar is not None and grammar.is_error() else "stop"
            return []
        self.tokens.append(token)
        if grammar is not None:
            grammar.consume_token(token)
        elif token == self.thought_end:
            self.thought_end, self.answer_start = None, len(self.tokens)
        return [token, *self.take_forced()]

    def _choose(self, logits: torch.Tensor) -> int:
        if self.temperature == 0:
            return int(logits.argmax())
        probabilities, tokens = (logits / self.temperature).softmax(-1).sort(descending=True)
        probabilities[1:][probabilities.cumsum(-1)[:-1] >= self.top_p] = 0
        return int(tokens[torch.multinomial(probabilities, 1, generator=self.randomness)])


@without_cudnn_attention()
def generate(branches: Branches, generations: list[Generation]) -> None:
    """Run all the generations to their end, side by side."""
    prompts = [generation.prompt for generation in generations]
    # Each branch needs a token of its own, to get logits from.
    shared = min(shared_length(prompts), min(map(len, prompts)) - 1)
    branches.restart(prompts[0][:shared])
    additions = {
        number: generation.prompt[shared:] + generation.take_forced()
        for number, generation in enumerate(generations)
    }
    while additions := {
        number: tokens
        for number, tokens in additions.items()
        if generations[number].finish_reason is None
    }:
        stop_if_abandoned()
        current_meter().check_time()
        logits = branches.extend(additions)
        additions = {
            number: generations[number].advance(row)
            for number, row in zip(additions, logits, strict=True)
        }
