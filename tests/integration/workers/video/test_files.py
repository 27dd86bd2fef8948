"""Video files in the formats that cameras, recorders and phones write."""

import io
import os
import shutil
import subprocess
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from schemas.errors import InputError
from schemas.incidents import Score
from schemas.storage.stream_history import StreamHistory
from tests.support.videos import draw_frame, get_nearest_colour, write_frames, write_video
from workers.images import convert_frame
from workers.video.clips.muxing import cut_clip
from workers.video.sampling.slots import get_slot_index
from workers.video.sources.video_file import VideoFile

SCENES = [("grey", 2), ("red", 1), ("blue", 1)]
EXPECTED_COLOURS = ["grey"] * 8 + ["red"] * 4 + ["blue"] * 4
SHARED = Path(__file__).parents[5] / "shared"


def read_file(path):
    """Return the first image of each slot, and the file's end status."""
    images = {}
    with VideoFile(path) as video:
        for t, frame in video.read_frames():
            images.setdefault(get_slot_index(t), convert_frame(frame, 320))
        return list(images.values()), video.get_end_status()


def assert_matches_scenes(path):
    images, status = read_file(path)
    assert [get_nearest_colour(image) for image in images] == EXPECTED_COLOURS
    assert status.error is None
    assert status.analysed_s == status.duration_s == pytest.approx(4, abs=0.11)
    return images


def write_noise_video(path, seconds=8, **encoding):
    """Write noise frames of about equal size, so that byte offsets are proportional to time."""
    random = np.random.default_rng(0)
    images = ((index / 10, random.integers(0, 255, (48, 64, 3), np.uint8)) for index in range(seconds * 10))
    return write_frames(path, images, **encoding)


def remux_video(source, target, shift=lambda t: 0, audio_s=0):
    """Copy the video with `shift(t)` seconds added to each timestamp, and `audio_s` seconds of silent audio."""
    with av.open(source) as original, av.open(target, "w") as copy:
        stream = copy.add_stream_from_template(original.streams.video[0])
        audio = copy.add_stream("aac", 8000, layout="mono") if audio_s else None
        for packet in original.demux(video=0):
            if packet.size:
                ticks = int(shift(packet.pts * packet.time_base) / packet.time_base)
                packet.pts, packet.dts, packet.stream = packet.pts + ticks, packet.dts + ticks, stream
                copy.mux(packet)
        if audio:
            copy.mux(audio.encode(create_silence(audio_s)) + audio.encode(None))
    return target


def create_silence(seconds):
    frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * seconds), np.float32), "fltp", "mono")
    frame.sample_rate, frame.pts = 8000, 0
    return frame


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clip") / "clip.mp4", SCENES, fps=20)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *((f"a.{suffix}", {}) for suffix in ("mp4", "mov", "mkv", "ts", "m2ts", "flv", "avi", "h264")),
        ("recorder.mpg", {"options": {"bf": "0"}}),
        *((f"a.{suffix}", {"codec": "libx265"}) for suffix in ("mp4", "ts", "hevc")),
        ("ten-bit.mp4", {"pix_fmt": "yuv422p10le"}),
        ("interlaced.ts", {"options": {"flags": "+ildct"}}),
        ("fragments.mp4", {"muxer": {"movflags": "frag_keyframe+empty_moov"}}),
        ("no-length.mkv", {"muxer": {"live": "1"}}),
        ("a.webm", {"codec": "libvpx"}),
        ("mjpeg.avi", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}),
        ("xvid.avi", {"codec": "mpeg4", "options": {"bf": "2"}}),
        ("a.wmv", {"codec": "wmv2"}),
        ("mpeg2.vob", {"codec": "mpeg2video", "options": {"bf": "2"}}),
        ("transport-stream-named.mp4", {"format": "mpegts"}),
    ],
)
def test_every_container_and_codec_gives_the_same_frames_and_times(tmp_path, name, encoding):
    assert_matches_scenes(write_video(tmp_path / name, SCENES, fps=24, **encoding))


