"""Every schema that featopt sends, under both of vLLM's grammar engines."""

import json
import re

import dspy
import llguidance
import pytest
import xgrammar
from dspy.lm15 import Config, Message, Request
from scripted import ROLES, Script, WordModel, judged_by, make_rows, role_of, run, says
from scripted_agent import AgentScript

import featopt
from featopt import Feature, doctor
from featopt.engines.dialects import as_accepted
from featopt.modules.adapter import SchemaAdapter
from featopt.modules.pooled.translator import StatementTranslator

OF_EVERY_TYPE = [
    says("refund"),
    Feature(name="tone", type="literal", description="The tone.", values=["warm", 'so "cold"']),
    Feature(name="urgency", type="int", description="How urgent.", values=["low", "high"]),
    Feature(name="items", type="int", description="How many items it names."),
    Feature(name="price", type="float", description="The price that it names."),
]
VALUES = {"says_refund": True, "tone": 'so "cold"', "urgency": 2, "items": -3, "price": 0.5}


class Recording(AgentScript):
    def proposer(self, request):
        drafts = super().proposer(request)["features"]
        if "StatementDraft" in request.config.response_format["schema"]["$defs"]:
            drafts = [{key: each[key] for key in ("name", "description")} for each in drafts]
        return {"features": drafts}

    def complete(self, request):
        reply = super().complete(request)
        if form := request.config.response_format:
            text = reply.text if "properties" in form["schema"] else json.dumps(reply.text.strip())
            self.exchanges[json.dumps(form["schema"])] = role_of(request), text
        return reply


@pytest.fixture(scope="module")
def exchanges():
    """Each schema, with the role that was asked and a reply to it."""
    script = Recording(exchanges={})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEATOPT_CACHE_DIR", "none")
        run(script, method="apo")
        run(script, method="autoqual")
        result = run(
            script, method=featopt.Pooled(personas=1, code_tools=1, signs_per_label=2, trials=8)
        )
        result.refit(layout="joint")
        judged_by(patch, WordModel("judge"))
        patch.setattr("featopt.readers.choose.entailment_model", lambda *_: WordModel("reader"))
        run(script, method="pooled", reader="words", rows=make_rows(60))
    script.extractor = lambda _: {"answers": VALUES}
    script.describer = lambda _: {"codes": ["qx7"] * 2, "colour": "It is red.", "taste": "Sweet."}
    with dspy.context(lm=script.lm(), adapter=SchemaAdapter()):
        featopt.modules.Extractor(OF_EVERY_TYPE)(text="A refund.")
        StatementTranslator()(statement="The text has the word red.", language="German")
        dspy.Predict(doctor._EveryConstruct)(fruit="plum")
    return script.exchanges


def test_these_runs_ask_in_every_role_but_the_benchmarks_own(exchanges):
    roles = {*ROLES.values(), "joint_answerer"} - {"mipro", "predictor"}
    assert {role for role, _ in exchanges.values()} == roles


@pytest.mark.parametrize("is_compact", [False, True])  # as in a plain vLLM, and a managed one
def test_xgrammar_compiles_each_and_takes_its_reply(exchanges, is_compact):
    """It compiles some schemas into grammars that no valid reply fits."""
    vocabulary = [*(bytes([byte]) for byte in range(256)), b"</s>"]
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo(vocabulary, stop_token_ids=[256]))
    for schema, (role, reply) in exchanges.items():
        layout = {"any_whitespace": False, "separators": (",", ":")} if is_compact else {}
        if is_compact:
            reply = json.dumps(json.loads(reply), ensure_ascii=False, separators=(",", ":"))
        matcher = xgrammar.GrammarMatcher(compiler.compile_json_schema(schema, **layout))
        assert all(map(matcher.accept_token, [*reply.encode(), 256])), role


def test_no_string_has_both_a_pattern_and_a_length(exchanges):
    """vLLM refuses those under xgrammar."""
    parts = []
    for schema in exchanges:
        json.loads(schema, object_hook=lambda part: parts.append(part) or part)
    with_pattern = [part for part in parts if "pattern" in part]
    assert with_pattern
    assert not any({"minLength", "maxLength"} & part.keys() for part in with_pattern)


@pytest.mark.parametrize("length", [4, 5, 128, 129, 256, 257, 300, 301])
def test_a_long_repeat_that_is_split_takes_the_same_texts(length):
    form = {"type": "json_schema", "name": "x", "schema": {"pattern": r"^Is [^\]?]{5,300}\?$"}}
    request = Request(model="x", messages=(Message.user("."),), config=Config(response_format=form))
    sent = as_accepted(Script().lm(), request).config.response_format["schema"]["pattern"]
    assert max(map(int, re.findall(r"\d+", sent))) == 128
    assert bool(re.match(sent, f"Is {'x' * length}?")) == (5 <= length <= 300)


def test_llguidance_compiles_each_and_takes_its_reply(exchanges):
    vocabulary = llguidance.LLTokenizer("byte")
    for schema, (role, reply) in exchanges.items():
        grammar = llguidance.LLMatcher.grammar_from_json_schema(schema)
        matcher = llguidance.LLMatcher(vocabulary, grammar, log_level=0)
        assert matcher.consume_tokens(list(reply.encode())), (role, matcher.get_error())
        assert matcher.is_accepting(), role
