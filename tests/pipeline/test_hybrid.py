"""Features beside a real encoder."""

import numpy as np
import pytest
from scripted import Script, make_rows, run
from scripted_agent import AgentScript

import featopt
from featopt import APO, AutoQual
from featopt.engines.helper_models import DEFAULT_ENCODER
from featopt.errors import InputError, ModelError
from featopt.fitted.hybrid import open_encoder

NEW = ["Message 7-1: broken red.", "Message 7-2: hello red."]


def blind_to_broken(encoder, rows=None, **options):
    return run(AgentScript(), rows, method=AutoQual(reflections=0, encoder=encoder), **options)


@pytest.mark.parametrize("encoder", ["frozen", "trained"])
def test_the_encoder_adds_what_the_features_miss_and_is_saved(encoder, tmp_path):
    result = blind_to_broken(encoder, run_dir=tmp_path)
    both = result.holdout.with_encoder
    assert both.score == 1
    assert both.gain == pytest.approx(1 - result.holdout.score)
    assert both.gain_interval[0] > 0
    assert "opaque part adds +0." in repr(result)
    assert result.predict(NEW).nunique() == 1
    assert result.predict(NEW, with_encoder=True).tolist() == ["urgent", "calm"]

    loaded = featopt.load(tmp_path, reader=AgentScript().lm())
    before, after = (each.predict_proba(NEW, with_encoder=True) for each in (result, loaded))
    assert np.allclose(before, after)
    assert (tmp_path / "encoder.safetensors").exists() == (encoder == "trained")
    is_changed = not np.allclose(
        loaded._state.hybrid._encoder(NEW), open_encoder(DEFAULT_ENCODER)(NEW)
    )
    assert is_changed == (encoder == "trained")


def test_a_score_keeps_its_scale_and_damaged_weights_are_named(tmp_path):
    texts, labels = make_rows()
    scores = [1000 + 100 * (label == "urgent") + row / 100 for row, label in enumerate(labels)]
    result = blind_to_broken("trained", (texts, scores), run_dir=tmp_path)
    assert result.predict(NEW, with_encoder=True).tolist() == pytest.approx([1100, 1000], abs=25)
    (tmp_path / "encoder.safetensors").write_text("not weights")
    with pytest.raises(ModelError, match="damaged"):
        featopt.load(tmp_path, reader=AgentScript().lm()).predict(NEW, with_encoder=True)


def test_a_missing_encoder_is_an_error_before_any_request(tmp_path):
    script = Script()
    with pytest.raises(ModelError, match="Cannot load"):
        run(script, method=APO(encoder="frozen", encoder_model=tmp_path))
    assert not script.requests
    with pytest.raises(InputError, match="no encoder"):
        run().predict(NEW, with_encoder=True)
