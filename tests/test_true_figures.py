"""What a result says of ordinary tables, against the truth. Code reads, so every value is right."""

import os

import numpy as np
import pandas as pd
import pytest
import simulation
from scripted import TASK, Script

import featopt
from featopt.errors import InputError
from featopt.evaluation.baselines import constant_outputs
from featopt.features.key_words import key_word_feature

RUNS = int(os.environ.get("FEATOPT_SIMULATION_RUNS", 0))
LATE = key_word_feature(["late"])


@pytest.fixture
def random():
    return np.random.default_rng(0)


def texts_with(has_it, random):
    words = random.choice(simulation.WORDS, (len(has_it), 9))
    return [" ".join([*own, "late" * bool(x)]) for own, x in zip(words, has_it, strict=True)]


def drawn(chances, random, count=None):
    return random.random(count or len(chances)) < chances


def fit(texts, labels, features=(LATE,), **options):
    own = {"features": features, "n_features": len(features)} if features else {}
    defaults = {"task": TASK, "lm": Script().lm(), "effort": "quick", "language": "en"}
    return featopt.optimize(texts, labels, **defaults | own | options)


def assert_shown(result, figure, truth, widest):
    row = result.tables()["features"].loc[LATE.name]
    assert row[f"{figure}_low"] <= truth <= row[f"{figure}_high"] < row[f"{figure}_low"] + widest


@pytest.fixture(autouse=True)
def only_the_constant_baseline(monkeypatch):
    """On so many rows the others would take most of the time, and nothing here is about them."""

    def baselines(problem, train, rows, *_):
        return {"majority": constant_outputs(problem.spec.class_shares, train, rows.holdout)}

    monkeypatch.setattr("featopt.pipeline.runner.baseline_outputs", baselines)


@pytest.mark.parametrize(
    "stock",
    [["all ok", "no", "fine thanks"], ["I have no more to say of this order at this time."]],
)
def test_stock_answers_count_in_shares_and_rates(stock, random):
    is_stock = drawn(0.55, random, 3000)
    has_it = drawn(0.6 * ~is_stock, random)
    labels = drawn(np.where(has_it, 0.7, 0.4 * ~is_stock), random)
    texts = np.where(is_stock, random.choice(stock, 3000), texts_with(has_it, random))
    result = fit(texts, labels)
    assert result.importance.coverage.item() == pytest.approx(has_it.mean(), abs=0.025)
    assert_shown(result, "without_feature", labels[~has_it].mean(), 0.12)
    assert result.predict_proba(texts)[True].mean() == pytest.approx(labels.mean(), abs=0.02)
    rows = result._state.rows
    assert set(rows.fit.texts) & set(rows.holdout.texts) == set(stock)


def test_copies_that_an_own_holdout_takes_from_training_still_count_in_a_share(random):
    has_it, labels = drawn(0.4, random, 2000), drawn(0.5, random, 2000)
    own = np.where(
        drawn(0.4, random, 2000),
        random.choice(np.flatnonzero(~has_it), 60)[random.integers(60, size=2000)],
        range(2000),
    )
    texts = np.array(texts_with(has_it, random))[own]
    result = fit(texts[:1500], labels[:1500], holdout=(texts[1500:], labels[1500:]))
    assert result._record.rows["train"] < 1000
    assert result.importance.coverage.item() == pytest.approx(has_it[own].mean(), abs=0.03)


def test_an_own_holdout_of_the_same_templates_is_scored_with_a_note(random):
    words = random.choice(simulation.WORDS[:5], (600, 2))
    texts = [f"Order {at}: {x} for {y} {'late' * (at % 2)}" for at, (x, y) in enumerate(words)]
    labels = np.arange(600) % 2
    result = fit(texts[:400], labels[:400], holdout=(texts[400:], labels[400:]))
    assert result.holdout.score == 1 and any("same templates" in x for x in result.notes)


