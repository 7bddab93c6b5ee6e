"""Raw scores from a reader and its features' surrogates, which decide where they are sure."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit

from featopt.data.fields import by_field
from featopt.engines.helper_models import Embedder
from featopt.evaluation.linear import to_log_odds
from featopt.evaluation.reliability import Reliability
from featopt.features.encoding import DEFAULT_CUT, all_columns, is_scored
from featopt.features.feature import Feature
from featopt.readers.audit import Audit, failures, is_audited, summed
from featopt.readers.entailment import EntailmentReader
from featopt.readers.surrogate import LONGEST_TEXT, MIN_TEXTS, Lesson, Surrogate, gate_inputs
from featopt.readers.value_source import ValueSource, Wanted
from featopt.runtime import progress

_TEXTS_AT_ONCE = 10_000
_EMBEDDED_AT_ONCE = 1000


@dataclass(frozen=True)
class Embedded:
    """The part of each text that a feature is about. One that is empty or too long has zeros."""

    parts: list[str]
    vectors: np.ndarray
    lengths: np.ndarray  # infinite for those


def embedded(
    texts: Sequence[str],
    features: Sequence[Feature],
    embed: Embedder,
    longest: float = LONGEST_TEXT,
) -> Iterator[tuple[Feature, Embedded]]:
    """Each feature comes in the words for its field."""
    parts = {each.name: np.full(len(texts), "", dtype=object) for each in features}
    worded = {each.name: each for each in features}
    for rows, own, asked in by_field(texts, features):
        for feature in asked:
            parts[feature.name][rows], worded[feature.name] = own, feature
    shared: dict[tuple[str, ...], Embedded] = {}
    for name, key in ((name, tuple(own)) for name, own in parts.items()):
        if key not in shared:
            shared[key] = _embedded(list(key), embed, longest)
        yield worded[name], shared[key]


def _embedded(parts: list[str], embed: Embedder, longest: float) -> Embedded:
    usable = sorted({x for x in parts if x.strip() and len(x) <= longest}, key=len)
    blocks = [embed([])]
    with progress.counter("Embedding", len(usable)) as advance:
        for start in range(0, len(usable), _EMBEDDED_AT_ONCE):
            blocks.append(embed(usable[start : start + _EMBEDDED_AT_ONCE]))
            advance(len(blocks[-1]))
    vectors = np.vstack([*blocks, np.zeros((1, blocks[0].shape[1]), np.float32)])
    places = pd.Index(usable, dtype=object).get_indexer(pd.Index(parts, dtype=object))
    return Embedded(parts, vectors[places], np.where(places < 0, np.inf, list(map(len, parts))))


def can_learn(source: ValueSource) -> bool:
    """A joint read gives all the values at once, and a shortlist already spares most reads."""
    record = source.reader.record
    return record.is_soft and not (record.is_joint or record.shortlist)


def learn(
    features: Sequence[Feature],
    texts: Sequence[str],
    raw: pd.DataFrame,
    cuts: Mapping[str, float],
    source: ValueSource,
    embed: Embedder,
    with_drafts: bool = True,
) -> tuple[dict[str, Surrogate], dict[str, Reliability]]:
    """From the reader's `raw` scores of these texts, if enough are distinct."""
    features, surrogates, reliability = list(filter(is_scored, features)), {}, {}
    if len(texts) < MIN_TEXTS or not can_learn(source):
        return {}, {}
    has_drafts = with_drafts and source.draft is not source
    parts = embedded(texts, features, embed, longest=np.inf)
    for given, (feature, own) in zip(features, parts, strict=True):
        name, is_new = feature.name, ~pd.Series(own.parts, dtype=object).duplicated().to_numpy()
        rows = np.flatnonzero(is_new & np.isfinite(own.lengths) & raw[name].notna().to_numpy())
        if len(rows) < MIN_TEXTS:
            continue
        short, drafts = own.lengths[rows] <= LONGEST_TEXT, None
        if has_drafts and short.mean() > 0.5:
            drafts = source.draft.table([texts[x] for x in rows.tolist()], [given])
        lesson = Lesson(
            vectors=own.vectors[rows],
            lengths=own.lengths[rows],
            statement=embed([feature.description])[0],
            odds=to_log_odds(raw[name].to_numpy()[rows]),
            cut=float(to_log_odds(np.array(cuts.get(name, DEFAULT_CUT)))),
            is_entailment=source.reader.record.kind == EntailmentReader.kind,
            drafts=None if drafts is None else to_log_odds(drafts[name].to_numpy()),
        )
        surrogates[name], left_out = lesson.learned(embed.name)
        reliability[name] = Reliability.of(lesson.odds - lesson.cut, left_out)
    return surrogates, reliability


