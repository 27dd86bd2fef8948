import json
import re
import socket
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.routing import iter_route_contexts
from websockets.exceptions import InvalidStatus

from schemas.limits import MAX_BODY_BYTES, MAX_UPLOAD_BYTES
from schemas.settings import GatewaySettings, StorageSettings
from schemas.storage import Store
from service.api.credentials import SessionStore, Tokens, load_tokens
from tests.support.gateway import READ_TOKEN, TOKEN, Gateway, build_bearer_header, create_incident

PUBLIC_PATHS = {"/", "/healthz", "/readyz", "/docs", "/openapi.json"}


def list_routes(gateway):
    routes = [
        (method, re.sub(r"\{[^}]*\}", "one", route.path))
        for route in iter_route_contexts(gateway.app.routes)
        for method in getattr(route, "methods", None) or ()
    ]
    assert len(routes) > 40
    return routes


def send_headers_only(gateway, path, headers):
    """Send a request without its body and return the status, which proves that the server did not wait for it."""
    head = "".join(f"{name}: {value}\r\n" for name, value in {"Host": "localhost", **headers}.items())
    with socket.create_connection(("127.0.0.1", gateway.port), timeout=30) as connection:
        connection.sendall(f"POST {path} HTTP/1.1\r\n{head}\r\n".encode())
        return int(connection.recv(4096).split()[1])


@pytest.mark.parametrize("token", [None, "wrong", TOKEN[:-1]])
def test_every_route_needs_the_token(gateway, store, token):
    store.incidents.save_update("opened", create_incident(), b"jpeg")
    with gateway.create_client(token) as client:
        for method, path in list_routes(gateway):
            status = client.request(method, path).status_code
            assert (status in ({401, 429} if token else {401})) == (path not in PUBLIC_PATHS), (method, path)
        assert client.get("/incidents", params={"token": TOKEN}).status_code in (401, 429)
        assert client.get("/console/%2e%2e/app.py").status_code == 404
    with (
        pytest.raises(InvalidStatus, match=r"401|429"),
        gateway.subscribe_alerts(headers=build_bearer_header(token) if token else {}),
    ):
        pass


def test_the_read_only_token_changes_nothing(gateway):
    with gateway.create_client(READ_TOKEN) as reader:
        for method, path in list_routes(gateway):
            is_forbidden = (method not in ("GET", "HEAD") and path != "/session") or path.startswith("/channels")
            assert (reader.request(method, path).status_code == 403) == is_forbidden, (method, path)
        assert reader.get("/status").json()["role"] == "reader"
    with gateway.subscribe_alerts(headers=build_bearer_header(READ_TOKEN)) as socket:
        assert socket.response.status_code == 101


def test_a_cookie_has_the_role_of_its_token_until_sign_out(gateway):
    with gateway.create_client(None) as browser:
        response = browser.post("/session", headers=build_bearer_header(READ_TOKEN))
        cookie = response.headers["set-cookie"]
        assert "HttpOnly" in cookie and "SameSite=strict" in cookie and READ_TOKEN not in cookie
        assert browser.get("/streams").status_code == 200
        assert browser.put("/definitions", json={"abnormal": ["fire"]}).status_code == 403
        cookie_header = {"Cookie": cookie.split(";")[0]}
        with gateway.subscribe_alerts(headers=cookie_header, origin=gateway.url) as socket:
            assert socket.response.status_code == 101
        assert browser.delete("/session").status_code == 204
        assert browser.get("/streams", headers=cookie_header).status_code == 401


def test_changing_a_token_invalidates_its_sessions(store):
    cookie = SessionStore(store.redis, Tokens("old", "reader")).create_session("admin")
    assert SessionStore(store.redis, Tokens("old", "other")).find_role(cookie) == "admin"
    assert SessionStore(store.redis, Tokens("new", "reader")).find_role(cookie) is None


@pytest.mark.parametrize("origin", ["http://other.test", "http://127.0.0.1:9", "null"])
def test_other_origins_are_rejected(gateway, api, origin):
    assert api.put("/definitions", json={"abnormal": ["fire"]}, headers={"Origin": origin}).status_code == 403
    with pytest.raises(InvalidStatus, match="403"), gateway.subscribe_alerts(origin=origin):
        pass


