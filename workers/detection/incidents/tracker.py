"""One stream's open and recently closed incidents."""

from collections import deque
from datetime import datetime

from schemas.incidents import Incident
from schemas.sampling import SLOT_INTERVAL_S
from workers.detection.detection_model import DetectionModel
from workers.detection.incidents.hysteresis import ActiveInterval
from workers.detection.incidents.state import IncidentState, create_stable_id
from workers.detection.incidents.thresholds import Thresholds
from workers.detection.results import IncidentUpdate


class IncidentTracker:
    def __init__(self, stream_id: str, origin: datetime | None) -> None:
        self.origin = origin
        self.open: dict[str, IncidentState] = {}
        self.closed: deque[Incident] = deque(maxlen=256)
        self._stream_id = stream_id

    def create_id(self, label: str, id_time_s: float) -> str:
        return create_stable_id(self._stream_id, label, round(id_time_s, 3))

    def create_state(
        self, label: str, id_time_s: float, start_s: float, t: float, model: DetectionModel, thresholds: Thresholds
    ) -> IncidentState:
        incident = Incident(
            id=self.create_id(label, id_time_s),
            stream_id=self._stream_id,
            label=label,
            start_s=round(start_s, 3),
            alert_s=round(t, 3),
            peak_s=round(t, 3),
            score=0,
            explanation="",
            definitions_version=model.definitions.version,
        )
        opening_threshold = float(thresholds.opening[model.labels.index(label)])
        cues = [model.definitions.get_conditions(label).subject, *model.graphs[label].layers[0]]
        return IncidentState(incident, cues, self.origin, opening_threshold)

    def close_incident(self, interval: ActiveInterval) -> IncidentUpdate:
        state = self.open.pop(interval.label)
        state.set_end(interval.last_s + SLOT_INTERVAL_S)
        self.closed.append(state.incident)
        return state.create_update("closed")

    def has_only_dismissed(self) -> bool:
        """Check that every open incident is dismissed. False for a file, which must not depend on verdict latency."""
        return self.origin is not None and all(state.status == "dismissed" for state in self.open.values())
