"""Which reader serves a model."""

import os
import threading
import warnings
from itertools import pairwise
from pathlib import Path

import dspy

from featopt.engines.connect import ModelSource, connect, engine_of, entailment_model, name_of
from featopt.engines.helper_models import DEFAULT_JUDGE, NONE, Embedder, open_helper
from featopt.engines.trust import check_allowed
from featopt.engines.vllm import PREFIX, VLLM
from featopt.errors import InputError, ModelError, NoLogprobsError, ThinkingError
from featopt.readers.base import Reader, ReaderRecord
from featopt.readers.cascade import SEPARATOR, CascadeReader
from featopt.readers.entailment import EntailmentReader
from featopt.readers.joint import JointReader
from featopt.readers.json_reader import JSONReader, SeparateJSONReader
from featopt.readers.probability import ProbabilityReader
from featopt.readers.rating import RatingReader
from featopt.readers.shortlist import ShortlistReader

DEFAULT_ENTAILMENT_MODEL = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
DEFAULT_CASCADE = SEPARATOR.join(
    [DEFAULT_ENTAILMENT_MODEL, DEFAULT_JUDGE, "MoritzLaurer/deberta-v3-large-zeroshot-v2.0"]
)
# The large English model reads many languages better than a small multilingual one does.
MULTILINGUAL_CASCADE = SEPARATOR.join(["MoritzLaurer/mDeBERTa-v3-base-mnli-xnli", DEFAULT_JUDGE])
# Company mirrors of the hub often carry only the best-known models.
_DEFAULTS = (DEFAULT_CASCADE, DEFAULT_ENTAILMENT_MODEL, "facebook/bart-large-mnli")

NAMING_A_READER = "featopt.load(folder, reader=...), FeatureExtractor(reader=...) or --reader"

_LM_READERS = {
    each.kind: each
    for each in (JSONReader, SeparateJSONReader, ProbabilityReader, RatingReader, JointReader)
}


def open_reader(
    source: "ModelSource | None", kind: str, notes: list[str], fitted_dtype: str | None = None
) -> Reader:
    """An entailment model reads in its own way, and a chat model in the way that `kind` names."""
    if source == EntailmentReader.kind:
        return open_default_reader(notes, fitted_dtype)
    if isinstance(source, str) and SEPARATOR in source and not _is_one_model(source):
        return _open_cascade(source.split(SEPARATOR), fitted_dtype)
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    if name is not None and (model := entailment_model(name, fitted_dtype)):
        return EntailmentReader(model)
    reader = _LM_READERS[kind](lm := connect(source))
    engine = engine_of(lm)
    # A model that has to be loaded or started is checked later, when it is needed.
    is_running = not (isinstance(engine, VLLM) or (engine and engine.is_in_process))
    try:
        if is_running and reader.record.is_soft:
            reader.check()
        return reader
    except NoLogprobsError:
        lack = "gives no logprobs"
    except ThinkingError:
        if engine:  # only the user's own LM brings room to think
            raise
        lack = "thinks before it answers"
    notes.append(f"{name_of(lm)} {lack}, so values come from its JSON replies.")
    return SeparateJSONReader(lm)


def open_default_reader(notes: list[str], fitted_dtype: str | None = None) -> Reader:
    for wanted, otherwise in pairwise(_DEFAULTS):
        try:
            return open_reader(wanted, EntailmentReader.kind, notes, fitted_dtype)
        except ModelError as error:
            notes.append(f"The reader falls back to {otherwise}. {error}")
    return open_reader(_DEFAULTS[-1], EntailmentReader.kind, notes, fitted_dtype)


def open_multilingual_reader(notes: list[str]) -> Reader:
    try:
        return open_reader(MULTILINGUAL_CASCADE, EntailmentReader.kind, notes)
    except ModelError as error:
        notes.append(f"The multilingual reader {MULTILINGUAL_CASCADE} could not be had. {error}")
        return open_default_reader(notes)


def _is_one_model(name: str) -> bool:
    return "://" in name or name.startswith(PREFIX) or Path(name).expanduser().is_dir()


def _open_cascade(names: list[str], fitted_dtype: str | None) -> CascadeReader:
    models = [x for name in names if name.strip() and (x := entailment_model(name, fitted_dtype))]
    if len(models) < len(names):
        raise InputError(f"Only entailment models can be joined with {SEPARATOR!r} as a reader.")
    return CascadeReader(models)


def reopen_reader(fitted: ReaderRecord, source: "ModelSource | None" = None) -> Reader:
    """The reader of a saved result, on its own model or on `source`."""
    if source is None and fitted.source is None and dspy.settings.lm is None:
        raise InputError(
            f"This result was read by your own dspy.LM ({fitted.model}), which is not saved with "
            "it. Name a model: featopt.load(folder, reader=...), or --reader."
        )
    if source is None:
        check_allowed(fitted.source, NAMING_A_READER)
    kind = fitted.kind if fitted.kind in _LM_READERS else ProbabilityReader.kind
    identity = fitted.identity or {}
    reader = open_reader(
        fitted.source if source is None else source, kind, [], identity.get("dtype")
    )
    if "windows" in identity:
        chooser = open_helper("embedder", identity.get("embedder", NONE), [])  # or a warning below
        reader = reader.with_windows(identity["windows"], chooser)
    before, now = ({"later models": x.checked_by} | x.comparable for x in (fitted, reader.record))
    changed = [name for name in before if before[name] != now.get(name)]
    if differences := "; ".join(f"{x} was {before[x]}, is {now.get(x)}" for x in changed):
        warnings.warn(
            f"This result was fitted with another reader ({differences}). Values may differ, "
            "and the holdout score may not hold.",
            stacklevel=3,
        )
    if (listed := fitted.shortlist) and reader.record.kind == EntailmentReader.kind:
        embedder = open_helper("embedder", listed.embedder, None)
        return ShortlistReader(reader, embedder, listed.statements, listed.nearest)
    return reader


class OpenReader:
    """A result's reader, opened at first need. Threads may share it."""

    def __init__(
        self,
        fitted: ReaderRecord,
        reader: Reader | None = None,
        source: "ModelSource | None" = None,
        embedder: Embedder | None = None,
    ) -> None:
        self._fitted, self._reader, self._lock = fitted, reader, threading.Lock()
        self._source, self._embedder = source, embedder
        # The user's own LM was not saved, so the one that DSPy has at each call stands in.
        self._follows_dspy, self._followed = not (reader or source or fitted.source), None

    def __call__(self) -> Reader:
        with self._lock:
            has_changed = self._follows_dspy and self._followed is not dspy.settings.lm
            if self._reader is None or has_changed:
                self._reader = reopen_reader(self._fitted, self._source)
                self._followed = dspy.settings.lm
            return self._reader

    def embedder(self, name: str) -> Embedder:
        with self._lock:
            opened = (self._embedder, self._reader and self._reader.embedder)
            found = next((each for each in opened if each and each.name == name), None)
            self._embedder = embedder = found or open_helper("embedder", name, None)
            return embedder

    @property
    def record(self) -> ReaderRecord:
        """Opens nothing."""
        return self._reader.record if self._reader else self._fitted

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()
