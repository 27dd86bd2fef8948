"""A file's cached samples give exactly the same results as decoding it."""

import errno
import os
import shutil
from fractions import Fraction

import pytest

from schemas.settings import DetectionSettings
from tests.integration.workers.video.test_files import remux_video, write_noise_video
from tests.support.fakes import ColourEncoder, ScriptedVlm, create_vision_models
from tests.support.streams import ENCODER, build_colour_model
from tests.support.videos import draw_frame, write_frames, write_video
from workers.images import convert_frame, encode_jpeg
from workers.pipeline import file_embedding, sample_cache
from workers.pipeline.file_scanner import FileScanner
from workers.pipeline.profile_training import observe_videos
from workers.pipeline.sample_format import SampleFileWriter
from workers.suvad.reviewer import Reviewer
from workers.video.clips.frame_extractor import FrameExtractor, create_frame_reference
from workers.video.sampling.sampler import SNAPSHOT_SIDE_PX
from workers.video.sources.video_file import VideoFile

SCENES = [("grey", 3), ("red", 2), ("grey", 1)]
FRAME_SIZE = (64, 48)
FORMATS = {
    **{f"a.{suffix}": {} for suffix in ("mp4", "mkv", "ts", "flv", "avi", "h264")},
    "recorder.mpg": {"options": {"bf": "0"}},
    "hevc.mp4": {"codec": "libx265"},
    "ten-bit.mp4": {"pix_fmt": "yuv422p10le"},
    "interlaced.ts": {"options": {"flags": "+ildct"}},
    "fragments.mp4": {"muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "no-length.mkv": {"muxer": {"live": "1"}},
    "a.webm": {"codec": "libvpx"},
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
    "xvid.avi": {"codec": "mpeg4", "options": {"bf": "2"}},
    "a.wmv": {"codec": "wmv2"},
    "mpeg2.vob": {"codec": "mpeg2video", "options": {"bf": "2"}},
    "\udce9 12:30.mp4": {},
}
TIMESTAMP_SHIFTS = {
    "starts-late.mp4": lambda t: 500,
    "wraps.ts": lambda t: 95441,
    "jumps.ts": lambda t: 37600 * (t >= 2),
    "jumps.mkv": lambda t: 37600 * (t >= 2),
}


class RecordingReviewer(Reviewer):
    def __init__(self):
        super().__init__(ScriptedVlm(), lambda: ENCODER)
        self.windows = {}

    def review_window(self, window, deadline=None):
        self.windows[window.id] = window
        return super().review_window(window, deadline)


def scan_files(paths, cache_dir, review="auto", encoder=ENCODER, progress=None):
    reviewer = RecordingReviewer()
    scanner = FileScanner(
        create_vision_models(encoder), reviewer, build_colour_model(), DetectionSettings(review=review), cache_dir
    )
    return list(scanner.scan_files(paths, progress)), reviewer.windows


def list_entries(cache_dir):
    return sorted((cache_dir / "samples").iterdir())


@pytest.fixture
def decoded_paths(monkeypatch):
    """The paths that are passed to the decoder pool."""
    paths, source = [], file_embedding.FileSource
    monkeypatch.setattr(file_embedding, "FileSource", lambda path: paths.append(path) or source(path))
    return paths


@pytest.fixture
def clip(tmp_path):
    return write_video(tmp_path / "videos" / "clip.mp4", SCENES, size=FRAME_SIZE)


@pytest.fixture
def cache_dir(tmp_path):
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def edge_case_files(tmp_path_factory):
    """Files that can be read completely, and files that cannot."""

    def set_rotation_and_aspect_ratio(stream):
        stream.set_display_rotation(90)
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    directory = tmp_path_factory.mktemp("edge_cases")
    readable = [
        write_video(directory / name, SCENES, fps=24, size=FRAME_SIZE, **options) for name, options in FORMATS.items()
    ]
    readable += [remux_video(readable[0], directory / name, shift) for name, shift in TIMESTAMP_SHIFTS.items()]
    readable.append(
        write_video(directory / "phone.mp4", SCENES, size=FRAME_SIZE, prepare=set_rotation_and_aspect_ratio)
    )
    readable.append(
        write_video(directory / "still.mp4", [("grey", 12), ("red", 12)], fps=2, size=FRAME_SIZE, moving=False)
    )
    sparse = ((t, draw_frame("red" if t > 1 else "grey", t, FRAME_SIZE)) for t in [0, 0.1, 0.5, 0.6, 90, 90.5, 91])
    readable.append(write_frames(directory / "only-motion.mkv", sparse, options={"bf": "0"}))
    tail = write_video(directory / "tail.ts", SCENES[1:], size=(160, 90)).read_bytes()
    (directory / "joined.ts").write_bytes((directory / "a.ts").read_bytes() + tail)
    (directory / "mid-gop.ts").write_bytes(write_noise_video(directory / "noise.ts", 4).read_bytes()[188 * 60 :])
    (directory / "cut.ts").write_bytes((directory / "noise.ts").read_bytes()[:-5000])
    (directory / "text.mp4").write_text("hello")
    unreadable = [directory / name for name in ("cut.ts", "text.mp4", "absent.mp4")]
    return [*readable, directory / "joined.ts", directory / "mid-gop.ts"], unreadable


@pytest.mark.parametrize("review", ["auto", "all"])
def test_cached_scan_equals_decoded_scan_for_edge_case_files(edge_case_files, cache_dir, decoded_paths, review):
    readable, unreadable = edge_case_files
    paths = [unreadable[0], *readable[:5], *unreadable[1:], *readable[5:]]
    scans, windows = scan_files(paths, cache_dir, review)
    assert [path for path, each in zip(paths, scans, strict=True) if each.result.error] == unreadable
    assert sum(bool(each.snapshots) for each in scans) >= len(readable) - 1 and len(windows) >= len(readable)
    assert len(list_entries(cache_dir)) == len(readable)
    decoded_paths.clear()
    assert scan_files(paths, cache_dir, review) == (scans, windows)
    assert decoded_paths == unreadable


def test_training_gets_the_same_observations_from_the_cache(clip, cache_dir, decoded_paths):
    def get_observations(cache_dir):
        [observations] = observe_videos(create_vision_models(), [clip], cache_dir=cache_dir)
        return [(each.t, each.vectors.tobytes(), each.motion) for each in observations]

    assert get_observations(None) == get_observations(cache_dir) == get_observations(cache_dir) != []
    assert len(decoded_paths) == 2


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "avi", "flv"])
def test_late_frame_is_extracted_without_decoding_the_whole_file(tmp_path, monkeypatch, suffix):
    path = write_noise_video(tmp_path / f"a.{suffix}", 60)
    with VideoFile(path) as video:
        jpegs = {
            t: encode_jpeg(convert_frame(frame, SNAPSHOT_SIDE_PX))
            for t, frame in video.read_frames()
            if t in (20, 57.5)
        }
    decode_calls, get_time = [], VideoFile._assign_frame_time
    monkeypatch.setattr(
        VideoFile, "_assign_frame_time", lambda video, frame: decode_calls.append(0) or get_time(video, frame)
    )
    extractor = FrameExtractor(path)
    assert [extractor.extract_jpeg(create_frame_reference(t, jpegs[t])) for t in (57.5, 20)] == [jpegs[57.5], jpegs[20]]
    assert len(decode_calls) < 300


