"""The sentence that makes a feature true of a text."""

from collections.abc import Callable, Sequence

import numpy as np

from featopt.data.chats import with_speaker
from featopt.data.sentences import Span, sentence_spans

_MAX_PIECES = 16  # a longer text is read several sentences at a time


def find_rationales(
    texts: Sequence[str], score: Callable[[list[str]], np.ndarray], cut: float
) -> list[Span]:
    """For texts that have a feature, the sentence that scores highest when it is read alone.

    Where none passes the `cut` alone, it takes the whole text.
    """
    pieces = list(map(_pieces, texts))
    asked = [
        with_speaker(x, *y) for x, own in zip(texts, pieces, strict=True) if own[1:] for y in own
    ]
    scores = dict(zip(asked, np.nan_to_num(score(asked)), strict=True)) if asked else {}
    found = []
    for text, own in zip(texts, pieces, strict=True):
        alone = [scores.get(with_speaker(text, *span), 0) for span in own]
        found.append(own[int(np.argmax(alone))] if max(alone) > cut else (0, len(text)))
    return found


def _pieces(text: str) -> list[Span]:
    spans = sentence_spans(text)
    step = -(-len(spans) // _MAX_PIECES)
    return [(spans[at][0], spans[at : at + step][-1][1]) for at in range(0, len(spans), step)]
