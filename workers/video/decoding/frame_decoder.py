"""Decodes one stream's packets, skipping those that sampling does not need."""

import math

import av

from schemas.limits import MAX_SIDE_PX
from workers.video.sampling.slots import get_slot_index
from workers.video.sources.container import check_size


class FrameDecoder:
    def __init__(self, codec: av.VideoCodecContext, thread_count: int = 1, pixel_aspect: float | None = None) -> None:
        """`pixel_aspect` is the container's value, which overrides the codec's."""
        codec.thread_type = "AUTO"
        codec.thread_count = thread_count
        codec.options = {"max_pixels": str((MAX_SIDE_PX + 256) ** 2)}
        self._codec = codec
        self._pixel_aspect = pixel_aspect
        self._can_skip_frames = False
        self._earliest_t_by_slot: dict[int, float] = {}
        self.last_packet_failed = False

    @property
    def pixel_aspect(self) -> float:
        """Pixel width divided by height. Implausible values, and values near 1, count as 1."""
        aspect = self._pixel_aspect or float(self._codec.sample_aspect_ratio or 1)
        return aspect if 0.25 <= aspect <= 4 and abs(aspect - 1) > 0.01 else 1.0

    def decode(self, packet: av.Packet | None, t: float | None = None) -> list[av.VideoFrame]:
        """Return the frames that `packet` completes, with square pixels. A `packet` of None flushes the decoder.

        If `t` is given, the frame is skipped when its slot has an earlier frame and no other frame references it.
        """
        is_redundant = t is not None and not self._claim_slot(t)
        self.last_packet_failed = False
        if is_redundant and self._codec.codec.intra_only:
            return []
        self._codec.skip_frame = "NONREF" if is_redundant and self._can_skip_frames else "DEFAULT"
        try:
            frames = self._codec.decode(packet)
        except av.FFmpegError:
            self.last_packet_failed = True
            return []
        if frames:
            # A higher H.265 layer may reference a "non-reference" frame, and an interlaced field needs its pair.
            self._can_skip_frames = self._codec.name == "h264" and not frames[0].interlaced_frame
        return [self._correct_aspect(frame) for frame in frames]

    def _claim_slot(self, t: float) -> bool:
        """Record `t` and return True if it is the earliest time seen in its slot."""
        slot = get_slot_index(t)
        if self._earliest_t_by_slot.get(slot, math.inf) <= t:
            return False
        self._earliest_t_by_slot[slot] = t
        if len(self._earliest_t_by_slot) > 16:
            del self._earliest_t_by_slot[next(iter(self._earliest_t_by_slot))]
        return True

    def _correct_aspect(self, frame: av.VideoFrame) -> av.VideoFrame:
        check_size(frame.width, frame.height)
        aspect = self.pixel_aspect
        return frame if aspect == 1 else frame.reformat(width=max(2, 2 * round(frame.width * aspect / 2)), threads=1)
