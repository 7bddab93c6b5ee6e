"""Where a text's sentences lie."""

import re
from itertools import pairwise

from featopt.data.parts import with_opening

Span = tuple[int, int]

# Not after an initial, as in "U.S. stocks".
_BREAK = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)\s+|(?<=[\u3002\uff01\uff1f])\s*|\s*\n\s*")


def sentence_spans(text: str) -> list[Span]:
    """A text with no word in it is one span."""
    edges = [(0, 0), *(found.span() for found in _BREAK.finditer(text)), (len(text), len(text))]
    spans = [(start, end) for (_, start), (end, _) in pairwise(edges)]
    return [x for x in spans if any(map(str.isalnum, text[slice(*x)]))] or [(0, len(text))]


def sentences_of(text: str) -> list[str]:
    return [with_opening(text, *span) for span in sentence_spans(text)]
