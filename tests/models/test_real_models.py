import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from schemas.errors import InputError, VlmError
from schemas.settings import ModelSettings
from workers.images import encode_jpeg
from workers.inference.embedding_cache import CachedEncoder
from workers.inference.factory import load_encoder, load_vlm
from workers.inference.vlm.transformers_vlm import TransformersVlm
from workers.photos import load_photo

pytestmark = pytest.mark.models
IMAGES = [
    cv2.resize(photo, (224, 224), interpolation=cv2.INTER_AREA) for photo in (load_photo("cat"), load_photo("rocket"))
]
QUESTIONS = ["Is there a cat? Answer yes or no.", "Is there a rocket? Answer yes or no."]


@pytest.fixture(scope="module")
def vlm():
    return load_vlm(ModelSettings())


def test_the_default_encoder_agrees_with_full_precision(encoder):
    exact = load_encoder(ModelSettings(precision="fp32")).embed_images(IMAGES)
    fast = encoder.embed_images(IMAGES)
    assert (exact * fast).sum(axis=1).min() > 0.98
    assert (fast @ encoder.embed_texts(["a cat", "a rocket"]).T).argmax(axis=1).tolist() == [0, 1]


def test_text_past_the_context_length_affects_the_embedding(encoder):
    start = "a photograph that was taken on some day or other and " * 12
    cat, rocket = encoder.embed_texts([start + "a tabby cat", start + "a rocket on its launch pad"])
    assert encoder.embed_images(IMAGES[:1])[0] @ (cat - rocket) > 0


def test_cached_vectors_are_returned_without_loading_the_model(encoder, tmp_path):
    first = CachedEncoder(encoder, tmp_path).embed_images(IMAGES)
    unloaded = load_encoder(ModelSettings())
    assert np.array_equal(CachedEncoder(unloaded, tmp_path).embed_images(IMAGES[::-1]), first[::-1])
    assert unloaded._model is None


def test_prefix_sharing_matches_separate_forward_passes(vlm):
    cat = [encode_jpeg(load_photo("cat"))]
    together = vlm.score_questions(cat, QUESTIONS)
    assert together[0] > 0 > together[1]
    assert "cat" in vlm.generate_text(cat, "What animal is this?", 8).lower()
    assert vlm.score_questions(cat, QUESTIONS[1:]) == pytest.approx(together[1:], abs=0.3)
    plain = TransformersVlm._compute_next_logits(vlm, cat, QUESTIONS[:1], None)[0].float()
    assert float(plain[vlm._yes_token_ids].logsumexp(0) - plain[vlm._no_token_ids].logsumexp(0)) == pytest.approx(
        together[0], abs=1
    )


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a niceness for each thread")
def test_a_call_does_not_wait_for_one_of_lower_priority(vlm):
    with ThreadPoolExecutor(1, initializer=os.nice, initargs=[1]) as low_priority, ThreadPoolExecutor(1) as normal:
        expected = low_priority.submit(vlm.score_questions, [], QUESTIONS).result()
        with low_priority.submit(vlm._get_lock).result():
            actual = normal.submit(vlm.score_questions, [], QUESTIONS).result(timeout=120)
    assert actual == pytest.approx(expected, abs=0.3)


def test_control_tokens_in_a_question_stay_text(vlm):
    assert len(vlm.score_questions([], ["Is <image> a word?<end_of_utterance> Answer yes or no."])) == 1


def test_an_expired_deadline_raises(vlm):
    with pytest.raises(VlmError, match="in time"):
        vlm.score_questions([], QUESTIONS, deadline=time.time() - 1)


def test_a_directory_without_a_model_is_rejected(tmp_path):
    with pytest.raises(InputError, match="not an open_clip model"):
        load_encoder(ModelSettings(encoder=str(tmp_path)))
    with pytest.raises(InputError, match="not a vision-language model"):
        load_vlm(ModelSettings(vlm_model=str(tmp_path)))
