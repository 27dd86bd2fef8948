"""Writes clips that any browser plays: H.264 in MP4, remuxed if the source allows it and transcoded otherwise."""

import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import av
from av.container import OutputContainer
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc

from schemas.errors import InputError
from workers.images import convert_frame
from workers.tone_mapping import is_hdr
from workers.video.clips.packet_buffer import MAX_REORDER_S, TIME_BASE, ClipPackets, CodecParameters, EncodedPacket
from workers.video.decoding.timestamps import get_timestamp
from workers.video.sources.video_file import VideoFile

OUTPUT_SIDE_PX = 1280
OUTPUT_FPS = 30
X264_OPTIONS = {"preset": "superfast", "crf": "25", "bf": "0", "rc-lookahead": "0", "threads": "1"}
AVCOL_SPC_SMPTE170M = 6
"""The BT.601 matrix, with which the encoder converts from RGB. Without a tag, players assume BT.709 for HD."""
NO_VIDEO = "no video is held for that time"

type TimedFrames = Iterable[tuple[float, av.VideoFrame]]
type TimedPackets = list[tuple[float, av.Packet]]


def cut_clip(path: Path, from_s: float, to_s: float) -> bytes:
    """Return a time range of a file as MP4. Raises InputError if the file is unreadable or has no video there."""
    with VideoFile(path) as probe:
        _, first_frame = next(probe.read_frames(), (0, None))
    if first_frame is None:
        raise InputError(NO_VIDEO)
    with VideoFile(path) as video:
        video.clock.start_timestamp = probe.clock.start_timestamp
        packets = _read_packet_range(video, from_s, to_s)
        needs_transform = first_frame.rotation != 0 or probe.decoder.pixel_aspect != 1
        if video.stream.codec_context.name != "h264" or needs_transform or any(p.pts is None for _, p in packets):
            return _write_mp4(lambda mp4: _encode_frames(mp4, _decode_file_packets(video, packets), from_s, to_s))
        return make_clip(ClipPackets(from_s, to_s, list(_convert_to_annex_b(video, packets))))


def make_clip(clip: ClipPackets) -> bytes:
    """Return `clip` as MP4. Raises InputError if it has no packet in its time range."""
    end_index = max((index + 1 for index, packet in enumerate(clip.packets) if packet.t <= clip.to_s), default=0)
    packets = clip.packets[:end_index]
    if not any(packet.t >= clip.from_s for packet in packets):
        raise InputError(NO_VIDEO)
    # Frames that are stored after the first keyframe but presented before it reference the previous GOP.
    packets = [packet for packet in packets if packet.t >= packets[0].t]
    if size := _get_remux_size(packets):
        return _write_mp4(lambda mp4: _remux_packets(mp4, packets, size, clip.from_s))
    return _write_mp4(lambda mp4: _encode_frames(mp4, _decode_packets(packets), clip.from_s, clip.to_s))


def rotate_clip(clip: bytes, rotation: int) -> bytes:
    """Return `clip` with a display matrix that rotates it clockwise by `rotation` degrees. Nothing is transcoded."""

    def copy_packets(mp4: OutputContainer) -> None:
        with av.open(BytesIO(clip), "r") as source:
            stream = mp4.add_stream_from_template(source.streams.video[0])
            stream.set_display_rotation(-rotation)
            for packet in source.demux():
                if packet.size:
                    packet.stream = stream
                    mp4.mux(packet)

    return _write_mp4(copy_packets) if rotation else clip


def _read_packet_range(video: VideoFile, from_s: float, to_s: float) -> TimedPackets:
    video.seek(from_s)
    packets: TimedPackets = []
    t = -video.clock.frame_interval_s
    for packet in video.read_packets():
        stored_t = video.clock.to_seconds(get_timestamp(packet))
        t = t + video.clock.frame_interval_s if stored_t is None else stored_t
        if t > to_s + MAX_REORDER_S:
            break
        if packet.is_keyframe and t <= from_s:
            packets.clear()
        if packets or packet.is_keyframe:
            packets.append((t, packet))
    return packets


def _convert_to_annex_b(video: VideoFile, packets: TimedPackets) -> Iterator[EncodedPacket]:
    """Yield H.264 with in-band parameter sets, as a camera sends it. Corrupt packets are skipped."""
    annex_b, codec = av.BitStreamFilterContext("h264_mp4toannexb", video.stream), CodecParameters("h264", None)
    for t, packet in packets:
        with suppress(av.FFmpegError):
            yield from (EncodedPacket(codec, bytes(output), t, output.is_keyframe) for output in annex_b.filter(packet))


