"""Cached results and samples are reused only with the models that produced them."""

import pytest

from schemas.definitions import Lists
from schemas.errors import InputError
from schemas.settings import DetectionSettings, ModelSettings
from service.batch.model_provider import ModelProvider
from service.batch.scan import scan_videos
from service.components import ComponentFactory
from tests.support.fakes import ColourEncoder, ScriptedVlm
from tests.support.streams import GREY, RED
from tests.support.videos import write_video


class CountingEncoder(ColourEncoder):
    image_count = 0

    def embed_images(self, images):
        self.image_count += len(images)
        return super().embed_images(images)


class FakeFactory(ComponentFactory):
    """The settings stay the same while the fingerprints change, as when `auto` resolves to another precision."""

    def __init__(self, encoder_fingerprint="int8", vlm_fingerprint="first"):
        self.encoder = CountingEncoder()
        self.encoder.fingerprint = encoder_fingerprint
        self.vlm = ScriptedVlm()
        self.vlm.fingerprint = vlm_fingerprint
        self.fingerprint_call_count = 0

    def load_encoder(self, settings):
        return self.encoder

    def load_vlm(self, settings):
        return self.vlm

    def compute_vlm_fingerprint(self, settings):
        self.fingerprint_call_count += 1
        if self.vlm.fingerprint is None:
            raise InputError("the download failed")
        return self.vlm.fingerprint


@pytest.fixture
def scan_video(tmp_path):
    video = write_video(tmp_path / "video.mp4", [("grey", 2), ("red", 2)], size=(64, 48))

    def run_scan(factory, review="auto", label=RED):
        models = ModelProvider(factory, ModelSettings(cache_dir=tmp_path / "cache"))
        lists = Lists(normal=[GREY, *([] if label == RED else [RED])], abnormal=[label])
        [scan] = scan_videos([video], models, lists, None, DetectionSettings(review=review))
        return scan

    return run_scan


def test_scan_at_another_precision_does_not_reuse_a_warm_cache(scan_video):
    cold, warm, other_precision = FakeFactory("int8"), FakeFactory("int8"), FakeFactory("fp32")
    for factory in (cold, warm, other_precision):
        scan_video(factory, "off")
    assert warm.encoder.image_count == 0
    assert other_precision.encoder.image_count == cold.encoder.image_count > 0


def test_reviewed_result_is_reused_only_with_the_same_vlm(scan_video, capsys):
    expected = scan_video(FakeFactory())
    assert expected.snapshots and scan_video(FakeFactory()) == expected
    assert "already scanned" in capsys.readouterr().err
    scan_video(FakeFactory(vlm_fingerprint="second"))
    assert "already scanned" not in capsys.readouterr().err


@pytest.mark.parametrize("review", ["off", "auto"])
def test_vlm_fingerprint_is_not_computed_unless_a_window_is_reviewed(scan_video, review):
    factory = FakeFactory()
    for _ in range(2):
        scan_video(factory, review, label="fire")
    assert factory.fingerprint_call_count == 0


def test_scan_continues_if_the_vlm_fingerprint_cannot_be_computed(scan_video, capsys):
    scan = scan_video(FakeFactory(vlm_fingerprint=None))
    assert [incident.status for incident in scan.result.incidents] == ["suspected"]
    assert "the download failed" in capsys.readouterr().err
