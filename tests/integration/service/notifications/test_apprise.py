"""Delivery through apprise's real plugins, to a receiver on loopback."""

import base64
import json
import time

import numpy as np
import pytest

from schemas.incidents import IncidentObject
from service.notifications import NotificationDispatcher
from service.notifications.senders.factory import send_test_notification
from tests.support.receivers import run_smtp_server
from tests.support.waiting import wait_until
from workers.images import decode_jpeg, encode_jpeg


@pytest.fixture
def url(receiver):
    return receiver.url.replace("http", "json")


def test_a_message_has_the_text_the_snapshot_and_a_link(site, receiver, url, dispatcher):
    site.add_channel(url, "apprise")
    incident = site.open_incident()
    (message,) = receiver.wait_for_accepted(1)
    assert message["title"] == "Suspected: fall (Front door)"
    assert message["message"].startswith("A person is down.")
    assert f"https://watchword.example/incidents/{incident.id}/snapshot?signature=" in message["message"]
    assert base64.b64decode(message["attachments"][0]["base64"]) == site.JPEG


def test_the_attached_snapshot_shows_the_boxes(site, receiver, url, dispatcher):
    site.add_channel(url, "apprise")
    site.JPEG = encode_jpeg(np.zeros((64, 64, 3), np.uint8))
    site.open_incident(objects=[IncidentObject(track_id=1, label="person", box=(0.25, 0.25, 0.75, 1), score=0.9)])
    image = decode_jpeg(base64.b64decode(receiver.wait_for_accepted(1)[0]["attachments"][0]["base64"]))
    assert image[32, 32].max() < 50 < image[32, 16].max()


def test_the_text_is_delivered_if_attachments_are_rejected(site, receiver, url, dispatcher):
    receiver.choose_status = lambda body: 413 if b"base64" in body else 200
    channel = site.add_channel(url, "apprise")
    site.open_incident()
    assert receiver.wait_for_accepted(1)[0]["title"] == "Suspected: fall (Front door)"
    assert "without its snapshot" in wait_until(lambda: site.get_status(channel).warning)


def test_markup_in_labels_and_explanations_is_escaped(site, receiver, url, dispatcher):
    site.add_channel(url + "?format=html", "apprise")
    site.open_incident(label="fall\r\nBcc: x", explanation="<img src=x> @everyone [look](http://127.0.0.1) me@home")
    (message,) = receiver.wait_for_accepted(1)
    assert message["title"] == "Suspected: fall Bcc: x (Front door)"
    assert not any(markup in message["message"] for markup in ("<img", "@everyone", "]("))
    assert "&lt;img" in message["message"]
    assert "me@home" in message["message"]


def test_a_message_is_retried_after_an_outage(site, receiver, url, dispatcher):
    receiver.choose_status = lambda body: 503
    channel = site.add_channel(url + "?optional=yes", "apprise")
    site.open_incident()
    assert wait_until(lambda: site.get_status(channel).error) == "JSON answered HTTP 503"
    receiver.choose_status = lambda body: 200
    assert receiver.wait_for_accepted(1)[0]["title"] == "Suspected: fall (Front door)"


def test_a_redirect_is_not_followed_even_if_the_url_enables_redirects(site, receiver, url):
    receiver.choose_status = lambda body: 307
    assert not send_test_notification(site.add_channel(url + "?redirect=yes", "apprise")).ok
    assert [request.path for request in receiver.requests] == ["/hook"]


@pytest.mark.parametrize("options", ["", "&retry=1"])
def test_a_failing_target_causes_no_duplicate_and_receives_its_alerts_after_a_restart(site, receiver, options):
    def get_titles(topic):
        return [message["title"] for message in receiver.accepted if message["topic"] == topic]

    receiver.choose_status = lambda body: 403 if json.loads(body)["topic"] == "failing" else 200
    url = f"ntfy://127.0.0.1:{receiver.port}/first/failing/last?mode=private{options}"
    channel = site.add_channel(url, "apprise", attach_snapshot=False)
    expected = [f"Suspected: {site.open_incident(label=label).label} (Front door)" for label in ("fall", "fire")]
    with NotificationDispatcher(site.store):
        wait_until(lambda: sum(request.status == 403 for request in receiver.requests) >= 6)
        assert get_titles("first") == get_titles("last") == expected
        status = site.get_status(channel)
        assert (status.waiting, status.error) == (2, "ntfy answered HTTP 403, for some of the URL's targets")
    receiver.choose_status = lambda body: 200
    with NotificationDispatcher(site.store):
        wait_until(lambda: site.get_status(channel).delivered == 2)
    assert get_titles("first") == get_titles("last") == get_titles("failing") == expected
    status = site.get_status(channel)
    assert (status.waiting, status.dropped, status.error) == (0, 0, None)


def test_the_text_fallback_skips_a_target_that_accepted_the_snapshot(site, receiver, dispatcher):
    receiver.choose_status = lambda body: 200 if len(receiver.requests) != 1 else 413
    channel = site.add_channel(f"ntfy://127.0.0.1:{receiver.port}/first/last?mode=private", "apprise")
    site.open_incident()
    wait_until(lambda: site.get_status(channel).delivered)
    _, rejected, fallback = receiver.requests
    assert rejected.path.startswith(f"/{json.loads(fallback.body)['topic']}?")


def test_a_message_that_is_always_rejected_does_not_block_the_next(site, receiver, url, dispatcher):
    receiver.choose_status = lambda body: 400 if b"poison" in body else 200
    site.add_channel(url, "apprise")
    site.open_incident(label="poison")
    site.open_incident()
    assert receiver.wait_for_accepted(1)[0]["title"] == "Suspected: fall (Front door)"


def test_a_server_that_replies_in_5_seconds_receives_one_message(site, receiver, url, dispatcher):
    receiver.choose_status = lambda body: time.sleep(5) or 200
    channel = site.add_channel(url, "apprise")
    site.open_incident()
    status = wait_until(lambda: (status := site.get_status(channel)) and (status.delivered or status.error) and status)
    assert (status.delivered, status.error, len(receiver.requests)) == (1, None, 1)


@pytest.mark.parametrize(
    "recipients", ["to=ann@a.test,bad@a.test,bob@a.test", "to=ann@a.test&cc=bad@a.test&bcc=bob@a.test"]
)
def test_a_refused_mail_recipient_causes_no_duplicate(site, dispatcher, recipients):
    with run_smtp_server("bad@a.test") as (port, delivered):
        url = f"mailto://127.0.0.1:{port}?smtp=127.0.0.1&mode=insecure&from=me@a.test&{recipients}"
        channel = site.add_channel(url, "apprise")
        site.open_incident()
        site.open_incident()
        wait_until(lambda: len(delivered) >= 4 and site.get_status(channel).error)
        assert sorted(delivered) == ["ann@a.test"] * 2 + ["bob@a.test"] * 2
        assert site.store.channels.get_queue(channel.id).peek_retry(0)