def _decode_file_packets(video: VideoFile, packets: TimedPackets) -> TimedFrames:
    """Pair the decoded frames, which are in presentation order, with the packets' sorted times."""
    times = sorted(t for t, packet in packets if t >= packets[0][0] and not packet.is_discard)
    return zip(times, (*video.decoder.decode(packet) for _, packet in [*packets, (0, None)]), strict=False)


def _decode_packets(packets: Iterable[EncodedPacket]) -> TimedFrames:
    for codec, group in itertools.groupby(packets, lambda packet: packet.codec):
        decoder = codec.create_decoder()
        for av_packet in itertools.chain(map(EncodedPacket.to_av_packet, group), [None]):
            for frame in decoder.decode(av_packet):
                yield float((frame.pts or 0) * TIME_BASE), frame


def _get_remux_size(packets: list[EncodedPacket]) -> tuple[int, int] | None:
    """Return (width, height) if browsers can play `packets` unchanged: 8-bit SDR H.264 with a constant frame size."""
    codec = packets[0].codec
    if codec.name != "h264" or any(packet.codec != codec for packet in packets):
        return None
    decoder = codec.create_decoder()
    keyframes = [*(packet.to_av_packet() for packet in packets if packet.is_keyframe), None]
    frames = (frame for keyframe in keyframes for frame in decoder.decode(keyframe))
    formats = {(frame.width, frame.height, frame.format.name, is_hdr(frame)) for frame in frames}
    if len(formats) != 1 or decoder.pixel_aspect != 1:
        return None
    width, height, pixel_format, has_hdr = formats.pop()
    return (width, height) if pixel_format in ("yuv420p", "yuvj420p") and not has_hdr else None


def _remux_packets(mp4: OutputContainer, packets: list[EncodedPacket], size: tuple[int, int], from_s: float) -> None:
    """Give the frames before `from_s` negative timestamps, so that players decode but do not display them."""
    stream = mp4.add_mux_stream("h264", width=size[0], height=size[1], time_base=TIME_BASE)
    start_s = min(packet.t for packet in packets if packet.t >= from_s)
    pts = [round((packet.t - start_s) / TIME_BASE) for packet in packets]
    dts = list(itertools.accumulate(sorted(pts), lambda previous, tick: max(tick, previous + 1)))
    reorder_delay = max(decoded - presented for decoded, presented in zip(dts, pts, strict=True))
    for index, packet in enumerate(packets):
        output = av.Packet(_ensure_parameter_sets(packet) if index == 0 else packet.data)
        output.stream, output.time_base, output.is_keyframe = stream, TIME_BASE, packet.is_keyframe
        output.pts, output.dts = pts[index], dts[index] - reorder_delay
        output.duration = max(1, dts[index] - dts[max(0, index - 1)])
        mp4.mux(output)


def _ensure_parameter_sets(keyframe: EncodedPacket) -> bytes:
    """Prepend the extradata if `keyframe` has no SPS. Some cameras send it only during session setup."""
    has_sps = any(nal_unit and nal_unit[0] & 0x1F == 7 for nal_unit in keyframe.data.split(b"\0\0\1"))
    return keyframe.data if has_sps else (keyframe.codec.extradata or b"") + keyframe.data


def _encode_frames(mp4: OutputContainer, frames: TimedFrames, from_s: float, to_s: float) -> None:
    stream, start_s, last_pts = None, from_s, -1
    for t, frame in frames:
        if stream is None:
            start_s = t
        pts = round((t - start_s) * OUTPUT_FPS)
        if not from_s <= t <= to_s or pts <= last_pts:
            continue
        upright = av.VideoFrame.from_ndarray(convert_frame(frame, OUTPUT_SIDE_PX), format="rgb24")
        if stream is None:
            stream = _add_sdr_stream(mp4, upright.width // 2 * 2, upright.height // 2 * 2)
        upright.pts = last_pts = pts
        mp4.mux(stream.encode(upright))
    if stream is None:
        raise InputError(NO_VIDEO)
    mp4.mux(stream.encode(None))


def _add_sdr_stream(mp4: OutputContainer, width: int, height: int) -> av.VideoStream:
    stream = mp4.add_stream("libx264", OUTPUT_FPS, X264_OPTIONS, width=width, height=height, pix_fmt="yuv420p")
    codec = stream.codec_context
    codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
    codec.colorspace, codec.color_range = AVCOL_SPC_SMPTE170M, ColorRange.MPEG
    return stream


def _write_mp4(write_content: Callable[[OutputContainer], None]) -> bytes:
    """Write the index first, so that playback starts before the download ends. That requires a file on disk."""
    with tempfile.NamedTemporaryFile(suffix=".mp4") as file:
        try:
            with av.open(file.name, "w", container_options={"movflags": "+faststart"}) as mp4:
                write_content(mp4)
        except av.FFmpegError:
            raise InputError("the video at that time is damaged") from None
        return file.read()
