"""A person checks a feature. Here the truth is a number in each text, which the reader blurs."""

import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.special import expit
from scripted import Script, answer, run, says, text_and_question
from typer.testing import CliRunner

import featopt
from featopt.cli import app
from featopt.errors import InputError
from featopt.evaluation.review import draw_sample, estimates, score_bands

TEXTS = [f"={row}: size {row % 100}" for row in range(400)]
BIG = featopt.Feature(name="big", description="The size is big.")


def size_in(text):
    return int(re.search(r"size (\d+)", text)[1])


def generous(request):
    """Calls a size big from 50, and people do from 80."""
    text, question = text_and_question(request)
    yes = expit((size_in(text) - 49.5) / 6.2) if "big" in question else 0.001
    return answer({"Yes": yes, "No": 1 - yes})


@pytest.fixture(scope="module")
def result():
    labels = ["late" if size_in(text) >= 80 else "prompt" for text in TEXTS]
    options = {"method": "pooled", "features": [BIG, says("red")], "n_features": 2}
    return run(Script(answerer=generous), (TEXTS, labels), **options)


def filled(result, **options):
    sheet = result.review(features="big", **options)
    return sheet.assign(answer=["yes" if size_in(x) >= 80 else "no" for x in sheet.text])


def test_the_sample_hides_the_reader_and_the_label_and_spares_the_holdout(result):
    sheet = result.review()
    assert list(sheet) == ["feature", "row", "statement", "text", "answer"]
    assert sheet.feature.value_counts().to_dict() == {"big": 40, "says_red": 40}
    assert sheet.text.tolist() == [TEXTS[row] for row in sheet.row]
    assert set(sheet.row) <= set(result.values.index)
    said = result.values.big[sheet.row[:40]].to_numpy()
    assert said.sum() == 16 and np.abs(np.diff(said)).sum() > 8


def test_answers_give_figures_whose_intervals_hold_the_truth(result):
    reviewed = result.review(filled(result))
    found = reviewed.reviews.loc["big"]
    assert result.importance.coverage.big == pytest.approx(0.5, abs=0.1)
    for name, truth in {"prevalence": 0.2, "precision": 0.4, "recall": 1}.items():
        assert found[f"{name}_low"] <= truth <= found[f"{name}_high"]
    assert found.prevalence_high < 0.4
    assert (result.reviews, reviewed.holdout) == (None, result.holdout)
    for shown in (repr(reviewed), reviewed._repr_html_()):
        assert "40 answers: prevalence" in shown
    assert reviewed.refit(drop="says_red").reviews.equals(reviewed.reviews)
    assert reviewed.refit(reword={"big": "It is big indeed."}).reviews is None


def test_moving_the_cut_refits_and_holds_for_new_texts(result):
    moved = result.review(sheet := filled(result, size=80), move_cuts=True)
    assert moved.transform(["size 70", "size 90"]).big.tolist() == [0, 1]
    assert moved.holdout.score > 0.9 > 0.75 > result.holdout.score
    assert not moved.holdout.is_untouched and moved.cost.reads == result.cost.reads
    assert "flatters precision" in " ".join(repr(moved).split())
    assert moved.review(sheet).reviews.equals(moved.reviews)
    assert moved.refit(drop="says_red").cuts.big == moved.cuts.big


@pytest.mark.parametrize("suffix", [".xlsx", ".csv", ".jsonl"])
def test_a_file_goes_out_and_comes_back(result, tmp_path, suffix):
    result.review(out=(path := tmp_path / f"sheet{suffix}"), features=[BIG])
    with pytest.raises(InputError, match="No row has an answer"):
        result.review(path)
    answers = filled(result).answer.replace({"yes": " Y", "no": "No."})
    if suffix == ".xlsx":
        sheet = (book := openpyxl.load_workbook(path)).active
        assert sheet["D2"].data_type == "s" and "E2" in sheet.data_validations.dataValidation[0]
        for line, word in enumerate(answers, start=2):
            sheet[f"E{line}"] = word
        book.save(path)
    elif suffix == ".csv":
        pd.read_csv(path).assign(answer=answers)[::-1].to_csv(path, sep=";", index=False)
    else:
        table = pd.read_json(path, lines=True).assign(answer=answers == " Y")
        table.to_json(path, orient="records", lines=True)
    assert np.allclose(result.review(path).reviews, result.review(filled(result)).reviews)
    with pytest.raises(InputError, match="may hold someone's answers"):
        result.review(out=path)


def test_a_faulty_sheet_is_refused_with_its_cause(result):
    sheet = filled(result)
    for faulty, message in [
        (sheet.assign(answer="maybe"), "row 0 is 'maybe'"),
        (sheet.assign(text=sheet.text[::-1].tolist()), "sorted without the others"),
        (sheet.assign(feature="small"), "'small' cannot be reviewed"),
        (sheet.assign(statement="It is huge."), "Hand out a new sheet"),
        (sheet.assign(row="x"), "as `row`"),
        (sheet.drop(columns="answer"), "no column named 'answer'"),
        (sheet[:4], "needs at least 10"),
        (pd.concat([sheet, sheet.assign(answer="no")]), "both yes and no"),
        ([1], "got int"),
    ]:
        with pytest.raises(InputError, match=message):
            result.review(faulty)


def test_the_command_hands_out_and_takes_back_with_no_model(result, tmp_path, monkeypatch):
    def command(line):
        return CliRunner().invoke(app, line.split(), catch_exceptions=False).output

    monkeypatch.chdir(tmp_path)
    result.save("run")
    command("review run --out sheet.csv --feature big")
    pd.read_csv("sheet.csv").assign(answer=filled(result).answer).to_csv("sheet.csv")
    assert "40 answers" in command("review run --answers sheet.csv --out new --move-cuts")
    assert featopt.load("new").cuts.big > 0.9
    assert featopt.load("run").reviews is None


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.9, 0.1)])
def test_intervals_for_prevalence_cover_it_though_classes_were_evened_out(shares):
    random, targets = np.random.default_rng(0), np.arange(400) % 2
    weights = np.array(shares)[targets]
    rates, covered, errors = np.array([0.1, 0.6]), [], []
    for _ in range(200):
        has = random.random(400) < rates[targets]
        scores = expit(random.normal(np.where(has, 1, -3), 2))
        asked = draw_sample(bands := score_bands(scores, scores > 0.5), 40, random)
        found = estimates(bands, scores > 0.5, weights, asked, has[asked])["prevalence"]
        covered.append(found.interval[0] <= rates @ shares <= found.interval[1])
        errors.append(found.value - rates @ shares)
    assert 0.9 <= np.mean(covered) < 1
    assert abs(np.mean(errors)) < 0.02


def test_where_only_the_matches_are_ticked_the_others_count_as_no(result):
    sheet = filled(result, size=120)
    ticked = sheet.assign(answer=sheet.answer.map({"yes": "x", "no": ""}))
    found = result.review(ticked).reviews
    assert found.equals(result.review(sheet).reviews) and found.precision.item() < 0.6
    for unclear, message in [
        (ticked.sort_values("answer", ascending=False), "could mean no, or that nobody read"),
        (
            ticked.assign(answer=ticked.answer.mask(sheet.text.map(size_in) < 9, "no")),
            "could mean no",
        ),
        (sheet.assign(answer=sheet.answer.replace("yes", "")), "could mean yes"),
        (sheet[sheet.answer == "yes"], "nearly all texts that the reader also took"),
    ]:
        with pytest.raises(InputError, match=message):
            result.review(unclear)