def test_one_account_with_much_of_the_data_counts_in_the_rates_and_not_in_the_score(random):
    groups = np.where(drawn(0.4, random, 3000), 0, np.arange(3000) + 1)
    has_it = drawn(0.3, random, 3000)
    labels = drawn(np.where(groups == 0, 0.05, 0.3) + 0.45 * has_it, random)
    result = fit(texts_with(has_it, random), labels, groups=groups)
    assert_shown(result, "without_feature", labels[~has_it].mean(), 0.12)
    assert groups[result.tables()["predictions"].index].all() and result.holdout.beats_chance


def test_time_with_a_score_of_groups_can_be_split(random):
    has_it = drawn(0.4, random, 1000)
    columns = {"time": np.arange(1000), "groups": np.arange(1000) % 20}
    assert fit(texts_with(has_it, random), has_it, **columns).holdout.score == 1


def test_a_few_accounts_that_write_half_the_rows_count_for_half(random):
    groups = np.where(
        drawn(0.5, random, 4000), random.integers(20, size=4000), np.arange(4000) + 20
    )
    has_it = drawn(np.where(groups < 20, 0.1, 0.48), random)
    result = fit(texts_with(has_it, random), drawn(0.3 + 0.3 * has_it, random), groups=groups)
    assert result.importance.coverage.item() == pytest.approx(has_it.mean(), abs=0.035)
    rows = result._state.rows
    assert not set(groups[rows.fit.rows]) & set(groups[rows.holdout.rows])


@pytest.mark.parametrize("linked_by", ["texts", "groups", "both"])
def test_repeats_and_returning_customers_show_no_drift_and_waste_few_rows(linked_by, random):
    has_it = drawn(0.38, random, 2000)
    texts, groups = np.array(texts_with(has_it, random)), None
    if linked_by != "groups":
        repeated = np.where(drawn(0.4, random, 2000), random.integers(100, size=2000), range(2000))
        texts, has_it = texts[repeated], has_it[repeated]
    if linked_by != "texts":
        groups = random.integers(300, size=2000)
    result = fit(texts, drawn(0.2 + 0.5 * has_it, random), groups=groups, time=np.arange(2000))
    assert_shown(result, "coverage", has_it.mean(), 0.16)
    assert "over time" not in repr(result)
    counts, rows = result._record.rows, result._state.rows
    assert counts["train"] + counts["holdout"] > (1000 if linked_by == "both" else 1500)
    assert rows.fit.rows.max() < 1500 <= result.tables()["predictions"].index.min()
    assert not set(rows.fit.texts) & set(rows.holdout.texts)
    assert groups is None or not set(groups[rows.fit.rows]) & set(groups[rows.holdout.rows])


def test_accuracy_among_many_classes_is_that_of_the_data_and_no_better_than_the_majority(random):
    labels = np.where(drawn(0.7, random, 3000), 0, random.integers(1, 25, 3000))
    texts = texts_with(drawn(0.1 + 0.2 * (labels % 2), random), random)
    result = fit(texts, labels, kind="classification", scoring="accuracy")
    assert result.holdout.score == pytest.approx(np.mean(result.predict(texts) == labels), abs=0.02)
    assert result.holdout.baselines["majority"].score == pytest.approx(0.7, abs=0.02)
    assert result.holdout.score > 0.68 and not result.holdout.beats_chance


def test_many_tags_leave_a_share_as_it_is(random):
    has_it = drawn(0.16, random, 3000)
    tags = (random.random((3000, 60)) < np.where(has_it, 0.05, 0.002)[:, None]) * 1
    assert_shown(fit(texts_with(has_it, random), tags), "coverage", has_it.mean(), 0.07)


def test_a_class_of_half_a_percent_gets_enough_rows_and_digits(random):
    has_it = drawn(0.22, random, 40_000)
    labels = drawn(np.where(has_it, 0.014, 0.0024), random)
    result = fit(texts_with(has_it, random), labels)
    assert result.tables()["predictions"].actual.sum() >= labels.sum() // 4
    assert result.holdout.score == pytest.approx(0.5, abs=0.01) and not result.holdout.beats_chance
    assert_shown(result, "with_feature", labels[has_it].mean(), 0.012)
    assert_shown(result, "without_feature", labels[~has_it].mean(), 0.003)
    assert pd.Series(repr(result)).str.contains(r"True: 1\.\d% with it .*, 0\.\d\d% without").item()


