"""Which definitions get into the pool, by their words."""

import numpy as np
import pytest
from scripted import rating

from featopt import Feature
from featopt.features.naming import name_for
from featopt.modules.interpretability import Rating
from featopt.search.pooled.leak_gate import LeakGate
from featopt.search.wording import same_meaning, wording_fault

SURE, UNSURE, UNRELATED = 3.0, -3.5, -9.0
LINK = Feature(name="has_link", description="The text contains a link.")


def fault(
    feature=LINK, odds=UNRELATED, flagged=(), agreement=0, from_ham=UNRELATED, implies=UNRELATED
):
    def judge(premises, _):
        if feature.description in premises:
            return np.full(len(premises), implies)
        by_label = [from_ham if "ham" in premise else odds for premise in premises]
        return np.where(["spam" in premise for premise in premises], by_label, UNRELATED)

    def rate(features):
        return {x.name: Rating(**rating(leaks=flagged == "all" or x in flagged)) for x in features}

    gate = LeakGate("Is it spam?", [["spam"], ["ham"]], None if odds is None else judge, rate)
    gate.examine([feature])
    return gate.fault(feature, agreement)


@pytest.mark.parametrize(
    "feature",
    [
        Feature(name="junk", description="The text is SPAM."),
        Feature(name="late", description="It has a deadline.", extraction_prompt="Is it spam?"),
        Feature(name="kind", type="literal", values=["Spam", "ham"], description="Its kind."),
    ],
)
def test_a_definition_that_names_the_label_is_rejected_whatever_the_models_say(feature):
    assert "restates the label" in fault(feature)


def test_a_label_that_is_a_degree_may_be_used_of_something_else():
    gate = LeakGate("What is its priority?", [["high"], ["low"]], None, None)
    assert gate.fault(Feature(name="a", description="The text reports a high fever.")) is None
    assert gate.fault(Feature(name="b", description="The text has a high priority."))


def test_sharing_a_word_with_a_label_is_a_leak_only_with_the_labels_values():
    gate = LeakGate("Which team should get it?", [["billing"], ["shipping"]], None, None)
    cause = Feature(name="a", description="The text mentions a wrong billing address.")
    assert gate.fault(cause, agreement=0.6) is None
    assert "the label 'billing'" in gate.fault(cause, agreement=0.9)
    assert gate.fault(Feature(name="b", description="The text is about billing."))


def test_a_definition_that_follows_from_the_label_is_rejected():
    assert "follows from" in fault(odds=SURE)


def test_a_statement_that_every_label_implies_is_no_leak_but_such_a_scale_is():
    assert fault(odds=SURE, from_ham=SURE) is None
    scale = Feature(name="junk", type="float", description="How unwanted the message is.")
    assert fault(scale, odds=SURE, from_ham=SURE)


@pytest.mark.parametrize("labels", [[[], []], [["spam"], []], [[]] * 5])
def test_without_the_labels_words_what_follows_from_any_question_is_no_leak(labels):
    asks = Feature(name="asks", description="The text asks a question.")
    junk = Feature(name="junk", description="The text is junk mail.")

    def judge(premises, claims):
        cue = {asks.description: "?", junk.description: "spam"}
        pairs = zip(premises, claims, strict=True)
        return np.array([SURE if cue[claim] in x else UNRELATED for x, claim in pairs])

    gate = LeakGate("Is it spam?", labels, judge, None)
    gate.examine([asks, junk])
    assert gate.fault(asks) is None
    assert "follows from" in gate.fault(junk)


@pytest.mark.parametrize(("from_any", "leaks"), [(SURE, False), (UNSURE, True)])
def test_with_the_labels_words_it_must_surely_follow_from_another_question(from_any, leaks):
    def judge(premises, _):
        own = [SURE if x.endswith("spam.") else UNRELATED for x in premises]
        return np.where(["spam" in x for x in premises], own, from_any)

    gate = LeakGate("Is it spam?", [["spam"], ["ham"]], judge, None)
    gate.examine([LINK])
    assert bool(gate.fault(LINK)) == leaks


@pytest.mark.parametrize(
    ("n_labels", "implies", "leaks"),
    [(20, "topic 0.", True), (20, "topic 1.", False), (20, "none", False), (3, "none", True)],
)
def test_a_part_of_one_of_many_labels_is_no_leak(n_labels, implies, leaks):
    def judge(premises, claims):
        is_back = LINK.description in premises
        said, ending = (claims, implies) if is_back else (premises, "topic 0.")
        return np.array([SURE if x.endswith(ending) else UNRELATED for x in said])

    gate = LeakGate("What is it about?", [[f"topic {at}"] for at in range(n_labels)], judge, None)
    gate.examine([LINK])
    assert bool(gate.fault(LINK)) == leaks


