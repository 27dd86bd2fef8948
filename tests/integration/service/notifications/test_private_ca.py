import ssl

import pytest

from tests.integration.service.notifications.conftest import create_channel
from tests.support.receivers import HttpReceiver, Mosquitto, create_private_certificates


@pytest.fixture
def ca_certificate(tmp_path):
    return create_private_certificates(tmp_path)


@pytest.fixture(params=["mqtt", "webhook"])
def tls_endpoint(request, tmp_path, ca_certificate):
    """Yield a channel kind, and the URL of a server whose certificate the private CA has signed."""
    if request.param == "mqtt":
        with Mosquitto(tmp_path, "certfile server.pem\nkeyfile server.key") as broker:
            yield "mqtt", broker.url.replace("mqtt", "mqtts")
    else:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
        with HttpReceiver(context) as receiver:
            yield "webhook", receiver.url


def test_a_server_is_trusted_only_with_its_own_ca_and_host_name(api, tmp_path_factory, tls_endpoint, ca_certificate):
    kind, url = tls_endpoint
    path = f"/channels/{create_channel(api, url, kind, enabled=False)['id']}"

    def get_test_error(**change):
        api.patch(
            path, json={"username": Mosquitto.USERNAME, "password": Mosquitto.PASSWORD, **change}
        ).raise_for_status()
        return api.post(f"{path}/test").json()["error"]

    untrusted = "the receiver's TLS certificate is not trusted"
    assert get_test_error() == untrusted
    assert get_test_error(ca_certificate=create_private_certificates(tmp_path_factory.mktemp("other"))) == untrusted
    assert get_test_error(ca_certificate=ca_certificate) is None
    assert get_test_error(url=url.replace("127.0.0.1", "127.1")) == untrusted  # The same address, under another name.
