"""What a reader is asked: a feature's narrower wordings, and the passages of a long text."""

import archive
import pytest
from scripted import TINY_ENTAILMENT_MODEL, Script, prompt_of, run

import featopt
from featopt.engines.helper_models import DEFAULT_ENCODER
from featopt.tables.codebook import as_codebook

DEPENDS = featopt.Feature(
    name="depends",
    description="Someone depends on the writer, such as family.",
    includes=["The writer has, or had, a dog.", "The writer has a baby."],
    excludes="The writer means a television family; a sitcom.",
)


def test_includes_count_and_excludes_do_not(monkeypatch):
    archive.install(monkeypatch)
    texts = ["family", "dog", "baby", "family sitcom", "sitcom dog", "nothing"]
    assert featopt.measure(texts, [DEPENDS]).values.depends.tolist() == [1, 1, 1, 0, 1, 0]
    bare = DEPENDS.model_copy(update={"includes": (), "excludes": ()})
    assert featopt.measure(texts, [bare]).values.depends.tolist() == [1, 0, 0, 1, 0, 0]


@pytest.mark.parametrize("method", ["pooled", "apo"])
def test_chat_models_and_people_see_them(method, tmp_path):
    result = run(script := Script(), method=method, features=[DEPENDS], n_features=1)
    for line in ("It counts if: The writer has a baby.", "It does not count if: The writer means"):
        assert any(line in prompt_of(each) for each in script.requests)
        assert line in result._repr_html_() and line in result.review().statement[0]
    result.codebook(path := tmp_path / "book.csv")
    assert as_codebook(path).features == [DEPENDS]


def test_only_a_yes_or_no_has_them():
    with pytest.raises(ValueError, match="only a bool"):
        featopt.Feature(name="size", type="int", description="Size.", includes="It is big.")


@pytest.mark.parametrize("end", [".", ""])
def test_quick_finds_a_cause_at_the_end_of_a_long_text(monkeypatch, recwarn, end):
    monkeypatch.setenv("FEATOPT_EMBEDDER", DEFAULT_ENCODER)
    raining = featopt.Feature(name="raining", description="It is raining.")
    options = {"reader": TINY_ENTAILMENT_MODEL, "features": [raining], "n_features": 1}
    result = run(method="pooled", holdout=None, **options)
    filler = "".join(
        f"We had {n} cups of tea and talked about the budget{end} " for n in range(200)
    )
    texts = [f"{filler}\n\nOutside, heavy rain is falling.", filler]
    assert result.transform(texts).raining.tolist() == [1, 0]
    assert featopt.measure(
        texts, result.codebook(), reader=TINY_ENTAILMENT_MODEL
    ).values.raining.tolist() == [1, 0]
    assert not [each for each in recwarn if "too long" in str(each.message)]


def test_wordings_of_two_fields_are_read_on_the_whole_row(monkeypatch):
    archive.install(monkeypatch)
    rows = [{"question": "late", "answer": "no"}, {"question": "refund", "answer": "no"}]
    own, both = (
        featopt.Feature(
            name=field, description="The answer says refund.", includes=f"The {field} says late."
        )
        for field in ("answer", "question")
    )
    values = featopt.measure(rows, [own, both]).values
    assert (values.answer.tolist(), values.question[0]) == ([0, 0], 1)
