"""Data written by released versions opens without loss. stored_data.py creates the archives."""

import json
import tarfile
from pathlib import Path
from urllib.parse import quote

import pytest
import safetensors.numpy
from numpy.testing import assert_equal

from schemas.graph_resolution import add_graph_origins
from schemas.profiles import ORIGINS, Manifest, Profile
from schemas.storage import FORMAT_VERSION
from tests.e2e.stored_data import ALARM_LABEL, ARCHIVE_DIRECTORY, PASSWORD, fetch_replies
from tests.support.service import GREY, Service
from tests.support.videos import write_video
from workers.detection.calibration.baseline import Calibration

MAX_RETENTION = {f"{kind}_days": 36_500 for kind in ("incident", "evidence", "upload", "score", "embedding")}


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def directory(request, tmp_path):
    with tarfile.open(ARCHIVE_DIRECTORY / f"format-{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def calibration_file(directory):
    [path] = (directory / "data" / "media" / "calibration").iterdir()
    return path.read_bytes()


def remove_added_fields(actual, expected):
    """Return `actual` without the fields that `expected` lacks, which later versions may have added."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return {key: remove_added_fields(actual[key], value) for key, value in expected.items() if key in actual}
    if isinstance(expected, list) and isinstance(actual, list) and len(actual) == len(expected):
        return [remove_added_fields(*pair) for pair in zip(actual, expected, strict=True)]
    return actual


def test_stored_calibration_round_trips(calibration_file):
    """An unreadable calibration is discarded with only a warning, so the API's replies would not show the loss."""
    stored = safetensors.numpy.load(calibration_file)
    assert set(stored) == {"manifest", "night/views", "night/speeds", "night/nights"}
    assert_equal(safetensors.numpy.load(Calibration("colour", calibration_file).to_bytes()), stored)


def test_no_clear_text_secret_stays_in_the_data_directory(directory):
    (directory / "data" / "redis" / "temp-rewriteaof-1.aof").write_text(quote(PASSWORD))
    with Service(directory, **MAX_RETENTION) as service:
        assert service.store.channels.list_all()[0].url.endswith("/hook")
        secrets = [quote(PASSWORD), service.store.channels.list_all()[0].secret]
    for path in filter(Path.is_file, service.data_dir.rglob("*")):
        assert not any(secret.encode() in path.read_bytes() for secret in secrets), path


def test_stored_data_directory_and_profile_open_intact(directory, calibration_file):
    expected = json.loads((directory / "replies.json").read_text())
    upload_id, camera_id = (stream["id"] for stream in expected["/streams"]["streams"])
    with Service(directory, **MAX_RETENTION) as service:
        assert remove_added_fields(fetch_replies(service, expected), expected) == expected
        assert quote(PASSWORD) in service.store.streams.get_source_url(camera_id)
        assert service.store.history.read_calibration(camera_id) == calibration_file
        assert len(service.store.events.read()) > len(expected["/incidents"]["incidents"])

        origins = Profile.from_file(directory / "profile").get_arrays(ORIGINS)
        edited_graph = service.store.graphs.get(ALARM_LABEL)
        recomputed = add_graph_origins(Profile(Manifest(encoder="colour")), [edited_graph])
        assert origins and origins.keys() == recomputed.get_arrays(ORIGINS).keys()

        trial = {"abnormal": ["something yellow"], "normal": [GREY], "streams": [upload_id]}
        assert len(service.api.post("/definitions/try", json=trial).raise_for_status().json()["incidents"]) == 3

        # The archived profile has no normal footage. A profile stores it in the same arrays as a calibration.
        arrays = Profile.from_bytes(calibration_file).get_arrays("night")
        for names, is_valid in [(("views", "speeds", "nights"), True), (("views", "speeds"), False)]:
            profile = Profile(Manifest(encoder="colour"), {f"memory/{name}": arrays[name] for name in names})
            assert service.api.put("/profile", content=profile.to_bytes()).is_success == is_valid

        service.api.delete("/profile").raise_for_status()
        assert not service.get(f"/graphs/{ALARM_LABEL}")["refined"]
        service.api.put("/profile", content=(directory / "profile").read_bytes()).raise_for_status()
        assert service.get(f"/graphs/{ALARM_LABEL}")["refined"]
        scenes = [("grey", 12), ("yellow", 3), ("grey", 12), ("red", 3)]
        stream_id = service.upload_video(write_video(directory / "new.mp4", scenes))
        service.wait_for_state(stream_id, "done")
        assert [round(incident["start_s"]) for incident in service.get_incidents(stream_id)] == [27]
