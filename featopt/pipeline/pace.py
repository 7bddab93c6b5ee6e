"""How far a run has come, from which its display tells the time left."""

import math
import time

from featopt.pipeline.job import Job
from featopt.runtime.budget import Meter

# What a cascade's read takes beyond a search's, with the requests that go with that.
_EXTRA_FOR_CASCADE = 1.5


class Pace:
    def __init__(self, started: float, most_seconds: float | None) -> None:
        self._started, self._most_seconds = started, most_seconds or math.inf
        self._meter: Meter | None = None
        self._work = 1.0

    def follow(self, job: Job, meter: Meter) -> int:
        """Returns the reads to expect."""
        reads = max(min(job.expected_reads, job.config.caps.reads or job.expected_reads), 1)
        rows = len(job.splits.fit) + len(job.splits.holdout or ())
        in_full = job.workload.features * rows * bool(job.models.reader.record.checked_by)
        self._work, self._meter = reads + _EXTRA_FOR_CASCADE * min(in_full, reads), meter
        return reads

    def share_done(self) -> float:
        meter = self._meter
        done = meter.cost.reads + _EXTRA_FOR_CASCADE * meter.cascade_reads if meter else 0
        return max(done / self._work, (time.monotonic() - self._started) / self._most_seconds)
