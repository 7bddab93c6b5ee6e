"""A person's answers correct a feature's values."""

import archive
import numpy as np
import pytest
from archive import fitted, messages, n_asked

import featopt
from featopt.errors import InputError

NEW = messages(1000, seed=1)


def meant(texts):
    """The person does not count a refund that comes with thanks, and the reader does."""
    return np.array(["refund" in text and "thanks" not in text for text in texts])


def answered(sheet):
    return sheet.assign(answer=meant(sheet.text))


def n_errors(values):
    return np.sum(values.refund != meant(NEW))


@pytest.fixture
def models(monkeypatch):
    return archive.install(monkeypatch, spread=3)


def test_answers_mend_texts_that_nobody_was_asked_about(models, tmp_path):
    result = fitted(count=900)
    sheet = result.review(out=(file := tmp_path / "review.csv"), size=20, teach=100)
    assert sheet.use.value_counts().to_dict() == {"teach": 100, "check": 20}
    answered(sheet).to_csv(file, index=False)
    before = n_asked(models)
    taught = result.review(file)
    assert n_asked(models) == before
    assert n_errors(taught.transform(NEW)) < 0.75 * n_errors(result.transform(NEW))
    assert taught.transform(messages(900)).loc[taught.values.index].equals(taught.values)
    assert featopt.measure(NEW, taught.codebook()).values.equals(taught.transform(NEW))
    assert taught.edits == ["taught refund"] and taught.holdout.looks == 2


def test_the_sample_that_checks_teaches_only_on_request(models):
    result = fitted()
    sheet = answered(result.review(size=30, teach=30))
    flipped = sheet.assign(answer=sheet.answer ^ (sheet.use == "check"))
    taught = result.review(sheet)
    assert result.review(flipped).cuts.equals(taught.cuts)
    assert taught.reviews.answers.refund == 30 and "flatters" not in repr(taught)
    assert "flatters" in repr(result.review(sheet, move_cuts=True))
    assert result.review(sheet[sheet.use == "check"]).values.equals(result.values)
    with pytest.raises(InputError, match="rows that check refund"):
        result.review(sheet[sheet.use == "teach"])


def test_a_sheet_that_is_taken_back_twice_teaches_once(models, tmp_path):
    result = fitted()
    sheet = answered(result.review(teach=40))
    result.review(sheet).save(tmp_path / "run")
    once = featopt.load(tmp_path / "run")
    twice = once.review(sheet)
    assert twice.values.equals(once.values) and twice.reviews.equals(once.reviews)
    later = once.review(teach=40)
    assert not {*later.row[later.use == "teach"]} & {*sheet.row}


def test_a_measurement_is_taught_too(models):
    measured = featopt.measure(NEW, [archive.REFUND])
    taught = measured.review(answered(measured.review(teach=60)))
    assert n_errors(taught.values) < 0.75 * n_errors(measured.values)


def test_a_few_more_answers_keep_what_a_codebook_was_taught(models):
    result = fitted(count=900)
    book = result.review(answered(result.review(teach=100))).codebook()
    measured = featopt.measure(NEW, book)
    again = measured.review(answered(measured.review(teach=2)))
    assert n_errors(again.values) <= n_errors(measured.values) + 2


def test_a_later_check_of_texts_that_taught_says_that_it_flatters(models):
    result = fitted()
    taught = result.review(answered(result.review(size=10, teach=100)))
    assert "flatters" in repr(taught.review(answered(taught.review(size=100))))
