"""`optimize`: check the input, search, fit the final model, and score the holdout once."""

import inspect
import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from featopt import progress
from featopt.cost import Cost
from featopt.engines.connect import ModelSource
from featopt.engines.helpers import open_embedder
from featopt.evidence import baseline_outputs
from featopt.features.feature import Feature
from featopt.fitting import Fitter, by_position, cautions, search_and_read
from featopt.forecast import Estimate, expected_reads, forecast
from featopt.job import Call, Job, prepare
from featopt.readers.choose import OpenReader
from featopt.readers.value_source import ValueSource
from featopt.remembering import leave_experience, recall
from featopt.result import Result
from featopt.search.base import Method, Problem, RememberingMethod
from featopt.state import Live, State
from featopt.store.rows import Rows
from featopt.store.run_folder import RunRecord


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
    features: Iterable[Feature | dict[str, Any] | str] | None = None,
    avoid: Iterable[str] | str | None = None,
    label_descriptions: Mapping[Any, str] | None = None,
    kind: str | None = None,
    scoring: str | Callable[..., float] | None = None,
    groups: Any = None,
    holdout: Any = "auto",
    run_dir: str | os.PathLike[str] | None = None,
    seed: int = 0,
    verbose: bool = True,
) -> Result:
    """Discover features of `texts` that a person can read and that predict `labels`.

    Args:
        texts: Strings: a list, an array, or a pandas, Polars or Hugging Face column.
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
        features: Your own features, which are always kept. A statement stands for a bool.
        avoid: Topics that no feature may be about, such as "the writer's age".
        label_descriptions: What each class means, or "low" and "high" for a score.
        kind: "classification" or "regression"; inferred from the labels by default.
        scoring: A scikit-learn scorer or its name. Defaults to macro F1, or Spearman for a score.
        groups: An id per row. Rows with one id stay on the same side of every split.
        holdout: A share of the rows, (texts, labels), (texts, labels, groups), or None. By default
            a quarter, up to a number of rows that the effort sets.
        run_dir: A folder to save the result in.
        seed: Fixes the splits, the example sets and the sampling.
        verbose: Whether to show progress.
    """
    call, started, cost = Call(**locals()), time.monotonic(), Cost()
    job = prepare(call)
    reads = expected_reads(job)
    with (
        progress.display(lambda: cost.reads / max(reads, 1), verbose),
        job.lineup.closed_on_error(),
    ):
        in_use = ", ".join(dict.fromkeys(job.lineup.names.values()))
        opening = f"Method {job.settings.name} at effort {job.effort}, with {in_use}."
        progress.say("\n".join([f"{opening} About {reads:,} reads.", *job.notes]))
        state = _discover(job, cost)
    cost.seconds = round(time.monotonic() - started, 1)
    if job.memory:
        state.record.notes.extend(
            leave_experience(job.memory, job.brief.task, state.record, job.data)
        )
    result = Result(state)
    if run_dir is not None:
        result.save(run_dir)
    return result


def estimate(texts: Any, labels: Any, **options: Any) -> Estimate:
    """The reads, tokens and time that `optimize` would take with these arguments.

    It checks them all, loads the models and times a few requests. It searches and saves nothing.
    """
    arguments = inspect.signature(optimize).bind(texts, labels, **options)
    arguments.apply_defaults()
    job = prepare(Call(**arguments.arguments))
    with progress.display(verbose=job.verbose), closing(job.lineup):
        for note in job.notes:
            progress.say(note)
        return forecast(job)


def _discover(job: Job, cost: Cost) -> State:
    settings, parts, lineup, notes = job.settings, job.parts, job.lineup, job.notes
    fitter = Fitter.of(settings, job.metric, job.seed, lineup.reader.record)
    embed = open_embedder(notes)
    n_recalled = settings.recalled_tasks if isinstance(settings, RememberingMethod) else 0
    rows = Rows(parts.propose, parts.select, parts.fit, parts.holdout)
    problem = Problem(
        brief=job.brief,
        propose=rows.propose,
        select=rows.select,
        final=rows.fit,
        metric=job.metric,
        values=ValueSource(lineup.reader, cost),
        embed=embed,
        recalled=recall(job.experiences, job.brief.task, n_recalled, embed, notes),
        lms=lineup.lms,
        cost=cost,
        seed=job.seed,
        notes=notes,
    )
    discovery, values, rows = search_and_read(settings, problem, rows)
    if parts.holdout is not None:
        rows = replace(rows, baselines=baseline_outputs(problem, parts.train, parts.holdout))
    found = discovery.features
    fitted, hybrid = fitter(found, values, rows)
    notes += cautions(found, job.brief.required, len(job.data.classes))
    record = RunRecord(
        task=job.brief.question,
        classes=job.data.classes,
        method=settings.name,
        effort=job.effort,
        settings=settings.model_dump(),
        seed=job.seed,
        models=lineup.names,
        sources=lineup.stored_sources,
        reader=lineup.reader.record,
        rows={name: len(part or ()) for name, part in vars(parts).items()},
        brief=job.brief,
        discovery=discovery,
        cost=cost,
        notes=notes + problem.values.problems(found),
        **fitted,
    )
    lms = {f"{role}_lm": source for role, source in lineup.sources.items()}
    live = Live(settings.model_copy(update=lms), job.metric, job.verbose)
    return State(
        record,
        by_position(values, rows),
        rows,
        OpenReader(record.reader, lineup.reader),
        hybrid,
        live,
    )
