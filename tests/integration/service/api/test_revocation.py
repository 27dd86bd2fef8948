"""Sign-out ends all the access that the cookie gave."""

import json

import pytest
from websockets.exceptions import ConnectionClosedError

from tests.support.gateway import Gateway, create_incident


def create_cookie_header(gateway, **headers):
    with gateway.create_client() as api:
        return {"Cookie": api.post("/session", headers=headers).headers["set-cookie"].split(";")[0]}


@pytest.mark.parametrize("has_incident", [False, True])
def test_sign_out_closes_the_sessions_websockets_on_every_gateway(gateway, store, monkeypatch, has_incident):
    if has_incident:  # The periodic check must not be what withholds the incident.
        monkeypatch.setattr("service.api.routes.alerts.SESSION_CHECK_INTERVAL_S", 3600)
    cookie, other_cookie = create_cookie_header(gateway), create_cookie_header(gateway)
    with (
        Gateway(store) as second,
        gateway.subscribe_alerts(headers=cookie) as local,
        second.subscribe_alerts(headers=rename_cookie(cookie, gateway, second)) as remote,
        gateway.subscribe_alerts(headers=other_cookie) as other,
        gateway.create_client(None) as browser,
    ):
        assert browser.delete("/session", headers=cookie).status_code == 204
        if has_incident:
            store.incidents.save_update("opened", create_incident())
        for socket in (local, remote):
            with pytest.raises(ConnectionClosedError, match="1008"):
                socket.recv(20)
        store.incidents.save_update("opened", create_incident("two"))
        assert json.loads(other.recv(60))["type"] == "incident.opened"


def rename_cookie(header, source, target):
    """A cookie's name contains the port, which gateways behind one load balancer share."""
    return {"Cookie": header["Cookie"].replace(f"_{source.port}=", f"_{target.port}=")}


def test_a_cookie_cannot_obtain_a_new_cookie(gateway):
    with gateway.create_client(None) as browser:
        response = browser.post("/session", headers=create_cookie_header(gateway))
    assert response.status_code == 403 and "set-cookie" not in response.headers


def test_signing_in_again_ends_the_replaced_session(gateway):
    replaced = create_cookie_header(gateway)
    current = create_cookie_header(gateway, **replaced)
    with gateway.create_client(None) as browser:
        assert [browser.get("/streams", headers=cookie).status_code for cookie in (replaced, current)] == [401, 200]