def test_probabilities_of_a_rare_class_are_calibrated_and_the_threshold_serves_the_metric(random):
    has_it = drawn(0.04, random, 8000)
    labels, texts = drawn(np.where(has_it, 0.3, 0.008), random), texts_with(has_it, random)
    result, both = fit(texts, labels), ["It is late.", "Hello."]
    assert result.predict_proba(texts)[True].mean() == pytest.approx(labels.mean(), rel=0.15)
    assert result.predict_proba(both, balanced=True)[True][0] > 0.9
    assert result.predict(both).tolist() == [True, False]
    assert fit(texts, labels, scoring="accuracy").predict(both).tolist() == [False, False]
    chance = result.predict_proba(both)[True][0]
    explained = result.explain(both[0])
    assert chance < 0.5 and explained.attrs["prediction"]
    odds = explained.attrs["base"] + explained.contribution.sum()
    assert odds == pytest.approx(np.log(chance / (1 - chance)))


def test_a_true_cause_of_a_rare_class_never_has_an_interval_below_zero():
    for seed in range(10):
        places, fitted, _ = simulation.run_on("rare", seed)
        for place in (x for x in places if simulation.CAUSES[x] > 1):
            found = fitted["holdout"].associations[f"f{place}"]
            assert found.label == "1" and found.interval[1] > 0


def test_weak_causes_are_measured_by_rows_that_did_not_choose_them():
    gaps, whole = [], simulation.population_of("two")
    for seed in range(15):
        places, fitted, _ = simulation.run_on("two", seed)
        for place in (x for x in places if 0 < simulation.CAUSES[x] < 1):
            upper, lower = fitted["analysis"].rates[f"f{place}"]
            has_it = whole.values[:, place] > 0
            truth = whole.labels[has_it].mean() - whole.labels[~has_it].mean()
            gaps.append(upper.value - lower.value - truth)
    assert len(gaps) > 50 and abs(np.mean(gaps)) < 0.015


def test_a_search_with_no_holdout_shows_no_rates(random):
    has_it = drawn(0.3, random, 200)
    result = fit(texts_with(has_it, random), has_it, features=(), holdout=None)
    row = result.tables()["features"].iloc[0]
    assert (
        row.coverage == pytest.approx(has_it.mean())
        and np.isnan([row.with_feature, row.adjusted]).all()
    )


def confounded(random):
    price = random.integers(5, 2000, 1600) + 0.99
    has_it = drawn(price / 2001, random)
    return texts_with(has_it, random), drawn(price / 2001, random), price


@pytest.mark.parametrize("stray", ["unknown", "-", "$12", "1,299.99"])
def test_a_numeric_control_with_a_stray_cell_is_numeric(stray, random):
    texts, labels, price = confounded(random)
    result = fit(texts, labels, controls={"price": [stray, *map(str, price[1:])]})
    assert "The controls are price (a number)." in result.notes
    assert_shown(result, "adjusted", 0, 0.3)


def test_a_word_among_numbers_is_refused_by_its_row(random):
    texts, labels, price = confounded(random)
    with pytest.raises(InputError, match="control 'price', 'ask Sales' in row 7 is no number"):
        fit(texts, labels, controls={"price": [*price[:7], "ask Sales", *price[8:]]})


def test_two_hundred_categories_are_all_held_equal(random):
    shops = random.integers(200, size=3000)
    chances = np.where(shops % 2, 0.85, 0.15)
    texts, labels = texts_with(drawn(chances, random), random), drawn(chances, random)
    controls = pd.DataFrame({"shop": [f"{x:05}" for x in shops]})
    result = fit(texts, labels, controls=controls)
    assert_shown(result, "adjusted", 0, 0.45)
    assert result.holdout.associations[LATE.name].p_value > 0.05
    assert result.holdout.score > 0.7
    with pytest.raises(InputError, match="lacks the column 'shop'"):
        result.predict(texts, controls=controls.rename(columns={"shop": "market"}))


