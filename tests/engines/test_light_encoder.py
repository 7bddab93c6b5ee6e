"""The embedder of an install without torch."""

import json

import numpy as np
import pytest

from featopt.data.languages import languages_of
from featopt.engines.embedded.checkpoint import _is_downloaded
from featopt.engines.embedded.encoders import SentenceEncoder
from featopt.engines.helper_models import DEFAULT_ENCODER, open_helpers
from featopt.engines.light_encoder import LightEncoder
from featopt.errors import ModelError

TEXTS = ["You charged my card twice.", "", "Größe 42 🙂 [SEP]", "Nobody has answered me. " * 90]


def test_a_plain_install_gets_the_default_embedder_and_the_same_vectors(monkeypatch):
    monkeypatch.setattr("featopt.engines.helper_models.has_local_extra", lambda: False)
    for variable in ("FEATOPT_EMBEDDER", "FEATOPT_LEAK_JUDGE"):
        monkeypatch.delenv(variable)
    helpers = open_helpers(None, None, notes := [], languages_of(TEXTS[:1], "Why?", None))
    assert isinstance(helpers.embedder, LightEncoder) and helpers.judge is None
    assert len(notes) == 1 and "judge needs featopt's `local` extra" in notes[0]
    with_torch = SentenceEncoder(DEFAULT_ENCODER, trainable=True)
    assert helpers.embedder.identity == with_torch.identity
    np.testing.assert_allclose(helpers.embedder(TEXTS), with_torch(TEXTS), atol=1e-3)
    assert helpers.embedder([]).shape == with_torch([]).shape


@pytest.mark.parametrize(("kind", "reason"), [("mpnet", "not a BERT"), ("bert", "No such file")])
def test_a_model_that_it_cannot_run_is_refused_with_the_reason(tmp_path, kind, reason):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": kind}))
    with pytest.raises(ModelError, match=f"`local` extra: .*{reason}"):
        LightEncoder(str(tmp_path))


@pytest.mark.parametrize(("more", "is_whole"), [([], False), (["tokenizer_config.json"], True)])
def test_the_files_that_it_downloads_are_too_few_for_torch(tmp_path, monkeypatch, more, is_whole):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    (snapshot := tmp_path / "models--some--model/snapshots/main").mkdir(parents=True)
    for file in ("config.json", "tokenizer.json", "model.safetensors", *more):
        (snapshot / file).touch()
    assert _is_downloaded("some/model") == is_whole
