import io
from fractions import Fraction

import av
import pytest

from schemas.errors import InputError
from tests.support.videos import draw_objects, get_nearest_colour, write_frames, write_video
from workers.images import convert_frame
from workers.video.clips.muxing import cut_clip, make_clip, rotate_clip
from workers.video.clips.packet_buffer import MAX_BUFFER_BYTES, CodecParameters, EncodedPacket, PacketRingBuffer

SCENES = [("grey", 3), ("red", 1), ("blue", 2)]


def decode_clip(mp4):
    """Assert that `mp4` is browser-compatible, and return its frames."""
    assert mp4.index(b"moov") < mp4.index(b"mdat")
    with av.open(io.BytesIO(mp4)) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        return list(container.decode(video=0))


def assert_contains_event(mp4):
    """Assert that `mp4` shows `SCENES` from 2.5 s to 4.5 s."""
    frames = decode_clip(mp4)
    red = [frame.time for frame in frames if get_nearest_colour(frame.to_ndarray(format="rgb24")) == "red"]
    assert (frames[0].time, red[0], red[-1], frames[-1].time) == pytest.approx((0, 0.5, 1.4, 2.1), abs=0.21)
    return frames


def read_packets(path, start_s=0):
    with av.open(path) as container:
        stream = container.streams.video[0]
        codec = CodecParameters(stream.codec_context.name, stream.codec_context.extradata)
        packets = [packet for packet in container.demux(stream) if packet.size]
        start_pts = packets[0].pts
        return [
            EncodedPacket(codec, bytes(p), start_s + float((p.pts - start_pts) * p.time_base), p.is_keyframe)
            for p in packets
        ]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *((f"a.{suffix}", {}) for suffix in ("mp4", "mkv", "ts", "avi", "h264")),
        ("hevc.mp4", {"codec": "libx265"}),
        ("hevc.ts", {"codec": "libx265"}),
        ("ten-bit.mp4", {"pix_fmt": "yuv422p10le"}),
        ("odd-size.avi", {"codec": "mjpeg", "pix_fmt": "yuvj444p", "size": (161, 121)}),
    ],
)
def test_clip_of_any_format_is_playable_and_starts_at_the_requested_time(tmp_path, name, encoding):
    assert_contains_event(cut_clip(write_video(tmp_path / name, SCENES, **encoding), 2.5, 4.5))


def test_rotated_clip_has_the_same_frames_and_is_displayed_clockwise(tmp_path):
    images = ((index / 10, draw_objects([("red", (0, 0, 0.5, 0.3 + index / 50))], (160, 120))) for index in range(20))
    clip = cut_clip(write_frames(tmp_path / "a.mp4", images), 0.5, 1.5)
    expected, actual = decode_clip(clip), decode_clip(rotate_clip(clip, 90))
    assert [frame.to_ndarray().tobytes() for frame in actual] == [frame.to_ndarray().tobytes() for frame in expected]
    displayed = convert_frame(actual[0], 160)
    assert displayed.shape[:2] == (160, 120)
    assert get_nearest_colour(displayed[:80, 80:]) == "red"


def test_h264_is_remuxed_losslessly(tmp_path):
    path = write_video(tmp_path / "a.mp4", SCENES)
    with av.open(path) as container:
        original = [frame.to_ndarray().tobytes() for frame in container.decode(video=0)]
    assert [frame.to_ndarray().tobytes() for frame in decode_clip(cut_clip(path, 2.5, 4.5))][:20] == original[25:45]


def test_clip_is_upright_with_square_pixels(tmp_path):
    def configure_stream(stream):
        stream.set_display_rotation(-90)
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    frames = assert_contains_event(
        cut_clip(write_video(tmp_path / "a.mp4", SCENES, prepare=configure_stream), 2.5, 4.5)
    )
    assert (frames[0].width, frames[0].height, frames[0].rotation) == (120, 320, 0)


def test_clip_range_is_clamped_to_the_file_and_rejected_outside_it(tmp_path):
    path = write_video(tmp_path / "a.mp4", SCENES)
    assert len(decode_clip(cut_clip(path, -5, 60))) == 60
    with pytest.raises(InputError, match="no video"):
        cut_clip(path, 30, 40)


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_live_clip_spans_a_resolution_change(tmp_path, codec):
    buffer = PacketRingBuffer()
    before = write_video(tmp_path / "a.ts", SCENES[:1], codec=codec)
    after = write_video(tmp_path / "b.ts", SCENES[1:], codec=codec, size=(320, 240))
    for packet in read_packets(before) + read_packets(after, start_s=3):
        buffer.add_packet(packet)
    frames = assert_contains_event(make_clip(buffer.extract_clip(2.5, 4.5)))
    assert len({frame.width for frame in frames}) == 1


@pytest.mark.parametrize(
    ("frame_bytes", "expected_s"), [(100, 90), (MAX_BUFFER_BYTES // 200, 20), (200_000, 16), (600_000, 8)]
)
def test_ring_buffer_is_bounded_in_duration_and_size_and_starts_at_a_keyframe(frame_bytes, expected_s):
    buffer, data = PacketRingBuffer(), bytes(frame_bytes)
    for index in range(3000):
        buffer.add_packet(EncodedPacket(CodecParameters("h264", None), data, index / 10, is_keyframe=index % 20 == 5))
    packets = buffer.extract_clip(0, 300).packets
    assert packets[0].is_keyframe
    assert len(packets) / 10 == pytest.approx(expected_s, abs=2)


def test_ring_buffer_keeps_a_60_s_gop_at_4_mbit_per_s():
    buffer, data = PacketRingBuffer(), bytes(50_000)
    for index in range(600):
        buffer.add_packet(EncodedPacket(CodecParameters("h264", None), data, index / 10, is_keyframe=index == 0))
    assert len(buffer.extract_clip(50, 60).packets) == 600
