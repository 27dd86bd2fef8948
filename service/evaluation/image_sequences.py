"""Converts directories of frames to video files, so that they go through the same pipeline as other videos."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2

from schemas.datasets import LabelledVideo
from schemas.errors import InputError

_FRAME_NAME = re.compile(r"(\d+)\.(jpe?g|png|tiff?|bmp)", re.IGNORECASE)


@contextmanager
def open_as_video_files(videos: Sequence[LabelledVideo], temporary_root: Path) -> Iterator[list[Path]]:
    """Yield a video file for each of `videos`. Converted files under `temporary_root` are deleted on exit."""
    temporary_root.mkdir(parents=True, exist_ok=True, mode=0o700)
    with TemporaryDirectory(prefix="frames-", dir=temporary_root) as directory:
        yield [
            pack_frames(video.path, video.frame_rate, Path(directory, f"{video.path.name}.avi"))
            if video.frame_rate and video.path.is_dir()
            else video.path
            for video in videos
        ]


def pack_frames(directory: Path, frame_rate: float, output_path: Path) -> Path:
    """Mux the numbered frames as Motion JPEG, which stores JPEG input without re-encoding."""
    paths_by_number = {
        int(match[1]): path for path in directory.iterdir() if (match := _FRAME_NAME.fullmatch(path.name))
    }
    if not paths_by_number:
        raise InputError(f"{directory} contains no numbered frames")
    if max(paths_by_number) - min(paths_by_number) >= len(paths_by_number):
        missing = next(number + 1 for number in sorted(paths_by_number) if number + 1 not in paths_by_number)
        raise InputError(f"{directory} lacks frame {missing}, so its labels would be misaligned")
    frames = [paths_by_number[number] for number in sorted(paths_by_number)]
    rate = Fraction(frame_rate).limit_denominator(1001)
    with av.open(str(output_path), "w") as container:
        stream = container.add_stream("mjpeg", rate)
        assert isinstance(stream, av.VideoStream)
        stream.cctx.height, stream.cctx.width = _read_image(frames[0]).shape[:2]
        stream.cctx.pix_fmt = "yuvj420p"
        for index, frame in enumerate(frames):
            packet = av.Packet(_read_as_jpeg(frame))
            packet.stream, packet.time_base, packet.pts, packet.dts = stream, 1 / rate, index, index
            packet.is_keyframe = True
            container.mux(packet)
    return output_path


def _read_as_jpeg(path: Path) -> bytes:
    if path.suffix.lower() in (".jpg", ".jpeg"):
        return path.read_bytes()
    return cv2.imencode(".jpg", _read_image(path), [cv2.IMWRITE_JPEG_QUALITY, 100])[1].tobytes()


def _read_image(path: Path) -> cv2.typing.MatLike:
    if (image := cv2.imread(str(path))) is None:
        raise InputError(f"{path} is not a readable image")
    return image
