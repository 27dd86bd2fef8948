"""Converts between labels, which detection uses, and subjects, which are all that review is asked about."""

from schemas.reviews import FrameEvidence, Verdict, Window
from workers.detection.detection_model import DetectionModel


class SubjectMapper:
    def __init__(self) -> None:
        self._subjects: dict[str, dict[str, str]] = {}
        """By the id of each pending window: its subjects, by label."""

    def convert_window(self, window: Window, model: DetectionModel) -> Window:
        subjects = {label: model.definitions.get_conditions(label).subject for label in window.questions}
        self._subjects[window.id] = subjects
        questions = {subjects[label]: question for label, question in window.questions.items()}
        return window.model_copy(update={"questions": questions, "normal": list(model.normal_subjects)})

    def convert_verdict(self, verdict: Verdict) -> Verdict:
        subjects = self._subjects.pop(verdict.window_id, {})

        def index_by_label(values: dict[str, float]) -> dict[str, float]:
            return {label: values[subject] for label, subject in subjects.items() if subject in values}

        fields = {
            "evidence": index_by_label(verdict.evidence),
            "default_evidence": index_by_label(verdict.default_evidence),
            "frames": [FrameEvidence(t=frame.t, classes=index_by_label(frame.classes)) for frame in verdict.frames],
            "supported": [label for label, subject in subjects.items() if subject in verdict.supported],
        }
        return verdict.model_copy(update=fields)
