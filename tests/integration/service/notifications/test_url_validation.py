"""Validation of channel URLs. Host names resolve from a table, and any attempt to connect fails the test."""

import socket
from datetime import UTC, datetime

import pytest
from apprise.manager_plugins import NotificationManager

from schemas.channels import StoredChannel
from schemas.errors import InputError
from service.notifications.formatting import build_test_notification
from service.notifications.senders.factory import create_sender

KINDS = [("webhook", "http"), ("heartbeat", "https"), ("mqtt", "mqtt"), ("apprise", "json")]


@pytest.fixture(autouse=True)
def dns_records(monkeypatch):
    """Return the addresses of each host name. A lookup of an unknown name adds it to the table."""
    table, real_getaddrinfo = {}, socket.getaddrinfo

    def resolve_host(host, *_, **__):
        addresses = table.setdefault(host, [host])
        return [
            entry for address in addresses for entry in real_getaddrinfo(address, None, flags=socket.AI_NUMERICHOST)
        ]

    def fail_connect(*_, **__):
        pytest.fail("validation allowed a connection")

    monkeypatch.setattr(socket, "getaddrinfo", resolve_host)
    monkeypatch.setattr(socket.socket, "connect", fail_connect)
    return table


def build_sender(kind, url):
    fields = {"id": "a", "target": "", "created_at": datetime.now(UTC), "secret": "whsec_" + "a" * 32}
    return create_sender(StoredChannel(kind=kind, url=url, **fields))


@pytest.mark.parametrize(("kind", "scheme"), KINDS)
@pytest.mark.parametrize("address", ["169.254.7.7", "::ffff:169.254.7.7", "fe80::7", "fd00:ec2::254"])
def test_a_name_for_a_link_local_address_is_rejected(dns_records, kind, scheme, address):
    dns_records["receiver.test"] = [address]
    with pytest.raises(InputError, match="link-local"):
        build_sender(kind, f"{scheme}://receiver.test/hook")


@pytest.mark.parametrize("host", ["169.254.7.7", "2851997447", "0xa9fe0707", "[fe80::7]", "user@169.254.7.7:80"])
def test_a_link_local_address_is_rejected_in_every_notation(host):
    with pytest.raises(InputError, match="link-local"):
        build_sender("webhook", f"http://{host}/hook")


@pytest.mark.parametrize(("kind", "scheme"), KINDS)
def test_a_name_rebound_to_a_link_local_address_is_rejected_at_send_time(dns_records, kind, scheme):
    dns_records["receiver.test"] = ["127.0.0.1"]
    sender = build_sender(kind, f"{scheme}://receiver.test")
    dns_records["receiver.test"] = ["127.0.0.1", "169.254.7.7"]
    with pytest.raises(InputError, match="link-local"):
        sender.send_notification(build_test_notification(), None)


def test_a_mail_server_named_in_an_option_is_checked_too(dns_records):
    dns_records["relay.test"] = ["169.254.7.7"]
    with pytest.raises(InputError, match="link-local"):
        build_sender("apprise", "mailto://me:pass@example.com?smtp=relay.test")


def test_a_host_found_by_mdns_is_allowed(dns_records):
    dns_records["homeassistant.local"] = ["fe80::7", "127.0.0.1"]
    assert build_sender("mqtt", "mqtt://homeassistant.local").target == "homeassistant.local:1883"


@pytest.mark.parametrize("url", ["pover://" + "u" * 30 + "@" + "t" * 30, "ntfy://secret-topic", "tgram://123:abc/456"])
def test_a_token_in_the_host_field_is_never_resolved(dns_records, url):
    assert build_sender("apprise", url).target in ("Pushover", "ntfy", "Telegram")
    assert dns_records == {}


@pytest.mark.parametrize("url", ["syslog://", "dbus://", "gnome://", "macosx://", "windows://", "cups://printer"])
def test_apprise_may_not_act_on_the_gateway_host(url):
    with pytest.raises(InputError, match="gateway's host"):
        build_sender("apprise", url)


def test_no_apprise_plugin_that_needs_no_address_is_allowed():
    """Detect local plugins that a new version of apprise adds."""
    plugins = NotificationManager()
    hostless_schemes = [scheme for scheme in plugins.schemas() if "{schema}://" in plugins[scheme].templates]
    assert "syslog" in hostless_schemes
    for scheme in hostless_schemes:
        with pytest.raises(InputError, match="gateway's host"):
            build_sender("apprise", f"{scheme}://")


def test_apprise_may_not_read_local_files(tmp_path):
    template = tmp_path / "template.json"
    template.write_text('{"text": "private"}')
    url = f"workflows://receiver.test:443/workflow/signature?template={template}"
    with pytest.raises(InputError, match="apprise cannot use"):
        build_sender("apprise", url)
    assert build_sender("apprise", url.partition("?")[0]).target


@pytest.mark.parametrize("url", ["file:///hook", "receiver.test/hook", "http://", "http://a:b/", "http://a/\r\nb: c"])
def test_a_malformed_url_is_rejected_without_being_quoted(url):
    with pytest.raises(InputError, match=r"^the URL must look like http://host or https://host"):
        build_sender("webhook", url)