@pytest.mark.parametrize("name", ["concat:a|b.mp4", "12:30:00.mp4", "-i %03d #1?.MP4", "caméra 入口", "\udce9.mp4"])
def test_special_characters_in_a_file_name_are_not_interpreted(clip, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert_matches_scenes(Path(shutil.copy(clip, name)))


def test_redundant_frames_are_skipped_and_sampled_frames_are_exact(tmp_path):
    path = write_video(tmp_path / "a.mp4", SCENES, fps=30, options={"x264-params": "bframes=3:b-adapt=0"})
    with av.open(path) as container:
        expected = {round(frame.time, 3): frame.to_ndarray() for frame in container.decode(video=0)}
    with VideoFile(path) as video:
        decoded = {round(t, 3): frame.to_ndarray() for t, frame in video.read_frames()}
    slot_start_times = {get_slot_index(t): t for t in reversed(expected)}.values()
    assert len(decoded) < 0.7 * len(expected)
    assert all(np.array_equal(decoded[t], expected[t]) for t in slot_start_times)


@pytest.mark.parametrize(
    ("name", "shift"),
    [
        ("starts-late.mp4", lambda t: 500),
        ("starts-late.mkv", lambda t: 500),
        ("wraps.ts", lambda t: 95441),
        ("jumps.ts", lambda t: 37600 * (t >= 2)),
        ("jumps.mkv", lambda t: 37600 * (t >= 2)),
    ],
)
def test_times_start_at_zero_despite_timestamp_offsets_and_jumps(clip, tmp_path, name, shift):
    assert_matches_scenes(remux_video(clip, tmp_path / name, shift))


def test_concatenated_recordings_are_continuous_across_size_and_clock_changes(tmp_path):
    head = write_video(tmp_path / "head.ts", SCENES[:1], fps=20)
    tail = write_video(tmp_path / "tail.ts", SCENES[1:], fps=20, size=(320, 180))
    (tmp_path / "joined.ts").write_bytes(head.read_bytes() + tail.read_bytes())
    images = assert_matches_scenes(tmp_path / "joined.ts")
    assert (images[0].shape, images[-1].shape) == ((120, 160, 3), (180, 320, 3))


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_motion_triggered_recording_keeps_its_gaps(tmp_path, suffix):
    times = [0, 0.1, 0.5, 0.6, 90, 90.5, 91]
    path = write_frames(tmp_path / f"a.{suffix}", ((t, draw_frame("grey", t)) for t in times), options={"bf": "0"})
    with VideoFile(path) as video:
        assert [t for t, _ in video.read_frames()] == pytest.approx(times)
        assert video.get_end_status().error is None


@pytest.mark.parametrize("suffix", ["ts", "m2ts"])
def test_pause_in_a_transport_stream_keeps_its_time_and_is_a_gap(tmp_path, suffix):
    source = write_video(tmp_path / "source.mp4", SCENES, fps=20, options={"bf": "0"})
    path = remux_video(source, tmp_path / f"a.{suffix}", lambda t: 60 * (t >= 2))
    with VideoFile(path) as video:
        colours = {t: get_nearest_colour(convert_frame(frame, 32)) for t, frame in video.read_frames()}
        status = video.get_end_status()
    assert min(t for t, colour in colours.items() if colour == "red") == 62
    assert StreamHistory.find_gaps([Score(t=t, score=0, classes={}) for t in colours]) == [(1.95, 62)]
    assert (status.error, status.duration_s) == (None, 64)
    with av.open(io.BytesIO(cut_clip(path, 62, 62.5))) as container:
        assert {get_nearest_colour(convert_frame(frame, 32)) for frame in container.decode(video=0)} == {"red"}


def test_one_corrupt_timestamp_in_a_transport_stream_is_not_a_pause(tmp_path):
    source = write_video(tmp_path / "source.mp4", SCENES, fps=20, options={"bf": "0"})
    path = tmp_path / "a.ts"
    with av.open(source) as original, av.open(path, "w") as copy:
        stream = copy.add_stream_from_template(original.streams.video[0])
        for index, packet in enumerate(packet for packet in original.demux(video=0) if packet.size):
            packet.pts += int(100 / packet.time_base) * (index == 30)
            packet.stream = stream
            copy.mux(packet)
    assert_matches_scenes(path)


def test_recording_that_starts_between_keyframes_is_complete(tmp_path):
    path = write_noise_video(tmp_path / "a.ts")
    path.write_bytes(path.read_bytes()[188 * 60 :])
    _, status = read_file(path)
    assert (status.error, status.analysed_s) == (None, pytest.approx(7, abs=0.11))


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "flv", "ts"])
def test_audio_longer_than_the_video_is_not_truncation(clip, tmp_path, suffix):
    assert_matches_scenes(remux_video(clip, tmp_path / f"a.{suffix}", audio_s=7))