def test_of_many_labels_only_those_like_the_definition_are_judged():
    asked = []

    def judge(premises, claims):
        asked.extend(x for x in premises if x.startswith("What is it about?"))
        pairs = zip(premises, claims, strict=True)
        return np.array([SURE if "web links" in x + y else UNRELATED for x, y in pairs])

    def embed(texts):
        return np.array([[1.0, 0] if "link" in text else [0, 1.0] for text in texts])

    labels = [[f"topic {at}"] for at in range(40)] + [["trouble with web links"]]
    gate = LeakGate("What is it about?", labels, judge, None, embed=embed)
    gate.examine([LINK])
    assert gate.fault(LINK)
    assert len(asked) == 8


@pytest.mark.parametrize("sign", [{"agreement": 0.99}, {"flagged": [LINK]}, {"implies": SURE}])
def test_a_second_sign_prompts_a_closer_review_and_never_rejects_alone(sign):
    assert fault(odds=UNSURE) is None
    assert fault(odds=UNSURE, **sign)
    assert fault(odds=UNRELATED, **sign) is None


@pytest.mark.parametrize(("forth", "back"), [(SURE, UNSURE), (SURE, UNRELATED), (UNSURE, SURE)])
def test_a_definition_is_the_label_in_disguise_if_it_means_the_same_as_a_restatement(forth, back):
    plain = "The text is unwanted."
    odds = {(plain, LINK.description): forth, (LINK.description, plain): back}

    def judge(premises, claims):
        return np.array([odds.get(pair, UNRELATED) for pair in zip(premises, claims, strict=True)])

    gate = LeakGate("Is it spam?", [["spam"], ["ham"]], judge, None, ["The text is fine.", plain])
    gate.examine([LINK])
    assert (plain in (gate.fault(LINK) or "")) == (back == UNSURE)


def test_without_a_judge_the_scorer_decides_unless_it_flags_everything():
    assert fault(odds=None, flagged=[LINK])
    assert fault(odds=None, flagged="all") is None
    assert fault(odds=None, agreement=0.99) is None


@pytest.mark.parametrize(
    ("description", "reason"),
    [
        ("The text shares the concept of money.", "filler"),
        ("The text mentions lamps, rugs, sofas, and beds.", "one property"),
        ("The text says that my new lamp came with no plug.", "copies a training text"),
        ("The text says that it is.", "says nothing"),
        ("The text says that the writer is referring to something.", "says nothing"),
        ("The text is about a situation.", "says nothing"),
        ("The writer is discussing some topics.", "says nothing"),
        ("The text is about an action.", "says nothing"),
        ("The text is about a human action.", "says nothing"),
        ("The text mentions a specific type of behavior.", "says nothing"),
        ("The text is about a result.", "says nothing"),
    ],
)
def test_a_definition_unfit_to_show_is_turned_away(description, reason):
    shown = ["Hello! My new lamp came with no plug, sadly."]
    assert reason in wording_fault(description, shown)


@pytest.mark.parametrize(
    "fields",
    [
        {"description": "The text says that a part is missing."},
        {"description": "The text is about a financial situation."},
        {"description": "The text is about legal action."},
        {"description": "The text is about acting."},
        {"description": "The text mentions a human."},
        {"description": "The text mentions vitamin A."},
        {"description": "The writer asks what it comes with."},
        {"description": "The topic of the text.", "type": "literal", "values": ["lamps", "rugs"]},
    ],
)
def test_a_definition_that_says_something_passes(fields):
    feature, shown = Feature(name="a", **fields), ["My new lamp came with no plug."]
    assert wording_fault(feature.description, shown, feature.type) is None


def test_paraphrases_merge_and_opposites_do_not():
    assert same_meaning("The text mentions a raised price.", "The text says prices are raised.")
    assert not same_meaning("The text says prices go up.", "The text says prices go down.")
    assert not same_meaning("The text says it works.", "The text says it does not work.")
    assert not same_meaning("The text says sales are above plan.", "Sales are below plan.")


def test_a_name_comes_from_the_definition():
    assert name_for("The text says that a stock is downgraded.") == "stock_downgraded"
    assert name_for("The text mentions 退款.") == "feature"
