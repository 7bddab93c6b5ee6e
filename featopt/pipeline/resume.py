"""A run's folder: one run owns it, and the same call takes it up again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from featopt.data.covariates import COVARIATES, SOURCE
from featopt.data.dataset import Dataset
from featopt.errors import InputError
from featopt.fitted.outputs import FORCE
from featopt.fitted.record import RunRecord
from featopt.fitted.run_folder import load_record
from featopt.pipeline.config import Config
from featopt.pipeline.job import Job
from featopt.store.cache import digest
from featopt.store.journal import CALL, Journal, keep_only_for, recorded_call
from featopt.store.locking import locked

_NOTES = "notes"
# What a result of format 1 or 2 can be compared on.
_OF_A_RESULT = ("task", "method", "effort", "seed", "classes")
# A run may go on at another address or in another dtype, but not with other weights.
_OF_THE_WEIGHTS = ("root", "revision", "model_id")
# The options that count in a resolved form, or not at all. Any other counts as it was given.
_RESOLVED = {
    "task", "method", "effort", "lm", "reader", "judge", "embedder", "n_features", "features",
    "avoid", "focus", "label_descriptions", "kind", "scoring", "groups", "holdout", "budget",
    "run_dir", "verbose", "overwrite", "label_order", "tag_sep", "missing", "date_format",
    *COVARIATES,
}  # fmt: skip
_HASHED = (
    "texts",
    "labels",
    "groups or copies",
    "holdout",
    "features",
    "student",
    "sources",
    *COVARIATES,
)


@dataclass(frozen=True)
class RunFolder:
    call: dict[str, Any]
    earlier: RunRecord | None = None  # the result that is there now
    is_resumed: bool = False
    earlier_seconds: float = 0


@contextmanager
def opened(
    folder: Path | None, job: Job, preflight: Callable[[], list[str]]
) -> Iterator[RunFolder]:
    """A new run claims the folder only once it has passed its `preflight`, which gives notes."""
    if folder is None:
        job.notes.extend(preflight())
        yield RunFolder(_describe(job))
        return
    with locked(folder):
        call = _describe(job)
        try:
            earlier = _same_runs_result(folder, call)
        except InputError:
            if not job.config.overwrite:
                raise
            earlier = None  # it stays on disk until the new result is whole
            keep_only_for(call, folder)
        journal = Journal(folder)
        with journal.recording():
            is_resumed = journal.get(CALL) is not None
            notes = journal.get(_NOTES) or [] if is_resumed else preflight()
            job.notes.extend(notes)
            journal.put({CALL: call, _NOTES: notes})
            yield RunFolder(call, earlier, is_resumed, journal.earlier_seconds)


def _same_runs_result(folder: Path, call: dict[str, Any]) -> RunRecord | None:
    if before := recorded_call(folder):
        _check_same(folder, before, call)
    if earlier := load_record(folder):
        _check_same(folder, earlier.call or {x: getattr(earlier, x) for x in _OF_A_RESULT}, call)
    return earlier


def _describe(job: Job) -> dict[str, Any]:
    """All that decides the outcome, but for the budget, which a user may raise."""
    data, spec, settings, held = job.data, job.spec, job.settings_before_budget, job.holdout
    return {
        "texts": digest(data.texts),
        "labels": digest(data.targets.tolist()),
        "classes": data.target.classes,
        "ordered classes": data.target.kind == "ordinal",
        "groups or copies": digest(data.group_ids.tolist()),
        "holdout": digest(held.examples if isinstance(held, Dataset) else held),
        **{name: _digest_of(name, data, held) for name in COVARIATES},
        "sources": _digest_of(SOURCE, data, held),
        "task": spec.question,
        "label_descriptions": spec.label_wordings,
        "features": digest([each.model_dump() for each in spec.required]),
        "avoid": spec.avoid,
        "focus": None if spec.focus is None else data.target.poles[spec.focus],
        "scoring": spec.scoring or job.metric.name,
        **{x.name: getattr(job.config, x.name) for x in fields(Config) if x.name not in _RESOLVED},
        "method": settings.name,
        "effort": job.effort,
        "student": digest(settings.student and settings.student.instruction),
        **{f"{role} model": name for role, name in job.models.names.items()},
        **job.models.helpers.names,
        **{
            f"{role} model's {name}": identity[name]
            for role, identity in job.models.identities.items()
            for name in _OF_THE_WEIGHTS
            if name in identity
        },
        "reader's later models": job.models.reader.record.checked_by,
        "kind of reader": job.models.reader.record.kind,
        **settings.model_dump(mode="json", exclude={"holdout_rows"}),
        "own holdout_rows": job.config.settings.holdout_rows,
    }


def _digest_of(covariate: str, *parts: Any) -> str | None:
    given = [x.covariates.get(covariate) for x in parts if isinstance(x, Dataset)]
    return (
        None
        if given[0] is None
        else digest([x.astype(str).tolist() for x in given if x is not None])
    )


def _check_same(folder: Path, before: dict[str, Any], now: dict[str, Any]) -> None:
    changed = [name for name in now if name in before and before[name] != now[name]]
    # Other data, or another method or effort, changes much else with it.
    changed = [name for name in changed if name in ("texts", "method", "effort")] or changed
    if changed:
        differences = "; ".join(
            f"other {x}" if x in _HASHED else f"{x} was {before[x]!r:.80}, and is {now[x]!r:.80}"
            for x in changed
        )
        raise InputError(
            f"{folder} holds another run ({differences}). To resume it, repeat its call. For a "
            f"new run, name another folder or, to replace this one, {FORCE}."
        )