def test_rotation_and_pixel_aspect_are_applied(tmp_path):
    def configure_stream(stream):
        stream.set_display_rotation(90)
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    stored = np.hstack([draw_frame("red", 0, (80, 120), False), draw_frame("blue", 0, (80, 120), False)])
    images, _ = read_file(write_frames(tmp_path / "a.mp4", [(0, stored)], prepare=configure_stream))
    assert images[0].shape == (240, 120, 3)
    assert (get_nearest_colour(images[0][:100]), get_nearest_colour(images[0][140:])) == ("blue", "red")


@pytest.mark.parametrize("fraction", [0.4, 0.75, 0.985])
@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("a.mp4", {"muxer": {"movflags": "faststart"}}),
        ("fragments.mp4", {"muxer": {"movflags": "frag_keyframe+empty_moov"}}),
        ("no-length.mkv", {"muxer": {"live": "1"}}),
        *((f"a.{suffix}", {}) for suffix in ("mkv", "ts", "avi", "flv", "h264", "mpg")),
    ],
)
def test_truncated_file_yields_its_frames_and_reports_truncation(tmp_path, name, encoding, fraction):
    path = write_noise_video(tmp_path / name, **encoding)
    os.truncate(path, int(path.stat().st_size * fraction))
    images, status = read_file(path)
    assert "ends early" in status.error
    assert status.analysed_s == pytest.approx(8 * fraction, abs=0.6)
    assert len(images) >= 4 * status.analysed_s - 2


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "avi"])
@pytest.mark.parametrize("zeroed_range", [(0.3, 0.7), (0.5, 0.98)], ids=["middle", "end"])
def test_zeroed_byte_range_is_reported(tmp_path, suffix, zeroed_range):
    path = write_noise_video(tmp_path / f"a.{suffix}")
    data = np.fromfile(path, np.uint8)
    data[int(len(data) * zeroed_range[0]) : int(len(data) * zeroed_range[1])] = 0
    data.tofile(path)
    _, status = read_file(path)
    assert status.error is not None
    assert 2 < status.analysed_s < 6
    with VideoFile(path) as video:
        assert status.end_s == pytest.approx(max(t for t, _ in video.read_frames()), abs=0.4)


def write_video_with_bit_errors(path, damaged_indices):
    """Write 80 frames, and overwrite 32 bytes in the middle of those at `damaged_indices`."""
    source = write_noise_video(path.with_name("source.ts"), options={"bf": "0"})
    with av.open(source) as original, av.open(path, "w") as copy:
        stream = copy.add_stream_from_template(original.streams.video[0])
        for index, packet in enumerate(packet for packet in original.demux(video=0) if packet.size):
            if index in damaged_indices:
                data, offset = bytes(packet), packet.size // 2
                packet.update(data[:offset] + b"\xff" * 32 + data[offset + 32 :])
            packet.stream = stream
            copy.mux(packet)
    return path


