"""Which candidates the pool lists, when it is offered them directly."""

import random

import numpy as np
import pytest
from scripted import Script, WordModel, answer, judged_by, make_rows, run, text_and_question

import featopt
from featopt.readers.probability import ProbabilityReader
from featopt.search.pooled.admission import Candidate
from featopt.search.pooled.pool import Pool
from featopt.search.pooled.rounds import PooledSearch


def has(word):
    statement = f"The text has the word {word}."
    return featopt.Feature(name=f"says_{word}", description=statement)


@pytest.fixture
def pool_after(monkeypatch):
    class Offered(BaseException):
        pass

    def offer(candidates, rows, script=None, **options):
        def search(self):
            self.pool.start(None)
            self.pool.offer(candidates)
            raise Offered(self.pool)

        monkeypatch.setattr(PooledSearch, "run", search)
        with pytest.raises(Offered) as offered:
            run(script, rows, method="pooled", **options)
        return offered.value.args[0]

    return offer


def test_of_two_features_that_follow_the_mood_only_the_common_one_is_broad(pool_after):
    def answerer(request):
        text, question = text_and_question(request)
        is_angry = "angry" in text
        if "late" in question:
            yes = 0.99 if "late" in text else 0.15 if is_angry else 0.001
        else:
            yes = 0.99 if is_angry else 0.001
        return answer({"Yes": yes, "No": 1 - yes})

    words = random.Random(0).choices(["angry late", "angry", "calm"], [1, 4, 5], k=400)
    texts = [f"Message {row}: {each}." for row, each in enumerate(words)]
    labels = ["calm" if each == "calm" else "urgent" for each in words]
    offered = [Candidate(has("late")), Candidate(has("angry"))]
    pool = pool_after(offered, (texts, labels), Script(answerer=answerer))
    assert has("late") in pool.chosen
    assert pool.broad == {has("angry")}


@pytest.mark.parametrize(("weight", "is_listed"), [(1, True), (3.3, True), (12, False)])
def test_what_the_judge_takes_for_the_label_stays_if_most_of_its_texts_lack_it(
    pool_after, monkeypatch, weight, is_listed
):
    judge = WordModel("judge")
    judge.entails = lambda premises, _: np.where([x.endswith("urgent.") for x in premises], 5, -9)
    judged_by(monkeypatch, judge)
    words = random.Random(0).choices(["late", "urgent", "calm"], [weight, 4, 5], k=400)
    texts = [f"Message {row}: {each}." for row, each in enumerate(words)]
    labels = ["calm" if each == "calm" else "urgent" for each in words]
    pool = pool_after([Candidate(has("late"))], (texts, labels))
    assert "restates" in pool.gate.fault(has("late"))
    assert pool.chosen == [has("late")] * is_listed


@pytest.mark.parametrize(
    ("follows", "agreement", "weight", "is_listed"),
    [(-3.5, 0.8, 1, True), (-3.5, 0.9, 1, False), (-3.5, 0.8, 12, False), (5, 0.8, 1, False)],
)
def test_a_cause_may_imply_the_label_and_share_much_of_its_mood(
    pool_after, monkeypatch, follows, agreement, weight, is_listed
):
    def entails(premises, _):
        odds = (5 if "late" in x else follows if x.endswith("urgent.") else -9 for x in premises)
        return np.fromiter(odds, float)

    judge = WordModel("judge")
    judge.entails = entails
    judged_by(monkeypatch, judge)
    monkeypatch.setattr(Pool, "_agreement", lambda *_: agreement)
    words = random.Random(0).choices(["late", "urgent", "calm"], [weight, 4, 5], k=400)
    texts = [f"Message {row}: {each}." for row, each in enumerate(words)]
    labels = ["calm" if each == "calm" else "urgent" for each in words]
    pool = pool_after([Candidate(has("late"))], (texts, labels))
    assert "restates" in pool.gate.fault(has("late"))
    assert pool.chosen == [has("late")] * is_listed


@pytest.mark.parametrize("from_texts", ["refund", "money"])
def test_of_two_wordings_the_one_taken_from_the_texts_is_listed(pool_after, from_texts):
    texts, labels = make_rows(200)
    texts = [text.replace("refund", "refund money") for text in texts]
    shown = [text for text in texts if "refund" in text][:4]
    offered = [Candidate(has(x), shown if x == from_texts else ()) for x in ("refund", "money")]
    assert pool_after(offered, (texts, labels)).chosen == [has(from_texts)]


@pytest.mark.parametrize(("control", "is_listed"), [("was_late", False), ("market", True)])
def test_a_stronger_wording_of_a_control_is_known_by_its_name(pool_after, control, is_listed):
    chance = random.Random(0)
    words = chance.choices(["late", "slow", "fine"], [1, 4, 5], k=400)
    texts = [f"Message {row}: {each}." for row, each in enumerate(words)]
    hours = [{"late": 6, "slow": 4, "fine": 0}[each] + chance.gauss(0, 1) for each in words]
    controls = {control: [each != "fine" for each in words]}
    pool = pool_after([Candidate(has("late"))], (texts, hours), controls=controls)
    assert pool.chosen == [has("late")] * is_listed


@pytest.mark.parametrize(("other", "is_listed"), [("wrong rate", True), ("wrong sum", False)])
def test_a_name_of_one_of_many_classes_stays_if_it_is_common_in_another(
    pool_after, other, is_listed
):
    labels = ["rate", other, *(f"topic {x}" for x in "abcdefgh")] * 20
    texts = [f"Message {row}: {each}." for row, each in enumerate(labels)]
    rate = featopt.Feature(name="rate", description="The text is about a rate.")
    assert pool_after([Candidate(rate)], (texts, labels)).chosen == [rate] * is_listed


def test_the_candidates_of_a_trial_are_read_in_step(pool_after, monkeypatch):
    calls, read_each = [], ProbabilityReader.read_each

    def noted(reader, jobs):
        calls.append({each for _, features in jobs for each in features})
        return read_each(reader, jobs)

    monkeypatch.setattr(ProbabilityReader, "read_each", noted)
    offered = {has(x) for x in ("refund", "broken", "red")}
    pool_after([Candidate(each) for each in offered], make_rows(200))
    assert [each for each in calls if each & offered][:2] == [offered, offered]
