"""Connects to a camera. Every failure maps to a fixed message, because FFmpeg's contain the URL and its password."""

import errno
import ssl
import time
from collections.abc import Generator
from dataclasses import dataclass
from typing import cast
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from schemas.errors import InputError
from schemas.host_policy import resolve_allowed_addresses
from workers.video.clips.packet_buffer import CodecParameters, EncodedPacket
from workers.video.decoding.frame_cadence import FrameCadence
from workers.video.decoding.timestamps import ArrivalClock
from workers.video.sources.container import select_video_stream
from workers.video.sources.demo import DEMO_URL, open_demo
from workers.video.sources.tls import prepare_tls_options, strip_trust_fragment

CONNECT_TIMEOUT_S = 5.0
MAX_LOGIN_BYTES = 127
"""FFmpeg truncates the percent-encoded `username:password` to this length."""
FFMPEG_OPTIONS = {
    # Without `rtsp` in this list, FFmpeg follows no redirect, whose target would bypass the address check.
    "protocol_whitelist": "tcp,tls,udp,rtp",
    "rtsp_flags": "prefer_tcp",
    "allowed_media_types": "video",
    # The session description has all that a decoder needs. Further probing would only delay the first frame.
    "probesize": "32",
    "fpsprobesize": "0",
}

INVALID_URL = "the address must start with rtsp:// or rtsps://, and name a host"
UNKNOWN_HOST = "the camera's host name is not known"
UNAUTHORIZED = "the camera refused the username or password (401 unauthorized)"
FORBIDDEN = "the camera does not let this account see the stream (403 forbidden)"
LOGIN_TOO_LONG = (
    f"the username and password exceed the limit of {MAX_LOGIN_BYTES} bytes for `username:password`, "
    "in which each byte other than an ASCII letter, a digit or one of -._~ counts as 3: use a shorter password"
)
LOGIN_FAILURES = (UNAUTHORIZED, FORBIDDEN, LOGIN_TOO_LONG)
TIMED_OUT = "the camera does not answer: the connection timed out"
NOT_RTSP = "what answers at that address and port does not give an RTSP video stream"
NOT_TLS = "what answers at that address and port does not speak TLS 1.2 or newer: check the port, or try rtsp://"
STALLED = "the camera stalled: it is connected but sends no video"
NO_DECODABLE_FRAME = "the camera sends no frame that can be decoded"
CONNECTION_CLOSED = "the camera closed the connection"
REASON_BY_ERROR: dict[type[Exception], str] = {
    av.error.HTTPUnauthorizedError: UNAUTHORIZED,
    av.error.HTTPForbiddenError: FORBIDDEN,
    av.error.HTTPNotFoundError: "the camera has no stream at that path (404 not found)",
    av.error.HTTPBadRequestError: "the camera rejected the request: check the stream's path (400 bad request)",
    av.error.HTTPTooManyRequestsError: "the camera has too many connections (429 too many requests)",
    # FFmpeg reports all other 4xx statuses as one error. Of those, cameras commonly send 453.
    av.error.HTTPOtherClientError: (
        "the camera refused the stream with a 4xx status, usually 453 not enough bandwidth: it has too many viewers, "
        "so disconnect one or use its sub-stream"
    ),
    av.error.HTTPServerError: "the camera reports an error of its own: it may have too many viewers",
    ConnectionRefusedError: "the camera is unreachable: the connection was refused; check its address and port",
    av.error.ArgumentError: "the camera seems to redirect, which is not followed: give the address that it leads to",
    TimeoutError: TIMED_OUT,
    ssl.SSLError: NOT_TLS,
}


class CameraError(Exception):
    """The message names the cause and is safe to display."""


@dataclass(frozen=True)
class _ReadTimeout:
    """A timeout that can change on an open container: PyAV converts it to a float at the start of each `demux`."""

    cadence: FrameCadence

    def __float__(self) -> float:
        return self.cadence.read_timeout_s


def receive_packets(url: str, clock: ArrivalClock, cadence: FrameCadence) -> Generator[EncodedPacket]:
    """Yield the packets of one connection. Always ends by raising CameraError, because a live stream has no end."""
    with connect_camera(url, cadence) as container:
        received_at = time.monotonic()
        try:
            stream = select_video_stream(container)
            codec = CodecParameters(stream.codec_context.codec.name, stream.codec_context.extradata)
            tick_s = float(stream.time_base)
            while packet := next((packet for packet in container.demux(stream) if packet.size), None):
                if time.monotonic() - received_at >= cadence.read_timeout_s:
                    break  # On a timeout, FFmpeg first returns the packet that it had buffered.
                received_at, pts_s = time.monotonic(), None if packet.pts is None else packet.pts * tick_s
                cadence.record_packet(pts_s, received_at)
                t = clock.assign_time(pts_s, time.time(), received_at)
                yield EncodedPacket(codec, bytes(packet), t, packet.is_keyframe)
        except InputError as error:
            raise CameraError(f"the camera's stream cannot be used: {error}") from None
        except av.FFmpegError:
            pass
        raise CameraError(STALLED if time.monotonic() - received_at >= cadence.read_timeout_s else CONNECTION_CLOSED)


def connect_camera(url: str, cadence: FrameCadence) -> InputContainer:
    """Open `url`, or raise CameraError. Reads from the container time out after `cadence.read_timeout_s`."""
    if url == DEMO_URL:
        return open_demo()
    reason, timeouts = UNKNOWN_HOST, (CONNECT_TIMEOUT_S, cast(float, _ReadTimeout(cadence)))
    for address in _resolve_addresses(url):
        started_at, target = time.monotonic(), _replace_host(strip_trust_fragment(url), address)
        try:
            with prepare_tls_options(url, address, CONNECT_TIMEOUT_S) as tls:
                return av.open(target, "r", format="rtsp", container_options=FFMPEG_OPTIONS | tls, timeout=timeouts)
        except InputError as error:
            raise CameraError(str(error)) from None
        except (av.FFmpegError, OSError) as error:
            # FFmpeg reports a timeout as invalid data.
            reason = TIMED_OUT if time.monotonic() - started_at >= CONNECT_TIMEOUT_S else _describe_error(error)
            if isinstance(error, av.error.HTTPError):
                break
    is_login_truncated = len(urlsplit(url).netloc.rpartition("@")[0].encode()) > MAX_LOGIN_BYTES
    raise CameraError(LOGIN_TOO_LONG if reason == UNAUTHORIZED and is_login_truncated else reason)


def _resolve_addresses(url: str) -> list[str]:
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("rtsp", "rtsps") or not parts.hostname or parts.port == 0 or not url.isprintable():
            raise CameraError(INVALID_URL)
        return resolve_allowed_addresses(parts.hostname)
    except InputError as error:
        raise CameraError(str(error)) from None
    except ValueError:
        raise CameraError(INVALID_URL) from None


def _replace_host(url: str, address: str) -> str:
    """Pin `url` to the address that was checked. An `rtsps` URL keeps its host name, which selects the certificate."""
    parts = urlsplit(url)
    if parts.scheme == "rtsps":
        return url
    credentials, separator, _ = parts.netloc.rpartition("@")
    host = f"[{address}]" if ":" in address else address
    return parts._replace(netloc=f"{credentials}{separator}{host}{f':{parts.port}' if parts.port else ''}").geturl()


def _describe_error(error: av.FFmpegError | OSError) -> str:
    if error.errno in (errno.EHOSTUNREACH, errno.ENETUNREACH):
        return "the camera is unreachable: there is no route to its address"
    return next((reason for error_type, reason in REASON_BY_ERROR.items() if isinstance(error, error_type)), NOT_RTSP)
