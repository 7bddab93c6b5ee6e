import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import featopt_command
from scripted import Script
from tickets import sentences

import featopt
from featopt.errors import InputError

LATE = "The text mentions the word late."


def month(seed, count, late):
    random = np.random.default_rng(seed)
    return sentences(random, late=random.random(count) < late, card=random.random(count) < 0.3)


def compare(a, b, **options):
    return featopt.compare(a, b, lm=Script().lm(), effort="quick", **options)


def test_a_topic_that_rose_is_named_with_both_shares_whatever_the_sizes():
    found = compare(month(0, 2500, 0.03), month(1, 300, 0.2), names=("May", "June"))
    stored = (Path(__file__).parents[1] / "fixtures/comparison-v1.pickle").read_bytes()
    for each in (found, pickle.loads(pickle.dumps(found)), pickle.loads(stored)):
        (row,) = each.differences.itertuples()
        assert row.statement == LATE
        assert (
            row.share_a_low < 0.03 < row.share_a_high and row.share_b_low < 0.2 < row.share_b_high
        )
        assert 0 < row.difference_low < 0.17 < row.difference_high
    assert repr(found).startswith(f"Commoner in June:\n  {LATE}")
    assert "May has 2,500, and June has 300" in repr(found)


def test_two_samples_of_one_source_give_an_empty_list():
    found = compare(month(2, 200, 0.1), month(3, 200, 0.1))
    assert found.differences.empty and repr(found).startswith("No difference between a and b")


def test_wrong_input_is_refused_by_its_cause():
    with pytest.raises(InputError, match="at least 30 texts, and b has 2"):
        compare(month(0, 50, 0), ["One.", "", "Two."])
    with pytest.raises(InputError, match="`scoring` is no option here"):
        compare([], [], scoring="accuracy")


def test_the_command_compares_two_files(tmp_path, server):
    server.as_vllm()
    pd.DataFrame({"Body": month(0, 150, 0.4)}).to_csv(tmp_path / "may.csv", sep=";")
    pd.DataFrame({"body": month(1, 150, 0.02)}).to_parquet(tmp_path / "june.parquet")
    files, out = (tmp_path / "may.csv", tmp_path / "june.parquet"), tmp_path / "out.csv"
    printed = featopt_command(
        "compare", *files, "--text", "body", "--lm", server.url, "--effort", "quick", "--out", out
    )
    assert printed.startswith(f"Commoner in may.csv:\n  {LATE}")
    assert pd.read_csv(out).difference.item() < -0.25