def test_change_of_file_encoder_fingerprint_or_sampling_code_misses_the_cache(
    clip, cache_dir, decoded_paths, monkeypatch
):
    other = ColourEncoder()
    other.fingerprint = "other precision"
    scan_files([clip], cache_dir)
    scan_files([clip], cache_dir, encoder=other)
    monkeypatch.setattr(sample_cache, "SAMPLING_MODULES", ("workers.video.sampling",))
    scan_files([clip], cache_dir)
    write_video(clip, [("grey", 6)], size=FRAME_SIZE)
    assert scan_files([clip], cache_dir)[0][0].result.incidents == []
    assert len(decoded_paths) == 4


def test_corrupt_entry_is_rebuilt(clip, cache_dir):
    expected = scan_files([clip], cache_dir)
    [entry] = list_entries(cache_dir)
    data = entry.read_bytes()
    for corrupt in (b"", data[:-100], data[:500] + bytes([data[500] ^ 1]) + data[501:]):
        entry.write_bytes(corrupt)
        assert scan_files([clip], cache_dir) == expected
        assert entry.read_bytes() == data


def test_interrupted_scan_changing_file_and_full_disk_leave_no_entry(clip, cache_dir, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(KeyboardInterrupt):
        scan_files([clip], cache_dir, progress=raise_interrupt)
    expected = scan_files([clip], cache_dir, progress=lambda *_: os.utime(clip))
    monkeypatch.setattr(SampleFileWriter, "write_sample", raise_disk_full)
    assert scan_files([clip], cache_dir) == expected
    assert list_entries(cache_dir) == []


def test_file_replaced_during_a_cached_scan_is_reported(clip, cache_dir, tmp_path):
    scan_files([clip], cache_dir)
    other = write_video(tmp_path / "other.mp4", [("blue", 6)], size=FRAME_SIZE)
    [replayed], windows = scan_files([clip], cache_dir, progress=lambda *_: shutil.copy(other, clip))
    assert "changed during the scan" in replayed.result.error
    assert ([each.status for each in replayed.result.incidents], replayed.snapshots, windows) == (["suspected"], {}, {})


def test_full_cache_evicts_old_entries_but_not_those_that_the_scan_needs(clip, cache_dir, decoded_paths, monkeypatch):
    scan_files([clip], cache_dir, "off")
    [old_entry] = list_entries(cache_dir)
    monkeypatch.setattr(sample_cache, "MAX_BYTES", 2.5 * old_entry.stat().st_size)
    paths = [shutil.copy(clip, clip.with_stem(name)) for name in "abc"]
    for expected in (3, 1, 1):
        decoded_paths.clear()
        scan_files(paths, cache_dir, "off")
        assert (len(decoded_paths), len(list_entries(cache_dir)), old_entry.exists()) == (expected, 2, False)


def test_video_in_the_cache_directory_is_keyed_by_content(clip, cache_dir, decoded_paths):
    cache_dir.mkdir()
    first, second = (
        scan_files([shutil.copy(clip, cache_dir / name)], cache_dir, "off")[0][0] for name in ("1.mp4", "2.mp4")
    )
    assert first.result.scores == second.result.scores
    assert len(decoded_paths) == 1


@pytest.mark.parametrize("name", ["a.mp4", "a.h264"])
def test_unseekable_file_is_decoded_only_once(tmp_path, monkeypatch, name):
    path = write_noise_video(tmp_path / name, 60, options={"x264-params": "keyint=infinite:scenecut=0"})
    with VideoFile(path) as video:
        frames = list(video.read_frames(all_frames=True))
    expected = {t: encode_jpeg(convert_frame(frame, SNAPSHOT_SIDE_PX)) for t, frame in frames[::100]}
    decode_calls, get_time = [], VideoFile._assign_frame_time
    monkeypatch.setattr(
        VideoFile, "_assign_frame_time", lambda video, frame: decode_calls.append(0) or get_time(video, frame)
    )
    extractor = FrameExtractor(path)
    assert {t: extractor.extract_jpeg(create_frame_reference(t, jpeg)) for t, jpeg in expected.items()} == expected
    assert len(decode_calls) < len(frames)
