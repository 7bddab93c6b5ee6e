import threading

import pytest
from dspy import lm15
from scripted import Script, response, says

from featopt import FeatoptError
from featopt.readers.json_reader import JSONReader
from featopt.readers.value_source import ValueSource
from featopt.runtime.cost import Cost
from featopt.store.cache import FILE_NAME

RED, BLUE = says("red"), says("blue")


def read(script, texts=("red",), features=(RED,), model_id="model"):
    cost = Cost()
    source = ValueSource(JSONReader(script.lm(model_id)), cost)
    return source.table(texts, features), cost, source.problems(features)


def test_a_text_is_read_once_and_counted_per_feature():
    script = Script()
    table, cost, problems = read(script, ["red", "blue", "red"], [RED, BLUE])
    assert table.to_numpy().tolist() == [[1, 0], [0, 1], [1, 0]]
    assert (len(script.requests), cost.reads, problems) == (2, 4, [])


@pytest.mark.parametrize(
    ("changes", "requests"),
    [
        ({}, 0),
        ({"texts": ["red."]}, 1),
        ({"features": [RED.model_copy(update={"description": "It is red."})]}, 1),
        ({"features": [RED.model_copy(update={"extraction_prompt": "Red?"})]}, 1),
        ({"features": [RED.model_copy(update={"type": "int"})]}, 1),
        ({"features": [RED, BLUE]}, 1),
        ({"model_id": "another"}, 1),
    ],
)
def test_all_that_can_change_a_value_is_in_its_key(changes, requests):
    read(Script())
    script = Script()
    read(script, **changes)
    assert len(script.requests) == requests


def test_a_model_without_an_identity_shares_no_cache():
    read(Script(), model_id=None)
    table, *_ = read(Script(extractor=lambda _: {"answers": {"says_red": False}}), model_id=None)
    assert table.says_red[0] == 0


def test_a_failed_read_is_missing_counted_and_tried_again_by_a_later_run():
    table, cost, problems = read(Script(extractor=lambda _: response("{", "length")))
    assert table.isna().all(axis=None)
    assert cost.missing_reads == 1
    assert problems == [
        "1 of 1 values could not be read, and are missing. "
        "The reply did not reach its end (length)."
    ]
    assert read(Script())[0].says_red[0] == 1


def test_a_text_too_long_for_the_model_is_cut_with_a_warning_even_when_cached():
    def extractor(request):
        if len(request.messages[-1].text) > 1000:
            raise lm15.ContextLengthError("too long")
        return Script().extractor(request)

    for script in (Script(extractor=extractor), Script()):
        table, _, (problem,) = read(script, ["red " * 2000])
        assert table.says_red[0] == 1
        assert "too long" in problem


def test_texts_are_read_concurrently():
    together = threading.Barrier(4, timeout=20)

    def extractor(request):
        together.wait()
        return Script().extractor(request)

    assert read(Script(extractor=extractor), list("abcd"))[0].notna().all(axis=None)


def test_a_damaged_cache_says_what_to_do(cache_folder):
    cache_folder.mkdir()
    (cache_folder / FILE_NAME).write_text("not a database" * 100)
    with pytest.raises(FeatoptError, match="Delete it"):
        read(Script())
