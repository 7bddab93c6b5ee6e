"""A call of `optimize`, checked and split, before any model time is spent."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

from featopt.data.columns import class_names
from featopt.data.dataset import Dataset, training_data
from featopt.data.splits import Splits, check_holdout
from featopt.data.task import TaskSpec, describe_task, label_wordings, summarise_data
from featopt.engines.connect import ModelSource, is_served
from featopt.engines.helpers import HelperSource, open_helpers
from featopt.errors import InputError
from featopt.evaluation.metrics import Metric, check_scorable, choose_metric
from featopt.features.feature import Feature
from featopt.features.naming import check_features
from featopt.fitted.run_folder import check_writable
from featopt.pipeline.models import Models, resolve_models
from featopt.pipeline.plan import Planner
from featopt.readers.base import check_readable
from featopt.readers.code_values import check_code
from featopt.readers.probes import check_schema
from featopt.runtime.budget import Budget, check_budget
from featopt.runtime.cost import Workload
from featopt.search.apo import APO
from featopt.search.autoqual.method import AutoQual
from featopt.search.base import Method, RememberingMethod
from featopt.search.pooled.method import Pooled
from featopt.store.memory import Experience, Memory, experiences

METHODS: dict[str, Any] = {"pooled": Pooled, "apo": APO, "autoqual": AutoQual}


@dataclass(frozen=True)
class Call:
    """The arguments of `optimize`, as they were given."""

    texts: Any
    labels: Any
    task: str
    method: str | Method
    effort: str | None
    lm: "ModelSource | None"
    reader: "ModelSource | None"
    judge: HelperSource
    embedder: HelperSource
    n_features: int | None
    features: Iterable[Feature | dict[str, Any] | str] | None
    avoid: Iterable[str] | str | None
    label_descriptions: Mapping[Any, str] | None
    kind: str | None
    scoring: str | Callable[..., float] | None
    groups: Any
    holdout: Any
    budget: Budget | None
    run_dir: str | os.PathLike[str] | None
    seed: int
    verbose: bool


@dataclass(frozen=True)
class Job:
    data: Dataset
    holdout: Dataset | float | str | None  # as it was asked for
    parts: Splits
    brief: TaskSpec
    metric: Metric
    settings: Method
    settings_before_budget: Method
    budget: Budget
    workload: Workload
    expected_reads: int
    effort: str
    seed: int
    models: Models
    memory: Memory | None
    experiences: list[Experience]
    notes: list[str]
    verbose: bool


def prepare(call: Call) -> Job:
    notes: list[str] = []
    data = training_data(call.texts, call.labels, call.groups, call.kind, notes)
    held = check_holdout(call.holdout, data, call.groups, notes)
    meanings = call.label_descriptions or class_names(call.labels, data.target.classes)
    described_task = describe_task(call.task, data, meanings)
    metric = choose_metric(call.scoring, data.target)
    required, avoid = check_features(call.features or ()), _topics(call.avoid)
    check_code(required, data.texts)
    settings = check_method(call.method, call.effort)
    most = None if call.n_features is None else whole_number("n_features", call.n_features, 1)
    if (wanted := most or settings.n_features) and len(required) > wanted:
        raise InputError(
            f"Your {len(required)} features do not fit within n_features={wanted}. Raise it."
        )
    seed, budget = whole_number("seed", call.seed, 0), check_budget(call.budget)
    check_can_hold(budget, settings)
    if call.run_dir is not None:
        check_writable(Path(call.run_dir).expanduser())
    memory, known = None, []
    if isinstance(settings, RememberingMethod) and settings.memory:
        memory = Memory(settings.memory)
        known = experiences(memory)
        check_writable(memory.folder)

    helpers = partial(open_helpers, call.judge, call.embedder, notes)
    models = resolve_models(settings, call.lm, call.reader, helpers, notes)
    effort = call.effort or ("quick" if models.on_cpu else "standard")
    settings = settings.at_effort(effort, most, data.texts)
    models = models.with_windows(settings.windows)
    if len(required) > settings.n_features:
        settings = settings.model_copy(update={"n_features": len(required)})
    check_readable(models.reader, required)
    wordings = label_wordings(data, meanings)
    planner = Planner(data, held, wordings, models.reader.record, len(required), seed)
    planned = planner.within(budget.reads, settings, notes)
    parts = planner.split(planned, notes)
    check_scorable(metric, parts.select)
    brief = TaskSpec(
        question=call.task.strip(),
        task=described_task,
        data_summary=summarise_data(described_task, parts.train),
        label_wordings=wordings,
        required=required,
        avoid=avoid,
        scoring=None if callable(call.scoring) else metric.name,
        class_shares=parts.train.class_shares,
    )
    return Job(
        data=data,
        holdout=held,
        parts=parts,
        brief=brief,
        metric=metric,
        settings=planned,
        settings_before_budget=settings,
        budget=budget,
        workload=planner.workload(planned, parts),
        expected_reads=planner.expected_reads(planned, parts),
        effort=effort,
        seed=seed,
        models=models,
        memory=memory,
        experiences=known,
        notes=notes,
        verbose=call.verbose,
    )


def preflight(job: Job) -> list[str]:
    """A few small requests, so that a server that cannot do the job fails before any is spent.
    Returns notes for the user."""
    reader = job.models.reader
    reader.check()
    lm = job.models.lms["proposer"]
    if job.workload.requests and is_served(lm):
        check_schema(lm, job.settings.proposer_thinking)
    return [
        f"The chat template of {reader.record.model} writes today's date into each prompt. "
        "Values may shift a little from day to day, and the cache serves only today's."
    ] * reader.is_dated()


def check_method(method: str | Method, effort: str | None, **settings: Any) -> Method:
    """`settings` apply to a method that is given by its name."""
    if isinstance(method, str) and method.lower() in METHODS:
        method = METHODS[method.lower()](**settings)
    if not isinstance(method, Method):
        raise InputError(f"`method` must be one of {', '.join(METHODS)}, but got {method!r}.")
    if effort is not None and effort not in method.efforts:
        raise InputError(f"`effort` must be one of {', '.join(method.efforts)}, not {effort!r}.")
    return method


def check_can_hold(budget: Budget, settings: Method) -> None:
    if budget.tokens and settings.student and settings.student.adapter:
        raise InputError("A budget of tokens cannot hold a student that has your own DSPy adapter.")


def whole_number(name: str, given: Any, least: int) -> int:
    if not isinstance(given, Integral) or not least <= int(given) < 2**32:
        raise InputError(f"`{name}` must be a whole number of {least} or more, not {given!r}.")
    return int(given)


def _topics(given: Iterable[str] | str | None) -> list[str]:
    topics = [given] if isinstance(given, str) else given or []
    if isinstance(topics, Iterable):
        topics = list(topics)
        if all(isinstance(topic, str) and topic.strip() for topic in topics):
            return [topic.strip().rstrip(".") for topic in topics]
    raise InputError(f"`avoid` must be a list of topics in words, not {given!r:.60}.")
