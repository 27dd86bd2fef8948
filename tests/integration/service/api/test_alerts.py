import json
from errno import ECONNRESET
from socket import SO_ERROR, SOL_SOCKET

import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus

from schemas.definitions import Lists
from schemas.storage import keys
from schemas.streams import StreamStatus
from tests.support.gateway import Gateway, create_incident
from tests.support.waiting import wait_until


def receive_events(socket, count):
    return [json.loads(socket.recv(timeout=60)) for _ in range(count)]


def get_event_names(events):
    return [event["incident"]["id"] if "incident" in event else event["type"] for event in events]


def open_incidents(store, incident_ids, **fields):
    for incident_id in incident_ids:
        store.incidents.save_update("opened", create_incident(str(incident_id), **fields))


def test_filters_apply_to_incidents_but_not_to_other_events(gateway, store, camera):
    open_incidents(store, ["earlier"], stream_id=camera)
    with gateway.subscribe_alerts(f"stream={camera}&label=FALL&min_score=0.7") as socket:
        open_incidents(store, ["elsewhere"])
        open_incidents(store, ["fire"], stream_id=camera, label="fire")
        open_incidents(store, ["weak"], stream_id=camera, score=0.6)
        open_incidents(store, ["expected"], stream_id=camera)
        store.incidents.save_update(
            "updated", create_incident("expected", stream_id=camera, score=0.1, status="dismissed")
        )
        store.streams.set_status(store.streams.get(camera), StreamStatus(state="offline"), None)
        store.definitions.put(Lists(abnormal=["fall"]))
        events = receive_events(socket, 4)
    assert get_event_names(events) == ["expected", "expected", "stream.offline", "definitions.changed"]
    assert events[0]["incident"]["end_s"] is None and events[1]["incident"]["status"] == "dismissed"
    wait_until(lambda: gateway.app.state.broadcaster.subscriber_count == 0)


def test_a_subscriber_resumes_on_another_gateway_and_misses_nothing(gateway, store):
    with gateway.subscribe_alerts() as socket:
        open_incidents(store, range(2))
        after = receive_events(socket, 2)[-1]["id"]
    open_incidents(store, range(2, 250))
    with Gateway(store) as other, other.subscribe_alerts(f"after={after}") as socket:
        open_incidents(store, range(250, 300))
        assert get_event_names(receive_events(socket, 298)) == [str(number) for number in range(2, 300)]


@pytest.mark.parametrize("position", ["trimmed", "0", "1-0", "99999999999999-0"])
def test_an_expired_position_is_reported(gateway, store, position):
    open_incidents(store, range(5))
    after = store.events.read()[0].id if position == "trimmed" else position
    store.redis.xtrim(keys.EVENTS, 2, approximate=False)
    with gateway.subscribe_alerts(f"after={after}") as socket:
        assert get_event_names(receive_events(socket, 3)) == ["replay.expired", "3", "4"]
        open_incidents(store, [5])
        assert get_event_names(receive_events(socket, 1)) == ["5"]


def test_a_position_from_a_lost_log_is_reported_once(gateway, store):
    with gateway.subscribe_alerts("after=1-0") as socket:
        assert get_event_names(receive_events(socket, 1)) == ["replay.expired"]
        open_incidents(store, [0])
        assert get_event_names(receive_events(socket, 1)) == ["0"]


def test_a_stalled_subscriber_delays_no_other_and_catches_up(gateway, store, monkeypatch):
    monkeypatch.setattr("service.api.event_broadcaster.BUFFER_SIZE", 5)
    expected = [str(number) for number in range(120)]
    options = {"compression": None, "max_queue": 1}
    with gateway.subscribe_alerts(**options) as stalled, gateway.subscribe_alerts(**options) as active:
        for name in expected:  # Far more than the sockets' buffers hold.
            store.redis.xadd(keys.EVENTS, {"type": "stream.online", "stream_id": name.ljust(200_000)})
            assert receive_events(active, 1)[0]["stream_id"].strip() == name
        assert [event["stream_id"].strip() for event in receive_events(stalled, 120)] == expected


@pytest.mark.parametrize("query", ["after=yesterday", "min_score=2", "min_score=nan"])
def test_an_invalid_query_is_rejected(gateway, query):
    with pytest.raises(InvalidStatus), gateway.subscribe_alerts(query):
        pass


def test_a_subscriber_that_never_reads_its_backlog_is_disconnected(gateway, store, monkeypatch):
    monkeypatch.setattr("service.api.websocket_protocol.WRITE_TIMEOUT_S", 0.2)
    for _ in range(120):
        store.redis.xadd(keys.EVENTS, {"type": "stream.online", "stream_id": " " * 200_000})
    with gateway.subscribe_alerts("after=0", compression=None, max_queue=1) as stalled:
        wait_until(lambda: stalled.socket.getsockopt(SOL_SOCKET, SO_ERROR) == ECONNRESET, 20)
        wait_until(lambda: gateway.app.state.broadcaster.subscriber_count == 0)
        with pytest.raises(ConnectionClosedError):
            receive_events(stalled, 120)
