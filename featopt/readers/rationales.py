"""The sentence that makes a feature true of a text."""

from collections.abc import Callable, Sequence

import numpy as np

from featopt.data.fields import field_spans, scope_of
from featopt.data.parts import with_opening
from featopt.data.sentences import Span, sentence_spans
from featopt.features.feature import Feature

_MAX_PIECES = 16  # a longer text is read several sentences at a time


def find_rationales(
    texts: Sequence[str], feature: Feature, score: Callable[[list[str]], np.ndarray], cut: float
) -> list[Span]:
    """For texts that have a feature, the sentence that scores highest when it is read alone.

    Where none passes the `cut` alone, it takes the whole text, or the feature's own field.
    """
    wholes = [_whole(text, feature) for text in texts]
    pieces = list(map(_pieces, texts, wholes))
    asked = [
        with_opening(x, *y) for x, own in zip(texts, pieces, strict=True) if own[1:] for y in own
    ]
    scores = dict(zip(asked, np.nan_to_num(score(asked)), strict=True)) if asked else {}
    found = []
    for text, own, whole in zip(texts, pieces, wholes, strict=True):
        alone = [scores.get(with_opening(text, *span), 0) for span in own]
        found.append(own[int(np.argmax(alone))] if max(alone) > cut else whole)
    return found


def _whole(text: str, feature: Feature) -> Span:
    spans = field_spans(text)
    return spans.get(scope_of(feature, list(spans))[0] or "", (0, len(text)))


def _pieces(text: str, whole: Span) -> list[Span]:
    spans = [(whole[0] + x, whole[0] + y) for x, y in sentence_spans(text[slice(*whole)])]
    step = -(-len(spans) // _MAX_PIECES)
    return [(spans[at][0], spans[at : at + step][-1][1]) for at in range(0, len(spans), step)]
