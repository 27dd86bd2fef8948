import weakref

import numpy as np
import pytest

from schemas.errors import InputError
from schemas.settings import ModelSettings
from tests.support.fakes import ColourEncoder
from tests.support.waiting import wait_until
from workers.inference import sentence_encoder
from workers.inference.sentence_encoder import LazySentenceEncoder


def test_model_loads_only_for_a_new_text_and_unloads_when_idle(tmp_path, monkeypatch):
    loaded = []

    def load_model(directory):
        loaded.append(weakref.ref(model := ColourEncoder()))
        return model

    monkeypatch.setitem(vars(sentence_encoder), "TransformersSentenceEncoder", load_model)
    monkeypatch.setattr(sentence_encoder, "IDLE_TIMEOUT_S", 0.01)
    settings = ModelSettings(sentence_encoder=str(tmp_path), cache_dir=tmp_path / "cache")
    encoder = LazySentenceEncoder(settings)
    expected = encoder.embed_sentences(["Sturz"])
    wait_until(lambda: loaded[0]() is None)
    np.testing.assert_array_equal(LazySentenceEncoder(settings).embed_sentences(["Sturz"]), expected)
    assert len(loaded) == 1


def test_unavailable_model_is_an_error(tmp_path):
    encoder = LazySentenceEncoder(ModelSettings(sentence_encoder=str(tmp_path / "absent"), cache_dir=tmp_path))
    with pytest.raises(InputError, match=r"absent.* could not be downloaded"):
        encoder.embed_sentences(["Sturz"])
