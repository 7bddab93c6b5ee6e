"""The passages of a long text that a reader sees: those nearest in meaning to the statement."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from featopt.data.parts import has_parts, with_opening
from featopt.data.sentences import Span, sentence_spans
from featopt.engines.helper_models import Embedder

PASSAGES_PER_WINDOW = 4

_PASSAGE_CHARS = 250
_RUN_ON = re.compile(r"(?s).{1,400}(?:\s+|$)|.{400}")  # parts a sentence that has no end in sight
_REMEMBERED_TEXTS = 512  # a search reads the same ones for each candidate


class Excerpts:
    def __init__(self, embed: Embedder) -> None:
        self._embed = embed
        self._vector_of = lru_cache(_REMEMBERED_TEXTS)(lambda statement: embed([statement])[0])
        self._passages_of = lru_cache(_REMEMBERED_TEXTS)(self._embedded)

    def choose(self, text: str, statements: Sequence[str], count: int) -> list[list[str]]:
        """For each statement. A passage is as near as its nearest sentence.

        The opening is always read, since it often says what the whole is. So is the end of a
        conversation, which often decides its label.
        """
        passages, starts, vectors = self._passages_of(text)
        always, chosen = {0, (len(passages) - 1) * has_parts(text)}, []
        for statement in statements:
            likeness = np.maximum.reduceat(vectors @ self._vector_of(statement), starts)
            nearest = np.argsort(-likeness, kind="stable")[:count].tolist()
            chosen.append([passages[at] for at in sorted({*always, *nearest})])
        return chosen

    def _embedded(self, text: str) -> tuple[list[str], list[int], np.ndarray]:
        """Its passages, the place of each one's first sentence, and the sentences' vectors."""
        spans, starts = list(_sentences(text)), [0]
        for at, (start, end) in enumerate(spans[1:], start=1):
            opens_paragraph = text.count("\n", spans[at - 1][1], start) > 1
            if opens_paragraph or end - spans[starts[-1]][0] > _PASSAGE_CHARS:
                starts.append(at)
        edges = zip(starts, [*starts[1:], len(spans)], strict=True)
        passages = [with_opening(text, spans[x][0], spans[y - 1][1]) for x, y in edges]
        vectors = self._embed([text[slice(*span)] for span in spans])
        return passages, starts, vectors.astype(np.float16)


def _sentences(text: str) -> Iterator[Span]:
    for start, end in sentence_spans(text):
        yield from (found.span() for found in _RUN_ON.finditer(text, start, end))
