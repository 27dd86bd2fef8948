"""Replays stored observations under other definitions, for "try it"."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime

import numpy as np

from schemas.incidents import Incident, Score
from schemas.rules import Rules
from schemas.sampling import GAP_S
from schemas.settings import DetectionSettings
from workers.detection.detection_model import DetectionModel
from workers.detection.marks import EmbeddedMark
from workers.detection.observations import Observation
from workers.pipeline.file_analysis import FileAnalysis, ResultCollector
from workers.types import Verification, VerificationRequest
from workers.video.clips.frame_extractor import create_frame_reference


def replay_observations(
    observations: Iterable[Observation],
    model: DetectionModel,
    rules: Rules,
    settings: DetectionSettings,
    stream_id: str,
    start_time: datetime | None = None,
    marks: tuple[EmbeddedMark, ...] = (),
    verify_candidate: Callable[[VerificationRequest], Verification | None] = lambda _: None,
) -> tuple[list[Score], list[Incident]]:
    """Run detection without review. Incidents close at each gap in `observations`.

    `verify_candidate` gets the requests that no stored verification answers, with frame references instead of JPEGs.
    The references have no valid hash, so `FrameExtractor` reads their frames sequentially.
    """
    analysis = FileAnalysis(stream_id, model, rules, settings.model_copy(update={"review": "off"}), start_time)
    analysis.set_marks(marks)
    results = ResultCollector()
    request, frame_vector, reference = None, np.empty(0, np.float32), b""
    for observation in observations:
        if results.scores and observation.t - results.scores[-1].t > GAP_S:
            results.add_result(analysis.interrupt())
        elif request and not _covers_request(observation.verification, request):
            observation = replace(observation, verification=verify_candidate(request) or observation.verification)
        if not np.array_equal(observation.vectors[0], frame_vector):  # Otherwise, the sampler repeated its JPEG.
            frame_vector, reference = observation.vectors[0], create_frame_reference(observation.t, b"")
        results.add_result(result := analysis.process_observation(observation, reference))
        request = result.verification_request
    results.add_result(analysis.interrupt())
    return results.scores, list(results.incidents.values())


def _covers_request(verification: Verification | None, request: VerificationRequest) -> bool:
    return (
        verification is not None
        and verification.similarities.keys() >= set(request.prompts)
        and verification.object_classes >= request.object_classes
    )
