"""Gives a finished result another way to read its features, and fits it again on those values."""

from dataclasses import replace
from typing import Any

from featopt.data.task import label_questions
from featopt.editing.base import Change, Editor
from featopt.editing.distill import Training, distill
from featopt.engines.connect import ModelSource
from featopt.errors import InputError, ModelError
from featopt.evaluation.holdout import PLACEBO
from featopt.fitted.state import State
from featopt.pipeline.baselines import ASK_LABEL, asked_outputs, placebo_outputs
from featopt.pipeline.final_reads import READS_IN_DRAFT
from featopt.readers.base import Reader, check_readable
from featopt.readers.choose import OpenReader, open_reader
from featopt.readers.entailment import EntailmentReader
from featopt.readers.joint import JointReader
from featopt.readers.probability import ProbabilityReader
from featopt.readers.rating import RatingReader


def with_other_reader(editor: Editor, source: "ModelSource | None", layout: str | None) -> State:
    state, record, notes = editor.state, editor.record, list[str]()
    separate = RatingReader.kind if editor.settings.needs_chat_reader else ProbabilityReader.kind
    was_separate = record.reader.kind == EntailmentReader.kind
    kinds = {"joint": JointReader.kind, "separate": separate}
    if layout is not None and layout not in kinds:
        raise InputError(f'`layout` must be "joint" or "separate", not {layout!r}.')
    kind = kinds[layout] if layout else separate if was_separate else record.reader.kind
    if source is None:
        current = state.reader()
        source = current.lm or current.record.source
    reader = open_reader(source, kind, notes)
    if layout == "joint" and reader.record.kind != kind:
        raise InputError(
            f"The joint layout needs a chat model that gives logprobs, and {reader.record.model} "
            "is none. Name one as `reader`."
        )
    reader = reader.with_windows(editor.settings.windows, editor.embedder(notes))
    check_readable(reader, state.features)
    with editor.working():
        return _read_again(editor, _read_by(state, reader), "changed the reader", notes)


def distilled(editor: Editor, texts: Any, training: Training) -> State:
    with editor.working():
        with_cuts = editor.record.model_copy(update={"cuts": editor.cuts})
        state = replace(editor.state, record=with_cuts)
        learned, encoder, notes = distill(state, editor.rows, texts, training, editor.cost)
        record = state.record.model_copy(update={"distilled": learned})
        new = replace(state, record=record, distilled=encoder)
        return _read_again(editor, new, "distilled it", notes)


def _read_by(state: State, reader: Reader) -> State:
    record = state.record
    changed = {
        "reader": reader.record,
        "models": record.models | {"reader": reader.record.model},
        "distilled": None,
        "notes": [note for note in record.notes if not note.startswith(READS_IN_DRAFT)],
    }
    record = record.model_copy(update=changed)
    return replace(state, record=record, reader=OpenReader(reader.record, reader), distilled=None)


def _read_again(editor: Editor, new: State, in_words: str, notes: list[str]) -> State:
    rows, source = editor.rows, new.source_for(new.features, editor.cost)
    features, cuts = new.features, new.record.cuts or {}  # an encoder learns the reader's scale
    raw = source.table(rows.fit.texts, features)
    if raw.isna().any(axis=1).mean() > 0.5:
        raise ModelError(" ".join(["Most rows lack a value.", *source.problems(features)]))
    rows = rows.read_again(lambda texts, _: source.table(texts, features))
    if source.reader:
        calibration = editor.calibration(source, notes)
        cuts = calibration.cuts(features, rows.fit.texts, raw)
        if rows.holdout is not None:
            baselines = {name: x for name, x in rows.baselines.items() if name != ASK_LABEL}
            embed = editor.embedder(notes) if editor.settings.has_surrogates else None
            baselines[PLACEBO] = placebo_outputs(
                calibration, features, rows, editor.spec.class_shares, editor.metric, embed
            )
            questions = label_questions(editor.spec.label_wordings)
            baselines |= asked_outputs(calibration.source, questions, rows.fit, rows.holdout)
            rows = replace(rows, baselines=baselines)
    change = Change(
        [in_words], raw, cuts, rows, notes + source.problems(features), features, source
    )
    return editor.after(change, new, read_together=[])