@pytest.mark.parametrize(
    ("form", "length"),
    [
        ("Ticket #{number}: {message}", 16),
        ("Dear team, {message} Regards, {name} (A-{number})", 16),
        ("Hello, this is {name} {surname}. {message}", 8),
        ("Ref {letters}: {message}", 6),
    ],
)
def test_messages_repeated_with_another_ticket_number_give_no_signal(form, length, random):
    messages = [" ".join(x) for x in random.choice(simulation.WORDS[:150], (80, length))]
    labels, own = drawn(0.5, random, 80), random.integers(80, size=960)
    names = np.char.title(random.choice(simulation.WORDS[150:200], (960, 2)))
    texts = [
        form.format(
            number=at,
            message=messages[own[at]],
            name=x,
            surname=y,
            letters=simulation.WORDS[200 + at],
        )
        for at, (x, y) in enumerate(names)
    ]
    result = fit(texts, labels[own], features=())
    rows = result._state.rows
    assert not set(own[rows.fit.rows]) & set(own[rows.holdout.rows])
    assert not result.holdout.beats_chance and len(result.features) <= 1
    assert all(each.p_value > 0.05 for each in result.holdout.associations.values())


def test_one_of_sixty_columns_can_be_confirmed_and_no_interval_contradicts_its_test(random):
    has_it = drawn(0.4, random, 400)
    features = [LATE, *(key_word_feature([x]) for x in simulation.WORDS[:59])]
    noise = random.choice(simulation.WORDS[:59], (400, 8))
    texts = [" ".join([x, *y]) for x, y in zip(texts_with(has_it, random), noise, strict=True)]
    table = fit(texts, has_it, features).tables()["features"]
    assert table.index[table.p_value <= 0.05].tolist() == [LATE.name]
    assert ((table.low > 0) | (table.high < 0)).equals(table.p_value <= 0.05)
    assert table.index[(table.adjusted_low > 0) | (table.adjusted_high < 0)].tolist() == [LATE.name]


def test_series_are_paired_by_their_index(random):
    has_it = drawn(0.4, random, 200)
    table = pd.DataFrame({"text": texts_with(has_it, random), "label": has_it, "w": 1 + has_it})
    other = table.sample(frac=1, random_state=0)
    with pytest.warns(UserWarning, match="paired by their index"):
        result = fit(table.text, other.label, sample_weight=other.w)
    assert result.holdout.score == 1
    assert result.importance.coverage.item() == pytest.approx(np.average(has_it, weights=table.w))
    with pytest.raises(InputError, match="different indexes"):
        fit(table.text[1:], other.label[1:])


def test_one_line_says_which_rows_did_what(random):
    has_it = drawn(0.4, random, 3000)
    result = fit(texts_with(has_it, random), has_it)
    line = (
        "Of your 3,000 rows, 512 fitted the model, 385 others gave the rates and the score, and 897"
    )
    assert line in " ".join(repr(result).split()) and line in result._repr_html_()


@pytest.mark.parametrize("kind", simulation.KINDS if RUNS else ["a few runs of some kinds"])
def test_figures_are_unbiased_and_their_intervals_cover_the_truth(kind):
    """FEATOPT_SIMULATION_RUNS=200 runs every kind, and `-rP` shows its table."""
    quick = ["two+few", "two+returning+time+copies+stock", "rare+heavy+weights+time"]
    found = simulation.summary_of([kind], RUNS) if RUNS else simulation.summary_of(quick, 8)
    simulation.population_of.cache_clear()
    print(found.round(3))
    assert (found.covered >= (0.91 if RUNS else 0.88)).all(), found
    assert (found.bias.abs() < 0.2).all(), found
