"""Reads a codebook from texts with no labels, and learns on those texts what it lacks."""

from dataclasses import dataclass, field

import dspy
import numpy as np
import pandas as pd

from featopt.data.languages import languages_of
from featopt.engines.connect import ModelSource
from featopt.engines.helper_models import Embedder, HelperSource, open_helper
from featopt.evaluation.reliability import Reliability
from featopt.features.feature import Feature
from featopt.fitted.codebook import still_valid
from featopt.pipeline.models import note_languages, reader_for
from featopt.readers.assisted import AssistedSource, learn
from featopt.readers.audit import Audit
from featopt.readers.base import check_readable
from featopt.readers.calibration import Calibration
from featopt.readers.entailment import DEFAULT_WINDOWS
from featopt.readers.surrogate import MIN_MATCHES, Surrogate
from featopt.readers.value_source import ValueSource
from featopt.runtime.cost import Cost
from featopt.tables.codebook import Codebook

# Random texts that are read in full. A rare feature gets the larger sample, and loses nothing by
# it: with too few matches to learn from, it would be read in every text.
_SAMPLES = (1000, 8000)


@dataclass(frozen=True)
class Options:
    reader: "ModelSource | None" = None
    judge: HelperSource = None
    embedder: HelperSource = None
    language: str | None = None
    read_all: bool = False
    verbose: bool = True


@dataclass
class Measurer:
    calibration: Calibration
    embed: Embedder | None
    cuts: dict[str, float]
    surrogates: dict[str, Surrogate]
    reliability: dict[str, Reliability]
    audits: dict[str, Audit] = field(default_factory=dict)

    @classmethod
    def of(cls, texts: list[str], book: Codebook, options: Options, notes: list[str]) -> "Measurer":
        wordings = " ".join(each.description for each in book.features)
        languages = languages_of(texts, wordings, options.language)
        is_other = not languages.are_english
        reader = reader_for(options.reader or dspy.settings.lm, "probabilities", notes, is_other)
        note_languages(languages, {"reader": reader.record.model}, notes)
        check_readable(reader, book.features)
        judge, embed = (
            open_helper(role, source, [] if source is None else None, is_other)
            for role, source in (("judge", options.judge), ("embedder", options.embedder))
        )
        cuts, learned = still_valid(book, reader.record.name, embed and embed.name, notes)
        if first := next((each for each in learned.values() if each.windows), None):
            reader = reader.with_windows(first.windows or 1, embed if first.passages_by else None)
        else:
            reader = reader.with_windows(DEFAULT_WINDOWS, embed)
        return cls(
            Calibration(ValueSource(reader, Cost()), judge, notes),
            embed,
            cuts,
            {name: each.surrogate for name, each in learned.items() if each.surrogate},
            {name: each.reliability for name, each in learned.items() if each.reliability},
        )

    def scores(
        self, texts: list[str], features: list[Feature], read_all: bool, notes: list[str]
    ) -> pd.DataFrame:
        self._learn(texts, [x for x in features if not x.code and x.name not in self.reliability])
        source = self.calibration.source
        assisted = AssistedSource(source, self.surrogates, self.cuts, self.embedder, read_all)
        raw = assisted.table(texts, features)
        self.audits = assisted.audits
        notes += assisted.problems(features)
        return raw

    def embedder(self) -> Embedder:
        assert self.embed is not None  # or there would be no surrogate
        return self.embed

    def _learn(self, texts: list[str], features: list[Feature]) -> None:
        """A cut that came with no surrogate keeps giving the reader's own values."""
        source, given = self.calibration.source, set(self.cuts)
        order = np.random.default_rng(0).permutation(len(texts))
        for size in _SAMPLES:
            sample = [texts[at] for at in np.sort(order[:size])]
            raw = source.table(sample, features)
            uncut = [each for each in features if each.name not in given]
            self.cuts |= self.calibration.cuts(uncut, sample, raw)
            if self.embed is None:
                return
            surrogates, found = learn(features, sample, raw, self.cuts, source, self.embed)
            self.surrogates |= {x: y for x, y in surrogates.items() if x not in given}
            self.reliability |= found
            rare = {name for name, each in found.items() if each.matches < 2 * MIN_MATCHES}
            if not (features := [x for x in features if x.name in rare]) or size >= len(texts):
                return