def test_only_allowed_host_names_are_accepted(store):
    with (
        Gateway(store, public_url="https://cams.test/", allowed_hosts="nvr, *.lan.test") as gateway,
        gateway.create_client() as api,
    ):
        for host in ("localhost:1", "127.0.0.9", "[::1]:80", "CAMS.test", "nvr:8000", "a.lan.test"):
            assert api.get("/streams", headers={"Host": host}).status_code == 200, host
        for host in ("other.test", "localhost.other.test", "127.0.0.1.other.test", "nvr:99999", "a@nvr", ""):
            assert api.get("/streams", headers={"Host": host}).status_code == 400, host
        assert api.get("/streams", headers={"Origin": "https://cams.test"}).status_code == 200


def test_requests_are_rejected_before_the_body_is_read(gateway):
    form = {"Content-Type": "multipart/form-data; boundary=x", "Content-Length": 10**6}
    assert send_headers_only(gateway, "/streams", form) == 401
    assert send_headers_only(gateway, "/streams", form | build_bearer_header(READ_TOKEN)) == 403
    admin = build_bearer_header(TOKEN)
    assert send_headers_only(gateway, "/streams", form | admin | {"Content-Length": 2 * MAX_UPLOAD_BYTES}) == 413
    assert send_headers_only(gateway, "/streams", admin | {"Content-Length": MAX_BODY_BYTES + 1}) == 413


@pytest.mark.parametrize("path", ["/streams", "/streams/test"])
def test_a_body_of_undeclared_length_stops_at_the_limit(api, path):
    response = api.post(
        path, content=iter([b" " * MAX_BODY_BYTES, b"{}"]), headers={"Content-Type": "application/json"}
    )
    assert response.status_code == 413
    assert response.json()["detail"].startswith("the request is over the limit of 2.0 MiB")


def test_a_signed_link_opens_one_file_until_it_expires(gateway, api, store):
    for name in ("one", "two"):
        store.incidents.save_update("opened", create_incident(name), name.encode())
        store.incidents.attach_evidence(name, "clip", b"mp4")
    links = api.post("/incidents/one/links").json()
    with gateway.create_client(None) as anonymous:
        assert anonymous.get(links["snapshot"]).content == b"one"
        assert anonymous.get(links["clip"]).content == b"mp4"
        for link in (
            links["snapshot"].replace("/one/", "/two/"),
            links["snapshot"].replace("/snapshot", "/clip"),
            links["snapshot"].replace("=", "=é"),
            store.links.sign_link("one", "snapshot", lifetime_s=-1),
        ):
            assert anonymous.get(link).status_code == 403
        assert anonymous.get(links["snapshot"].replace("/snapshot", "")).status_code == 401


def test_gateways_that_start_together_agree_on_private_tokens(tmp_path):
    directory = tmp_path / "data"
    with ThreadPoolExecutor(8) as pool:
        (tokens,) = set(pool.map(lambda _: load_tokens(GatewaySettings(), directory), range(8)))
    assert len(tokens.admin) >= 43 and (directory / "token").read_text().strip() == tokens.admin
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (directory, *directory.iterdir())}
    assert modes == {"data": 0o700, "token": 0o600, "read-token": 0o600}


def test_pages_load_nothing_from_other_hosts(api):
    assert "default-src 'none'" in api.get("/").headers["content-security-policy"]
    page = api.get("/docs").text
    assert "://" not in page
    assert all(api.get(path).status_code == 200 for path in re.findall(r'(?:src|href)="([^"]+)"', page))
    assert json.loads(api.get("/openapi.json").text)["paths"]["/streams"]["get"]["security"] == [{"token": []}]


def test_a_cookie_check_during_a_redis_outage_names_the_cause(tmp_path, monkeypatch):
    monkeypatch.setattr("service.api.outages.is_disk_full", lambda _: True)
    with Gateway(Store(StorageSettings(data_dir=tmp_path))) as gateway, gateway.create_client(None) as browser:
        response = browser.get("/streams", headers={"Cookie": f"watchword_{gateway.port}=cookie"})
    assert response.status_code == 503 and "disk is full" in response.json()["detail"]
