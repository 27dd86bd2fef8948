"""Opens a video file, or reports why it is not a supported video."""

from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from schemas.errors import InputError
from schemas.limits import MAX_SIDE_PX

# Self-contained formats only. FFmpeg would also follow playlists to other files, and render text as video.
VIDEO_FORMATS = (
    "mov,matroska,mpegts,mpeg,avi,flv,live_flv,asf,ogg,mxf,nut,dv,rm,wtv,ivf,gif,yuv4mpegpipe,"
    "dhav,hxvs,ifv,mxg,h264,hevc,m4v,mpegvideo,obu,av1,mjpeg,mpjpeg"
)
# Opened only so that the error can identify them as audio.
AUDIO_FORMATS = "mp3,wav,flac,aac"
STILL_IMAGE_DISPOSITIONS = Disposition.attached_pic | Disposition.timed_thumbnails | Disposition.still_image


def open_video(path: Path) -> tuple[InputContainer, av.VideoStream]:
    """Open `path` and select its main video stream. Raises InputError with the cause."""
    header = _read_header(path)
    try:
        # Without the prefix, a colon in the file name would select a protocol.
        options = {"format_whitelist": f"{VIDEO_FORMATS},{AUDIO_FORMATS}", "protocol_whitelist": "file"}
        container = av.open(f"file:{path.absolute()}", "r", container_options=options)
    except av.FFmpegError:
        raise InputError(_describe_unsupported_file(header)) from None
    try:
        return container, select_video_stream(container)
    except InputError:
        container.close()
        raise


def select_video_stream(container: InputContainer) -> av.VideoStream:
    """Select the largest video stream, which excludes cover art and the preview track that action cameras add."""
    videos = [stream for stream in container.streams.video if not stream.disposition & STILL_IMAGE_DISPOSITIONS]
    if not videos:
        has_audio = bool(container.streams.audio)
        raise InputError("there is only audio in it, no video" if has_audio else "there is no video in it")
    decodable = [stream for stream in videos if stream.codec_context is not None]
    if not decodable:
        raise InputError("its video codec is not supported")
    stream = max(decodable, key=lambda stream: stream.codec_context.width * stream.codec_context.height)
    check_size(stream.codec_context.width, stream.codec_context.height)
    return stream


def check_size(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE_PX:
        raise InputError(f"its resolution, {width}x{height}, is over the limit of {MAX_SIDE_PX} pixels a side")


def _read_header(path: Path) -> bytes:
    try:
        # Opening a pipe or a device could block indefinitely.
        if path.exists() and not path.is_file():
            raise InputError("it is a directory, not a file" if path.is_dir() else "it is not a regular file")
        with path.open("rb") as file:
            header = file.read(512)
    except OSError as error:
        raise InputError(f"the file cannot be opened: {(error.strerror or 'unknown error').lower()}") from None
    if not header:
        raise InputError("the file is empty")
    return header


def _describe_unsupported_file(header: bytes) -> str:
    if header.removeprefix(b"\xef\xbb\xbf").lstrip().startswith((b"ffconcat", b"#EXTM3U")) or b"<MPD" in header:
        return "it is a playlist, not a video: give the video files themselves"
    if header[4:8] == b"ftyp":
        return "the MP4 has no readable index (moov atom): the recording or the copy was cut short"
    if header.startswith((b"\xff\xd8\xff", b"\x89PNG")):
        return "it is a still image, not a video"
    return "it is not a video in a supported format"
