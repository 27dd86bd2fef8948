"""A real RTSP server on loopback, and cameras that publish to it.

with RtspServer() as server:
    url = server.publish("door", write_video(...)).url
"""

import base64
import hashlib
import itertools
import json
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import av

from tests.support.programs import find_program
from tests.support.redis import find_free_port
from tests.support.waiting import wait_until


class RtspServer:
    """Runs mediamtx. Readers need `username` and `password`, if given. `tls` is (key path, certificate path)."""

    def __init__(self, username=None, password=None, tls=None):
        self.port = find_free_port()
        self.tls_port = find_free_port()
        self.process = None
        self._username = username
        self._password = password
        self._tls = tls
        self._directory = Path(tempfile.mkdtemp(prefix="watchword-rtsp-"))
        self._publishers = []

    def get_url(self, name, credentials=False):
        userinfo = f"{quote(self._username, safe='')}:{quote(self._password, safe='')}@" if credentials else ""
        return f"rtsp://{userinfo}127.0.0.1:{self.port}/{name}"

    def publish(self, name, video, loop=True):
        """Stream a video file in real time, and return once the publisher is connected."""
        publisher = Publisher(self.get_url(name), video, loop)
        self._publishers.append(publisher)
        wait_until(publisher.connected.is_set, description="the publisher")
        return publisher

    def start(self):
        """Start the server, or restart it after `kill()` on the same port. Publishers reconnect automatically."""
        executable = find_program("mediamtx")
        (self._directory / "mediamtx.yml").write_text(json.dumps(self._build_config()))
        self.process = subprocess.Popen([executable, "mediamtx.yml"], cwd=self._directory, stdout=subprocess.DEVNULL)
        wait_until(lambda: socket.create_connection(("127.0.0.1", self.port)), ignored_errors=OSError).close()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stall(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        for publisher in self._publishers:
            publisher.stop()
        shutil.rmtree(self._directory)

    def _build_config(self):
        settings = {"rtspAddress": f"127.0.0.1:{self.port}", "rtspTransports": ["tcp"], "paths": {"all_others": {}}}
        settings |= dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {"readTimeout": "60s"}
        if self._tls:
            settings |= {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{self.tls_port}"}
            settings |= {"rtspServerKey": str(self._tls[0]), "rtspServerCert": str(self._tls[1])}
        if self._username:
            # Hashed, since mediamtx allows only some characters in a plain password.
            digest = base64.b64encode(hashlib.sha256(self._password.encode()).digest()).decode()
            settings["authInternalUsers"] = [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": self._username, "pass": f"sha256:{digest}", "permissions": [{"action": "read"}]},
            ]
        return settings


@contextmanager
def serve_rtsp_status(status):
    """Yield the URL of a server that accepts one connection, and answers its DESCRIBE request with `status`."""

    def answer_requests():
        with server.accept()[0] as connection:
            while request := connection.recv(4096).decode():
                sequence = re.search(r"CSeq: \d+", request)[0]
                status_line = f"{status} Refused" if request.startswith("DESCRIBE") else "200 OK"
                connection.sendall(f"RTSP/1.0 {status_line}\r\n{sequence}\r\n\r\n".encode())

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer_requests, daemon=True).start()
        yield f"rtsp://127.0.0.1:{server.getsockname()[1]}/cam"


class Publisher:
    """Copies a file's packets to the server, from a thread. `play(video)` takes effect at the next loop."""

    def __init__(self, url, video, loop):
        self.url = url
        self.connected = threading.Event()
        self._video = video
        self._loop = loop
        self._frozen = False
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._publish_with_retry, daemon=True)
        self._thread.start()

    def play(self, video):
        """`video` must have the same encoding parameters. Between .ts files, the resolution may differ."""
        self._video = video

    def freeze(self):
        """Stop sending packets, but stay connected."""
        self._frozen = True

    def stop(self):
        self._stopped.set()
        self._thread.join()

    def _publish_with_retry(self):
        while not self._stopped.is_set():
            with suppress(av.FFmpegError), av.open(self.url, "w", "rtsp", {"rtsp_transport": "tcp"}) as output:
                self._send_packets(output)
                return
            self._stopped.wait(0.2)

    def _send_packets(self, output):
        with av.open(str(self._video)) as source:
            stream = output.add_stream_from_template(source.streams.video[0])
        output.start_encoding()
        self.connected.set()
        started_at, offset_s = time.monotonic(), 1.0
        for _ in itertools.count() if self._loop else [0]:
            with av.open(str(self._video)) as source:
                video, end_s = source.streams.video[0], offset_s
                for packet in (packet for packet in source.demux(video) if packet.size):
                    shift = round(offset_s / video.time_base) - (video.start_time or 0)
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    end_s = max(end_s, float((packet.pts + packet.duration) * video.time_base))
                    if self._stopped.wait(started_at + float(packet.dts * video.time_base) - 1 - time.monotonic()):
                        return
                    packet.time_base, packet.stream = video.time_base, stream
                    if not self._frozen:
                        output.mux(packet)
            offset_s = end_s
