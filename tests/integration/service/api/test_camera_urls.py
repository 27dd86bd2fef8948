"""URL parsing and validation. No test opens a connection."""

from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schemas.camera_urls import parse_camera_url, validate_camera_url
from schemas.errors import InputError


@pytest.mark.parametrize(
    ("url", "source", "redacted"),
    [
        (" RTSP://Cam.Local:554/Live/1 \n", "rtsp://cam.local:554/Live/1", "rtsp://cam.local:554/…"),
        ("rtsps://[::1]:322", "rtsps://[::1]:322", "rtsps://[::1]:322"),
        ("rtsp://admin:p@s#s?+!@cam/a", "rtsp://admin:p%40s%23s%3F%2B%21@cam/a", "rtsp://cam/…"),
        ("rtsp://admin:p%40ss@cam/a", "rtsp://admin:p%40ss@cam/a", "rtsp://cam/…"),
        ("rtsp://cam/user=a&password=p@ss&ch=1", "rtsp://cam/user=a&password=p@ss&ch=1", "rtsp://cam/…"),
        ("rtsp://cam?pwd=secret", "rtsp://cam?pwd=secret", "rtsp://cam/…"),
        ("rtsp://cam/back door", "rtsp://cam/back%20door", "rtsp://cam/…"),
    ],
)
def test_urls_are_normalized_and_redacted(url, source, redacted):
    parsed = parse_camera_url(url)
    assert (parsed.source, parsed.redacted) == (source, redacted)
    assert parse_camera_url(source).source == source


@pytest.mark.parametrize(
    "url",
    [
        *("", "cam/hunter2", "http://cam/hunter2", "file:///hunter2", "exec:hunter2", "concat:rtsp://cam|hunter2"),
        *("rtsp://", "rtsp:///hunter2", "rtsp://cam:0/", "rtsp://cam:70000/", "rtsp://admin:hunter2"),
        *("rtsp://cam/a\r\nhunter2", "rtsp://cam\\hunter2/", "rtſp://cam/", "rtsp://cam/" + "hunter2" * 300),
        *("rtsp://admin:hunter2/x@cam/", "rtsp://admin:12/hunter2@cam/", "rtsp://admin:p@hunter2/x@cam/"),
        *("rtsp://admin:p@hunter2/x=y@cam/", "rtsp://cam/…"),
    ],
)
def test_an_invalid_url_is_rejected_without_being_quoted(url):
    with pytest.raises(InputError) as raised:
        validate_camera_url(url)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "host", ["169.254.7.7", "2851997447", "0xa9.0xfe.7.7", "[::ffff:169.254.7.7]", "[fe80::7]", "alias"]
)
def test_link_local_is_rejected_in_every_notation(host, dns_records):
    dns_records["alias"] = "169.254.7.7"
    with pytest.raises(InputError, match="link-local"):
        validate_camera_url(f"rtsp://{host}/stream")


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text(min_size=1), st.text(min_size=1))
def test_credentials_are_encoded_exactly_once(username, password):
    parsed = parse_camera_url("rtsp://cam/a", username, password)
    parts = urlsplit(parsed.source)
    assert (unquote(parts.username), unquote(parts.password), parts.hostname) == (username, password, "cam")
    assert parse_camera_url(parsed.source) == parsed
