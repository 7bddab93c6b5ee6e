"""What answers do to a result's rates and effects, and what two reviewers' answers show."""

import os

import numpy as np
import pytest
from scripted import TASK, Script, answer, says, text_and_question
from tickets import sentences

import featopt
from featopt.errors import InputError

RUNS = int(os.environ.get("FEATOPT_SIMULATION_RUNS", 6))
EFFECT, WITH_IT = 0.5, 0.15 + 0.5 + 0.2 * 0.3


def erring(seed):
    """A result whose reader misses 35% of the late texts, and takes 8% of the others for late."""
    random = np.random.default_rng(seed)
    late, card = random.random((2, 1600)) < 0.3
    labels = np.where(random.random(1600) < 0.15 + EFFECT * late + 0.2 * card, "urgent", "calm")
    texts = sentences(random, late=late, card=card)
    is_found = random.random(1600) < np.where(late, 0.65, 0.08)
    odds = np.where(is_found, 5, -6) + late + random.normal(size=1600)
    scores = dict(zip(texts, 1 / (1 + np.exp(-odds)), strict=True))

    def answerer(request):
        text, question = text_and_question(request)
        if "late" not in question:
            return Script().answerer(request)
        yes = scores[text.splitlines()[-1]]
        return answer({"Yes": yes, "No": 1 - yes})

    own = [
        says("late"),
        featopt.Feature(
            name="card",
            description="Has card.",
            code="def measure(text):\n    return 'card' in text",
        ),
    ]
    lm = Script(answerer=answerer).lm()
    return featopt.optimize(
        texts,
        labels,
        task=TASK,
        lm=lm,
        features=own,
        n_features=2,
        effort="quick",
        language="en",
        seed=seed,
    )


def filled(sheet):
    return sheet.assign(answer=sheet.text.str.contains("late"))


@pytest.fixture(autouse=True)
def no_baselines(monkeypatch):
    """They would take most of the time, and nothing here is about them."""
    monkeypatch.setattr("featopt.pipeline.runner.baseline_outputs", lambda *_: {})


def test_corrected_intervals_cover_the_truth_where_the_readers_do_not():
    """FEATOPT_SIMULATION_RUNS=200 runs it in full, and `-rP` shows its table."""
    truths, covered, widths = {"effect": EFFECT, "with_it": WITH_IT, "share": 0.3}, [], []
    for result in map(erring, range(RUNS)):
        checked = [result.review(filled(result.review(size=size))) for size in (40, 160)]
        rows = [each.tables()["reasons"].loc["says_late"] for each in (result, *checked)]
        assert all(row.label == "urgent" for row in rows)
        covered.append(
            [[x[f"{y}_low"] <= z <= x[f"{y}_high"] for y, z in truths.items()] for x in rows]
        )
        widths.append([row.effect_high - row.effect_low for row in rows])
    print(f"With 0, 40 and 160 answers, {[*truths]}:\n{np.mean(covered, 0)}\n{np.mean(widths, 0)}")
    as_read, *corrected = np.mean(covered, axis=0)
    assert as_read[0] < (0.3 if RUNS > 100 else 0.5)
    assert np.min(corrected) >= (0.9 if RUNS > 100 else 0.8)
    assert np.mean(widths, axis=0)[2] < 0.5
    assert "corrected by 160 answers" in repr(checked[1])


def test_two_reviewers_give_their_agreement_and_the_methods_say_so():
    result = erring(0)
    first = filled(result.review())
    second = first.assign(answer=first.answer ^ (first.index < 4))[::-1]
    both = result.review([first, second])
    luck = first.answer.mean() * second.answer.mean()
    luck += (1 - first.answer.mean()) * (1 - second.answer.mean())
    assert both.reviews.agreement.item() == 0.9
    assert both.reviews.kappa.item() == pytest.approx((0.9 - luck) / (1 - luck))
    alone = [result.review(each).reviews.prevalence.item() for each in (first, second)]
    assert both.reviews.prevalence.item() == pytest.approx(np.mean(alone))
    for fact in ("Of the 1,600 rows", "by scripted", "agree on 90% of 40 texts", "Holm"):
        assert fact in both.methods()
    with pytest.raises(InputError, match="one or two reviewers"):
        result.review([first] * 3)
