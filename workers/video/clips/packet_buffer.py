"""A camera's most recent packets, stored undecoded, from which clips are extracted."""

from collections import deque
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import chain
from typing import cast

import av

from workers.video.decoding.frame_decoder import FrameDecoder

TIME_BASE = Fraction(1, 90_000)
MAX_BUFFER_S = 90.0
MAX_BUFFER_BYTES = 8 * 2**20
MIN_BUFFER_S = 15.0
"""Retained even above MAX_BUFFER_BYTES, so that a clip at a high bit rate includes the start of its incident."""
MAX_GOP_BYTES = 48 * 2**20
"""The limit for MIN_BUFFER_S, and for a single GOP, without which no clip can be made: 60 s at over 6 Mbit/s."""
MAX_CLIP_BYTES = 64 * 2**20
MAX_REORDER_S = 0.5
"""The maximum distance between a frame's positions in decoding order and in presentation order."""


@dataclass(frozen=True)
class CodecParameters:
    name: str
    extradata: bytes | None

    def create_decoder(self) -> FrameDecoder:
        context = cast(av.VideoCodecContext, av.CodecContext.create(self.name, "r"))
        context.extradata = self.extradata
        return FrameDecoder(context)


@dataclass(frozen=True, slots=True)
class EncodedPacket:
    codec: CodecParameters
    data: bytes
    t: float
    is_keyframe: bool

    def to_av_packet(self) -> av.Packet:
        packet = av.Packet(len(self.data))
        packet.update(self.data)
        packet.pts, packet.time_base = round(self.t * TIME_BASE.denominator), TIME_BASE
        packet.is_keyframe = self.is_keyframe
        return packet


@dataclass
class ClipPackets:
    """Collects the packets needed to play `from_s` to `to_s`, starting at the preceding keyframe."""

    from_s: float
    to_s: float
    packets: list[EncodedPacket] = field(default_factory=list)
    byte_count: int = 0
    is_complete: bool = False

    def add_packet(self, packet: EncodedPacket) -> None:
        self.is_complete |= packet.t > self.to_s + MAX_REORDER_S or self.byte_count > MAX_CLIP_BYTES
        if packet.is_keyframe and packet.t <= self.from_s:
            self.packets = []
            self.byte_count = 0
        if not self.is_complete and (self.packets or packet.is_keyframe):
            self.packets.append(packet)
            self.byte_count += len(packet.data)


class PacketRingBuffer:
    """Stores and evicts complete GOPs, so that it always starts at a keyframe."""

    def __init__(self) -> None:
        self._gops: deque[list[EncodedPacket]] = deque()
        self._byte_count = 0

    def add_packet(self, packet: EncodedPacket) -> None:
        if packet.is_keyframe:
            self._gops.append([])
        if not self._gops:
            return
        self._gops[-1].append(packet)
        self._byte_count += len(packet.data)
        while self._should_evict(packet.t):
            self._byte_count -= sum(len(evicted.data) for evicted in self._gops.popleft())

    def extract_clip(self, from_s: float, to_s: float) -> ClipPackets:
        clip = ClipPackets(from_s, to_s)
        for packet in chain.from_iterable(self._gops):
            clip.add_packet(packet)
        return clip

    def _should_evict(self, now: float) -> bool:
        if len(self._gops) <= 1 or now - self._gops[1][0].t < MIN_BUFFER_S:
            return self._byte_count > MAX_GOP_BYTES
        return self._byte_count > MAX_BUFFER_BYTES or now - self._gops[1][0].t > MAX_BUFFER_S
