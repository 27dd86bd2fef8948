from types import SimpleNamespace

import pytest

from tests.support.rtsp import RtspServer
from tests.support.videos import write_video


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    directory = tmp_path_factory.mktemp("videos")
    scenes = {
        "grey": [("grey", 1)],
        "red": [("red", 1)],
        "ordinary": [("grey", 12)],
        "event": [("grey", 10), ("red", 4), ("grey", 10)],
        "events": [("grey", 25), ("red", 5)] * 3 + [("grey", 10)],
        "poison": [("grey", 2), ("blue", 2)],
    }
    return SimpleNamespace(
        **{name: write_video(directory / f"{name}.mp4", segments) for name, segments in scenes.items()}
    )


@pytest.fixture
def rtsp():
    with RtspServer() as server:
        yield server
