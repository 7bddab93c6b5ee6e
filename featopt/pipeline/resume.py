"""A run's folder: one run owns it, and the same call takes it up again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from featopt.data.dataset import Dataset
from featopt.errors import InputError
from featopt.fitted.record import RunRecord
from featopt.fitted.run_folder import load_record
from featopt.pipeline.config import Config
from featopt.pipeline.job import Job
from featopt.store.cache import digest
from featopt.store.journal import Journal
from featopt.store.locking import locked

_CALL, _NOTES = "call", "notes"
# What a result of format 1 or 2 can be compared on.
_OF_A_RESULT = ("task", "method", "effort", "seed", "classes")
# A run may go on at another address or in another dtype, but not with other weights.
_OF_THE_WEIGHTS = ("root", "revision", "model_id")
# The options that count in a resolved form, or not at all. Any other counts as it was given.
_RESOLVED = {
    "task", "method", "effort", "lm", "reader", "judge", "embedder", "n_features", "features",
    "avoid", "label_descriptions", "kind", "scoring", "groups", "holdout", "budget", "run_dir",
    "verbose",
}  # fmt: skip
_HASHED = ("texts", "labels", "groups", "holdout", "features", "student")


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
        earlier, call = load_record(folder), _describe(job)
        journal = Journal(folder)
        with journal.recording():
            if (before := journal.get(_CALL)) is not None:
                _check_same(folder, before, call)
            elif earlier:
                known = earlier.call or {x: getattr(earlier, x) for x in _OF_A_RESULT}
                _check_same(folder, known, call)
            notes = preflight() if before is None else journal.get(_NOTES) or []
            job.notes.extend(notes)
            journal.put({_CALL: call, _NOTES: notes})
            yield RunFolder(call, earlier, before is not None, journal.earlier_seconds)


def _describe(job: Job) -> dict[str, Any]:
    """All that decides the outcome, but for the budget, which a user may raise."""
    data, spec, settings, held = job.data, job.spec, job.settings_before_budget, job.holdout
    return {
        "texts": digest(data.texts),
        "labels": digest(data.targets.tolist()),
        "classes": data.target.classes,
        "groups": digest(data.group_ids.tolist()),
        "holdout": digest(held.examples if isinstance(held, Dataset) else held),
        "task": spec.question,
        "label_descriptions": spec.label_wordings,
        "features": digest([each.model_dump() for each in spec.required]),
        "avoid": spec.avoid,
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
        **settings.model_dump(mode="json"),
    }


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
            "new run, name another folder or delete this one."
        )
