"""The time left, on a clock that the test moves."""

from types import SimpleNamespace as Stub

import pytest

from featopt.pipeline.pace import Pace
from featopt.runtime.budget import Budget, Meter
from featopt.runtime.cost import Cost, Workload
from featopt.runtime.progress import SEARCHING, Step


class Rows(list):
    @property
    def texts(self):
        return self


class Run:
    """Ten steps of search, and then 100 rows to read for each feature."""

    def __init__(self, requests=10, most_seconds=None, chars=100):
        self.now, self.meter = 1.0, Meter(Budget(), Cost())
        self.step = Step(SEARCHING, 10, started=self.now) if requests else None
        fit = Rows(["x" * chars] * (150 if requests else 100))
        job = Stub(
            settings=Stub(windows=1),
            workload=Workload(10**6, 4, requests, 1, 1),
            splits=Stub(fit=fit, select=range(50), holdout=None),
            models=Stub(reader=Stub(record=Stub(checked_by=[]))),
        )
        self.pace = Pace(0, most_seconds, lambda: self.now)
        self.pace.follow(job, self.meter)

    def read(self, count, seconds):
        self.now += seconds
        self.meter.cost.reads += count
        self.meter.note_reads(count, 0, seconds)

    def search(self, steps, features, seconds_each=10):
        self.meter.reserve_for(features)
        self.read(100 * steps, seconds_each * steps)
        self.step.advance(steps)

    @property
    def left(self):
        share = self.pace.share_done(self.step)
        return self.now * (1 - share) / share


def test_nothing_is_forecast_while_the_models_load():
    run = Run()
    run.now += 60
    assert run.pace.share_done(None) == run.pace.share_done(run.step) == 0


@pytest.mark.parametrize("seconds_each", [1, 50])
def test_it_follows_the_run_and_not_the_reads_that_were_planned(seconds_each):
    run = Run()
    run.search(5, 4, seconds_each)
    assert run.left == pytest.approx((5 + 4) * seconds_each, rel=0.15)


@pytest.mark.parametrize("features", [2, 9])
def test_a_longer_list_leaves_more_to_read(features):
    run = Run()
    run.search(10, features)
    assert run.left == pytest.approx(10 * features)


def test_steps_that_will_have_nothing_to_do_take_no_time():
    run = Run()
    run.search(4, 4)
    run.step.likely_end = 6
    assert run.left == pytest.approx((2 + 4) * 10, rel=0.15)


def test_final_reads_that_are_slower_correct_it():
    run = Run()
    run.search(10, 30)
    assert run.left == pytest.approx(300)
    run.step = None
    run.read(1500, 1500)
    assert run.left == pytest.approx(1500, rel=0.2)


def test_with_no_search_it_follows_the_reads():
    run = Run(requests=0)
    assert run.pace.share_done(None) == 0
    run.read(100, 20)
    assert run.left == pytest.approx(60)


def test_it_never_passes_a_cap_on_seconds():
    run = Run(most_seconds=31)
    run.search(1, 4)
    assert run.left == pytest.approx(20)


def test_with_a_shortlist_a_longer_list_takes_no_longer_to_read():
    def left(features, shortlist):
        run = Run()
        job, _ = run.pace._run
        job.workload = job.workload._replace(shortlist=shortlist)
        job.models.reader.record.checked_by = ["a larger model"]
        run.search(10, features)
        return run.left

    assert left(60, 8) == pytest.approx(left(8, None))
    assert left(4, 8) == pytest.approx(left(4, None))


def test_a_cascade_takes_longer_over_longer_texts_up_to_what_it_reads_of_one():
    def left(chars):
        run = Run(chars=chars)
        run.pace._run[0].models.reader.record.checked_by = ["a larger model"]
        run.search(10, 4)
        return run.left

    assert 2 < left(300) / left(75) < 4
    assert left(50_000) == pytest.approx(left(2000))


def test_a_pause_before_the_final_reads_does_not_slow_their_forecast():
    run = Run()
    run.search(10, 4)
    before, run.step = run.left, None
    run.now += 300
    assert run.left == pytest.approx(before)


def test_the_time_left_does_not_climb_while_a_wave_is_read():
    run = Run()
    run.search(10, 30)
    assert run.left == pytest.approx(300)
    run.step = None
    run.read(50, 5)
    assert run.left == pytest.approx(295)
    run.now += 25
    assert run.left == pytest.approx(295)
    run.read(250, 0)
    assert run.left == pytest.approx(270)
