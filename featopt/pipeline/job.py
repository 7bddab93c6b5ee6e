"""A call of `optimize`, checked and split, before any model time is spent."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from featopt.data.columns import class_names
from featopt.data.controls import Control, controls_of
from featopt.data.covariates import COVARIATES, check_covariates
from featopt.data.dataset import Dataset
from featopt.data.holdout import apart_from, check_holdout
from featopt.data.intake import training_data
from featopt.data.languages import languages_of
from featopt.data.splits import Splits
from featopt.data.task import (
    TaskSpec,
    describe_task,
    hints_about,
    label_wordings,
    place_of_focus,
    summarise_data,
)
from featopt.data.texts import fields_in
from featopt.data.unlabelled import sample_beside, unlabelled_rows
from featopt.engines.connect import is_served
from featopt.engines.helper_models import open_helpers
from featopt.errors import InputError
from featopt.evaluation.metrics import Metric, check_scorable, choose_metric
from featopt.fitted.outputs import check_run_output
from featopt.pipeline.config import Config
from featopt.pipeline.models import Models, note_languages, resolve_models
from featopt.pipeline.plan import Planner, rounded
from featopt.readers.base import check_readable
from featopt.readers.code_values import check_code
from featopt.readers.probes import check_schema
from featopt.runtime.cost import Workload
from featopt.search.base import Method, RememberingMethod
from featopt.store.locking import check_writable
from featopt.store.memory import Experience, Memory, experiences


@dataclass(frozen=True)
class Job:
    config: Config
    data: Dataset
    holdout: Dataset | float | str | None  # as it was asked for
    splits: Splits
    unlabelled: Dataset | None  # a sample
    n_unlabelled: int
    spec: TaskSpec
    metric: Metric
    settings: Method
    settings_before_budget: Method
    workload: Workload
    expected_reads: int
    effort: str
    models: Models
    memory: Memory | None
    experiences: list[Experience]
    notes: list[str]


def checked_rows(
    texts: Any, labels: Any, config: Config, notes: list[str]
) -> tuple[Dataset, Dataset | float | str | None, list[Control], Dataset | None]:
    """The training rows, the holdout as it was asked for, the controls, and rows with no label."""
    notation, columns = config.notation, {name: getattr(config, name) for name in COVARIATES}
    rows = notation.read({"texts": texts, "labels": labels, **columns})
    controls = controls_of(config.controls, notes, notation.missing)
    covariates = check_covariates(rows, texts, controls)
    data = training_data(
        texts, rows["labels"], config.groups, config.kind, notes, config.label_order, covariates
    )
    _check_served(config.settings, data)
    if unlabelled := unlabelled_rows(texts, rows["labels"], config.groups, covariates, data):
        notes.append(f"Rows with no label, which still count in the shares: {len(unlabelled):,}.")
    holdout = notation.read_holdout(config.holdout, data, controls)
    return data, check_holdout(holdout, data, config.groups, notes, controls), controls, unlabelled


def prepare(texts: Any, labels: Any, config: Config) -> Job:
    settings, required, notes = config.settings, config.required, list[str]()
    data, held, controls, unlabelled = checked_rows(texts, labels, config, notes)
    apart, held = apart_from(held, data, notes) if isinstance(held, Dataset) else (data, held)
    meanings = config.label_descriptions or class_names(labels, data.target.classes)
    described_task = describe_task(config.task, data, meanings)
    if (focus := place_of_focus(data, config.focus)) is not None and not settings.serves_any_rows:
        raise InputError(f'The method {settings.name} takes no `focus`. Use "pooled".')
    metric = choose_metric(config.scoring, data.target, data.weights is not None)
    check_code(required, data.texts)
    folder = settings.memory if isinstance(settings, RememberingMethod) else None
    known = experiences(Memory(folder)) if folder else []
    if folder:
        check_writable(folder.expanduser())
    if config.folder:
        check_run_output(config.folder)

    languages = languages_of(data.texts, config.task, config.language)
    helpers = partial(open_helpers, config.judge, config.embedder, notes, languages)
    models = resolve_models(
        settings, config.lm, config.reader, helpers, notes, multilingual=not languages.are_english
    )
    effort = config.effort or ("quick" if models.on_cpu else "standard")
    n_to_explain = len(data.target.classes) if focus is None else 1
    settings = settings.at_effort(effort, config.n_features, data.texts, n_to_explain)
    reader = models.reader.with_windows(settings.windows, models.helpers.embedder)
    models = replace(models, reader=reader)
    notes += _idle_settings(config.settings, settings, models)
    if len(required) > settings.n_features:
        settings = settings.model_copy(update={"n_features": len(required)})
    check_readable(models.reader, required)
    in_use = {"lm": models.names["proposer"]} if len(required) < settings.n_features else {}
    in_use |= {"reader": models.names["reader"], "embedder": models.helpers.names["embedder"]}
    note_languages(languages, in_use, notes)
    wordings = label_wordings(data, meanings)
    planner = Planner(apart, held, wordings, models.reader.record, len(required), config.seed)
    planned = planner.within(config.caps.reads, settings, notes)
    splits = planner.split(planned, notes)
    check_scorable(metric, splits.select)
    labelled = [data, *([held] if isinstance(held, Dataset) else [])]
    n_read, workload = (
        len(splits.fit) + len(splits.holdout or ()),
        planner.workload(planned, splits),
    )
    sample = unlabelled and sample_beside(unlabelled, labelled, n_read, config.seed)
    spec = TaskSpec(
        question=config.task.strip(),
        task=described_task,
        data_summary=summarise_data(described_task, splits.train),
        label_wordings=wordings,
        required=required,
        avoid=config.topics,
        scoring=None if callable(config.scoring) else metric.name,
        class_shares=splits.class_shares,
        controls=controls,
        fields=fields_in(data.texts),
        hints=list(hints_about(data, languages)),
        languages=languages,
        focus=focus,
    )
    return Job(
        config=config,
        data=data,
        holdout=held,
        splits=splits,
        unlabelled=sample,
        n_unlabelled=len(unlabelled or ()),
        spec=spec,
        metric=metric,
        settings=planned,
        settings_before_budget=settings,
        workload=workload,
        expected_reads=rounded(
            planner.expected_reads(planned, splits) + workload.features * len(sample or ())
        ),
        effort=effort,
        models=models,
        memory=Memory(folder) if folder else None,
        experiences=known,
        notes=notes,
    )


def _check_served(settings: Method, data: Dataset) -> None:
    needs = {
        "a preference": data.target.is_paired,
        "several tags a row": data.target.is_multilabel,
        "`controls`": data.controls.size,
        "`sample_weight`": data.weights is not None,
    }
    for need in (name for name, is_needed in needs.items() if is_needed):
        if not settings.serves_any_rows:
            raise InputError(f'The method {settings.name} cannot serve {need}. Use "pooled".')
        if settings.encoder:
            raise InputError(f"A model with an `encoder` cannot serve {need}. Leave it out.")
    if data.target.is_paired and data.controls.size:
        raise InputError(
            "The two texts of a pair share their controls, which so cannot favour either. To hold "
            "a property of each text equal, such as its length, pass it in `features`."
        )


def _idle_settings(given: Method, filled: Method, models: Models) -> list[str]:
    """Notes on settings that the method takes, but that the rest of this call leaves unused."""
    is_rated = getattr(filled, "rate_features", getattr(filled, "interpretability", True))
    has_windows = models.reader.lm is None or (given.name == "pooled" and models.helpers.judge)
    lacks = {
        "score_weight": not is_rated and "no interpretability is rated",
        "windows": not has_windows and "the reader is a chat model",
        "encoder_model": not filled.encoder and "there is no `encoder`",
    }
    return [
        f"`{name}` has no effect, since {reason}."
        for name, reason in lacks.items()
        if reason and getattr(given, name) != type(given).model_fields[name].default
    ]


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
