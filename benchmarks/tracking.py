"""Compares tracks, counts and line crossings with MOTChallenge ground truth, with the real detector.

python -m benchmarks.tracking SETS/tracks/PETS09-S2L1.mp4

NAME.gt.txt lies beside the video. Counts and IDF1 (at an IoU of 0.5) are computed on the sampled frames, from the
tracks that a rule would count at that time. True crossings are counted on every frame.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import shapely
from scipy.optimize import linear_sum_assignment

from benchmarks.common import create_parser
from benchmarks.object_observations import build_model, iter_observations
from schemas.rules import Rules
from workers.detection.object_rules.rule import MIN_CONFIDENCE
from workers.detection.object_rules.rule_set import ObjectRuleSet
from workers.detection.observations import Observation
from workers.tracking.geometry import Line, compute_signed_distance, get_bottom_centre, intersects_line
from workers.types import Box

LINES: dict[str, Line] = {
    "west": ((0.3, 0), (0.3, 1)),
    "middle": ((0.5, 0), (0.5, 1)),
    "east": ((0.7, 0), (0.7, 1)),
    "front": ((0, 0.55), (1, 0.55)),
}
DIRECTIONS = {"forward": "left to right", "backward": "right to left"}


class GroundTruth(NamedTuple):
    boxes: dict[int, dict[int, Box]]
    """By frame index, then by id."""
    frame_rate: float


def read_ground_truth(video: Path) -> GroundTruth:
    with av.open(video) as container:
        frame, frame_rate = next(container.decode(video=0)), float(container.streams.video[0].average_rate or 0)
    boxes = defaultdict(dict)
    for number, track_id, x, y, width, height, is_counted in np.loadtxt(video.with_suffix(".gt.txt"), delimiter=","):
        if is_counted:
            box = np.array([x, y, x + width, y + height]) / ((frame.width, frame.height) * 2)
            boxes[int(number) - 1][int(track_id)] = tuple(box.tolist())
    return GroundTruth(boxes, frame_rate)


def count_true_crossings(truth: GroundTruth, line: Line) -> Counter[str]:
    paths = defaultdict(list)
    for _, boxes in sorted(truth.boxes.items()):
        for track_id, box in boxes.items():
            paths[track_id].append(get_bottom_centre(box))
    counts = Counter[str]()
    for start, end in [*pairwise(path) for path in paths.values()]:
        was_right, is_right = (compute_signed_distance(line, point, 1) > 0 for point in (start, end))
        if was_right != is_right and intersects_line(line, start, end):
            counts["forward" if is_right else "backward"] += 1
    return counts


def compute_idf1(frames: Sequence[tuple[dict[int, Box], dict[int, Box]]]) -> float:
    """`frames` holds the true and the tracked boxes of each frame, by id."""
    overlaps = np.zeros([max((key for frame in frames for key in frame[side]), default=0) + 1 for side in (0, 1)])
    for expected, actual in frames:
        for true_id, true_box in expected.items():
            for track_id, box in actual.items():
                first, second = shapely.box(*true_box), shapely.box(*box)
                overlaps[true_id, track_id] += (first & second).area >= 0.5 * (first | second).area
    matched_count = overlaps[linear_sum_assignment(overlaps, maximize=True)].sum()
    return float(200 * matched_count / sum(len(expected) + len(actual) for expected, actual in frames))


def report_tracking(observations: Sequence[Observation], truth: GroundTruth) -> None:
    entries = {
        (name, direction): f"a person crosses the {name} line from {words}"
        for name in LINES
        for direction, words in DIRECTIONS.items()
    }
    rule_set, crossing_counts, frames = ObjectRuleSet("video", 0.5, None, None), Counter[str](), []
    rule_set.reconfigure(build_model(list(entries.values())), Rules(lines=LINES))
    for observation in observations:
        _, updates = rule_set.process_observation(observation, b"", is_healthy=True)
        crossing_counts.update(update.incident.label for update in updates if update.kind == "opened")
        tracks = [each for each in rule_set.tracker.tracks if each.is_visible and each.confidence >= MIN_CONFIDENCE]
        frames.append((truth.boxes[round(observation.t * truth.frame_rate)], {each.id: each.box for each in tracks}))
    count_error = np.mean([abs(len(expected) - len(actual)) for expected, actual in frames])
    print(f"IDF1 {compute_idf1(frames):.1f}, mean count error {count_error:.2f}, on {len(frames)} frames")
    for name, line in LINES.items():
        expected = count_true_crossings(truth, line)
        print(
            f"{name:8}", *(f"{each} {crossing_counts[entries[name, each]]} of {expected[each]};" for each in DIRECTIONS)
        )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("video", type=Path)
    video = parser.parse_args().video
    report_tracking(list(iter_observations(video, build_model(["a person"]))), read_ground_truth(video))


if __name__ == "__main__":
    main()
