"""`optimize`: check the input, search, fit the final model, and score the holdout once."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

from featopt import progress
from featopt.cost import Cost
from featopt.data.dataset import training_data
from featopt.data.splits import check_holdout, split
from featopt.data.task import describe_task, label_questions, label_wordings, summarise_data
from featopt.engines.connect import ModelSource
from featopt.engines.helpers import open_embedder
from featopt.errors import InputError
from featopt.evaluation.importance import importance_of
from featopt.evaluation.metrics import check_scorable, choose_metric
from featopt.evidence import gather_evidence
from featopt.features.encoding import all_columns
from featopt.features.feature import Feature, check_features
from featopt.features.statistics import TEXT_STATISTICS
from featopt.hybrid import fit_hybrid, open_encoder
from featopt.lineup import line_up
from featopt.readers.base import Reader, check_readable
from featopt.readers.sandbox import measure
from featopt.readers.value_source import ValueSource
from featopt.remembering import leave_experience, recall
from featopt.result import Result
from featopt.search.apo import APO
from featopt.search.autoqual.settings import AutoQual
from featopt.search.base import Method, Problem, RememberingMethod
from featopt.search.pooled.settings import Pooled
from featopt.store.memory import Memory, experiences
from featopt.store.run_folder import RunRecord, check_writable

_METHODS: dict[str, Any] = {"pooled": Pooled, "apo": APO, "autoqual": AutoQual}
_MOST_CLASSES_PER_COLUMN = 3
_TEXTS_TO_TRY_CODE = 20


def optimize(
    texts: Any,
    labels: Any,
    *,
    task: str,
    method: str | Method = "pooled",
    effort: str | None = None,
    lm: "ModelSource | None" = None,
    reader: "ModelSource | None" = None,
    n_features: int | None = None,
    features: Iterable[Feature | dict[str, Any]] | None = None,
    label_descriptions: Mapping[Any, str] | None = None,
    kind: str | None = None,
    scoring: str | Callable[..., float] | None = None,
    groups: Any = None,
    holdout: Any = "auto",
    run_dir: str | os.PathLike[str] | None = None,
    seed: int = 0,
) -> Result:
    """Discover features of `texts` that a person can read and that predict `labels`.

    Args:
        texts: A list, array or Series of strings.
        labels: A class or a score for each text.
        task: What the label means, in a sentence.
        method: A method's name, or its settings, such as `Pooled(rounds=4)`.
        effort: "quick", "standard", "thorough" or, for a published method, "paper". Defaults to
            quick if a model runs in this process on a CPU, and to standard otherwise.
        lm: Proposes, judges and reflects: a server's URL, "vllm:MODEL", a `VLLM`, a Hugging Face
            name or folder, or a `dspy.LM`. Defaults to DSPy's configured LM, then to a small
            model in this process.
        reader: Gives the features' values. Defaults to `lm` or, if no model is named, to an
            entailment model in this process.
        n_features: The most features to return, your own included.
        features: Your own features, which are always kept.
        label_descriptions: What each class means, or "low" and "high" for a score.
        kind: "classification" or "regression"; inferred from the labels by default.
        scoring: A scikit-learn scorer or its name. Defaults to macro F1, or Spearman for a score.
        groups: An id per row. Rows with one id stay on the same side of every split.
        holdout: A share of the rows, (texts, labels), (texts, labels, groups), or None. By default
            a quarter, up to a number of rows that the effort sets.
        run_dir: A folder to save the result in.
        seed: Fixes the splits, the example sets and the sampling.
    """
    started = time.monotonic()
    notes: list[str] = []
    data = training_data(texts, labels, groups, kind, notes)
    held = check_holdout(holdout, data, groups, notes)
    described_task = describe_task(task, data, label_descriptions)
    metric = choose_metric(scoring, data.classes)
    required = check_features(features or ())
    _check_code(required, data.texts)
    settings = check_method(method, effort)
    n_features = None if n_features is None else _whole_number("n_features", n_features, 1)
    seed = _whole_number("seed", seed, 0)
    if run_dir is not None:
        check_writable(Path(run_dir).expanduser())
    memory = Memory(folder) if (folder := getattr(settings, "memory", None)) else None
    known = experiences(memory) if memory else []
    if memory:
        check_writable(memory.folder)

    lineup = line_up(settings, lm, reader, notes)
    effort = effort or ("quick" if lineup.on_cpu else "standard")
    settings = settings.at_effort(effort, n_features, data.texts)
    lineup = lineup.with_windows(settings.windows)
    _check_required(required, settings.n_features, lineup.reader)
    encoder = open_encoder(settings.encoder_model) if settings.encoder else None
    parts = split(data, held, settings.row_plan(len(set(data.strata))), seed, notes)
    check_scorable(metric, parts.select.targets, len(data.classes))
    in_use = ", ".join(dict.fromkeys(lineup.names.values()))
    progress.say("\n".join([f"Method {settings.name} at effort {effort}, with {in_use}.", *notes]))

    cost, wordings = Cost(), label_wordings(data, label_descriptions)
    embed = open_embedder(notes)
    n_recalled = settings.recalled_tasks if isinstance(settings, RememberingMethod) else 0
    problem = Problem(
        question=task.strip(),
        task=described_task,
        data_summary=summarise_data(described_task, parts.train),
        propose=parts.propose,
        select=parts.select,
        final=parts.fit,
        metric=metric,
        label_wordings=wordings,
        label_features=label_questions(wordings),
        required=required,
        values=ValueSource(lineup.reader, cost),
        embed=embed,
        recalled=recall(known, described_task, n_recalled, embed, notes),
        lms=lineup.lms,
        cost=cost,
        seed=seed,
        notes=notes,
    )
    try:
        discovery = settings.search(problem)
        cost.search_reads, found = cost.reads, discovery.features
        model, values = problem.fit(found, parts.fit, "Reading for the final model")
        hybrid = evidence = None
        if encoder:
            train = settings.encoder == "trained"
            hybrid = fit_hybrid(encoder, train, model, values.to_numpy(), parts.fit, metric, seed)
        if parts.holdout is not None:
            evidence = gather_evidence(problem, parts, parts.holdout, found, model, hybrid)
    except BaseException:
        lineup.close()  # a notebook keeps the traceback, and through it the models
        raise

    notes += _cautions(found, required, len(data.classes))
    cost.seconds = round(time.monotonic() - started, 1)
    record = RunRecord(
        task=task,
        classes=data.classes,
        method=settings.name,
        effort=effort,
        settings=settings.model_dump(),
        seed=seed,
        models=lineup.names,
        reader=lineup.reader.record,
        rows={name: len(part or ()) for name, part in vars(parts).items()},
        discovery=discovery,
        model=model,
        hybrid=hybrid.record if hybrid else None,
        importance=importance_of(found, model, values.to_numpy(), parts.fit.targets),
        holdout=evidence,
        cost=cost,
        notes=notes + problem.values.problems(found),
    )
    if memory:
        record.notes.extend(leave_experience(memory, described_task, record, data))
    result = Result(record, values.set_axis(parts.fit.rows).sort_index(), lineup.reader, hybrid)
    if run_dir is not None:
        result.save(run_dir)
    return result


def _cautions(found: list[Feature], required: list[Feature], n_classes: int) -> Iterator[str]:
    if n_classes > _MOST_CLASSES_PER_COLUMN * len(all_columns(found)):
        yield (
            f"The classes ({n_classes}) far outnumber the features ({len(found)}), so "
            "expect the model to confuse similar classes."
        )
    if written := [x.name for x in found if x.code and x not in (*required, *TEXT_STATISTICS)]:
        yield f"A model wrote the `code` of {', '.join(written)}. Check that it does what it says."


def check_method(method: str | Method, effort: str | None, **settings: Any) -> Method:
    """`settings` apply to a method that is given by its name."""
    if isinstance(method, str) and method.lower() in _METHODS:
        method = _METHODS[method.lower()](**settings)
    if not isinstance(method, Method):
        raise InputError(f"`method` must be one of {', '.join(_METHODS)}, but got {method!r}.")
    if effort is not None and effort not in method.efforts:
        raise InputError(f"`effort` must be one of {', '.join(method.efforts)}, not {effort!r}.")
    return method


def _whole_number(name: str, given: Any, least: int) -> int:
    if not isinstance(given, Integral) or not least <= int(given) < 2**32:
        raise InputError(f"`{name}` must be a whole number of {least} or more, not {given!r}.")
    return int(given)


def _check_code(required: list[Feature], texts: list[str]) -> None:
    for feature in required:
        tried = measure(feature.code, texts[:_TEXTS_TO_TRY_CODE], True) if feature.code else []
        if tried and all(each.error for each in tried):
            raise InputError(f"The code of {feature.name} cannot run. {tried[0].error}")


def _check_required(required: list[Feature], n_features: int, reader: Reader) -> None:
    if len(required) >= n_features:
        raise InputError(
            f"Your {len(required)} features leave no room within n_features={n_features}. "
            "Raise n_features."
        )
    check_readable(reader, required)
