import pytest

from schemas.settings import ModelSettings
from tests.support.service import Service
from workers.video.sources.demo import DEMO_DEFINITIONS


@pytest.mark.models
@pytest.mark.timeout(600)
def test_the_demo_camera_alerts(tmp_path):
    """Review is off, because test_llama_server.py covers it with the real VLM."""
    # The session's cache has text embeddings from other tests.
    service = Service(tmp_path, "--demo", "--review", "off", real_models=True, cache_dir=ModelSettings().cache_dir)
    with service, service.subscribe_alerts(after="0-0") as alerts:
        incident = alerts.wait_for_event("incident.opened", timeout_s=400)["incident"]
        assert [incident["label"]] == DEMO_DEFINITIONS.abnormal
        assert service.api.get(f"/incidents/{incident['id']}/snapshot").content.startswith(b"\xff\xd8")
