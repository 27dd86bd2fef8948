"""Makes detection request verification on a fixed schedule, for tests of the drivers that answer."""

from workers.detection.detection_model import DetectionModel
from workers.detection.stream_analyzer import StreamAnalyzer
from workers.types import VerificationRequest


def request_verification_each_second(monkeypatch):
    """Return a list that receives the verification of each observation that has one."""
    verifications, process_observation = [], StreamAnalyzer.process_observation

    def process_and_request(analyzer, observation, jpeg, *arguments):
        result = process_observation(analyzer, observation, jpeg, *arguments)
        verifications.extend(filter(None, [observation.verification]))
        if observation.t % 1 == 0:
            result.verification_request = VerificationRequest((jpeg,), None, ("red",), frozenset({"person"}))
        return result

    monkeypatch.setattr(StreamAnalyzer, "process_observation", process_and_request)
    monkeypatch.setattr(DetectionModel, "needs_verification", True)
    return verifications
