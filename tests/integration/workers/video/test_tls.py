"""Certificate verification and redirects, against servers on loopback."""

import socketserver
import ssl
import subprocess
from contextlib import contextmanager, suppress
from threading import Thread

import pytest

from schemas.camera_urls import parse_camera_url
from tests.support.rtsp import RtspServer
from tests.support.videos import write_video
from workers.video.sources.camera_probe import probe_camera

NOT_FOUND = "404 Not Found"


def create_certificate(directory, subject="/CN=camera", *extra_arguments):
    directory.mkdir(exist_ok=True)
    key, certificate = directory / "key.pem", directory / "certificate.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    arguments = ["-subj", subject, "-keyout", key, "-out", certificate, *extra_arguments]
    subprocess.run([*request.split(), *arguments], check=True, capture_output=True)
    return key, certificate


@contextmanager
def serve_status(status, *certificates):
    """Yield (URL, received requests). Each connection uses the next certificate, and the last one repeats."""
    requests, remaining = [], list(certificates)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), self.wrap_connection() as connection:
                while request := connection.recv(4096):
                    requests.append(request)
                    connection.sendall(f"RTSP/1.0 {status}\r\nCSeq: 1\r\n\r\n".encode())

        def wrap_connection(self):
            if not remaining:
                return self.request
            key, certificate = remaining.pop(0) if remaining[1:] else remaining[0]
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, key)
            return context.wrap_socket(self.request, server_side=True)

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"{'rtsps' if certificates else 'rtsp'}://127.0.0.1:{server.server_address[1]}/cam", requests
        server.shutdown()


def get_pin_fragment(url):
    return probe_camera(url).reason.split()[-1]


def test_self_signed_certificate_is_accepted_with_the_suggested_fragment(tmp_path):
    with RtspServer("admin", "p#ss", tls=create_certificate(tmp_path)) as server:
        server.publish("cam", write_video(tmp_path / "red.ts", [("red", 1)]))
        url = f"rtsps://127.0.0.1:{server.tls_port}/cam"
        assert "no known authority" in probe_camera(url).reason
        for fragment in (get_pin_fragment(url), "#unverified"):
            assert probe_camera(parse_camera_url(url + fragment, "admin", "p#ss").source).ok


@pytest.mark.parametrize("genuine_handshake_count", [0, 1, 2])
def test_substituted_certificate_receives_no_request_at_any_handshake(tmp_path, genuine_handshake_count):
    camera, impostor = create_certificate(tmp_path / "a"), create_certificate(tmp_path / "b")
    with serve_status(NOT_FOUND, camera) as (url, _):
        fragment = get_pin_fragment(url)
    with serve_status(NOT_FOUND, *[camera] * genuine_handshake_count, impostor) as (url, requests):
        assert not probe_camera(url + fragment).ok
    assert not requests


@pytest.mark.parametrize("name", ["IP:127.0.0.1", "DNS:*.camera.test"])
def test_ca_signed_certificate_must_match_the_host_unless_pinned(tmp_path, monkeypatch, name):
    key, authority = create_certificate(tmp_path / "a", "/CN=authority")
    signing_arguments = [
        "-CA",
        authority,
        "-CAkey",
        key,
        "-addext",
        f"subjectAltName={name}",
        "-addext",
        "basicConstraints=CA:false",
    ]
    with serve_status(NOT_FOUND, create_certificate(tmp_path / "b", "/CN=camera", *signing_arguments)) as (
        url,
        requests,
    ):
        assert "404" in probe_camera(url + get_pin_fragment(url)).reason
        assert [b"sha256" in request for request in requests] == [False]
        monkeypatch.setenv("SSL_CERT_FILE", str(authority))
        assert ("404 not found" in probe_camera(url).reason) == name.startswith("IP")


def test_certificate_without_a_host_name_suggests_unverified(tmp_path):
    with serve_status(NOT_FOUND, create_certificate(tmp_path, "/O=maker")) as (url, _):
        assert probe_camera(url + get_pin_fragment(url)).reason.endswith("#unverified")


def test_rtsps_to_a_plaintext_port_is_reported():
    with serve_status(NOT_FOUND) as (url, _):
        assert "does not speak TLS" in probe_camera(url.replace("rtsp", "rtsps")).reason


@pytest.mark.parametrize(
    "scheme", ["rtsp://", "RTSP://", "rtsps://", "http://", "tcp://", "tls://", "rtp://", "//", ""]
)
def test_redirects_are_not_followed(scheme):
    with (
        serve_status(NOT_FOUND) as (target, requests),
        serve_status(f"302 Moved\r\nLocation: {target.replace('rtsp://', scheme)}") as (url, _),
    ):
        reason = probe_camera(url).reason
    assert not requests
    assert "redirect" in reason or scheme != "rtsp://"
