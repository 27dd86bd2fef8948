"""Evaluates one stream's object rules, and converts their occurrences to incidents."""

from dataclasses import dataclass
from datetime import datetime

from scipy.special import logit

from schemas.incidents import Incident, IncidentObject
from schemas.rules import Rules
from schemas.sampling import SLOT_INTERVAL_S
from workers.detection.detection_model import DetectionModel
from workers.detection.incidents.state import create_stable_id, get_wall_time
from workers.detection.object_rules.evaluator import Occurrence, RuleEvaluator, Scene
from workers.detection.object_rules.explanation import explain_occurrence
from workers.detection.object_rules.line_crossing import CrossingEvaluator
from workers.detection.object_rules.occupancy import OccupancyEvaluator
from workers.detection.object_rules.rule import ObjectRule, resolve_rule
from workers.detection.observations import Observation
from workers.detection.results import MIN_PROBABILITY, IncidentUpdate, UpdateKind
from workers.tracking.tracker import ObjectTracker

PENDING_SCORE = 0.25
MIN_INCIDENT_SCORE = 0.6
MAX_INCIDENT_SCORE = 0.99
MAX_SEARCH_DELAY_S = 2.0
"""Motion that the detector has not searched for this long means that it is overloaded."""
MAX_SEARCH_INTERVAL_S = 70.0


@dataclass
class _OpenIncident:
    rule: ObjectRule
    incident: Incident


class ObjectRuleSet:
    """`origin` is the UTC time of t = 0 on a live stream. `start_time` is that time on any stream, if it is known."""

    def __init__(
        self, stream_id: str, default_sensitivity: float, origin: datetime | None, start_time: datetime | None
    ) -> None:
        self.tracker = ObjectTracker()
        self._stream_id = stream_id
        self._default_sensitivity = default_sensitivity
        self._origin = origin
        self._start_time = start_time
        self._evaluators: dict[str, RuleEvaluator] = {}
        self._open: dict[Occurrence, _OpenIncident] = {}

    def reconfigure(self, model: DetectionModel, rules: Rules) -> list[IncidentUpdate]:
        """Switch to `model` and `rules`, and close the incidents of rules that have changed or no longer exist."""
        previous, self._evaluators = self._evaluators, {}
        for label in model.object_rules:
            rule = resolve_rule(label, model, rules, self._default_sensitivity)
            is_unchanged = label in previous and previous[label].rule == rule
            self._evaluators[label] = previous.pop(label) if is_unchanged else _create_evaluator(rule)
            self._evaluators[label].rule = rule
        return [self._close_incident(each) for each, state in list(self._open.items()) if state.rule.label in previous]

    def interrupt(self) -> list[IncidentUpdate]:
        """End every track and close every incident."""
        self.tracker.update(0.0, None, frozenset())
        self._evaluators = {label: _create_evaluator(each.rule) for label, each in self._evaluators.items()}
        return [self._close_incident(occurrence) for occurrence in list(self._open)]

    def process_observation(
        self, observation: Observation, jpeg: bytes, is_healthy: bool
    ) -> tuple[dict[str, float], list[IncidentUpdate]]:
        """Return each rule's log-odds, which are positive only while it has an open incident, and the updates."""
        t = observation.t
        self.tracker.update(t, observation.detections, observation.plan.object_classes)
        max_delay_s = MAX_SEARCH_DELAY_S if observation.motion.moving_fraction else MAX_SEARCH_INTERVAL_S
        scene = Scene(t, self.tracker, is_healthy, t - self.tracker.last_search_s <= max_delay_s)
        wall_time = get_wall_time(self._start_time, t)
        log_odds, updates, current = {}, list[IncidentUpdate](), set[Occurrence]()
        for label, evaluator in self._evaluators.items():
            occurrences = evaluator.update(scene, evaluator.rule.is_armed(wall_time))
            current.update(occurrences)
            updates += filter(None, (self._update_incident(evaluator.rule, each, t, jpeg) for each in occurrences))
            unmet_score = PENDING_SCORE if evaluator.is_pending else MIN_PROBABILITY
            score = max((self._open[each].incident.score for each in occurrences), default=unmet_score)
            log_odds[label] = float(logit(score))
        return log_odds, [self._close_incident(each) for each in list(self._open) if each not in current] + updates

    def _update_incident(
        self, rule: ObjectRule, occurrence: Occurrence, t: float, jpeg: bytes
    ) -> IncidentUpdate | None:
        """Open the incident, or move its peak to `t` if it has more objects than before."""
        state, tracks = self._open.get(occurrence), occurrence.tracks
        if state and (len(tracks) <= len(state.incident.objects) or rule.conditions.max_count is not None):
            return None
        confidence = max((track.confidence for track in tracks), default=rule.min_confidence)
        score = round(min(max(confidence, MIN_INCIDENT_SCORE), MAX_INCIDENT_SCORE), 4)
        objects = [
            IncidentObject(track_id=each.id, label=each.label, box=each.box, score=each.detection.score)
            for each in tracks
        ]
        if state:
            changes = {"peak_s": round(t, 3), "objects": objects, "score": max(score, state.incident.score)}
            state.incident = state.incident.model_copy(update=changes)
            return self._create_update("updated", occurrence, jpeg)
        incident = Incident(
            id=create_stable_id(self._stream_id, rule.label, round(t, 3), [track.id for track in tracks]),
            stream_id=self._stream_id,
            label=rule.label,
            start_s=round(occurrence.start_s, 3),
            alert_s=round(t, 3),
            peak_s=round(t, 3),
            score=score,
            explanation="",
            objects=objects,
            kind="object",
            definitions_version=rule.definitions_version,
            started_at=get_wall_time(self._origin, round(occurrence.start_s, 3)),
        )
        self._open[occurrence] = _OpenIncident(rule, incident)
        return self._create_update("opened", occurrence, jpeg)

    def _close_incident(self, occurrence: Occurrence) -> IncidentUpdate:
        end_s = round(occurrence.last_s + SLOT_INTERVAL_S, 3)
        update = self._create_update("closed", occurrence, end_s=end_s)
        del self._open[occurrence]
        return update

    def _create_update(
        self, kind: UpdateKind, occurrence: Occurrence, jpeg: bytes = b"", end_s: float | None = None
    ) -> IncidentUpdate:
        state = self._open[occurrence]
        explanation = explain_occurrence(state.rule, occurrence, state.incident.objects)
        changes = {"explanation": explanation, "end_s": end_s, "ended_at": get_wall_time(self._origin, end_s)}
        return IncidentUpdate(kind, state.incident.model_copy(update=changes), jpeg or None)


def _create_evaluator(rule: ObjectRule) -> RuleEvaluator:
    return CrossingEvaluator(rule, rule.line) if rule.line else OccupancyEvaluator(rule)
