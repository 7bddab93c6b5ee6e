"""How far a run has come, from which its display tells the time left."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from featopt.pipeline.baselines import placebo_rows
from featopt.pipeline.job import Job
from featopt.readers.entailment import chars_read
from featopt.runtime.budget import Meter
from featopt.runtime.progress import SEARCHING, Step

# The cascade's time for a text, in what a search times: reads of a passage by its first model.
_CASCADE_READ, _CASCADE_CHARS_PER_READ = 0.7, 80
_READS_TO_TRUST = 300  # after as many final reads, their own rate counts as much as the search's


class _Ending(NamedTuple):
    """The reads after a search, as they were forecast when it ended."""

    started: float
    reads_before: int
    reads: float
    seconds_per_read: float
    done: int = 0
    seconds: float = 0  # that those took


class Pace:
    """The rest of the search at the pace of its steps, and then the reads that its list needs."""

    def __init__(
        self,
        started: float,
        most_seconds: float | None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._started, self._most_seconds, self._clock = started, most_seconds or math.inf, clock
        self._run: tuple[Job, Meter] | None = None
        self._ending: _Ending | None = None

    def follow(self, job: Job, meter: Meter) -> None:
        self._run, chars = (job, meter), chars_read(job.splits.fit.texts, job.settings.windows)
        self._cascade_read = _CASCADE_READ + chars / _CASCADE_CHARS_PER_READ

    def share_done(self, step: Step | None) -> float:
        """`step` is the outermost that is running."""
        spent = self._clock() - self._started
        left = self._seconds_left(*self._run, step) if self._run else math.inf
        return spent / min(spent + left, self._most_seconds)

    def _seconds_left(self, job: Job, meter: Meter, step: Step | None) -> float:
        if step and step.title == SEARCHING:
            self._ending = ending = self._forecast(job, meter, meter.features_to_score)
            if not step.done:  # models are still loading
                return math.inf
            share = min((step.done + 0.5) / min(step.total, step.likely_end), 1)
            share **= job.workload.easing
            # A list grows, so its present length counts only as the search nears its end.
            usual = self._forecast(job, meter, job.workload.features)
            reads = max(ending.reads, share * ending.reads + (1 - share) * usual.reads)
            searching = (self._clock() - step.started) * (1 - share) / share
            return searching + reads * ending.seconds_per_read
        if self._ending is None and not job.workload.requests:  # no search runs
            self._ending = self._forecast(job, meter, job.workload.features)
        if (last := self._ending) is None:
            return math.inf
        if not (done := meter.cost.reads - last.reads_before):
            if not last.seconds_per_read:
                return math.inf
            # The time that it takes to choose among many features says nothing of the reads.
            self._ending = last = last._replace(started=self._clock())
        elif done != last.done:  # reads come in waves, and one that is under way is not yet slow
            self._ending = last = last._replace(done=done, seconds=self._clock() - last.started)
        trust = _READS_TO_TRUST * bool(last.seconds_per_read)
        rate = (last.seconds + trust * last.seconds_per_read) / (done + trust)
        return max(last.reads - done, 0) * rate

    def _forecast(self, job: Job, meter: Meter, features: float) -> _Ending:
        fit, held = len(job.splits.fit), len(job.splits.holdout or ())
        is_cascade = bool(job.models.reader.record.checked_by)
        read = 0 if is_cascade or not job.workload.requests else len(job.splits.select)
        rows = fit - read + held + placebo_rows(fit) * bool(held)
        rate = meter.seconds_per_read * (self._cascade_read if is_cascade else 1)
        if is_cascade and (asked := job.workload.shortlist) and features > asked:
            rate *= asked / features  # the others count as read, and take no time
        return _Ending(self._clock(), meter.cost.reads, features * rows, rate)
