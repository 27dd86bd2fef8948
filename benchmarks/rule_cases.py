"""Checks whether each rule of a case file opens an incident on its video, with the real models.

python -m benchmarks.rule_cases SETS/rule_cases.csv

The columns are rule, video (relative to the file), expected (`incident` or `none`) and not_before_s, before which the
score must stay under 0.5. A video's rules share one detection pass, which stops once all of them have an incident.
"""

import csv
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from benchmarks.common import create_parser
from benchmarks.object_observations import build_model, iter_observations
from schemas.rules import Rules
from schemas.settings import DetectionSettings
from workers.detection.detection_model import DetectionModel
from workers.detection.observations import Observation
from workers.detection.stream_analyzer import StreamAnalyzer


def find_alert_times(model: DetectionModel, observations: Iterable[Observation]) -> dict[str, float]:
    """Return, by label, the first time at which a rule has an incident or a score of 0.5."""
    analyzer, times = StreamAnalyzer("video", model, Rules(), DetectionSettings(review="off")), dict[str, float]()
    for observation in observations:
        result = analyzer.process_observation(observation)
        labels = [label for label, score in result.score.classes.items() if score >= 0.5] if result.score else []
        times = dict.fromkeys([*labels, *(update.incident.label for update in result.updates)], observation.t) | times
        if len(times) == len(model.definitions.abnormal):
            break
    return times


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("case_file", type=Path)
    parser.add_argument("--videos", type=Path, help="The videos' directory. Default: that of the case file.")
    arguments = parser.parse_args()
    cases, outcomes, early_count = defaultdict(list), defaultdict(list), 0
    for case in csv.DictReader(arguments.case_file.read_text().splitlines()):
        cases[case["video"]].append(case)
    for video, rows in cases.items():
        model = build_model([row["rule"] for row in rows])
        path = (arguments.videos or arguments.case_file.parent) / video
        times = find_alert_times(model, iter_observations(path, model))
        for row in rows:
            alert_s = times.get(row["rule"])
            is_early = alert_s is not None and alert_s < float(row["not_before_s"] or 0)
            is_correct = (alert_s is not None) == (row["expected"] == "incident") and not is_early
            outcomes[row["expected"]].append(is_correct)
            early_count += is_early
            actual = "none" if alert_s is None else f"{alert_s:.1f} s"
            print(f"{'' if is_correct else 'WRONG':6}{video:34}{row['rule']:40}{actual}", flush=True)
    for expected, results in outcomes.items():
        print(f"Expected {expected}: {sum(results)} of {len(results)} correct")
    print(f"Early: {early_count}")


if __name__ == "__main__":
    main()
