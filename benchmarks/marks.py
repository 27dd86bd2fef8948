"""Measures how many false incidents one mark removes, and whether it hides a real event.

python -m benchmarks.marks SET_DIR... [--sensitivity S] [--mark-sensitivity S]

For each class, the first false incident of each test video is marked wrong. The later false incidents of that class
in the video are counted with and without the mark. The mark is also applied to every other video of the set, as it
would be to later uploads, and the real events that then have no incident are counted. Review is off.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.common import create_parser
from schemas.datasets import LabelledVideo
from schemas.incidents import Incident
from schemas.rules import Rules
from schemas.settings import DetectionSettings, ModelSettings
from service.batch.model_provider import ModelProvider
from service.components import ComponentFactory
from service.evaluation.datasets import read_dataset
from workers.detection.detection_model import DetectionModel
from workers.detection.marks import EmbeddedMark, embed_mark
from workers.detection.observations import Observation
from workers.pipeline.profile_training import observe_videos
from workers.pipeline.replay import replay_observations

REACTION_S = 5.0
"""The mark is created this long after its incident closes, and uses no later observation."""


def detect_incidents(
    observations: Sequence[Observation], model: DetectionModel, sensitivity: float, *marks: EmbeddedMark
) -> list[Incident]:
    settings = DetectionSettings(sensitivity=sensitivity)
    return replay_observations(observations, model, Rules(), settings, "benchmark", marks=marks)[1]


def is_real(incident: Incident, video: LabelledVideo) -> bool:
    return any(event.start_s < (incident.end_s or 0) and incident.start_s < event.end_s for event in video.events)


def measure_marks(
    videos: Mapping[LabelledVideo, list[Observation]],
    model: DetectionModel,
    sensitivity: float,
    mark_sensitivity: float,
) -> Counter[str]:
    def is_detected(video: LabelledVideo, *marks: EmbeddedMark) -> bool:
        return any(is_real(each, video) for each in detect_incidents(videos[video], model, sensitivity, *marks))

    detected = [video for video in videos if video.events and is_detected(video)]
    counts = Counter({"detected real events": len(detected)})
    all_marks = []
    for video, observations in videos.items():
        incidents = detect_incidents(observations, model, mark_sensitivity)
        false_incidents = [each for each in incidents if not is_real(each, video)]
        for first in {each.label: each for each in reversed(false_incidents)}.values():
            end_s = first.end_s or 0
            mark = embed_mark(first, None, [each for each in observations if each.t <= end_s + REACTION_S])
            all_marks.append(mark)
            remaining = detect_incidents(observations, model, mark_sensitivity, mark)
            for name, found in (("without the mark", incidents), ("with the mark", remaining)):
                same_class = [each for each in found if each.label == first.label and not is_real(each, video)]
                counts[f"later false incidents {name}"] += sum(each.start_s > end_s for each in same_class)
                counts[f"marked incidents {name}"] += any(each.start_s <= end_s for each in same_class)
    counts["real events lost with all marks"] = sum(not is_detected(video, *all_marks) for video in detected)
    return counts


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("datasets", nargs="+", type=Path, metavar="SET_DIR")
    parser.add_argument("--sensitivity", type=float, default=0.5, help="for the real events")
    parser.add_argument("--mark-sensitivity", type=float, default=0.5, help="a higher value gives more false incidents")
    arguments, models = parser.parse_args(), ModelProvider(ComponentFactory(), ModelSettings())
    for dataset in map(read_dataset, arguments.datasets):
        assert dataset.lists, f"{dataset.name} has no definitions.json"
        videos, model = dataset.get_split("test"), models.build_detection_model(dataset.lists, None)
        observed = observe_videos(
            models.vision_models, (video.path for video in videos), None, models.settings.cache_dir
        )
        by_video = dict(zip(videos, observed, strict=True))
        print(dataset.name)
        for name, count in measure_marks(by_video, model, arguments.sensitivity, arguments.mark_sensitivity).items():
            print(f"  {name:42}{count:6}", flush=True)


if __name__ == "__main__":
    main()
