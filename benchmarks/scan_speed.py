"""Times `scan --review off` against the encoder alone, on a longer video, with new definitions, and resumed.

python -m benchmarks.scan_speed [--seconds 60]

The footage is FFmpeg's moving test pattern, 640x360 H.264 at 15 frames/s. No two of its frames are equal, so none is
skipped as still or found in the cache.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import create_parser
from benchmarks.timed_scan import ScanMeasurement, measure_scan, run_ffmpeg
from schemas.settings import ModelSettings
from workers.inference.factory import load_encoder

BATCH_SIZE = 32


def write_pattern(root: Path, seconds: float, hue: int) -> Path:
    path, source = root / f"{hue}.mp4", f"testsrc2=s=640x360:r=15:d={seconds},hue=h={hue}"
    run_ffmpeg("-f", "lavfi", "-i", source, "-c:v", "libx264", "-preset", "veryfast", "-g", 30, path)
    return path


def measure_encoder_rate(cache_dir: Path, batch_count: int) -> float:
    encoder = load_encoder(ModelSettings(cache_dir=cache_dir))
    shape = BATCH_SIZE, encoder.input_px, encoder.input_px, 3
    images = list(np.random.default_rng(0).integers(0, 256, shape, np.uint8))
    encoder.embed_images(images[:8])
    start = time.perf_counter()
    for _ in range(batch_count):
        encoder.embed_images(images)
    return batch_count * BATCH_SIZE / (time.perf_counter() - start)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="the length of the shorter video")
    seconds = parser.parse_args().seconds
    with TemporaryDirectory() as directory:
        root = Path(directory)

        def run_scan(video: Path, *options: str) -> ScanMeasurement:
            return measure_scan(root / "cache", video, "--review", "off", *options)

        run_scan(write_pattern(root, 0.1, 0))  # Warms the text embedding cache and the page cache.
        startup = run_scan(write_pattern(root, 0.1, 90))
        short = run_scan(write_pattern(root, seconds, 180))
        long = run_scan(video := write_pattern(root, 10 * seconds, 270))
        redefined = run_scan(video, "--abnormal", "flooding", "--normal", "a dry floor")
        resumed = run_scan(video)
        replayed = run_scan(video, "--sensitivity", "0.6")  # With no new text to embed, no model loads.
        encoder_rate = measure_encoder_rate(root / "cache", batch_count=max(1, round(seconds / 6)))

    print(f"{'':14}{'video, s':>10}{'wall, s':>10}{'embedded':>10}{'peak, MB':>10}")
    runs = {"start-up": startup, "short": short, "ten times": long, "redefined": redefined}
    runs |= {"new setting": replayed, "resumed": resumed}
    for title, run in runs.items():
        print(f"{title:14}{run.video_s:10.0f}{run.wall_s:10.1f}{run.embedded_count:10}{run.peak_mb:10.0f}")
    rate = (long.embedded_count - startup.embedded_count) / (long.wall_s - startup.wall_s)
    gross_ratio = long.embedded_count / long.wall_s / encoder_rate
    print(f"\nEncoder alone: {encoder_rate:.1f} images/s, in batches of {BATCH_SIZE}.")
    print(f"scan: {rate:.1f} images/s, {rate / encoder_rate:.0%} of that; {gross_ratio:.0%} counting start-up.")
    growth = (long.wall_s - startup.wall_s) / (short.wall_s - startup.wall_s)
    print(f"Ten times the video: {growth:.1f} times the time, {long.peak_mb / short.peak_mb:.2f} times the memory.")
    print(f"New definitions: {long.wall_s / redefined.wall_s:.1f} times as fast as the first.")


if __name__ == "__main__":
    main()
