import pytest

from schemas.errors import InputError
from schemas.settings import ModelSettings
from workers.inference.factory import load_video_encoder


def test_model_of_another_type_is_rejected_at_first_use(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "clip"}')
    encoder = load_video_encoder(ModelSettings(video_encoder=str(tmp_path)))
    with pytest.raises(InputError, match="is not an X-CLIP model"):
        encoder.embed_texts(["walking"])
