import threading

import pytest

from schemas.settings import ModelSettings
from tests.support.openai_server import FakeOpenAiHandler, FakeOpenAiServer, build_completion
from workers.inference.vlm.openai_vlm import OpenAiVlm


@pytest.fixture
def server():
    with FakeOpenAiServer(("127.0.0.1", 0), FakeOpenAiHandler) as server:
        server.models, server.requests = [{"id": "served"}, {"id": "adapter", "parent": "served"}], []
        server.model_list_requests = []
        server.handle_completion = lambda _: build_completion({"Yes": 0.6, "No": 0.3})
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def create_vlm(server):
    clients = []

    def create_client(url="http://127.0.0.1:{}", **settings):
        clients.append(OpenAiVlm(ModelSettings(vlm_url=url.format(server.server_port), **settings)))
        return clients[-1]

    yield create_client
    for vlm in clients:
        vlm.close()
