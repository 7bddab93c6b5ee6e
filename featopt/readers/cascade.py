"""Several entailment models as one reader: a small one reads all, and larger ones check it."""

from collections.abc import Sequence
from itertools import chain, compress
from typing import Any

import numpy as np

from featopt.data.sentences import sentences_of
from featopt.engines.base import Entailment
from featopt.engines.helper_models import Embedder
from featopt.features.feature import Feature
from featopt.readers.entailment import DEFAULT_WINDOWS, EntailmentReader, first_places, judged

SEPARATOR = "+"

# Log-odds under which a score is a clear no, and goes to no further model.
_FIRST_GATE, _LATER_GATE = -6.5, -3.5
# Of the soft maximum. Each model is blind to some statements, so one that is sure counts for more.
_TEMPERATURE = 6.0
_MAX_LEAD = 4.0  # of the first model over the later ones: it is the one that mood misleads most
_MAX_REMEMBERED = 100_000


class _Remembering(EntailmentReader):
    """Greetings and stock phrases recur, and a search has already read many of the texts."""

    def __init__(self, model: Entailment, windows: int, embedder: Embedder | None) -> None:
        super().__init__(model, windows, embedder)
        self._known: dict[tuple[str, str], float] = {}

    def odds(self, pieces: list[str], statements: list[str]) -> tuple[np.ndarray, np.ndarray]:
        if len(known := self._known) > _MAX_REMEMBERED:
            known = self._known = {}
        pairs = list(zip(pieces, statements, strict=True))
        new = [pair for pair in dict.fromkeys(pairs) if pair not in known]
        odds, tokens = judged(self._model, [x for x, _ in new], [x for _, x in new])
        known.update(zip(new, odds, strict=True))
        spent = dict(zip(new, tokens, strict=True))
        return np.array([known[x] for x in pairs]), np.array([spent.pop(x, 0) for x in pairs])


class CascadeReader(EntailmentReader):
    """A score is a soft maximum of the log-odds from the models that read the text.

    The first model gives that of the best sentence, since a property often lies in one and the
    mood of the others misleads it. The later ones read the text whole.
    """

    def __init__(
        self,
        models: Sequence[Entailment],
        windows: int = DEFAULT_WINDOWS,
        embedder: Embedder | None = None,
    ) -> None:
        super().__init__(models[0], windows, embedder)
        self.models, self._first = list(models), _Remembering(models[0], windows, embedder)
        identity = {**(self.record.identity or {}), "then": [x.identity for x in models[1:]]}
        changed = {
            "source": SEPARATOR.join(each.name for each in models),
            "identity": identity,
            "checked_by": [each.name for each in models[1:]],
        }
        self.record = self.record.model_copy(update=changed)

    @property
    def draft(self) -> EntailmentReader:
        return self._first

    def with_windows(self, windows: int, embedder: Embedder | None) -> "CascadeReader":
        return CascadeReader(self.models, windows, embedder)

    def fingerprint(self, features: Sequence[Feature]) -> Any:
        rule = [_FIRST_GATE, _LATER_GATE, _TEMPERATURE, _MAX_LEAD]
        return [super().fingerprint(features), self.record.source, rule]

    def odds(self, pieces: list[str], statements: list[str]) -> tuple[np.ndarray, np.ndarray]:
        whole, tokens = self._first.odds(pieces, statements)
        sentences = {piece: sentences_of(piece) for piece in dict.fromkeys(pieces)}
        parts = [sentences[piece] for piece in pieces]
        asked = [x for x, own in zip(statements, parts, strict=True) for _ in own]
        alone, spent = self._first.odds(list(chain.from_iterable(parts)), asked)
        starts = first_places(parts)
        best = np.maximum.reduceat(alone, starts)
        tokens += np.add.reduceat(spent, starts)
        by_model, is_open = [best], (whole + best) / 2 > _FIRST_GATE
        for model in self.models[1:]:
            odds, spent = judged(model, *(list(compress(x, is_open)) for x in (pieces, statements)))
            by_model.append(np.full(best.shape, np.nan))
            by_model[-1][is_open] = odds
            tokens[is_open] += spent
            is_open &= np.nanmean(by_model, axis=0) > _LATER_GATE
        by_model[0] = np.fmin(best, np.fmax.reduce(by_model[1:]) + _MAX_LEAD)
        pooled = np.nanmean(np.exp(np.array(by_model) / _TEMPERATURE), axis=0)
        return _TEMPERATURE * np.log(pooled), tokens
