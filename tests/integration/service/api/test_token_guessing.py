"""Wrong tokens are throttled and logged, and a guessable token is rejected where others can connect."""

import pytest

from schemas.errors import InputError
from schemas.settings import GatewaySettings
from service.api.credentials import load_tokens
from tests.support.gateway import READ_TOKEN, TOKEN, Gateway, build_bearer_header

EXPOSED_SETTINGS = [
    {"host": "0.0.0.0"},
    {"host": "::"},
    {"host": "nvr.test"},
    {"public_url": "https://nvr.test"},
    {"allowed_hosts": "nvr.test"},
]


@pytest.mark.parametrize("headers", [build_bearer_header("mistyped"), {"Watchword-Token": "mistyped"}])
def test_wrong_tokens_are_throttled_and_valid_credentials_are_not(store, caplog, headers):
    with Gateway(store) as gateway, gateway.create_client(None) as client, gateway.create_client(None) as browser:
        responses = [client.get("/streams", headers=headers) for _ in range(15)]
        assert [response.status_code for response in responses] == [401] * 10 + [429] * 5
        assert responses[-1].headers["retry-after"] == "60"
        for token in (TOKEN, READ_TOKEN):
            assert browser.post("/session", headers=build_bearer_header(token)).status_code == 200
            assert browser.get("/streams").status_code == 200
        assert client.get("/streams").status_code == 401  # The console needs this status to show its sign-in page.
    assert [message for message in caplog.messages if "token" in message] == [
        "Wrong token from '127.0.0.1'.",
        "More than 10 wrong tokens in a minute from '127.0.0.1'.",
    ]


@pytest.mark.parametrize("exposure", EXPOSED_SETTINGS)
@pytest.mark.parametrize("name", ["token", "read_token"])
@pytest.mark.parametrize("token", ["a", "abcdefghijklmno", "password" * 4])
def test_a_weak_token_is_rejected_on_a_public_interface(tmp_path, exposure, name, token):
    with pytest.raises(InputError, match=f"WATCHWORD_{name.upper()} is too weak"):
        load_tokens(GatewaySettings(**exposure, **{name: token}), tmp_path)


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "localhost"])
def test_any_token_is_accepted_on_loopback(tmp_path, host):
    assert load_tokens(GatewaySettings(host=host, token="a"), tmp_path).admin == "a"


def test_strong_and_generated_tokens_are_accepted_on_a_public_interface(tmp_path):
    assert load_tokens(GatewaySettings(host="0.0.0.0", token=TOKEN), tmp_path).admin == TOKEN
