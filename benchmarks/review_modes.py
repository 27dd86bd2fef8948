"""Compares the throughput of `scan --review auto` and `--review all`, on the same footage.

python -m benchmarks.review_modes VIDEO_OR_DIR... [--definitions FILE] [--seconds 30]

Use mostly normal footage. Each mode starts with no image embeddings in its cache.
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import create_parser
from benchmarks.timed_scan import measure_scan, run_ffmpeg
from service.batch.video_discovery import find_videos


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--definitions", type=Path)
    parser.add_argument("--seconds", type=float, default=30, help="how much of each video to use")
    arguments = parser.parse_args()
    options = ["--definitions", arguments.definitions] if arguments.definitions else []
    with TemporaryDirectory() as directory:
        root = Path(directory)
        (root / "clips").mkdir()
        for index, video in enumerate(find_videos(arguments.paths)):
            run_ffmpeg("-i", video, "-t", arguments.seconds, "-an", "-c", "copy", root / "clips" / f"{index:03}.mp4")
        run_ffmpeg("-f", "lavfi", "-i", "color=d=0.1", root / "blank.mp4")
        measure_scan(root / "warm", root / "blank.mp4", "--review", "off", *options)  # Embeds the texts.
        caches = {mode: shutil.copytree(root / "warm", root / mode) for mode in ("off", "auto", "all")}
        runs = {mode: measure_scan(cache, root / "clips", "--review", mode, *options) for mode, cache in caches.items()}

    print(f"{'review':8}{'video, s':>10}{'wall, s':>10}{'video-s/s':>11}{'incidents':>11}")
    for mode, run in runs.items():
        count = sum(incident["status"] != "dismissed" for result in run.results for incident in result["incidents"])
        print(f"{mode:8}{run.video_s:10.0f}{run.wall_s:10.1f}{run.video_s / run.wall_s:11.2f}{count:11}")
    print(f"\nauto is {runs['all'].wall_s / runs['auto'].wall_s:.1f} times as fast as all, counting start-up.")


if __name__ == "__main__":
    main()
