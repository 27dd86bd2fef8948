import json

import pytest
from typer.testing import CliRunner

from service.cli.main import app
from service.components import ComponentFactory
from tests.support.fakes import ColourDetector, ColourEncoder, ColourVideoEncoder, ScriptedVlm


class CountingEncoder(ColourEncoder):
    image_count = 0

    def embed_images(self, images):
        self.image_count += len(images)
        return super().embed_images(images)


class CommandRunner(ComponentFactory):
    """Runs the `watchword` command in this process, with scripted models."""

    def __init__(self):
        self.encoder = CountingEncoder()
        self.detector = ColourDetector()
        self.video_encoder = ColourVideoEncoder()
        self.vlm = ScriptedVlm()
        self.loaded_models = []

    def __call__(self, *arguments, status=0):
        result = CliRunner().invoke(app, [*map(str, arguments)], obj=self, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def run_json(self, *arguments, status=0):
        return [json.loads(line) for line in self(*arguments, "--json", status=status).stdout.splitlines()]

    def load_encoder(self, settings):
        self.loaded_models.append("encoder")
        return self.encoder

    def load_detector(self, settings):
        return self.detector

    def load_video_encoder(self, settings):
        return self.video_encoder

    def compute_vlm_fingerprint(self, settings):
        return "scripted"

    def load_vlm(self, settings):
        self.loaded_models.append("vlm")
        return self.vlm


@pytest.fixture
def watchword(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("WATCHWORD_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    return CommandRunner()
