"""`optimize`: check the input, search, fit the final model, and score the holdout once."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from numbers import Integral
from pathlib import Path
from typing import Any

import dspy
import numpy as np

from featopt import progress
from featopt.cost import Cost
from featopt.data.dataset import Dataset, training_data
from featopt.data.splits import check_holdout, folds, split
from featopt.data.task import describe_task, summarise_data
from featopt.engines.connect import ModelSource, connect, engine_of, name_of
from featopt.errors import InputError
from featopt.evaluation.baselines import length_outputs, tfidf_vectors, tuned_outputs
from featopt.evaluation.holdout import Holdout, score_holdout
from featopt.evaluation.importance import importance_of
from featopt.evaluation.linear import fit_linear
from featopt.evaluation.metrics import Metric, choose_metric
from featopt.features.feature import Feature, check_features
from featopt.readers.json_reader import JSONReader
from featopt.readers.value_source import ValueSource
from featopt.result import Result
from featopt.search.apo import APO
from featopt.search.base import Method, Problem
from featopt.store.run_folder import RunRecord, check_writable

_METHODS: dict[str, Any] = {"apo": APO}


def optimize(
    texts: Any,
    labels: Any,
    *,
    task: str,
    method: str | Method = "apo",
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
        method: A method's name, or its settings, such as `APO(trials=50)`.
        effort: "quick", "standard", "thorough" or, for a published method, "paper". Defaults to
            quick if a model runs in this process on a CPU, and to standard otherwise.
        lm: Proposes, judges and reflects: a server's URL, "vllm:MODEL", a `VLLM`, a Hugging Face
            name or folder, or a `dspy.LM`. Defaults to DSPy's configured LM, then to a small
            model in this process.
        reader: Gives the features' values. Defaults to `lm`.
        n_features: The most features to return, your own included.
        features: Your own features, which are always kept.
        label_descriptions: What each class means, or "low" and "high" for a score.
        kind: "classification" or "regression"; inferred from the labels by default.
        scoring: A scikit-learn scorer or its name. Defaults to macro F1, or Spearman for a score.
        groups: An id per row. Rows with one id stay on the same side of every split.
        holdout: A share of the rows, a pair (texts, labels), or None. By default a quarter, up
            to a number of rows that the effort sets.
        run_dir: A folder to save the result in.
        seed: Fixes the splits, the example sets and the sampling.
    """
    started = time.monotonic()
    notes: list[str] = []
    data = training_data(texts, labels, groups, kind, notes)
    held = check_holdout(holdout, data, notes)
    described_task = describe_task(task, data, label_descriptions)
    metric = choose_metric(scoring, data.classes)
    required = check_features(features or ())
    settings = _check_method(method, effort)
    n_features = None if n_features is None else _whole_number("n_features", n_features, 1)
    seed = _whole_number("seed", seed, 0)
    if run_dir is not None:
        check_writable(Path(run_dir).expanduser())

    sources = {role: getattr(settings, f"{role}_lm") for role in settings.roles}
    lms = _connect_all(sources | {"reader": reader}, default=lm)
    engines = [engine for each in lms.values() if (engine := engine_of(each))]
    effort = effort or ("quick" if any(engine.on_cpu for engine in engines) else "standard")
    settings = settings.at_effort(effort, n_features)
    if len(required) >= settings.n_features:
        raise InputError(
            f"Your {len(required)} features leave no room within n_features="
            f"{settings.n_features}. Raise n_features."
        )
    parts = split(data, held, settings.row_plan(len(set(data.strata))), seed, notes)
    models = {role: name_of(each) for role, each in lms.items()}
    in_use = ", ".join(dict.fromkeys(models.values()))
    progress.say(f"Method {settings.name} at effort {effort}, with {in_use}.")
    for note in notes:
        progress.say(note)

    cost = Cost()
    source = ValueSource(JSONReader(lms["reader"]), cost)
    with ExitStack() as on_failure:
        # A notebook keeps the traceback, and through it the models, so free them here.
        for engine in engines:
            if engine not in (lm, reader, *sources.values()):
                on_failure.callback(engine.close)
        discovery = settings.search(
            Problem(
                task=described_task,
                data_summary=summarise_data(described_task, parts.train),
                propose=parts.propose,
                select=parts.select,
                metric=metric,
                required=required,
                values=source,
                lms=lms,
                cost=cost,
                seed=seed,
                notes=notes,
            )
        )
        found, fit = discovery.features, parts.fit
        values = source.table(fit.texts, found, "Reading for the final model")
        model = fit_linear(values.to_numpy(), fit.targets, len(data.classes))
        evidence = None
        if parts.holdout is not None:
            unseen = source.table(parts.holdout.texts, found, "Reading the holdout").to_numpy()
            evidence = _evidence(model.outputs(unseen), parts.train, parts.holdout, metric, seed)
        on_failure.pop_all()

    cost.seconds = round(time.monotonic() - started, 1)
    record = RunRecord(
        task=task,
        classes=data.classes,
        method=settings.name,
        effort=effort,
        settings=settings.model_dump(),
        seed=seed,
        models=models,
        reader=source.reader.record,
        rows={name: len(part or ()) for name, part in vars(parts).items()},
        discovery=discovery,
        model=model,
        importance=importance_of(found, model, values.to_numpy(), fit.targets),
        holdout=evidence,
        cost=cost,
        notes=notes + source.problems(),
    )
    result = Result(record, values.set_axis(fit.rows).sort_index(), source.reader)
    if run_dir is not None:
        result.save(run_dir)
    return result


def _check_method(method: str | Method, effort: str | None) -> Method:
    if isinstance(method, str) and method.lower() in _METHODS:
        method = _METHODS[method.lower()]()
    if not isinstance(method, Method):
        raise InputError(f"`method` must be one of {', '.join(_METHODS)}, but got {method!r}.")
    if effort is not None and effort not in method.efforts:
        raise InputError(f"`effort` must be one of {', '.join(method.efforts)}, not {effort!r}.")
    return method


def _whole_number(name: str, given: Any, least: int) -> int:
    if not isinstance(given, Integral) or not least <= int(given) < 2**32:
        raise InputError(f"`{name}` must be a whole number of {least} or more, not {given!r}.")
    return int(given)


def _connect_all(
    sources: Mapping[str, "ModelSource | None"], default: "ModelSource | None"
) -> dict[str, dspy.BaseLM]:
    """An LM for each role. The default is opened only if some role names no model."""
    shared = connect(default) if None in sources.values() else None
    return {role: shared if named is None else connect(named) for role, named in sources.items()}


def _evidence(
    outputs: np.ndarray, train: Dataset, holdout: Dataset, metric: Metric, seed: int
) -> Holdout:
    n_classes = len(train.classes)
    train_words, holdout_words = tfidf_vectors(train.texts, holdout.texts)
    baselines = {
        "length": length_outputs(train.texts, train.targets, n_classes, holdout.texts),
        "tfidf": tuned_outputs(
            train_words, train.targets, n_classes, holdout_words, metric, folds(train)
        ),
    }
    return score_holdout(metric, holdout.targets, holdout.units, outputs, baselines, seed)
