"""An RTSP server on loopback that plays encoded videos in real time. It only copies bytes, on one thread."""

import asyncio
import itertools
import re
import struct
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from service.loadtest.video_fixtures import FPS, EncodedVideo

MAX_PAYLOAD_BYTES = 1400
MAX_BUFFER_BYTES = 4 * 2**20
RTP_CLOCK_HZ = 90_000
TICKS_PER_FRAME = 4
"""Cameras are staggered over this many ticks within a frame interval, as independent cameras would be."""
SDP = "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=bench\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"
SDP += "a=fmtp:96 packetization-mode=1\r\na=control:video\r\n"
REQUEST = re.compile(r"([A-Z_]+) rtsp://[^/]+/(\d+).*?CSeq: (\d+)", re.DOTALL)
REPLIES = {
    "OPTIONS": "Public: OPTIONS, DESCRIBE, SETUP, PLAY, TEARDOWN\r\n\r\n",
    "DESCRIBE": f"Content-Type: application/sdp\r\nContent-Length: {len(SDP)}\r\n\r\n{SDP}",
    "SETUP": "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\nSession: 1\r\n\r\n",
}
HEADER = struct.Struct("!cBHBBHII")  # RFC 2326's interleaving header, then the RTP header.

type FramePayloads = list[bytes]


def split_frame(frame: bytes) -> FramePayloads:
    """Split a frame into RTP payloads (RFC 6184): one per NAL unit that fits, and FU-A fragments for the others."""
    payloads = []
    for unit in filter(None, (unit.rstrip(b"\0") for unit in frame.split(b"\0\0\1"))):
        if len(unit) <= MAX_PAYLOAD_BYTES:
            payloads.append(unit)
            continue
        for start in range(1, len(unit), MAX_PAYLOAD_BYTES):
            flags = (start == 1) << 7 | (start + MAX_PAYLOAD_BYTES >= len(unit)) << 6 | unit[0] & 0x1F
            payloads.append(bytes([unit[0] & 0xE0 | 28, flags]) + unit[start : start + MAX_PAYLOAD_BYTES])
    return payloads


@dataclass
class SimulatedCamera:
    loop_frames: list[FramePayloads]
    loop_index: int
    pending_frames: list[FramePayloads] = field(default_factory=list)
    """A stack of frames to play before the loop restarts."""
    clients: list[asyncio.StreamWriter] = field(default_factory=list)
    sequence: int = 0

    def send_frame(self, timestamp: int) -> None:
        if self.pending_frames:
            frame, self.loop_index = self.pending_frames.pop(), 0
        else:
            frame, self.loop_index = self.loop_frames[self.loop_index], (self.loop_index + 1) % len(self.loop_frames)
        chunks = []
        for number, payload in enumerate(frame, 1):
            self.sequence = (self.sequence + 1) % 2**16
            flags = 96 | (number == len(frame)) << 7  # The payload type, and the marker bit on the last packet.
            header = HEADER.pack(b"$", 0, 12 + len(payload), 0x80, flags, self.sequence, timestamp % 2**32, 1)
            chunks += [header, payload]
        for client in self.clients:
            if not client.is_closing() and client.transport.get_write_buffer_size() < MAX_BUFFER_BYTES:
                client.write(b"".join(chunks))


class RtspTestServer:
    def __init__(self) -> None:
        self.max_lag_s = 0.0
        """How far sending has fallen behind schedule since the caller last reset this."""
        self._cameras: dict[int, SimulatedCamera] = {}
        self._camera_ids = itertools.count()
        self._payload_cache: dict[int, tuple[EncodedVideo, list[FramePayloads]]] = {}
        self._port = 0
        self._listening = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve_cameras()), name="rtsp", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        self._listening.wait()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self._thread.join()

    def add_camera(self, video: EncodedVideo, phase: float = 0.0) -> int:
        """Add a camera that loops `video`, starting at the fraction `phase` of its length, and return its id."""
        camera_id = next(self._camera_ids)
        self._cameras[camera_id] = SimulatedCamera(self._get_payloads(video), int(phase * len(video)))
        return camera_id

    def get_url(self, camera_id: int) -> str:
        return f"rtsp://127.0.0.1:{self._port}/{camera_id}"

    def play_once(self, camera_id: int, video: EncodedVideo) -> None:
        self._cameras[camera_id].pending_frames = self._get_payloads(video)[::-1]

    def remove_cameras(self) -> None:
        self._cameras = {}

    def _get_payloads(self, video: EncodedVideo) -> list[FramePayloads]:
        if id(video) not in self._payload_cache:  # The entry references `video`, so that its id is not reused.
            self._payload_cache[id(video)] = video, [split_frame(frame) for frame in video]
        return self._payload_cache[id(video)][1]

    async def _serve_cameras(self) -> None:
        server = await asyncio.start_server(self._handle_client, "127.0.0.1", 0, backlog=1024)
        self._port = server.sockets[0].getsockname()[1]
        self._listening.set()
        started_at, tick = time.monotonic(), 0
        while not self._stopping:
            tick += 1
            due_at = started_at + tick / FPS / TICKS_PER_FRAME
            await asyncio.sleep(due_at - time.monotonic())
            self.max_lag_s = max(self.max_lag_s, time.monotonic() - due_at)
            for camera in list(self._cameras.values())[tick % TICKS_PER_FRAME :: TICKS_PER_FRAME]:
                camera.send_frame(tick * RTP_CLOCK_HZ // FPS // TICKS_PER_FRAME)
        server.close()

    async def _handle_client(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        camera = None
        with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError, KeyError):
            while request := REQUEST.search((await reader.readuntil(b"\r\n\r\n")).decode("latin-1")):
                method, camera = request[1], self._cameras[int(request[2])]
                reply = REPLIES.get(method, "Session: 1\r\n\r\n")
                writer.write(f"RTSP/1.0 200 OK\r\nCSeq: {request[3]}\r\n{reply}".encode())
                if method == "PLAY":
                    camera.clients.append(writer)
        if camera and writer in camera.clients:
            camera.clients.remove(writer)
        writer.close()
