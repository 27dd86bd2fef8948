"""Routing of events to notifications, on a real Redis."""

from datetime import timedelta

import pytest

from schemas.limits import MAX_QUEUED_NOTIFICATIONS
from schemas.notifications import Notification
from schemas.storage import keys
from service.notifications.routing import get_routing_key, route_event


@pytest.fixture
def pop_notifications(store):
    """Return a function that routes every event in the log, and pops a channel's queued notifications."""

    def route_and_pop(channel):
        channels = store.channels
        channels.create_consumer_group()
        for event in channels.read_unrouted_events(0.001):
            channels.commit_routing(
                event.id, *route_event(event, channels.get_routing_state(get_routing_key(event)), channels.list_all())
            )
        return [
            Notification.model_validate_json(entry)
            for entry in store.redis.lpop(keys.NOTIFICATIONS_PREFIX + channel.id, 100) or []
        ]

    return route_and_pop


def get_types(notifications):
    return [notification.type for notification in notifications]


def test_an_incident_is_announced_once_when_it_opens_and_once_when_it_is_confirmed(site, pop_notifications):
    channel = site.add_channel("http://127.0.0.1")
    incident = site.update_incident(site.open_incident(), score=0.8)
    for status in ("confirmed", "dismissed", "confirmed"):
        incident = site.update_incident(incident, status=status)
    site.update_incident(incident, end_s=9)
    site.store.incidents.set_annotations(incident.id, acknowledged=True, keep=True)
    notifications = pop_notifications(channel)
    assert get_types(notifications) == ["incident.opened", "incident.confirmed"]
    assert [notification.title for notification in notifications] == [
        "Suspected: fall (Front door)",
        "Confirmed: fall (Front door)",
    ]


def test_a_dismissal_sends_no_notification_unless_the_channel_subscribes(site, pop_notifications):
    default_channel, closing_channel = (
        site.add_channel("http://127.0.0.1"),
        site.add_channel("http://127.0.0.1", subjects=["dismissed", "closed"]),
    )
    site.update_incident(site.update_incident(site.open_incident(), status="dismissed"), end_s=9)
    assert get_types(pop_notifications(default_channel)) == ["incident.opened"]
    assert get_types(pop_notifications(closing_channel)) == ["incident.dismissed", "incident.closed"]


def test_a_verdict_that_comes_after_the_end_is_still_sent(site, pop_notifications):
    channel = site.add_channel("http://127.0.0.1", subjects=["confirmed"])
    site.update_incident(site.update_incident(site.open_incident(), end_s=4), status="confirmed")
    assert get_types(pop_notifications(channel)) == ["incident.confirmed"]


def test_an_object_incident_reaches_a_channel_that_subscribes_only_to_confirmed(site, pop_notifications):
    channel = site.add_channel("http://127.0.0.1", subjects=["confirmed"])
    site.update_incident(site.open_incident(kind="object", label="a dog"), end_s=4)
    actual = [(notification.type, notification.title) for notification in pop_notifications(channel)]
    assert actual == [("incident.opened", "Detected: a dog (Front door)")]


def test_an_incident_that_opens_confirmed_is_one_notification_for_every_channel(site, pop_notifications):
    default_channel, opening_channel = (
        site.add_channel("http://127.0.0.1"),
        site.add_channel("http://127.0.0.1", subjects=["opened"]),
    )
    site.open_incident(status="confirmed", source="patrol")
    assert get_types(pop_notifications(default_channel)) == ["incident.confirmed"]
    assert get_types(pop_notifications(opening_channel)) == ["incident.opened"]


def test_an_incident_is_announced_when_its_score_first_reaches_the_minimum(site, pop_notifications):
    channel = site.add_channel("http://127.0.0.1", min_score=0.9)
    incident = site.open_incident(score=0.7)
    assert pop_notifications(channel) == []
    for score in (0.95, 0.5, 0.97):
        site.update_incident(incident, score=score)
    assert [notification.incident.score for notification in pop_notifications(channel)] == [0.95]


def test_filters_match_streams_and_labels_ignoring_case(site, pop_notifications):
    channel = site.add_channel("http://127.0.0.1", streams=[site.camera.id], labels=["Fire  or SMOKE"])
    site.open_incident(label="fall")
    site.open_incident(label="fire or smoke", stream_id="another")
    expected = site.open_incident(label="fire or smoke")
    assert [notification.incident.id for notification in pop_notifications(channel)] == [expected.id]


def test_a_channel_is_not_notified_of_events_older_than_itself(site, pop_notifications):
    incident = site.open_incident()
    opened = site.store.events.read()[-1]
    channel = site.add_channel("http://127.0.0.1")
    site.store.channels.update(
        channel.id, lambda stored: stored.model_copy(update={"created_at": opened.at + timedelta(microseconds=1)})
    )
    site.store.incidents.set_annotations(incident.id, keep=True)
    assert pop_notifications(channel) == []


def test_keeping_an_incident_whose_routing_state_expired_sends_nothing(site):
    channel = site.add_channel("http://127.0.0.1")
    site.store.incidents.set_annotations(site.open_incident(status="confirmed").id, keep=True)
    kept = site.store.events.read()[-1]
    assert get_types(item.notification for item in route_event(kept, None, [channel])[1]) == ["incident.confirmed"]
    kept.at += timedelta(days=30)
    assert route_event(kept, None, [channel])[1] == []


def test_a_camera_is_reported_when_it_fails_and_recovers_but_not_when_it_first_connects(site, pop_notifications):
    channel = site.add_channel("http://127.0.0.1")
    site.set_camera_status(state="running")
    site.set_camera_status(state="offline", error="the camera refused the connection")
    site.set_camera_status(state="running")
    site.set_camera_status(state="running", health="covered")
    site.set_camera_status(state="running")
    notifications = pop_notifications(channel)
    assert [(notification.title, notification.alarming) for notification in notifications] == [
        ("Front door is offline", True),
        ("Front door is back online", False),
        ("Front door is covered or dark", True),
        ("Front door has a normal image again", False),
    ]
    assert "the camera refused the connection" in notifications[0].text


def test_an_event_routed_twice_is_queued_once(site):
    channels, channel = site.store.channels, site.add_channel("http://127.0.0.1")
    site.open_incident()
    channels.create_consumer_group()
    (event,) = channels.read_unrouted_events(0.001)
    assert channels.read_unrouted_events(0.001) == [event]  # The next leader reads it again.
    for _ in range(2):
        channels.commit_routing(event.id, *route_event(event, None, [channel]))
    assert site.get_status(channel).waiting == 1


def test_a_full_queue_drops_its_oldest_notification_and_counts_it(site, pop_notifications):
    channel, other = site.add_channel("http://127.0.0.1"), site.add_channel("http://127.0.0.1")
    site.store.redis.rpush(keys.NOTIFICATIONS_PREFIX + channel.id, *range(MAX_QUEUED_NOTIFICATIONS))
    site.open_incident()
    pop_notifications(other)
    assert (site.get_status(channel).waiting, site.get_status(channel).dropped) == (MAX_QUEUED_NOTIFICATIONS, 1)
    assert site.store.channels.get_queue(channel.id).peek_first() == b"1"