@pytest.mark.parametrize("suffix", ["ts", "mp4", "mkv", "h264"])
def test_complete_file_with_bit_errors_reports_corrupt_packets(tmp_path, suffix):
    images, status = read_file(write_video_with_bit_errors(tmp_path / f"a.{suffix}", range(5, 80)))
    assert "corrupt packets" in status.error and "early" not in status.error
    assert (len(images), status.analysed_s, status.duration_s) == (32, pytest.approx(8), pytest.approx(8))


def test_a_few_corrupt_frames_in_the_middle_are_not_an_error(tmp_path):
    assert read_file(write_video_with_bit_errors(tmp_path / "a.ts", range(38, 40)))[1].error is None


def test_damaged_start_is_reported(tmp_path):
    path = write_noise_video(tmp_path / "a.mp4")
    data = np.fromfile(path, np.uint8)
    data[100 : len(data) // 3] = 0
    data.tofile(path)
    status = read_file(path)[1]
    assert "damaged" in status.error
    assert (status.duration_s, status.analysed_s) == (8, pytest.approx(5.3, abs=0.4))


def test_recorder_header_before_a_transport_stream_is_not_truncation(tmp_path):
    path = write_video(tmp_path / "a.ts", SCENES, fps=20)
    path.write_bytes(b"RECORDER" * 5 + path.read_bytes())
    assert_matches_scenes(path)


def write_audio_file(path):
    with av.open(path, "w") as container:
        audio = container.add_stream("aac", 8000, layout="mono")
        cover = container.add_stream("png", width=32, height=32)
        cover.codec_context.pix_fmt, cover.disposition = "rgb24", av.stream.Disposition.attached_pic
        container.mux(cover.encode(av.VideoFrame(32, 32, "rgb24")) + cover.encode(None))
        container.mux(audio.encode(create_silence(1)) + audio.encode(None))


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("missing.mp4", lambda path, clip: None, "no such file"),
        ("empty.mp4", lambda path, clip: path.touch(), "empty"),
        ("directory.mp4", lambda path, clip: path.mkdir(), "directory"),
        ("pipe.mp4", lambda path, clip: os.mkfifo(path), "not a regular file"),
        ("notes.txt", lambda path, clip: path.write_text("12345\n" * 4000), "not a video"),
        ("no-index.mp4", lambda path, clip: path.write_bytes(clip.read_bytes()[:2000]), "no readable index"),
        ("audio.mp4", lambda path, clip: write_audio_file(path), "only audio"),
        ("photo.jpg", lambda path, clip: av.VideoFrame(64, 64, "yuv420p").save(path), "still image"),
        ("list.mp4", lambda path, clip: path.write_text("ffconcat version 1.0\nfile 'neighbour'\n"), "playlist"),
        ("list.m3u8", lambda path, clip: path.write_text(f"#EXTM3U\n#EXTINF:9,\n{clip}\n#EXT-X-ENDLIST\n"), "playlist"),
        ("wide.mp4", lambda path, clip: write_video(path, [("red", 0.1)], size=(8200, 16)), "8200x16.*limit of 8192"),
    ],
)
def test_non_video_is_rejected_with_the_cause(clip, tmp_path, name, write, cause):
    shutil.copy(clip, tmp_path / "neighbour")
    write(tmp_path / name, clip)
    with pytest.raises(InputError, match=cause):
        VideoFile(tmp_path / name)


@pytest.mark.skipif(not (SHARED / "make_inputs.sh").exists(), reason="../shared/make_inputs.sh is absent")
@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="the ffmpeg command is absent")
def test_files_written_by_the_ffmpeg_command(tmp_path):
    clip = write_video(tmp_path / "clip.mp4", SCENES, fps=30, size=(320, 240))
    subprocess.run(["bash", SHARED / "make_inputs.sh", clip, tmp_path], check=True)
    for path in (tmp_path / "same").iterdir():
        assert_matches_scenes(path)
    for path in (tmp_path / "partial").iterdir():
        assert "ends early" in read_file(path)[1].error
    for path in (tmp_path / "refused").glob("*.*"):
        with pytest.raises(InputError):
            VideoFile(path)
