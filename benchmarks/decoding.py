"""Measures the cost of decoding without a model: per live camera, and for files against decoding every frame.

python -m benchmarks.decoding [--cameras 16] [--seconds 45]
"""

import tempfile
import time
from collections import Counter
from pathlib import Path

import av
import psutil

from benchmarks.common import create_parser
from schemas.sampling import SAMPLES_PER_S
from service.loadtest.rtsp_server import RtspTestServer
from service.loadtest.video_fixtures import FORMATS, FPS, EncodedVideo, create_demo_footage
from workers.types import Sample, SamplingConfig
from workers.video.pool.decoder_pool import DecoderPool
from workers.video.pool.messages import CameraSource, FileEnded, FileSource, SamplesDropped
from workers.video.sources.video_file import VideoFile

SAMPLING = SamplingConfig(224)


def measure_decoders(pool: DecoderPool[int]) -> tuple[float, float]:
    """Return the decoders' total CPU seconds and PSS in MB."""
    decoders = [psutil.Process(pid) for pid in pool.pids]
    return sum(sum(d.cpu_times()[:2]) for d in decoders), sum(d.memory_full_info().pss for d in decoders) / 2**20


def drain_pool(pool: DecoderPool[int], duration_s: float) -> Counter[str]:
    counts: Counter[str] = Counter()
    deadline = time.monotonic() + duration_s
    while time.monotonic() < deadline:
        for _, message in pool.poll(0.1):
            counts["samples"] += isinstance(message, Sample) and not message.is_crop
            counts["dropped"] += message.count if isinstance(message, SamplesDropped) else 0
    return counts


def measure_cameras(name: str, video: EncodedVideo, camera_count: int, duration_s: float) -> None:
    with RtspTestServer() as rtsp, DecoderPool[int]() as pool:
        for index in range(camera_count):
            url = rtsp.get_url(rtsp.add_camera(video, index / camera_count))
            pool.open(index, CameraSource(url, time.time()), SAMPLING)
            if index == 0:
                drain_pool(pool, 5)
                _, first_mb = measure_decoders(pool)
        drain_pool(pool, 5)
        (start_cpu_s, _), start_own_cpu_s = measure_decoders(pool), time.process_time()
        counts = drain_pool(pool, duration_s)
        (end_cpu_s, total_mb), own_cpu_s = measure_decoders(pool), time.process_time() - start_own_cpu_s
    camera_s = camera_count * duration_s
    print(
        f"{name}: {1000 * (end_cpu_s - start_cpu_s) / camera_s:.1f} ms of CPU per camera-second "
        f"({1000 * own_cpu_s / camera_s:.1f} ms more to play and receive it), "
        f"{(total_mb - first_mb) / (camera_count - 1):.1f} MB per added camera, "
        f"{counts['samples'] / (SAMPLES_PER_S * camera_s):.1%} of samples delivered, {counts['dropped']} dropped"
    )


def write_file(path: Path, video: EncodedVideo, repeats: int) -> None:
    """Re-encode `video` with x264's default B-frames, as editors and phones do, and write it `repeats` times."""
    decoder = av.CodecContext.create("h264", "r")
    with av.open(path.with_suffix(".ts"), "w") as container:
        stream = container.add_stream("libx264", 2 * FPS, {"preset": "veryfast"}, width=640, height=360)
        for index, frame in enumerate(frame for data in video for frame in decoder.decode(av.Packet(data))):
            frame.pts, frame.time_base, frame.pict_type = index, av.AVRational(1, 2 * FPS), 0
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    path.write_bytes(path.with_suffix(".ts").read_bytes() * repeats)


def measure_pool_decode(path: Path) -> tuple[float, float]:
    """Return the decoder's CPU seconds and peak PSS in MB."""
    with DecoderPool[int]() as pool:
        pool.open(0, FileSource(path), SAMPLING)
        pool.poll(60, 1)
        start_cpu_s, peak_mb = measure_decoders(pool)
        while not any(isinstance(message, FileEnded) for _, message in pool.poll(60)):
            peak_mb = max(peak_mb, measure_decoders(pool)[1])
        return measure_decoders(pool)[0] - start_cpu_s, peak_mb


def measure_decode_s(path: Path, every_frame: bool) -> float:
    start = time.process_time()
    with VideoFile(path) as video:
        sum(1 for _ in video.read_frames(every_frame))
    return time.process_time() - start


def measure_files(video: EncodedVideo) -> None:
    with tempfile.TemporaryDirectory() as directory:
        short, long = Path(directory, "short.m2t"), Path(directory, "long.m2t")
        write_file(short, video, 2)
        long.write_bytes(short.read_bytes() * 10)
        speedup = measure_decode_s(short, every_frame=True) / measure_decode_s(short, every_frame=False)
        print(f"Skipping unneeded frames: {speedup:.2f} times as fast")
        (short_s, short_mb), (long_s, long_mb) = measure_pool_decode(short), measure_pool_decode(long)
    print(f"A file ten times longer: {long_s / short_s:.1f} times the CPU, {long_mb:.0f} MB against {short_mb:.0f} MB")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--cameras", type=int, default=16, help="at 360p; a quarter as many at 1080p")
    parser.add_argument("--seconds", type=float, default=45)
    arguments = parser.parse_args()
    count, seconds = arguments.cameras, arguments.seconds
    moving = create_demo_footage(FORMATS["360p"], 1).loop_video
    measure_cameras("360p, moving", moving, count, seconds)
    measure_cameras("360p, still", create_demo_footage(FORMATS["360p"], 0).loop_video, count, seconds)
    measure_cameras("1080p, moving", create_demo_footage(FORMATS["1080p"], 1).loop_video, max(2, count // 4), seconds)
    measure_files(moving)


if __name__ == "__main__":
    main()
