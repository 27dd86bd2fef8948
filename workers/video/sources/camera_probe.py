"""The connection test for a camera."""

import time
from contextlib import closing
from dataclasses import dataclass, field

from schemas.errors import InputError
from workers.images import convert_frame, encode_jpeg
from workers.video.decoding.frame_cadence import FrameCadence
from workers.video.decoding.timestamps import ArrivalClock
from workers.video.sources.rtsp import NO_DECODABLE_FRAME, CameraError, receive_packets

PROBE_TIMEOUT_S = 12.0
PROBE_SIDE_PX = 1280
NO_KEYFRAME = "the camera sends video, but sent no keyframe during the test: watching starts at its next keyframe"


@dataclass(frozen=True)
class CameraProbe:
    ok: bool
    reason: str | None = None
    """The cause of the failure or, if `ok`, the reason why there is no `jpeg`."""
    jpeg: bytes | None = field(default=None, repr=False)
    width: int | None = None
    height: int | None = None


def probe_camera(url: str) -> CameraProbe:
    """Test the connection to a camera, and return its first frame or the reason why there is none."""
    deadline, decoder, has_keyframe = time.monotonic() + PROBE_TIMEOUT_S, None, False
    try:
        with closing(receive_packets(url, ArrivalClock(time.time()), FrameCadence())) as packets:
            for packet in packets:
                decoder = decoder or packet.codec.create_decoder()
                has_keyframe |= packet.is_keyframe
                is_overdue = time.monotonic() > deadline
                for frame in decoder.decode(packet.to_av_packet()) + (decoder.decode(None) if is_overdue else []):
                    jpeg = encode_jpeg(convert_frame(frame, PROBE_SIDE_PX))
                    return CameraProbe(True, None, jpeg, frame.width, frame.height)
                if is_overdue:
                    break
    except (CameraError, InputError) as error:
        return CameraProbe(False, str(error))
    return CameraProbe(False, NO_DECODABLE_FRAME) if has_keyframe else CameraProbe(True, NO_KEYFRAME)
