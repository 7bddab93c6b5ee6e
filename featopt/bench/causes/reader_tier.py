"""The reader tier: the true statements' stored raw scores, through another rule. No model reads."""

import runpy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import expit

from featopt.bench import machine
from featopt.bench.causes.embeddings import StoredEmbedder
from featopt.bench.causes.figures import read_results
from featopt.bench.causes.plan import BENCHMARK, SCORED_TEXTS, TRAINING_TEXTS, plan
from featopt.bench.grid import ModelEntry
from featopt.bench.record import CellRecord, save_cell
from featopt.bench.replay import rescored
from featopt.bench.rows import Task
from featopt.bench.scores import Scores, load_scores
from featopt.engines.helper_models import Embedder
from featopt.errors import InputError
from featopt.evaluation.linear import to_log_odds
from featopt.readers.calibration import entailment_cut
from featopt.readers.surrogate import Lesson
from featopt.runtime.cost import Cost


@dataclass(frozen=True)
class Read:
    """What a rule gets of one statement. It sees no label."""

    statement: str
    texts: list[str]
    scores: np.ndarray  # the reader's, from 0 to 1
    n_fitted: int  # the first texts, which a rule may learn from; the others are scored
    embed: Embedder


Rule = Callable[[Read], np.ndarray]  # a number for each text; over 0.5 means yes


def run_reader_tier(
    stored: Path, data: Path | None, out: Path, rule_name: str | None, embedder: str | None
) -> None:
    """With no rule, the cuts are set as today's code sets them."""
    results, rule = read_results(stored), _load_rule(rule_name) if rule_name else None
    records = [x.record for entry in results.entries for x in entry.cells if not x.is_search]
    if not (results.shared["tune"] and results.shared["tier"] == "full" and records):
        raise InputError(
            f"{stored} holds no scores to tune on. `featopt bench causes --tune --role reader` "
            "makes them, from the training rows alone."
        )
    if (out / "cells").exists():
        raise InputError(f"{out} already holds cells. Name a new folder.")
    rows = {name: results.shared[name] for name in ("train_rows", "test_rows", "tune", "effort")}
    grid = plan({"any": ModelEntry()}, [x.data for x in records], data, seeds=[0], **rows)
    changed = {
        "tier": "reader",
        "rule": rule_name,
        "embedder": embedder,
        "code": machine.code_hash(),
    }
    tasks, replayed = {name: grid.task(name, data) for name in grid.data}, []
    for record in records:
        task, scores = tasks[record.data], load_scores(stored / "cells" / record.name)
        now = grid.more_setup(task)
        if scores is None or any(record.setup[x] != now[x] for x in (TRAINING_TEXTS, SCORED_TEXTS)):
            raise InputError(f"{stored} has no scores for today's rows of {record.data}.")
        if rule:
            scores = _through(
                rule, scores, task, embed := StoredEmbedder(record.data, task, embedder)
            )
            embed.save()
        replayed.append(
            _as_replayed(rescored(record, scores.recut(), task), results.shared | changed)
        )
    for record in replayed:
        save_cell(out / "cells" / record.name, record)


def _as_replayed(record: CellRecord, shared: dict[str, object]) -> CellRecord:
    assert record.outcome is not None
    outcome = record.outcome.model_copy(update={"cost": Cost(), "test_cost": Cost()})
    changed = {"setup": record.setup | {BENCHMARK: shared}, "versions": machine.versions(None)}
    return record.model_copy(update=changed | {"outcome": outcome})


def _through(rule: Rule, scores: Scores, task: Task, embed: Embedder) -> Scores:
    assert task.truth is not None
    texts = [task.train.texts[row] for row in scores.fitted_rows] + task.test.texts
    n_fitted, answers = len(scores.fitted_rows), []
    for feature, fitted, test in zip(
        task.truth.statements, scores.fitted, scores.test, strict=True
    ):
        read = Read(
            feature.description, list(texts), np.array(fitted + test, float), n_fitted, embed
        )
        if (answer := np.asarray(rule(read), dtype=float)).shape != (len(texts),):
            raise InputError(f"A rule must give {len(texts)} numbers, but gave {answer.shape}.")
        answers.append(answer.tolist())
    parts = {"fitted": [x[:n_fitted] for x in answers], "test": [x[n_fitted:] for x in answers]}
    return scores.model_copy(update=parts | {"cuts": {}})


def _with_surrogate(read: Read) -> np.ndarray:
    """The entailment reader's values with `read_all`."""
    vectors, odds, own = read.embed(read.texts), to_log_odds(read.scores), slice(read.n_fitted)
    lengths, cut = np.array(list(map(len, read.texts))), entailment_cut(read.scores[own])
    statement, zero = read.embed([read.statement])[0], float(to_log_odds(np.array(cut)))
    lesson = Lesson(vectors[own], lengths[own], statement, odds[own], zero, is_entailment=True)
    surrogate, _ = lesson.learned(read.embed.name)
    blended = surrogate.blended(surrogate.predict(vectors), odds)
    return expit(np.where(surrogate.knows(vectors, lengths), blended, odds) - zero)


def _load_rule(name: str) -> Rule:
    if name == "surrogate":
        return _with_surrogate
    file, _, function = name.rpartition(":")
    if not Path(file).is_file():
        raise InputError(f"--rule takes FILE:FUNCTION, such as rules.py:averaged, not {name!r}.")
    if not callable(rule := runpy.run_path(file).get(function)):
        raise InputError(f"{file} defines no function {function!r}.")
    return rule