@dataclass
class AssistedSource:
    """A text's scores depend on no other text. With no surrogates, they are the reader's."""

    source: ValueSource
    surrogates: Mapping[str, Surrogate]
    cuts: Mapping[str, float]
    embedder: Callable[[], Embedder]
    read_all: bool = False
    audits: dict[str, Audit] = field(default_factory=dict)

    def table(self, texts: Sequence[str], features: Sequence[Feature]) -> pd.DataFrame:
        if len(texts) <= _TEXTS_AT_ONCE:
            return self._table(texts, features)
        tables = []
        with progress.counter("Texts", len(texts)) as advance:
            for start in range(0, len(texts), _TEXTS_AT_ONCE):
                tables.append(self._table(texts[start : start + _TEXTS_AT_ONCE], features))
                self.source.forget()
                advance(len(tables[-1]))
        return pd.concat(tables, ignore_index=True)

    def with_scores(
        self, texts: Sequence[str], features: Sequence[Feature], raw: pd.DataFrame
    ) -> pd.DataFrame:
        """What `table` gives, for texts whose `raw` scores the reader has already given."""
        guesses, table = self._guesses(texts, features), raw.copy()
        for name, guess in guesses.items():
            table[name] = guess.scores(raw[name].to_numpy())
        return table

    def problems(self, features: Sequence[Feature]) -> list[str]:
        return [*self.source.problems(features), *failures(self.audits)]

    def _table(self, texts: Sequence[str], features: Sequence[Feature]) -> pd.DataFrame:
        guesses = self._guesses(texts, features)
        wanted = {name: each.needs_read for name, each in guesses.items()}
        table, audits = self.source.table(texts, features, wanted=wanted), {}
        for name, guess in guesses.items():
            table[name] = guess.scores(table[name].to_numpy())
            if guess.surrogate.gates and not self.read_all:
                cut = self.cuts.get(name, float(expit(guess.surrogate.cut)))
                audits[name] = guess.audit(table[name].to_numpy(), cut)
        self.audits = summed(self.audits, audits)
        return table[all_columns(features)]

    def _guesses(self, texts: Sequence[str], features: Sequence[Feature]) -> dict[str, "_Guess"]:
        known = {x: self.surrogates[x.name] for x in features if x.name in self.surrogates}
        if not (texts and (helped := [x for x, y in known.items() if y.changes_values])):
            return {}
        audited = is_audited(texts)
        guesses = {
            feature.name: _Guess(self.surrogates[feature.name], own, audited)
            for feature, own in embedded(texts, helped, self.embedder())
        }
        if self.read_all:
            return guesses
        for guess in (each for each in guesses.values() if each.surrogate.gates):
            guess.decide(None)
        if self.source.draft is not self.source:
            asked = [each for each in helped if known[each].gates[1:]]
            wanted: Wanted = {each.name: guesses[each.name].is_open for each in asked}
            drafts = self.source.draft.table(texts, asked, "Screening", wanted)
            for name in wanted:
                guesses[name].decide(to_log_odds(drafts[name].to_numpy()))
        return guesses


class _Guess:
    """What one feature's surrogate makes of some texts."""

    def __init__(self, surrogate: Surrogate, texts: Embedded, audited: np.ndarray) -> None:
        self.surrogate, self._parts, self._is_audited = surrogate, texts.parts, audited
        self._is_known = surrogate.knows(texts.vectors, texts.lengths)
        self._predicted = surrogate.predict(texts.vectors)
        self._corrections = surrogate.corrections(texts.vectors, texts.lengths)
        self._decided = np.full(len(audited), np.nan)  # log-odds

    @property
    def is_open(self) -> np.ndarray:
        return self._is_known & np.isnan(self._decided)

    @property
    def needs_read(self) -> np.ndarray:
        return np.isnan(self._decided) | self._is_audited

    def decide(self, drafts: np.ndarray | None) -> None:
        gate = self.surrogate.gates[drafts is not None]
        odds = gate.odds(gate_inputs(self._predicted, drafts))
        is_sure = self.is_open & (np.abs(odds) >= gate.sure)
        self._decided[is_sure] = self.surrogate.cut + odds[is_sure]

    def scores(self, read: np.ndarray) -> np.ndarray:
        odds = to_log_odds(read)
        both = np.where(self._is_known, self.surrogate.blended(self._predicted, odds), odds)
        final = np.where(self.needs_read, both, self._decided) + self._corrections
        return np.where(final == odds, read, expit(final))

    def audit(self, scores: np.ndarray, cut: float) -> Audit:
        is_yes, was_given = scores > cut, ~np.isnan(scores)
        # All the copies of a text are audited or none is, so they are no random sample.
        is_single = ~pd.Series(self._parts, dtype=object).duplicated(keep=False).to_numpy()
        checked = ~np.isnan(self._decided) & self._is_audited & was_given & is_single
        guessed = expit(self._decided + self._corrections) > cut
        masks = (was_given, is_yes, ~self.needs_read, checked)
        errors = (checked & is_yes & ~guessed, checked & ~is_yes & guessed)
        return Audit(*(int(each.sum()) for each in (*masks, *errors)))
