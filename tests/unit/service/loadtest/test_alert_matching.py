import time
from datetime import UTC, datetime

import pytest

from schemas.events import Event, IncidentRecord
from schemas.streams import Stream
from service.loadtest.alert_matching import AlertMatcher, PlayedEvent, _awaits_verdict


def test_alert_matches_event_only_with_same_label_stream_and_time():
    origin = time.time() + 100
    created_at = datetime.fromtimestamp(origin, UTC)

    def create_message(t, type, id, alert_s, stream="a", label="Fall", status="suspected"):
        incident = IncidentRecord.model_construct(
            id=id, stream_id=stream, label=label, alert_s=alert_s, status=status, source="watch"
        )
        return origin + t, Event.model_construct(type=f"incident.{type}", incident=incident)

    messages = [
        create_message(2.2, "opened", "too early", 2),
        create_message(10.6, "opened", "other stream", 10.5, stream="b"),
        create_message(10.7, "opened", "other label", 10.5, label="fire"),
        create_message(11.3, "opened", "matching", 11),
        create_message(12, "updated", "matching", 11),
    ]
    matcher = AlertMatcher(messages, [Stream(id=id, kind="camera", name=id, created_at=created_at) for id in "ab"])
    played = [PlayedEvent("a", "fall", origin + 10, origin + 15), PlayedEvent("a", "fall", origin + 70, origin + 75)]
    assert matcher.has_pending_verdict(played)
    messages.append(create_message(18.3, "updated", "matching", 11, status="confirmed"))
    detected, missed = map(matcher.match_event, played)
    assert (detected.delay_s, detected.verdict_s) == pytest.approx((1.3, 7), abs=1e-3)
    assert (detected.status, missed.delay_s) == ("confirmed", None)
    assert matcher.count_unmatched_alerts(played, origin + 80) == 3
    assert matcher.compute_alert_latencies() == pytest.approx([0.2, 0.1, 0.2, 0.3], abs=1e-3)


@pytest.mark.parametrize(
    "fields", [{"kind": "object"}, {"review": {"model": "vlm", "evidence": 0, "default_evidence": 0}}]
)
def test_suspected_incident_awaits_no_verdict_if_it_is_reviewed_or_an_object_incident(fields):
    incident = IncidentRecord.model_construct(status="suspected", kind="event", review=None)
    assert _awaits_verdict(incident)
    assert not _awaits_verdict(incident.model_copy(update=fields))
