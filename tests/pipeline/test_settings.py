"""Every setting and option either reaches a method's run, or is refused for that method."""

import sys
from dataclasses import fields

import pytest
from scripted import Script, make_rows, run
from scripted_agent import AgentScript

import featopt
from featopt.errors import InputError
from featopt.pipeline.config import METHODS, Config

# These look at every setting, to fill it in, to store it or to forecast, and act on none.
BOOKKEEPING = {"at_effort", "workload", "check_method", "_idle_settings", "_describe"}
# They act through another setting, or on some readers only. A note says when they are idle.
CONDITIONAL = {"score_weight", "windows", "encoder_model"}


@pytest.mark.parametrize("name", METHODS)
def test_a_run_acts_on_every_setting_and_option_that_is_not_refused(name, monkeypatch, tmp_path):
    method, used = METHODS[name], set()

    def spy(self, attribute):
        caller = sys._getframe(1)
        while caller.f_code.co_name in ("<dictcomp>", "<listcomp>", "<genexpr>"):
            caller = caller.f_back
        if caller.f_code.co_name not in BOOKKEEPING:
            used.add((type(self), attribute))
        return object.__getattribute__(self, attribute)

    for owner in (method, Config):
        monkeypatch.setattr(owner, "__getattribute__", spy)
    more = {"memory": tmp_path} if "memory" in method.model_fields else {}
    more |= (
        {"rate_features": True, "reflect": True} if "rate_features" in method.model_fields else {}
    )
    run(AgentScript() if name == "autoqual" else Script(), method=method(**more))
    settings = set(method.model_fields) - set(method.unused) - {"encoder_model"}
    assert {x for x in settings if (method, x) not in used} == set()
    assert {x.name for x in fields(Config) if (Config, x.name) not in used} <= {"overwrite"}


@pytest.mark.parametrize("setting", [{"score_weight": 0.5}, {"windows": 4}])
def test_autoqual_refuses_what_it_would_ignore(setting):
    with pytest.raises(InputError, match=f"autoqual takes no `{next(iter(setting))}`"):
        run(script := AgentScript(), method=featopt.AutoQual(**setting))
    assert not script.requests


def test_a_setting_that_this_call_leaves_idle_gets_a_note():
    method = featopt.APO(score_weight=0.5, interpretability=False, windows=4, encoder_model="x")
    notes = run(rows=make_rows(60), method=method).notes
    assert {x.split("`")[1] for x in notes if "has no effect" in x} == CONDITIONAL
