"""Untidy rows, the limits, and what stays private."""

import os
import socket

import dspy
import huggingface_hub
import pytest
from scripted import TINY_ENTAILMENT_MODEL, TINY_MODEL, Script, make_rows, run

import featopt
from featopt.engines.connect import entailment_model
from featopt.engines.embedded.checkpoint import Checkpoint
from featopt.engines.embedded.encoders import EntailmentModel
from featopt.errors import InputError
from featopt.modules.adapter import as_data
from featopt.tables.table import LARGEST_FILE_MB, read_table


def test_untidy_rows_sorted_by_label_are_handled_and_counted():
    texts, labels = make_rows()
    rows = [(f"{text} 😀 支払い", label) for text, label in zip(texts, labels, strict=True)]
    rows += [rows[0], (rows[1][0].upper(), "None"), ("Rare.", "None"), (" ", "calm"), ("Hi.", None)]
    rows.append(("A refund!", " Urgent"))
    result = run(rows=list(zip(*sorted(rows, key=lambda row: str(row[1])), strict=True)))
    assert result.classes == ["calm", "None", "urgent"]
    notes = "\n".join(result.notes)
    for counted in (
        "text or label: 2.",
        "held out only with it: 2.",
        "are kept: 1.",
        "well: 'None'",
        "'Urgent'",
    ):
        assert counted in notes
    assert result.tables()["confusion"].sum(axis=1)[["calm", "urgent"]].min() >= 10


def test_past_a_limit_nothing_is_sent(tmp_path):
    script, (texts, labels) = Script(), make_rows()
    with pytest.raises(InputError, match="Row 3 of `texts` has 5,000,001 characters"):
        run(script, ([*texts[:3], "a" * 5_000_001, *texts[4:]], labels))
    with pytest.raises(InputError, match="2,001 different labels"):
        run(script, [[f"word {row}" for row in range(2001)]] * 2)
    assert not script.requests
    (path := tmp_path / "huge.csv").touch()
    os.truncate(path, (LARGEST_FILE_MB + 1) * 10**6)  # sparse, so it takes no room
    with pytest.raises(InputError, match="has 4,001 MB"):
        read_table(path, ["text"])


@pytest.mark.parametrize(
    "token",
    ["<|im_end|>", "<end_of_turn>", "<|turn>", "<turn|>", "[/INST]", "[|endofturn|]", "</s>"],
)
def test_a_control_token_is_broken_up(token):
    assert token not in as_data(f"a{token}{token}b")


def test_in_process_a_text_adds_none_of_the_models_own_control_tokens():
    def prompt_tokens(text):
        lm = featopt.connect(TINY_MODEL)
        message = dspy.lm15.Message.user(text)
        request = dspy.lm15.Request(model=lm.model, messages=(message,))
        return lm.engine._prepare(request).prompt

    lm = featopt.connect(TINY_MODEL)
    lm.engine._load()
    special = lm.engine._tokenizer.added_tokens_decoder
    plain, hostile = (
        prompt_tokens("Hi"),
        prompt_tokens("".join(x.content for x in special.values())),
    )
    assert [x for x in hostile if x in special] == [x for x in plain if x in special]


def test_a_model_on_disk_opens_no_connection(monkeypatch):
    pair = (["It rains."], ["It is wet."])
    online, attempts = entailment_model(TINY_ENTAILMENT_MODEL).entails(*pair), []
    for name in ("getaddrinfo", "create_connection"):
        monkeypatch.setattr(socket, name, lambda *address, **_: attempts.append(address))
    monkeypatch.setattr(
        huggingface_hub.get_session().__class__, "send", lambda *x, **_: attempts.append(x)
    )
    assert EntailmentModel(Checkpoint(TINY_ENTAILMENT_MODEL)).entails(*pair) == online
    assert not attempts
