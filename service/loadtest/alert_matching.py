"""Matches the alerts that the WebSocket delivered to the events that the cameras played."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from schemas.definitions import normalize_phrase
from schemas.events import Event, IncidentRecord
from schemas.streams import Stream
from service.loadtest.results import EventResult

EARLY_MARGIN_S = 0.5
LATE_MARGIN_S = 2.0
"""An alert matches an event if its frame lies within the event, extended by these margins."""


@dataclass(frozen=True)
class PlayedEvent:
    stream_id: str
    label: str
    onset_at: float
    end_at: float


class AlertMatcher:
    """Considers the alerts for `streams` that arrive after its creation. All times are `time.time()` values."""

    def __init__(self, messages: Sequence[tuple[float, Event]], streams: Sequence[Stream]) -> None:
        """`messages` holds (arrival time, event) pairs, and the caller keeps appending to it."""
        self._messages = messages
        self._since = time.time()
        self._origins = {stream.id: stream.created_at.timestamp() for stream in streams}

    def compute_alert_latencies(self) -> list[float]:
        """Return the seconds from frame to WebSocket, excluding patrol alerts, which wait for the VLM."""
        return [at - self._get_frame_time(alert) for at, alert in self._list_alerts() if alert.source == "watch"]

    def compute_relay_latencies(self) -> list[float]:
        return [at - event.at.timestamp() for at, event in self._messages if at >= self._since and event.incident]

    def match_event(self, played: PlayedEvent) -> EventResult:
        if not (alerts := self._find_alerts(played)):
            return EventResult(label=played.label, delay_s=None, verdict_s=None, status=None)
        opened_at, alert = alerts[0]
        history = [(at, e.incident) for at, e in self._messages if e.incident and e.incident.id == alert.id]
        verdict_s = next((at - opened_at for at, incident in history if not _awaits_verdict(incident)), None)
        delay_s = opened_at - played.onset_at
        return EventResult(label=played.label, delay_s=delay_s, verdict_s=verdict_s, status=history[-1][1].status)

    def has_pending_verdict(self, played: Sequence[PlayedEvent]) -> bool:
        return any(result.status and result.verdict_s is None for result in map(self.match_event, played))

    def count_unmatched_alerts(self, played: Sequence[PlayedEvent], until: float) -> int:
        matched_ids = {alert.id for event in played for _, alert in self._find_alerts(event)}
        return sum(at <= until and alert.id not in matched_ids for at, alert in self._list_alerts())

    def _find_alerts(self, played: PlayedEvent) -> list[tuple[float, IncidentRecord]]:
        return [
            (at, alert)
            for at, alert in self._list_alerts()
            if (alert.stream_id, normalize_phrase(alert.label)) == (played.stream_id, normalize_phrase(played.label))
            and played.onset_at - EARLY_MARGIN_S <= self._get_frame_time(alert) <= played.end_at + LATE_MARGIN_S
        ]

    def _list_alerts(self) -> list[tuple[float, IncidentRecord]]:
        opened = ((at, event.incident) for at, event in self._messages if event.type == "incident.opened")
        return [(at, alert) for at, alert in opened if at >= self._since and alert and alert.stream_id in self._origins]

    def _get_frame_time(self, alert: IncidentRecord) -> float:
        return self._origins[alert.stream_id] + alert.alert_s


def _awaits_verdict(incident: IncidentRecord) -> bool:
    """An inconclusive verdict leaves an incident `suspected`, and object incidents are never reviewed."""
    return incident.kind == "event" and incident.status == "suspected" and incident.review is None
